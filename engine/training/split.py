"""Validation ground, set aside by scene or by block before anything is cut into crops."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ...jobs import LabelError
from .. import boxes
from ..boxes import Array
from ..imagery.grid import Grid
from ..imagery.ground import WGS84, reproject_shapes
from ..labels.labelled import Labelled
from ..labels.objects import Marked

SHARE = 0.15
#: More than this adds little to the score's precision, and takes time from training.
ENOUGH_OBJECTS = 600
MIN_PLACES = 8
BLOCKS = 16
CELL_PX = 256


@dataclass(frozen=True)
class Split:
    #: For each scene, the ground that training never sees, in its map units.
    held_out: list[shapely.Geometry]
    description: str
    #: How many labelled shapes lie on that ground, and how many there are.
    held: int
    total: int


def split(
    labelled: Sequence[Labelled],
    class_count: int,
    rng: np.random.Generator,
    share: float | None = None,
    by: str = "auto",
) -> Split:
    """`by` is scene, block, or auto, which keeps a data set's own split. Test scenes are never held out."""
    total = sum(len(item.shapes) for item in labelled if item.split != "test")
    declared = [item for item in labelled if item.split == "val" and by == "auto"]
    if declared or share == 0:
        held_out = [
            item.scene.footprint if declared and item.split == "val" else shapely.Polygon() for item in labelled
        ]
        return Split(
            held_out,
            f"the data set's own {len(declared)} scenes" if declared else "no ground",
            sum(len(item.shapes) for item in declared),
            total,
        )
    places = [
        own for place in _places(labelled) if (own := [index for index in place if labelled[index].split != "test"])
    ]
    with_labels = sum(any(len(labelled[index].shapes) for index in place) for place in places)
    if by == "scene" and with_labels < 2:
        raise LabelError("A split by scene needs labels in two or more places. Split by block instead.")
    by_scene = by == "scene" or (by == "auto" and with_labels >= MIN_PLACES)
    units: list[dict[int, shapely.Geometry]] = []
    for place in places:
        if by_scene:
            units.append({index: labelled[index].scene.footprint for index in place})
        else:
            units += _blocks({index: labelled[index] for index in place}, total / BLOCKS)

    counts = np.zeros((len(units), class_count), int)
    for row, unit in zip(counts, units, strict=True):
        for index, ground in unit.items():
            item = labelled[index]
            row += np.bincount(item.classes[boxes.within(shapely.bounds(item.shapes), ground)], minlength=class_count)
    chosen = _choose(counts, share or min(SHARE, ENOUGH_OBJECTS / max(total, 1)), rng)
    pieces: list[list[shapely.Geometry]] = [[shapely.Polygon()] for _ in labelled]
    for index, ground in (pair for unit in chosen for pair in units[unit].items()):
        pieces[index].append(ground)
    held_out = list(map(shapely.union_all, pieces))
    what = f"{sum(len(units[unit]) for unit in chosen)} scenes" if by_scene else f"{len(chosen)} blocks of ground"
    return Split(held_out, what, int(counts[chosen].sum()), total)


def after_review(items: Sequence[Marked], grids: Sequence[Grid], class_count: int, rng: np.random.Generator) -> Split:
    """Ground that no earlier round trained on, so long as the drawn labels are the same.

    That is what the drawn labels alone would hold out, and a fixed share of the map's cells among the decisions.
    """
    held_out = [shapely.Polygon()] * len(items)
    numbers = [number for number, item in enumerate(items) if not item.before.known.is_empty]
    if any(len(item.before.shapes) for item in items):
        first = split([items[number].before for number in numbers], class_count, rng)
        for number, ground in zip(numbers, first.held_out, strict=True):
            held_out[number] = ground.intersection(items[number].before.known)
    for number, (item, grid) in enumerate(zip(items, grids, strict=True)):
        reviewed = item.known.difference(item.before.known)
        cells = grid.cover(reviewed, CELL_PX, CELL_PX)
        chosen = [grid.outline(cell) for cell in cells if zlib.crc32(str(tuple(cell)).encode()) / 2**32 < SHARE]
        held_out[number] = held_out[number].union(shapely.union_all(chosen).difference(item.before.known))
    held = sum(
        int(boxes.within(shapely.bounds(item.shapes), ground).sum())
        for item, ground in zip(items, held_out, strict=True)
    )
    total = sum(len(item.shapes) for item in items)
    if not 0 < held < total / 2:
        return split(items, class_count, rng)
    return Split(held_out, "the same ground as before, and some of the reviewed ground,", held, total)


def _places(labelled: Sequence[Labelled]) -> list[list[int]]:
    """Scenes in groups that share ground, such as the dates of one airport."""
    scenes = [item.scene for item in labelled]
    outlines = np.array([reproject_shapes(scene.footprint, scene.crs, WGS84) for scene in scenes], object)
    outlines[[scene.placement.is_bare for scene in scenes]] = None
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    shared = shapely.area(shapely.intersection(outlines[first], outlines[second]))
    real = shared > 1e-4 * shapely.area(outlines[first])
    return boxes.connected(len(labelled), first[real], second[real])


def _blocks(place: dict[int, Labelled], size: float) -> list[dict[int, shapely.Geometry]]:
    """A place cut into rectangles of about `size` objects, each given in every scene's own map units."""
    crs = next(iter(place.values())).scene.crs
    items = place.values()
    objects = shapely.bounds(np.concatenate([reproject_shapes(item.shapes, item.scene.crs, crs) for item in items]))
    bounds = shapely.total_bounds([reproject_shapes(item.scene.footprint, item.scene.crs, crs) for item in items])
    blocks = [shapely.box(*block) for block in _cut(bounds, objects, max(size, 1))]
    blocks = [block.segmentize(block.length / 32) if len(place) > 1 else block for block in blocks]
    return [{index: reproject_shapes(block, crs, item.scene.crs) for index, item in place.items()} for block in blocks]


def _cut(bounds: Array, objects: Array, size: float) -> list[Array]:
    """Halve `bounds` again and again, each time along a line that crosses few objects."""
    if len(objects) < max(2, 1.5 * size):
        return [bounds]
    centres = boxes.centres(objects)
    axis = int(np.ptp(centres, axis=0).argmax())
    ordered = np.unique(centres[:, axis])
    if len(ordered) < 2:
        return [bounds]
    gaps = (ordered[1:] + ordered[:-1]) / 2
    lines = np.quantile(gaps, 0.5 + np.array([0, -1, 1, -2, 2, -3, 3]) / 20, method="nearest")
    crossed = ((objects[:, axis, None] < lines) & (lines < objects[:, axis + 2, None])).sum(0)
    low, high = bounds.copy(), bounds.copy()
    low[axis + 2] = high[axis] = line = lines[crossed.argmin()]
    below = centres[:, axis] < line
    return _cut(low, objects[below], size) + _cut(high, objects[~below], size)


def _choose(counts: Array, share: float, rng: np.random.Generator) -> list[int]:
    """Of many random draws of units, the one nearest the wanted share of every class. `counts` is (units, classes)."""
    totals = counts.sum(0).clip(1)

    def draw() -> Array:
        order = rng.permutation(len(counts))
        return order[: np.abs(counts[order].sum(1).cumsum() - share * totals.sum()).argmin() + 1]

    def fault(units: Array) -> float:
        shares = counts[units].sum(0) / totals
        imbalance = np.abs(shares - share).mean() + abs(len(units) / len(counts) - share) / 2
        return float(imbalance + (shares == 1).sum() + (not shares.any()))

    return sorted(min((draw() for _ in range(50)), key=fault).tolist())
