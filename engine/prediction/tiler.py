"""The one tiler: overlapping windows over a region, worked on by several threads, with results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import shapely

from ...models.card import Level
from ..imagery.grid import Grid, Window

#: Windows start on multiples of the networks' stride, so a pixel's result doesn't depend on which window holds it.
STRIDE_PX = 16
CORE_PX = 896
MARGIN_PX = 64
#: The core, in an array of a whole window.
CORE = np.s_[..., MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]


@dataclass(frozen=True)
class Tile:
    """A window answers for its core. The margin round it is context."""

    level: Level
    grid: Grid
    core: Window

    @property
    def window(self) -> Window:
        return self.core.padded(MARGIN_PX)

    @property
    def north(self) -> float:
        return float(self.grid.of_window(self.window).f)


def side_for(channels: int, side: int) -> int:
    """A side at which many channels take about the memory that a few take at `side`."""
    return int(max(192, side * min(1, (6 / channels) ** 0.5)))


def plan(grid: Grid, levels: Sequence[Level], region: shapely.Geometry, core_px: int = CORE_PX) -> list[Tile]:
    """Tiles that cover `region` at every level, from north to south."""
    tiles = []
    for level in levels:
        coarser = grid.coarser(level.zoom)
        tiles += [Tile(level, coarser, core) for core in coarser.cover(region, core_px, STRIDE_PX)]
    return sorted(tiles, key=lambda tile: -tile.north)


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
