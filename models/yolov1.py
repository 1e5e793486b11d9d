"""YOLOv1 as a study of DOTA built it: a grid of cells over 448 px, each with two boxes and room for one object."""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import vgg

from . import pretrained as weights
from .backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, for_bands, unit
from .card import Card
from .network import BoxBatch, Losses, Network, corners

SIDE_PX, TYPICAL_PX = 448, 42
BOX_WEIGHT, BACKGROUND_WEIGHT = 5.0, 0.5
#: Of the light backbone's last map. The linear layer grows with it.
LIGHT_WIDTH = 128
#: Of the basic head: its hidden units, and its dense matrices' share of the learning rate.
HIDDEN, DENSE_RATE = 4096, 0.0005


class _Vgg(nn.Module):
    """With a first stride of 2 and without its last pool, so that 448 px become 14 cells."""

    width = 512

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__()
        self.features = vgg.make_layers(vgg.cfgs["D"][:-1], batch_norm=True)
        if pretrained:
            classifier = ("classifier.", "pre_logits.", "head.")
            weights.fill(
                self, {n: value for n, value in pretrained.items() if not n.startswith(classifier)}, "vgg16-bn"
            )
        for_bands(self.features[0], card.roles).stride = (2, 2)

    def forward(self, image: Tensor) -> Tensor:
        return self.features((image - IMAGENET_MEAN) / IMAGENET_DEVIATION)


