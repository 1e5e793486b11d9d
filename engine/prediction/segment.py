"""The segment job: rasters and a model in; a class raster, polygons and hectares out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import shapely
from rasterio.features import geometry_mask

from ...jobs import COVER_FIELDS, REGION_FIELDS, OptionError, Segment, Segmented
from ...models.card import Card
from .. import boxes, outputs
from ..imagery import units
from ..imagery.mosaic import Imagery
from ..monitor import Monitor
from . import classifying, features, maps, opening, places, searching
from .classifying import NODATA, Block
from .journal import Done
from .places import Piece, Place
from .polygons import Regions, Stitcher
from .runtime import Runtime

#: Layers at full resolution take most of the memory, so windows are smaller than a detector's.
CORE_PX = 576


def run(job: Segment, monitor: Monitor) -> Segmented:
    card, load = opening.model(job, "segment", monitor)
    grounds = places.find(job, card, CORE_PX, monitor)
    classes, probabilities = (_one_each(target, grounds) for target in (job.output_raster, job.output_probabilities))
    searching.check_outputs(job, rasters=[*classes, *probabilities])
    sizes = [_in_pixels(job, card, place) for place in grounds]

    with searching.examined(job, card, load, examine, grounds, monitor) as results, ExitStack() as files:
        path = files.enter_context(outputs.whole(Path(job.output))) if job.output else None
        writer = features.Writer(path, REGION_FIELDS, grounds[0].scene, card, job)
        for place, size, *targets in zip(grounds, sizes, classes, probabilities, strict=True):
            rasters = [files.enter_context(outputs.whole_geotiff(Path(one))) if one else None for one in targets]
            _map(job, card, place, results, size, rasters, writer, monitor)
        if not any(place.zones.saw_any for place in grounds):
            raise units.empty(grounds[0].scene)
        writer.flush()
        monitor.check()
        counted = grounds if job.output or job.output_counts else []
        counts = tuple(row for one in counted for row in one.zones.cover_rows(Path(job.model).stem, card.class_names))
        features.write_counts(job, counts, COVER_FIELDS)
    for row in counts[:20]:
        if row.area_ha is not None:
            where = f" in {row.zone}" if row.zone else ""
            monitor.log(f"{row.class_name}{where}: {row.area_ha:,.2f} ha, beside {row.masked_ha:,.2f} ha masked.")
    written = tuple(filter(None, classes)), tuple(filter(None, probabilities))
    return Segmented(job.output or None, *written, writer.count, card.class_names, counts)


def examine(job: Segment, card: Card, runtime: Runtime, imagery: Imagery, piece: Piece) -> Done:
    """Where the network has several looks at a pixel, their scores are averaged."""
    tile = piece.tile
    looks = (imagery.look(sources, tile.grid, tile.window) for sources in piece.looks)
    seen = [(image, own) for image, own in looks if image is not None]
    valid = np.logical_or.reduce([np.zeros(tile.window.shape, bool), *(own for _, own in seen)])
    done = {"valid": np.packbits(valid[tile.inner])}
    if not valid[tile.inner].any():
        return done
    scores, *outlines = classifying.averaged([(runtime(image), own) for image, own in seen])
    classes, top = classifying.likeliest(scores)
    # An imported model scores 0 where its background wins.
    classes *= top >= max(searching.threshold(job, card), 1e-6)
    if job.split_touching:
        classifying.split_touching(classes, outlines[0][0])

    window = tile.core.within(piece.bounds)
    part = window.slices(tile.window)
    classes, missing = classes[part].copy(), ~valid[part]
    if piece.region is not None:
        # Less a hair, so that an edge along the pixels doesn't take in the row beyond it.
        near = piece.region.buffer(-1e-3 * tile.grid.transform.a)
        missing |= near.is_empty or geometry_mask([near], window.shape, tile.grid.of_window(window), all_touched=True)
    classes[missing] = NODATA
    done["classes"] = classes
    if job.output or job.output_counts:
        done["scores"] = classifying.as_bytes(top[part])
    if job.output_probabilities:
        done["probabilities"] = np.where(missing, np.uint8(NODATA), classifying.as_bytes(scores[:, *part]))
    return done


def _one_each(target: str | None, grounds: Sequence[Place]) -> list[str | None]:
    """Several places get a raster each, named for the place's first."""
    if not target or len(grounds) == 1:
        return [target] * len(grounds)
    stems = [outputs.safe_name(Path(place.looks[0][0].name).stem) for place in grounds]
    counts, path = Counter(map(str.casefold, stems)), Path(target)
    names = (stem if counts[stem.casefold()] == 1 else f"{stem}_{number}" for number, stem in enumerate(stems, 1))
    return [str(path.with_stem(f"{path.stem}_{name}")) for name in names]


