"""How polygons were drawn: everything in some area, or a few sample patches of each class."""

import re
from collections.abc import Sequence

import numpy as np
import shapely

from .. import boxes
from .labelled import Drawn

#: Nobody draws the background, or all of a road, when outlining objects.
COVER = re.compile(r"\b(other|background|rest|none|not|non|no|forest|grass|soil|bare|vegetation|urban|road)s?\b")
MIN_OBJECTS = 15
#: Between an object and its nearest neighbour, in object lengths.
MAX_GAP = 1.5


def undrawn_is_background(drawn: Sequence[Drawn], names: Sequence[str], has_others: bool) -> tuple[bool, str]:
    """The reading, and the reason for it. `has_others` says that some polygons are of classes left out."""
    if all(item.area is not None for item in drawn):
        return True, "that ground is given as fully labelled"
    if len(names) + has_others == 1:
        return True, "one class needs a background to be told from"
    if cover := [name for name in names if COVER.search(re.sub(r"[\W_]+", " ", name.casefold()))]:
        return False, f"'{cover[0]}' is drawn as a class of its own"
    shapes = np.concatenate([item.shapes for item in drawn])
    if len(shapes) < MIN_OBJECTS:
        return False, "there are only a few polygons, of several classes"
    gaps = np.concatenate([boxes.gaps(item.shapes) for item in drawn if len(item.shapes)])
    if np.median(gaps / np.sqrt(shapely.area(shapes))) > MAX_GAP:
        return False, "the polygons are scattered"
    if np.mean(shapely.area(shapes) > 0.97 * shapely.area(shapely.envelope(shapes))) > 0.8:
        return False, "the polygons are upright rectangles and follow no outline"
    return True, "the polygons lie close together"
