"""The best weights so far, as a whole model that can be saved at any moment."""

import datetime
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import openvino

from ...jobs import Checkpoint
from ...models import card as model_file
from ...models import graph as graphs
from ...models import network as networks
from ...models.card import Card
from .. import outputs
from ..boxes import Objects
from ..monitor import Monitor
from ..prediction import tiler
from ..prediction.runtime import Compiled
from ..scoring.detections import Matches
from .validation import Validation

INT8_AGREEMENT = 0.99
#: With fewer detections than this, 99% can't be shown.
INT8_MIN_DETECTIONS = 100
INT8_CALIBRATION_WINDOWS = 12


@dataclass(frozen=True)
class Snapshot:
    card: Card
    weights: bytes
    graph: openvino.Model


class Keeper:
    def __init__(
        self, card: Card, network: networks.Network, validation: Validation, recovery: Path, monitor: Monitor
    ) -> None:
        self._card, self._validation, self._recovery, self._monitor = card, validation, recovery, monitor
        self._template = graphs.Template(network, len(card.bands), tiler.STRIDE_PX)
        self.best: Snapshot | None = None
        self._found: list[Objects] = []
        self._seconds = 0.0

    def snapshot(self, network: networks.Network) -> Snapshot:
        return Snapshot(self._card, networks.weights(network), self._template.fill(network))

    def check(self, network: networks.Network) -> dict[str, float]:
        """Score `network` as it would be shipped, and keep it unless an earlier one was clearly better."""
        snapshot = self.snapshot(network)
        found, seconds = self._timed(snapshot.graph)
        snapshot = self._scored(snapshot, found)
        scores = snapshot.card.scores
        # Later weights have learned more, so a dip that a few objects could explain is chance.
        chance = 0.01 + 2 / max(scores["objects"], 1)
        if self.best is None or scores["ap50"] >= self.best.card.scores["ap50"] - chance:
            self.best, self._found, self._seconds = snapshot, found, seconds
            save(snapshot, self._recovery)
            self._monitor.emit(Checkpoint(str(self._recovery)))
        return {"AP50": scores["ap50"]}

    def can_check_int8(self) -> bool:
        return self._validation.objects >= INT8_MIN_DETECTIONS

    def try_int8(self, best: Snapshot) -> None:
        """Switch to int8 if it is faster, and finds the same objects on the held-out ground."""
        graph = graphs.quantise(best.graph, islice(self._validation.images(), INT8_CALIBRATION_WINDOWS))
        found, seconds = self._timed(graph)
        threshold = best.card.threshold
        pairs = [
            (new[new.scores >= threshold], old[old.scores >= threshold])
            for new, old in zip(found, self._found, strict=True)
        ]
        matches = Matches.of(pairs)
        agreement = min(matches.precision_recall(threshold))
        speed = self._seconds / seconds
        kept = agreement >= INT8_AGREEMENT and len(matches.reference_classes) >= INT8_MIN_DETECTIONS and speed > 1.1
        self._monitor.log(
            f"int8 reproduces {np.floor(agreement * 1000) / 10}% of {len(matches.reference_classes)} detections "
            f"at {speed:.1f} times the speed, so it is {'kept' if kept else 'not kept'}."
        )
        if kept:
            card = replace(best.card, int8=True, scores=self._validation.match(found).summary(threshold))
            self.best = Snapshot(card, best.weights, graph)

    def _timed(self, graph: openvino.Model) -> tuple[list[Objects], float]:
        self.runtime = Compiled(graph)
        started = time.monotonic()
        return self._validation.detect(self.runtime), time.monotonic() - started

    def _scored(self, snapshot: Snapshot, found: list[Objects]) -> Snapshot:
        matches = self._validation.match(found)
        threshold = matches.best_threshold()
        return replace(snapshot, card=replace(snapshot.card, threshold=threshold, scores=matches.summary(threshold)))


def save(snapshot: Snapshot, target: Path) -> None:
    card = replace(snapshot.card, created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"))
    with outputs.whole(target) as path:
        model_file.write(path, card, {model_file.WEIGHTS: snapshot.weights, **graphs.members(snapshot.graph)})
