"""Blocks of a class map as polygons, dissolved across blocks. Coordinates are in model pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

import cv2
import numpy as np
import shapely
from rasterio.features import shapes as trace

from ..boxes import Array
from ..imagery.grid import Window
from .classifying import BACKGROUND, CERTAIN, NODATA, Block


@dataclass(frozen=True)
class Regions:
    """Polygons (N,) with a class index and a mean score each."""

    shapes: Array
    classes: Array
    scores: Array

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, index: Array) -> Self:
        return type(self)(self.shapes[index], self.classes[index], self.scores[index])

    @classmethod
    def join(cls, parts: Sequence[Regions]) -> Self:
        return cls(
            np.concatenate([np.empty(0, object), *(part.shapes for part in parts)]),
            np.concatenate([np.empty(0, int), *(part.classes for part in parts)]),
            np.concatenate([np.empty(0), *(part.scores for part in parts)]),
        )


@dataclass(eq=False)
class _Open:
    """A region that reaches the edge of a block, and so may go on."""

    index: int
    parts: list[shapely.Polygon]
    score_sum: float
    bottom: int
    merged_into: _Open | None = field(default=None, repr=False)

    @property
    def root(self) -> _Open:
        found = self
        while found.merged_into:
            found = found.merged_into
        return found


class Stitcher:
    """Takes blocks row by row, and holds only the regions that the next row can still reach."""

    def __init__(self, tolerance_px: float = 0) -> None:
        self._tolerance = tolerance_px
        self._open: dict[_Open, None] = {}
        #: The regions along each right and lower edge that awaits a neighbour, by that neighbour's corner.
        self._edges: dict[tuple[str, int, int], tuple[Array, dict[int, _Open]]] = {}
        self._top: int | None = None

    def add(self, block: Block) -> Regions:
        """The regions that are now whole."""
        window = block.window
        closed = self._close(window.top) if window.top != self._top else Regions.join([])
        self._top = window.top
        parts, regions = _regions(block, self._tolerance)
        sides = {"left": parts[:, 0], "top": parts[0], "right": parts[:, -1].copy(), "bottom": parts[-1].copy()}
        on_edge = np.setdiff1d(np.concatenate(list(sides.values())), [0])
        opened = {}
        for number in on_edge.tolist():
            shape, bottom = regions.shapes[number - 1], window.bottom - (number not in sides["bottom"])
            opened[number] = _Open(
                regions.classes[number - 1], [shape], regions.scores[number - 1] * shape.area, bottom
            )
        self._open |= dict.fromkeys(opened.values())

        for side in ("left", "top"):
            if neighbour := self._edges.pop((side, window.left, window.top), None):
                numbers, theirs = neighbour
                for own, other in set(zip(sides[side].tolist(), numbers.tolist(), strict=True)):
                    if own and other:
                        self._merge(opened[own].root, theirs[other].root)
        self._edges["left", window.right, window.top] = sides["right"], opened
        self._edges["top", window.left, window.bottom] = sides["bottom"], opened
        return Regions.join([closed, regions[np.setdiff1d(np.arange(len(regions)), on_edge - 1)]])

    def finish(self) -> Regions:
        return self._close(None)

    def _merge(self, one: _Open, other: _Open) -> None:
        if one is not other and one.index == other.index:
            small, large = sorted((one, other), key=lambda region: len(region.parts))
            large.parts += small.parts
            large.score_sum, large.bottom = large.score_sum + small.score_sum, max(large.bottom, small.bottom)
            small.parts, small.merged_into = [], large
            del self._open[small]

    def _close(self, top: int | None) -> Regions:
        done = [region for region in self._open if top is None or region.bottom < top]
        for region in done:
            del self._open[region]
        self._edges = {key: edge for key, edge in self._edges.items() if key[2] == top}
        shapes = np.array([shapely.coverage_union_all(one.parts) for one in done], object)
        scores = np.array([region.score_sum for region in done]) / shapely.area(shapes)
        return Regions(shapes, np.array([region.index for region in done], int), scores)


def _regions(block: Block, tolerance_px: float) -> tuple[Array, Regions]:
    """The number of each pixel's region from 1, or 0 for none, and those regions."""
    parts = np.zeros(block.classes.shape, np.int32)
    classes: list[int] = []
    for value in np.flatnonzero(cv2.calcHist([block.classes], [0], None, [256], [0, 256])):
        if value not in {BACKGROUND, NODATA}:
            mask = block.classes == value
            count, numbers = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
            np.copyto(parts, numbers + len(classes), where=mask)
            classes += [int(value) - 1] * (count - 1)
    if not classes:
        return parts, Regions.join([])
    mask = parts > 0
    numbers = parts[mask]
    scores = np.bincount(numbers, block.scores[mask])[1:] / np.bincount(numbers)[1:] / CERTAIN
    # To be simplified, the polygons must tile the block.
    shapes, numbers = _traced(parts, None if tolerance_px else mask, block.window, every_step=bool(tolerance_px))
    if tolerance_px:
        shapes = shapely.coverage_simplify(shapes, tolerance_px, simplify_boundary=False)
    return parts, Regions(shapes[np.argsort(numbers)][-len(classes) :], np.array(classes, int), scores)


def _traced(parts: Array, mask: Array | None, window: Window, every_step: bool) -> tuple[Array, Array]:
    """Polygons with their region numbers.

    So that neighbours share edges exactly, there is a vertex wherever three regions meet, and at each step along the
    block's edge, where the neighbours aren't known yet.
    """
    traced = [(shape["coordinates"], number) for shape, number in trace(parts, mask)]
    rings = [ring for polygon, _ in traced for ring in polygon]
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    ring_of = np.repeat(np.arange(len(rings)), list(map(len, rings)))
    moves = np.diff(points, axis=0, append=points[-1:]) * (np.diff(ring_of, append=-1) == 0)[:, None]
    steps = np.abs(moves).sum(1).clip(1).astype(int)
    source = np.repeat(np.arange(len(points)), steps)
    along = np.arange(len(source)) - (steps.cumsum() - steps)[source]
    points = points[source] + np.sign(moves)[source] * along[:, None]
    x, y = points.astype(int).T
    framed = np.pad(parts, 1, constant_values=-1)
    a, b, c, d = framed[y, x], framed[y, x + 1], framed[y + 1, x], framed[y + 1, x + 1]
    straight = ((a == b) & (c == d)) | ((a == c) & (b == d))
    kept = ~straight | (a < 0) | (d < 0) | (along == 0) | every_step
    polygon_of = np.repeat(np.arange(len(traced)), [len(polygon) for polygon, _ in traced])
    shapes = shapely.polygons(
        shapely.linearrings(points[kept] + window[:2], indices=ring_of[source[kept]]), indices=polygon_of
    )
    return shapes, np.array([number for _, number in traced])
