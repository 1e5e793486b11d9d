"""The steps of every training job: checks first, and then from a prepared task to a saved model."""

import math
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ... import jobs
from ...jobs import CancelledError, Train, Trained, TrainOnLabels
from ...models import card as model_file
from ...models.card import Card
from ...models.catalogue import ARCHITECTURES
from .. import memory, outputs
from ..boxes import Array
from ..monitor import Monitor
from ..reports import pictures
from ..reports import training as reports
from ..reports.page import Page
from .augment import Augmentation
from .pool import Pool, Source
from .validation import Validation

# Bad input is refused before the seconds that torch takes to load.
lazy from .. import devices
lazy from . import feeding, starting, team
lazy from . import keeper as keepers
lazy from .loop import BATCHES_A_STEP, Budget, Trainer
lazy from .sampler import Sampler

MIN_TRAINING_SECONDS, FEW_STEPS = 3, 100
READING_SHARE = 0.1
VALIDATION_PIXELS_A_MINUTE, MAX_VALIDATION_PIXELS = 1e7, 6e7
#: Quantising and checking take about this long, which only a run of some minutes can spare.
INT8_SECONDS, INT8_MIN_MINUTES = 10, 3
REPORT_SECONDS = 2.5
#: A GPU takes larger batches in the same time, up to this many times the usual.
MAX_BATCH_GROWTH = 4


@dataclass(frozen=True)
class Task:
    """Every choice that follows from the labels and the imagery."""

    card: Card
    sources: Sequence[Source]
    augmentation: Augmentation
    validation: type[Validation[Any]]
    #: (N, 2) of a detector's objects, in the network's pixels.
    sides: Array | None = None


def check_outputs(job: Train, inputs: Sequence[jobs.Raster | jobs.Vector], *more: str | None) -> None:
    layers = [layer.path for layer in (*inputs, job.labels, job.areas) if layer]
    outputs.check([job.output, job.report], job.overwrite, [*layers, job.dataset, job.start_from, *more])


def recovery_file(job: Train) -> Path:
    return jobs.home() / "recovery" / f"{Path(job.output).stem}-{uuid.uuid4().hex[:8]}{model_file.SUFFIX}"


def credits(job: Train, start: Card | None, credit: str | None = None) -> dict[str, Any]:
    def joined(*texts: str | None) -> str:
        return "; ".join(dict.fromkeys(filter(None, texts)))

    return {
        "credit": joined(start.credit if start else None, job.credit, credit),
        "licence": joined(start.licence if start else None, job.licence),
    }


def begin(job: TrainOnLabels, task: str, inputs: Sequence[jobs.Raster | jobs.Vector], monitor: Monitor) -> Card | None:
    """Refuse a bad output, and give the card of START_FROM."""
    check_outputs(job, inputs, job.weights)
    monitor.progress(0, "Reading the labels", None if job.epochs else job.minutes * 60)
    return model_file.read(job.start_from, task) if job.start_from else None


def provenance(job: TrainOnLabels, start: Card | None, credit: str | None = None) -> dict[str, Any]:
    """The fields of a card that come from the job and the model that it continues."""
    if start and start.architecture not in ARCHITECTURES:
        raise jobs.ModelError(f"This Orthoscout doesn't know the architecture '{start.architecture}'. Update it.")
    entry = ARCHITECTURES[start.architecture if start else job.architecture]
    return {
        "architecture": entry.name,
        "backbone": start.backbone if start else job.backbone or next(iter(entry.backbones), ""),
        "stride": entry.stride_px,
        "window": (entry.window_px,) * 2 if entry.window_px else (),
        **credits(job, start, credit),
    }


