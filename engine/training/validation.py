"""The held-out ground in memory, on which a model is scored through the same tiler as in prediction."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import shapely

from ...models.card import Card
from .. import boxes
from ..boxes import Array
from ..imagery.reader import Pixels
from ..monitor import Monitor
from ..prediction import tiler
from ..prediction.runtime import Runtime
from ..reports.page import Section
from .pool import Source

CORE_PX = 640


@dataclass(frozen=True)
class Ground:
    source: Source
    region: shapely.Geometry
    windows: list[tuple[tiler.Tile, Pixels]]


class Validation[Found]:
    #: The score by which the best weights are chosen, and what the log calls it.
    score_name: str
    score_label: str

    def __init__(self, sources: Sequence[Source], card: Card, max_pixels: float, monitor: Monitor) -> None:
        """Read the held-out ground, up to about `max_pixels` model pixels of it."""
        self.card, self._monitor = card, monitor
        pieces = []
        for source in sources:
            item = source.labelled
            shared = item.known.intersection(source.held_out)
            for core in source.grid.cover(shared, 2 * CORE_PX) if shared.area else ():
                if (region := shared.intersection(source.grid.outline(core))).area:
                    pieces.append((boxes.within(shapely.bounds(item.shapes), region).any(), source, region))
        regions: dict[int, tuple[Source, list[shapely.Geometry]]] = {}
        for _, source, region in sorted(pieces, key=lambda piece: not piece[0]):
            if max_pixels > 0:
                regions.setdefault(id(source), (source, []))[1].append(region)
                max_pixels -= region.envelope.area / abs(source.grid.transform.determinant)
        self.grounds = [self._read(source, shapely.union_all(parts)) for source, parts in regions.values()]

    def predict(self, runtime: Runtime) -> Found:
        raise NotImplementedError

    def score(self, found: Found, threshold: float | None = None) -> tuple[float, dict[str, float]]:
        """The threshold, which is chosen unless given, and the scores at it."""
        raise NotImplementedError

    def chance(self, scores: dict[str, float]) -> float:
        """How far the main score can move without the model being any different."""
        raise NotImplementedError

    def agreement(self, new: Found, old: Found, thresholds: tuple[float, float]) -> tuple[float, int]:
        """The share of one model's results that another reproduces, each at its threshold, and their number."""
        raise NotImplementedError

    def describe(self, found: Found, card: Card, sources: Sequence[Source]) -> tuple[list[str], list[Section]]:
        """The sentences and sections of a report on the finished model."""
        raise NotImplementedError

    def images(self) -> Iterator[Array]:
        return (ground.source.series.scaling(pixels) for ground in self.grounds for _, pixels in ground.windows)

    def each_window[Done](self, work: Callable[[Ground, tiler.Tile, Pixels], Done], threads: int) -> list[list[Done]]:
        """`work` on every window, gathered by ground."""

        def checked(task: tuple[Ground, tiler.Tile, Pixels]) -> Done:
            self._monitor.check()
            return work(*task)

        tasks = [(ground, *window) for ground in self.grounds for window in ground.windows]
        done = iter(list(tiler.stream(checked, tasks, threads)))
        return [[next(done) for _ in ground.windows] for ground in self.grounds]

    def _read(self, source: Source, region: shapely.Geometry) -> Ground:
        self._monitor.check()
        tiles = tiler.plan(source.grid, self.card, region, source.labelled.scene.footprint, CORE_PX)
        with source.series.reader() as read:
            return Ground(source, region, [(tile, read(tile.grid, tile.window)) for tile in tiles])
