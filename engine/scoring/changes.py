"""How two 8-bit pictures (rows, columns, 3) differ, in tone and in structure."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from ..boxes import Array

#: SSIM's two constants, for values that span about six standard deviations.
C1, C2 = (0.01 * 6) ** 2, (0.03 * 6) ** 2


def between(first: Array, second: Array) -> Array:
    """The distance between their Lab means and deviations, and 1 - SSIM of their standardised luminance."""
    labs = [cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) for image in (first, second)]
    one, other = (np.concatenate([lab.mean((0, 1)), lab.std((0, 1))]) for lab in labs)
    x, y = ((lab[..., 0] - lab[..., 0].mean()) / max(lab[..., 0].std(), 1e-3) for lab in labs)
    mean_x, mean_y, xx, yy, xy = (cv2.GaussianBlur(term, (11, 11), 1.5) for term in (x, y, x * x, y * y, x * y))
    squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
    ssim = (2 * product + C1) * (2 * (xy - product) + C2) / ((squares + C1) * (xx + yy - squares + C2))
    return np.array([np.linalg.norm(one - other), 1 - ssim.mean()])


def relative(grid: Array) -> Array:
    """For pictures by seed and then by value: both changes along the sweep, as shares of those between seeds."""

    def mean(rows: Sequence[Array] | Array) -> Array:
        return np.mean([between(*pair) for row in rows for pair in combinations(row, 2)], 0)

    return mean(grid) / mean(grid.swapaxes(0, 1)[:, :6]).clip(1e-6)


def frechet(first: Array, second: Array) -> float:
    """Between Gaussians fitted to two sets of features (N, D). It needs no square root of a matrix, nor N above D."""
    one, other = (np.linalg.qr((side - side.mean(0)) / np.sqrt(len(side) - 1), mode="r") for side in (first, second))
    shared = np.linalg.svdvals(one @ other.T).sum()
    return float(
        np.square(first.mean(0) - second.mean(0)).sum() + np.square(one).sum() + np.square(other).sum() - 2 * shared
    )
