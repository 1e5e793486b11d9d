"""What segmentation networks share: NDVI, decoding and the loss."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from .card import Card
from .network import Losses, MaskBatch, Network


class Segmenter(Network):
    learns_from = MaskBatch
    #: Cross-entropy alone lets a rare class go.
    dice_weight = 1.0

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        self._classes, self._kinds, self._outlines = (
            len(card.classes),
            len(card.classes) + card.backgrounds,
            card.outlines,
        )
        self._bands, self._dates = len(card.bands), max(len(card.dates), 1)
        self._index = [card.roles.index(role) for role in ("red", "nir") if {"red", "nir"} <= set(card.roles)]
        #: Of the channels that `logits` gets, and how many it gives.
        self.roles = [*card.roles * self._dates, *["ndvi"] * self._dates * bool(self._index)]
        self.outputs = self._kinds + card.outlines
        self._ranges = [(card.bands[index].low, card.bands[index].high) for index in self._index]

    def logits(self, image: Tensor) -> Tensor:
        raise NotImplementedError

    def with_ndvi(self, image: Tensor) -> Tensor:
        """From true reflectance, since scaled numbers give another ratio. It is stretched to 0 to 1 like the bands."""
        if not self._index:
            return image
        # Flat, because OpenVINO works through an image of one channel a number at a time.
        red, nir = (image[:, index :: self._bands].flatten() for index in self._index)
        (red_low, red_high), (nir_low, nir_high) = self._ranges
        present = (red + nir).sign()
        red, nir = (red * (red_high - red_low) + red_low).relu(), (nir * (nir_high - nir_low) + nir_low).relu()
        ndvi = nir / (nir + red + 1e-3 * nir_high) * present
        joined = torch.cat([image.flatten(1), ndvi.view(len(image), -1)], 1).view(len(image), -1, *image.shape[2:])
        return joined.contiguous(memory_format=torch.channels_last) if self.training else joined

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        logits = self.logits(self.with_ndvi(image)).float()
        scores = logits[:, : self._kinds].softmax(1)[:, : self._classes]
        return (scores, logits[:, self._kinds :].sigmoid()) if self._outlines else (scores,)

    def losses(self, batch: MaskBatch) -> Losses:
        known = batch.classes >= 0
        logits = self.logits(self.with_ndvi(batch.images)).permute(0, 2, 3, 1)[known].float()
        wanted, count = batch.classes[known].clamp(max=self._kinds - 1), max(len(logits), 1)
        logs = logits[:, : self._kinds].T.contiguous().log_softmax(0)
        terms = {"class": -logs.gather(0, wanted[None]).sum() / count}
        if self.dice_weight:
            scores = logs[: self._classes].exp()
            truth = wanted == torch.arange(self._classes, device=wanted.device)[:, None]
            dice = (2 * (scores * truth).sum(1) + 1) / (scores.sum(1) + truth.sum(1) + 1)
            present = truth.any(1)
            terms["overlap"] = self.dice_weight * ((1 - dice) * present).sum() / present.sum().clamp(min=1)
        if self._outlines:
            lines = batch.outlines[known].float()
            terms["outline"] = (
                F.binary_cross_entropy_with_logits(logits[:, -1], lines, 1 + 2 * lines, reduction="sum") / count
            )
        return Losses(terms)
