"""The Hugging Face hub's Parquet layout, which holds each image's bytes beside its objects."""

import json
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

lazy import pyarrow
lazy import pyarrow.parquet

from ....jobs import RASTER_FILE, LabelError, field_text
from ...outputs import safe_name
from .coco import sized_box
from .folder import Folder
from .sample import Label, Sample, at

NAME = "Parquet"
CLASS = ("category", "label", "category_id", "class")
ROWS_AT_ONCE = 32


def claim(folder: Folder) -> list[Path]:
    return folder.label_files(".parquet")


def read(files: list[Path], folder: Folder) -> list[Sample]:
    """The images are unpacked into the job's scratch folder, a few at a time."""
    samples = []
    for file in files:
        unpacked = folder.monitor.scratch()
        for number, row, names in _rows(file):
            folder.monitor.check()
            with at(file, f"row {number}"):
                image, objects = row["image"], row["objects"] or []
                name = safe_name(PureWindowsPath(image.get("path") or f"{file.stem}-{number}").name)
                if image.get("bytes"):
                    path = unpacked / str(number) / (name if RASTER_FILE.search(name) else f"{name}.img")
                    path.parent.mkdir()
                    path.write_bytes(image["bytes"])
                    sample = Sample(path, split=folder.split_of(file))
                else:
                    sample = folder.sample(file, image["path"])
                if isinstance(objects, dict):
                    columns = {key: values for key, values in objects.items() if key in {"bbox", *CLASS}}
                    objects = [
                        dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)
                    ]
                for item in objects:
                    code = item[next((key for key in CLASS if key in item), CLASS[0])]
                    known = names and isinstance(code, int) and code >= 0
                    sample.labels.append(Label(sized_box(item["bbox"]), field_text(names[code] if known else code)))
            samples.append(sample)
    return samples


def _rows(file: Path) -> Iterator[tuple[int, dict[str, Any], list[str]]]:
    try:
        with pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as table:
            with at(file):
                features = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
                names = _names(features.get("info", {}).get("features", {}).get("objects"))
            rows = (row for batch in table.iter_batches(ROWS_AT_ONCE) for row in batch.to_pylist())
            yield from ((number, row, names) for number, row in enumerate(rows, 1))
    except (OSError, pyarrow.ArrowException) as error:
        raise LabelError(f"{file.name} can't be read as Parquet ({error}). Download it again.") from error


def _names(feature: Any) -> list[str]:
    """The class names, wherever this version of the hub's library nested them."""
    if isinstance(feature, dict) and isinstance(feature.get("names"), list):
        return feature["names"]
    if isinstance(feature, dict):
        feature = [feature.get(key) for key in (*CLASS, "feature")]
    return next(filter(None, map(_names, feature)), []) if isinstance(feature, list) else []
