"""The segment job: rasters and a model in; a class raster, polygons and hectares out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from rasterio.features import geometry_mask

from ...jobs import COVER_FIELDS, REGION_FIELDS, OptionError, Segment, Segmented
from ...models.card import Card
from .. import boxes, outputs
from ..boxes import Array
from ..imagery import domain, series, units
from ..imagery.grid import Grid, Window, shrink_for
from ..imagery.scene import Scene
from ..imagery.series import Series
from ..monitor import Monitor
from . import classifying, features, maps, opening, searching, tiler
from . import runtime as runtimes
from .classifying import NODATA, Block
from .polygons import Regions, Stitcher
from .tiler import Tile
from .zones import Zones

#: Layers at full resolution take most of the memory, so windows are smaller than a detector's.
CORE_PX = 512


@dataclass(frozen=True)
class Mapper:
    """A model at work on one place. Where it has several looks at a pixel, their scores are averaged."""

    job: Segment
    runtime: runtimes.Runtime
    looks: Sequence[tuple[series.Read, units.Scaling]]
    threshold: float
    bounds: Window
    #: Left out where all the imagery is wanted.
    region: shapely.Geometry | None

    def __call__(self, tile: Tile) -> tuple[Tile, Array, Block | None]:
        seen = [
            (pixels, scaling) for read, scaling in self.looks if (pixels := read(tile.grid, tile.window)).valid.any()
        ]
        valid = np.logical_or.reduce([np.zeros(tile.window.shape, bool), *(pixels.valid for pixels, _ in seen)])
        if not valid[tile.inner].any():
            return tile, valid, None
        scores, *outlines = classifying.averaged(
            [(self.runtime(scale(pixels)), pixels.valid) for pixels, scale in seen]
        )
        classes, top = classifying.likeliest(scores)
        # An imported model scores 0 where its background wins.
        classes *= top >= max(self.threshold, 1e-6)
        if self.job.split_touching:
            classifying.split_touching(classes, outlines[0][0])

        window = tile.core.within(self.bounds)
        part = window.slices(tile.window)
        classes, missing = classes[part].copy(), ~valid[part]
        if self.region:
            # Less a hair, so that an edge along the pixels doesn't take in the row beyond it.
            near = self.region.intersection(tile.grid.outline(window)).buffer(-1e-3 * tile.grid.transform.a)
            missing |= near.is_empty or geometry_mask(
                [near], window.shape, tile.grid.of_window(window), all_touched=True
            )
        classes[missing] = NODATA
        probabilities = None
        if self.job.output_probabilities:
            probabilities = np.where(missing, np.uint8(NODATA), classifying.as_bytes(scores[:, *part]))
        return tile, valid, Block(window, classes, classifying.as_bytes(top[part]), probabilities)


def run(job: Segment, monitor: Monitor) -> Segmented:
    card, load = opening.model(job, "segment", monitor)
    searching.check_outputs(job, [one.path for one in job.more_inputs], [job.output_raster, job.output_probabilities])
    scenes, looks = _open(job, card, monitor)
    scene, model = series.as_one(scenes), Path(job.model).stem
    zones = Zones(job, scene, len(card.classes))
    grid = Grid.of(scenes[0], shrink_for(scenes[0], card, job.resolution, monitor), zones.region)
    smallest_px, tolerance_px = _in_pixels(job, card, scene, grid, zones.region)
    bounds = grid.enclosing(zones.region)
    tiles = tiler.plan(grid, card, zones.region, scene.footprint, CORE_PX)
    runtime = load()
    threshold = card.threshold if job.confidence is None else job.confidence
    monitor.log(f"Mapping {len(tiles)} windows of {scene.name} ({runtime.name}) at confidence {threshold:g}.")

    with ExitStack() as files:
        files.enter_context(searching.block_cache(scenes, tiles))
        path = files.enter_context(outputs.whole(Path(job.output))) if job.output else None
        writer = features.Writer(path, REGION_FIELDS, scene, card, job)
        rasters: list[tuple[maps.Canvas, Path] | None] = [None, None]
        for index, target in enumerate((job.output_raster, job.output_probabilities)):
            if target:
                place = files.enter_context(outputs.whole_geotiff(Path(target)))
                count = len(card.classes) if index else 1
                rasters[index] = files.enter_context(maps.canvas(grid, bounds, scene.crs, count, place)), place
        class_raster, probability_raster = rasters

        readers = [(files.enter_context(look.reader()), look.scaling) for look in looks]
        mapper = Mapper(job, runtime, readers, threshold, bounds, zones.region if job.areas or job.extent else None)
        results = files.enter_context(closing(searching.each_tile(mapper, tiles, runtime, "Mapping", monitor)))
        blocks = _blocks(results, zones, scene, probability_raster[0] if probability_raster else None)
        if smallest_px > 1:
            blocks = files.enter_context(closing(maps.sieved(blocks, grid, bounds, smallest_px)))

        stitcher = Stitcher(tolerance_px) if job.output or job.output_counts else None
        for block in blocks:
            monitor.check()
            if class_raster:
                class_raster[0].write(block.window, block.classes[None])
            if stitcher:
                _write(stitcher.add(block), job, grid, zones, writer)
        if stitcher:
            _write(stitcher.finish(), job, grid, zones, writer)
        writer.flush()

        tags = {"MODEL": model, "SOURCE": scene.name} | ({"DATE": scene.date} if scene.date else {})
        for raster in filter(None, rasters):
            monitor.progress(1, "Saving")
            raster[0].save(raster[1], tags, card.class_names, raster is class_raster)
        monitor.check()
        counts = tuple(zones.cover_rows(model, card.class_names)) if stitcher else ()
        features.write_counts(job, counts, COVER_FIELDS)
    for row in counts[:20]:
        if row.area_ha is not None:
            where = f" in {row.zone}" if row.zone else ""
            monitor.log(f"{row.class_name}{where}: {row.area_ha:,.2f} ha, beside {row.masked_ha:,.2f} ha masked.")
    return Segmented(job.output or None, job.output_raster, writer.count, card.class_names, counts)


def _open(job: Segment, card: Card, monitor: Monitor) -> tuple[list[Scene], list[Series]]:
    """The scenes, and the looks that the network takes at them."""
    scenes = Scene.open_all([job.input, *job.more_inputs], job.bands, job.pixel_size, card.roles)
    for scene in scenes:
        domain.check(scene, card)
        monitor.log(scene.describe_bands())
    if card.dates:
        ordered = series.in_order(scenes, monitor)
        series.check_dates(ordered, card.dates)
        return series.lined_up(scenes), [Series.of(ordered, card, monitor)]
    scenes = series.lined_up(scenes)
    for scene in scenes[1:]:
        shrink_for(scene, card, job.resolution, monitor)
    return scenes, [Series.of([scene], card, monitor) for scene in scenes]


def _in_pixels(job: Segment, card: Card, scene: Scene, grid: Grid, region: shapely.Geometry) -> tuple[float, float]:
    """MIN_AREA and SIMPLIFY in model pixels, once the options are known to fit the model and the imagery."""
    if job.split_touching and not card.outlines:
        raise OptionError(
            "SPLIT_TOUCHING needs a model that learned outlines: train the default architecture on polygons that "
            "follow every object in some area."
        )
    if not (job.min_area or job.simplify):
        return 0, 0
    metres = scene.metres_per_unit(shapely.get_coordinates(region.centroid))
    if metres is None:
        raise OptionError(f"MIN_AREA and SIMPLIFY are in metres, but {scene.name} has no georeference. Set PIXEL_SIZE.")
    pixel_m2 = float(metres.prod() * abs(grid.transform.determinant))
    return (job.min_area or 0) / pixel_m2, (job.simplify or 0) / pixel_m2**0.5


def _blocks(
    results: Iterable[tuple[Tile, Array, Block | None]], zones: Zones, scene: Scene, probabilities: maps.Canvas | None
) -> Iterator[Block]:
    for tile, valid, block in results:
        zones.see(tile, valid)
        if block:
            if probabilities and block.probabilities is not None:
                probabilities.write(block.window, block.probabilities)
            yield block
    if not zones.saw_any:
        raise units.empty(scene)


def _write(regions: Regions, job: Segment, grid: Grid, zones: Zones, writer: features.Writer) -> None:
    shapes = boxes.moved(grid.transform, regions.shapes)
    rows, shapes, areas, names = zones.cut(shapes, regions.classes, job.min_area or 0)
    writer.add(shapes, regions.classes[rows], regions.scores[rows], names, area_m2=areas.round(4))
