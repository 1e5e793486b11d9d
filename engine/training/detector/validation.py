"""A detector's score on the held-out ground."""

from collections.abc import Sequence

import numpy as np
import shapely

from ... import boxes
from ...boxes import Objects
from ...imagery.reader import Pixels
from ...prediction import merging
from ...prediction.detect import Detector
from ...prediction.runtime import Runtime
from ...prediction.tiler import Tile
from ...scoring.detections import Matches
from ..validation import Ground, Validation

LOWEST_SCORE = 0.05


class ObjectValidation(Validation[list[Objects]]):
    score_name, score_label = "ap50", "AP50"

    def predict(self, runtime: Runtime) -> list[Objects]:
        """What `runtime` finds on each piece of ground, down to a low score."""

        def work(ground: Ground, tile: Tile, pixels: Pixels) -> Objects:
            source = ground.source
            return Detector(runtime, self.card, source.labelled.scene, source.series.scaling, LOWEST_SCORE)(
                tile, pixels
            )

        return [merging.suppress(Objects.join(parts)) for parts in self.each_window(work, runtime.threads)]

    def score(self, found: list[Objects], threshold: float | None = None) -> tuple[float, dict[str, float]]:
        matches = Matches.of(self.pairs(found))
        threshold = threshold or matches.best_threshold()
        return threshold, matches.summary(threshold)

    def chance(self, scores: dict[str, float]) -> float:
        return 0.01 + 2 / max(scores["objects"], 1)

    def agreement(self, new: list[Objects], old: list[Objects], threshold: float) -> tuple[float, int]:
        kept = ([objects[objects.scores >= threshold] for objects in side] for side in (new, old))
        matches = Matches.of(zip(*kept, strict=True))
        return min(matches.precision_recall(threshold)), len(matches.reference_classes)

    def pairs(self, found: Sequence[Objects]) -> list[tuple[Objects, Objects]]:
        """For each piece of ground, the results and the reference objects that count."""
        pairs = []
        for objects, ground in zip(found, self.grounds, strict=True):
            item = ground.source.labelled
            reference = Objects(shapely.bounds(item.shapes), item.classes, np.ones(len(item.classes)))
            held_out = boxes.within(reference.boxes, ground.region)
            # Where a result and its object straddle the region's edge, the object's side decides.
            counted = boxes.within(objects.boxes, ground.region)
            i, j, iou = boxes.overlaps(objects.boxes, reference.boxes)
            order = np.argsort(iou)[np.sort(iou) >= 0.5]
            counted[i[order]] = held_out[j[order]]
            pairs.append((objects[counted], reference[held_out]))
        return pairs
