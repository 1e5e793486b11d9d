"""Vector layers as label tables."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS
lazy import pyogrio

from ...jobs import CLASS_FIELDS, ZONE_FIELDS, LabelError, Vector, field_text
from ..boxes import Array
from ..imagery.scene import Scene
from .table import Table

RASTER_FILE = re.compile(r"\.(tiff?|jpe?g|jp2|png|vrt|img|ecw|sid|webp|bmp|nc)$", re.IGNORECASE)
UNNAMED_CLASS = "object"


def read_labels(vector: Vector, field: str | None, scenes: Sequence[Scene]) -> list[Table]:
    return _read(vector, "LABELS", field, CLASS_FIELDS, scenes)


def read_areas(vector: Vector, field: str | None, scenes: Sequence[Scene]) -> list[Table]:
    return _read(vector, "AREAS", field, ZONE_FIELDS, scenes)


def _read(vector: Vector, what: str, field: str | None, usual: Sequence[str], scenes: Sequence[Scene]) -> list[Table]:
    """For each scene, the rows that belong to it, in its map units."""
    names = vector.per_raster or [vector.layer] * len(scenes)
    read = {name: _layer(vector, name, what, field, usual, scenes) for name in set(names)}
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


def _layer(
    vector: Vector, layer: str | None, what: str, field: str | None, usual: Sequence[str], scenes: Sequence[Scene]
) -> Table:
    try:
        if layer is None:
            layer = _only_layer(vector.path, what)
        meta, ids, geometry, values = pyogrio.raw.read(vector.path, layer=layer, force_2d=True, return_fids=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise LabelError(f"{what} can't be read: {error}") from error
    if geometry is None or not len(geometry):
        raise LabelError(f"{what} has no features. Draw some polygons, or check its filter and selection.")
    shapes = shapely.from_wkb(geometry, on_invalid="fix")
    if shapely.get_dimensions(shapes).max() in {0, 1}:
        raise LabelError(f"{what} holds points or lines. Draw a rectangle or a polygon for each instead.")

    columns = {name.casefold(): column for name, column in zip(meta["fields"], values, strict=True)}
    if field and field.casefold() not in columns:
        raise LabelError(f"{what} has no field '{field}'. Its fields are: {', '.join(meta['fields']) or 'none'}.")
    chosen = field.casefold() if field else next((name for name in usual if name in columns), None)
    names = _text(columns[chosen]) if chosen else np.full(len(shapes), None)
    if usual is ZONE_FIELDS:
        names = np.where(names.astype(bool), names, _text(ids))
    elif not field and not names.any():
        names[:] = UNNAMED_CLASS

    sources = _text(columns["source"]) if "source" in columns else np.full(len(shapes), None)
    # OpenStreetMap and others use `source` for credit, as in "Bing".
    given = set(sources) - {None}
    if not any(RASTER_FILE.search(name) or any(scene.answers_to(name) for scene in scenes) for name in given):
        sources[:] = None
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] and not vector.per_raster else None
    return Table(shapes, names, sources, crs)


def _only_layer(path: str, what: str) -> str | None:
    names = [name for name, geometry in pyogrio.list_layers(path) if geometry]
    if len(names) > 1:
        raise LabelError(
            f"{Path(path).name} has the layers {', '.join(names)}. Name one for {what}: '{path}|layername={names[0]}'."
        )
    return names[0] if names else None


def _text(column: Array) -> Array:
    return np.array([field_text(value) for value in column.tolist()], object)
