"""Boxes as (N, 4) arrays of xmin, ymin, xmax, ymax, in any one space."""

from collections.abc import Sequence
from dataclasses import dataclass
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

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(self.boxes[index], self.classes[index], self.scores[index])

    @classmethod
    def join(cls, parts: Sequence[Objects]) -> Self:
        return cls(
            np.concatenate([np.empty((0, 4)), *(part.boxes for part in parts)]),
            np.concatenate([np.empty(0, int), *(part.classes for part in parts)]),
            np.concatenate([np.empty(0), *(part.scores for part in parts)]),
        )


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


def transformed(transform: Affine, boxes: Array) -> Array:
    """`boxes` through a transform that scales, flips and shifts, but doesn't rotate."""
    return np.sort(apply(transform, boxes.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)


def outline(to_map: Affine, shape: tuple[int, int]) -> shapely.Polygon:
    """The ground of an array of `shape` (rows, columns)."""
    return shapely.box(*transformed(to_map, np.array([[0, 0, *shape[::-1]]], float))[0])


def overlaps(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Every touching pair: its index in `first`, its index in `second`, and its intersection over union."""
    i, j = shapely.STRtree(polygons(second)).query(polygons(first))
    return i, j, iou(first[i], second[j])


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
