"""The UNet of the Landsat wheat study. With blue, green, red, NIR, NDVI and two classes it has 1,941,410 parameters."""

from collections.abc import Mapping
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .card import Card
from .segmenter import Segmenter

WIDTHS = (16, 32, 64, 128, 256)


class UNet(Segmenter):
    dice_weight = 0
    gains_from_cpu_bf16 = True

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        self.down = nn.ModuleList(_level(*pair) for pair in pairwise((len(self.roles), *WIDTHS)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairwise(WIDTHS[::-1]))
        self.up = nn.ModuleList(_level(2 * width, width) for width in WIDTHS[-2::-1])
        self.output = nn.Conv2d(WIDTHS[0], self.outputs, 1)

    def logits(self, image: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            skips.append(level(F.max_pool2d(skips[-1], 2) if skips else image))
        features = skips.pop()
        for enlarge, level in zip(self.enlarge, self.up, strict=True):
            features = level(torch.cat([enlarge(features), skips.pop()], 1))
        return self.output(features)


def _level(inputs: int, outputs: int) -> nn.Sequential:
    first, second = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
    for convolution in (first, second):
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        nn.init.zeros_(convolution.get_parameter("bias"))
    return nn.Sequential(first, nn.ReLU(inplace=True), nn.Dropout(0.2), second, nn.ReLU(inplace=True))
