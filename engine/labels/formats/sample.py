"""One image of a data set with its labels, as every format reads and writes it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import ParseError  # nosec B405

import numpy as np
import shapely
from rasterio.crs import CRS

from ....jobs import LabelError

SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
FOLDER_WORDS = {"images", "image", "img", "jpegimages", "labels", "label", "annotations", "masks", "set", "data"}


@dataclass(frozen=True)
class Label:
    shape: shapely.Geometry
    #: None for something that is neither an example nor background.
    name: str | None
    difficult: bool = False
    #: Where the file gives a box beside an outline.
    box: shapely.Polygon | None = None
    score: float | None = None


@dataclass
class Sample:
    #: As the label file names it, where it is missing.
    image: Path
    labels: list[Label] = field(default_factory=list)
    #: Raster pixels, fractions of the image's sides, or map units in `crs`.
    space: Literal["pixels", "fractions", "map"] = "pixels"
    crs: CRS | None = None
    split: str | None = None
    #: The width and height that the labels were drawn at, where the file says.
    size: tuple[float, float] | None = None
    pixel_size: float | None = None
    #: A raster of class codes, in place of `labels`, and the names of its codes from 1.
    mask: Path | None = None
    mask_names: Sequence[str] = ()
    class_order: Sequence[str] = ()
    missing: bool = False


def split_in(text: str) -> str | None:
    """The split that the last telling word of a path or a cell names, as in instances_val2017."""
    return next((SPLITS[word] for word in re.findall("[a-z]+", text.casefold())[::-1] if word in SPLITS), None)


def folder_split(name: str) -> str | None:
    """That of val2017 or train_images, but not of train_station."""
    return split_in(name) if set(re.findall("[a-z]+", name.casefold())) <= FOLDER_WORDS | SPLITS.keys() else None


def numbers(cells: Sequence[object]) -> np.ndarray:
    values = np.array([float(str(cell).replace(",", ".")) for cell in cells])
    if not np.isfinite(values).all():
        raise ValueError("a coordinate isn't a number")
    return values


def box(cells: Sequence[object]) -> shapely.Polygon:
    left, top, right, bottom = numbers(cells)
    if right < left or bottom < top:
        raise ValueError("the box ends before it starts")
    return shapely.box(left, top, right, bottom)


def ring(cells: Sequence[object]) -> shapely.Polygon:
    if len(cells) < 6 or len(cells) % 2:
        raise ValueError(f"an outline needs three or more pairs of numbers, and this has {len(cells)} numbers")
    return shapely.Polygon(numbers(cells).reshape(-1, 2))


def text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError(f"{file.name} isn't UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise LabelError(f"{file} can't be read: {error.strerror}.") from error


@contextmanager
def at(file: Path, place: str | None = None) -> Iterator[None]:
    """Name a fault in a label file by where it is."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, ParseError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        where = f"{file.parent.name}/{file.name}{f', {place}' if place else ''}"
        raise LabelError(f"{where}: {cause}. Correct or remove it.") from error


def corners(shape: shapely.Geometry) -> np.ndarray:
    """Four corners (4, 2): the shape's own if it has four, or else those of the least rectangle round it."""
    points = shapely.get_coordinates(shape)
    return (points if len(points) == 5 else shapely.get_coordinates(shapely.oriented_envelope(shape)))[:4]


def written(values: np.ndarray | Sequence[float], digits: int = 3) -> list[str]:
    return [np.format_float_positional(value, digits, trim="-") for value in np.ravel(values).astype(float)]
