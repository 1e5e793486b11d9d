"""The pretrained backbone of the default networks: MobileNetV3 down to stride 16, for any bands."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn

from . import pretrained as weights

RGB = ("red", "green", "blue")
IMAGENET_MEAN, IMAGENET_DEVIATION = 0.45, 0.225


class Backbone(nn.Module):
    #: Of the maps at strides 2, 4, 8 and 16.
    CHANNELS = (16, 24, 40, 112)

    def __init__(self, roles: Sequence[str], pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__()
        with torch.device("meta" if pretrained else "cpu"):
            source: Any = timm.create_model("mobilenetv3_large_100")
        if pretrained:
            weights.fill(source, pretrained, "mobilenetv3")
        for stage in source.blocks[1:5]:
            for block in stage:
                _fix_gate(block)
        first = nn.Sequential(for_bands(source.conv_stem, roles), source.bn1, source.blocks[0])
        # Standardising inside the first layer spares a pass over every pixel.
        weight = source.conv_stem.weight.data.div_(IMAGENET_DEVIATION)
        source.bn1.running_mean += IMAGENET_MEAN * weight.sum((1, 2, 3))
        self.stages = nn.ModuleList([first, source.blocks[1], source.blocks[2], source.blocks[3:5]])
        if sorted(roles) == sorted(RGB) or len(roles) == 1:
            # These layers cost the most and have the least to learn, unless there are bands that they never saw.
            fold_batch_norms(self.stages[:2])
            self.stages[:2].requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [image]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def unit(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def fold_batch_norms(module: nn.Module) -> None:
    """Merge each BatchNorm into the convolution before it. timm's hold their activation too, which stays."""
    children = list(module.named_children())
    for (name, child), (next_name, following) in pairwise(children):
        if isinstance(child, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
            setattr(module, name, nn.utils.fuse_conv_bn_eval(child.eval(), following.eval()))
            setattr(module, next_name, getattr(following, "act", nn.Identity()))
    for _, child in children:
        fold_batch_norms(child)


@torch.no_grad()
def _fix_gate(block: Any) -> None:
    """Replace squeeze-and-excitation by its usual value, since it would make each result depend on the whole window."""
    if isinstance(block.se, nn.Identity):
        return
    norm = block.bn2
    quantiles = torch.special.ndtri((torch.arange(32) + 0.5) / 32)
    usual = norm.act(norm.bias[:, None] + norm.weight[:, None] * quantiles).mean(1)[None, :, None, None]
    block.conv_pwl.weight *= block.se.gate(block.se.conv_expand(block.se.act1(block.se.conv_reduce(usual))))
    block.se = nn.Identity()


def for_bands(first: nn.Conv2d, roles: Sequence[str]) -> nn.Conv2d:
    """An RGB convolution for any bands. Colours keep their filters, and other bands start as faint brightness."""
    weight = first.weight.detach()
    grey = weight.sum(1)
    if set(RGB).issubset(roles):
        filters = [
            weight[:, RGB.index(role)] / roles.count(role) if role in RGB else 0.1 * grey / len(roles) for role in roles
        ]
    elif len(roles) < len(RGB):
        filters = [grey / len(roles)] * len(roles)
    else:
        filters = [weight[:, index % 3] / len(roles[index % 3 :: 3]) for index in range(len(roles))]
    first.weight, first.in_channels = nn.Parameter(torch.stack(filters, 1)), len(roles)
    return first
