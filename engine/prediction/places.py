"""The ground that a job searches: its rasters grouped into places, each with its zones and its tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from ...jobs import ImageryError, Predict
from ...models.card import Card
from ..boxes import Array
from ..imagery import domain, mosaic, series
from ..imagery.grid import Grid, Window, shrink_for
from ..imagery.ground import reproject_ground
from ..imagery.mosaic import Source
from ..imagery.scene import Scene
from ..labels import layers
from ..labels.table import Table
from ..monitor import Monitor
from . import tiler
from .tiler import Tile
from .zones import Zones

MAX_LOGGED = 10


@dataclass(frozen=True)
class Piece:
    """One tile's work, with all that another machine needs to do it."""

    tile: Tile
    #: For each look that the network takes, the sources of `mosaic.Imagery.look`.
    looks: tuple[tuple[Source, ...], ...]
    #: West, south, east and north of the place's imagery, and the window of all that is wanted of it.
    imaged: tuple[float, ...]
    bounds: Window
    #: The wanted ground in the tile's core. None where all the imagery is wanted.
    region: shapely.Geometry | None


@dataclass(frozen=True)
class Place:
    #: The scenes of each look, all in one CRS.
    looks: Sequence[Sequence[Scene]]
    #: All of them as one.
    scene: Scene
    zones: Zones
    grid: Grid
    tiles: Sequence[Tile]
    #: Whether the only look is dates to stack, all of which each tile needs.
    stacked: bool

    @cached_property
    def bounds(self) -> Window:
        return self.grid.enclosing(self.zones.region)

    @cached_property
    def _trees(self) -> list[shapely.STRtree]:
        return [shapely.STRtree([scene.footprint for scene in look]) for look in self.looks]

    def pieces(self) -> Iterator[Piece]:
        sources, imaged = [list(map(Source.of, look)) for look in self.looks], self.scene.footprint.bounds
        for tile in self.tiles:
            looks = list(map(tuple, sources))
            if len(sources[0]) + len(sources) > 2 and not self.stacked:
                near = (np.sort(tree.query(tile.grid.outline(tile.window))) for tree in self._trees)
                looks = [tuple(own[index] for index in rows) for own, rows in zip(sources, near, strict=True)]
            region = self.zones.region.intersection(tile.grid.outline(tile.core)) if self.zones.cuts else None
            yield Piece(tile, tuple(filter(None, looks)), imaged, self.bounds, region)

    def sources_of(self, shapes: Array) -> Array:
        """The name of the first raster under each shape, or of all where several dates were seen."""
        if len(self.looks) > 1 or self.stacked or len(self.looks[0]) == 1:
            return np.full(len(shapes), self.scene.name, object)
        rows, scenes = self._trees[0].query(shapely.point_on_surface(shapes), "intersects")
        first = np.full(len(shapes), len(self.looks[0]))
        np.minimum.at(first, rows, scenes)
        return np.array([*(scene.name for scene in self.looks[0]), self.scene.name], object)[first]


def find(job: Predict, card: Card, core_px: int, monitor: Monitor) -> list[Place]:
    """Those that hold wanted ground."""
    rasters = [job.input, *job.more_inputs]
    scenes = Scene.open_all(rasters, job.bands, job.pixel_size, card.roles, card.optional_roles, monitor)
    _check(scenes, job, card, monitor)
    if card.dates:
        groups = [[series.in_order(scenes, monitor)]]
        series.check_dates(groups[0][0], card.dates)
    else:
        groups = mosaic.grouped(scenes, across_dates=card.task == "segment")
        if len(scenes) > 1:
            mosaics = sum(len(look) > 1 for looks in groups for look in looks)
            monitor.log(
                f"{len(scenes)} rasters are searched as {len(groups)} places, with {mosaics} mosaics of one date."
            )

    members = [[scene for look in looks for scene in look] for looks in groups]
    areas = _areas(job, members)
    places, faults = [], []
    for looks, own, table in zip(groups, members, areas, strict=True):
        scene = series.as_one(own)
        extent = job.extent and reproject_ground(shapely.box(*job.extent), scenes[0].crs, scene.crs)
        zones = Zones(table, extent or None, scene, len(card.classes))
        if zones.region.is_empty:
            faults.append(zones)
            continue
        grid = Grid.of(own[0], shrink_for(own[0], card, job.resolution, Monitor()), zones.region)
        tiles = tiler.plan(grid, card, zones.region, scene.footprint, core_px)
        places.append(Place(looks, scene, zones, grid, tiles, bool(card.dates)))
    if not places:
        raise faults[0].no_overlap()
    return places


def _check(scenes: Sequence[Scene], job: Predict, card: Card, monitor: Monitor) -> None:
    if odd := [scene for scene in scenes if (scene.crs is None) != (scenes[0].crs is None)]:
        raise ImageryError(f"Either {odd[0].name} or {scenes[0].name} has no CRS, so no layer can hold both. Set it.")
    for number, scene in enumerate(scenes):
        monitor.check()
        domain.check(scene, card)
        told = monitor if number < MAX_LOGGED else Monitor()
        told.log(scene.describe_bands())
        shrink_for(scene, card, job.resolution, told)


def _areas(job: Predict, members: Sequence[Sequence[Scene]]) -> list[Table | None]:
    """For each place, those of any of its scenes."""
    if not job.areas:
        return [None] * len(members)
    vector = replace(job.areas, layer=next(iter(job.areas.per_raster), job.areas.layer), per_raster=())
    tables = iter(layers.read_areas(vector, job.zone_field, [scene for own in members for scene in own]))
    joined: list[Table | None] = []
    for own in members:
        first, *others = (next(tables) for _ in own)
        joined.append(Table.join([first, *(one[np.not_equal(one.sources, np.array(None))] for one in others)]))
    return joined
