"""Features and rows as vector files."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS
lazy import pyarrow
lazy import pyogrio

from ..jobs import ROW_FIELD, OutputError, Vector, csv_text, from_csv_text
from . import outputs
from .boxes import Array

type Fields = Mapping[str, type]

warnings.filterwarnings("ignore", "'crs' was not provided")


def driver(path: Path) -> str:
    try:
        return "GeoJSON" if path.suffix.lower() == ".json" else pyogrio.detect_write_driver(str(path))
    except ValueError as error:
        raise OutputError(f"{path.name} names no vector format. End it in .gpkg, .geojson, .shp or .csv.") from error


def write_features(
    path: Path,
    shapes: Array,
    columns: Mapping[str, Any],
    fields: Fields,
    crs: CRS | None,
    geometry: str | None = None,
    append: bool = False,
) -> None:
    """Without a `geometry` type, the shapes decide, and all are multipart if any is."""
    if geometry is None:
        points = len(shapes) and (shapely.get_dimensions(shapes) == 0).all()
        multi = (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any()
        mixed = len(np.unique(shapely.get_dimensions(shapes))) > 1
        geometry = "Unknown" if mixed else "Multi" * bool(multi) + ("Point" if points else "Polygon")
    how: dict[str, Any] = {
        "geometry_type": geometry,
        "promote_to_multi": geometry.startswith("Multi"),
        "append": append,
    }
    if driver(path) == "CSV":
        how["layer_options"] = {"GEOMETRY": "AS_WKT"}
    _write(path, shapely.to_wkb(shapes), columns, fields, crs=crs.to_wkt() if crs else None, **how)


def copy_features(source: Vector, path: Path, shapes: Array, added: Mapping[str, Array], crs: CRS | None) -> None:
    """A layer with new shapes and further numbers. Through Arrow, its own fields keep their types and their nulls."""
    meta, table = pyogrio.read_arrow(source.path, layer=source.layer)
    old = meta["geometry_name"] or "wkb_geometry"
    table = table.select([name for name in table.column_names if name != old and name.casefold() not in added])
    for number, column in enumerate(table.columns):
        if driver(path) == "CSV" and pyarrow.types.is_string(column.type):
            escaped = pyarrow.array(map(csv_text, column.to_pylist()), column.type)
            table = table.set_column(number, table.field(number), escaped)
    for name, values in added.items():
        table = table.append_column(name, pyarrow.array(values, from_pandas=True))
    table = table.append_column("geometry", pyarrow.array(shapely.to_wkb(shapes), pyarrow.binary()))
    multi = (shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOLYGON).any()
    options = {"GPKG": {"FID": ROW_FIELD}, "CSV": {"GEOMETRY": "AS_WKT"}}.get(driver(path))
    how = {"geometry_type": "MultiPolygon" if multi else "Polygon", "crs": crs.to_wkt() if crs else None}
    with _plain_errors(path):
        pyogrio.write_arrow(table, path, driver=driver(path), geometry_name="geometry", layer_options=options, **how)


def write_rows(target: Path, rows: Sequence[Sequence[object]], fields: Fields, append: bool = False) -> None:
    columns: dict[str, Any] = dict(zip(fields, zip(*rows, strict=True), strict=True))
    if append and target.exists():
        with _plain_errors(target):
            meta, _, _, earlier = pyogrio.raw.read(target)
            if len(pyogrio.list_layers(target)) > 1 or list(meta["fields"]) != list(fields):
                raise OutputError(f"{target} holds more than a table of counts, so rows aren't added. Choose another.")
        if driver(target) == "CSV":
            earlier = [[from_csv_text(cell or "") or None for cell in column] for column in earlier]
        columns = {name: [*old, *columns[name]] for name, old in zip(fields, earlier, strict=True)}
    with outputs.whole(target) as path:
        _write(path, None, columns, fields)


def _write(path: Path, shapes: Array | None, columns: Mapping[str, Any], fields: Fields, **how: Any) -> None:
    values = [np.asarray(columns[name], object if kind is str else kind) for name, kind in fields.items()]
    if driver(path) == "CSV":
        values = [
            np.array([csv_text(cell) for cell in column], object) if column.dtype == object else column
            for column in values
        ]
    with _plain_errors(path):
        pyogrio.raw.write(path, shapes, values, list(fields), driver=driver(path), encoding="UTF-8", **how)


@contextmanager
def _plain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OutputError(f"Can't write {path.name}: {error}. Check that the disk has room.") from error
