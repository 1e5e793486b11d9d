"""Checks on where results go, made before the work, and the writing of sinks, done after it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureSink,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsProviderRegistry,
)

from ..bridge import vectors
from ..jobs import OutputError, csv_text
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


def copy(
    algorithm: Algorithm,
    parameters: Parameters,
    context: QgsProcessingContext,
    name: str,
    path: str,
    source: QgsCoordinateReferenceSystem,
    target: QgsCoordinateReferenceSystem,
) -> str:
    """Fill the sink `name` from a file of the engine's, and give the layer."""
    found = vectors.Results(path, source, target, context)
    sink, layer = algorithm.parameterAsSink(parameters, name, context, found.fields, found.geometry, target)
    if sink is not None:
        _check_written(found.copy_to(sink, _is_csv(layer)), sink, layer)
    return layer


def rows(
    algorithm: Algorithm,
    parameters: Parameters,
    context: QgsProcessingContext,
    name: str,
    records: Sequence[Any],
    columns: Mapping[str, type],
) -> Parameters:
    """Fill the table `name`, if it is wanted, with a row for each dataclass."""
    fields = vectors.fields(columns)
    sink, layer = algorithm.parameterAsSink(parameters, name, context, fields, Qgis.WkbType.NoGeometry)
    if sink is None:
        return {}
    features = [QgsFeature(fields) for _ in records]
    for feature, record in zip(features, records, strict=True):
        feature.setAttributes([csv_text(value) if _is_csv(layer) else value for value in astuple(record)])
    _check_written(sink.addFeatures(features), sink, layer)
    return {name: layer}


def load_instead(
    algorithm: Algorithm, parameters: Parameters, context: QgsProcessingContext, name: str, titles: Mapping[str, str]
) -> None:
    """If the raster output `name` was to be loaded, load these files under these titles."""
    target, loading = algorithm.parameterAsOutputLayer(parameters, name, context), context.layersToLoadOnCompletion()
    if (asked := loading.pop(target, None)) is not None:
        for path, title in titles.items():
            loading[path] = QgsProcessingContext.LayerDetails(
                title, asked.project, name, QgsProcessingUtils.LayerHint.Raster
            )
            loading[path].forceName = True
        context.setLayersToLoadOnCompletion(loading)


def _is_csv(layer: str) -> bool:
    return layer.partition("|")[0].lower().endswith(".csv")


def _check_written(written: bool, sink: QgsFeatureSink, name: str) -> None:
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
