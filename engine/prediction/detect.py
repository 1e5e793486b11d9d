"""The detect job: a raster and a model in, a layer of objects out."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from ...jobs import COUNT_FIELDS, OBJECT_FIELDS, ORIENTED_FIELDS, REVIEW_FIELD, Detect, Detected
from ...models.card import Card
from .. import boxes, outputs
from ..boxes import Array, Objects
from ..imagery import domain, units
from ..imagery.grid import Grid, shrink_for
from ..imagery.reader import Pixels, Reader
from ..imagery.scene import Scene
from ..monitor import Monitor
from . import features, measures, merging, opening, searching, tiler
from . import runtime as runtimes
from .carrying import Carried
from .tiler import Tile
from .zones import Zones


@dataclass(frozen=True)
class Detector:
    """A model at work on one scene."""

    runtime: runtimes.Runtime
    card: Card
    scene: Scene
    scaling: units.Scaling
    threshold: float

    def __call__(self, tile: Tile, pixels: Pixels) -> Objects:
        if not pixels.valid.any():
            return Objects.join([])
        output = self.runtime(self.scaling(pixels))
        found = merging.candidates(output, tile, pixels.valid, self.card, self.threshold)
        if self.card.points or found.shapes is not None:
            return found
        west, south, east, north = self.scene.footprint.bounds
        return replace(found, boxes=found.boxes.clip((west, south) * 2, (east, north) * 2))


def run(job: Detect, monitor: Monitor) -> Detected:
    card, load = opening.model(job, "detect", monitor)
    searching.check_outputs(job, [job.reviewed.path] if job.reviewed else [])
    scene, model = (
        Scene.open(job.input, job.bands, job.pixel_size, card.roles, card.optional_roles),
        Path(job.model).stem,
    )
    domain.check(scene, card)
    monitor.log(scene.describe_bands())
    zones = Zones(job, scene, len(card.classes))
    carried = Carried(job, scene, card)
    grid = Grid.of(scene, shrink_for(scene, card, job.resolution, monitor), zones.region)
    scaling = units.scaling(scene, card.bands, card.eight_bit)
    runtime = load()
    detector = Detector(runtime, card, scene, scaling, card.threshold if job.confidence is None else job.confidence)
    tiles = tiler.plan(grid, card, zones.region, scene.footprint)
    monitor.log(
        f"Searching {len(tiles)} windows of {scene.name} ({runtime.name}) at confidence {detector.threshold:g}."
    )

    def work(tile: Tile) -> tuple[Tile, Objects]:
        pixels = reader.read(tile.grid, tile.window)
        if tile.level == card.levels[0]:
            zones.see(tile, pixels.valid)
        return tile, detector(tile, pixels)

    with (
        outputs.whole(Path(job.output)) as path,
        searching.block_cache([scene], tiles),
        Reader(scene) as reader,
        closing(searching.each_tile(work, tiles, runtime, "Detecting", monitor)) as results,
    ):
        fields = ORIENTED_FIELDS if card.oriented else OBJECT_FIELDS
        fields = fields | ({REVIEW_FIELD: str} if job.for_review or job.reviewed else {})
        writer = features.Writer(path, fields, scene, card, job)
        carried.write(zones, writer)
        for objects in merging.merge(results, card):
            _write(*zones.count(carried.without(objects)), scene, card, writer)
        writer.flush()
        counts = tuple(zones.rows(model, card.class_names))
        features.write_counts(job, counts, COUNT_FIELDS)
    if not zones.saw_any:
        monitor.warn(f"{scene.name} has no imagery on the ground that was asked for: it is no-data or black.")
    count = writer.count - carried.rejected
    monitor.log(f"Found {count} objects.")
    return Detected(job.output, count, card.class_names, counts, card.threshold)


def _write(objects: Objects, zones: Array, scene: Scene, card: Card, writer: features.Writer) -> None:
    if not len(objects):
        return
    shapes, sizes = measures.of(objects, scene, card.oriented)
    if card.points:
        shapes = shapely.points(boxes.centres(objects.boxes))
        sizes = measures.unknown(len(objects))
    writer.add(shapes, objects.classes, objects.scores, zones, review=np.full(len(objects), None), **sizes)
