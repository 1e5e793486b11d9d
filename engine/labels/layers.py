"""Vector layers as label tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS
lazy import pyogrio

from ...jobs import (
    CLASS_FIELDS,
    RASTER_FILE,
    REJECTED,
    REVIEW_FIELD,
    SCORE_NAMES,
    UNNAMED_CLASS,
    ZONE_FIELDS,
    LabelError,
    Vector,
    class_hint,
    field_text,
)
from .. import boxes
from ..boxes import Array
from ..imagery.ground import reproject_shapes
from ..imagery.scene import Scene
from .table import Table


def read_labels(vector: Vector, field: str | None, scenes: Sequence[Scene]) -> list[Table]:
    return _read(vector, "LABELS", field, CLASS_FIELDS, scenes)


def read_areas(vector: Vector, field: str | None, scenes: Sequence[Scene]) -> list[Table]:
    return _read(vector, "AREAS", field, ZONE_FIELDS, scenes)


def _read(vector: Vector, what: str, field: str | None, usual: Sequence[str], scenes: Sequence[Scene]) -> list[Table]:
    """For each scene, the rows that belong to it, in its map units."""
    names = vector.per_raster or [vector.layer] * len(scenes)
    read = {name: _layer(replace(vector, layer=name), what, field, usual, scenes) for name in set(names)}
    tables = [read[name] for name in names]
    unplaced = sum(scene.placement.is_bare for scene in scenes)
    if unplaced > 1 and None in set(tables[0].sources):
        raise LabelError(
            f"{unplaced} of the rasters have no georeference and so lie on top of each other. "
            f"Give every feature of {what} a `source` field with the name of its raster."
        )
    placed = [table.on(scene) for table, scene in zip(tables, scenes, strict=True)]
    if not any(placed):
        raise LabelError(
            f"The `source` field of {what} names other rasters, such as '{tables[0].sources[0]}', and none names "
            f"{scenes[0].name}. Choose those rasters, or empty the field."
        )
    return placed


def read_file(vector: Vector, what: str, field: str | None = None, usual: Sequence[str] = CLASS_FIELDS) -> Table:
    """A whole layer in its own CRS. It may be empty."""
    try:
        layer = vector.layer or _only_layer(vector.path, what)
        meta, ids, geometry, values = pyogrio.raw.read(vector.path, layer=layer, force_2d=True, return_fids=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise LabelError(f"{what} can't be read: {error}") from error
    if geometry is None and len(ids):
        raise LabelError(f"{what} is a table with no geometry. Choose a layer of polygons or points.")
    shapes = shapely.from_wkb(np.empty(0, object) if geometry is None else geometry, on_invalid="fix")
    if shapely.get_dimensions(shapes).max(initial=0) == 1:
        raise LabelError(f"{what} holds lines. Draw a rectangle, a polygon or a point for each instead.")

    columns = {name.casefold(): column for name, column in zip(meta["fields"], values, strict=True)}
    if field and len(shapes) and field.casefold() not in columns:
        raise LabelError(f"{what} has no field '{field}'. Its fields are: {', '.join(meta['fields']) or 'none'}.")

    def text(*names: str) -> Array:
        return next((_text(columns[name]) for name in names if name in columns), np.full(len(shapes), None))

    hint = ""
    names = text(field.casefold()) if field else text(*usual)
    if usual is ZONE_FIELDS:
        names = np.where(names.astype(bool), names, _text(ids))
    elif not field and not names.astype(bool).any():
        names[:] = UNNAMED_CLASS
        hint = class_hint({name: set(_text(columns[name][:1000])) for name in columns})
    more = {
        "score": _scores(next((columns[name] for name in SCORE_NAMES if name in columns), np.ones(len(shapes))), what),
        "scored": np.full(len(shapes), not columns.keys().isdisjoint(SCORE_NAMES)),
        "difficult": np.isin(text("difficult"), ["1", "2", "True"]),
        "review": text(REVIEW_FIELD),
        "oriented": np.full(len(shapes), {"azimuth", "length_m", "model"} <= columns.keys()),
        # Only Segment's polygons have an area and no length.
        "mapped": np.full(len(shapes), {"area_m2", "model"} <= columns.keys() and "length_m" not in columns),
    }
    return Table(shapes, names, text("source"), CRS.from_user_input(meta["crs"]) if meta["crs"] else None, more, hint)


def _layer(vector: Vector, what: str, field: str | None, usual: Sequence[str], scenes: Sequence[Scene]) -> Table:
    # QGIS's copy holds the chosen field under its usual name.
    table = read_file(vector, what, field and usual[0] if vector.per_raster else field, usual)
    if not len(table):
        raise LabelError(f"{what} has no features. Draw some, or check its filter and selection.")
    if usual is ZONE_FIELDS and shapely.get_dimensions(table.shapes).max() == 0:
        raise LabelError(f"{what} holds points. Draw a polygon for each area instead.")
    if not _names_rasters(table, scenes):
        table.sources[:] = None
    # A layer of reviewed results can serve as labels, less what was found wrong.
    table = table[table.more["review"] != REJECTED]
    return replace(table, crs=None) if vector.per_raster else table


def _names_rasters(table: Table, scenes: Sequence[Scene]) -> bool:
    """OpenStreetMap and others use `source` for credit, as in "Bing"."""
    given = set(table.sources) - {None}
    return any(RASTER_FILE.search(name) or any(scene.answers_to(name) for scene in scenes) for name in given)


def placed(table: Table, scene: Scene, what: str) -> tuple[Array, Array]:
    """Every shape in the scene's map units, and the rows of those that lie on it."""
    shapes = reproject_shapes(table.shapes, table.crs, scene.crs)
    on = boxes.within(shapely.bounds(shapes).reshape(-1, 4), scene.footprint)
    # Pictures with no georeference lie on top of each other, so only `source` tells them apart.
    if scene.placement.is_bare and _names_rasters(table, [scene]):
        on &= np.array([source is None or scene.answers_to(source) for source in table.sources], bool)
    if len(table) and not on.any():
        raise LabelError(
            f"None of {what} lies on {scene.name}, which covers {scene.describe_extent()}. Check each CRS."
        )
    return shapes, np.flatnonzero(on)


def _scores(column: Array, what: str) -> Array:
    """What a person added to a layer of results has no score, and is as sure as can be."""
    if column.dtype == object:
        try:
            column = np.array([(field_text(cell) or "nan").replace(",", ".") for cell in column], float)
        except ValueError as error:
            if what == "INPUT":
                raise LabelError(f"The scores of {what} should be numbers: {error}.") from error
            column = np.ones(len(column))
    return np.where(np.isnan(column.astype(float)), np.nanmax(column.astype(float), initial=1), column)


def _only_layer(path: str, what: str) -> str | None:
    names = [name for name, geometry in pyogrio.list_layers(path) if geometry]
    if len(names) > 1:
        raise LabelError(
            f"{Path(path).name} has the layers {', '.join(names)}. Name one for {what}: '{path}|layername={names[0]}'."
        )
    return names[0] if names else None


def _text(column: Array) -> Array:
    return np.array([field_text(value) for value in column.tolist()], object)
