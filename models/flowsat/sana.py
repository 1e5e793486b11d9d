"""The large model's files: Sana's folder, and the released FlowSat checkpoint."""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from torch import Tensor

from ...jobs import ModelError
from .. import pretrained
from ..card import Card, Shape
from .network import FlowSat

RENAMED = "time_embed.linear.linear.", "time_embed.linear."


def shape(sana: Path) -> Shape:
    file = sana / "transformer" / "config.json"
    try:
        config = json.loads(file.read_bytes())
        return Shape(**{item.name: config[item.name] for item in fields(Shape)})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{file} can't be read ({error}). Fetch Sana's folder again.") from error


def base(card: Card, sana: Path) -> FlowSat:
    """Sana itself, with a new metadata encoder that has no effect yet."""
    network = FlowSat(card, None)
    state = pretrained.read(sana / "transformer" / "diffusion_pytorch_model.safetensors")
    pretrained.fill(network.transformer, state, "Sana")
    return network


def released(checkpoint: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The released weights under our names. Their first metadata embedding was never used."""
    return {
        name.replace(*RENAMED): value for name, value in checkpoint.items() if not name.startswith("metadata_embed.")
    }
