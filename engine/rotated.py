"""Oriented boxes. Angles are in radians from the x axis towards the y axis, in a space that is square on the ground."""

import numpy as np
import shapely

from . import boxes
from .boxes import Array

#: A rectangle that leans less than this is upright, as those drawn in a neighbouring CRS are.
UPRIGHT_DEGREES = 6
_SIGNS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


def corners(shapes: Array) -> Array:
    """(N, 4, 2) of the least rectangle round each shape, which must have an area."""
    return shapely.get_coordinates(shapely.oriented_envelope(shapes)).reshape(-1, 5, 2)[:, :4]


def frames(points: Array) -> tuple[Array, Array]:
    """Each box before it was turned, with its long side along x, and its angle. `points` (N, 4, 2) may be skewed."""
    first, second, third, fourth = np.moveaxis(points, 1, 0)
    edges = np.stack([second - first + third - fourth, fourth - first + third - second], 1) / 2
    along = edges[np.arange(len(edges)), np.linalg.norm(edges, axis=2).argmax(1)]
    length = np.linalg.norm(along, axis=1)
    half, centre = np.column_stack([length, np.abs(np.linalg.det(edges)) / length]) / 2, points.mean(1)
    return np.hstack([centre - half, centre + half]), np.arctan2(along[:, 1], along[:, 0])


def polygons(unturned: Array, angles: Array) -> Array:
    """Boxes (N, 4), each turned about its centre."""
    offsets = (boxes.sides(unturned)[:, None] * _SIGNS) @ (1, 1j) * np.exp(1j * angles)[:, None]
    return shapely.polygons(boxes.centres(unturned)[:, None] + np.stack([offsets.real, offsets.imag], -1))


def leans(shapes: Array) -> Array:
    """Of those shapes that have four corners: the degrees, from -45 to 45, by which each is off upright."""
    rings = shapely.get_coordinates(shapes[shapely.get_num_coordinates(shapes) == 5]).reshape(-1, 5, 2)
    edges = np.diff(rings, axis=1)
    longest = edges[np.arange(len(edges)), np.linalg.norm(edges, axis=2).argmax(1)]
    return (np.degrees(np.arctan2(longest[:, 1], longest[:, 0])) + 45) % 90 - 45


def drawn_so(shapes: Array) -> bool:
    """Whether these are rectangles that were turned to fit their objects."""
    degrees = leans(shapes)
    return len(degrees) > 0.8 * len(shapes) and bool(np.mean(np.abs(degrees) > UPRIGHT_DEGREES) > 0.25)
