"""From a generator's plan to its saved model, through the loop that all trainers share."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import safetensors.torch
import torch

from .... import jobs
from ....jobs import CancelledError, Checkpoint, ModelError, Trained, TrainGenerator
from ....models import card as model_file
from ....models.card import Card
from ....models.flowsat.codecs import Patches
from ....models.network import Network
from ... import devices, memory, outputs
from ...boxes import Array
from ...generating import pipeline as pipelines
from ...generating import requests
from ...generating.pipeline import Pipeline
from ...monitor import Monitor
from ...reports import generator as reports
from .. import fitting, starting, team
from ..loop import STATE, Budget, Trainer
from .plan import Plan
from .sampler import Sampler

#: How many pixels are scored at each check, and generated for the report.
SCORED_PIXELS, SHOWN_PIXELS = 2**20, 12 * 64**2
SAMPLED = 512
REPORT_SECONDS = 10
#: Later weights make sharper pictures, so only a loss this much above the best counts as overfitting.
TOLERANCE = 1.05


class Keeper:
    """Scores the averaged weights, and keeps a whole model on disk from which the run can resume."""

    def __init__(self, pipeline: Pipeline, sampler: Sampler, trainer: Trainer, path: Path, monitor: Monitor) -> None:
        self._pipeline, self._sampler, self._trainer, self._path, self._monitor = (
            pipeline,
            sampler,
            trainer,
            path,
            monitor,
        )
        self._draws = sampler.held_out(max(SCORED_PIXELS // pipeline.side**2, 8))
        self._lowest, self.card = math.inf, pipeline.card
        self.members: dict[str, bytes] = {}

    @torch.no_grad()
    def score(self, network: Network) -> dict[str, float]:
        losses = []
        for draw in self._draws:
            self._monitor.check()
            with devices.autocast(network):
                losses.append(network.losses(self._sampler.batch(draw).to(network.device)).terms["flow"].item())
        return {"loss": fmean(losses)} if losses else {}

    def check(self, network: Network) -> dict[str, float]:
        scores = self.score(network)
        self._lowest = min(self._lowest, loss := scores.get("loss", 0))
        if loss <= TOLERANCE * self._lowest:
            self.card, self.members = replace(self.card, scores=scores), pipelines.members(self._pipeline, network)
            outputs.write_model(self._path, self.card, self.members | self._trainer.state())
            self._monitor.emit(Checkpoint(str(self._path)))
        return scores


def fit(job: TrainGenerator, plan: Plan, start: Card | None, monitor: Monitor) -> Trained:
    rng = np.random.default_rng(job.seed)
    pipeline = _pipeline(job, plan, start, rng, monitor)
    lengths = _caption_lengths(plan, pipeline, rng, monitor)
    with team.joined(devices.choose(job.device, monitor)) as crew:
        network, size = pipeline.to(crew.device).network, job.batch_size or pipeline.network.batch_size
        # A resumed run mustn't draw its first batches again.
        sampler = Sampler(
            plan,
            pipeline,
            size,
            np.random.default_rng([job.seed, crew.rank, *(start.created.encode() if start else ())]),
        )
        trainer = Trainer(network, sampler, crew, monitor, job.accumulate)
        if job.resume and job.start_from:
            trainer.restore(_stopped_run(job.start_from))
        keeper = Keeper(pipeline, sampler, trainer, recovery := fitting.recovery_file(job), monitor)
        previous = keeper.score(trainer.average) if start else {}
        each_step = size * job.accumulate * crew.size
        monitor.log(trainer.describe(plan.card.architecture, each_step))
        reserve = min(REPORT_SECONDS, 6 * job.minutes) if job.report else 1
        deadline = max(monitor.started + job.minutes * 60 - reserve, time.monotonic() + fitting.MIN_TRAINING_SECONDS)
        pictures = sum(patch.valid.size for patch in plan.training) / pipeline.side**2
        steps = job.epochs and math.ceil(job.epochs * pictures / each_step)
        stopped = True
        with suppress(CancelledError), memory.recycled():
            trainer.run(Budget(monitor.started, deadline, reserve, steps), keeper.check)
            stopped = False
    if crew.rank:
        return Trained(job.output, 0, {})
    if not trainer.steps:
        raise CancelledError

    if stopped:
        members = pipelines.members(pipeline, trainer.average) | trainer.state()
        outputs.write_model(Path(job.output), pipeline.card, members)
        monitor.log("To finish this run, give the model as START_FROM and set RESUME.")
    else:
        outputs.write_model(Path(job.output), keeper.card, keeper.members)
    recovery.unlink(missing_ok=True)
    if stopped:
        return Trained(job.output, 0, {}, cancelled=True)
    network.load_state_dict(safetensors.torch.load(keeper.members[model_file.WEIGHTS]))
    report = None
    with suppress(CancelledError):
        report = _report(job, plan, pipeline, sampler, keeper.card, trainer, lengths, monitor)
    monitor.progress(1, "Saved", 0)
    return Trained(job.output, 0, keeper.card.scores, report=report, previous=previous)


def _pipeline(
    job: TrainGenerator, plan: Plan, start: Card | None, rng: np.random.Generator, monitor: Monitor
) -> Pipeline:
    torch.manual_seed(job.seed)
    if start and job.start_from:
        pipeline = pipelines.load(job, job.start_from, plan.card, monitor)
        if isinstance(pipeline.codec, Patches) and not job.resume:
            pipeline.network.learning_rate *= starting.CONTINUING_RATE
        return pipeline
    pipeline = pipelines.new(job, plan.card, monitor)
    if isinstance(pipeline.codec, Patches):
        chosen = rng.choice(len(plan.training), SAMPLED, p=plan.odds)
        pipeline.codec.fit(pipelines.signed([plan.training[index].cut(pipeline.side, rng).image for index in chosen]))
    return pipeline


def _caption_lengths(plan: Plan, pipeline: Pipeline, rng: np.random.Generator, monitor: Monitor) -> Array:
    captions = [patch.stated.get("caption") or patch.cut(pipeline.side, rng).rich for patch in plan.training]
    lengths = np.array([pipeline.text.length(caption) for caption in captions if caption], int)
    limit = plan.card.generating.max_tokens
    if cut := int((lengths > limit).sum()):
        monitor.warn(
            f"{cut} of {len(lengths)} captions are cut at {limit} tokens. The longest has {lengths.max()}. "
            "Raise MAX_TOKENS to keep them whole."
        )
    return lengths


def _stopped_run(model: str) -> dict[str, bytes]:
    try:
        return {member: model_file.member(model, member) for member in STATE.values()}
    except ModelError as error:
        raise ModelError(f"{Path(model).name} isn't from a stopped run, so leave out RESUME.") from error


def _report(
    job: TrainGenerator,
    plan: Plan,
    pipeline: Pipeline,
    sampler: Sampler,
    card: Card,
    trainer: Trainer,
    lengths: Array,
    monitor: Monitor,
) -> str | None:
    """Also the library's picture."""
    rng, count = np.random.default_rng(job.seed), max(SHOWN_PIXELS // pipeline.side**2, 2) if job.report else 1
    real = [patch.cut(pipeline.side, rng) for patch in ((plan.held_out or plan.training) * count)[:count]]
    with suppress(jobs.OrthoscoutError), outputs.whole(model_file.picture(model_file.read(job.output))) as path:
        path.write_bytes(reports.thumbnail(real[0].image))
    if not job.report:
        return None
    monitor.progress(1, "Writing the report")
    sites = [sampler.site(one, one.rich) for one in real]
    made = pipeline.pictures(sites, range(job.seed, job.seed + count), monitor, known=any(one.stated for one in real))
    texts = [
        f"{site.caption or 'No caption'}{f', {requests.describe(site)}' * bool(one.stated)}"
        for site, one in zip(sites, real, strict=True)
    ]
    pairs = list(zip((one.image for one in real), made, texts, strict=True))
    outputs.write_text(
        Path(job.report), reports.training(Path(job.output).stem, card, trainer.history, lengths, pairs).html()
    )
    return job.report
