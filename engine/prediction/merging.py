"""From a network's candidates in each window to one result for each object."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from ...models.card import Card
from .. import boxes, rotated
from ..boxes import Array, Objects
from . import instances
from .tiler import MARGIN_PX, Tile

SAME_OBJECT_IOU = 0.45
#: The boxes that stand for points are sized so that neighbours hardly overlap, and oriented boxes hardly do either.
SAME_POINT_IOU, SAME_ORIENTED_IOU = 0.2, 0.3
#: An object on the edge of a core is reported from both sides, so that neither can leave it to the other.
SLACK_PX = 12
#: How many times smaller or larger than any of its labelled examples an object of a class may be.
SIZE_LEEWAY = 2.5
LOWEST_SCORE, MAX_CANDIDATES = 1e-3, 5000
#: A box that comes this close to its window's edge, as a share of the window's side, may have been cut by it.
EDGE_SHARE = 0.01


def candidates(output: Sequence[Array], tile: Tile, valid: Array, card: Card, threshold: float) -> Objects:
    """What `tile` answers for, in map units.

    `output` is boxes (K, 4) in its window's pixels, with an angle after them if they are oriented, and scores (K, C).
    A model of outlines adds coefficients (K, P) and prototypes (P, rows, columns).
    """
    found, scores, *masks = output
    least = max(threshold, LOWEST_SCORE)
    rows = np.flatnonzero((scores >= least).any(1))
    rows = rows[np.isfinite(found[rows]).all(1) & (boxes.sides(found[rows, :4]) > 0).all(1)]
    length = boxes.sides(found[rows, :4]).max(1, keepdims=True)
    smallest, largest = np.array([(entry.smallest, entry.largest) for entry in card.classes]).T / tile.level.zoom
    scores = scores[rows].astype(float) * ((length >= smallest / SIZE_LEEWAY) & (length <= largest * SIZE_LEEWAY))
    scores *= (length >= tile.level.smallest) & (length <= tile.level.largest)
    order = np.argsort(-scores.max(1), kind="stable")[: min(np.count_nonzero(scores.max(1) >= least), MAX_CANDIDATES)]
    rows, scores = rows[order], scores[order]
    objects = Objects(found[rows, :4].astype(float), scores.argmax(1), scores.max(1))
    if card.oriented:
        objects = objects.with_shapes(rotated.polygons(objects.boxes, found[rows, 4]))

    size = np.array(valid.shape[::-1])
    kept = np.ones(len(objects), bool)
    if card.overlap is not None:
        better, worse, iou = objects.overlaps(objects)
        same = (better < worse) & (iou > card.overlap) & (objects.classes[better] == objects.classes[worse])
        kept = boxes.survivors(len(objects), better[same], worse[same])
        if not card.oriented:
            objects = replace(objects, boxes=objects.boxes.clip(0, np.tile(size, 2)))
            kept &= (boxes.sides(objects.boxes) > 0).all(1)
    centres = boxes.centres(objects.boxes)
    down, across = tile.inner
    low, high = np.array([(across.start, down.start), (across.stop, down.stop)])
    kept &= ((centres >= np.maximum(low - SLACK_PX, 0)) & (centres < np.minimum(high + SLACK_PX, size))).all(1)
    kept[kept] = valid[*centres[kept].astype(int).T[::-1]]
    objects = objects[kept]
    if masks:
        outlines = instances.outlines(objects.boxes, masks[0][rows[kept]], masks[1], valid.shape)
        objects = objects.with_shapes(outlines)[~shapely.is_empty(outlines)]
    objects = replace(objects, views=np.tile([0, 0, *size], (len(objects), 1)))
    return objects.transformed(tile.grid.of_window(tile.window))


def suppress(objects: Objects, card: Card) -> Objects:
    """The best result for each object, whatever its class. Pieces that different windows saw of it are joined."""
    objects = objects[np.argsort(-objects.scores, kind="stable")]
    better, worse = shapely.STRtree(outlines := boxes.polygons(objects.boxes)).query(outlines)
    better, worse = better[better < worse], worse[better < worse]
    apart = (objects.views[better] != objects.views[worse]).any(1) if objects.views is not None else better < 0
    if card.overlap is not None:
        # Within a window, an imported model's own rule has decided.
        better, worse, apart = better[apart], worse[apart], apart[apart]
    first, second = objects[better], objects[worse]
    iou = first.iou(second)
    # Two windows can only agree on the ground that both saw.
    cut = apart & (_is_cut(first) | _is_cut(second)) & (first.classes == second.classes)
    if cut.any():
        iou[cut] = _within_view(first[cut], second[cut]).iou(_within_view(second[cut], first[cut]))
    same = iou > same_iou(card)
    kept = boxes.survivors(len(objects), better[same], worse[same])
    growing = same & cut & _is_cut(first) & kept[better]
    return _joined(objects, better[growing], worse[growing])[kept]


def same_iou(card: Card) -> float:
    return SAME_POINT_IOU if card.points else SAME_ORIENTED_IOU if card.oriented else SAME_OBJECT_IOU


def merge(results: Iterable[tuple[Tile, Objects]], card: Card) -> Iterator[Objects]:
    """Finished objects, as soon as no later tile can reach them. Tiles must come from north to south."""
    pending: list[Objects] = []
    north = None
    for tile, objects in results:
        if north is not None and tile.north < north:
            merged = suppress(Objects.join(pending), card)
            finished = merged.boxes[:, 1] > tile.north - MARGIN_PX * tile.grid.transform.e
            yield merged[finished]
            pending = [merged[~finished]]
        north = tile.north
        pending.append(objects)
    yield suppress(Objects.join(pending), card)


def _is_cut(objects: Objects) -> Array:
    if objects.views is None:
        return np.zeros(len(objects), bool)
    inside = (objects.boxes - objects.views) * (1, 1, -1, -1)
    return (inside < EDGE_SHARE * np.tile(boxes.sides(objects.views), 2)).any(1)


def _within_view(objects: Objects, others: Objects) -> Objects:
    """The part of each that the other's window saw."""
    views = others.boxes if others.views is None else others.views
    clipped = objects.boxes.clip(np.tile(views[:, :2], 2), np.tile(views[:, 2:], 2))
    shapes = None if objects.shapes is None else shapely.intersection(objects.shapes, boxes.polygons(views))
    return replace(objects, boxes=clipped, shapes=shapes)


def _joined(objects: Objects, growing: Array, pieces: Array) -> Objects:
    """In place. A grown object's view grows too, so that it can take in pieces from later windows."""
    for column in (objects.boxes, objects.views):
        if column is not None:
            np.minimum.at(column[:, :2], growing, column[pieces, :2])
            np.maximum.at(column[:, 2:], growing, column[pieces, 2:])
    if objects.shapes is not None:
        for whole, piece in zip(growing, pieces, strict=True):
            objects.shapes[whole] = instances.largest(objects.shapes[whole].union(objects.shapes[piece]))
    return objects
