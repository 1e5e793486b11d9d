"""The one scorer for masks."""

from dataclasses import dataclass

import numpy as np

from ..boxes import Array


@dataclass(frozen=True)
class Confusion:
    """Pixels by true value (rows) and mapped value (columns). Value 0 is the background."""

    matrix: Array

    def iou(self) -> Array:
        return _share(self.matrix.diagonal(), self.matrix.sum(0) + self.matrix.sum(1) - self.matrix.diagonal())

    def precision(self) -> Array:
        """User's accuracy: how much of what is mapped as each class is right."""
        return _share(self.matrix.diagonal(), self.matrix.sum(0))

    def recall(self) -> Array:
        """Producer's accuracy: how much of each class is found."""
        return _share(self.matrix.diagonal(), self.matrix.sum(1))

    def accuracy(self) -> float:
        return float(self.matrix.trace() / (self.matrix.sum() or 1))

    def excess(self) -> float:
        """How much more ground is mapped as some class than truly is one, as a share of that."""
        return float(self.matrix[:, 1:].sum() / max(self.matrix[1:].sum(), 1) - 1)

    def mean_iou(self) -> float:
        return self._mean(self.iou())

    def summary(self) -> dict[str, float]:
        means = {"iou": self.mean_iou(), "precision": self._mean(self.precision()), "recall": self._mean(self.recall())}
        return means | {"accuracy": self.accuracy(), "pixels": int(self.matrix.sum())}

    def _mean(self, values: Array) -> float:
        """Over the classes that the reference has. The background would flatter any model."""
        present = self.matrix.sum(1)[1:] > 0
        return float(values[1:][present].mean()) if present.any() else 0.0


def _share(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, 1)
