"""Where the tiles of an export lie, and which labels each holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ...jobs import ExportTiles
from .. import boxes
from ..boxes import Array
from ..imagery.grid import Grid, Window
from ..labels.labelled import Labelled
from ..labels.table import polygonal

DEFAULT_EMPTY_SHARE = 0.1


@dataclass(frozen=True)
class Cut:
    """One tile. Its shapes are in its own pixels."""

    window: Window
    split: str
    #: The ground of its split, in map units. Beyond that the tile is blank.
    ground: shapely.Geometry
    #: All that reach into it, and which of them are visible enough to be objects.
    shapes: Array
    #: Their rows in the scene's labels.
    rows: Array
    visible: Array


def plan(
    item: Labelled,
    grid: Grid,
    parts: dict[str, shapely.Geometry],
    complete: bool,
    job: ExportTiles,
    rng: np.random.Generator,
) -> list[Cut]:
    """`complete` says that ground with no label is known to be empty."""
    shapes = shapely.transform(item.shapes, lambda points: boxes.apply(~grid.transform, points).round(6))
    tree = shapely.STRtree(shapes)
    share = DEFAULT_EMPTY_SHARE * complete if job.empty_share is None else job.empty_share
    cuts = []
    for split, ground in parts.items():
        pixels = shapely.transform(ground, lambda points: boxes.apply(~grid.transform, points).round(6))
        shapely.prepare(pixels)
        for window in _windows(pixels, job.tile_size, job.overlap):
            frame = shapely.box(*window)
            frame = frame if pixels.contains(frame) else frame.intersection(pixels)
            near = np.sort(tree.query(frame, "intersects"))
            clipped = shapes[near]
            crossing = ~shapely.within(clipped, frame)
            clipped[crossing] = polygonal(shapely.intersection(clipped[crossing], frame))
            # An object larger than a tile is judged by how much of the tile it fills.
            seen = shapely.area(clipped) / np.minimum(shapely.area(shapes[near]), job.tile_size**2)
            visible = (seen > 0) & (seen >= job.min_visible - 1e-9)
            if frame.area and (visible.any() or (job.format == "masks" and seen.any()) or rng.random() < share):
                own = shapely.transform(clipped[seen > 0], lambda points, corner=window[:2]: points - corner)
                cuts.append(Cut(window, split, ground, own, near[seen > 0], visible[seen > 0]))
    return cuts


def _windows(region: shapely.Geometry, side: int, overlap: int) -> list[Window]:
    """The last of each row and column is moved back to end at the region's edge."""
    found = []
    # Parts within a tile of each other share one grid, so that no tile is written twice.
    for near in shapely.get_parts(
        shapely.union_all(shapely.buffer(shapely.envelope(shapely.get_parts(region)), side / 2))
    ):
        if (part := region.intersection(near)).area:
            left, top, right, bottom = map(int, (*np.floor(part.bounds[:2]), *np.ceil(part.bounds[2:])))
            columns, rows = (_spans(*edges, side, overlap) for edges in ((left, right), (top, bottom)))
            found += [Window(x[0], y[0], x[1], y[1]) for y in rows for x in columns]
    return found


def _spans(low: int, high: int, side: int, overlap: int) -> Sequence[tuple[int, int]]:
    last = int(max(low, high - side))
    return [(start, int(min(start + side, high))) for start in (*range(low, last, side - overlap), last)]
