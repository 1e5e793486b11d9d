"""orthoscout:managemodels"""

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputFile,
    QgsProcessingParameterString,
)

from .. import jobs
from ..bridge import library
from ..models import card as model_file
from . import running
from .base import Algorithm, Parameters


class ManageModels(Algorithm):
    ACTION = "ACTION"
    MODEL = "MODEL"
    NAME = "NAME"
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "managemodels"

    def displayName(self) -> str:
        return self.tr("Import, rename or delete a model")

    def shortDescription(self) -> str:
        return self.tr("Changes what your model library holds.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Import keeps a copy of a model file or an ONNX file in your library, where it is offered by name. "
            "Rename and delete work only on the library's own copies."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add_choice(self.ACTION, tr("Action"), ("import", "rename", "delete"), tr("Deleting can't be undone."))
        self.add_model(self.MODEL, tr("Model"), None, tr("A file to import, or a model in the library."))
        self.add(
            QgsProcessingParameterString(self.NAME, tr("New name"), optional=True),
            tr("Left empty, an imported model keeps its file's name."),
        )
        self.addOutput(QgsProcessingOutputFile(self.OUTPUT, tr("The model's file")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        action, model, name = (
            self.parameterAsString(parameters, key, context).strip() for key in (self.ACTION, self.MODEL, self.NAME)
        )
        path = Path(model_file.locate(model))
        if action == "delete":
            library.delete(path)
            return {self.OUTPUT: None}
        if action == "rename":
            kept = library.rename(path, name)
        else:
            kept = library.add(
                path, name or path.stem, lambda one: running.card(jobs.DescribeModel(model=one), feedback)
            )
        library.remember(str(kept))
        return {self.OUTPUT: str(kept)}
