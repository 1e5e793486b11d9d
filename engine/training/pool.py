"""Training ground held in memory as patches, with a bound on both the memory and the time spent reading."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from ...models.card import Card
from ..boxes import Array
from ..imagery.grid import Grid
from ..imagery.reader import Pixels
from ..imagery.series import Series
from ..imagery.units import Scaling
from ..labels.labelled import Labelled
from ..prediction import tiler
from .augment import View

PATCH_PX = 1536
#: Wider margins would take most of the memory, and few crops reach that far.
MAX_MARGIN_PX = 192
MAX_BYTES = 2**30
#: Of the time since the pool was first filled.
READING_SHARE = 0.08
#: The states of a pixel: no imagery or held out; imagery with no labels; labelled. Masks add their class to the last.
HIDDEN, UNKNOWN, KNOWN = 0, 1, 2


@dataclass(frozen=True)
class Anchors:
    """Places (N, 2) round which to cut crops, with the class of each and how many examples it stands for."""

    points: Array
    classes: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Patch:
    """A piece of training ground at one level. Positions are in its own pixels."""

    values: Array
    state: Array
    scaling: Scaling
    anchors: Anchors
    #: Points (N, 2), evenly spread over its labelled ground.
    ground: Array

    def vary(self, view: View, image: Array, state: Array) -> None:
        """Change what a crop shows, in place."""

    def targets(self, view: View, state: Array) -> tuple[Array, ...]:
        """The fields of a batch, after its images, for one crop."""
        raise NotImplementedError


@dataclass(frozen=True)
class Source:
    """A labelled scene, ready to be read."""

    labelled: Labelled
    grid: Grid
    series: Series
    held_out: shapely.Geometry

    def patch(self, tile: tiler.Tile, margin: int, pixels: Pixels) -> Patch:
        """`pixels` are those of the tile's core and `margin` round it, and aren't valid where held out."""
        raise NotImplementedError


class Pool:
    def __init__(self, sources: Sequence[Source], card: Card, margin: int, rng: np.random.Generator) -> None:
        self.patches: deque[Patch] = deque()
        self._margin = min(margin, MAX_MARGIN_PX)
        pieces = []
        for source in sources:
            item = source.labelled
            region = item.known.difference(source.held_out)
            centres = shapely.STRtree(shapely.centroid(item.shapes))
            for level in card.levels:
                grid = source.grid.coarser(level.zoom)
                for window in grid.cover(region, tiler.side_for(card.channels, PATCH_PX), card.stride):
                    if (here := region.intersection(grid.outline(window))).area:
                        core = grid.enclosing(here)
                        # Empty ground waits its turn, so that a short run sees the objects first.
                        turn = rng.random() * (1 if len(centres.query(here, "intersects")) else 3)
                        pieces.append((turn, source, tiler.Tile(level, grid, core, core.padded(self._margin))))
        self._pieces = [(source, tile) for _, source, tile in sorted(pieces, key=lambda piece: piece[0])]
        self._upcoming = cycle(self._pieces)
        self._bytes, self._until = 0, math.inf
        self._filled = self._reading = 0.0

    @property
    def share_held(self) -> float:
        return len(self.patches) / len(self._pieces)

    def stop_filling_at(self, moment: float) -> None:
        self._until = moment

    def fill(self, stop: Callable[[], bool]) -> None:
        """Read until all is in, or, with an example in hand, until memory is full or the time is up."""
        has_examples = False
        for patch in tiler.stream(lambda piece: self._read(*piece), self._pieces, 2):
            next(self._upcoming)
            self._add(patch)
            has_examples |= bool(len(patch.anchors.points))
            if stop() or (has_examples and (self._bytes > 0.9 * MAX_BYTES or time.monotonic() > self._until)):
                break
        self._filled = time.monotonic()

    def refresh(self) -> bool:
        """Bring in one more patch if any is missing and there is time. Says whether the pool changed."""
        now = time.monotonic()
        if self.share_held == 1 or self._reading > READING_SHARE * (now - self._filled):
            return False
        self._add(self._read(*next(self._upcoming)))
        self._reading += time.monotonic() - now
        return True

    def _add(self, patch: Patch) -> None:
        self.patches.append(patch)
        self._bytes += patch.values.nbytes + patch.state.nbytes
        while self._bytes > MAX_BYTES and len(self.patches) > 1:
            oldest = self.patches.popleft()
            self._bytes -= oldest.values.nbytes + oldest.state.nbytes

    def _read(self, source: Source, tile: tiler.Tile) -> Patch:
        window = tile.window
        with source.series.reader() as read:
            pixels = read(tile.grid, window)
        valid = pixels.valid & outside(source.held_out, tile.grid.of_window(window), window.shape)
        return source.patch(tile, self._margin, Pixels(pixels.values, valid))


def outside(region: shapely.Geometry, to_map: Affine, shape: tuple[int, int]) -> Array:
    """The pixels that don't so much as touch `region`."""
    return np.ones(shape, bool) if region.is_empty else geometry_mask([region], shape, to_map, all_touched=True)


def labelled_ground(state: Array, margin: int, step: int) -> Array:
    """Points (N, 2), `step` apart, on the labelled pixels of a patch's core."""
    return np.argwhere(state[margin:-margin:step, margin:-margin:step] >= KNOWN)[:, ::-1] * step + margin
