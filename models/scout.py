"""The default detector: the first half of a pretrained ResNet-18 under a light anchor-free head.

It has one output map, at stride 8, for objects of about 16 to 128 px. Other sizes are met by resampling the imagery.
"""

from collections.abc import Mapping, Sequence

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from ..jobs import ModelError
from .card import Card
from .network import Batch, Losses, Network

STRIDE_PX = 8
WIDTH = 64
RGB = ("red", "green", "blue")
IMAGENET_MEAN, IMAGENET_DEVIATION = 0.45, 0.225
#: The width of the bell on each object, as a share of its sides.
SPREAD = 0.15


class Scout(Network):
    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        with torch.device("meta" if pretrained else "cpu"):
            resnet = timm.create_model("resnet18")
        if pretrained:
            try:
                resnet.load_state_dict(pretrained, assign=True)
            except RuntimeError as error:
                raise ModelError(f"The pretrained weights aren't ResNet-18's: {error}") from error
        resnet.conv1 = _for_bands(resnet.conv1, card.roles)
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.maxpool, resnet.act1, resnet.layer1)
        if sorted(card.roles) == sorted(RGB) or len(card.roles) == 1:
            # These layers cost the most and have the least to learn, unless there are bands that they never saw.
            _fold_batch_norms(self.stem)
            self.stem.requires_grad_(False)
        self.fine, self.coarse = resnet.layer2, resnet.layer3[:1]
        self.from_fine, self.from_coarse = _unit(128, WIDTH, 1), _unit(256, WIDTH, 1)
        self.head = nn.Sequential(_unit(WIDTH, WIDTH, 3), _unit(WIDTH, WIDTH, 3))
        self.output = nn.Conv2d(WIDTH, 4 + len(card.classes), 1)
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias = nn.Parameter(torch.tensor([0.0] * 4 + [-4.0] * len(card.classes)))

    def _maps(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's box (N, 4, h, w) and class logits (N, C, h, w), and the cells' centres (2, h, w)."""
        fine = self.fine(self.stem((image - IMAGENET_MEAN) / IMAGENET_DEVIATION))
        merged = self.from_fine(fine) + F.interpolate(self.from_coarse(self.coarse(fine)), scale_factor=2.0)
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

    def losses(self, batch: Batch) -> Losses:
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
        terms = {
            "class": 2 * errors.sum() / height.sum().clamp(min=4),
            "box": 2 * (misfit * weight).sum() / weight.sum().clamp(min=1),
        }
        return Losses(terms, errors.detach().unflatten(1, shape))

    def inherit(self, other: Network, classes: Mapping[int, int]) -> None:
        state = other.state_dict()
        mine, theirs = ([*range(4), *(4 + index for index in side)] for side in (classes.keys(), classes.values()))
        for name, value in self.output.state_dict(prefix="output.").items():
            value[mine] = state[name][theirs]
            state[name] = value
        self.load_state_dict(state)


def _assign(batch: Batch, cells: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell (N, K): how close it is to an object's centre, from 0 to 1, and that object's index."""
    centres = (batch.boxes[..., :2] + batch.boxes[..., 2:]) / 2
    spread = ((batch.boxes[..., 2:] - batch.boxes[..., :2]) * SPREAD).clamp(min=STRIDE_PX / 2)
    bells = (-0.5 * ((cells - centres[:, :, None]) / spread[:, :, None]).square().sum(-1)).exp()
    bells = bells / bells.amax(2, keepdim=True).clamp(min=0.3) * (batch.classes >= 0)[..., None]
    closeness, owner = bells.max(1)
    return closeness, owner


def _unit(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _for_bands(first: nn.Conv2d, roles: Sequence[str]) -> nn.Conv2d:
    """An RGB convolution for any bands. Colours keep their filters, and other bands start as faint brightness."""
    weight = first.weight.detach()
    grey = weight.sum(1)
    if set(RGB).issubset(roles):
        filters = [weight[:, RGB.index(role)] if role in RGB else 0.1 * grey / len(roles) for role in roles]
    elif len(roles) < len(RGB):
        filters = [grey / len(roles)] * len(roles)
    else:
        filters = [weight[:, index % 3] / len(roles[index % 3 :: 3]) for index in range(len(roles))]
    first.weight, first.in_channels = nn.Parameter(torch.stack(filters, 1)), len(roles)
    return first


def _fold_batch_norms(module: nn.Module) -> None:
    children = list(module.named_children())
    for (name, child), (next_name, following) in zip(children, children[1:], strict=False):
        if isinstance(child, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
            setattr(module, name, nn.utils.fuse_conv_bn_eval(child.eval(), following.eval()))
            setattr(module, next_name, nn.Identity())
    for _, child in children:
        _fold_batch_norms(child)
