"""YOLOv5 n and s, with their anchors, assignment, loss and mosaic. They start from random weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import complete_box_iou_loss

from .card import Card
from .network import BoxBatch, Losses, Network, corners

STRIDES_PX, LEVEL_WEIGHTS = (8, 16, 32), (4.0, 1.0, 0.4)
COCO_ANCHORS_PX = (10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326)
#: An anchor matches an object when neither side differs by more than this factor.
MAX_RATIO, MIN_MATCHED = 4, 0.98
GAINS = {"box": 0.05, "object": 0.5, "class": 0.25}
#: Brings the losses to the size of other networks'. The optimiser doesn't mind.
LOSS_SCALE = 10
MOSAIC_SHARE, MOSAIC_VISIBLE = 0.4, 0.6


def _unit(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, eps=1e-3), nn.SiLU())


class _C3(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.into, self.past, self.join = _unit(inputs, half), _unit(inputs, half), _unit(outputs, outputs)
        self.bottlenecks = nn.ModuleList(nn.Sequential(_unit(half, half), _unit(half, half, 3)) for _ in range(depth))
        self._residual = residual

    def forward(self, features: Tensor) -> Tensor:
        deep = self.into(features)
        for bottleneck in self.bottlenecks:
            deep = deep + bottleneck(deep) if self._residual else bottleneck(deep)
        return self.join(torch.cat([deep, self.past(features)], 1))


class _Sppf(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.into, self.join = _unit(width, width // 2), _unit(2 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [self.into(features)]
        for _ in range(3):
            pooled.append(F.max_pool2d(pooled[-1], 5, 1, 2))
        return self.join(torch.cat(pooled, 1))


class Nano(Network):
    WIDTH = 16
    leading_outputs = 5
    learns_from = BoxBatch
    learning_rate = 4e-3
    gains_from_cpu_bf16 = True
    #: (levels, anchors, 2), in pixels.
    anchors: Tensor

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        widths = [self.WIDTH * 2**n for n in range(5)]
        *_, fine, middle, coarse = widths
        self.stem = _unit(card.channels, widths[0], 6, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_unit(inputs, outputs, 3, 2), _C3(outputs, outputs, depth, residual=True))
            for (inputs, outputs), depth in zip(pairwise(widths), (1, 2, 3, 1), strict=True)
        )
        self.pooling = _Sppf(coarse)
        self.narrow = nn.ModuleList([_unit(coarse, middle), _unit(middle, fine)])
        self.top_down = nn.ModuleList([_C3(coarse, middle), _C3(middle, fine)])
        self.shrink = nn.ModuleList([_unit(fine, fine, 3, 2), _unit(middle, middle, 3, 2)])
        self.bottom_up = nn.ModuleList([_C3(middle, middle), _C3(coarse, coarse)])
        heads = [nn.Conv2d(width, 3 * (5 + self.outputs), 1) for width in (fine, middle, coarse)]
        for head, stride in zip(heads, STRIDES_PX, strict=True):
            # About eight objects in 640 by 640 px.
            priors = [0.0] * 4 + [math.log(8 * (stride / 640) ** 2)] + [-math.log(self.outputs)] * self.outputs
            head.bias = nn.Parameter(torch.tensor(priors * 3))
        self.output = nn.ModuleList(heads)
        self.register_buffer("anchors", torch.tensor(COCO_ANCHORS_PX).float().view(3, 3, 2))

    def fit_to(self, sides: Tensor) -> str:
        # Crops are turned, so each object comes both ways round.
        sides = torch.cat([sides, sides.flip(1)]).clamp(min=1)
        before = _matched(sides, self.anchors)
        if before >= MIN_MATCHED:
            return f"The usual anchors match {before:.0%} of the boxes, so they are kept."
        fitted = _k_means(sides.log(), 9).exp()
        self.anchors.copy_(fitted[fitted.prod(1).argsort()].view(3, 3, 2))
        return (
            f"The usual anchors match {before:.0%} of the boxes. Fitted ones match {_matched(sides, self.anchors):.0%}."
        )

    def _maps(self, image: Tensor) -> list[Tensor]:
        """For each level, (N, anchors, 5 + classes, rows, columns)."""
        maps = [self.stem(image)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        features, narrowed = self.pooling(maps[-1]), []
        for narrow, merge, skip in zip(self.narrow, self.top_down, maps[-2:1:-1], strict=True):
            narrowed.append(narrow(features))
            features = merge(torch.cat([F.interpolate(narrowed[-1], scale_factor=2.0), skip], 1))
        levels = [features]
        for shrink, merge, skip in zip(self.shrink, self.bottom_up, narrowed[::-1], strict=True):
            levels.append(merge(torch.cat([shrink(levels[-1]), skip], 1)))
        heads = self.output.children()
        return [head(level).float().unflatten(1, (3, -1)) for head, level in zip(heads, levels, strict=True)]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for raw, anchors, stride in zip(self._maps(image), self.anchors.unbind(), STRIDES_PX, strict=True):
            y, x = (torch.arange(side, device=raw.device).float() for side in raw.shape[3:])
            cells = torch.stack(torch.broadcast_tensors(x[None], y[:, None]), -1)
            values = raw.permute(0, 1, 3, 4, 2).sigmoid()
            boxes.append(_decoded(values, cells, anchors[:, None, None], stride).flatten(1, 3))
            # With one class, its score is never trained.
            scores.append((values[..., 4:5] * (values[..., 5:] if self.outputs > 1 else 1)).flatten(1, 3))
        return torch.cat(boxes, 1), torch.cat(scores, 1)

    def losses(self, batch: BoxBatch) -> Losses:
        mosaic = _Mosaic.at_random(batch) if torch.rand(()) < MOSAIC_SHARE else None
        batch = mosaic.of(batch) if mosaic else batch
        terms = dict.fromkeys(GAINS, batch.images.new_zeros(()))
        difficulty = []
        levels = self._maps(batch.images), self.anchors.unbind(), STRIDES_PX, LEVEL_WEIGHTS
        for raw, anchors, stride, weight in zip(*levels, strict=True):
            crop, row, anchor, cells = _assign(batch, anchors, stride, raw.shape[-1])
            places = crop, anchor, cells[:, 1], cells[:, 0]
            chosen, trust = raw.permute(0, 1, 3, 4, 2)[places], batch.trust[crop, row]
            found = _decoded(chosen.sigmoid(), cells, anchors[anchor], stride)
            misfit = complete_box_iou_loss(found, batch.boxes[crop, row])
            terms["box"] = terms["box"] + (misfit * trust).sum() / trust.sum().clamp(min=1)
            if self.outputs > 1 and len(crop):
                wanted = F.one_hot(batch.classes[crop, row], self.outputs).float()
                terms["class"] = terms["class"] + F.binary_cross_entropy_with_logits(chosen[:, 5:], wanted)

            logits = raw[:, :, 4]
            target = torch.zeros_like(logits).index_put_(places, 1 - misfit.detach().clamp(max=1))
            known = batch.known[:, None, stride // 2 :: stride, stride // 2 :: stride] | (target > 0)
            errors = F.binary_cross_entropy_with_logits(logits, target, reduction="none") * known
            terms["object"] = terms["object"] + weight * errors.mean()
            wrong = ((logits.detach().sigmoid() - target).abs() * known).amax(1, keepdim=True)
            difficulty.append(F.interpolate(wrong, scale_factor=stride / STRIDES_PX[0])[:, 0])
        if self.outputs == 1:
            del terms["class"]
        worst = None if mosaic else torch.stack(difficulty).amax(0)
        return Losses({name: LOSS_SCALE * GAINS[name] * value for name, value in terms.items()}, worst)


class Small(Nano):
    WIDTH = 32
    learning_rate = 3e-3


def _decoded(values: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
    """`values` (..., 4 or more) have been through the sigmoid."""
    return corners((2 * values[..., :2] - 0.5 + cells) * stride, (2 * values[..., 2:4]).square() * anchors)


def _fits(sides: Tensor, anchors: Tensor) -> Tensor:
    """(..., anchors) for `sides` (..., 2)."""
    return (sides.clamp(min=1e-3)[..., None, :] / anchors).log().abs().amax(-1) < math.log(MAX_RATIO)


def _matched(sides: Tensor, anchors: Tensor) -> float:
    return float(_fits(sides, anchors.view(-1, 2)).any(1).float().mean())


def _k_means(points: Tensor, count: int) -> Tensor:
    ordered = points[points.sum(1).argsort()]
    centres = ordered[torch.linspace(0, len(points) - 1, count).long()]
    for _ in range(30):
        members = F.one_hot(torch.cdist(points, centres).argmin(1), count).float().T
        # A centre counts as its own member, so that one with no others stays where it is.
        centres = (members @ points + centres) / (members.sum(1, keepdim=True) + 1)
    return centres


def _assign(batch: BoxBatch, anchors: Tensor, stride: int, side: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each positive's crop, object, anchor and cell (x, y): the centre's cell, and the two neighbours nearest it."""
    matching = _fits(batch.boxes[..., 2:] - batch.boxes[..., :2], anchors) & (batch.classes >= 0)[..., None]
    crop, row, anchor = matching.nonzero(as_tuple=True)
    centres = batch.boxes[crop, row].view(-1, 2, 2).mean(1) / stride
    steps = torch.tensor([(0, 0), (1, 0), (0, 1)], device=centres.device)[:, None]
    cells = (centres.floor().long() + steps * torch.where(centres % 1 < 0.5, -1, 1)).flatten(0, 1)
    inside = ((cells >= 0) & (cells < side)).all(1)
    return crop.repeat(3)[inside], row.repeat(3)[inside], anchor.repeat(3)[inside], cells[inside]


