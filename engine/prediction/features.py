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
from rasterio.crs import CRS
from rasterio.errors import CRSError

from ...jobs import COUNT_FIELDS, OBJECT_FIELDS, Count, ImageryError, OptionError, OutputError
from .. import boxes, outputs
from ..boxes import Array, Objects
from ..imagery.ground import reproject_shapes
from ..imagery.scene import Scene

BATCH = 20_000
#: Formats that grow by appending. Others are written at once, since each append would rewrite the file.
APPENDABLE = {"GPKG", "ESRI Shapefile", "GeoJSONSeq", "SQLite"}

warnings.filterwarnings("ignore", "'crs' was not provided")


class ObjectWriter:
    def __init__(self, path: Path, scene: Scene, model: str, classes: Sequence[str], crs: CRS | None) -> None:
        self._path, self._scene, self._model, self._crs = path, scene, model, crs
        self._classes = np.array(classes, object)
        self._streams = driver(path) in APPENDABLE
        self._waiting: list[tuple[Objects, Array]] = []
        self._started = False
        self.count = 0

    def add(self, objects: Objects, zones: Array) -> None:
        self._waiting.append((objects, zones))
        self.count += len(objects)
        if self._streams and sum(len(part) for part, _ in self._waiting) >= BATCH:
            self.flush()

    def flush(self) -> None:
        objects = Objects.join([part for part, _ in self._waiting])
        zones = np.concatenate([np.empty(0, object), *(names for _, names in self._waiting)])
        scene = self._scene
        metres = scene.metres_per_unit(boxes.centres(objects.boxes)) if len(objects) else None
        sides = boxes.sides(objects.boxes) * (np.nan if metres is None else metres)
        columns = {
            "class": self._classes[objects.classes],
            "score": objects.scores.round(4),
            "length_m": sides.max(1).round(3),
            "width_m": sides.min(1).round(3),
            "area_m2": sides.prod(1).round(4),
            "source": [scene.name] * len(objects),
            "date": [scene.date] * len(objects),
            "model": [self._model] * len(objects),
            "zone": zones,
        }
        shapes = reproject_shapes(boxes.polygons(objects.boxes), scene.crs, self._crs)
        if shapely.is_empty(shapes).any():
            raise ImageryError(f"{scene.name} lies outside what the output CRS can show. Choose another CRS.")
        place = {"geometry_type": "Polygon", "crs": self._crs.to_wkt() if self._crs else None}
        _write(self._path, shapely.to_wkb(shapes), columns, OBJECT_FIELDS, append=self._started, **place)
        self._waiting, self._started = [], True


def output_crs(scene: Scene, wanted: str | None) -> CRS | None:
    if wanted and scene.crs is None:
        raise OptionError(f"{scene.name} has no CRS, so results can't be put in another. Leave CRS empty.")
    try:
        return CRS.from_user_input(wanted) if wanted else scene.crs
    except (CRSError, ValueError) as error:
        raise OptionError(f"'{wanted}' isn't a known CRS. Give one such as EPSG:32614.") from error


def write_counts(target: Path, rows: Sequence[Count], append: bool) -> None:
    columns: dict[str, Any] = dict(zip(COUNT_FIELDS, zip(*map(astuple, rows), strict=True), strict=True))
    if append and target.exists():
        with _plain_errors(target):
            meta, _, _, earlier = pyogrio.raw.read(target)
            if len(pyogrio.list_layers(target)) > 1 or list(meta["fields"]) != list(COUNT_FIELDS):
                raise OutputError(f"{target} holds more than a table of counts, so rows aren't added. Choose another.")
        columns = {name: [*old, *columns[name]] for name, old in zip(COUNT_FIELDS, earlier, strict=True)}
    with outputs.whole(target) as path:
        _write(path, None, columns, COUNT_FIELDS)


def driver(path: Path) -> str:
    try:
        return "GeoJSON" if path.suffix.lower() == ".json" else pyogrio.detect_write_driver(str(path))
    except ValueError as error:
        raise OutputError(f"{path.name} names no vector format. End it in .gpkg, .geojson, .shp or .csv.") from error


def _write(path: Path, shapes: Array | None, columns: Mapping[str, Any], kinds: Mapping[str, type], **how: Any) -> None:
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
