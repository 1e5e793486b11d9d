"""Output files, which appear whole or not at all."""

import datetime
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from ..jobs import OutputError
from ..models import card as model_file

FAST_TIFF = {"compress": "deflate", "zlevel": 1, "bigtiff": "if_safer", "num_threads": "all_cpus"}


def check(paths: Iterable[str | None], overwrite: bool, inputs: Iterable[str | None]) -> None:
    """Refuse targets that can't or mustn't be written, before any work is done."""
    targets = [Path(path) for path in paths if path]
    taken = {Path(source).resolve() for source in inputs if source and targets}
    for target in targets:
        _check_one(target, overwrite, taken)
        taken.add(target.resolve())


def _check_one(target: Path, overwrite: bool, taken: set[Path]) -> None:
    if target.resolve() in taken:
        raise OutputError(f"{target} is also an input or another output of this job. Choose another file.")
    if target.is_dir():
        raise OutputError(f"{target} is a folder. Give the name of a file.")
    if target.exists() and not overwrite:
        raise OutputError(f"{target} already exists. Choose another name, or allow it to be overwritten (--overwrite).")
    with whole(target):
        pass


@contextmanager
def whole(target: Path) -> Iterator[Path]:
    """A path to write in place of `target`. On success that file, and any sidecars, move into place."""
    with plain_errors(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".orthoscout-", dir=target.parent) as folder:
            yield Path(folder, target.name)
            for written in Path(folder).iterdir():
                written.replace(target.with_name(written.name))


@contextmanager
def plain_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Can't write {target}: {error.strerror or error}. Free some space, or choose another folder."
        ) from error


def write_text(target: Path, text: str) -> None:
    with whole(target) as path:
        path.write_text(text, encoding="utf-8")


def write_model(target: Path, card: model_file.Card, members: Mapping[str, bytes]) -> None:
    created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    with whole(target) as path:
        model_file.write(path, replace(card, created=created), members)


def safe_name(name: str) -> str:
    """A stranger's text as the name of a file, which can lead to no other folder."""
    return re.sub(r"[^\w.-]+", "_", name)[-120:].strip(".") or "image"


def check_geotiff(target: Path) -> None:
    if target.suffix.lower() not in {".tif", ".tiff"}:
        raise OutputError(f"{target.name} would be a GeoTIFF, so end its name in .tif.")


@contextmanager
def whole_geotiff(target: Path) -> Iterator[Path]:
    check_geotiff(target)
    with whole(target) as path:
        try:
            yield path
        except (RasterioError, CPLE_BaseError) as error:
            raise OutputError(
                f"Can't write {target}: {error.__cause__ or error}. Check that the disk has room."
            ) from error
        # The overviews and statistics of an earlier file would be shown for this one.
        for suffix in (".ovr", ".aux.xml", ".msk"):
            target.with_name(target.name + suffix).unlink(missing_ok=True)
