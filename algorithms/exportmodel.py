"""orthoscout:exportmodel"""

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingContext, QgsProcessingFeedback, QgsProcessingParameterFileDestination

from .. import jobs
from ..models import card as model_file
from . import running
from .base import Algorithm, Parameters


class ExportModel(Algorithm):
    MODEL = "MODEL"
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "exportmodel"

    def displayName(self) -> str:
        return self.tr("Export model")

    def shortDescription(self) -> str:
        return self.tr("Saves a model as one ONNX file, for Deepness or ONNX Runtime.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Saves a detector or a segmenter as one ONNX file, with its scaling and decoding inside. Its class names, "
            "resolution and threshold go in the metadata that the Deepness plugin reads.\n"
            "Keep the .orthoscout file too: only that can be trained further."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add_model(self.MODEL, tr("Model"), None, tr("A model file, or the name of one in your library."))
        self.add_options(jobs.ExportModel)
        self.add(
            QgsProcessingParameterFileDestination(self.OUTPUT, tr("ONNX file"), tr("ONNX models (*.onnx)")),
            tr("The file to write."),
        )

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        job = jobs.ExportModel(
            model=model_file.locate(self.parameterAsString(parameters, self.MODEL, context)),
            output=str(Path(self.parameterAsFileOutput(parameters, self.OUTPUT, context)).absolute()),
            overwrite=True,
            **self.options(jobs.ExportModel, parameters, context),
        )
        running.plain(job, feedback)
        return {self.OUTPUT: job.output}
