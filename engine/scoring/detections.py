"""The one scorer for boxes and points: matching, average precision, and the choice of a threshold."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import shapely

from .. import boxes
from ..boxes import Array, Objects

#: The threshold of a model that has no evidence for another.
DEFAULT_THRESHOLD = 0.5
COCO_IOUS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class Matches:
    """Results and reference objects of any number of scenes, matched one to one."""

    found: Objects
    reference: Objects
    #: The scene of each result, and of each reference object.
    found_scenes: Array
    reference_scenes: Array
    #: Every result and reference object that are near each other, and their IoU or their negated distance.
    pairs: tuple[Array, Array, Array]
    #: How close a pair must be.
    least: float
    by_distance: bool

    @classmethod
    def of(cls, scenes: Iterable[tuple[Objects, Objects]], iou: float = 0.5, distance: float | None = None) -> Self:
        """Boxes match as in COCO. With a `distance`, centres match, in as many pairs as there can be."""
        sides = list(zip((Objects.join([]),) * 2, *scenes, strict=True))
        starts = [np.cumsum([0, *map(len, side)]) for side in sides]
        parts = []
        for found, reference, first, second in zip(*sides, *starts, strict=False):
            i, j, closeness = _near(found, reference, distance) if distance else found.overlaps(reference)
            parts.append((i + first, j + second, closeness))
        i, j, closeness = map(np.concatenate, zip(*parts, strict=True))
        found_scenes, reference_scenes = (
            np.repeat(np.arange(len(side)) - 1, np.diff(start)) for side, start in zip(sides, starts, strict=True)
        )
        least = -distance if distance else iou
        found, reference = map(Objects.join, sides)
        return cls(found, reference, found_scenes, reference_scenes, (i, j, closeness), least, bool(distance))

    @cached_property
    def partners(self) -> Array:
        """For each result, the index of its reference object or -1."""
        return self._partners(self.least)

    def missed(self, threshold: float = 0) -> Array:
        return ~np.isin(np.arange(len(self.reference)), self.partners[self.found.scores >= threshold])

    def curve(self, index: int, hits: Array | None = None) -> tuple[Array, Array]:
        """Recall and precision of a class after each of its results, the best first."""
        order = self._order[self.found.classes[self._order] == index]
        true = (self.partners >= 0 if hits is None else hits)[order].cumsum()
        return true / max(np.count_nonzero(self.reference.classes == index), 1), true / np.arange(1, len(true) + 1)

    def precisions(self, iou: float | None = None) -> dict[int, float]:
        """COCO's 101-point average precision, for each class that the reference has."""
        hits = None if iou is None or self.by_distance else self._partners(iou) >= 0
        return {index: _sampled(*self.curve(index, hits), np.linspace(0, 1, 101)) for index in self._classes}

    def voc07_precisions(self, pixel: float, difficult: Array) -> dict[int, float]:
        """The 11-point form: IoU is over 0.5, upright sizes are a `pixel` more, and difficult objects don't count."""
        grown = np.array([0, 0, pixel, pixel])
        i, j, overlap = self.pairs
        if self.reference.shapes is None:
            overlap = boxes.iou(self.found.boxes[i] + grown, self.reference.boxes[j] + grown)
        kept = np.flatnonzero((overlap > 0.5) & (self.found.classes[i] == self.reference.classes[j]))
        kept = kept[np.lexsort((-j[kept], overlap[kept]))]
        nearest = np.full(len(self.found), -1)
        nearest[i[kept]] = j[kept]
        order = self._order[~np.append(difficult, False)[nearest[self._order]]]
        hits = np.zeros(len(order), bool)
        hits[np.unique(nearest[order], return_index=True)[1]] = True
        hits &= nearest[order] >= 0
        values = {}
        for index, count in zip(*np.unique_counts(self.reference.classes[~difficult]), strict=True):
            true = hits[self.found.classes[order] == index].cumsum()
            values[int(index)] = _sampled(true / count, true / np.arange(1, len(true) + 1), np.arange(0, 1.1, 0.1))
        return values

    def average_precision(self) -> float:
        return mean(self.precisions())

    def precision_recall(self, threshold: float) -> tuple[float, float]:
        hits = self.partners[self.found.scores >= threshold] >= 0
        return float(hits.sum() / max(len(hits), 1)), float(hits.sum() / max(len(self.reference), 1))

    def confusion(self, class_count: int, threshold: float) -> Array:
        """Objects by true class (rows) and found class (columns), counted from 1. Row and column 0 are "nothing"."""
        kept, missed = self.found.scores >= threshold, self.missed(threshold)
        i, j, closeness = self.pairs
        left = kept[i] & (self.partners[i] < 0) & missed[j] & (closeness >= self.least)
        partners = np.maximum(self.partners, self._paired(left))[kept]
        missed[partners[partners >= 0]] = False
        matrix = np.zeros((class_count + 1,) * 2, int)
        np.add.at(matrix, (np.append(self.reference.classes + 1, 0)[partners], self.found.classes[kept] + 1), 1)
        np.add.at(matrix[:, 0], self.reference.classes[missed] + 1, 1)
        return matrix

    def best_threshold(self) -> float:
        """The middle of the thresholds that the evidence can't tell from the one with the best F1.

        With few objects F1 is flat over a wide range, and the edge of that range is a poor guess for new ground.
        Within it, thresholds that give the right count are preferred, since counting is what people do with results.
        """
        hits = self.partners[self._order] >= 0
        if not hits.any():
            return DEFAULT_THRESHOLD
        thresholds = np.arange(0.1, 0.9, 0.01)
        kept = np.searchsorted(-self.found.scores[self._order], -thresholds, side="right")
        count = len(self.reference)
        f1 = 2 * np.append(0, hits.cumsum())[kept] / (kept + count)
        doubt = 0.5 * np.sqrt(f1.max() * (1 - f1.max()) / count) + 0.5 / count
        excess = kept / count - 1
        evidence = (f1 - f1.max()) / doubt - (excess / (0.03 + 1 / np.sqrt(count))) ** 2
        return round(float(np.average(thresholds, weights=np.exp(evidence - evidence.max()))), 2)

    def summary(self, threshold: float) -> dict[str, float]:
        precision, recall = self.precision_recall(threshold)
        return {
            "ap50": self.average_precision(),
            "precision": precision,
            "recall": recall,
            "objects": len(self.reference),
        }

    @cached_property
    def _order(self) -> Array:
        return np.argsort(-self.found.scores, kind="stable")

    @cached_property
    def _classes(self) -> list[int]:
        return np.unique(self.reference.classes).tolist()

    def _partners(self, least: float) -> Array:
        i, j, closeness = self.pairs
        return self._paired((closeness >= least) & (self.found.classes[i] == self.reference.classes[j]))

    def _paired(self, allowed: Array) -> Array:
        """Each result in turn, the best first, takes the closest object that is free."""
        i, j, closeness = (part[allowed] for part in self.pairs)
        partners = np.full(len(self.found), -1)
        # Most pairs have no rival, and need no turn.
        alone = (np.bincount(i)[i] == 1) & (np.bincount(j)[j] == 1)
        partners[i[alone]] = j[alone]
        i, j, closeness = i[~alone], j[~alone], closeness[~alone]
        order = np.lexsort((-j, -closeness, i, -self.found.scores[i]))
        choices = defaultdict(list)
        for result, target in zip(i[order].tolist(), j[order].tolist(), strict=True):
            choices[result].append(target)
        owners: dict[int, int] = {}
        closed: set[int] = set()
        for result, targets in choices.items():
            if (free := next((target for target in targets if target not in owners), None)) is not None:
                owners[free] = result
            elif self.by_distance:
                _make_room(result, choices, owners, closed)
        partners[list(owners.values())] = list(owners)
        return partners


