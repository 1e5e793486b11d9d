"""The best weights so far, as a whole model that can be saved at any moment."""

import math
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import openvino

from ...jobs import Checkpoint
from ...models import card as model_file
from ...models import graph as graphs
from ...models import network as networks
from ...models.card import Card
from ...models.catalogue import ARCHITECTURES
from .. import outputs
from ..monitor import Monitor
from ..prediction import runtime
from ..prediction.torch_runtime import Torch
from .validation import Validation

INT8_AGREEMENT = 0.99
#: With fewer detections than this, 99% can't be shown.
INT8_MIN_DETECTIONS = 100
INT8_CALIBRATION_WINDOWS = 8


@dataclass(frozen=True)
class Snapshot:
    card: Card
    weights: bytes
    #: None for an architecture that runs only in torch.
    graph: openvino.Model | None


class Keeper:
    def __init__(
        self, card: Card, network: networks.Network, validation: Validation[Any], recovery: Path, monitor: Monitor
    ) -> None:
        self._card, self._validation, self._recovery, self._monitor = card, validation, recovery, monitor
        self._template = graphs.Template(network, card) if ARCHITECTURES[card.architecture].compiles else None
        self.best: Snapshot | None = None
        self.found: Any = None
        self._seconds = 0.0

    def snapshot(self, network: networks.Network) -> Snapshot:
        return Snapshot(self._card, networks.weights(network), self._template and self._template.fill(network))

    def score(self, network: networks.Network, threshold: float) -> dict[str, float]:
        """Of a network that isn't a candidate."""
        found = self._validation.predict(self._runtime(self.snapshot(network), network.eval()))
        return self._validation.score(found, threshold)[1]

    def check(self, network: networks.Network) -> dict[str, float]:
        """Score `network` as it would be shipped, and keep it unless an earlier one was clearly better."""
        snapshot = self.snapshot(network)
        found, seconds = self._timed(self._runtime(snapshot, network))
        threshold, scores = self._validation.score(found)
        snapshot = replace(snapshot, card=replace(self._card, threshold=threshold, scores=scores))
        name = self._validation.score_name
        # Later weights have learned more, so a dip that chance could explain doesn't count.
        if self.best is None or scores[name] >= self.best.card.scores[name] - self._validation.chance(scores):
            self.best, self.found, self._seconds = snapshot, found, seconds
            save(snapshot, self._recovery)
            self._monitor.emit(Checkpoint(str(self._recovery)))
        return {self._validation.score_label: scores[name]}

    def int8_may_pay(self) -> bool:
        """It is no faster than bf16."""
        return bool(self._template) and not runtime.uses_bf16()

    def try_int8(self, best: Snapshot) -> None:
        """Switch to int8 if it is faster, and finds the same objects on the held-out ground."""
        threshold = best.card.threshold
        if self._validation.agreement(self.found, self.found, (threshold, threshold))[1] < INT8_MIN_DETECTIONS:
            return
        graph = graphs.quantise(best.graph, islice(self._validation.images(), INT8_CALIBRATION_WINDOWS))
        found, seconds = self._timed(runtime.Compiled(graph))
        # Rounding shifts all scores a little, so int8 gets the threshold that matches the float model's best.
        nearby = (round(threshold + shift / 100, 2) for shift in sorted(range(-5, 6), key=abs))
        agreements = {own: self._validation.agreement(found, self.found, (own, threshold)) for own in nearby}
        threshold = max(agreements, key=agreements.__getitem__)
        agreement, count = agreements[threshold]
        speed = self._seconds / seconds
        kept = agreement >= INT8_AGREEMENT and speed > 1.1
        self._monitor.log(
            f"int8 reproduces {math.floor(agreement * 1000) / 10}% of {count} detections "
            f"at {speed:.1f} times the speed, so it is {'kept' if kept else 'not kept'}."
        )
        if kept:
            card = replace(
                best.card, int8=True, threshold=threshold, scores=self._validation.score(found, threshold)[1]
            )
            self.best, self.found = Snapshot(card, best.weights, graph), found

    def _runtime(self, snapshot: Snapshot, network: networks.Network) -> runtime.Runtime:
        return runtime.Compiled(snapshot.graph) if snapshot.graph else Torch(network, self._monitor)

    def _timed(self, runner: runtime.Runtime) -> tuple[Any, float]:
        started = time.monotonic()
        return self._validation.predict(runner), time.monotonic() - started


def save(snapshot: Snapshot, target: Path) -> None:
    graph = graphs.members(snapshot.graph) if snapshot.graph else {}
    outputs.write_model(target, snapshot.card, {model_file.WEIGHTS: snapshot.weights, **graph})
