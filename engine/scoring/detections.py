"""The one scorer for boxes: matching, average precision, and the choice of a threshold."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .. import boxes
from ..boxes import Array, Objects

#: The threshold of a model that has no evidence for another.
DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Matches:
    """Every result, best score first, with whether it hit a reference object."""

    scores: Array
    classes: Array
    hits: Array
    reference_classes: Array

    @classmethod
    def of(cls, scenes: Iterable[tuple[Objects, Objects]], iou: float = 0.5) -> Self:
        """Match each scene's results and reference objects one to one, as COCO does."""
        pairs = [(Objects.join([]), Objects.join([])), *scenes]
        found, reference = (Objects.join(side) for side in zip(*pairs, strict=True))
        hits = np.concatenate([_hits(*pair, iou) for pair in pairs])
        order = np.argsort(-found.scores, kind="stable")
        return cls(found.scores[order], found.classes[order], hits[order], reference.classes)

    def average_precision(self) -> float:
        """COCO's 101-point form, averaged over the classes that the reference has."""
        values = []
        for index, count in zip(*np.unique_counts(self.reference_classes), strict=True):
            true = self.hits[self.classes == index].cumsum()
            best_beyond = np.maximum.accumulate((true / np.arange(1, len(true) + 1))[::-1])[::-1]
            values.append(np.append(best_beyond, 0)[np.searchsorted(true / count, np.linspace(0, 1, 101))].mean())
        return float(np.mean(values)) if values else 0.0

    def precision_recall(self, threshold: float) -> tuple[float, float]:
        hits = self.hits[self.scores >= threshold]
        return float(hits.sum() / max(len(hits), 1)), float(hits.sum() / max(len(self.reference_classes), 1))

    def best_threshold(self) -> float:
        """The middle of the thresholds that the evidence can't tell from the one with the best F1.

        With few objects F1 is flat over a wide range, and the edge of that range is a poor guess for new ground.
        """
        if not self.hits.any():
            return DEFAULT_THRESHOLD
        thresholds = np.arange(0.1, 0.9, 0.01)
        kept = np.searchsorted(-self.scores, -thresholds, side="right")
        true = np.append(0, self.hits.cumsum())[kept]
        count = len(self.reference_classes)
        f1 = 2 * true / (kept + count)
        doubt = 0.5 * np.sqrt(f1.max() * (1 - f1.max()) / count) + 0.5 / count
        return round(float(np.average(thresholds, weights=np.exp((f1 - f1.max()) / doubt))), 2)

    def summary(self, threshold: float) -> dict[str, float]:
        precision, recall = self.precision_recall(threshold)
        count = len(self.reference_classes)
        return {"ap50": self.average_precision(), "precision": precision, "recall": recall, "objects": count}


def _hits(found: Objects, reference: Objects, iou: float) -> Array:
    i, j, overlap = boxes.overlaps(found.boxes, reference.boxes)
    close = (overlap >= iou) & (found.classes[i] == reference.classes[j])
    i, j, overlap = i[close], j[close], overlap[close]
    hits, taken = np.zeros(len(found), bool), np.zeros(len(reference), bool)
    order = np.lexsort((-overlap, i, -found.scores[i]))
    for result, target in zip(i[order].tolist(), j[order].tolist(), strict=True):
        if not (hits[result] or taken[target]):
            hits[result] = taken[target] = True
    return hits