def mean(values: Mapping[int, float]) -> float:
    return float(np.mean(list(values.values()))) if values else 0.0


def _make_room(result: int, choices: Mapping[int, list[int]], owners: dict[int, int], closed: set[int]) -> None:
    """Move earlier results to other objects in reach, if that frees one. `closed` objects can never be freed."""
    reached_by: dict[int, tuple[int, int | None]] = {}
    waiting: deque[tuple[int, int | None]] = deque([(result, None)])
    while waiting:
        step = waiting.popleft()
        for target in choices[step[0]]:
            if target in reached_by or target in closed:
                continue
            reached_by[target] = step
            if target not in owners:
                freed: int | None = target
                while freed is not None:
                    owners[freed], freed = reached_by[freed]
                return
            waiting.append((owners[target], target))
    closed.update(reached_by)


def _near(found: Objects, reference: Objects, distance: float) -> tuple[Array, Array, Array]:
    first, second = boxes.centres(found.boxes), boxes.centres(reference.boxes)
    i, j = shapely.STRtree(shapely.points(second)).query(shapely.points(first), "dwithin", distance)
    return i, j, -np.linalg.norm(first[i] - second[j], axis=1)


def _sampled(recall: Array, precision: Array, levels: Array) -> float:
    best_beyond = np.maximum.accumulate(precision[::-1])[::-1]
    return float(np.append(best_beyond, 0)[np.searchsorted(recall, levels)].mean())
