"""The detect job: a raster and a model in, a layer of objects out."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import rasterio

from ...jobs import Detect, Detected, ModelError
from ...models import card as model_file
from ...models.card import Card
from .. import outputs
from ..boxes import Array, Objects
from ..imagery import units
from ..imagery.grid import Grid, shrink_for
from ..imagery.reader import Pixels, Reader
from ..imagery.scene import Scene
from ..monitor import Monitor
from . import features, merging, tiler
from . import runtime as runtimes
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
        found = merging.candidates(output, tile, pixels.valid, self.card.classes, self.threshold)
        west, south, east, north = self.scene.footprint.bounds
        return Objects(found.boxes.clip((west, south) * 2, (east, north) * 2), found.classes, found.scores)


def run(job: Detect, monitor: Monitor) -> Detected:
    card = model_file.read(job.model)
    if card.task != "detect":
        raise ModelError(f"{Path(job.model).name} is a model for '{card.task}'. Choose one made by Train detector.")
    _check_outputs(job)
    scene = Scene.open(job.input, job.bands, job.pixel_size, card.roles)
    crs = features.output_crs(scene, job.crs)
    zones = Zones(job, scene, len(card.classes))
    grid = Grid.of(scene, shrink_for(scene, card, job.resolution, monitor), zones.region)
    scaling = units.scaling(scene, card.bands, card.eight_bit)
    runtime = runtimes.load(job.model, card, job.device, monitor)
    detector = Detector(runtime, card, scene, scaling, card.threshold if job.confidence is None else job.confidence)
    tiles = tiler.plan(grid, card.levels, zones.region)
    monitor.log(
        f"Searching {len(tiles)} windows of {scene.name} ({runtime.name}) at confidence {detector.threshold:g}."
    )

    model = Path(job.model).stem
    with outputs.whole(Path(job.output)) as path, closing(_search(detector, tiles, zones, monitor)) as results:
        writer = features.ObjectWriter(path, scene, model, card.class_names, crs)
        for objects in merging.merge(results):
            writer.add(*zones.count(objects))
        writer.flush()
        counts = tuple(zones.rows(scene, model, card.class_names))
        if job.output_counts:
            features.write_counts(Path(job.output_counts), counts, job.append_counts)
    if not any(row.seen for row in counts):
        monitor.warn(f"{scene.name} has next to no imagery on the ground that was asked for: it is no-data or black.")
    monitor.log(f"Found {writer.count} objects.")
    return Detected(job.output, writer.count, card.class_names, counts)


def _check_outputs(job: Detect) -> None:
    inputs = [job.input.path, job.model, job.areas.path if job.areas else None]
    features.driver(Path(job.output))
    outputs.check(job.output, job.overwrite, [*inputs, job.output_counts])
    if job.output_counts:
        features.driver(Path(job.output_counts))
        outputs.check(job.output_counts, job.overwrite or job.append_counts, inputs)


def _search(
    detector: Detector, tiles: Sequence[Tile], zones: Zones, monitor: Monitor
) -> Generator[tuple[Tile, Objects]]:
    def work(tile: Tile) -> tuple[Tile, Objects, Array]:
        monitor.check()
        pixels = reader.read(tile.grid, tile.window)
        return tile, detector(tile, pixels), pixels.valid

    started = time.monotonic()
    with Reader(detector.scene) as reader:
        cache = max((reader.cache_bytes(tile.grid, tile.window.shape[0]) for tile in tiles[:8]), default=0)
        with (
            rasterio.Env(GDAL_CACHEMAX=cache),
            closing(tiler.stream(work, tiles, detector.runtime.threads + 1)) as done,
        ):
            for number, (tile, objects, valid) in enumerate(done, 1):
                if tile.level == detector.card.levels[0]:
                    zones.see(tile, valid)
                left = (time.monotonic() - started) * (len(tiles) - number) / number
                monitor.progress(number / len(tiles), "Detecting", left)
                yield tile, objects
    monitor.check()
