"""Labels for a detector: the objects on each scene, and the ground known to hold no others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ...jobs import LabelError, OptionError, TrainDetector
from ...models.card import Card
from ...models.catalogue import ARCHITECTURES
from .. import boxes, rotated
from ..boxes import Array
from ..imagery.grid import Grid
from ..monitor import Monitor
from . import classes
from .labelled import Drawn, Labelled, looked_at, read_dataset, read_drawn, usable

MIN_OBJECTS = 5
THIN_CLASS = 10
#: A reviewer has seen the ground within this many object lengths of each decision.
REVIEW_REACH = 0.5
#: The side of the box round a point, against the gap between close neighbours, and its limits in raster pixels.
BOX_TO_GAP, BOX_PX = 1.3, (7, 64)


@dataclass(frozen=True)
class Marked(Labelled):
    #: What was known of the scene before any review.
    before: Labelled
    #: Points (N, 2) at which results were rejected.
    rejected: Array


@dataclass(frozen=True)
class ObjectLabels:
    items: list[Marked]
    names: list[str]
    #: Points come as small boxes.
    points: bool
    #: If so, every shape is a rectangle on the ground.
    oriented: bool


def load(job: TrainDetector, start: Card | None, monitor: Monitor) -> ObjectLabels:
    drawn, names = read_drawn(job, read_dataset(job, monitor), start.roles if start else None, monitor)
    dimensions = set(np.concatenate([shapely.get_dimensions(item.shapes) for item in drawn]).tolist())
    if len(dimensions) > 1:
        raise LabelError("Some labels are points and some are polygons. Use one kind, such as the centroids of all.")
    if points := dimensions == {0}:
        drawn = _boxed(drawn)
    grids = [Grid.of(item.scene, 1).transform for item in drawn]
    in_pixels = [boxes.moved(~grid, item.shapes) for item, grid in zip(drawn, grids, strict=True)]
    if oriented := _is_oriented(job, start, np.concatenate(in_pixels), points, monitor):
        drawn = [
            replace(item, shapes=boxes.moved(grid, shapely.oriented_envelope(shapes)))
            for item, grid, shapes in zip(drawn, grids, in_pixels, strict=True)
        ]
    labelled = [_marked(item) for item in drawn]
    if any(item.area is None for item in drawn):
        monitor.log(
            "No AREAS were given, so only the ground near drawn objects counts as fully labelled. "
            "Marking fully labelled ground with AREAS gives fewer false alarms and a truer score."
        )
    _check_enough(labelled, names, monitor)
    return ObjectLabels(usable(labelled, monitor), names, points, oriented)


def _marked(item: Drawn) -> Marked:
    envelopes, wanted, drawn = shapely.envelope(item.shapes), item.classes >= 0, ~item.decided
    known = looked_at(item.shapes[drawn]) if item.area is None else shapely.union_all([item.area, *envelopes[drawn]])
    unsure = shapely.union_all(envelopes[item.classes == classes.UNKNOWN])
    known = known.intersection(item.scene.footprint).difference(unsure)
    before = Labelled(item.scene, item.shapes[wanted & drawn], item.classes[wanted & drawn], known, split=item.split)
    rejected = np.empty((0, 4))
    if item.decisions:
        side = float(np.median(np.sqrt(shapely.area(envelopes)))) if len(envelopes) else 0
        rejected, undecided = (_bounds(table.shapes, side) for table in (item.decisions.wrong, item.decisions.open))
        decided = boxes.polygons(np.vstack([shapely.bounds(envelopes[item.decided]).reshape(-1, 4), rejected]))
        seen = shapely.union_all(
            shapely.buffer(decided, REVIEW_REACH * np.sqrt(shapely.area(decided)), join_style="mitre")
        )
        known = known.union(seen).intersection(item.scene.footprint).difference(unsure)
        # A result that nobody has looked at may be an object, unless its ground is declared fully labelled.
        doubts = boxes.polygons(undecided)
        shapely.prepare(known)
        doubts = shapely.union_all(doubts[shapely.intersects(known, doubts)])
        sure = shapely.union_all([*envelopes, *decided, item.area])
        known = known.difference(doubts.difference(sure))
    return Marked(
        item.scene, item.shapes[wanted], item.classes[wanted], known, before, boxes.centres(rejected), split=item.split
    )


def _bounds(shapes: Array, side: float) -> Array:
    """(N, 4), with a box of `side` for each point."""
    bounds = shapely.bounds(shapes[~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)]).reshape(-1, 4)
    return bounds + ~boxes.sides(bounds).any(1, keepdims=True) * np.array([-side, -side, side, side]) / 2


def _is_oriented(job: TrainDetector, start: Card | None, shapes: Array, points: bool, monitor: Monitor) -> bool:
    """`shapes` are in pixels that are square on the ground."""
    if points and (job.boxes == "oriented" or (start and start.oriented)):
        raise LabelError("Oriented boxes are learned from rotated rectangles or outlines, and these labels are points.")
    if start:
        if job.boxes != "auto" and start.oriented != (job.boxes == "oriented"):
            raise OptionError(f"The model to continue from doesn't give {job.boxes} boxes. Leave BOXES at auto.")
        return start.oriented
    if job.boxes != "auto" or not rotated.drawn_so(shapes):
        return job.boxes == "oriented"
    if oriented := ARCHITECTURES[job.architecture].orients:
        monitor.log("The labels are rotated rectangles, so the model gives oriented boxes. BOXES sets that.")
    else:
        monitor.warn(f"The labels are rotated rectangles, but {job.architecture} learns the upright boxes round them.")
    return oriented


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
