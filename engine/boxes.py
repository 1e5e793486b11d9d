"""Boxes as (N, 4) arrays of xmin, ymin, xmax, ymax, in any one space."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import shapely
from affine import Affine

type Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Objects:
    """Boxes (N, 4) with a class index (N,) and a score (N,) each."""

    boxes: Array
    classes: Array
    scores: Array
    #: Oriented boxes or outlines, which `boxes` then only enclose.
    shapes: Array | None = None
    #: (N, 4): the window in which each was found.
    views: Array | None = None

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Array | slice) -> Self:
        return replace(self, **{name: column[index] for name, column in self._columns.items()})

    @classmethod
    def join(cls, parts: Sequence[Objects]) -> Self:
        filled = [part._columns for part in parts if len(part)]
        if not filled:
            return cls(np.empty((0, 4)), np.empty(0, int), np.empty(0))
        return cls(**{name: np.concatenate([part[name] for part in filled]) for name in filled[0]})

    @property
    def geometry(self) -> Array:
        return polygons(self.boxes) if self.shapes is None else self.shapes

    def with_shapes(self, shapes: Array) -> Self:
        return replace(self, boxes=shapely.bounds(shapes).reshape(-1, 4), shapes=shapes)

    def transformed(self, transform: Affine) -> Self:
        """`transform` mustn't rotate."""
        return replace(
            self,
            boxes=transformed(transform, self.boxes),
            shapes=None if self.shapes is None else moved(transform, self.shapes),
            views=None if self.views is None else transformed(transform, self.views),
        )

    def iou(self, other: Objects) -> Array:
        """Row by row."""
        if self.shapes is None and other.shapes is None:
            return iou(self.boxes, other.boxes)
        first, second = self.geometry, other.geometry
        shared = shapely.area(shapely.intersection(first, second))
        return shared / np.maximum(shapely.area(first) + shapely.area(second) - shared, np.finfo(float).tiny)

    def overlaps(self, other: Objects) -> tuple[Array, Array, Array]:
        """Every pair that may touch: its index here, its index in `other`, and its intersection over union."""
        i, j = shapely.STRtree(other.geometry).query(self.geometry)
        return i, j, self[i].iou(other[j])

    @property
    def _columns(self) -> dict[str, Array]:
        return {name: column for name, column in vars(self).items() if column is not None}


def centres(boxes: Array) -> Array:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def sides(boxes: Array) -> Array:
    return boxes[:, 2:] - boxes[:, :2]


def polygons(boxes: Array) -> Array:
    return shapely.box(*boxes.T)


def within(boxes: Array, region: shapely.Geometry) -> Array:
    """Which boxes have their centre in `region`."""
    shapely.prepare(region)
    return shapely.intersects_xy(region, centres(boxes))


def apply(transform: Affine, points: Array) -> Array:
    """`points` (..., 2) through `transform`."""
    a, b, c, d, e, f = transform[:6]
    return points @ np.array([[a, d], [b, e]]) + (c, f)


def moved(transform: Affine, shapes: Array) -> Array:
    return shapely.transform(shapes, lambda points: apply(transform, points))


def transformed(transform: Affine, boxes: Array) -> Array:
    """`boxes` through a transform that scales, flips and shifts, but doesn't rotate."""
    return np.sort(apply(transform, boxes.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)


def outline(to_map: Affine, shape: tuple[int, int]) -> shapely.Polygon:
    """The ground of an array of `shape` (rows, columns)."""
    return shapely.box(*transformed(to_map, np.array([[0, 0, *shape[::-1]]], float))[0])


def iou(a: Array, b: Array) -> Array:
    """Row by row."""
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(1)
    return shared / np.maximum(sides(a).prod(1) + sides(b).prod(1) - shared, np.finfo(float).tiny)


def gaps(shapes: Array) -> Array:
    """The distance from each shape to the nearest other, or infinity."""
    found = np.full(len(shapes), np.inf)
    (rows, _), distances = shapely.STRtree(shapes).query_nearest(shapes, return_distance=True, exclusive=True)
    found[rows] = distances
    return found


def survivors(count: int, winners: Array, losers: Array) -> Array:
    """Greedy suppression over pairs that have no cycle: a mask of the items that no surviving winner removes."""
    kept = np.ones(count, bool)
    while True:
        following = np.ones(count, bool)
        following[losers[kept[winners]]] = False
        if (following == kept).all():
            return kept
        kept = following


def connected(count: int, first: Array, second: Array) -> list[list[int]]:
    """The groups of items that the pairs join, each in order, and in the order of their first items."""
    group = np.arange(count)
    while (group[first] != group[second]).any():
        lowest = np.minimum(group[first], group[second])
        np.minimum.at(group, np.concatenate([group[first], group[second]]), np.tile(lowest, 2))
        while (group != group[group]).any():
            group = group[group]
    order = np.argsort(group, kind="stable")
    return [part.tolist() for part in np.split(order, np.flatnonzero(np.diff(group[order])) + 1)]
