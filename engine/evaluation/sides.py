"""The two sides of a comparison in one CRS and with one class table."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS

from ...jobs import RASTER_FILE, REJECTED, UNNAMED_CLASS, Evaluate, LabelError, Vector
from ..boxes import Array
from ..imagery.ground import WGS84, Placement, reproject, reproject_shapes
from ..imagery.scene import describe_bounds
from ..labels import classes, layers
from ..labels.table import Table, polygonal
from ..monitor import Monitor

type Lookup = dict[str | None, int]


@dataclass(frozen=True)
class Classes:
    names: list[str]
    found: Lookup
    reference: Lookup


def read(vector: Vector, what: str, field: str | None, monitor: Monitor) -> Table:
    table = layers.read_file(vector, what, field)
    blank = shapely.is_missing(table.shapes) | shapely.is_empty(table.shapes)
    if blank.any():
        monitor.warn(f"{blank.sum()} features of {what} have no geometry, and are left out.")
    if (rejected := table.more["review"] == REJECTED).any():
        monitor.log(f"{rejected.sum()} features of {what} were rejected in review, and are left out.")
    table = table[~blank & ~rejected]
    if len(table) and (shapely.get_dimensions(table.shapes) == 0).all():
        points, rows = shapely.get_parts(table.shapes, return_index=True)
        return replace(table[rows], shapes=points)
    return table


def plots(job: Evaluate, crs: CRS | None) -> Array | None:
    if not job.areas:
        return None
    table = layers.read_file(job.areas, "AREAS")
    shapes = polygonal(reproject_shapes(table.shapes, table.crs, crs))
    if not (solid := shapely.area(shapes) > 0).any():
        raise LabelError("AREAS has no polygons. Draw some, or check its filter and selection.")
    if shapely.area(shapes).sum() > 1.05 * shapely.union_all(shapes).area:
        raise LabelError("Some AREAS overlap, so their ground would count twice. Dissolve them, or use separate plots.")
    return shapes[solid]


def shared_classes(
    found: Iterable[str | None], reference: Iterable[str | None], chosen: str | None, monitor: Monitor
) -> Classes:
    sides = Counter(found), Counter(reference)
    first, second = ({classes.fold(name) for name in side if name is not None} for side in sides)
    if chosen and {UNNAMED_CLASS} in (first, second) and first != second:
        # What has no class can only be the one class that is asked for.
        [(name, members), *more] = classes.parse(chosen).items()
        if more:
            raise LabelError("One side has no classes, so CLASSES must give just one. Or choose its class field.")
        chosen = f"{name}={','.join([*members, UNNAMED_CLASS])}"
    if chosen:
        # A name that CLASSES gives stands for itself too, as it does in the results of a model trained with it.
        groups = classes.parse(chosen)
        own = {name: [name] if classes.fold(name) in first | second else [] for name in groups}
        chosen = ";".join(f"{name}={','.join([*members, *own[name]])}" for name, members in groups.items())
    elif first and first.isdisjoint(second):
        if {UNNAMED_CLASS} not in (first, second) and max(len(first), len(second)) > 1:
            raise LabelError(
                f"The results and the reference have no class in common: {_some(first)} against {_some(second)}. "
                "Choose the class fields, or pair the names in CLASSES, as in wheat=22,23,24."
            )
        monitor.log(f"The results ({_some(first)}) and the reference ({_some(second)}) are compared as one class.")
        name = next((name for side in sides if len(side) == 1 for name in side if name), UNNAMED_CLASS)
        return Classes([name], *({key: 0 if key else classes.UNKNOWN for key in side} for side in sides))
    names, lookup = classes.index(sides[0] + sides[1], chosen, monitor)
    return Classes(names, lookup, lookup)


def scenes(found: Table, reference: Table, monitor: Monitor) -> tuple[list[str], list[Array]]:
    """The names of the rasters, and each feature's index among them. Features match only on the same raster."""
    sides = found, reference
    keys = [
        {one: RASTER_FILE.sub("", PureWindowsPath(one or "").name).casefold() for one in set(side.sources)}
        for side in sides
    ]
    first, second = ({*side.values()} for side in keys)
    pooled = [""], [np.zeros(len(side), int) for side in sides]
    # OpenStreetMap and others use `source` for credit, as in "Bing".
    if not any(RASTER_FILE.search(one or "") for side in keys for one in side) or not first:
        return pooled
    if "" in first | second or first.isdisjoint(second):
        if found.crs is None and max(len(first - {""}), len(second - {""})) > 1:
            raise LabelError(
                "Images with no georeference lie on top of each other, so every result and reference object needs "
                f"its image's name in a source field. They have {_some(first)} against {_some(second)}."
            )
        return pooled
    if absent := sorted(second - first):
        monitor.warn(
            f"The results have nothing on {len(absent)} of the reference's rasters ({', '.join(absent[:5])}), so every "
            "object there is a miss. If those weren't searched, filter the reference by its source field."
        )
    names = sorted(first | second)
    numbers = {name: number for number, name in enumerate(names)}
    return names, [
        np.array([numbers[own[one]] for one in side.sources], int) for side, own in zip(sides, keys, strict=True)
    ]


def in_metres(crs: CRS | None, shapes: Array, pixel_size: float | None) -> tuple[CRS | None, float | None]:
    """A CRS in which lengths near `shapes` are true, and its metres a unit. None where there is no georeference."""
    if crs is None:
        return None, pixel_size
    centre = shapely.total_bounds(shapes).reshape(2, 2).mean(0, keepdims=True)
    scale = Placement(Affine.scale(1e-5 if crs.is_geographic else 1), crs).metres_per_unit(centre)
    if scale is None or not (crs.is_geographic or crs.is_projected):
        return crs, crs.units_factor[1]
    if np.allclose(scale, 1, atol=0.002):
        return crs, 1
    [(longitude, latitude)] = reproject(centre, crs, WGS84)
    return CRS.from_proj4(f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"), 1


def check_overlap(found: Array, reference: Array) -> None:
    """`found` and `reference` are arrays of shapes in one CRS."""
    if not len(found):
        return
    first, second = shapely.total_bounds(found), shapely.total_bounds(reference)
    reach = 3 * max(*(first[2:] - first[:2]), *(second[2:] - second[:2]))
    if not shapely.box(*first).distance(shapely.box(*second)) <= reach and reach:
        raise LabelError(
            f"The results and the reference don't overlap: {describe_bounds(first)} against "
            f"{describe_bounds(second)}. Check that these are the right layers, and that each has its true CRS."
        )


def _some(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)[:8])
