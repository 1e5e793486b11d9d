"""What every algorithm shares: plain errors, and a job's options as parameters."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
    QgsProcessingUtils,
)
from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

from .. import jobs, ui

ICON = str(Path(__file__).parent.parent / "ui" / "icon.svg")
POLYGONS = [Qgis.ProcessingSourceType.VectorPolygon]

Parameters = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    def createInstance(self) -> "Algorithm":
        return type(self)()

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def tr(self, text: str) -> str:
        return QCoreApplication.translate("Orthoscout", text)

    def prepareAlgorithm(self, parameters: Parameters, context: QgsProcessingContext, _: QgsProcessingFeedback) -> bool:
        with _plain_errors():
            self.read_layers(parameters, context)
        return True

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> Parameters:
        temporary = QgsProcessingUtils.tempFolder(context)
        with _plain_errors(), tempfile.TemporaryDirectory(dir=temporary, ignore_cleanup_errors=True) as folder:
            return self.work(parameters, context, feedback or QgsProcessingFeedback(), Path(folder))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        """Take what is needed from layers, on the thread that owns them."""

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        """Run in the background. `folder` is for temporary files, and is removed afterwards."""
        raise NotImplementedError

    def add(self, parameter: QgsProcessingParameterDefinition, help_text: str, advanced: bool = False) -> None:
        parameter.setHelp(help_text)
        if advanced:
            parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
        self.addParameter(parameter)

    def add_model(self, name: str, label: str, help_text: str) -> None:
        parameter = QgsProcessingParameterString(name, label)
        parameter.setMetadata({"widget_wrapper": {"class": f"{ui.__name__}.model_chooser.Wrapper"}})
        self.add(parameter, help_text)

    def add_options(self, job: type[jobs.Job]) -> None:
        for name, kind, default, option in jobs.options(job):
            arguments = name.upper(), self.tr(option.label)
            if option.choices:
                parameter = QgsProcessingParameterEnum(*arguments, option.choices, False, default, False, True)
            elif option.limits:
                number = Qgis.ProcessingNumberParameterType
                number = number.Integer if kind is int else number.Double
                parameter = QgsProcessingParameterNumber(*arguments, number, default, default is None, *option.limits)
            else:
                parameter = QgsProcessingParameterString(*arguments, default, optional=True)
            self.add(parameter, self.tr(option.help), option.advanced)

    def options(self, job: type[jobs.Job], parameters: Parameters, context: QgsProcessingContext) -> Parameters:
        """The values of the parameters that `add_options` made, as arguments for `job`."""
        read = {str: self.parameterAsString, int: self.parameterAsInt, float: self.parameterAsDouble}
        return {
            name: read[kind](parameters, name.upper(), context)
            for name, kind, _, _ in jobs.options(job)
            if self.parameterAsString(parameters, name.upper(), context).strip()
        }


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except jobs.OrthoscoutError as error:
        raise QgsProcessingException(str(error)) from None
