"""CSV files with the columns of Airbus, DeepForest or TensorFlow."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path

import shapely

from ....jobs import UNNAMED_CLASS, LabelError, from_csv_text
from .folder import Folder
from .sample import Label, Sample, at, box, numbers, ring, split_in, text_of

NAME = "CSV"
IMAGE, CLASS = ("image_id", "image_path", "filename", "file_name", "image"), ("class", "label", "category")
EDGES = ("xmin", "ymin", "xmax", "ymax")
SHAPES = (EDGES, ("geometry",), ("x", "y"))
NUMBER = re.compile(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?")
PAIRS = re.compile(rf"(?:[\s,()\[\]]++|(?>{NUMBER.pattern}))++")


def claim(folder: Folder) -> list[Path]:
    return [file for file in folder.label_files(".csv", ".tsv") if _header(folder.head(file))]


def read(files: list[Path], folder: Folder) -> list[Sample]:
    samples: dict[Path, Sample] = {}
    for file in files:
        by_name: dict[str, Sample] = {}
        for line, row in _rows(file):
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
                sample.labels += _labels(row, folder.class_field)
    return folder.with_negatives(samples.values())


def _header(text: str) -> tuple[str, int, list[str]] | None:
    """The delimiter, line number and column names of the first line that names an image and a shape."""
    for number, line in enumerate(text[:10_000].split("\n")[:20], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [re.sub(r"[\s-]+", "_", cell.strip().casefold()) for cell in cells]
            names = [name.replace("_", "") if name.replace("_", "") in EDGES else name for name in names]
            if {*IMAGE} & {*names} and any({*columns} <= {*names} for columns in SHAPES):
                return delimiter, number, names
    return None


def _rows(file: Path) -> list[tuple[int, dict[str, str]]]:
    text = text_of(file)
    delimiter, header_line, names = _header(text) or (",", 0, [])
    lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for cells in lines:
            if lines.line_num > header_line and "".join(cells).strip():
                if "".join(cells[len(names) :]).strip():
                    raise csv.Error("it has more cells than the header")
                rows.append(
                    (lines.line_num, dict(zip(names, [*map(str.strip, cells), *[""] * len(names)], strict=False)))
                )
    except csv.Error as error:
        with at(file, f"line {lines.line_num}"):
            raise ValueError(str(error)) from error
    return rows


def _labels(row: Mapping[str, str], class_field: str | None) -> list[Label]:
    columns = next(columns for columns in SHAPES if {*columns} <= row.keys())
    cells = [row[column] for column in columns]
    chosen = class_field.casefold() if class_field else next((column for column in CLASS if column in row), None)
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
