"""The train-detector job: labelled imagery in, a model file out."""

import numpy as np

from ....jobs import TrainDetector, Trained
from ....models.card import Card
from ...imagery import units
from ...imagery.series import Series
from ...labels import objects
from ...monitor import Monitor
from ...scoring.detections import DEFAULT_THRESHOLD
from .. import fitting
from ..augment import Augmentation
from ..split import split
from . import plan as plans
from .patches import ObjectSource
from .validation import ObjectValidation

FEW_VALIDATION_OBJECTS = 30


def run(job: TrainDetector, monitor: Monitor) -> Trained:
    start = fitting.begin(job, "detect", job.inputs, monitor)
    rng = np.random.default_rng(job.seed)
    trained = fitting.fit(job, _prepare(job, start, rng, monitor), start, rng, monitor)
    if scores := trained.scores:
        monitor.log(
            f"On {scores['objects']:.0f} held-out objects: AP50 {scores['ap50']:.3f}; precision "
            f"{scores['precision']:.3f} and recall {scores['recall']:.3f} at confidence {trained.threshold:g}."
        )
        if scores["objects"] < FEW_VALIDATION_OBJECTS:
            monitor.warn("So few objects give only a rough score. Draw more for a firmer one.")
    return trained


def _prepare(job: TrainDetector, start: Card | None, rng: np.random.Generator, monitor: Monitor) -> fitting.Task:
    labelled, names = objects.load(job, start.roles if start else None, monitor)
    plan = plans.make(labelled, names, job.resolution, start, monitor)
    monitor.log(str(plan))
    bands, eight_bit = (start.bands, start.eight_bit) if start else units.describe([item.scene for item in labelled])
    monitor.log(f"Bands: {', '.join(band.role for band in bands)}.")
    parts = split(labelled, len(names), rng)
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
        **fitting.provenance(job, start),
    )
    sources = [
        ObjectSource(item, grid, Series.of([item.scene], card, monitor), held_out)
        for item, grid, held_out in zip(labelled, plan.scale.grids, parts.held_out, strict=True)
    ]
    return fitting.Task(card, sources, Augmentation(plan.crop_px), ObjectValidation)
