"""A model's score on the held-out ground, through the same tiler and merging as detection."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ...models.card import Card
from .. import boxes
from ..boxes import Array, Objects
from ..imagery.reader import Pixels, Reader
from ..monitor import Monitor
from ..prediction import merging, tiler
from ..prediction.detect import Detector
from ..prediction.runtime import Runtime
from ..scoring.detections import Matches
from .pool import Source

LOWEST_SCORE = 0.05
CORE_PX = 640


@dataclass(frozen=True)
class _Ground:
    source: Source
    region: shapely.Geometry
    windows: list[tuple[tiler.Tile, Pixels]]
    reference: Objects


class Validation:
    def __init__(self, sources: Sequence[Source], card: Card, max_pixels: float, monitor: Monitor) -> None:
        """Read the held-out ground, up to about `max_pixels` model pixels of it."""
        self._card, self._monitor = card, monitor
        pieces = []
        for source in sources:
            item = source.labelled
            for part in shapely.get_parts(item.known.intersection(source.held_out)):
                for core in source.grid.cover(part, 2 * CORE_PX) if part.area else ():
                    region = part.intersection(source.grid.outline(core))
                    pieces.append((boxes.within(shapely.bounds(item.shapes), region).any(), source, region, core))
        regions: dict[int, tuple[Source, list[shapely.Geometry]]] = {}
        for _, source, region, core in sorted(pieces, key=lambda piece: not piece[0]):
            if max_pixels > 0:
                regions.setdefault(id(source), (source, []))[1].append(region)
                max_pixels -= np.prod(core.shape)
        self._grounds = [self._read(source, shapely.union_all(parts)) for source, parts in regions.values()]
        self.objects = sum(int(boxes.within(one.reference.boxes, one.region).sum()) for one in self._grounds)

    def _read(self, source: Source, region: shapely.Geometry) -> _Ground:
        item = source.labelled
        self._monitor.check()
        with Reader(item.scene) as reader:
            tiles = tiler.plan(source.grid, self._card.levels, region, CORE_PX)
            windows = [(tile, reader.read(tile.grid, tile.window)) for tile in tiles]
        reference = Objects(shapely.bounds(item.shapes), item.classes, np.ones(len(item.classes)))
        return _Ground(source, region, windows, reference)

    def images(self) -> Iterator[Array]:
        return (ground.source.scaling(pixels) for ground in self._grounds for _, pixels in ground.windows)

    def detect(self, runtime: Runtime) -> list[Objects]:
        """What `runtime` finds on each piece of ground, down to a low score."""

        def work(task: tuple[int, tiler.Tile, Pixels]) -> tuple[int, Objects]:
            self._monitor.check()
            index, tile, pixels = task
            source = self._grounds[index].source
            return index, Detector(runtime, self._card, source.labelled.scene, source.scaling, LOWEST_SCORE)(
                tile, pixels
            )

        tasks = [(index, *window) for index, ground in enumerate(self._grounds) for window in ground.windows]
        found: list[list[Objects]] = [[] for _ in self._grounds]
        for index, objects in tiler.stream(work, tasks, runtime.threads):
            found[index].append(objects)
        return [merging.suppress(Objects.join(parts)) for parts in found]

    def match(self, found: Sequence[Objects]) -> Matches:
        pairs = [(Objects.join([]), Objects.join([]))]
        for objects, ground in zip(found, self._grounds, strict=True):
            reference = ground.reference
            held_out = boxes.within(reference.boxes, ground.region)
            # Where a result and its object straddle the region's edge, the object's side decides.
            counted = boxes.within(objects.boxes, ground.region)
            i, j, iou = boxes.overlaps(objects.boxes, reference.boxes)
            order = np.argsort(iou)[np.sort(iou) >= 0.5]
            counted[i[order]] = held_out[j[order]]
            pairs.append((objects[counted], reference[held_out]))
        return Matches.of(pairs)
