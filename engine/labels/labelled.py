"""A training job's rasters as scenes, each with the shapes that were drawn on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from ...jobs import ImageryError, LabelError, LabelJob, Raster, TrainDetector, TrainOnLabels
from ...models.catalogue import ARCHITECTURES
from ..boxes import Array
from ..imagery.scene import Scene, describe_bounds
from ..monitor import Monitor
from . import classes, datasets, layers
from . import decisions as reviewing
from .formats.sample import Sample
from .repair import OUTSIDE, distinct, repair
from .table import Table, polygonal

#: Without AREAS, ground counts as looked at within this many object lengths of an object, and in gaps this narrow.
REACH, GAP = 1.0, 6.0


@dataclass(frozen=True)
class Drawn:
    """Geometries are in the scene's map units."""

    scene: Scene
    shapes: Array
    #: Each shape's class index, `classes.UNKNOWN` or `classes.UNWANTED`.
    classes: Array
    difficult: Array
    #: The ground that is declared fully labelled: AREAS, or all of a data set's image.
    area: shapely.Geometry | None
    #: train, val or test, where a data set says.
    split: str | None
    #: Which shapes were accepted or added in review, and all the decisions on this scene.
    decided: Array
    decisions: reviewing.Decisions | None


@dataclass(frozen=True)
class Labelled:
    """What training knows of a scene, in its map units."""

    scene: Scene
    shapes: Array
    classes: Array
    #: Where everything has been labelled.
    known: shapely.Geometry
    split: str | None = field(default=None, kw_only=True)


def read_dataset(job: LabelJob, monitor: Monitor, with_test: bool = False) -> list[Sample]:
    samples = datasets.read(job.dataset, job.class_field, monitor) if job.dataset else []
    if not (job.inputs or with_test) and all(sample.split in {"val", "test"} for sample in samples):
        return [replace(sample, split=None) for sample in samples]
    if not with_test and (count := sum(sample.split == "test" for sample in samples)):
        monitor.log(f"The {count} test images are left unseen.")
    return [sample for sample in samples if with_test or sample.split != "test"]


def read_drawn(
    job: LabelJob, samples: Sequence[Sample], roles: Sequence[str] | None, monitor: Monitor, keep_overlaps: bool = False
) -> tuple[list[Drawn], list[str]]:
    """The job's rasters and then the `samples`, with the same bands in each, and the class names."""
    scenes = open_scenes(job, samples, roles, monitor)
    own = scenes[: len(job.inputs)]
    reviews = reviewing.read(job.reviewed, own) if isinstance(job, TrainDetector) and job.reviewed else []
    if reviews and not any(len(one.right) + len(one.wrong) for one in reviews):
        raise LabelError(f"REVIEWED has no decisions on {own[0].name}. Accept or reject some results first.")
    tables = layers.read_labels(job.labels, job.class_field, own) if job.labels else [one.right[:0] for one in reviews]
    tables += map(datasets.table, samples, scenes[len(own) :], strict=True)
    labels_each = list(map(len, tables))
    tables[: len(reviews)] = (Table.join([table, one.right]) for table, one in zip(tables, reviews, strict=False))
    for hint in {table.hint for table in tables} - {""}:
        monitor.warn(hint)
    check_overlap("LABELS", tables, scenes)
    areas = read_areas(job, own or scenes) if own or job.areas else []
    areas += [scene.footprint for scene in scenes[len(areas) :]]

    names, lookup = classes.index(
        Counter(name for table in tables for name in table.names),
        job.classes,
        monitor,
        samples[0].class_order if samples else (),
    )
    # Results carry the names that CLASSES gave.
    numbers = {classes.fold(name): number for number, name in enumerate(names)}
    for name in {name for one in reviews for name in one.right.names if name and lookup[name] < 0}:
        lookup[name] = numbers.get(classes.fold(name), classes.UNWANTED)
    tally: Counter[str] = Counter()
    drawn = []
    for number, (scene, table, area, count) in enumerate(zip(scenes, tables, areas, labels_each, strict=True)):
        monitor.check()
        sample = samples[number - len(own)] if number >= len(own) else None
        review = reviews[number] if number < len(reviews) else None
        indexes = np.array([lookup[name] for name in table.names], int)
        shapes, rows = repair(table.shapes, scene, tally, bool(sample and sample.space != "map"))
        if not keep_overlaps:
            single = distinct(shapes, indexes[rows])
            tally["were drawn twice and were counted once"] += int((~single).sum())
            shapes, rows = shapes[single], rows[single]
        split = sample.split if sample else None
        drawn.append(
            Drawn(scene, shapes, indexes[rows], table.more["difficult"][rows], area, split, rows >= count, review)
        )
    if len(own) > 1:
        # A label with no source is offered to every raster, and rightly misses most.
        del tally[OUTSIDE]
    for fault, count in (+tally).items():
        monitor.log(f"{count} labels {fault}.")
    return drawn, names


