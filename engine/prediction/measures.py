"""The sizes and headings of objects, true on the ground."""

import numpy as np
import shapely

from .. import boxes, rotated
from ..boxes import Array, Objects
from ..imagery.ground import WGS84, earth_centred, reproject
from ..imagery.scene import Scene


def of(objects: Objects, scene: Scene, oriented: bool) -> tuple[Array, dict[str, Array]]:
    """The shapes to write, and their columns. Those are NaN where the scene doesn't say."""
    centres = boxes.centres(objects.boxes)
    metres = scene.metres_per_unit(centres)
    known, shapes = np.nan if metres is None else 1, objects.geometry
    scale = np.ones_like(centres) if metres is None else metres
    if objects.shapes is None:
        sides, more = boxes.sides(objects.boxes) * scale, {}
    else:
        points, owners = shapely.get_coordinates(shapes, return_index=True)
        corners = rotated.corners(shapely.transform(shapes, lambda _: (points - centres[owners]) * scale[owners]))
        unturned, angles = rotated.frames(corners)
        sides = boxes.sides(unturned)
        more = {"azimuth": _azimuths(centres, np.column_stack([np.cos(angles), np.sin(angles)]) / scale, scene)}
        if oriented:
            shapes = shapely.polygons(centres[:, None] + corners / scale[:, None])
    return shapes, more | {
        "length_m": (known * sides.max(1)).round(3),
        "width_m": (known * sides.min(1)).round(3),
        "area_m2": (known * shapely.area(shapes) * scale.prod(1)).round(4),
    }


def unknown(count: int) -> dict[str, Array]:
    return dict.fromkeys(("length_m", "width_m", "area_m2", "azimuth"), np.full(count, np.nan))


def _azimuths(centres: Array, steps: Array, scene: Scene) -> Array:
    """Degrees clockwise from true north, from 0 to 180, of `steps` of a metre in map units."""
    if scene.crs is None or scene.placement.is_bare:
        return np.full(len(centres), np.nan)
    start, end = (reproject(points, scene.crs, WGS84) for points in (centres, centres + steps))
    x, y, z = (earth_centred(end) - earth_centred(start)).T
    longitude, latitude = np.radians(start).T
    east = y * np.cos(longitude) - x * np.sin(longitude)
    north = z * np.cos(latitude) - (x * np.cos(longitude) + y * np.sin(longitude)) * np.sin(latitude)
    return np.degrees(np.arctan2(east, north)).round(1) % 180
