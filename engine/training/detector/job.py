"""The train-detector job: labelled imagery in, a model file out."""

from dataclasses import replace

import numpy as np

from ....jobs import OptionError, TrainDetector, Trained
from ....models.card import Card
from ....models.catalogue import ARCHITECTURES
from ...imagery import units
from ...imagery.series import Series
from ...labels import objects
from ...monitor import Monitor
from ...scoring.detections import DEFAULT_THRESHOLD
from .. import fitting
from ..augment import Augmentation
from ..split import after_review, split
from . import plan as plans
from .patches import ObjectSource
from .validation import ObjectValidation, match_distance

FEW_VALIDATION_OBJECTS = 30


def run(job: TrainDetector, monitor: Monitor) -> Trained:
    start = fitting.begin(job, "detect", [*job.inputs, *job.reviewed], monitor)
    rng = np.random.default_rng(job.seed)
    trained = fitting.fit(job, prepare(job, start, rng, monitor), start, rng, monitor)
    if scores := trained.scores:
        monitor.log(
            f"On {scores['objects']:.0f} held-out objects: AP50 {scores['ap50']:.3f}; precision "
            f"{scores['precision']:.3f} and recall {scores['recall']:.3f} at confidence {trained.threshold:g}."
        )
        if old := trained.previous:
            monitor.log(
                f"The earlier model, on the same objects: AP50 {old['ap50']:.3f}; precision {old['precision']:.3f} "
                f"and recall {old['recall']:.3f}."
            )
        if scores["objects"] < FEW_VALIDATION_OBJECTS:
            monitor.warn("So few objects give only a rough score. Draw more for a firmer one.")
    return trained


def prepare(job: TrainDetector, start: Card | None, rng: np.random.Generator, monitor: Monitor) -> fitting.Task:
    labels, origin = objects.load(job, start, monitor), fitting.provenance(job, start)
    labelled = labels.items
    plan = plans.make(labels, ARCHITECTURES[origin["architecture"]], job.resolution, start, monitor)
    monitor.log(str(plan))
    bands, eight_bit = (start.bands, start.eight_bit) if start else units.describe([item.scene for item in labelled])
    if job.optional_bands and not start:
        optional = {role.strip().lower() for role in job.optional_bands.split(",")}
        if not optional < {band.role for band in bands}:
            raise OptionError(f"OPTIONAL_BANDS must be some of {', '.join(band.role for band in bands)}, and not all.")
        bands = tuple(replace(band, optional=band.role in optional) for band in bands)
    monitor.log(f"Bands: {', '.join(band.role for band in bands)}.")
    count = len(labels.names)
    parts = after_review(labelled, plan.scale.grids, count, rng) if job.reviewed else split(labelled, count, rng)
    monitor.log(f"Validating on {parts.description} with {parts.held} of the {parts.total} objects.")
    card = Card(
        task="detect",
        classes=plan.classes,
        bands=bands,
        eight_bit=eight_bit,
        resolution=plan.scale.resolution,
        shrink=plan.scale.shrink,
        levels=plan.levels,
        threshold=DEFAULT_THRESHOLD,
        points=labels.points,
        oriented=labels.oriented,
        **origin,
    )
    if distance := match_distance(card):
        reach = f"{distance * card.resolution:.2g} m" if card.resolution else f"{distance * card.shrink:.2g} px"
        monitor.log(f"The labels are points, so the model gives points. One within {reach} of a label is a hit.")
    sources = [
        ObjectSource(item, grid, Series.of([item.scene], card, monitor), held_out, card.oriented, item.rejected, count)
        for item, grid, held_out in zip(labelled, plan.scale.grids, parts.held_out, strict=True)
    ]
    optional_channels = tuple(n for n, band in enumerate(bands) if band.optional)
    augmentation = Augmentation(plan.crop_px, optional=optional_channels, any_angle=card.oriented)
    return fitting.Task(card, sources, augmentation, ObjectValidation, plan.sides)
