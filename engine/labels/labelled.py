"""A training job's rasters and labels as labelled scenes: the objects, and the ground known to hold no others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ...jobs import ImageryError, LabelError, Raster, TrainDetector
from ..boxes import Array
from ..imagery.scene import Scene, describe_bounds
from ..monitor import Monitor
from . import classes, datasets, layers
from .repair import OUTSIDE, repair
from .table import Table, polygonal

MIN_OBJECTS = 5
THIN_CLASS = 10
#: Without AREAS, ground counts as looked at within this many object lengths of an object, and in gaps this narrow.
REACH, GAP = 1.0, 6.0


@dataclass(frozen=True)
class Labelled:
    """Geometries are in the scene's map units."""

    scene: Scene
    shapes: Array
    classes: Array
    #: Where every object has been drawn.
    known: shapely.Geometry


def load(job: TrainDetector, roles: Sequence[str] | None, monitor: Monitor) -> tuple[list[Labelled], list[str]]:
    """The job's labelled scenes, with the same bands in each, and its class names."""
    images = datasets.read(job.dataset) if job.dataset else {}
    scenes = _open([*job.inputs, *images], job, roles, monitor)
    drawn, complete = scenes[: len(job.inputs)], scenes[len(job.inputs) :]
    tables = layers.read_labels(job.labels, job.class_field, drawn) if job.labels else []
    tables += map(datasets.table, images.values(), complete, strict=True)
    areas: list[Table | None] = [None] * len(scenes)
    if job.areas:
        areas[: len(drawn or scenes)] = layers.read_areas(job.areas, None, drawn or scenes)

    names, lookup = classes.index((name for table in tables for name in table.names), job.classes, monitor)
    tally: Counter[str] = Counter()
    labelled = []
    for number, (scene, table, area) in enumerate(zip(scenes, tables, areas, strict=True)):
        monitor.check()
        shapes, indexes = repair(table.shapes, np.array([lookup[name] for name in table.names], int), scene, tally)
        if area is not None:
            known = shapely.union_all([*polygonal(area.shapes), *shapely.envelope(shapes)])
        else:
            known = _near(shapes) if number < len(drawn) else scene.footprint
        unsure = shapely.union_all(shapely.envelope(shapes[indexes == classes.UNKNOWN]))
        known = known.intersection(scene.footprint).difference(unsure)
        labelled.append(Labelled(scene, shapes[indexes >= 0], indexes[indexes >= 0], known))

    _check_overlap("LABELS", tables, scenes)
    if job.areas:
        _check_overlap("AREAS", [area for area in areas if area is not None], scenes)
    elif drawn:
        monitor.log(
            "No AREAS were given, so only the ground near drawn objects counts as fully labelled. "
            "Marking fully labelled ground with AREAS gives fewer false alarms and a truer score."
        )
    if len(drawn) > 1:
        # A label with no source is offered to every raster, and rightly misses most.
        del tally[OUTSIDE]
    for fault, count in (+tally).items():
        monitor.log(f"{count} labels {fault}.")
    for item in labelled:
        if item.known.is_empty:
            monitor.warn(f"{item.scene.name} has no labels or areas on it, so it isn't used.")
    _check_enough(labelled, names, monitor)
    return [item for item in labelled if not item.known.is_empty], names


def _open(rasters: list[Raster], job: TrainDetector, roles: Sequence[str] | None, monitor: Monitor) -> list[Scene]:
    scenes = []
    for raster in rasters:
        monitor.check()
        scenes.append(Scene.open(raster, job.bands, job.pixel_size, roles))
    shared = [role for role in scenes[0].bands if all(role in scene.bands for scene in scenes)]
    if not shared:
        kinds = {", ".join(scene.bands): scene.name for scene in scenes}
        described = "; ".join(f"{name} has {bands}" for bands, name in kinds.items())
        raise ImageryError(f"The rasters have no band in common: {described}. Remove the odd ones, or set BANDS.")
    if spare := {role for scene in scenes for role in scene.bands}.difference(shared):
        monitor.warn(f"Not every raster has {', '.join(sorted(spare))}, so only {', '.join(shared)} are used.")
    return [scene.with_roles(shared) for scene in scenes]


def _near(shapes: Array) -> shapely.Geometry:
    """The ground that someone who drew `shapes` must have looked at."""
    if not len(shapes):
        return shapely.Polygon()
    envelopes = shapely.envelope(shapes)
    length = float(np.median(np.sqrt(shapely.area(envelopes))))
    grown = shapely.union_all(shapely.buffer(envelopes, (REACH + GAP / 2) * length, join_style="mitre"))
    return grown.buffer(-GAP / 2 * length, join_style="mitre")


def _check_overlap(what: str, tables: Sequence[Table], scenes: Sequence[Scene]) -> None:
    pairs = [(table, scene) for table, scene in zip(tables, scenes, strict=False) if len(table)]
    if any(shapely.intersects(shapely.envelope(table.shapes), scene.footprint).any() for table, scene in pairs):
        return
    table, scene = pairs[0] if pairs else (tables[0], scenes[0])
    drawn = shapely.area(shapely.envelope(table.shapes)) > 0
    where = describe_bounds(shapely.total_bounds(table.shapes)) if drawn.any() else "no ground that its CRS can show"
    raise LabelError(
        f"{what} and the imagery don't overlap. {scene.name} covers {scene.describe_extent()}; {what} covers {where}. "
        "Check that these are the right layers, and that each has its true CRS."
    )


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
