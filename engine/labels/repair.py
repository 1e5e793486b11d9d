"""Drawn shapes as objects on a scene: repaired, clipped, and each there once."""

from collections import Counter

import shapely

from .. import boxes
from ..boxes import Array
from ..imagery.scene import Scene
from .table import polygonal

DUPLICATE_IOU = 0.5
OUTSIDE = "lay outside the imagery and were left out"


def repair(
    shapes: Array, classes: Array, scene: Scene, tally: Counter[str], whole: bool = False
) -> tuple[Array, Array]:
    """Shapes and classes of the usable objects. What had to be done is added to `tally`.

    `whole` says that a shape of several parts is one object, as it is in a data set's own formats.
    """
    parts = shapely.get_num_geometries(shapes)
    tally["were empty or had no area, and were left out"] += int((parts == 0).sum())
    shapes, classes = shapes[parts > 0], classes[parts > 0]
    if not whole:
        tally["had several parts, each taken as an object"] += int((parts > 1).sum())
        shapes, rows = shapely.get_parts(shapes, return_index=True)
        classes = classes[rows]
    if len(shapes) and (shapely.get_dimensions(shapes) == 0).all():
        return _repair_points(shapes, classes, scene, tally)

    crossed = ~shapely.is_valid(shapes)
    shapes = polygonal(shapes)
    solid = ~shapely.is_empty(shapes)
    tally["were empty or had no area, and were left out"] += int((~solid).sum())
    tally["crossed themselves and were repaired"] += int((crossed & solid).sum())
    shapes, classes = shapes[solid], classes[solid]

    clipped = polygonal(shapely.intersection(shapes, scene.footprint))
    inside = ~shapely.is_empty(clipped)
    large = shapely.area(clipped) >= abs(scene.placement.transform.determinant)
    tally[OUTSIDE] += int((~inside).sum())
    tally["were smaller than a pixel and were left out"] += int((inside & ~large).sum())
    tally["overhung the imagery and were clipped"] += int(
        (large & (shapely.area(clipped) < 0.999 * shapely.area(shapes))).sum()
    )
    shapes, classes = clipped[large], classes[large]

    single = distinct(shapes, classes)
    tally["were drawn twice and were counted once"] += int((~single).sum())
    return shapes[single], classes[single]


def _repair_points(points: Array, classes: Array, scene: Scene, tally: Counter[str]) -> tuple[Array, Array]:
    inside = shapely.intersects(points, scene.footprint)
    tally[OUTSIDE] += int((~inside).sum())
    points, classes = points[inside], classes[inside]
    first, second = shapely.STRtree(points).query(points, "dwithin", scene.placement.pixel_units.min() / 2)
    same = (first < second) & (classes[first] == classes[second])
    single = boxes.survivors(len(points), first[same], second[same])
    tally["were drawn twice and were counted once"] += int((~single).sum())
    return points[single], classes[single]


def distinct(shapes: Array, classes: Array) -> Array:
    """A mask that keeps the first of any shapes of one class that are mostly the same."""
    first, second = shapely.STRtree(shapes).query(shapes)
    pairs = (first < second) & (classes[first] == classes[second])
    first, second = first[pairs], second[pairs]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    same = shared > DUPLICATE_IOU * (shapely.area(shapes[first]) + shapely.area(shapes[second]) - shared)
    return boxes.survivors(len(shapes), first[same], second[same])
