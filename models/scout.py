"""The default detector: a pretrained backbone under a light anchor-free head.

It has one output map, at stride 8, for objects of about 16 to 128 px. Other sizes are met by resampling the imagery.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from .backbone import Backbone, unit
from .card import Card
from .network import BoxBatch, Losses, Network

STRIDE_PX = 8
WIDTH = 64
#: The width of the bell on each object, as a share of its sides.
SPREAD = 0.15


class Scout(Network):
    leading_outputs = 4
    learns_from = BoxBatch
    learning_rate = 2.5e-3

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        self.backbone = Backbone(card.roles, pretrained)
        self.from_fine, self.from_coarse = (unit(channels, WIDTH, 1) for channels in Backbone.CHANNELS[-2:])
        self.head = nn.Sequential(unit(WIDTH, WIDTH, 3), unit(WIDTH, WIDTH, 3))
        self.output = nn.Conv2d(WIDTH, 4 + len(card.classes), 1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias = nn.Parameter(torch.tensor([0.0] * 4 + [-4.0] * len(card.classes)))

    def _maps(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's box (N, 4, h, w) and class logits (N, C, h, w), and the cells' centres (2, h, w)."""
        *_, fine, coarse = self.backbone(image)
        merged = self.from_fine(fine) + F.interpolate(self.from_coarse(coarse), scale_factor=2.0)
        raw = self.output(self.head(merged)).float()
        y, x = (torch.arange(side, device=raw.device).float() * STRIDE_PX + STRIDE_PX / 2 for side in raw.shape[2:])
        cells = torch.stack(torch.broadcast_tensors(x[None], y[:, None]))
        centre, half = cells + raw[:, :2] * 16, raw[:, 2:4].clamp(-4, 4).exp() * 20
        return torch.cat([centre - half, centre + half], 1), raw[:, 4:], cells

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        boxes, logits, cells = self._maps(image)
        scores = logits.sigmoid()
        best = scores.amax(1, keepdim=True)
        # A peak speaks for its object. So does a cell that holds its own box's centre, for objects side by side.
        offset = ((boxes[:, :2] + boxes[:, 2:]) / 2 - cells).abs().amax(1, keepdim=True)
        speaks = (best >= F.max_pool2d(best, 3, 1, 1)).float().maximum((offset <= STRIDE_PX / 2).float())
        return boxes.flatten(2).transpose(1, 2), (scores * speaks).flatten(2).transpose(1, 2)

    def losses(self, batch: BoxBatch) -> Losses:
        boxes, logits, cells = self._maps(batch.images)
        shape = logits.shape[2:]
        boxes, logits, cells = (tensor.flatten(-2).transpose(-1, -2) for tensor in (boxes, logits, cells))
        closeness, owner = _assign(batch, cells)

        # A flat top, unlike a peak, gives an object the same score wherever it falls between cells.
        height = (2 * closeness - 0.4).clamp(0, 1)
        target = F.one_hot(batch.classes.gather(1, owner).clamp(min=0), logits.shape[2]) * height[..., None]
        known = batch.known[:, STRIDE_PX // 2 :: STRIDE_PX, STRIDE_PX // 2 :: STRIDE_PX].flatten(1) | (height > 0)
        errors = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
        errors = (errors * (logits.sigmoid() - target).square()).sum(2) * known

        near = closeness > 0.15
        weight = (closeness * batch.trust.gather(1, owner))[near]
        wanted = batch.boxes.gather(1, owner[..., None].expand(-1, -1, 4))[near]
        misfit = generalized_box_iou_loss(boxes[near], wanted)
        # Overlap alone is slow to teach sizes that are far off.
        found_sides, wanted_sides = ((box[:, 2:] - box[:, :2]).clamp(min=1).log() for box in (boxes[near], wanted))
        misfit = misfit + (found_sides - wanted_sides).abs().mean(1)
        terms = {
            "class": 2 * errors.sum() / height.sum().clamp(min=4),
            "box": 2 * (misfit * weight).sum() / weight.sum().clamp(min=1),
        }
        return Losses(terms, errors.detach().unflatten(1, shape))


def _assign(batch: BoxBatch, cells: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell (N, K): how close it is to an object's centre, from 0 to 1, and that object's index."""
    centres = (batch.boxes[..., :2] + batch.boxes[..., 2:]) / 2
    spread = ((batch.boxes[..., 2:] - batch.boxes[..., :2]) * SPREAD).clamp(min=STRIDE_PX / 2)
    bells = (-0.5 * ((cells - centres[:, :, None]) / spread[:, :, None]).square().sum(-1)).exp()
    bells = bells / bells.amax(2, keepdim=True).clamp(min=0.3) * (batch.classes >= 0)[..., None]
    closeness, owner = bells.max(1)
    return closeness, owner
