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

STRIDE_PX, TYPICAL_PX = 8, 40
WIDTH = 64
#: The width of the bell on each object, as a share of its sides.
SPREAD = 0.15


class Scout(Network):
    learns_from = BoxBatch
    learning_rate = 2.5e-3

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        self._oriented, self.leading_outputs = card.oriented, 7 if card.oriented else 4
        self.backbone = Backbone(card.roles, pretrained)
        self.from_fine, self.from_coarse = (unit(channels, WIDTH, 1) for channels in Backbone.CHANNELS[-2:])
        self.head = nn.Sequential(unit(WIDTH, WIDTH, 3), unit(WIDTH, WIDTH, 3))
        self.output = nn.Conv2d(WIDTH, self.leading_outputs + self.outputs, 1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias = nn.Parameter(torch.tensor([0.0] * self.leading_outputs + [-4.0] * self.outputs))

    def _maps(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each cell's object's centre (N, 2, h, w), its form and its class logits, and the cells' centres (2, h, w)."""
        *_, fine, coarse = self.backbone(image)
        merged = self.from_fine(fine) + F.interpolate(self.from_coarse(coarse), scale_factor=2.0)
        raw = self.output(self.head(merged)).float()
        y, x = (torch.arange(side, device=raw.device).float() * STRIDE_PX + STRIDE_PX / 2 for side in raw.shape[2:])
        cells = torch.stack(torch.broadcast_tensors(x[None], y[:, None]))
        return cells + raw[:, :2] * 16, raw[:, 2 : self.leading_outputs], raw[:, self.leading_outputs :], cells

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        centres, forms, logits, cells = self._maps(image)
        scores = logits.sigmoid()
        best = scores.amax(1, keepdim=True)
        # A peak speaks for its object. So does a cell that holds its own box's centre, for objects side by side.
        offset = (centres - cells).abs().amax(1, keepdim=True)
        speaks = (best >= F.max_pool2d(best, 3, 1, 1)).float().maximum((offset <= STRIDE_PX / 2).float())
        boxes = (_oriented_boxes if self._oriented else _boxes)(centres, forms)
        return boxes.flatten(2).transpose(1, 2), (scores * speaks).flatten(2).transpose(1, 2)

    def losses(self, batch: BoxBatch) -> Losses:
        maps = self._maps(batch.images)
        centres, forms, logits, cells = (tensor.flatten(-2).transpose(-1, -2) for tensor in maps)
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
        if self._oriented:
            misfit = _oriented_misfit(centres[near], forms[near], wanted, batch.angles.gather(1, owner)[near])
        else:
            misfit = _misfit(_boxes(centres[near], forms[near]), wanted)
        terms = {
            "class": 2 * errors.sum() / height.sum().clamp(min=4),
            "box": 2 * (misfit * weight).sum() / weight.sum().clamp(min=1),
        }
        return Losses(terms, errors.detach().unflatten(1, maps[0].shape[2:]))


def _boxes(centres: Tensor, forms: Tensor) -> Tensor:
    """An upright box's form is the logarithm of each side, against a typical one."""
    half = forms.clamp(-4, 4).exp() * (TYPICAL_PX / 2)
    return torch.cat([centres - half, centres + half], 1)


def _misfit(found: Tensor, wanted: Tensor) -> Tensor:
    # Overlap alone is slow to teach sizes that are far off.
    found_sides, wanted_sides = ((box[:, 2:] - box[:, :2]).clamp(min=1).log() for box in (found, wanted))
    return generalized_box_iou_loss(found, wanted) + (found_sides - wanted_sides).abs().mean(1)


def _oriented_boxes(centres: Tensor, forms: Tensor) -> Tensor:
    """An oriented box's form has no jump where its angle wraps round, or where it becomes a square.

    It is the mean logarithm of its sides; a vector at twice its angle, as long as half their difference; and a unit
    vector at four times its angle, which is all that a square has.
    """
    size, x, y, square_x, square_y = forms.split(1, 1)
    angle = torch.atan2(square_y + 8 * x * y, square_x + 4 * (x * x - y * y)) / 4
    stretch = x * (2 * angle).cos() + y * (2 * angle).sin()
    return torch.cat([_boxes(centres, torch.cat([size + stretch, size - stretch], 1)), angle], 1)


def _oriented_misfit(centres: Tensor, forms: Tensor, wanted: Tensor, angles: Tensor) -> Tensor:
    sides = (wanted[:, 2:] - wanted[:, :2]).clamp(min=2)
    logs = (sides / TYPICAL_PX).log()
    stretch = (logs[:, :1] - logs[:, 1:]) / 2
    twice, four_times = (torch.stack([(n * angles).cos(), (n * angles).sin()], 1) for n in (2, 4))
    offset = _along(centres - (wanted[:, :2] + wanted[:, 2:]) / 2, angles) / sides.clamp(min=STRIDE_PX)
    return (
        1.5 * offset.abs().sum(1)
        + 1.5 * (forms[:, 0] - logs.mean(1)).abs()
        + 1.5 * (forms[:, 1:3] - stretch * twice).norm(dim=1)
        + 0.25 * (forms[:, 3:] - four_times).norm(dim=1)
    )


def _along(offsets: Tensor, angles: Tensor) -> Tensor:
    """`offsets` (..., 2) along and across boxes at `angles` (...)."""
    (x, y), cos, sin = offsets.unbind(-1), angles.cos(), angles.sin()
    return torch.stack([x * cos + y * sin, y * cos - x * sin], -1)


def _assign(batch: BoxBatch, cells: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell (N, K): how close it is to an object's centre, from 0 to 1, and that object's index."""
    centres = (batch.boxes[..., :2] + batch.boxes[..., 2:]) / 2
    spread = ((batch.boxes[..., 2:] - batch.boxes[..., :2]) * SPREAD).clamp(min=STRIDE_PX / 2)
    offsets = _along(cells - centres[:, :, None], batch.angles[..., None])
    bells = (-0.5 * (offsets / spread[:, :, None]).square().sum(-1)).exp()
    bells = bells / bells.amax(2, keepdim=True).clamp(min=0.3) * (batch.classes >= 0)[..., None]
    closeness, owner = bells.max(1)
    return closeness, owner
