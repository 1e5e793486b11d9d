"""Objects and counts as vector files."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely

from ...jobs import Count, ImageryError, OptionError, OutputError
from .. import outputs
from ..boxes import Array
from ..imagery.ground import parse_crs, reproject_shapes
from ..imagery.scene import Scene

BATCH = 20_000
#: Formats that grow by appending. Others are written at once, since each append would rewrite the file.
APPENDABLE = {"GPKG", "ESRI Shapefile", "GeoJSONSeq", "SQLite"}

warnings.filterwarnings("ignore", "'crs' was not provided")


class Writer:
    """Features in batches, with the columns `fields`. With no `path` they are only counted."""

    def __init__(
        self,
        path: Path | None,
        fields: Mapping[str, type],
        scene: Scene,
        model: str,
        classes: Sequence[str],
        crs: str | None,
    ) -> None:
        if crs and scene.crs is None:
            raise OptionError(f"{scene.name} has no CRS, so results can't be put in another. Leave CRS empty.")
        self._path, self._fields, self._scene, self._crs = path, fields, scene, parse_crs(crs) if crs else scene.crs
        self._origin = {"source": scene.name, "date": scene.date, "model": model}
        self._classes = np.array(classes, object)
        self._waiting: list[dict[str, Array]] = []
        self._written: int | None = None
        self.count = 0

    def add(self, shapes: Array, classes: Array, scores: Array, zones: Array, **sizes: Array) -> None:
        """`shapes` are in the scene's map units."""
        self.count += len(shapes)
        if self._path is None:
            return
        shapes = reproject_shapes(shapes, self._scene.crs, self._crs)
        if shapely.is_empty(shapes).any():
            raise ImageryError(f"{self._scene.name} lies outside what the output CRS can show. Choose another CRS.")
        own = {
            "shape": shapely.to_wkb(shapes),
            "class": self._classes[classes],
            "score": scores.round(4),
            "zone": zones,
        }
        self._waiting.append(
            own | sizes | {name: np.full(len(shapes), value, object) for name, value in self._origin.items()}
        )
        if self.count - (self._written or 0) >= BATCH and driver(self._path) in APPENDABLE:
            self.flush()

    def flush(self) -> None:
        if self._path is None or (self._written is not None and not self._waiting):
            return
        columns = {
            name: np.concatenate([part[name] for part in self._waiting] or [np.empty(0)])
            for name in ("shape", *self._fields)
        }
        place = {"geometry_type": "Polygon", "crs": self._crs.to_wkt() if self._crs else None}
        write(
            self._path,
            columns["shape"].astype(object),
            columns,
            self._fields,
            append=self._written is not None,
            **place,
        )
        self._waiting, self._written = [], self.count


def write_counts(target: Path, rows: Sequence[Count], fields: Mapping[str, type], append: bool) -> None:
    columns: dict[str, Any] = dict(zip(fields, zip(*map(astuple, rows), strict=True), strict=True))
    if append and target.exists():
        with _plain_errors(target):
            meta, _, _, earlier = pyogrio.raw.read(target)
            if len(pyogrio.list_layers(target)) > 1 or list(meta["fields"]) != list(fields):
                raise OutputError(f"{target} holds more than a table of counts, so rows aren't added. Choose another.")
        # A CSV file gives every cell as text, and an empty one for NULL.
        earlier = [[None if value == "" else value for value in column.tolist()] for column in earlier]
        columns = {name: [*old, *columns[name]] for name, old in zip(fields, earlier, strict=True)}
    with outputs.whole(target) as path:
        write(path, None, columns, fields)


def driver(path: Path) -> str:
    try:
        return "GeoJSON" if path.suffix.lower() == ".json" else pyogrio.detect_write_driver(str(path))
    except ValueError as error:
        raise OutputError(f"{path.name} names no vector format. End it in .gpkg, .geojson, .shp or .csv.") from error


def write(path: Path, shapes: Array | None, columns: Mapping[str, Any], kinds: Mapping[str, type], **how: Any) -> None:
    values = [np.asarray(columns[name], object if kind is str else kind) for name, kind in kinds.items()]
    if shapes is not None and driver(path) == "CSV":
        how["layer_options"] = {"GEOMETRY": "AS_WKT"}
    with _plain_errors(path):
        pyogrio.raw.write(path, shapes, values, list(kinds), driver=driver(path), encoding="UTF-8", **how)


@contextmanager
def _plain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OutputError(f"Can't write {path.name}: {error}. Check that the disk has room.") from error
