"""The one training loop. It runs by the clock, and knows nothing about the task."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

import safetensors.torch
import torch

from ...jobs import CancelledError, EngineError, Metrics, ModelError
from ...models.network import Losses, Network, Tensors
from .. import devices
from ..monitor import Monitor
from . import feeding
from .feeding import Sampler
from .team import Team

#: On a CPU they run side by side on half the cores each, since small operations spread poorly over all of them.
BATCHES_A_STEP = 2
WARM_UP = 0.04
#: When to validate, as shares of the run. Checks are skipped while they have taken over `CHECKING_SHARE` of it.
CHECKS = (0.15, 0.35, 0.55, 0.7, 0.85)
CHECKING_SHARE = 0.05
MAX_SECONDS_BETWEEN_CHECKS = 120
SECONDS_BETWEEN_METRICS = 5
MAX_FEEDERS = 6

#: Scores the averaged weights.
type Check = Callable[[Network], dict[str, float]]
#: The members of a model file from which a stopped run resumes.
STATE = {name: f"resume/{name}.safetensors" for name in ("weights", "exp_avg", "exp_avg_sq")}


@dataclass(frozen=True)
class Budget:
    #: On the monotonic clock: when the job began, and when the last validation must be over.
    started: float
    deadline: float
    #: The time kept back for what follows the loop.
    reserve: float = 0
    #: If set, the run is this many steps, whatever the clock says.
    steps: int | None = None


class Trainer:
    def __init__(
        self, network: Network, sampler: Sampler, team: Team, monitor: Monitor, batches: int = BATCHES_A_STEP
    ) -> None:
        self._network, self._sampler, self._team, self._monitor, self._batches = (
            network,
            sampler,
            team,
            monitor,
            batches,
        )
        #: The share of the schedule that is done.
        self.share = 0.0
        self.average = copy.deepcopy(network).eval()
        self.steps = 0
        self.history: list[Metrics] = []
        self._losses: dict[str, list[float]] = defaultdict(list)
        self._move(team.device)

    def describe(self, architecture: str, pictures: int) -> str:
        return (
            f"Training {architecture} on {self._network.device.type} in "
            f"{'bf16' if devices.uses_bf16(self._network) else 'float32'}, {pictures} pictures a step"
            + f", in {self._team.size} processes" * (self._team.size > 1)
            + f", from step {self.steps}" * bool(self.steps)
            + "."
        )

    def state(self) -> dict[str, bytes]:
        """What `restore` needs beside the averaged weights."""
        tensors = {"weights": {"steps": torch.tensor(self.steps), "share": torch.tensor(self.share)}}
        for index, parameter in enumerate(self._parameters):
            for name, value in {**self._optimiser.state[parameter], "weights": parameter.detach()}.items():
                tensors.setdefault(name, {})[str(index)] = value.cpu().contiguous()
        return {member: safetensors.torch.save(tensors[name]) for name, member in STATE.items()}

    def restore(self, members: Mapping[str, bytes]) -> None:
        saved = {name: safetensors.torch.load(members[member]) for name, member in STATE.items()}
        weights = saved.pop("weights")
        self.steps, self.share = int(weights["steps"]), float(weights["share"])
        for index, parameter in enumerate(self._parameters):
            parameter.detach().copy_(weights[str(index)])
            moments = {name: torch.empty_like(parameter).copy_(own[str(index)]) for name, own in saved.items()}
            self._optimiser.state[parameter] = {"step": parameter.new_tensor(self.steps), **moments}

    def run(self, budget: Budget, check: Check) -> None:
        """Train, calling `check` now and then and at the end."""
        cores = torch.get_num_threads()
        at_once = min(self._batches, BATCHES_A_STEP, cores)
        on_cpu = self._network.device.type == "cpu"
        self._workers = at_once if on_cpu else min(cores, MAX_FEEDERS)
        torch.set_num_threads(cores // self._workers)
        try:
            with ThreadPoolExecutor(self._workers, initializer=torch.set_flush_denormal, initargs=(True,)) as threads:
                self._threads = threads
                self._run(budget, check)
        finally:
            torch.set_num_threads(cores)

    def _check(self, check: Check) -> None:
        """The first process alone scores and saves. A cancel waits for the next step, where all agree on it."""
        try:
            self._report({} if self._team.rank else check(self.average))
        except CancelledError:
            self._report({})

    def _run(self, budget: Budget, check: Check) -> None:
        begun = reported = checked = time.monotonic()
        upcoming, checking, check_seconds = list(CHECKS), 0.0, 0.0
        steps_before, share_before = self.steps, self.share
        while True:
            now = time.monotonic()
            if budget.steps:
                share = (self.steps - steps_before) / budget.steps
                left = (now - begun) * (1 - share) / max(share, 1e-3)
            else:
                left = budget.deadline - check_seconds - now
                share = (now - begun) / max(now - begun + left, 1e-3)
            share, cancelled = self._team.agree(share, self._monitor.cancel.is_set())
            if cancelled:
                raise CancelledError
            if share >= 1 and self.steps > steps_before:
                break
            left = max(left, 0) + check_seconds + budget.reserve
            self._monitor.progress((now - budget.started) / (now - budget.started + left + 1e-3), "Training", left)
            self.share = share_before + (1 - share_before) * min(share, 1)
            self._step(self.share)

            due = (upcoming and share >= upcoming[0]) or now - checked > MAX_SECONDS_BETWEEN_CHECKS
            if due and checking <= CHECKING_SHARE * (now - begun):
                self._check(check)
                reported = checked = time.monotonic()
                check_seconds = checked - now
                checking += check_seconds
            elif now - reported >= SECONDS_BETWEEN_METRICS:
                self._report({})
                reported = now
            upcoming = [moment for moment in upcoming if moment > share]
        self._check(check)
        self._monitor.check()

    def _move(self, device: torch.device) -> None:
        self._fed: Iterator[tuple[Any, Tensors]] | None = None
        self._network.zero_grad()
        self._network.to(device).train()
        self.average.to(device)
        self._parameters = [parameter for parameter in self._network.parameters() if parameter.requires_grad]
        groups, decay = self._network.parameter_groups(), self._network.weight_decay
        self._optimiser = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        self._averaged, self._current = (
            [value for value in network.state_dict().values() if value.is_floating_point()]
            for network in (self.average, self._network)
        )

    def _step(self, share: float) -> None:
        # A short run can't spare all of its warm-up steps.
        by_steps = max((self.steps + 1) / self._network.warm_up_steps, share / (5 * WARM_UP))
        rate = min(1, share / WARM_UP + 0.02, by_steps) * (0.02 + 0.49 * (1 + math.cos(math.pi * share)))
        for group in self._optimiser.param_groups:
            group["lr"] = rate * group["share"] * self._network.learning_rate
        device = self._network.device
        try:
            results, total = [], list[torch.Tensor]()
            for crops, losses, gradients in self._each_batch(device):
                results.append((crops, losses))
                total = list(torch._foreach_add(total, gradients)) if total else gradients
            for parameter, gradient in zip(self._parameters, self._team.mean(total), strict=True):
                parameter.grad = gradient
            limit = self._network.max_gradient_norm * self._batches
            norm = torch.nn.utils.clip_grad_norm_(self._parameters, limit, foreach=True)
            if not norm.isfinite():
                raise ModelError("Training diverged. Check the imagery for extreme values, and set its no-data value.")
            self._optimiser.step()
        except devices.FAILURES as error:
            if self._team.size > 1:
                raise EngineError(f"A GPU failed ({str(error).splitlines()[0]}). Lower BATCH_SIZE.") from error
            self._move(devices.fall_back(device, error, self._monitor))
            return
        self.steps += 1
        # An average over roughly the last tenth of the steps so far.
        torch._foreach_lerp_(self._averaged, self._current, max(0.002, 10 / (9 + self.steps)))
        for crops, losses in results:
            if losses.difficulty is not None and share > 0.1:
                self._sampler.remember(crops, losses.difficulty)
            for name, value in losses.terms.items():
                self._losses[name].append(value.item())

    def _each_batch(self, device: torch.device) -> Iterator[tuple[Any, Losses, list[torch.Tensor]]]:
        if device.type == "cpu":
            draws = [self._sampler.draw() for _ in range(self._batches)]
            return self._threads.map(lambda crops: (crops, *self._gradients(self._sampler.batch(crops))), draws)
        self._fed = self._fed or feeding.ahead(self._sampler, device, self._threads, self._workers + 1)
        return ((crops, *self._gradients(batch)) for crops, batch in islice(self._fed, self._batches))

    def _gradients(self, batch: Tensors) -> tuple[Losses, list[torch.Tensor]]:
        with devices.autocast(self._network):
            losses = self._network.losses(batch)
        total = torch.stack(list(losses.terms.values())).sum()
        gradients = torch.autograd.grad(total, self._parameters, materialize_grads=True)
        # The fused optimiser needs each gradient laid out as its parameter is.
        return losses, [
            gradient if gradient.stride() == parameter.stride() else torch.empty_like(parameter).copy_(gradient)
            for gradient, parameter in zip(gradients, self._parameters, strict=True)
        ]

    def _report(self, scores: dict[str, float]) -> None:
        self.history.append(Metrics(self.steps, {name: fmean(values) for name, values in self._losses.items()}, scores))
        self._monitor.emit(self.history[-1])
        self._losses.clear()
