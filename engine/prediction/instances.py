"""Outlines of objects, from masks."""

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio import features

from ..boxes import Array


def outlines(found: Array, coefficients: Array, prototypes: Array, shape: tuple[int, ...]) -> Array:
    """Where each box's mix of `prototypes` (P, rows, columns), enlarged to `shape`, is above 0 inside that box."""
    step = shape[1] // prototypes.shape[2]
    shapes = np.empty(len(found), object)
    for index, (left, top, right, bottom) in enumerate(np.ceil(found).astype(int)):
        x, y = max(left // step - 1, 0), max(top // step - 1, 0)
        near = prototypes[:, y : bottom // step + 2, x : right // step + 2]
        logits = cv2.resize(np.tensordot(coefficients[index], near, 1), None, fx=step, fy=step)
        inside = logits[top - y * step : bottom - y * step, left - x * step : right - x * step]
        shapes[index] = traced(inside > 0, Affine.translation(left, top))
    return shapes


def traced(mask: Array, transform: Affine) -> shapely.Polygon:
    """The largest patch of `mask`, along its pixels' edges. Empty if there is none."""
    if not mask.any():
        return shapely.Polygon()
    patches = features.shapes(mask.astype(np.uint8), mask, transform=transform)
    return largest(shapely.multipolygons([shapely.geometry.shape(patch) for patch, _ in patches]))


def largest(shape: shapely.Geometry) -> shapely.Polygon:
    parts = shapely.get_parts(shape)
    return parts[shapely.area(parts).argmax()]
