"""Training ground held in memory as patches, with a bound on both the memory and the time spent reading."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import shapely
from rasterio.features import rasterize

from .. import boxes
from ..boxes import Array
from ..imagery.grid import Grid, Window
from ..imagery.reader import Reader
from ..imagery.units import Scaling
from ..labels.labelled import Labelled
from ..prediction import tiler
from .plan import Plan

PATCH_PX = 1536
MAX_BYTES = 2**30
#: Of the time since the pool was first filled.
READING_SHARE = 0.08
#: The states of a pixel: no imagery or held out; imagery that may hold undrawn objects; fully labelled.
HIDDEN, UNKNOWN, KNOWN = 0, 1, 2
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Source:
    """A labelled scene, ready to be read."""

    labelled: Labelled
    grid: Grid
    scaling: Scaling
    held_out: shapely.Geometry


@dataclass(frozen=True, eq=False)
class Patch:
    """A piece of training ground at one level. Positions are in its own pixels."""

    values: Array
    state: Array
    scaling: Scaling
    #: Points (objects, 24, 2) round each object, from which its box follows at any angle.
    outlines: Array
    #: Whether each outline was drawn, rather than guessed as the ellipse in a drawn box.
    exact: Array
    classes: Array
    #: The objects that this patch answers for. The others are in its margin, or too large or small for its level.
    own: Array
    #: Points (N, 2), evenly spread over its known ground.
    ground: Array
    smallest: float
    largest: float


class Pool:
    def __init__(self, sources: Sequence[Source], plan: Plan, random: np.random.Generator) -> None:
        self.patches: deque[Patch] = deque()
        self._margin = plan.crop_px
        pieces = []
        for source in sources:
            item = source.labelled
            region = item.known.difference(source.held_out)
            centres = shapely.STRtree(shapely.centroid(item.shapes))
            for tile in tiler.plan(source.grid, plan.levels, region, PATCH_PX):
                here = region.intersection(tile.grid.outline(tile.core))
                if here.area:
                    [core] = tile.grid.cover(here.envelope, 2 * PATCH_PX)
                    # Empty ground waits its turn, so that a short run sees the objects first.
                    turn = random.random() * (1 if len(centres.query(here, "intersects")) else 3)
                    pieces.append((turn, source, tiler.Tile(tile.level, tile.grid, core)))
        self._pieces = [(source, tile) for _, source, tile in sorted(pieces, key=lambda piece: piece[0])]
        self._upcoming = cycle(self._pieces)
        self._bytes, self._until = 0, math.inf
        self._filled = self._reading = 0.0

    def stop_filling_at(self, moment: float) -> None:
        self._until = moment

    def fill(self, stop: Callable[[], bool]) -> None:
        """Read until all is in, or, with an object in hand, until memory is full or the time is up."""
        has_objects = False
        for patch in tiler.stream(lambda piece: self._read(*piece), self._pieces, 2):
            next(self._upcoming)
            self._add(patch)
            has_objects |= bool(patch.own.any())
            if stop() or (has_objects and (self._bytes > 0.9 * MAX_BYTES or time.monotonic() > self._until)):
                break
        self._filled = time.monotonic()

    def refresh(self) -> bool:
        """Bring in one more patch if any is missing and there is time. Says whether the pool changed."""
        now = time.monotonic()
        if len(self.patches) == len(self._pieces) or self._reading > READING_SHARE * (now - self._filled):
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
        item, window = source.labelled, tile.core.padded(self._margin)
        with Reader(item.scene) as reader:
            pixels = reader.read(tile.grid, window)
        near = shapely.intersects(item.shapes, tile.grid.outline(window))
        shapes, classes = item.shapes[near], item.classes[near]
        hidden = shapely.area(shapely.intersection(shapes, source.held_out)) / shapely.area(shapes)
        cut = (hidden > 0.25) & (hidden < 1)

        to_map = tile.grid.of_window(window)
        layers = [(item.known, KNOWN), *((box, UNKNOWN) for box in shapely.envelope(shapes[cut]))]
        state = rasterize(layers, window.shape, UNKNOWN, transform=to_map, dtype="uint8") * pixels.valid
        if not source.held_out.is_empty:
            state *= rasterize(
                [(source.held_out, 0)], window.shape, 1, transform=to_map, all_touched=True, dtype="uint8"
            )

        shapes = shapely.transform(shapes[hidden <= 0.25], lambda points: boxes.apply(~to_map, points))
        bounds = shapely.bounds(shapes)
        length = boxes.sides(bounds).max(1)
        core = Window(0, 0, *window.shape[::-1]).padded(-self._margin)
        own = (
            boxes.within(bounds, shapely.box(*core)) & (length >= tile.level.smallest) & (length <= tile.level.largest)
        )
        ground = np.argwhere(state[core.top : core.bottom : 16, core.left : core.right : 16] == KNOWN)
        return Patch(
            pixels.values,
            state,
            source.scaling,
            *_outlines(shapes),
            classes[hidden <= 0.25],
            own,
            ground[:, ::-1] * 16 + self._margin,
            tile.level.smallest,
            tile.level.largest,
        )


def _outlines(shapes: Array) -> tuple[Array, Array]:
    bounds = shapely.bounds(shapes)
    outlines = boxes.centres(bounds)[:, None] + boxes.sides(bounds)[:, None] / 2 * DIRECTIONS
    exact = shapely.area(shapes) < 0.85 * boxes.sides(bounds).prod(1)
    for index in np.flatnonzero(exact):
        points = shapely.get_coordinates(shapes[index])
        outlines[index] = points[(points @ DIRECTIONS.T).argmax(0)]
    return outlines, exact