@dataclass(frozen=True)
class _Mosaic:
    """Crops deal their four quarters out to each other, so each result shows four places and no pixel is wasted."""

    #: Left, top, right and bottom of each.
    quarters: tuple[tuple[int, int, int, int], ...]

    @classmethod
    def at_random(cls, batch: BoxBatch) -> Self:
        side = batch.images.shape[-1]
        x, y = torch.randint(side // 6, 5 * side // 6, (2,)).tolist()
        return cls(((0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)))

    def of(self, batch: BoxBatch) -> BoxBatch:
        images, known = torch.empty_like(batch.images), torch.empty_like(batch.known)
        axis = torch.arange(images.shape[-1], device=images.device)
        classes = []
        for turn, (left, top, right, bottom) in enumerate(self.quarters):
            bounds = batch.boxes.new_tensor([left, top, right, bottom])
            seen = batch.boxes.clamp(bounds[:2].repeat(2), bounds[2:].repeat(2))
            visible = (seen[..., 2:] - seen[..., :2]).prod(-1) / (batch.boxes[..., 2:] - batch.boxes[..., :2]).prod(-1)
            classes.append(batch.classes.where(visible >= MOSAIC_VISIBLE, -1).roll(turn, 0))
            # What is left of a cut object is neither an example nor background.
            across, down = ((axis >= seen[..., n, None]) & (axis < seen[..., n + 2, None]) for n in (0, 1))
            cut = ((batch.classes >= 0) & (visible < MOSAIC_VISIBLE))[..., None]
            sure = batch.known & ((down & cut).float().mT @ across.float() == 0)
            images[..., top:bottom, left:right] = batch.images[..., top:bottom, left:right].roll(turn, 0)
            known[..., top:bottom, left:right] = sure[..., top:bottom, left:right].roll(turn, 0)
        boxes, trust, angles = (
            torch.cat([field.roll(turn, 0) for turn in range(4)], 1)
            for field in (batch.boxes, batch.trust, batch.angles)
        )
        return replace(
            batch, images=images, known=known, boxes=boxes, classes=torch.cat(classes, 1), trust=trust, angles=angles
        )
