"""The choices that the labels call for: the working resolution, the levels and the crop size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ...jobs import ImageryError
from ...models.card import Card, Class, Level
from .. import boxes
from ..boxes import Array
from ..imagery.grid import Grid, shrink_at, shrink_for
from ..labels.labelled import Labelled
from ..monitor import Monitor

#: In model pixels: the size at which objects are learned fastest, the least at which they are learned well,
#: and the longest that one level answers for.
TYPICAL_PX, SMALL_PX, LARGE_PX = 42, 20, 112
ZOOM_STEP = 4
#: Objects within this factor of the boundary between two levels are found on both.
LEVEL_OVERLAP = 1.25
SHRINKS = np.array([1 / 3, 1 / 2, 2 / 3, *(base * 2.0**power for power in range(10) for base in (1, 1.5))])
NO_LIMIT_PX = 1e6


@dataclass(frozen=True)
class Plan:
    resolution: float | None
    shrink: float
    #: One for each scene.
    grids: tuple[Grid, ...]
    classes: tuple[Class, ...]
    levels: tuple[Level, ...]
    crop_px: int

    def __str__(self) -> str:
        working = f"{self.resolution:.3g} m a pixel" if self.resolution else f"{self.shrink:.3g} raster pixels a pixel"
        coarser = "".join(f", and {level.zoom} times coarser for larger objects" for level in self.levels[1:])
        low, high = min(entry.smallest for entry in self.classes), max(entry.largest for entry in self.classes)
        return (
            f"Working at {working}, where objects are {low:.0f} to {high:.0f} px{coarser}. Crops are {self.crop_px} px."
        )


def make(
    labelled: Sequence[Labelled], names: Sequence[str], resolution: float | None, start: Card | None, monitor: Monitor
) -> Plan:
    sizes = [item.scene.pixel_size for item in labelled]
    if any(sizes) and not all(sizes):
        unknown = labelled[sizes.index(None)].scene.name
        raise ImageryError(f"{unknown} has no georeference, unlike the other rasters. Give its PIXEL_SIZE in metres.")
    # Lengths are in metres, or in raster pixels where there is no georeference.
    pixel = np.array([size or 1 for size in sizes])
    usual = int(np.argsort(pixel)[len(pixel) // 2])
    native = [Grid.of(item.scene, 1, item.known) for item in labelled]
    sides = np.vstack([_sides(item, grid) * size for item, grid, size in zip(labelled, native, pixel, strict=True)])
    indexes = np.concatenate([item.classes for item in labelled])

    if resolution:
        shrink = shrink_at(labelled[usual].scene, resolution)
    elif start:
        shrink = shrink_for(labelled[usual].scene, start, None, monitor)
    else:
        shrink = _shrink(np.sqrt(sides.prod(1)) / pixel[usual], indexes)
    working = shrink * pixel[usual]
    grids = tuple(Grid.of(item.scene, working / size, item.known) for item, size in zip(labelled, pixel, strict=True))

    lengths = sides.max(1) / working
    classes = []
    for index, name in enumerate(names):
        own = lengths[indexes == index]
        known = own if len(own) else lengths
        classes.append(Class(name, len(own), round(float(known.min()), 1), round(float(known.max()), 1)))
    levels = _levels(classes)
    crop = 96 if np.percentile(lengths, 98) <= 48 else 128
    return Plan(float(working) if all(sizes) else None, float(shrink), grids, tuple(classes), levels, crop)


def _sides(item: Labelled, grid: Grid) -> Array:
    return boxes.sides(boxes.transformed(~grid.transform, shapely.bounds(item.shapes)))


def _shrink(sizes: Array, indexes: Array) -> float:
    """The coarsest resolution at which typical objects are easy and the small ones of every class are visible."""
    smallest_class = min(np.median(sizes[indexes == index]) for index in np.unique(indexes))
    ideal = min(np.median(sizes) / TYPICAL_PX, min(np.percentile(sizes, 5), smallest_class) / SMALL_PX)
    # Enlarging adds no detail, so go only as far as small objects need.
    if ideal < 1:
        ideal = min(1, min(np.percentile(sizes, 10), smallest_class) / SMALL_PX)
    return float(SHRINKS[np.abs(np.log(SHRINKS / ideal)).argmin()])


def _levels(classes: Sequence[Class]) -> tuple[Level, ...]:
    longest = max(entry.largest for entry in classes)
    count = 1 + max(0, math.ceil(math.log(longest / (LARGE_PX * LEVEL_OVERLAP), ZOOM_STEP)))
    levels = []
    for step in range(count):
        smallest = LARGE_PX / ZOOM_STEP / LEVEL_OVERLAP if step else 0
        largest = LARGE_PX * LEVEL_OVERLAP if step < count - 1 else NO_LIMIT_PX
        zoom = ZOOM_STEP**step
        if any(entry.largest / zoom >= smallest and entry.smallest / zoom <= largest for entry in classes):
            levels.append(Level(zoom, smallest, largest))
    return tuple(levels)
