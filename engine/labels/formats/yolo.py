"""YOLO's text files: boxes, oriented boxes and outlines, as fractions of the image."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely
lazy import yaml

from ....jobs import LabelError, field_text
from .folder import Folder
from .sample import Label, Sample, at, box, numbers, ring, text_of, written

NAME = "YOLO"
LINE = re.compile(r"\s*(#.*\s+)*\d+(\.0*)?([ \t]+[-+.,\deE]+){4,}[ \t]*(\n|$)")
NAME_LISTS = {"classes.txt", "obj.names", "classes.names", "labels.txt"}
#: How far outside the image a coordinate may lie before the file is taken to be in pixels.
OVERHANG = 0.6


def claim(folder: Folder) -> list[Path]:
    return [file for file in folder.text_files(LINE.match) if file.name.lower() not in NAME_LISTS]


def read(files: list[Path], folder: Folder) -> list[Sample]:
    settings, source = _settings(folder)
    names = settings.get("names") or {}
    names = {
        str(key): field_text(name) for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }
    samples = []
    for file in files:
        sample = folder.sample(file, file.stem)
        sample.space, sample.class_order = "fractions", [name for name in names.values() if name]
        for number, line in enumerate(text_of(file).split("\n"), 1):
            if cells := line.partition("#")[0].split():
                with at(file, f"line {number}"):
                    code = field_text(float(cells[0])) or ""
                    if not code.isdecimal() or (names and code not in names):
                        raise ValueError(
                            f"{cells[0]} isn't the number of a class{f' in {source.name}' if source else ''}"
                        )
                    shape = _shape(cells[1:5] if "kpt_shape" in settings else cells[1:])
                    sample.labels.append(Label(shape, names.get(code, code)))
        samples.append(sample)
    samples = folder.with_negatives(samples)
    for split in ("test", "val", "train"):
        if source and settings.get(split):
            _declare(split, settings[split], source, samples)
    return samples


def _shape(cells: list[str]) -> shapely.Polygon:
    # An odd number at the end is a confidence.
    cells = cells[:-1] if len(cells) > 4 and len(cells) % 2 else cells
    values = numbers(cells)
    if np.abs(values - 0.5).max(initial=0) > 0.5 + OVERHANG:
        raise ValueError("its coordinates should be fractions of the image, from 0 to 1")
    if len(cells) == 4:
        return box([*values[:2] - values[2:4] / 2, *values[:2] + values[2:4] / 2])
    return ring(cells)


def _settings(folder: Folder) -> tuple[dict[str, Any], Path | None]:
    """The data set's YAML file, or its list of names, which may lie above the labels."""
    above = [file for parent in list(folder.root.parents)[:2] for file in sorted(parent.glob("data*.y*ml"))]
    found = {}
    for file in (
        folder.label_files(".yaml", ".yml") or [one for one in folder.files if one.suffix in {".yaml", ".yml"}] or above
    ):
        try:
            content = yaml.safe_load(text_of(file))
        except yaml.YAMLError as error:
            raise LabelError(f"{file.name} isn't valid YAML: {' '.join(str(error).split())}") from error
        if isinstance(content, dict) and isinstance(content.get("names"), list | dict):
            found[file] = content
    if len({str(content["names"]) for content in found.values()}) > 1:
        raise LabelError(f"{' and '.join(file.name for file in found)} name different classes. Give one as DATASET.")
    for file, content in found.items():
        return content, file
    for file in folder.files:
        if file.name.lower() in NAME_LISTS:
            return {"names": text_of(file).strip().split("\n")}, file
    return {}, None


def _declare(split: str, entries: Any, source: Path, samples: Sequence[Sample]) -> None:
    """The paths are often another machine's, so only their ends are compared."""
    for entry in entries if isinstance(entries, list) else [entries]:
        parts = tuple(part for part in PureWindowsPath(str(entry)).parts if part != "..")
        listed = source.parent / (parts or [""])[-1]
        if listed.suffix == ".txt" and listed.is_file():
            images = {PureWindowsPath(line.strip()).name for line in text_of(listed).split("\n")}
            chosen = [sample for sample in samples if sample.image.name in images]
        else:
            chosen = [
                sample for sample in samples if parts and sample.image.parent.parts[-len(parts[-2:]) :] == parts[-2:]
            ]
        for sample in chosen:
            sample.split = split


def image_path(split: str, name: str) -> str:
    return f"images/{split}/{name}"


def as_box(shape: shapely.Geometry) -> np.ndarray:
    low, high = np.reshape(shape.bounds, (2, 2))
    return np.array([(low + high) / 2, high - low])


def as_outline(shape: shapely.Geometry) -> np.ndarray:
    """The format has one ring for an object, so several parts are joined by lines of no width."""
    rings = [shapely.get_coordinates(part.exterior) for part in shapely.get_parts(shape)]
    return np.vstack([*rings, *(points[:1] for points in rings[-2::-1])])[:-1]


def write(
    points: Callable[[shapely.Geometry], np.ndarray], samples: Sequence[Sample], names: Sequence[str], root: Path
) -> None:
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
    for sample in samples:
        rows = [
            [str(names.index(label.name or "")), *written((points(label.shape) / sample.size).clip(0, 1), 7)]
            for label in sample.labels
        ]
        target = root / "labels" / str(sample.split) / f"{sample.image.stem}.txt"
        target.parent.mkdir(exist_ok=True)
        target.write_text("".join(" ".join(row) + "\n" for row in rows))
    splits = {split: f"images/{split}" for split in ("train", "val", "test") if (root / "images" / split).exists()}
    content = yaml.safe_dump({**splits, "names": dict(enumerate(names))}, allow_unicode=True, sort_keys=False)
    (root / "data.yaml").write_text(content, encoding="utf-8")
