"""orthoscout:detect"""

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputVariant,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
)

from .. import jobs
from ..bridge import review, vectors
from ..ui import styles
from .base import POLYGONS_OR_POINTS, Parameters
from .prediction import Prediction


class DetectObjects(Prediction):
    job, task = jobs.Detect, "detect"
    more_help = "Rasters of one date that touch are searched as one mosaic, so each object counts once."

    def name(self) -> str:
        return "detect"

    def displayName(self) -> str:
        return self.tr("Detect objects")

    def shortDescription(self) -> str:
        return self.tr("Finds a trained model's objects on a raster.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Finds every object that a model from Train detector knows, on a raster of any size. Each comes back as a "
            "box or a point in the project's CRS, with its class, its score and its size in metres.\n"
            "The model brings its own bands, resolution and threshold. Raise the confidence for fewer false alarms, "
            "or lower it for fewer misses.\n"
            "To try a model quickly, set the extent to the map canvas. With areas, only those are searched, and the "
            "counts table has a row for each area and class, with the share of the area that had imagery."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        super().initAlgorithm()
        tr, kind = self.tr, Qgis.ProcessingSourceType.VectorAnyGeometry
        self.add(
            QgsProcessingParameterFeatureSource(
                self.REVIEWED, tr("Earlier reviewed results"), POLYGONS_OR_POINTS, optional=True
            ),
            tr("Their decisions are carried over, in place of the new results that they cover."),
            advanced=True,
        )
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT, tr("Detected objects"), kind),
            tr("A box for each object, or a point if the model learned from points."),
        )
        self.add_counts(
            tr("A row for each area and class, zeros included. Append runs to one table for a time series.")
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of objects")))
        self.addOutput(QgsProcessingOutputNumber("THRESHOLD", tr("The model's own confidence threshold")))
        self.addOutput(QgsProcessingOutputVariant("CLASSES", tr("The model's classes")))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        super().read_layers(parameters, context)
        source, crs = self.parameterAsSource(parameters, self.REVIEWED, context), self._imagery[0].crs
        if source is not None and source.fields().lookupField(jobs.REVIEW_FIELD) < 0:
            raise jobs.LabelError(
                f"{source.sourceName()} has no field '{jobs.REVIEW_FIELD}', so it holds no decisions."
            )
        self._reviewed = None if source is None else vectors.Snapshot(source, crs, context, review.DECIDED)

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        reviewed = self._reviewed and self._reviewed.save(folder / "reviewed.gpkg")
        detected: jobs.Detected = self.predict(parameters, context, feedback, folder, reviewed=reviewed)
        layer = self.write_features(detected.output, parameters, context)
        styles.on_load(context, layer, lambda loaded: styles.by_class(loaded, detected.classes))
        counts = self.write_counts(detected.counts, jobs.COUNT_FIELDS, parameters, context)
        facts = {"COUNT": detected.count, "THRESHOLD": detected.threshold, "CLASSES": list(detected.classes)}
        return {self.OUTPUT: layer, **facts, **counts}
