"""Pretrained weights: from a file that the user gave or put in place, the hub's cache, or the hub."""

from collections.abc import Callable, Mapping
from pathlib import Path
from pickle import UnpicklingError  # nosec B403

import safetensors.torch
import torch
from torch import Tensor, nn
lazy import httpx2
lazy import huggingface_hub

from ..jobs import ModelError
from .catalogue import Weights


def find(weights: Weights, folder: Path, on_download: Callable[[str], None], remedy: str = "") -> Path:
    """The network is used only when neither `folder` nor the cache has the file."""
    local = folder / f"{weights.repository.rpartition('/')[2]}{Path(weights.filename).suffix}"
    if local.exists():
        return local
    cached = huggingface_hub.try_to_load_from_cache(weights.repository, weights.filename, revision=weights.revision)
    if isinstance(cached, str):
        return Path(cached)
    on_download(f"Downloading the pretrained weights {weights.repository}. This happens once.")
    try:
        return Path(huggingface_hub.hf_hub_download(weights.repository, weights.filename, revision=weights.revision))
    except (OSError, httpx2.HTTPError) as error:
        url = huggingface_hub.hf_hub_url(weights.repository, weights.filename, revision=weights.revision)
        raise ModelError(
            f"The pretrained weights {weights.repository} are missing and can't be downloaded. "
            f"Check the connection, or fetch {url} elsewhere and save it as {local}.{remedy}"
        ) from error


def read(path: Path) -> dict[str, Tensor]:
    """From safetensors, or from a torch file that holds nothing but tensors."""
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        state = torch.load(path, "cpu", weights_only=True)
    except FileNotFoundError as error:
        raise ModelError(f"There is no file of weights at {path}.") from error
    except (safetensors.SafetensorError, UnpicklingError, OSError, RuntimeError, EOFError, LookupError) as error:
        raise ModelError(
            f"The pretrained weights in {path} are damaged, or hold more than tensors. Fetch that file again."
        ) from error
    if not (isinstance(state, dict) and state and all(isinstance(value, Tensor) for value in state.values())):
        raise ModelError(f"{path} should hold only named tensors, as a state dict does.")
    return {str(name): value for name, value in state.items()}


def fill(module: nn.Module, state: Mapping[str, Tensor], backbone: str) -> None:
    """Load every weight of `module`, which may be on the meta device, or say which don't fit."""
    own = module.state_dict()
    # Older files lack BatchNorm's counter, which no result depends on.
    state = {name: torch.tensor(0) for name in own if name.endswith("num_batches_tracked")} | dict(state)
    faults = {
        "missing": own.keys() - state.keys(),
        "extra": state.keys() - own.keys(),
        "of another shape": {name for name in own.keys() & state.keys() if own[name].shape != state[name].shape},
    }
    if any(faults.values()):
        listed = (
            f"{len(names)} {fault} ({', '.join(sorted(names)[:4])}{', ...' * (len(names) > 4)})"
            for fault, names in faults.items()
            if names
        )
        raise ModelError(f"The pretrained weights don't fit {backbone}. Keys: {'; '.join(listed)}.")
    module.load_state_dict({name: value.to(own[name].dtype) for name, value in state.items()}, assign=True)