class _YoloV1(Network):
    CELLS: int
    leading_outputs = 10
    learns_from = BoxBatch

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        self.neck: nn.Module
        if card.backbone == "vgg16-bn":
            self.backbone, self.neck, self.width = _Vgg(card, pretrained), nn.Identity(), _Vgg.width
            self.gains_from_cpu_bf16, self.backbone_rate = True, 0.2
        else:
            self.backbone, self.width = Backbone(card.roles, pretrained), LIGHT_WIDTH
            self.neck = nn.Sequential(unit(Backbone.CHANNELS[-1], self.width, 3, 2), unit(self.width, self.width, 3))
        side = math.log(TYPICAL_PX / SIDE_PX)
        self._priors = torch.tensor(
            [0, 0, side - 0.3, side - 0.3, -3, 0, 0, side + 0.3, side + 0.3, -3] + [0] * self.outputs
        )

    def logits(self, features: Tensor) -> Tensor:
        """(N, cells, 10 + classes), from a map of 14 by 14."""
        raise NotImplementedError

    def _cells(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's two boxes (N, cells, 2, 5) and its class scores (N, cells, classes)."""
        features = self.backbone(image)
        values = self.logits(self.neck(features[-1] if isinstance(features, list) else features)).float().sigmoid()
        return values[..., :10].unflatten(-1, (2, 5)), values[..., 10:]

    def _decoded(self, boxes: Tensor, cells: Tensor) -> Tensor:
        """`boxes` (..., 2, 4 or more) in pixels, given the number of each one's cell."""
        origins = torch.stack([cells % self.CELLS, cells // self.CELLS], -1)[..., None, :]
        return corners((origins + boxes[..., :2]) * (SIDE_PX / self.CELLS), boxes[..., 2:4] * SIDE_PX)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        boxes, classes = self._cells(image)
        found = self._decoded(boxes, torch.arange(self.CELLS**2, device=image.device))
        return found.flatten(1, 2), (boxes[..., 4:] * classes[:, :, None]).flatten(1, 2)

    def losses(self, batch: BoxBatch) -> Losses:
        boxes, classes = self._cells(batch.images)
        cell_px = SIDE_PX // self.CELLS
        centres = ((batch.boxes[..., :2] + batch.boxes[..., 2:]) / 2 / cell_px).clamp(0, self.CELLS - 1e-3)
        # Of several objects in a cell, the last is kept.
        rows = torch.arange(batch.classes.shape[1], device=boxes.device).where(batch.classes >= 0, -1)
        numbers = centres[..., 1].long() * self.CELLS + centres[..., 0].long()
        owners = rows.new_full(boxes.shape[:2], -1).scatter_reduce(1, numbers, rows, "amax")
        crop, cell = (owners >= 0).nonzero(as_tuple=True)
        row = owners[crop, cell]

        wanted = batch.boxes[crop, row]
        overlap, better = _iou(self._decoded(boxes[crop, cell].detach(), cell), wanted[:, None]).max(1)
        chosen = boxes[crop, cell, better]
        sides = ((wanted[:, 2:] - wanted[:, :2]) / SIDE_PX).clamp(max=1)
        misfit = torch.cat([chosen[:, :2] - centres[crop, row] % 1, (chosen[:, 2:4] + 1e-9).sqrt() - sides.sqrt()], 1)
        idle = batch.known[:, cell_px // 2 :: cell_px, cell_px // 2 :: cell_px].flatten(1) | (owners >= 0)
        idle = idle[..., None].repeat(1, 1, 2)
        idle[crop, cell, better] = False
        alarms = boxes[..., 4].square() * idle
        terms = {
            "box": BOX_WEIGHT * misfit.square().sum(),
            "object": (chosen[:, 4] - overlap).square().sum(),
            "background": BACKGROUND_WEIGHT * alarms.sum(),
            "class": (classes[crop, cell] - F.one_hot(batch.classes[crop, row], self.outputs)).square().sum(),
        }
        difficulty = alarms.detach().amax(2).unflatten(1, (self.CELLS, self.CELLS))
        return Losses({name: value / len(boxes) for name, value in terms.items()}, difficulty)


class Basic(_YoloV1):
    """Two linear layers over the whole map, as published.

    Each is the sum of a dense matrix and one whose weights all cells share. That adds nothing to what it can compute,
    but a dense layer alone must learn every object anew in each cell, which takes hours on a CPU.
    """

    CELLS = 7
    output: Any
    learning_rate = 2e-3

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        cells, values = self.CELLS**2, len(self._priors)
        self.hidden = _summed(nn.Linear(self.width * cells, HIDDEN), unit(self.width, HIDDEN // cells, 3)[:2])
        self.output = _summed(nn.Linear(HIDDEN, cells * values), nn.Linear(HIDDEN // cells, values))
        # The light backbone learns its last halving, since a pool would forget where in its cell an object lies.
        self.halve = nn.MaxPool2d(2) if card.backbone == "vgg16-bn" else unit(self.width, self.width, 3, 2)
        self.output.shared.bias = nn.Parameter(self._priors.clone())

    def logits(self, features: Tensor) -> Tensor:
        pooled, cells = self.halve(features), self.CELLS**2
        local = self.hidden.shared(pooled).permute(0, 2, 3, 1).flatten(1)
        hidden = self.hidden.dense(pooled.flatten(1)) + F.pad(local, (0, HIDDEN % cells))
        hidden = F.leaky_relu(hidden, 0.02)
        by_cell = hidden[:, : local.shape[1]].unflatten(1, (cells, -1))
        dense = self.output.dense(F.dropout(hidden, 0.5, self.training))
        return dense.unflatten(1, (cells, -1)) + self.output.shared(by_cell)

    def parameter_groups(self) -> list[dict[str, Any]]:
        dense = {*self.hidden.dense.parameters(), *self.output.dense.parameters()}
        groups = super().parameter_groups()
        others = [group | {"params": [one for one in group["params"] if one not in dense]} for group in groups]
        return [*others, {"params": [one for one in self.parameters() if one in dense], "share": DENSE_RATE}]


def _summed(dense: nn.Linear, shared: nn.Module) -> Any:
    for parameter in dense.parameters():
        nn.init.zeros_(parameter)
    return nn.ModuleDict({"dense": dense, "shared": shared})


class Improved(_YoloV1):
    CELLS = 14
    learning_rate = 2e-3

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        norm = nn.BatchNorm2d(len(self._priors))
        norm.bias = nn.Parameter(self._priors.clone())
        self.output = nn.Sequential(nn.Conv2d(self.width, len(self._priors), 1, bias=False), norm)

    def logits(self, features: Tensor) -> Tensor:
        return self.output(features).flatten(2).transpose(1, 2)


def _iou(first: Tensor, second: Tensor) -> Tensor:
    shared = (first[..., 2:].minimum(second[..., 2:]) - first[..., :2].maximum(second[..., :2])).clamp(min=0).prod(-1)
    areas = sum((box[..., 2:] - box[..., :2]).prod(-1) for box in (first, second))
    return shared / (areas - shared)
