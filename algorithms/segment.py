"""orthoscout:segment"""

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterRasterDestination,
)

from .. import jobs
from ..ui import styles
from . import destinations
from .base import POLYGONS, Parameters
from .prediction import Prediction


class Segment(Prediction):
    job, task = jobs.Segment, "segment"
    more_help = (
        "Neighbours, other places, or other dates of the same place, in any order if their tags or names hold the date."
    )

    OUTPUT_RASTER = "OUTPUT_RASTER"
    OUTPUT_PROBABILITIES = "OUTPUT_PROBABILITIES"

    def name(self) -> str:
        return "segment"

    def displayName(self) -> str:
        return self.tr("Segment")

    def shortDescription(self) -> str:
        return self.tr("Maps a trained model's classes as polygons, a raster and hectares.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Gives every pixel of a raster of any size one of the classes that a model from Train segmenter knows. "
            "The polygons come in the project's CRS with their class, score and true area. The log and the counts "
            "table give the hectares of each class, beside those that cloud or no-data masked.\n"
            "With areas, polygons are cut at their edges and counted for each.\n"
            "A model trained on stacked dates needs as many here, from about the same times of year: give the others "
            "as more imagery. For any other model, more dates are averaged, which fills the gaps that clouds leave."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        super().initAlgorithm()
        tr = self.tr
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT, tr("Polygons"), POLYGONS[0], optional=True),
            tr("One polygon for each patch of each class. The background has none."),
        )
        self.add(
            QgsProcessingParameterRasterDestination(self.OUTPUT_RASTER, tr("Classes"), None, True, False),
            tr(
                "A cloud-optimised GeoTIFF: 0 is the background, classes count from 1, and 255 is no-data. "
                "Separate places get one each."
            ),
        )
        self.add(
            QgsProcessingParameterRasterDestination(self.OUTPUT_PROBABILITIES, tr("Probabilities"), None, True, False),
            tr("A band for each class, from 0 to 1."),
        )
        self.add_counts(tr("The hectares of each class in each area, and those that were masked."))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of polygons")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        files = {
            name: self.file_output(parameters, name, context)
            for name in (self.OUTPUT_RASTER, self.OUTPUT_PROBABILITIES)
        }
        more: Parameters = {name.lower(): path for name, path in files.items()}
        if not parameters.get(self.OUTPUT):
            more |= {"output": "", "output_counts": parameters.get(self.OUTPUT_COUNTS) and str(folder / "counts.gpkg")}
        result: jobs.Segmented = self.predict(parameters, context, feedback, folder, **more)
        written = {self.OUTPUT_RASTER: result.rasters, self.OUTPUT_PROBABILITIES: result.probabilities}
        outputs: Parameters = {name: paths[0] for name, paths in written.items() if paths}
        for name, paths in written.items():
            if len(paths) > 1:
                destinations.load_instead(self, parameters, context, name, {path: Path(path).stem for path in paths})
        if result.output:
            outputs[self.OUTPUT] = self.write_features(result.output, parameters, context)
            styles.on_load(context, outputs[self.OUTPUT], lambda layer: styles.by_class(layer, result.classes, 0.35))
        for raster in result.rasters:
            styles.on_load(context, raster, lambda layer: styles.class_raster(layer, result.classes))
        return {
            **outputs,
            "COUNT": result.count,
            **self.write_counts(result.counts, jobs.COVER_FIELDS, parameters, context),
        }
