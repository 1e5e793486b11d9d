"""Which pixels are imagery, and which are holes or border."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..boxes import Array
from .scene import Scene

#: In 8-bit imagery, a patch of the no-data value that is narrower than this is glare or shadow.
NARROWEST_HOLE_PX = 12
#: JPEG leaves a black border a few levels above zero.
BLACK_8_BIT = 3


def declared(scene: Scene, numbers: Sequence[int], values: Array) -> Array | None:
    """Validity by no-data values and NaN, for raw `values` (bands, rows, columns) of the bands `numbers`.

    None where all are valid.
    """
    floats = values.dtype.kind == "f"
    if not (scene.nodata or floats):
        return None
    missing = ~np.isfinite(values) if floats else np.zeros(values.shape, bool)
    # A value that real ground can also have marks a hole only where every band has it.
    doubtful = np.zeros(values.shape, bool)
    for number, low, high in scene.nodata:
        for index in np.flatnonzero(np.equal(numbers, number)):
            natural = scene.eight_bit or low == high == 0
            (doubtful if natural else missing)[index] |= _between(values[index], low, high)
    marked = np.isin(numbers, [number for number, _, _ in scene.nodata])
    holes = doubtful[marked].all(0) & marked.any()
    if scene.eight_bit and holes.any():
        holes = _joined(holes, _thick(holes))
    holes |= missing.any(0)
    return ~holes if holes.any() else None


def without_black_border(values: Array, valid: Array) -> Array:
    """`valid` less undeclared black ground that reaches the window's edge or other missing ground."""
    black = (values.max(0) <= BLACK_8_BIT if values.dtype == np.uint8 else ~values.any(0)) & valid
    if np.count_nonzero(black) < NARROWEST_HOLE_PX**2:
        return valid
    outside = ~valid
    outside[[0, -1]] = outside[:, [0, -1]] = True
    beside = cv2.dilate(outside.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    return valid & ~(_joined(black, beside) & _joined(black, _thick(black)))


def _between(plane: Array, low: float, high: float) -> Array:
    if low == high and plane.dtype.kind != "f" and float(low).is_integer():
        # Against a float, every pixel would be widened first.
        return plane == int(low)
    with np.errstate(over="ignore"):
        return (plane >= low) & (plane <= high)


def _thick(mask: Array) -> Array:
    return cv2.erode(mask.view(np.uint8), np.ones((NARROWEST_HOLE_PX,) * 2, np.uint8)).view(bool)


def _joined(mask: Array, seeds: Array) -> Array:
    """The connected parts of `mask` that hold a seed."""
    count, numbers = cv2.connectedComponents(mask.view(np.uint8))
    parts = np.asarray(numbers, np.int32)
    seeded = np.zeros(count, bool)
    seeded[parts[seeds & mask]] = True
    return seeded[parts]
