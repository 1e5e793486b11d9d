"""Checks on where results go, made before the work, and the writing of sinks, done after it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureSink,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsProviderRegistry,
)

from ..jobs import OutputError
from .base import Algorithm, Parameters


def check(algorithm: Algorithm, parameters: Parameters, context: QgsProcessingContext, inputs: Sequence[str]) -> None:
    """Writing to a plain path replaces the whole file, so it mustn't be one that the job reads or writes otherwise."""
    values = [parameters.get(name) for name in inputs]
    taken = {_file_of(one, context) for value in values for one in (value if isinstance(value, list) else [value])}
    for name in (output.name() for output in algorithm.destinationParameterDefinitions()):
        value = parameters.get(name)
        target = Path(algorithm.parameterAsFileOutput(parameters, name, context))
        if not target.is_absolute() and ":" in str(target):
            continue
        if value and target.resolve() in taken:
            raise OutputError(f"{target} is also an input or another output of this job. Choose another file.")
        taken.add(target.resolve())
        nearest = next(place for place in (target, *target.absolute().parents) if place.exists())
        if value and not os.access(nearest, os.W_OK):
            raise OutputError(f"Can't write {target}: {nearest} is read-only. Choose another folder.")


def check_written(written: bool, sink: QgsFeatureSink, name: str) -> None:
    if not (written and sink.flushBuffer()):
        raise OutputError(f"Can't write {name}: {sink.lastError()}. Check that the disk has room.")


def _file_of(value: Any, context: QgsProcessingContext) -> Path | None:
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        value = value.source.staticValue()
    if isinstance(value, str) and Path(value.partition("|")[0]).is_file():
        return Path(value.partition("|")[0]).resolve()
    layer = QgsProcessingUtils.mapLayerFromString(value, context, False) if isinstance(value, str) else value
    if not hasattr(layer, "providerType"):
        return None
    path = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("path")
    return Path(path).resolve() if path else None
