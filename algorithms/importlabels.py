"""orthoscout:importlabels"""

from pathlib import Path
from typing import Any, cast

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFile,
)

from .. import jobs
from ..bridge import vectors
from ..ui import styles
from . import destinations, running
from .base import Algorithm, Parameters


class ImportLabels(Algorithm):
    DATASET = "DATASET"
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "importlabels"

    def displayName(self) -> str:
        return self.tr("Import labels")

    def shortDescription(self) -> str:
        return self.tr("Loads the labels of a data set from another tool as a layer.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Reads COCO, YOLO, Pascal VOC, DOTA, CSV, the Hugging Face hub's Parquet, or rasters with a vector file or "
            "a mask beside each. The format is recognised from the files.\n"
            "Labels lie on their images as QGIS draws them. Each names its image in the source field, and its part of "
            "the data set in the split field. Images with no georeference all lie on top of each other, so filter "
            "the layer by source to look at one."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add(
            QgsProcessingParameterFile(self.DATASET, tr("Data set"), Qgis.ProcessingFileParameterBehavior.Folder),
            tr("A folder of labelled images, or the label file in it."),
        )
        self.add_crs()
        self.add_options(jobs.ImportLabels)
        self.add(QgsProcessingParameterFeatureSink(self.OUTPUT, tr("Labels")), tr("One feature for each object."))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of labels")))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        destinations.check(self, parameters, context, [self.DATASET])

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        job = jobs.ImportLabels(
            dataset=str(Path(self.parameterAsFile(parameters, self.DATASET, context)).absolute()),
            output=str(folder / "labels.gpkg"),
            **self.options(jobs.ImportLabels, parameters, context),
        )
        imported = cast(jobs.Imported, running.plain(job, feedback))
        own = vectors.crs_of(imported.output)
        layer = destinations.copy(
            self, parameters, context, self.OUTPUT, imported.output, own, self.output_crs(parameters, context, own)
        )
        styles.on_load(context, layer, lambda loaded: styles.by_class(loaded, imported.classes))
        return {self.OUTPUT: layer, "COUNT": imported.count}
