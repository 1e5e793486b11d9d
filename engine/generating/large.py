"""Finding the large model's files, with the checks that come before any download."""

from contextlib import suppress
from pathlib import Path

import psutil
lazy import httpx2
lazy import huggingface_hub

from ... import jobs
from ...jobs import EngineError, GeneratorJob, ModelError
from ...models import catalogue
from ...models.catalogue import RELEASED_FLOWSAT, RELEASED_NAME, SANA, Weights
from ..monitor import Monitor

TOKENIZER = "tokenizer/tokenizer.json"
SANA_FILES = (
    TOKENIZER,
    "text_encoder/config.json",
    "text_encoder/model.safetensors*",
    "text_encoder/model-*.safetensors",
    *(
        f"{part}/{name}"
        for part in ("vae", "transformer")
        for name in ("config.json", "diffusion_pytorch_model.safetensors")
    ),
)
FILES = {SANA: SANA_FILES, RELEASED_FLOWSAT: (RELEASED_FLOWSAT.filename,)}
DOWNLOAD_BYTES = 9e9
#: The memory needed, as a multiple of the files' size.
TO_GENERATE, TO_TRAIN = 1.2, 3.0


def is_released(model: str) -> bool:
    return model in {RELEASED_NAME, RELEASED_FLOWSAT.repository} or Path(model, RELEASED_FLOWSAT.filename).is_file()


def check(job: GeneratorJob, model: str | None) -> dict[Weights, Path | None]:
    """The folder of each part that `model` needs, or None for one that may be downloaded."""
    if job.sana and not Path(job.sana, TOKENIZER).is_file():
        raise ModelError(f"{job.sana} has no {TOKENIZER}, so it isn't Sana's folder. Choose {SANA.repository}'s.")
    given = [Path(folder) for folder in (job.sana, model) if folder]
    folders = {part: _present(part, given) for part in FILES if part is SANA or (model and is_released(model))}
    files = {file for part, folder in folders.items() if folder for name in FILES[part] for file in folder.glob(name)}
    whole = all(folders.values())
    _check_memory(sum(file.stat().st_size for file in files) if whole else DOWNLOAD_BYTES, isinstance(job, jobs.Train))
    if not (whole or job.accept_licences):
        raise ModelError(
            f"The large model is a download of about {DOWNLOAD_BYTES / 1e9:.0f} GB. {catalogue.SANA_LICENCES} "
            "If you accept those terms, set ACCEPT_LICENCES."
        )
    return folders


def find(job: GeneratorJob, model: str | None, monitor: Monitor) -> tuple[Path, Path | None]:
    """Sana's folder, and the released checkpoint if `model` stands for that."""
    monitor.log(catalogue.SANA_LICENCES)
    found = {part: folder or _download(part, monitor) for part, folder in check(job, model).items()}
    return found[SANA], found[RELEASED_FLOWSAT] / RELEASED_FLOWSAT.filename if RELEASED_FLOWSAT in found else None


def _by_hand(weights: Weights) -> Path:
    return jobs.home() / "weights" / weights.repository.rpartition("/")[2]


def _present(weights: Weights, given: list[Path]) -> Path | None:
    places = [*given, _by_hand(weights)]
    with suppress(OSError):
        places.append(_snapshot(weights, local_files_only=True))
    # The text encoder is one file or several.
    needed = [pattern.replace("model-*", "model*") for pattern in FILES[weights]]
    return next((place for place in places if all(any(place.glob(pattern)) for pattern in needed)), None)


def _snapshot(weights: Weights, local_files_only: bool = False) -> Path:
    return Path(
        huggingface_hub.snapshot_download(
            weights.repository,
            revision=weights.revision,
            allow_patterns=list(FILES[weights]),
            local_files_only=local_files_only,
        )
    )


def _download(weights: Weights, monitor: Monitor) -> Path:
    monitor.log(f"Downloading {weights.repository}. This happens once.")
    try:
        with monitor.off_the_clock():
            return _snapshot(weights)
    except (OSError, httpx2.HTTPError) as error:
        raise ModelError(
            f"{weights.repository} can't be downloaded. Check the connection and the free disk space, "
            f"or fetch it from the Hugging Face hub elsewhere and save it as {_by_hand(weights)}."
        ) from error


def _check_memory(file_bytes: float, training: bool) -> None:
    needed, free = file_bytes * (TO_TRAIN if training else TO_GENERATE), psutil.virtual_memory().available
    if needed > free:
        raise EngineError(
            f"The large model needs about {needed / 1e9:.0f} GB of memory to {'train' if training else 'run'}, and "
            f"{free / 1e9:.0f} GB are free. Close other programs, or use {catalogue.DEFAULT_GENERATOR}."
        )
