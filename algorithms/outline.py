"""orthoscout:outline"""

from pathlib import Path
from typing import Any, cast

from qgis.core import (
    Qgis,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterRasterLayer,
)

from .. import jobs
from ..bridge import provider_copy, rasters, vectors
from ..ui import styles
from . import destinations, running
from .base import POLYGONS_OR_POINTS, Algorithm, Parameters


class Outline(Algorithm):
    OBJECTS = "OBJECTS"
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "outline"

    def displayName(self) -> str:
        return self.tr("Outline objects")

    def shortDescription(self) -> str:
        return self.tr("Turns boxes or points into the true outlines of their objects.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Traces the object in each box or under each point with SAM 2.1 tiny, which needs no training. Each "
            "keeps its attributes, and gains its area, the diameter of a circle of that area, and SAM's own guess of "
            "the fit.\n"
            "Boxes give better outlines than points, which can't say whether a part or the whole is meant. "
            "The first run downloads the model (156 MB)."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add(QgsProcessingParameterRasterLayer(self.INPUT, tr("Imagery")), tr("The raster that they lie on."))
        self.add(
            QgsProcessingParameterFeatureSource(self.OBJECTS, tr("Boxes or points"), POLYGONS_OR_POINTS),
            tr("Drawn or detected."),
        )
        self.add_crs()
        self.add_options(jobs.Outline)
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT, tr("Outlines"), Qgis.ProcessingSourceType.VectorPolygon),
            tr("One feature for each object."),
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of outlines")))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._imagery = self.required_imagery(parameters, context)
        source = self.parameterAsSource(parameters, self.OBJECTS, context)
        if source is None:
            raise jobs.LabelError(self.invalidSourceError(parameters, self.OBJECTS))
        self._objects = vectors.Snapshot(source, self._imagery[0].crs, context)
        self._crs = self.output_crs(parameters, context, self._imagery[0].crs)
        destinations.check(self, parameters, context, [self.INPUT, self.OBJECTS])

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        own, options = self._imagery[0].crs, self.options(jobs.Outline, parameters, context)
        objects = self._objects.save(folder / "objects.gpkg")

        def make_job(inputs: tuple[jobs.Raster, ...]) -> jobs.Job:
            return jobs.Outline(input=inputs[0], objects=objects, output=str(folder / "outlines.gpkg"), **options)

        def wanted(imagery: rasters.Imagery) -> tuple[QgsGeometry | None, float | None]:
            return provider_copy.ground_round(vectors.shapes(objects), imagery, options.get("resolution"))

        outlined = cast(jobs.Outlined, running.run(make_job, self._imagery, wanted, folder, feedback))
        layer = destinations.copy(self, parameters, context, self.OUTPUT, outlined.output, own, self._crs)
        styles.on_load(context, layer, styles.outlines)
        return {self.OUTPUT: layer, "COUNT": outlined.count}
