"""A segmenter's score on the held-out ground."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from rasterio.features import geometry_mask

from ....models.card import Card
from ...boxes import Array
from ...imagery.reader import Pixels
from ...labels.masks import Painted
from ...monitor import Monitor
from ...prediction import classifying, tiler
from ...prediction.runtime import Runtime
from ...reports import masks as reports
from ...reports.page import Section, amount, confusion_section
from ...scoring.masks import Confusion
from ..pool import Source
from ..validation import Ground, Validation
from .patches import MaskSource

#: Thresholds are tried in steps of one over this.
STEPS = 50


@dataclass(frozen=True)
class Mapped:
    #: Pixels by true value, likeliest class and step of score.
    counts: Array
    #: By window: each pixel's likeliest class and step of score.
    maps: dict[int, tuple[Array, Array]]


class MaskValidation(Validation[Mapped]):
    score_name, score_label = "iou", "IoU"

    def __init__(self, sources: Sequence[Source], card: Card, max_pixels: float, monitor: Monitor) -> None:
        super().__init__(sources, card, max_pixels, monitor)
        #: By window: each pixel's value in a class raster, or -1 where it doesn't count.
        self.truth = {
            id(pixels): self._truth(ground, tile, pixels) for ground in self.grounds for tile, pixels in ground.windows
        }

    def _truth(self, ground: Ground, tile: tiler.Tile, pixels: Pixels) -> Array:
        item, to_map = cast(Painted, ground.source.labelled), tile.grid.of_window(tile.core)
        painted = item.labels.paint(item.scene, to_map, tile.core.shape)
        counts = (painted >= 0) & pixels.valid[tile.inner] & ~geometry_mask([ground.region], painted.shape, to_map)
        return np.where(counts, np.where(painted < len(self.card.classes), painted + 1, 0), -1).astype(np.int16)

    def predict(self, runtime: Runtime) -> Mapped:
        maps = {}
        shape = len(self.card.classes) + 1, len(self.card.classes) + 1, STEPS + 1

        def work(ground: Ground, tile: tiler.Tile, pixels: Pixels) -> Array:
            truth = self.truth[id(pixels)]
            best, score = classifying.likeliest(runtime(ground.source.series.scaling(pixels))[0][:, *tile.inner])
            maps[id(pixels)] = best, (score * STEPS).astype(np.uint8)
            cells = np.ravel_multi_index((truth.clip(0), best, maps[id(pixels)][1]), shape, mode="clip")
            return np.bincount(cells[truth >= 0], minlength=np.prod(shape)).reshape(shape)

        return Mapped(
            sum((part for parts in self.each_window(work, runtime.threads) for part in parts), np.zeros(shape, int)),
            maps,
        )

    def score(self, found: Mapped, threshold: float | None = None) -> tuple[float, dict[str, float]]:
        if threshold is None and not self.card.backgrounds:
            threshold = 0
        elif threshold is None:
            steps = np.arange(STEPS // 5, 4 * STEPS // 5 + 1)
            excess = np.array([confusion(found.counts, step / STEPS).excess() for step in steps])
            # Where as much is mapped as there truly is, hectares are unbiased and IoU is close to its best.
            doubt = np.abs(excess).min() + self.chance({"pixels": found.counts.sum()})
            threshold = round(float(np.average(steps, weights=np.exp(-((excess / doubt) ** 2))))) / STEPS
        return threshold, confusion(found.counts, threshold).summary()

    def describe(self, found: Mapped, card: Card, sources: Sequence[Source]) -> tuple[list[str], list[Section]]:
        matrix, worst = confusion(found.counts, card.threshold), reports.Worst()
        for ground in self.grounds:
            for tile, pixels in ground.windows:
                best, steps = found.maps[id(pixels)]
                mapped = best * (steps >= round(card.threshold * STEPS))
                worst.see(self.truth[id(pixels)], mapped, tile.grid.of_window(tile.core), ground.source.labelled.scene)
        unit, label = (card.resolution**2 / 1e4, "ha") if card.resolution else (1, "px")
        trained = sum((cast(MaskSource, source).pixels_by_class() for source in sources), np.zeros(len(card.classes)))
        summary = reports.verdict(
            matrix, card.class_names, f"{amount(matrix.matrix.sum() * unit)} {label} of held-out ground"
        )
        return [*summary, reports.advice(matrix, card.class_names)], [
            reports.thresholds(
                {step / STEPS: confusion(found.counts, step / STEPS) for step in range(STEPS)}, card.threshold
            ),
            reports.classes(matrix, card.class_names, trained * unit, f"In training, {label}"),
            worst.pictures(),
            confusion_section(
                matrix.matrix * unit, card.class_names, "background", "Hectares" if card.resolution else "Pixels"
            ),
        ]

    def chance(self, scores: dict[str, float]) -> float:
        # Neighbouring pixels err together, so a few of them say little.
        return 0.01 + 12 / max(scores["pixels"], 1) ** 0.5


def confusion(found: Array, threshold: float) -> Confusion:
    step = round(threshold * STEPS)
    matrix = found[..., step:].sum(2)
    matrix[:, 0] += found[..., :step].sum((1, 2))
    return Confusion(matrix)
