"""The ground to search, in named zones, with what was found and how much was seen in each."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from rasterio.features import geometry_mask

from ...jobs import Count, Cover, ImageryError
from .. import boxes
from ..boxes import Array, Objects
from ..imagery.scene import Scene, describe_bounds
from ..labels.table import Table, polygonal
from .tiler import Tile


class Zones:
    """Without AREAS there is one zone, with no name: the EXTENT, or the whole raster."""

    def __init__(self, areas: Table | None, extent: shapely.Geometry | None, scene: Scene, class_count: int) -> None:
        self.names: list[str | None] = [None]
        self._shapes, self._extent = np.array([extent or scene.footprint]), extent
        if areas is not None:
            parts: dict[str | None, list[shapely.Geometry]] = {}
            for name, shape in zip(areas.names, polygonal(areas.shapes), strict=True):
                parts.setdefault(name, []).append(shape)
            self.names = list(parts)
            self._shapes = np.array([shapely.union_all(shapes) for shapes in parts.values()], object)
        self._limit = scene.footprint if extent is None else scene.footprint.intersection(extent)
        self._searched = polygonal(shapely.intersection(self._shapes, self._limit))
        self.region = shapely.union_all(self._searched)
        self._tree = shapely.STRtree(self._searched)
        self._counts = np.zeros((len(self.names), class_count), int)
        self._areas_m2 = np.zeros(self._counts.shape)
        self._seen = np.zeros(len(self.names))
        #: Whether less than all the imagery is wanted.
        self.cuts = areas is not None or extent is not None
        self._scene = scene

    def no_overlap(self) -> ImageryError:
        scene, within = self._scene, " within EXTENT" * bool(self._extent and self._limit.area)
        what, ground = ("AREAS", self._shapes) if self._limit.area else ("EXTENT", self._extent)
        return ImageryError(
            f"{what} and the imagery don't overlap{within}. {scene.name} covers {scene.describe_extent()}; {what} "
            f"covers {describe_bounds(shapely.total_bounds(ground))}. Choose ground on the raster, and check each CRS."
        )

    @property
    def saw_any(self) -> bool:
        return bool(self._seen.any())

    def see(self, tile: Tile, bits: Array) -> None:
        """Add the part of a tile's core that had imagery, which `bits` marks as `packbits` does."""
        core = tile.grid.outline(tile.core)
        valid = np.unpackbits(bits, count=math.prod(tile.core.shape)).reshape(tile.core.shape).view(bool)
        for zone in self._tree.query(core) if valid.any() else ():
            part = self._searched[zone].intersection(core)
            share = 1.0
            if part.area and not valid.all():
                to_map = tile.grid.of_window(tile.core)
                inside = geometry_mask([part], valid.shape, to_map, part.area < 4 * abs(to_map.determinant), True)
                share = float(valid[inside].mean()) if inside.any() else 0.0
            self._seen[zone] += part.area * share

    def count(self, objects: Objects) -> tuple[Objects, Array]:
        """The objects whose centre is in a zone, and the name of the first such zone of each."""
        rows, zones, first = self._locate(objects)
        np.add.at(self._counts, (zones, objects.classes[rows]), 1)
        inside = first < len(self.names)
        return objects[inside], np.array(self.names, object)[first[inside]]

    def names_at(self, objects: Objects) -> Array:
        """None for those in no zone."""
        return np.array([*self.names, None], object)[self._locate(objects)[2]]

    def _locate(self, objects: Objects) -> tuple[Array, Array, Array]:
        rows, zones = self._tree.query(shapely.points(boxes.centres(objects.boxes)), "intersects")
        first = np.full(len(objects), len(self.names))
        np.minimum.at(first, rows, zones)
        return rows, zones, first

    def cut(self, shapes: Array, classes: Array, smallest_m2: float) -> tuple[Array, Array, Array, Array]:
        """Polygons cut at the zones' edges. For each piece: its row in `shapes`, itself, its area and its zone."""
        areas = self._square_metres(shapes)
        # Judged whole, or small zones would lose all their pieces.
        rows = np.flatnonzero(~(areas < smallest_m2))
        shapes, areas, zones = shapes[rows], areas[rows], np.zeros(len(rows), int)
        if self.cuts:
            touching, zones = self._tree.query(shapes)
            rows = rows[touching]
            shapely.prepare(self._searched)
            shapes, ground = shapes[touching], self._searched[zones]
            crossing = ~shapely.contains(ground, shapes)
            shapes[crossing] = shapely.intersection(shapes[crossing], ground[crossing])
            shapes, pieces = shapely.get_parts(shapes, return_index=True)
            solid = shapely.area(shapes) > 0
            shapes, rows, zones = shapes[solid], rows[pieces][solid], zones[pieces][solid]
            areas = self._square_metres(shapes)
        np.add.at(self._counts, (zones, classes[rows]), 1)
        np.add.at(self._areas_m2, (zones, classes[rows]), areas)
        return rows, shapes, areas, np.array(self.names, object)[zones]

    def cover_rows(self, model: str, classes: Sequence[str]) -> Iterator[Cover]:
        imaged = shapely.intersection(self._searched, self._scene.imaged)
        unseen = (1 - self._seen / np.maximum(shapely.area(imaged), np.finfo(float).tiny)).clip(0)
        masked = np.repeat(unseen * self._square_metres(imaged), len(classes))
        for row, *areas in zip(self.rows(model, classes), self._areas_m2.flat, masked, strict=True):
            hectares = [round(float(area) / 1e4, 4) if self._scene.pixel_size else None for area in areas]
            yield Cover(**vars(row), area_ha=hectares[0], masked_ha=hectares[1])

    def _square_metres(self, shapes: Array) -> Array:
        """True on the ellipsoid, or NaN with no georeference."""
        areas = shapely.area(shapes)
        if (solid := areas > 0).any():
            metres = self._scene.metres_per_unit(shapely.get_coordinates(shapely.centroid(shapes[solid])))
            areas[solid] *= np.nan if metres is None else metres.prod(1)
        return areas

    def rows(self, model: str, classes: Sequence[str]) -> Iterator[Count]:
        scene = self._scene
        shares = (self._seen / np.maximum(shapely.area(self._shapes), np.finfo(float).tiny)).clip(0, 1).round(3)
        for zone, counts, share in zip(self.names, self._counts.tolist(), shares.tolist(), strict=True):
            for name, count in zip(classes, counts, strict=True):
                yield Count(scene.name, scene.date, model, zone, name, count, share)
