"""Every architecture that can be trained, by name. Standard library only."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Weights:
    """Pretrained weights on the Hugging Face hub, pinned to one commit."""

    repository: str
    revision: str
    filename: str = "model.safetensors"


@dataclass(frozen=True)
class Architecture:
    name: str
    task: str
    #: The `network.Network` subclass, as "module.Class" within this package.
    network: str
    weights: Weights | None = None


RESNET18 = Weights("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")

DEFAULT_DETECTOR = "scout"
ARCHITECTURES = {entry.name: entry for entry in (Architecture("scout", "detect", "scout.Scout", RESNET18),)}


def names(task: str) -> tuple[str, ...]:
    return tuple(name for name, entry in ARCHITECTURES.items() if entry.task == task)
