"""The one tiler: overlapping windows over a region, worked on by several threads, with results in order."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import shapely

from ...models.card import Card, Level
from ...models.catalogue import DEFAULT_SEGMENTER
from ..imagery.grid import Grid, Window

#: Larger windows have less overlap, but outgrow the processor's cache and end up slower.
CORE_PX = 768
#: A detector's margin holds half of its largest object. The default segmenter needs only some context.
MARGIN_PX, MASK_MARGIN_PX = 64, 32


@dataclass(frozen=True)
class Tile:
    """A window answers for its core. The rest of it is context."""

    level: Level
    grid: Grid
    core: Window
    window: Window

    @property
    def inner(self) -> tuple[slice, slice]:
        """The core, in an array of the whole window."""
        return self.core.slices(self.window)

    @property
    def north(self) -> float:
        return float(self.grid.of_window(self.window).f)


def plan(
    grid: Grid, card: Card, region: shapely.Geometry, imaged: shapely.Geometry, core_px: int = CORE_PX
) -> list[Tile]:
    """Tiles that cover `region` at every level, from north to south. `imaged` is the raster's ground."""
    tiles, margin = [], max(MASK_MARGIN_PX, card.stride) if card.architecture == DEFAULT_SEGMENTER else MARGIN_PX
    for level in card.levels:
        coarser = grid.coarser(level.zoom)
        if card.window:
            tiles += [Tile(level, coarser, *pair) for pair in fixed(coarser, card.window, region, imaged)]
        else:
            # On multiples of the network's stride, a pixel's result doesn't depend on which window holds it.
            cores = coarser.cover(region, side_for(card.channels, core_px), card.stride)
            # Beyond the raster there is only black to see, and a little of that will do.
            [whole] = coarser.cover(imaged.envelope, 2**30, card.stride)
            limit = whole.padded(card.stride)
            tiles += [Tile(level, coarser, core, core.padded(margin).within(limit).around(core)) for core in cores]
    return sorted(tiles, key=lambda tile: -tile.north)


def side_for(channels: int, side: int) -> int:
    """A side at which many channels take about the memory that a few take at `side`."""
    return int(max(192, side * min(1, (6 / channels) ** 0.5)))


def fixed(
    grid: Grid, shape: Sequence[int], region: shapely.Geometry, imaged: shapely.Geometry
) -> Iterator[tuple[Window, Window]]:
    """Cores and windows of `shape`. They stay on the raster, so one of that very shape is seen as it is."""
    if region.is_empty:
        return
    wanted, whole = (grid.enclosing(ground) for ground in (region, imaged))
    across, down = (_spans(wanted[axis::2], whole[axis::2], shape[1 - axis]) for axis in (0, 1))
    shapely.prepare(region)
    for (top, bottom, y), (left, right, x) in product(down, across):
        core = Window(left, top, right, bottom)
        if region.intersects(grid.outline(core)):
            yield core, Window(x, y, x + shape[1], y + shape[0])


def _spans(wanted: Sequence[int], whole: Sequence[int], side: int) -> list[tuple[int, int, int]]:
    """Along one axis: where each core starts and ends, and where its window starts."""
    margin = min(max(MARGIN_PX, side // 8), side // 4)
    first, last = min(whole[0], wanted[0]), max(whole[1], wanted[1])
    low, high = max(first, min(wanted[0] - margin, last - side)), min(last, wanted[1] + margin)
    count = max(1, math.ceil((high - low - 2 * margin) / (side - 2 * margin)))
    starts = np.linspace(low, high - side, count).round().astype(int)
    edges = [wanted[0], *((starts[:-1] + starts[1:] + side) // 2).tolist(), wanted[1]]
    return [(*span, start) for span, start in zip(pairwise(edges), starts.tolist(), strict=True)]


def stream[Item, Done](work: Callable[[Item], Done], items: Iterable[Item], threads: int) -> Generator[Done]:
    """`work` on each item, in order, with only a few results waiting at any time."""
    pool = ThreadPoolExecutor(threads)
    waiting: deque[Future[Done]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
