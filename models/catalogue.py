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
    #: The only bands that it takes, from imagery that has them all.
    bands: tuple[str, ...] = ()
    #: Whether a segmenter has one output for each class and one for the background, and no more.
    plain: bool = False


MOBILENET = Weights("timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7")

DEFAULT_DETECTOR, DEFAULT_SEGMENTER = "scout", "mapper"
ARCHITECTURES = {
    entry.name: entry
    for entry in (
        Architecture("scout", "detect", "scout.Scout", MOBILENET),
        Architecture("mapper", "segment", "mapper.Mapper", MOBILENET),
        Architecture("unet", "segment", "unet.UNet", bands=("blue", "green", "red", "nir"), plain=True),
    )
}
#: The algorithm that makes the models of each task.
TRAINERS = {"detect": "Train detector", "segment": "Train segmenter"}


def names(task: str) -> tuple[str, ...]:
    return tuple(name for name, entry in ARCHITECTURES.items() if entry.task == task)
