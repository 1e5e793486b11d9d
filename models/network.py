"""What every architecture provides, and how one is built from a card."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from ..jobs import ModelError
from . import card as model_file
from .card import Card
from .catalogue import ARCHITECTURES


@dataclass(frozen=True)
class Tensors:
    def to(self, device: torch.device) -> Self:
        return type(self)(*(tensor.to(device) for tensor in vars(self).values()))


@dataclass(frozen=True)
class Batch(Tensors):
    """N crops. Positions are in the crops' pixels."""

    #: (N, bands, rows, columns), where 0 to 1 is each band's usual range.
    images: Tensor


@dataclass(frozen=True)
class BoxBatch(Batch):
    """Each crop has up to M objects."""

    #: (N, rows, columns): true where ground without an object is sure to be background.
    known: Tensor
    #: (N, M, 4)
    boxes: Tensor
    #: (N, M), with -1 for padding.
    classes: Tensor
    #: (N, M), 0 to 1: how exact each box is. Turning a crop by an odd angle leaves only an estimate.
    trust: Tensor
    #: (N, M): the radians by which an oriented box is turned about its centre, clockwise as the image is seen.
    angles: Tensor


@dataclass(frozen=True)
class MaskBatch(Batch):
    #: (N, rows, columns): the index of a class, then of a kind of background, or -1 where unknown.
    classes: Tensor
    #: (N, rows, columns): true on the outline of a drawn object.
    outlines: Tensor


@dataclass(frozen=True)
class Losses:
    terms: dict[str, Tensor]
    #: (N, rows, columns) at any stride: how wrong the network is at each place, so that the sampler can return there.
    difficulty: Tensor | None = None


class Network(nn.Module):
    """`forward` decodes, and its scores run from 0 to 1.

    A detector gives boxes (N, K, 4) in input pixels and scores (N, K, classes), and learns from a `BoxBatch`.
    Oriented boxes have their angle as a fifth number.
    A segmenter gives scores (N, classes, rows, columns), then those of outlines if it has them, from a `MaskBatch`.
    """

    #: The last layers. Each has one or more groups of channels: `leading_outputs` of no class, then each class's.
    output: nn.Module
    leading_outputs = 0
    learns_from: type[Batch]
    #: The pretrained part, if there is one.
    backbone: nn.Module

    learning_rate, warm_up_steps = 1e-3, 20
    max_gradient_norm, weight_decay = 5.0, 0.05
    #: The backbone's share of the learning rate.
    backbone_rate = 1.0
    #: Depthwise convolutions train faster in float32 on a CPU, even on one that has bf16.
    gains_from_cpu_bf16 = False

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__()
        #: How many follow the leading ones.
        self.outputs = len(card.classes)

    def losses(self, batch: Any) -> Losses:
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For an optimiser, each with its `share` of the learning rate."""
        named = [(name, value) for name, value in self.named_parameters() if value.requires_grad]
        return [
            {"params": [value for name, value in named if name.startswith("backbone.") == pretrained], "share": share}
            for pretrained, share in ((False, 1), (True, self.backbone_rate))
        ]

    def fit_to(self, sides: Tensor) -> str | None:
        """Prepare a new detector for objects of these `sides` (N, 2), in pixels, and say what was chosen."""
        return None

    def inherit(self, other: Network, classes: Mapping[int, int]) -> None:
        """Continue from `other`. `classes` maps each output here that it has too to its index there."""
        lead = self.leading_outputs
        mine, theirs = ([*range(lead), *(lead + n for n in side)] for side in (classes.keys(), classes.values()))
        state = other.state_dict()
        prefix = next(name for name, module in self.named_modules() if module is self.output)
        for name, value in self.output.state_dict(prefix=f"{prefix}.").items():
            if value.dim():
                groups = len(value) // (lead + self.outputs)
                rows = value.clone().reshape(groups, lead + self.outputs, -1)
                rows[:, mine] = state[name].reshape(groups, lead + other.outputs, -1)[:, theirs]
                state[name] = rows.reshape(value.shape)
        self.load_state_dict(state)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def corners(centres: Tensor, sides: Tensor) -> Tensor:
    """Boxes (..., 4)."""
    return torch.cat([centres - sides / 2, centres + sides / 2], -1)


def build(card: Card, pretrained: Mapping[str, Tensor] | None = None) -> Network:
    if card.architecture not in ARCHITECTURES:
        raise ModelError(f"This Orthoscout doesn't know the architecture '{card.architecture}'. Update the plugin.")
    module, _, name = ARCHITECTURES[card.architecture].network.rpartition(".")
    network = getattr(import_module(f".{module}", __package__), name)(card, pretrained)
    return network.to(memory_format=torch.channels_last)


def load(path: str | Path, card: Card) -> Network:
    network = build(card)
    try:
        network.load_state_dict(safetensors.torch.load(model_file.member(path, model_file.WEIGHTS)))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise model_file.damaged(path, f"its weights don't fit a {card.architecture} network") from error
    return network


def weights(network: Network) -> bytes:
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in network.state_dict().items()})
