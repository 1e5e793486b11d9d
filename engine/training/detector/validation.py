"""A detector's score on the held-out ground."""

from collections.abc import Sequence

import numpy as np
import shapely

from ....models.card import Card
from ... import boxes
from ...boxes import Objects
from ...imagery.reader import Pixels
from ...prediction import merging
from ...prediction.detect import in_window
from ...prediction.runtime import Runtime
from ...prediction.tiler import Tile
from ...reports import objects as reports
from ...reports.page import Section
from ...scoring.detections import Matches
from .. import scale
from ..pool import Source
from ..validation import Ground, Validation

LOWEST_SCORE = 0.05
#: As a share of the side of the box that stands for a point.
POINT_REACH = 0.8


class ObjectValidation(Validation[list[Objects]]):
    score_name, score_label = "ap50", "AP50"

    def predict(self, runtime: Runtime) -> list[Objects]:
        """What `runtime` finds on each piece of ground, down to a low score."""

        def work(ground: Ground, tile: Tile, pixels: Pixels) -> Objects:
            image, imaged = ground.source.series.scaling(pixels), ground.source.labelled.scene.footprint.bounds
            return in_window(runtime, self.card, tile, image, pixels.valid, imaged, LOWEST_SCORE)

        return [merging.suppress(Objects.join(parts), self.card) for parts in self.each_window(work, runtime.threads)]

    def score(self, found: list[Objects], threshold: float | None = None) -> tuple[float, dict[str, float]]:
        matches = self._match(self._pairs(found))
        threshold = threshold or matches.best_threshold()
        return threshold, matches.summary(threshold)

    def chance(self, scores: dict[str, float]) -> float:
        return 0.01 + 2 / max(scores["objects"], 1)

    def agreement(self, new: list[Objects], old: list[Objects], thresholds: tuple[float, float]) -> tuple[float, int]:
        kept = (
            [objects[objects.scores >= threshold] for objects in side]
            for side, threshold in zip((new, old), thresholds, strict=True)
        )
        matches = self._match(list(zip(*kept, strict=True)))
        return min(matches.precision_recall(0)), len(matches.reference)

    def describe(self, found: list[Objects], card: Card, sources: Sequence[Source]) -> tuple[list[str], list[Section]]:
        pairs, scenes = self._pairs(found), [ground.source.labelled.scene for ground in self.grounds]
        drawn = [Objects.join(side) for side in zip(*pairs, strict=True)]
        shapes = [shapely.points(boxes.centres(side.boxes)) if card.points else side.geometry for side in drawn]
        names = [scene.name for scene in scenes]
        evidence = reports.Evidence(
            self._match(pairs), card.class_names, card.threshold, card.resolution, names, scenes, *shapes
        )
        labels = [
            (one.labelled, one.grid, boxes.within(shapely.bounds(one.labelled.shapes), one.held_out)) for one in sources
        ]
        trained = np.bincount(
            np.concatenate([item.classes[~held] for item, _, held in labels]), minlength=len(card.classes)
        )
        sides = np.vstack([scale.sides(item, grid, card.oriented) for item, grid, _ in labels])
        sizes = sides * (not card.points) * (card.resolution or card.shrink)
        return [*reports.verdict(evidence, "objects on held-out ground"), reports.advice(evidence, trained)], [
            *reports.performance(evidence, trained, "Objects in training"),
            *reports.inventory(sizes, bool(card.resolution), np.array([len(item.shapes) for item, _, _ in labels])),
            *reports.errors(evidence),
        ]

    def _match(self, pairs: Sequence[tuple[Objects, Objects]]) -> Matches:
        """`pairs` are in map units, and are matched in model pixels."""
        in_pixels = (
            tuple(side.transformed(~ground.source.grid.transform) for side in pair)
            for pair, ground in zip(pairs, self.grounds, strict=True)
        )
        return Matches.of(((first, second) for first, second in in_pixels), distance=match_distance(self.card))

    def _pairs(self, found: Sequence[Objects]) -> list[tuple[Objects, Objects]]:
        """For each piece of ground, the results and the reference objects that count."""
        pairs = []
        for objects, ground in zip(found, self.grounds, strict=True):
            item = ground.source.labelled
            reference = Objects(shapely.bounds(item.shapes), item.classes, np.ones(len(item.classes)))
            if self.card.oriented:
                reference = reference.with_shapes(item.shapes)
            held_out = boxes.within(reference.boxes, ground.region)
            # Where a result and its object straddle the region's edge, the object's side decides.
            counted = boxes.within(objects.boxes, ground.region)
            i, j, iou = objects.overlaps(reference)
            order = np.argsort(iou)[np.sort(iou) >= (0.2 if self.card.points else 0.5)]
            counted[i[order]] = held_out[j[order]]
            pairs.append((objects[counted], reference[held_out]))
        return pairs


def match_distance(card: Card) -> float | None:
    """How many model pixels a point may be off."""
    return card.classes[0].largest * POINT_REACH if card.points else None
