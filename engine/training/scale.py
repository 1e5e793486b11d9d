"""The working resolution, and each scene's grid at it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from ...jobs import ImageryError
from ...models.card import Card
from .. import boxes, rotated
from ..boxes import Array
from ..imagery.grid import Grid, shrink_at, shrink_for
from ..labels.labelled import Labelled
from ..monitor import Monitor

SHRINKS = np.array([1 / 3, 1 / 2, 2 / 3, *(base * 2.0**power for power in range(10) for base in (1, 1.5))])


@dataclass(frozen=True)
class Scale:
    #: Metres a model pixel, where that is known.
    resolution: float | None
    #: Pixels of the typical scene in a model pixel.
    shrink: float
    grids: tuple[Grid, ...]
    #: The sides (N, 2) of every labelled shape, in model pixels.
    sides: Array

    @classmethod
    def choose(
        cls,
        labelled: Sequence[Labelled],
        resolution: float | None,
        start: Card | None,
        ideal_shrink: Callable[[Array], float],
        monitor: Monitor,
        oriented: bool = False,
    ) -> Self:
        """`ideal_shrink` gets the shapes' sides in the typical scene's pixels, and is asked if nothing else decides."""
        sizes = [item.scene.pixel_size for item in labelled]
        if any(sizes) and not all(sizes):
            unknown = labelled[sizes.index(None)].scene.name
            raise ImageryError(f"{unknown} has no georeference, unlike the others. Give its PIXEL_SIZE in metres.")
        # Lengths are in metres, or in raster pixels where there is no georeference.
        pixel = np.array([size or 1 for size in sizes])
        usual = int(np.argsort(pixel)[len(pixel) // 2])
        native = [sides(item, Grid.of(item.scene, 1, item.known), oriented) for item in labelled]
        lengths = np.vstack([own * size for own, size in zip(native, pixel, strict=True)])
        if resolution:
            shrink = shrink_at(labelled[usual].scene, resolution)
        elif start:
            shrink = shrink_for(labelled[usual].scene, start, None, monitor)
        else:
            ideal = ideal_shrink(lengths / pixel[usual])
            shrink = SHRINKS[np.abs(np.log(SHRINKS / ideal)).argmin()]
        working = float(shrink * pixel[usual])
        grids = [Grid.of(item.scene, working / size, item.known) for item, size in zip(labelled, pixel, strict=True)]
        return cls(working if all(sizes) else None, float(shrink), tuple(grids), lengths / working)

    def __str__(self) -> str:
        return f"{self.resolution:.3g} m a pixel" if self.resolution else f"{self.shrink:.3g} raster pixels a pixel"


def sides(item: Labelled, grid: Grid, oriented: bool) -> Array:
    """(N, 2), in the pixels of `grid`."""
    if oriented:
        return boxes.sides(rotated.frames(rotated.corners(boxes.moved(~grid.transform, item.shapes)))[0])
    return boxes.sides(boxes.transformed(~grid.transform, shapely.bounds(item.shapes)))
