"""What a comparison gives, whatever was compared."""

from collections.abc import Callable
from dataclasses import dataclass

from rasterio.crs import CRS

from ...jobs import Score
from ..boxes import Array
from ..reports.page import Page


@dataclass(frozen=True)
class Outcome:
    kind: str
    #: Overall, and then for each class.
    scores: list[Score]
    #: By true class (rows) and found class (columns), after a first row and column for "nothing".
    confusion: Array
    #: The layer of hits, false alarms and misses.
    shapes: Array
    columns: dict[str, Array]
    crs: CRS | None
    page: Callable[[], Page]
