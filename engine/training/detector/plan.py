"""The choices that the labels call for: the working resolution, the levels and the crop size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....models.card import NO_LIMIT_PX, Card, Class, Level
from ....models.catalogue import Architecture
from ...boxes import Array
from ...labels.objects import ObjectLabels
from ...monitor import Monitor
from ..scale import Scale

#: In model pixels: the size at which objects are learned fastest, the least at which they are learned well,
#: and the longest that one level answers for.
TYPICAL_PX, SMALL_PX, LARGE_PX = 42, 20, 112
#: An oriented object counts as at most this many times its width, so that thin ones side by side stay apart.
WIDTH_TO_SIZE = 1.5
ZOOM_STEP = 4
#: Objects within this factor of the boundary between two levels are found on both.
LEVEL_OVERLAP = 1.25


@dataclass(frozen=True)
class Plan:
    scale: Scale
    classes: tuple[Class, ...]
    levels: tuple[Level, ...]
    crop_px: int

    @property
    def sides(self) -> Array:
        """(N, 2) of the objects, as the network sees them on each level that answers for them."""
        seen = [(level, self.scale.sides / level.zoom) for level in self.levels]
        return np.vstack([own[(own.max(1) >= level.smallest) & (own.max(1) <= level.largest)] for level, own in seen])

    def __str__(self) -> str:
        coarser = "".join(f", and {level.zoom} times coarser for larger objects" for level in self.levels[1:])
        low, high = min(entry.smallest for entry in self.classes), max(entry.largest for entry in self.classes)
        sizes = f"{low:.0f} to {high:.0f} px"
        return f"Working at {self.scale}, where objects are {sizes}{coarser}. Crops are {self.crop_px} px."


def make(
    labels: ObjectLabels, architecture: Architecture, resolution: float | None, start: Card | None, monitor: Monitor
) -> Plan:
    indexes = np.concatenate([item.classes for item in labels.items])

    def ideal(sides: Array) -> float:
        sizes = np.sqrt(sides.prod(1))
        return _ideal_shrink(np.minimum(sizes, sides.min(1) * WIDTH_TO_SIZE) if labels.oriented else sizes, indexes)

    scale = Scale.choose(labels.items, resolution, start, ideal, monitor, labels.oriented)
    lengths = scale.sides.max(1)
    classes = []
    for index, name in enumerate(labels.names):
        own = lengths[indexes == index]
        known = own if len(own) else lengths
        classes.append(Class(name, len(own), round(float(known.min()), 1), round(float(known.max()), 1)))
    levels = _levels(classes)
    crop = architecture.crop_px or (96 if np.percentile(lengths, 98) <= 48 else 128)
    return Plan(scale, tuple(classes), levels, crop)


def _ideal_shrink(sizes: Array, indexes: Array) -> float:
    """The coarsest resolution at which typical objects are easy and the small ones of every class are visible."""
    smallest_class = min(np.median(sizes[indexes == index]) for index in np.unique(indexes))
    ideal = min(np.median(sizes) / TYPICAL_PX, min(np.percentile(sizes, 5), smallest_class) / SMALL_PX)
    # Enlarging adds no detail, so go only as far as small objects need.
    if ideal < 1:
        ideal = min(1, min(np.percentile(sizes, 10), smallest_class) / SMALL_PX)
    return float(ideal)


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
