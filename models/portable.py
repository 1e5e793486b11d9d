"""A network with all that other tools wouldn't know to do round it, in the layouts that Deepness reads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .card import Card, Level
from .network import Network


class Portable(nn.Module):
    """Takes a tile in the imagery's own units, divided by 255.

    A detector gives (1, 4 + classes, candidates): centre, sides and scores, and then the angle if it has one.
    A segmenter gives (1, 1 + classes, rows, columns). The first plane is the threshold, so it wins on background.
    """

    def __init__(self, network: Network, card: Card, margin: int, ceiling: float, leeway: float) -> None:
        super().__init__()
        self.network, self._card, self._ceiling = network, card, ceiling
        self._margin = 0 if card.window else margin
        low, high = torch.tensor([(band.low, band.high) for band in card.bands]).T[..., None, None]
        self._gain, self._bias = 255 / (high - low), -low / (high - low)
        smallest, largest = torch.tensor([(entry.smallest, entry.largest) for entry in card.classes]).T
        self._smallest, self._largest = smallest / leeway, largest * leeway

    def forward(self, image: Tensor) -> Tensor:
        if not self._card.eight_bit:
            image = (image * self._gain + self._bias).clamp(0.0, self._ceiling) * (image != 0).any(1, keepdim=True)
        if self._card.task == "detect":
            return torch.cat([self._objects(image, level) for level in self._card.levels], 1).mT
        rows, columns = (slice(self._margin, self._margin + side) for side in image.shape[2:])
        scores = self.network(self._framed(image))[0][..., rows, columns]
        return torch.cat([torch.full_like(scores[:, :1], self._card.threshold), scores], 1)

    def _framed(self, image: Tensor) -> Tensor:
        """With the black margin that a raster of this size would have."""
        rows, columns = image.shape[2:]
        stride, margin = self._card.stride, self._margin
        height, width = self._card.window or (rows + -rows % stride, columns + -columns % stride)
        return F.pad(image, (margin, margin + width - columns, margin, margin + height - rows))

    def _objects(self, image: Tensor, level: Level) -> Tensor:
        seen = F.avg_pool2d(image, level.zoom, ceil_mode=True) if level.zoom > 1 else image
        boxes, scores = self.network(self._framed(seen))
        centres = ((boxes[..., :2] + boxes[..., 2:4]) / 2 - self._margin) * level.zoom
        sides = (boxes[..., 2:4] - boxes[..., :2]) * level.zoom
        length = sides.amax(-1, keepdim=True)
        kept = (length >= self._smallest) & (length <= self._largest)
        kept = kept & (length >= level.smallest * level.zoom) & (length <= level.largest * level.zoom)
        kept = kept & (centres.amin(-1, keepdim=True) >= 0) & (centres.amax(-1, keepdim=True) < image.shape[-1])
        return torch.cat([centres, sides, scores * kept, *([boxes[..., 4:]] if self._card.oriented else [])], -1)
