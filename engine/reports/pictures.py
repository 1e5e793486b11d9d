"""Small pictures of the truth beside the result."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from affine import Affine

from .. import boxes
from ..boxes import Array
from ..imagery.bands import RGB
from ..imagery.grid import Grid, Window
from ..imagery.reader import Reader
from ..imagery.scene import Scene
from ..labels.labelled import Labelled
from .page import data_url

SIDE_PX = 176
COUNT = 12
TRUTH, RIGHT, WRONG = (255, 255, 255), (0, 229, 255), (255, 106, 0)


def backdrop(scene: Scene | None, to_map: Affine) -> Array:
    """The imagery (rows, columns, 3) under a picture whose pixels `to_map` places, or plain grey."""
    if scene is None:
        return np.full((SIDE_PX, SIDE_PX, 3), 70, np.uint8)
    roles = RGB if set(RGB) <= scene.bands.keys() else list(scene.bands)[: 3 if len(scene.bands) > 2 else 1]
    with Reader(scene.with_roles(roles)) as reader:
        pixels = reader.read(Grid(to_map), Window(0, 0, SIDE_PX, SIDE_PX))
    image = pixels.values.astype(np.float32)
    if not scene.eight_bit and pixels.valid.any():
        low, high = np.percentile(image[:, pixels.valid], (1, 99))
        image = (image - low) * 255 / max(high - low, 1e-9)
    image = image.clip(0, 255) * pixels.valid
    return np.broadcast_to(image, (3, SIDE_PX, SIDE_PX)).transpose(1, 2, 0).astype(np.uint8, order="C")


def outlined(image: Array, to_map: Affine, layers: Sequence[tuple[Array, tuple[int, int, int]]]) -> Array:
    """A copy of `image` with each array of shapes drawn in its colour."""
    image = image.copy()
    for shapes, colour in layers:
        for part in shapely.get_parts(shapes[shapely.intersects(shapes, boxes.outline(to_map, image.shape[:2]))]):
            points = boxes.apply(~to_map, shapely.get_coordinates(getattr(part, "exterior", part))).astype(np.int32)
            if len(points) == 1:
                cv2.circle(image, points[0].tolist(), 4, colour, 2, cv2.LINE_AA)
            else:
                cv2.polylines(image, [points], True, colour, 1, cv2.LINE_AA)
    return image


def side_by_side(truth: Array, result: Array) -> str:
    image = np.hstack([truth, np.full((SIDE_PX, 4, 3), 255, np.uint8), result])
    return data_url("image/jpeg", jpeg(image))


def example(item: Labelled, grid: Grid, with_shapes: bool) -> bytes:
    """A JPEG of the labelled ground where shapes lie closest together."""
    centre = item.shapes[boxes.gaps(shapely.centroid(item.shapes)).argmin()] if len(item.shapes) else item.known
    x, y = ~grid.transform @ centre.point_on_surface().coords[0]
    to_map = grid.transform @ Affine.translation(x - SIDE_PX / 2, y - SIDE_PX / 2)
    return jpeg(outlined(backdrop(item.scene, to_map), to_map, [(item.shapes, RIGHT)] * with_shapes))


def jpeg(image: Array) -> bytes:
    return cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
