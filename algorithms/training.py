"""What the algorithms that train share."""

from pathlib import Path

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
)

from .. import jobs
from ..bridge import library
from ..models import card as model_file
from .base import Parameters
from .labelled import OnLabels

AT_THRESHOLD = ("precision", "Precision"), ("recall", "Recall")


class Training(OnLabels):
    #: Each score of the result that is an output, with its label.
    scores: tuple[tuple[str, str], ...]

    has_threshold = True

    START_FROM = "START_FROM"

    def add_the_rest(self) -> None:
        """All that follows the imagery and the labels."""
        tr = self.tr
        self.add_other_inputs()
        self.add(
            QgsProcessingParameterFile(
                self.START_FROM, tr("Continue from"), optional=True, fileFilter=library.ANY_FILE_FILTER
            ),
            tr("An earlier model, whose weights, bands and resolution are the starting point."),
            advanced=True,
        )
        self.add_options(self.job)
        self.add(
            QgsProcessingParameterFileDestination(self.OUTPUT, tr("Model"), library.FILE_FILTER), tr("The model file.")
        )
        self.add_report()
        for name, label in self.scores:
            self.addOutput(QgsProcessingOutputNumber(name.upper(), tr("{} on held-out ground").format(label)))
        name, label = self.scores[0]
        earlier = tr("{} of the earlier model on that ground").format(label)
        self.addOutput(QgsProcessingOutputNumber(f"PREVIOUS_{name.upper()}", earlier))
        if self.has_threshold:
            self.addOutput(QgsProcessingOutputNumber("THRESHOLD", tr("Chosen confidence")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        start = self.parameterAsFile(parameters, self.START_FROM, context)
        settings = {
            "start_from": model_file.locate(start) if start else None,
            "report": self.report(parameters, context),
        }
        output = self._output(parameters, context)
        trained: jobs.Trained = self.run_job(
            parameters, context, feedback, folder, output=output, overwrite=True, **settings
        )
        library.remember(trained.model)
        feedback.pushInfo(self.tr("The model is saved as {}.").format(trained.model))
        scores = {name.upper(): trained.scores.get(name) for name in dict(self.scores)}
        scores[f"PREVIOUS_{self.scores[0][0].upper()}"] = trained.previous.get(self.scores[0][0])
        report = {self.REPORT: trained.report} if trained.report else {}
        threshold = {"THRESHOLD": trained.threshold} if self.has_threshold else {}
        return {self.OUTPUT: trained.model, **threshold, **scores, **report}

    def _output(self, parameters: Parameters, context: QgsProcessingContext) -> str:
        """Minutes of training shouldn't vanish when QGIS closes, so a temporary output goes to the library."""
        value = parameters.get(self.OUTPUT)
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            value = value.sink.staticValue()
        if value == QgsProcessing.TEMPORARY_OUTPUT:
            return str(library.new_path(self.subject))
        return str(Path(self.parameterAsFileOutput(parameters, self.OUTPUT, context)).absolute())
