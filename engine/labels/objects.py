"""Labels for a detector: the objects on each scene, and the ground known to hold no others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from ...jobs import LabelError, TrainDetector
from .. import boxes
from ..imagery.grid import Grid
from ..monitor import Monitor
from . import classes
from .labelled import Drawn, Labelled, looked_at, read_dataset, read_drawn, usable

MIN_OBJECTS = 5
THIN_CLASS = 10
#: The side of the box round a point, against the gap between close neighbours, and its limits in raster pixels.
BOX_TO_GAP, BOX_PX = 1.3, (7, 64)


def load(job: TrainDetector, roles: Sequence[str] | None, monitor: Monitor) -> tuple[list[Labelled], list[str], bool]:
    """The job's labelled scenes, its class names, and whether the labels are points, which come as small boxes."""
    drawn, names = read_drawn(job, read_dataset(job, monitor), roles, monitor)
    dimensions = set(np.concatenate([shapely.get_dimensions(item.shapes) for item in drawn]).tolist())
    if len(dimensions) > 1:
        raise LabelError("Some labels are points and some are polygons. Use one kind, such as the centroids of all.")
    if points := dimensions == {0}:
        drawn = _boxed(drawn)
    labelled = []
    for item in drawn:
        envelopes, wanted = shapely.envelope(item.shapes), item.classes >= 0
        known = looked_at(item.shapes) if item.area is None else shapely.union_all([item.area, *envelopes])
        unsure = shapely.union_all(envelopes[item.classes == classes.UNKNOWN])
        known = known.intersection(item.scene.footprint).difference(unsure)
        labelled.append(Labelled(item.scene, item.shapes[wanted], item.classes[wanted], known, split=item.split))
    if any(item.area is None for item in drawn):
        monitor.log(
            "No AREAS were given, so only the ground near drawn objects counts as fully labelled. "
            "Marking fully labelled ground with AREAS gives fewer false alarms and a truer score."
        )
    _check_enough(labelled, names, monitor)
    return usable(labelled, monitor), names, points


def _boxed(drawn: Sequence[Drawn]) -> list[Drawn]:
    """Points say nothing of size, so the boxes are as large as they can be while neighbours stay apart."""
    grids = [Grid.of(item.scene, 1).transform for item in drawn]
    sizes = [item.scene.pixel_size or 1 for item in drawn]
    pixels = [boxes.apply(~grid, shapely.get_coordinates(item.shapes)) for item, grid in zip(drawn, grids, strict=True)]
    gaps = np.concatenate([boxes.gaps(shapely.points(own)) * size for own, size in zip(pixels, sizes, strict=True)])
    side = np.clip(BOX_TO_GAP * np.quantile(gaps, 0.25, method="lower"), *np.multiply(BOX_PX, np.median(sizes)))
    return [
        replace(
            item,
            shapes=boxes.polygons(boxes.transformed(grid, np.hstack([own - side / size / 2, own + side / size / 2]))),
        )
        for item, grid, own, size in zip(drawn, grids, pixels, sizes, strict=True)
    ]


def _check_enough(labelled: Sequence[Labelled], names: Sequence[str], monitor: Monitor) -> None:
    counts = np.bincount(np.concatenate([item.classes for item in labelled]), minlength=len(names))
    if counts.sum() < MIN_OBJECTS:
        raise LabelError(
            f"Too few labels: {counts.sum()} usable on the imagery, and training needs at least {MIN_OBJECTS}. "
            "Draw more objects; 30 or more of each class work well."
        )
    monitor.log(f"Objects: {', '.join(f'{count} {name}' for name, count in zip(names, counts, strict=True))}.")
    if thin := [f"{name} ({count})" for name, count in zip(names, counts, strict=True) if count < THIN_CLASS]:
        monitor.warn(f"These classes have few examples and will be unreliable: {', '.join(thin)}.")
