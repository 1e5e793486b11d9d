"""The Python interface. Options are those of the Processing algorithms, in lower case."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, cast

from ..jobs import Detect, Detected, Event, Job, Raster, Result, TrainDetector, Trained, Vector
from . import runner
from .monitor import Monitor

type Location = str | os.PathLike[str]


def train_detector(
    input: Location | Sequence[Location] | None = None,
    labels: Location | None = None,
    *,
    output: Location,
    dataset: Location | None = None,
    areas: Location | None = None,
    start_from: Location | None = None,
    on_event: Callable[[Event], None] | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> Trained:
    """Train on one or several rasters with a vector file of labels, or on a `dataset`, and save the model.

    `options` are the other fields of `jobs.TrainDetector`, such as `minutes`, `class_field` and `classes`.
    Setting `cancel` stops training and saves the best weights so far.
    """
    rasters = [input] if isinstance(input, str | os.PathLike) else input or []
    job = TrainDetector(
        inputs=tuple(Raster(os.fspath(raster)) for raster in rasters),
        labels=_vector(labels),
        areas=_vector(areas),
        dataset=_path(dataset),
        start_from=_path(start_from),
        output=os.fspath(output),
        **options,
    )
    return cast(Trained, _run(job, on_event, cancel))


def detect(
    input: Location,
    model: Location,
    *,
    output: Location,
    areas: Location | None = None,
    output_counts: Location | None = None,
    on_event: Callable[[Event], None] | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> Detected:
    """Find a model's objects on a raster, and write them to a vector file.

    `options` are the other fields of `jobs.Detect`, such as `confidence`, `extent` and `crs`.
    """
    job = Detect(
        input=Raster(os.fspath(input)),
        model=os.fspath(model),
        areas=_vector(areas),
        output=os.fspath(output),
        output_counts=_path(output_counts),
        **options,
    )
    return cast(Detected, _run(job, on_event, cancel))


def _run(job: Job, on_event: Callable[[Event], None] | None, cancel: threading.Event | None) -> Result:
    return runner.run(job, Monitor(on_event or (lambda event: None), cancel or threading.Event()))


def _path(location: Location | None) -> str | None:
    return None if location is None else os.fspath(location)


def _vector(location: Location | None) -> Vector | None:
    if location is None:
        return None
    path, _, layer = os.fspath(location).partition("|layername=")
    return Vector(path, layer or None)
