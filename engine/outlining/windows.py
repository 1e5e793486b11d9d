"""Objects in groups that can share one look at the imagery."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from .. import boxes
from ..boxes import Array
from ..imagery.grid import Grid, Window
from ..prediction import tiler

SIDE_PX = 1024
#: SAM's masks have a cell for every 4 px, so an object is seen at least this long, as far as enlarging can do that.
SMALLEST_PX, MAX_ENLARGEMENT = 32, 4


@dataclass(frozen=True)
class Group:
    grid: Grid
    window: Window
    rows: Array


def groups(bounds: Array, grid: Grid, imaged: shapely.Geometry, fixed: bool) -> Iterator[Group]:
    """`bounds` (N, 4) are in map units, with their centres on the imagery.

    Unless `fixed`, each gets a resolution to suit it. Windows are opened for the smallest objects first, and larger
    ones that fit in them come along.
    """
    lengths = boxes.sides(boxes.transformed(~grid.transform, bounds)).max(1)
    waiting, zoom = np.ones(len(bounds), bool), 1 if fixed else 1 / MAX_ENLARGEMENT
    tree = shapely.STRtree(shapely.points(boxes.centres(bounds)))
    while waiting.any():
        due, level = waiting & (fixed | (lengths / zoom < 2 * SMALLEST_PX)), grid.coarser(zoom)
        in_pixels = boxes.transformed(~level.transform, bounds)
        region = shapely.multipoints(boxes.centres(bounds[due]))
        reach = SMALLEST_PX * level.transform.a
        near = region.envelope.buffer(reach, cap_style="square", join_style="mitre").intersection(imaged.envelope)
        for core, window in tiler.fixed(level, (SIDE_PX, SIDE_PX), near, imaged):
            ground = level.outline(window)
            rows = tree.query(ground)
            visible = boxes.transformed(~level.transform, np.array([imaged.bounds]))[0]
            seen = in_pixels[rows].clip(np.tile(visible[:2], 2), np.tile(visible[2:], 2))
            rows = rows[waiting[rows] & ((seen - window) * (1, 1, -1, -1) > -1).all(1)]
            own = boxes.within(in_pixels[rows], shapely.box(*core))
            if due[rows[own]].any():
                waiting[rows[own]] = False
                yield Group(level, window, rows[own])
        zoom *= 2
