"""The Python interface. Options are those of the Processing algorithms, in lower case.

Each function also takes `on_event`, which gets progress and log lines, and `cancel`, a `threading.Event`.
Setting that stops the job, and makes training save the best weights so far.
"""

import datetime
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..jobs import (
    Controllability,
    Controlled,
    Detect,
    Detected,
    Evaluate,
    Evaluated,
    Event,
    Exported,
    ExportedModel,
    ExportModel,
    ExportTiles,
    Generate,
    Generated,
    Imported,
    ImportLabels,
    Job,
    Outline,
    Outlined,
    Raster,
    Segment,
    Segmented,
    StackBands,
    Stacked,
    TrainDetector,
    Trained,
    TrainGenerator,
    TrainSegmenter,
    Vector,
)
from . import runner
from .monitor import Monitor

type Location = str | os.PathLike[str]
type Locations = Location | Sequence[Location]

VECTORS, RASTERS = {"labels", "areas", "reference", "objects"}, {"input_raster", "reference_raster", "imagery"}


def train_detector(
    input: Locations | None = None, labels: Location | None = None, *, output: Location, **options: Any
) -> Trained:
    """Train on one or several rasters with a vector file of labels, or on a `dataset`, and save the model.

    `options` are the other fields of `jobs.TrainDetector`, such as `minutes`, `areas` and `classes`.
    """
    reviewed = tuple(_vector(layer.path) for layer in _rasters(options.pop("reviewed", None)))
    return _run(TrainDetector, inputs=_rasters(input), labels=labels, reviewed=reviewed, output=output, **options)


def train_segmenter(
    input: Locations | None = None,
    labels: Location | None = None,
    *,
    label_raster: Locations | None = None,
    output: Location,
    **options: Any,
) -> Trained:
    """Train on one or several rasters with polygons or rasters of class codes, and save the model.

    `options` are the other fields of `jobs.TrainSegmenter`, such as `minutes`, `classes` and `dates`.
    """
    rasters, codes = _rasters(input), _rasters(label_raster)
    return _run(TrainSegmenter, inputs=rasters, label_rasters=codes, labels=labels, output=output, **options)


def detect(input: Locations, model: Location, *, output: Location, **options: Any) -> Detected:
    """Find a model's objects on a raster, a list or a folder of them, and write them to a vector file.

    `options` are the other fields of `jobs.Detect`, such as `confidence`, `areas` and `crs`.
    """
    if options.get("reviewed"):
        options["reviewed"] = _vector(os.fspath(options["reviewed"]))
    first, *more = _rasters(input)
    return _run(Detect, input=first, more_inputs=tuple(more), model=model, output=output, **options)


def outline(input: Location, objects: Location, *, output: Location, **options: Any) -> Outlined:
    """Turn a vector file's boxes or points into outlines. `options` are the other fields of `jobs.Outline`."""
    return _run(Outline, input=Raster(os.fspath(input)), objects=objects, output=output, **options)


def segment(input: Locations, model: Location, **options: Any) -> Segmented:
    """Map a model's classes on a raster, a list or a folder of them. Several dates of one place give one map.

    `options` are the other fields of `jobs.Segment`, such as `output` for polygons, `output_raster` and `min_area`.
    """
    first, *more = _rasters(input)
    return _run(Segment, input=first, more_inputs=tuple(more), model=model, **options)


def stack_bands(input: Locations, *, output: Location, **options: Any) -> Stacked:
    """Make one raster of clear reflectance from Landsat or Sentinel-2 products of one date.

    `options` are the other fields of `jobs.StackBands`, such as `extent`.
    """
    return _run(StackBands, inputs=tuple(raster.path for raster in _rasters(input)), output=output, **options)


def evaluate(input: Location | None = None, reference: Location | None = None, **options: Any) -> Evaluated:
    """Score a layer, or an `input_raster` of classes, against a reference layer or a `reference_raster`.

    `options` are the other fields of `jobs.Evaluate`, such as `areas`, `iou`, `report` and `output`.
    """
    options |= {name: Raster(os.fspath(options[name])) for name in RASTERS if options.get(name)}
    return _run(Evaluate, input=input and _vector(os.fspath(input)), reference=reference, **options)


def import_labels(dataset: Location, *, output: Location, **options: Any) -> Imported:
    """Write a data set's labels as one vector file. `options` are the other fields of `jobs.ImportLabels`."""
    return _run(ImportLabels, dataset=dataset, output=output, **options)


def export_tiles(
    input: Locations | None = None, labels: Location | None = None, *, output: Location, **options: Any
) -> Exported:
    """Cut rasters with their labels, or a `dataset`, into a folder of tiles.

    `options` are the other fields of `jobs.ExportTiles`, such as `format`, `tile_size` and `overlap`.
    """
    return _run(ExportTiles, inputs=_rasters(input), labels=labels, output=output, **options)


def export_model(model: Location, *, output: Location, **options: Any) -> ExportedModel:
    """Save a model as one ONNX file. `options` are the other fields of `jobs.ExportModel`."""
    return _run(ExportModel, model=model, output=output, **options)


def train_generator(
    input: Locations | None = None, labels: Location | None = None, *, output: Location, **options: Any
) -> Trained:
    """Learn to generate imagery like one or several rasters, or a `dataset` folder, and save the model.

    `options` are the other fields of `jobs.TrainGenerator`, such as `minutes` and `start_from`.
    """
    return _run(TrainGenerator, inputs=_rasters(input), labels=labels, output=output, **options)


def generate(model: Location, *, output: Location, **options: Any) -> Generated:
    """Write synthetic GeoTIFFs.

    `options` are the other fields of `jobs.Generate`, such as `caption`, `date` and `location` (longitude, latitude).
    """
    return _run(Generate, model=model, output=output, **options)


def controllability(model: Location, **options: Any) -> Controlled:
    """Measure how much one field changes a generator's pictures, and with a `reference` how real they look.

    `options` are the other fields of `jobs.Controllability`, such as `field`, `caption` and `report`.
    """
    reference = options.pop("reference", None)
    return _run(partial(Controllability, reference=reference and os.fspath(reference)), model=model, **options)


def _run(
    kind: Callable[..., Job],
    on_event: Callable[[Event], None] | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> Any:
    values = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in options.items()}
    values |= {name: value.isoformat()[:10] for name, value in values.items() if isinstance(value, datetime.date)}
    values = {name: _vector(value) if name in VECTORS else value for name, value in values.items() if value is not None}
    return runner.run(kind(**values), Monitor(on_event or (lambda event: None), cancel or threading.Event()))


def _rasters(locations: Locations | None) -> tuple[Raster, ...]:
    paths = [locations] if isinstance(locations, str | os.PathLike) else locations or []
    return tuple(Raster(os.fspath(path)) for path in paths)


def _vector(location: str) -> Vector:
    path, _, layer = location.partition("|layername=")
    return Vector(path, layer or None)
