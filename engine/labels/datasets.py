"""A folder of labelled images as rasters and label tables."""

import csv
import io
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath

import numpy as np
import shapely

from ...jobs import LabelError, Raster
from ..imagery.scene import Scene
from .layers import RASTER_FILE, UNNAMED_CLASS
from .table import Table

COLUMNS = {"image_id", "geometry"}
NUMBER = re.compile(r"-?\d*\.?\d+(?:[eE][-+]?\d+)?")
RING = re.compile(rf"(?:POLYGON)?(?:[\s,()\[\]]++|(?>{NUMBER.pattern}))++", re.IGNORECASE)

type Rows = list[tuple[shapely.Polygon, str | None]]


def read(dataset: str) -> dict[Raster, Rows]:
    """Every image of a data set with its shapes, in raster pixels, and their classes. Those with none are negatives."""
    file = _label_file(Path(dataset))
    labelled = _read_csv(file)
    images = defaultdict(list)
    for path in sorted(file.parent.rglob("*")):
        if RASTER_FILE.search(path.name) and not path.name.startswith("."):
            images[path.name.casefold()].append(path)
    by_stem = {Path(name).stem: paths for name, paths in images.items()}

    found: dict[Path, Rows] = defaultdict(list)
    missing = []
    for name, rows in labelled.items():
        given = PureWindowsPath(name.casefold())
        paths = images.get(given.name) or by_stem.get(given.name, [])
        if len(paths) > 1:
            paths = [path for path in paths if PureWindowsPath(path).match(str(given))] or paths
        if len(paths) > 1:
            raise LabelError(f"{file.name} names {name}, which could be {paths[0]} or {paths[1]}. Remove one.")
        if paths:
            found[paths[0]] += rows
        else:
            missing.append(name)
    if missing:
        raise LabelError(
            f"{len(missing)} of the images that {file.name} names aren't under {file.parent}: "
            f"{', '.join(missing[:10])}{', ...' * (len(missing) > 10)}. Add them, or remove their rows."
        )
    # A preview in another folder is no negative example.
    folders = {path.parent for path in found}
    everything = sorted(path for paths in images.values() for path in paths if path.parent in folders)
    return {Raster(str(path)): found[path] for path in everything}


def table(rows: Rows, scene: Scene) -> Table:
    shapes = shapely.transform(np.array([shape for shape, _ in rows], object), scene.placement.to_map)
    return Table(shapes, np.array([name for _, name in rows], object), np.full(len(rows), None), scene.crs)


def _label_file(path: Path) -> Path:
    if not path.exists():
        raise LabelError(f"There is no DATASET at {path}. Choose a folder of labelled images, or its label file.")
    if path.is_file():
        return path
    files = sorted(file for file in path.rglob("*.csv", case_sensitive=False) if not file.name.startswith("."))
    files = [file for file in files if _header(_text(file))] if len(files) > 1 else files
    if len(files) > 1:
        names = ", ".join(str(file.relative_to(path)) for file in files)
        raise LabelError(f"{path} holds several label files: {names}. Give one of them as DATASET.")
    if not files:
        raise LabelError(f"{path} holds no CSV file with the columns image_id, geometry and class. Add one.")
    return files[0]


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError(f"{file.name} isn't UTF-8 text. Save it as CSV UTF-8.") from error


def _header(text: str) -> tuple[str, int, list[str]] | None:
    """The delimiter, line number and column names of the first line that names the required columns."""
    for number, line in enumerate(text[:10_000].split("\n"), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [re.sub(r"[\s-]+", "_", cell.strip().casefold()) for cell in cells]
            if COLUMNS.issubset(names):
                return delimiter, number, names
    return None


def _read_csv(file: Path) -> dict[str, Rows]:
    text = _text(file)
    if (header := _header(text)) is None:
        raise LabelError(f"{file.name} should be a CSV file with the columns image_id, geometry and class.")
    delimiter, header_line, names = header
    labelled: dict[str, Rows] = defaultdict(list)
    lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in lines:
            if lines.line_num <= header_line or not "".join(cells).strip():
                continue
            row = defaultdict(str, zip(names, map(str.strip, cells), strict=False))
            if not row["image_id"]:
                raise ValueError("it names no image")
            rows = labelled[row["image_id"]]
            if row["geometry"] or row["class"]:
                rows.append((_ring(row["geometry"]), (row["class"] or None) if "class" in names else UNNAMED_CLASS))
    except (ValueError, csv.Error) as error:
        raise LabelError(f"{file.name}, line {lines.line_num}: {error}. Correct or remove that row.") from error
    if not labelled:
        raise LabelError(f"{file.name} has no rows. Add the labels to it.")
    return labelled


def _ring(text: str) -> shapely.Polygon:
    numbers = np.array(NUMBER.findall(text), float)
    if not RING.fullmatch(text) or len(numbers) < 6 or len(numbers) % 2 or not np.isfinite(numbers).all():
        raise ValueError(f"'{text:.60}' isn't a ring of pixel pairs such as [(0, 0), (9, 0), (9, 9), (0, 9), (0, 0)]")
    return shapely.Polygon(numbers.reshape(-1, 2))
