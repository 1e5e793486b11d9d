"""Pretrained weights: from a file that the user put in place, the hub's cache, or the hub."""

from collections.abc import Callable
from pathlib import Path

import safetensors.torch
from torch import Tensor
lazy import httpx2
lazy import huggingface_hub

from ..jobs import ModelError
from .catalogue import Weights


def load(weights: Weights, folder: Path, on_download: Callable[[str], None]) -> dict[str, Tensor]:
    """The network is used only when neither `folder` nor the cache has the file."""
    local = folder / f"{weights.repository.rpartition('/')[2]}.safetensors"
    path = local if local.exists() else _from_hub(weights, local, on_download)
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise ModelError(f"The pretrained weights in {path} are damaged. Delete that file, and try again.") from error


def _from_hub(weights: Weights, local: Path, on_download: Callable[[str], None]) -> str:
    cached = huggingface_hub.try_to_load_from_cache(weights.repository, weights.filename, revision=weights.revision)
    if isinstance(cached, str):
        return cached
    on_download(f"Downloading the pretrained weights {weights.repository}. This happens once.")
    try:
        return huggingface_hub.hf_hub_download(weights.repository, weights.filename, revision=weights.revision)
    except (OSError, httpx2.HTTPError) as error:
        url = huggingface_hub.hf_hub_url(weights.repository, weights.filename, revision=weights.revision)
        raise ModelError(
            f"The pretrained weights {weights.repository} are missing and can't be downloaded. "
            f"Check the connection, or fetch {url} elsewhere and save it as {local}."
        ) from error
