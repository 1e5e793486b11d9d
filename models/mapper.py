"""The default segmenter: context from a pretrained backbone, joined to each pixel's own spectrum."""

from collections.abc import Mapping

import torch.nn.functional as F
from torch import Tensor, nn

from .backbone import Backbone, unit
from .card import Card
from .segmenter import Segmenter

#: At strides 16, 8, 4 and 2.
WIDTHS = (48, 32, 32, 16)


class Mapper(Segmenter):
    learning_rate = 4e-3

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        self.backbone = Backbone(self.roles, pretrained)
        self.lateral = nn.ModuleList(
            map(unit, Backbone.CHANNELS[::-1], (WIDTHS[0], *WIDTHS[:-1]), [1] * 4, strict=True)
        )
        self.merge = nn.ModuleList(map(unit, WIDTHS[:-1], WIDTHS[1:], [3] * 3, strict=True))
        self.pixel = unit(len(self.roles), WIDTHS[-1], 3)[:2]
        self.output = nn.Conv2d(WIDTHS[-1], self.outputs, 1)

    def logits(self, image: Tensor) -> Tensor:
        features, *finer = (side(one) for side, one in zip(self.lateral, self.backbone(image)[::-1], strict=True))
        for merge, skip in zip(self.merge, finer, strict=True):
            features = merge(_doubled(features) + skip)
        return self.output((_doubled(features) + self.pixel(image)).relu())


def _doubled(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0, mode="bilinear")
