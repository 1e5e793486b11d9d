"""A model's results as features, written in batches."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np
import shapely

from ...jobs import Count, ImageryError, OptionError, Predict
from ...models.card import Card
from .. import tables
from ..boxes import Array
from ..imagery.ground import parse_crs, reproject_shapes
from ..imagery.scene import Scene
from .places import Place

BATCH = 5_000
#: Formats that grow by appending. Others are written at once, since each append would rewrite the file.
APPENDABLE = {"GPKG", "ESRI Shapefile", "GeoJSONSeq", "SQLite"}


class Writer:
    """With no `path`, features are only counted. They are in the CRS of `scene`, unless the job names another."""

    def __init__(self, path: Path | None, fields: tables.Fields, scene: Scene, card: Card, job: Predict) -> None:
        if job.crs and scene.crs is None:
            raise OptionError(f"{scene.name} has no CRS, so results can't be put in another. Leave CRS empty.")
        self._path, self._fields, self._model = path, fields, Path(job.model).stem
        self._crs = parse_crs(job.crs) if job.crs else scene.crs
        self._classes, self._geometry = np.array(card.class_names, object), "Point" if card.points else "Polygon"
        self._waiting: list[dict[str, Array]] = []
        self._written: int | None = None
        self.count = 0

    def add(self, place: Place, shapes: Array, classes: Array, scores: Array, zones: Array, **more: Array) -> None:
        """`shapes` are in the place's map units. `more` has the other columns."""
        self.count += len(shapes)
        if self._path is None:
            return
        origin = {
            name: np.full(len(shapes), value, object)
            for name, value in (("date", place.scene.date), ("model", self._model))
        }
        origin["source"] = place.sources_of(shapes)
        shapes = reproject_shapes(shapes, place.scene.crs, self._crs)
        if shapely.is_empty(shapes).any():
            raise ImageryError(f"{place.scene.name} lies outside what the output CRS can show. Choose another CRS.")
        self._waiting.append(
            {"shape": shapes, "class": self._classes[classes], "score": scores.round(4), "zone": zones} | more | origin
        )
        if self.count - (self._written or 0) >= BATCH and tables.driver(self._path) in APPENDABLE:
            self.flush()

    def flush(self) -> None:
        if self._path is None or (self._written is not None and not self._waiting):
            return
        names = "shape", *self._fields
        columns = {
            name: np.concatenate([part[name] for part in self._waiting] or [np.empty(0, object)]) for name in names
        }
        append = self._written is not None
        tables.write_features(self._path, columns["shape"], columns, self._fields, self._crs, self._geometry, append)
        self._waiting, self._written = [], self.count


def write_counts(job: Predict, counts: Sequence[Count], fields: tables.Fields) -> None:
    if job.output_counts:
        tables.write_rows(Path(job.output_counts), list(map(astuple, counts)), fields, job.append_counts)