def read_areas(job: LabelJob, scenes: Sequence[Scene]) -> list[shapely.Geometry | None]:
    if not job.areas:
        return [None] * len(scenes)
    tables = layers.read_areas(job.areas, None, scenes)
    check_overlap("AREAS", tables, scenes)
    return [shapely.union_all(polygonal(table.shapes)) for table in tables]


def usable[Item: Labelled](labelled: Sequence[Item], monitor: Monitor) -> list[Item]:
    for item in labelled:
        if item.known.is_empty:
            monitor.warn(f"{item.scene.name} has no labels or areas on it, so it isn't used.")
    return [item for item in labelled if not item.known.is_empty]


def open_scenes(job: LabelJob, samples: Sequence[Sample], roles: Sequence[str] | None, monitor: Monitor) -> list[Scene]:
    scenes = Scene.open_all(job.inputs, job.bands, job.pixel_size, roles)
    for sample in samples:
        monitor.check()
        scenes.append(Scene.open(Raster(str(sample.image)), job.bands, job.pixel_size or sample.pixel_size, roles))
    shared = [role for role in scenes[0].bands if all(role in scene.bands for scene in scenes)]
    if not shared:
        kinds = {", ".join(scene.bands): scene.name for scene in scenes}
        described = "; ".join(f"{name} has {bands}" for bands, name in kinds.items())
        raise ImageryError(f"The rasters have no band in common: {described}. Remove the odd ones, or set BANDS.")
    if spare := {role for scene in scenes for role in scene.bands}.difference(shared):
        monitor.warn(f"Not every raster has {', '.join(sorted(spare))}, so only {', '.join(shared)} are used.")
    if (
        not roles
        and isinstance(job, TrainOnLabels)
        and (own := ARCHITECTURES[job.architecture].bands)
        and set(own).issubset(shared)
    ):
        shared = list(own)
    return [scene.with_roles(shared) for scene in scenes]


def looked_at(shapes: Array) -> shapely.Geometry:
    """The ground that someone who drew `shapes` must have looked at."""
    if not len(shapes):
        return shapely.Polygon()
    envelopes = shapely.envelope(shapes)
    length = float(np.median(np.sqrt(shapely.area(envelopes))))
    grown = shapely.union_all(shapely.buffer(envelopes, (REACH + GAP / 2) * length, join_style="mitre"))
    return grown.buffer(-GAP / 2 * length, join_style="mitre")


def check_overlap(what: str, tables: Sequence[Table], scenes: Sequence[Scene]) -> None:
    pairs = [(table, scene) for table, scene in zip(tables, scenes, strict=False) if len(table)]
    if any(shapely.intersects(shapely.envelope(table.shapes), scene.footprint).any() for table, scene in pairs):
        return
    table, scene = pairs[0] if pairs else (tables[0], scenes[0])
    drawn = np.isfinite(shapely.bounds(table.shapes)[:, 0])
    where = describe_bounds(shapely.total_bounds(table.shapes)) if drawn.any() else "no ground that its CRS can show"
    raise LabelError(
        f"{what} and the imagery don't overlap. {scene.name} covers {scene.describe_extent()}; {what} covers {where}. "
        "Check that these are the right layers, and that each has its true CRS."
    )