def _map(
    job: Segment,
    card: Card,
    place: Place,
    results: Iterator[Done],
    size: tuple[float, float],
    rasters: Sequence[Path | None],
    writer: features.Writer,
    monitor: Monitor,
) -> None:
    """`rasters` are where to write the classes and the probabilities."""
    (smallest_px, tolerance_px), scene = size, place.scene
    with ExitStack() as scratch:
        classes, probabilities = (
            scratch.enter_context(maps.canvas(place.grid, place.bounds, scene.crs, count, path)) if path else None
            for path, count in zip(rasters, (1, len(card.classes)), strict=True)
        )
        blocks = _blocks(place, results, probabilities)
        if smallest_px > 1:
            blocks = scratch.enter_context(closing(maps.sieved(blocks, place.grid, place.bounds, smallest_px)))
        stitcher = Stitcher(tolerance_px) if job.output or job.output_counts else None
        for block in blocks:
            monitor.check()
            if classes:
                classes.write(block.window, block.classes[None])
            if stitcher:
                _write(stitcher.add(block), job, place, writer)
        if stitcher:
            _write(stitcher.finish(), job, place, writer)
        tags = {"MODEL": Path(job.model).stem, "SOURCE": scene.name} | ({"DATE": scene.date} if scene.date else {})
        for canvas, path in zip((classes, probabilities), rasters, strict=True):
            if canvas and path:
                canvas.save(path, tags, card.class_names, canvas is classes)


def _in_pixels(job: Segment, card: Card, place: Place) -> tuple[float, float]:
    """MIN_AREA and SIMPLIFY in model pixels, once the options are known to fit the model and the imagery."""
    if job.split_touching and not card.outlines:
        raise OptionError(
            "SPLIT_TOUCHING needs a model that learned outlines: train the default architecture on polygons that "
            "follow every object in some area."
        )
    if not (job.min_area or job.simplify):
        return 0, 0
    scene, grid = place.scene, place.grid
    metres = scene.metres_per_unit(shapely.get_coordinates(place.zones.region.centroid))
    if metres is None:
        raise OptionError(f"MIN_AREA and SIMPLIFY are in metres, but {scene.name} has no georeference. Set PIXEL_SIZE.")
    pixel_m2 = float(metres.prod() * abs(grid.transform.determinant))
    return (job.min_area or 0) / pixel_m2, (job.simplify or 0) / pixel_m2**0.5


def _blocks(place: Place, results: Iterator[Done], probabilities: maps.Canvas | None) -> Iterator[Block]:
    for tile, done in zip(place.tiles, results, strict=False):
        place.zones.see(tile, done["valid"])
        if "classes" in done:
            window = tile.core.within(place.bounds)
            if probabilities:
                probabilities.write(window, done["probabilities"])
            # Only polygons use the scores.
            yield Block(window, done["classes"], done.get("scores", done["classes"]))


def _write(regions: Regions, job: Segment, place: Place, writer: features.Writer) -> None:
    shapes = boxes.moved(place.grid.transform, regions.shapes)
    rows, shapes, areas, names = place.zones.cut(shapes, regions.classes, job.min_area or 0)
    writer.add(place, shapes, regions.classes[rows], regions.scores[rows], names, area_m2=areas.round(4))
