"""orthoscout:createlabels"""

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
)

from .. import jobs
from ..bridge import vectors
from ..ui import styles
from .base import Algorithm, Parameters


class CreateLabels(Algorithm):
    KIND = "KIND"
    OUTPUT = "OUTPUT"
    LABELS = "LABELS"
    AREAS = "AREAS"

    def name(self) -> str:
        return "createlabels"

    def displayName(self) -> str:
        return self.tr("Create label layers")

    def shortDescription(self) -> str:
        return self.tr("Makes a GeoPackage to draw labels and fully labelled areas in.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Makes a GeoPackage in the imagery's CRS with two empty layers: labels, with the fields class and source, "
            "and areas, for the ground on which you have drawn everything. An existing file is never replaced."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add(QgsProcessingParameterRasterLayer(self.INPUT, tr("Imagery")), tr("The raster that you will draw on."))
        self.add_choice(self.KIND, tr("Kind of labels"), ("boxes", "points"), tr("boxes also takes outlines."))
        self.add(
            QgsProcessingParameterFileDestination(self.OUTPUT, tr("GeoPackage"), tr("GeoPackage (*.gpkg)")),
            tr("A new file."),
        )
        self.addOutput(QgsProcessingOutputVectorLayer(self.LABELS, tr("Labels")))
        self.addOutput(QgsProcessingOutputVectorLayer(self.AREAS, tr("Fully labelled areas")))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._crs = self.required_imagery(parameters, context)[0].crs

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        path = Path(self.parameterAsFileOutput(parameters, self.OUTPUT, context)).absolute().with_suffix(".gpkg")
        if path.exists():
            raise jobs.OutputError(f"{path} already exists, and may hold labels. Choose another name.")
        points = self.parameterAsString(parameters, self.KIND, context) == "points"
        layers = {
            self.LABELS: (Qgis.WkbType.Point if points else Qgis.WkbType.Polygon, {"class": str, "source": str}),
            self.AREAS: (Qgis.WkbType.Polygon, {"source": str}),
        }
        results = {self.OUTPUT: str(path)}
        for name, (kind, columns) in layers.items():
            results[name] = vectors.write(path, name.lower(), kind, vectors.fields(columns), [], self._crs, context)
            if context.project():
                title = self.outputDefinition(name).description()
                details = QgsProcessingContext.LayerDetails(title, context.project(), name)
                details.forceName = True
                context.addLayerToLoadOnCompletion(results[name], details)
        styles.on_load(context, results[self.LABELS], lambda loaded: styles.labels(loaded, "class", []))
        styles.on_load(context, results[self.AREAS], styles.areas)
        return results