def fit(job: TrainOnLabels, task: Task, start: Card | None, rng: np.random.Generator, monitor: Monitor) -> Trained:
    card = task.card
    pool = Pool(task.sources, card, task.augmentation.crop_px, rng)
    recovery = recovery_file(job)
    pixels = min(VALIDATION_PIXELS_A_MINUTE * max(job.minutes, 1), MAX_VALIDATION_PIXELS) * min(1, 4 / card.channels)
    pixels /= ARCHITECTURES[card.architecture].slowness
    with ThreadPoolExecutor(1) as background:
        reading = background.submit(task.validation, task.sources, card, pixels, monitor)
        filling = background.submit(pool.fill, monitor.cancel.is_set)
        try:
            network = starting.network(job, card, start, task.sides, monitor)
            monitor.check()
            keeper = keepers.Keeper(card, network, reading.result(), recovery, monitor)
        finally:
            pool.stop_filling_at(monitor.started + READING_SHARE * 60 * job.minutes)
        filling.result()
    monitor.check()

    _check_classes(pool, card, monitor)
    previous = keeper.score(network, start.threshold) if start else {}
    int8 = card.task == "detect" and job.minutes >= INT8_MIN_MINUTES and keeper.int8_may_pay()
    reserve = INT8_SECONDS * int8 + REPORT_SECONDS * bool(job.report)
    with team.joined(devices.choose(job.device, monitor)) as crew:
        sampler = Sampler(pool, network.learns_from, task.augmentation, rng.spawn(crew.rank)[-1] if crew.rank else rng)
        sampler.size *= feeding.room(network, sampler, crew.device, MAX_BATCH_GROWTH)
        trainer = Trainer(network, sampler, crew, monitor)
        each_step = sampler.size * BATCHES_A_STEP * crew.size
        monitor.log(trainer.describe(card.architecture, each_step))
        deadline = max(monitor.started + job.minutes * 60 - reserve, time.monotonic() + MIN_TRAINING_SECONDS)
        steps = job.epochs and math.ceil(job.epochs * sampler.examples / each_step)
        with suppress(CancelledError), memory.recycled():
            trainer.run(Budget(monitor.started, deadline, reserve, steps), keeper.check)
            if int8 and keeper.best:
                monitor.progress(1 - INT8_SECONDS / (time.monotonic() - monitor.started), "Trying int8", INT8_SECONDS)
                keeper.try_int8(keeper.best)
    if crew.rank:
        return Trained(job.output, 0, {})
    if not trainer.steps:
        raise CancelledError

    best = keeper.best or keeper.snapshot(trainer.average)
    keepers.save(best, Path(job.output))
    recovery.unlink(missing_ok=True)
    _keep_picture(job.output, task)
    report = job.report if keeper.best and not monitor.cancel.is_set() else None
    if report:
        monitor.progress(1, "Writing the report")
        summary, sections = reading.result().describe(keeper.found, best.card, task.sources)
        shared = (
            reports.progress(trainer.history),
            reports.split([(one.labelled, one.held_out) for one in task.sources]),
        )
        page = Page(f"Training of {Path(job.output).stem}", summary, [*shared, *sections, reports.facts(best.card)])
        outputs.write_text(Path(report), page.html())
    monitor.progress(1, "Saved", 0)
    if trainer.steps < FEW_STEPS and not (job.epochs or start or monitor.cancel.is_set()):
        monitor.warn(f"Only {trainer.steps} steps fitted in the time, so the model has learned little. Raise MINUTES.")
    if not best.card.scores:
        monitor.warn("The model was saved before it could be validated, so it has no score.")
    return Trained(job.output, best.card.threshold, best.card.scores, monitor.cancel.is_set(), report, previous)


def _keep_picture(model: str, task: Task) -> None:
    """The library can do without it."""
    source = max(task.sources, key=lambda one: len(one.labelled.shapes))
    with suppress(jobs.OrthoscoutError), outputs.whole(model_file.picture(model_file.read(model))) as path:
        path.write_bytes(pictures.example(source.labelled, source.grid, task.card.task == "detect"))


def _check_classes(pool: Pool, card: Card, monitor: Monitor) -> None:
    present = {index for patch in pool.patches for index in patch.anchors.classes.tolist()}
    absent = [name for index, name in enumerate(card.class_names) if index not in present]
    if absent and pool.share_held == 1:
        fault = f"No label of {', '.join(absent)} is left to train on: they lie on cloud, no-data or held-out ground."
        if len(absent) == len(card.classes):
            raise jobs.LabelError(f"{fault} Draw more, spread over clear imagery.")
        monitor.warn(fault)
