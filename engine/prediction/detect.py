"""The detect job: rasters and a model in, a layer of objects out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from ...jobs import COUNT_FIELDS, OBJECT_FIELDS, ORIENTED_FIELDS, REVIEW_FIELD, Detect, Detected, OptionError
from ...models.card import Card
from .. import boxes, outputs
from ..boxes import Array, Objects
from ..imagery.mosaic import Imagery
from ..monitor import Monitor
from . import features, measures, merging, opening, places, searching, tiler
from .carrying import Carried
from .journal import Done
from .places import Piece, Place
from .runtime import Runtime
from .tiler import Tile


def run(job: Detect, monitor: Monitor) -> Detected:
    if job.reviewed and job.more_inputs:
        raise OptionError("REVIEWED holds the decisions on one raster. Search that one alone.")
    card, load = opening.model(job, "detect", monitor)
    searching.check_outputs(job, [job.reviewed.path] if job.reviewed else [])
    grounds = places.find(job, card, tiler.CORE_PX, monitor)
    carried = Carried(job, grounds[0].scene, card)
    fields = ORIENTED_FIELDS if card.oriented else OBJECT_FIELDS
    fields = fields | ({REVIEW_FIELD: str} if job.for_review or job.reviewed else {})
    with (
        searching.examined(job, card, load, examine, grounds, monitor) as results,
        outputs.whole(Path(job.output)) as path,
    ):
        writer = features.Writer(path, fields, grounds[0].scene, card, job)
        carried.write(grounds[0], writer)
        for place in grounds:
            for objects in merging.merge(_by_tile(place, results, card), card):
                _write(*place.zones.count(carried.without(objects)), place, card, writer)
        writer.flush()
        monitor.check()
        counts = tuple(row for place in grounds for row in place.zones.rows(Path(job.model).stem, card.class_names))
        features.write_counts(job, counts, COUNT_FIELDS)
    if empty := [place.scene.name for place in grounds if not place.zones.saw_any]:
        monitor.warn(
            f"{', '.join(empty[:10])} has no imagery on the ground that was asked for: it is no-data or black."
        )
    count = writer.count - carried.rejected
    monitor.log(f"Found {count} objects.")
    return Detected(job.output, count, card.class_names, counts, card.threshold)


def examine(job: Detect, card: Card, runtime: Runtime, imagery: Imagery, piece: Piece) -> Done:
    tile = piece.tile
    image, valid = imagery.look(piece.looks[0] if piece.looks else (), tile.grid, tile.window)
    found = in_window(runtime, card, tile, image, valid, piece.imaged, searching.threshold(job, card))
    columns = {name: column for name, column in vars(found).items() if column is not None}
    if found.shapes is not None:
        columns["shapes"] = shapely.to_wkb(found.shapes, hex=True).astype(bytes)
    return {**columns, "valid": np.packbits(valid[tile.inner])}


def in_window(
    runtime: Runtime,
    card: Card,
    tile: Tile,
    image: Array | None,
    valid: Array,
    imaged: Sequence[float],
    threshold: float,
) -> Objects:
    """`imaged` is west, south, east and north of the imagery."""
    if image is None:
        return Objects.join([])
    found = merging.candidates(runtime(image), tile, valid, card, threshold)
    if card.points or found.shapes is not None:
        return found
    return replace(found, boxes=found.boxes.clip(np.tile(imaged[:2], 2), np.tile(imaged[2:], 2)))


def _by_tile(place: Place, results: Iterator[Done], card: Card) -> Iterator[tuple[Tile, Objects]]:
    for tile, done in zip(place.tiles, results, strict=False):
        columns = dict(done)
        valid = columns.pop("valid")
        if tile.level == card.levels[0]:
            place.zones.see(tile, valid)
        if "shapes" in columns:
            columns["shapes"] = shapely.from_wkb(columns["shapes"].astype(str).astype(object))
        yield tile, Objects(**columns)


def _write(objects: Objects, zones: Array, place: Place, card: Card, writer: features.Writer) -> None:
    if not len(objects):
        return
    if card.points:
        shapes, sizes = shapely.points(boxes.centres(objects.boxes)), measures.unknown(len(objects))
    else:
        shapes, sizes = measures.of(objects, place.scene, card.oriented)
    writer.add(place, shapes, objects.classes, objects.scores, zones, review=np.full(len(objects), None), **sizes)
