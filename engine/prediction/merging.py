"""From a network's candidates in each window to one box for each object."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...models.card import Class
from .. import boxes
from ..boxes import Array, Objects
from .tiler import MARGIN_PX, Tile

SAME_OBJECT_IOU = 0.45
#: The boxes that stand for points are sized so that neighbours hardly overlap.
SAME_POINT_IOU = 0.2
#: An object on the edge of a core is reported from both sides, so that neither can leave it to the other.
SLACK_PX = 12
#: How many times smaller or larger than any of its labelled examples an object of a class may be.
SIZE_LEEWAY = 2.5


def candidates(
    output: Sequence[Array], tile: Tile, valid: Array, classes: Sequence[Class], threshold: float
) -> Objects:
    """The boxes that `tile` answers for, in map units, from boxes (K, 4) in its window's pixels and scores (K, C)."""
    found, scores = output
    likely = (scores >= max(threshold, 1e-3)).any(1)
    found, scores = found[likely].astype(float), scores[likely].astype(float)
    length = boxes.sides(found).max(1)
    smallest, largest = np.array([(entry.smallest, entry.largest) for entry in classes]).T / tile.level.zoom
    scores *= (length[:, None] >= smallest / SIZE_LEEWAY) & (length[:, None] <= largest * SIZE_LEEWAY)

    centres, size = boxes.centres(found), np.array(valid.shape[::-1])
    edge = MARGIN_PX - SLACK_PX
    kept = ((centres >= edge) & (centres <= size - edge)).all(1)
    kept &= (length >= tile.level.smallest) & (length <= tile.level.largest) & (scores.max(1) >= max(threshold, 1e-3))
    kept[kept] = valid[*centres[kept].astype(int).T[::-1]]
    on_map = boxes.transformed(tile.grid.of_window(tile.window), found[kept])
    return Objects(on_map, scores[kept].argmax(1), scores[kept].max(1))


def suppress(objects: Objects, points: bool = False) -> Objects:
    """The best box of each object, whatever its class."""
    objects = objects[np.argsort(-objects.scores, kind="stable")]
    better, worse, iou = boxes.overlaps(objects.boxes, objects.boxes)
    same = (better < worse) & (iou > (SAME_POINT_IOU if points else SAME_OBJECT_IOU))
    return objects[boxes.survivors(len(objects), better[same], worse[same])]


def merge(results: Iterable[tuple[Tile, Objects]], points: bool = False) -> Iterator[Objects]:
    """Finished objects, as soon as no later tile can reach them. Tiles must come from north to south."""
    pending: list[Objects] = []
    north = None
    for tile, objects in results:
        if north is not None and tile.north < north:
            merged = suppress(Objects.join(pending), points)
            finished = merged.boxes[:, 1] > tile.north - MARGIN_PX * tile.grid.transform.e
            yield merged[finished]
            pending = [merged[~finished]]
        north = tile.north
        pending.append(objects)
    yield suppress(Objects.join(pending), points)
