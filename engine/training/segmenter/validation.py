"""A segmenter's score on the held-out ground."""

from collections.abc import Sequence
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
from ...scoring.masks import Confusion
from ..pool import Source
from ..validation import Ground, Validation

#: Thresholds are tried in steps of one over this.
STEPS = 50


class MaskValidation(Validation[Array]):
    """What it finds is a count of pixels by true value, likeliest class and step of score."""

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
        counts = (painted >= 0) & pixels.valid[tiler.CORE] & ~geometry_mask([ground.region], painted.shape, to_map)
        return np.where(counts, np.where(painted < len(self.card.classes), painted + 1, 0), -1).astype(np.int16)

    def predict(self, runtime: Runtime) -> Array:
        shape = len(self.card.classes) + 1, len(self.card.classes) + 1, STEPS + 1

        def work(ground: Ground, _: tiler.Tile, pixels: Pixels) -> Array:
            truth = self.truth[id(pixels)]
            best, score = classifying.likeliest(runtime(ground.source.series.scaling(pixels))[0][tiler.CORE])
            cells = np.ravel_multi_index((truth.clip(0), best, (score * STEPS).astype(int)), shape, mode="clip")
            return np.bincount(cells[truth >= 0], minlength=np.prod(shape)).reshape(shape)

        return sum((part for parts in self.each_window(work, runtime.threads) for part in parts), np.zeros(shape, int))

    def score(self, found: Array, threshold: float | None = None) -> tuple[float, dict[str, float]]:
        if threshold is None and not self.card.backgrounds:
            threshold = 0
        elif threshold is None:
            steps = np.arange(STEPS // 5, 4 * STEPS // 5)
            iou = np.array([confusion(found, step / STEPS).mean_iou() for step in steps])
            # The top is flat, and its middle is a safer guess for new ground than its highest point.
            threshold = round(float(np.average(steps, weights=np.exp((iou - iou.max()) / 0.005)))) / STEPS
        return threshold, confusion(found, threshold).summary()

    def chance(self, scores: dict[str, float]) -> float:
        # Neighbouring pixels err together, so a few of them say little.
        return 0.01 + 12 / max(scores["pixels"], 1) ** 0.5


def confusion(found: Array, threshold: float) -> Confusion:
    step = round(threshold * STEPS)
    matrix = found[..., step:].sum(2)
    matrix[:, 0] += found[..., :step].sum((1, 2))
    return Confusion(matrix)
