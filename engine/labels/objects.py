"""Labels for a detector: the objects on each scene, and the ground known to hold no others."""

from collections.abc import Sequence

import numpy as np
import shapely

from ...jobs import LabelError, TrainDetector
from ..monitor import Monitor
from . import classes
from .labelled import Labelled, looked_at, read_drawn, usable

MIN_OBJECTS = 5
THIN_CLASS = 10


def load(job: TrainDetector, roles: Sequence[str] | None, monitor: Monitor) -> tuple[list[Labelled], list[str]]:
    """The job's labelled scenes and its class names."""
    drawn, names = read_drawn(job, roles, monitor)
    labelled = []
    for item in drawn:
        envelopes, wanted = shapely.envelope(item.shapes), item.classes >= 0
        known = looked_at(item.shapes) if item.area is None else shapely.union_all([item.area, *envelopes])
        unsure = shapely.union_all(envelopes[item.classes == classes.UNKNOWN])
        known = known.intersection(item.scene.footprint).difference(unsure)
        labelled.append(Labelled(item.scene, item.shapes[wanted], item.classes[wanted], known))
    if any(item.area is None for item in drawn):
        monitor.log(
            "No AREAS were given, so only the ground near drawn objects counts as fully labelled. "
            "Marking fully labelled ground with AREAS gives fewer false alarms and a truer score."
        )
    _check_enough(labelled, names, monitor)
    return usable(labelled, monitor), names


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
