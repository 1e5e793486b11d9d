"""Drawn shapes as objects on a scene: repaired, clipped, and each there once."""

from collections import Counter

import numpy as np
import shapely

from .. import boxes
from ..boxes import Array
from ..imagery.scene import Scene
from .table import polygonal

DUPLICATE_IOU = 0.5
OUTSIDE = "lay outside the imagery and were left out"
EMPTY = "were empty or had no area, and were left out"


def repair(shapes: Array, scene: Scene, tally: Counter[str], whole: bool = False) -> tuple[Array, Array]:
    """The usable objects, and the row in `shapes` of each. What had to be done is added to `tally`.

    `whole` says that a shape of several parts is one object, as it is in a data set's own formats.
    """
    parts = shapely.get_num_geometries(shapes)
    tally[EMPTY] += int((parts == 0).sum())
    if whole:
        shapes, rows = shapes[parts > 0], np.flatnonzero(parts)
    else:
        tally["had several parts, each taken as an object"] += int((parts > 1).sum())
        shapes, rows = shapely.get_parts(shapes, return_index=True)
    if len(shapes) and (shapely.get_dimensions(shapes) == 0).all():
        inside = shapely.intersects(shapes, scene.footprint)
        tally[OUTSIDE] += int((~inside).sum())
        return shapes[inside], rows[inside]

    crossed = ~shapely.is_valid(shapes)
    shapes = polygonal(shapes)
    solid = ~shapely.is_empty(shapes)
    tally[EMPTY] += int((~solid).sum())
    tally["crossed themselves and were repaired"] += int((crossed & solid).sum())
    shapes, rows = shapes[solid], rows[solid]

    clipped = polygonal(shapely.intersection(shapes, scene.footprint))
    inside = ~shapely.is_empty(clipped)
    large = shapely.area(clipped) >= abs(scene.placement.transform.determinant)
    overhanging = large & (shapely.area(clipped) < 0.999 * shapely.area(shapes))
    tally[OUTSIDE] += int((~inside).sum())
    tally["were smaller than a pixel and were left out"] += int((inside & ~large).sum())
    tally["overhung the imagery and were clipped"] += int(overhanging.sum())
    return clipped[large], rows[large]


def distinct(shapes: Array, classes: Array) -> Array:
    """A mask that keeps the first of any shapes of one class that are mostly the same."""
    first, second = shapely.STRtree(shapes).query(shapes)
    pairs = (first < second) & (classes[first] == classes[second])
    first, second = first[pairs], second[pairs]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    same = shapely.equals(shapes[first], shapes[second])
    same |= shared > DUPLICATE_IOU * (shapely.area(shapes[first]) + shapely.area(shapes[second]) - shared)
    return boxes.survivors(len(shapes), first[same], second[same])
