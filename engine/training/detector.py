"""The train-detector job: labelled imagery in, a model file out."""

import math
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

# Bad input is refused before the seconds that torch takes to load.
lazy import torch

from ... import jobs
from ...jobs import CancelledError, ModelError, TrainDetector, Trained
from ...models import card as model_file
from ...models.card import Card
from ...models.catalogue import ARCHITECTURES
from .. import memory, outputs
from ..imagery import units
from ..labels import labelled as labels
from ..labels.classes import fold
from ..monitor import Monitor
from ..scoring.detections import DEFAULT_THRESHOLD
from . import plan as plans
from .mining import Miner
from .pool import Pool, Source
from .split import split
from .validation import Validation
lazy from ...models import network as networks
lazy from ...models import pretrained
lazy from .. import devices
lazy from . import keeper as keepers
lazy from .loop import BATCHES_A_STEP, Budget, Trainer
lazy from .sampler import BATCH_SIZE, Sampler

MIN_TRAINING_SECONDS = 3
READING_SHARE = 0.1
VALIDATION_PIXELS_A_MINUTE, MAX_VALIDATION_PIXELS = 1e7, 6e7
#: Quantising and checking take about this long, which only a run of some minutes can spare.
INT8_SECONDS, INT8_MIN_MINUTES = 7, 2
FEW_VALIDATION_OBJECTS = 30


def run(job: TrainDetector, monitor: Monitor) -> Trained:
    layers = [layer.path for layer in (*job.inputs, job.labels, job.areas) if layer]
    outputs.check(job.output, job.overwrite, [*layers, job.dataset, job.start_from])
    monitor.progress(0, "Reading the labels", None if job.epochs else job.minutes * 60)
    random = np.random.default_rng(job.seed)
    start = model_file.read(job.start_from) if job.start_from else None
    card, plan, sources = _prepare(job, start, random, monitor)

    pool = Pool(sources, plan, random)
    recovery = jobs.home() / "recovery" / f"{Path(job.output).stem}-{uuid.uuid4().hex[:8]}{model_file.SUFFIX}"
    pixels = min(VALIDATION_PIXELS_A_MINUTE * max(job.minutes, 1), MAX_VALIDATION_PIXELS)
    with ThreadPoolExecutor(1) as background:
        reading = background.submit(Validation, sources, card, pixels, monitor)
        filling = background.submit(pool.fill, monitor.cancel.is_set)
        try:
            network, waited = _network(job, card, start, monitor)
            monitor.check()
            keeper = keepers.Keeper(card, network, reading.result(), recovery, monitor)
        finally:
            pool.stop_filling_at(monitor.started + READING_SHARE * 60 * job.minutes)
        filling.result()
    monitor.check()

    device = devices.choose(job.device, monitor)
    trainer = Trainer(network, Sampler(pool, plan.crop_px, random), device, monitor)
    precision = "bf16" if devices.uses_bf16(network) else "float32"
    monitor.log(f"Training {card.architecture} on {device.type} in {precision}.")
    miner = Miner(pool)

    def study(sampler: Sampler, seconds: float) -> None:
        sampler.revisit(miner.search(keeper.runtime, seconds, monitor))

    int8 = job.minutes >= INT8_MIN_MINUTES and keeper.can_check_int8()
    with suppress(CancelledError), memory.recycled():
        trainer.run(_budget(job, card, monitor.started + waited, INT8_SECONDS * int8), keeper.check, study)
        if int8 and keeper.best:
            monitor.progress(1 - INT8_SECONDS / (time.monotonic() - monitor.started), "Trying int8", INT8_SECONDS)
            keeper.try_int8(keeper.best)
    if not trainer.steps:
        raise CancelledError

    best = keeper.best or keeper.snapshot(trainer.average)
    keepers.save(best, Path(job.output))
    recovery.unlink(missing_ok=True)
    _summarise(best.card, monitor)
    return Trained(job.output, best.card.threshold, best.card.scores, monitor.cancel.is_set())


def _prepare(
    job: TrainDetector, start: Card | None, random: np.random.Generator, monitor: Monitor
) -> tuple[Card, plans.Plan, list[Source]]:
    """Every choice that follows from the labels and the imagery."""
    if start and start.task != "detect":
        raise ModelError(f"START_FROM is a model for '{start.task}'. Choose one made by Train detector.")
    labelled, names = labels.load(job, start.roles if start else None, monitor)
    plan = plans.make(labelled, names, job.resolution, start, monitor)
    monitor.log(str(plan))
    bands, eight_bit = (start.bands, start.eight_bit) if start else units.describe([item.scene for item in labelled])
    monitor.log(f"Bands: {', '.join(band.role for band in bands)}.")
    parts = split(labelled, len(names), random)
    monitor.log(parts.description)
    card = Card(
        task="detect",
        architecture=start.architecture if start else job.architecture,
        classes=plan.classes,
        bands=bands,
        eight_bit=eight_bit,
        resolution=plan.resolution,
        shrink=plan.shrink,
        levels=plan.levels,
        threshold=DEFAULT_THRESHOLD,
        credit=_joined([start.credit if start else None, job.credit]),
        licence=_joined([start.licence if start else None, job.licence]),
    )
    sources = [
        Source(item, grid, units.scaling(item.scene, bands, eight_bit), held_out)
        for item, grid, held_out in zip(labelled, plan.grids, parts.held_out, strict=True)
    ]
    return card, plan, sources


def _network(job: TrainDetector, card: Card, start: Card | None, monitor: Monitor) -> tuple[networks.Network, float]:
    """The network to train, and the seconds spent downloading its weights."""
    torch.manual_seed(job.seed)
    if job.start_from and start:
        network = networks.build(card)
        before = {fold(name): index for index, name in enumerate(start.class_names)}
        shared = {index: before[fold(name)] for index, name in enumerate(card.class_names) if fold(name) in before}
        network.inherit(networks.load(job.start_from, start), shared)
        monitor.log(
            f"Continuing from {Path(job.start_from).name}. It may have seen the validation ground before."
        )
        return network, 0
    began = math.inf

    def on_download(text: str) -> None:
        nonlocal began
        began = time.monotonic()
        monitor.log(text)

    weights = ARCHITECTURES[card.architecture].weights
    state = pretrained.load(weights, jobs.home() / "weights", on_download) if weights else None
    waited = max(0, time.monotonic() - began)
    return networks.build(card, state), waited


def _budget(job: TrainDetector, card: Card, started: float, reserve: float) -> Budget:
    deadline = max(started + job.minutes * 60 - reserve, time.monotonic() + MIN_TRAINING_SECONDS)
    objects = sum(entry.count for entry in card.classes)
    return Budget(
        started, deadline, reserve, job.epochs and math.ceil(job.epochs * objects / BATCH_SIZE / BATCHES_A_STEP)
    )


def _joined(texts: Sequence[str | None]) -> str:
    return "; ".join(dict.fromkeys(filter(None, texts)))


def _summarise(card: Card, monitor: Monitor) -> None:
    monitor.progress(1, "Saved", 0)
    scores = card.scores
    if not scores.get("objects"):
        monitor.warn("The model was saved before it could be validated, so it has no score.")
        return
    monitor.log(
        f"On {scores['objects']:.0f} held-out objects: AP50 {scores['ap50']:.3f}; precision {scores['precision']:.3f} "
        f"and recall {scores['recall']:.3f} at the chosen confidence of {card.threshold:g}."
    )
    if scores["objects"] < FEW_VALIDATION_OBJECTS:
        monitor.warn("So few objects give only a rough score. Draw more for a firmer one.")
