"""CSV files as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection
from pathlib import Path

from .sample import at, text_of

EDGES = ("xmin", "ymin", "xmax", "ymax")

#: Whether these column names are those of the table that is looked for.
type Recognised = Callable[[Collection[str]], bool]


def column(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def header(text: str, recognised: Recognised) -> tuple[str, int, list[str]] | None:
    """The delimiter, line number and column names of the first line that is `recognised`."""
    for number, line in enumerate(text[:10_000].split("\n")[:20], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [column(cell) for cell in cells]
            names = [name.replace("_", "") if name.replace("_", "") in EDGES else name for name in names]
            if recognised(names):
                return delimiter, number, names
    return None


def rows(file: Path, recognised: Recognised) -> list[tuple[int, dict[str, str]]]:
    """Each with its line number."""
    text = text_of(file)
    delimiter, header_line, names = header(text, recognised) or (",", 0, [])
    lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    found = []
    try:
        for cells in lines:
            if lines.line_num > header_line and "".join(cells).strip():
                if "".join(cells[len(names) :]).strip():
                    raise csv.Error("it has more cells than the header")
                filled = [*map(str.strip, cells), *[""] * len(names)]
                found.append((lines.line_num, dict(zip(names, filled, strict=False))))
    except csv.Error as error:
        with at(file, f"line {lines.line_num}"):
            raise ValueError(str(error)) from error
    return found
