"""CSV files with the columns of Airbus, DeepForest or TensorFlow."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import shapely

from ....jobs import CLASS_FIELDS, SCORE_NAMES, UNNAMED_CLASS, LabelError, class_hint, from_csv_text
from . import sheets
from .folder import Folder
from .sample import Label, Sample, at, box, numbers, ring, split_in
from .sheets import EDGES

NAME = "CSV"
IMAGE, CLASS = ("image_id", "image_path", "filename", "file_name", "image"), CLASS_FIELDS
SHAPES = (EDGES, ("geometry",), ("x", "y"))
NUMBER = re.compile(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?")
PAIRS = re.compile(rf"(?:[\s,()\[\]]++|(?>{NUMBER.pattern}))++")


def claim(folder: Folder) -> list[Path]:
    return [file for file in folder.label_files(".csv", ".tsv") if sheets.header(folder.head(file), _names_labels)]


def read(files: list[Path], folder: Folder) -> list[Sample]:
    samples: dict[Path, Sample] = {}
    for file in files:
        by_name: dict[str, Sample] = {}
        rows = sheets.rows(file, _names_labels)
        columns = rows[0][1] if rows else {}
        if "x" in columns and not {*EDGES, "geometry"} & columns.keys() and {"w", "width"} & columns.keys():
            raise LabelError(
                f"{file.name} has x, y and a width, which may be boxes by corner or by centre. Give {', '.join(EDGES)}."
            )
        others = columns.keys() - {*IMAGE, *EDGES, "geometry", "x", "y", "width", "height"}
        hint = class_hint({name: {row[name] for _, row in rows} for name in others})
        if hint and not (folder.class_field or columns.keys() & CLASS):
            folder.monitor.warn(hint)
        for line, row in rows:
            with at(file, f"line {line}"):
                if not (name := next(row[column] for column in IMAGE if column in row)):
                    raise ValueError("it names no image")
                if name not in by_name:
                    by_name[name] = sample = folder.sample(file, name)
                    if samples.setdefault(sample.image, sample) is not sample and len(files) > 1:
                        raise LabelError(f"{name} is in {file.name} and in another label file. Give one as DATASET.")
                    by_name[name] = samples[sample.image]
                sample = by_name[name]
                sample.split = split_in(row.get("split", "")) or sample.split
                if "xmin" in row and row.get("width") and row.get("height") and not _is_box_size(row):
                    width, height = numbers([row["width"], row["height"]])
                    sample.size = width, height
                score = next((float(numbers([row[name]])[0]) for name in SCORE_NAMES if row.get(name)), None)
                sample.labels += [replace(label, score=score) for label in _labels(row, folder.class_field)]
    return folder.with_negatives(samples.values())


def _names_labels(names: Collection[str]) -> bool:
    return bool({*IMAGE} & {*names}) and any({*columns} <= {*names} for columns in SHAPES)


def _is_box_size(row: Mapping[str, str]) -> bool:
    """TensorFlow's width is the image's, and others give the box's."""
    return bool(row["xmin"]) and abs(numbers([row["xmax"], row["xmin"], row["width"]]) @ (1, -1, -1)) <= 1


def _labels(row: Mapping[str, str], class_field: str | None) -> list[Label]:
    columns = next(columns for columns in SHAPES if {*columns} <= row.keys())
    cells = [row[column] for column in columns]
    chosen = sheets.column(class_field) if class_field else next((column for column in CLASS if column in row), None)
    name = from_csv_text(row[chosen]) or None if chosen else UNNAMED_CLASS
    if not any(cells) and not (chosen and name):
        return []
    if columns == EDGES:
        # DeepForest marks an empty image with a box of zeros.
        return [Label(box(cells), name)] if numbers(cells).any() else []
    if len(columns) == 2:
        return [Label(shapely.Point(numbers(cells)), name)]
    if PAIRS.fullmatch(cells[0]):
        return [Label(ring(NUMBER.findall(cells[0])), name)]
    if (shape := shapely.from_wkt(cells[0], on_invalid="ignore")) is None:
        raise ValueError(f"'{cells[0]:.60}' is neither WKT nor a ring such as [(0, 0), (9, 0), (9, 9), (0, 0)]")
    return [Label(shape, name)]
