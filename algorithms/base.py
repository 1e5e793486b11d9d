"""What every algorithm shares: plain errors, and a job's options as parameters."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
    QgsProcessingUtils,
)
from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

from .. import jobs, ui
from ..bridge import rasters
from ..ui import ICON

POLYGONS = [Qgis.ProcessingSourceType.VectorPolygon]
POLYGONS_OR_POINTS = [*POLYGONS, Qgis.ProcessingSourceType.VectorPoint]

Parameters = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    INPUT = "INPUT"
    MORE_INPUTS = "MORE_INPUTS"
    CRS = "CRS"
    REPORT = "REPORT"
    REVIEWED = "REVIEWED"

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

    def imagery(
        self, parameters: Parameters, context: QgsProcessingContext, one: str = INPUT, more: str = MORE_INPUTS
    ) -> list[rasters.Imagery]:
        """The layer of the parameter `one` and those of `more`, each once."""
        first = self.parameterAsRasterLayer(parameters, one, context)
        if first is None and parameters.get(one):
            raise jobs.ImageryError(self.invalidRasterError(parameters, one))
        layers = [first, *self.parameterAsLayerList(parameters, more, context)]
        unique = {layer.source(): layer for layer in layers if layer is not None}
        return [rasters.describe(layer) for layer in unique.values()]

    def required_imagery(self, parameters: Parameters, context: QgsProcessingContext) -> list[rasters.Imagery]:
        if not (imagery := self.imagery(parameters, context)):
            raise jobs.ImageryError(self.invalidRasterError(parameters, self.INPUT))
        return imagery

    def file_output(self, parameters: Parameters, name: str, context: QgsProcessingContext) -> str | None:
        """The path of a raster or file destination, if the user wants it."""
        path = self.parameterAsOutputLayer(parameters, name, context)
        return str(Path(path).absolute()) if path else None

    def add(self, parameter: QgsProcessingParameterDefinition, help_text: str, advanced: bool = False) -> None:
        parameter.setHelp(help_text)
        if advanced:
            parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
        self.addParameter(parameter)

    def add_choice(self, name: str, label: str, choices: Sequence[str], help_text: str) -> None:
        """The first is the default."""
        self.add(QgsProcessingParameterEnum(name, label, choices, False, choices[0], False, True), help_text)

    def add_crs(self) -> None:
        self.add(
            QgsProcessingParameterCrs(self.CRS, self.tr("Output CRS"), optional=True),
            self.tr("Left empty, the project's, or the input's when there is no project."),
            advanced=True,
        )

    def output_crs(
        self, parameters: Parameters, context: QgsProcessingContext, own: QgsCoordinateReferenceSystem
    ) -> QgsCoordinateReferenceSystem:
        """For results that lie in `own`."""
        chosen = self.parameterAsCrs(parameters, self.CRS, context)
        if chosen.isValid() and not own.isValid():
            raise jobs.OptionError("The input has no CRS, so results can't be put in another. Leave CRS empty.")
        project = context.project().crs() if context.project() and own.isValid() else own
        return next((crs for crs in (chosen, project) if crs.isValid()), own)

    def add_report(self, help_text: str = "") -> None:
        self.add(
            QgsProcessingParameterFileDestination(
                self.REPORT, self.tr("Report"), self.tr("HTML files (*.html)"), None, True
            ),
            help_text
            or self.tr("One page that says how good the result is, on how much evidence, and what to label next."),
        )

    def report(self, parameters: Parameters, context: QgsProcessingContext) -> str | None:
        path = parameters.get(self.REPORT) and self.parameterAsFileOutput(parameters, self.REPORT, context)
        return str(Path(path).absolute()) if path else None

    def add_model(self, name: str, label: str, task: str | None, help_text: str) -> None:
        parameter = QgsProcessingParameterString(name, label)
        parameter.setMetadata({"widget_wrapper": {"class": f"{ui.__name__}.model_chooser.Wrapper", "task": task}})
        self.add(parameter, help_text)

    def add_options(self, job: type[jobs.Job]) -> None:
        for name, kind, default, option in jobs.options(job):
            arguments = name.upper(), self.tr(option.label)
            if option.choices:
                parameter = QgsProcessingParameterEnum(*arguments, option.choices, False, default, False, True)
            elif option.file_filter:
                parameter = QgsProcessingParameterFile(*arguments, optional=True, fileFilter=option.file_filter)
            elif option.is_folder:
                parameter = QgsProcessingParameterFile(
                    *arguments, Qgis.ProcessingFileParameterBehavior.Folder, optional=True
                )
            elif kind is bool:
                parameter = QgsProcessingParameterBoolean(*arguments, default)
            elif option.limits:
                number = Qgis.ProcessingNumberParameterType
                number = number.Integer if kind is int else number.Double
                parameter = QgsProcessingParameterNumber(*arguments, number, default, default is None, *option.limits)
            else:
                parameter = QgsProcessingParameterString(*arguments, default, optional=True)
            self.add(parameter, self.tr(option.help), option.advanced)

    def options(self, job: type[jobs.Job], parameters: Parameters, context: QgsProcessingContext) -> Parameters:
        """The values of the parameters that `add_options` made, as arguments for `job`."""
        read = {
            str: self.parameterAsString,
            int: self.parameterAsInt,
            float: self.parameterAsDouble,
            bool: self.parameterAsBoolean,
        }
        values = {}
        for name, kind, _, option in jobs.options(job):
            if self.parameterAsString(parameters, name.upper(), context).strip():
                value = read[kind](parameters, name.upper(), context)
                values[name] = str(Path(value).absolute()) if option.file_filter or option.is_folder else value
        return values


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except jobs.OrthoscoutError as error:
        raise QgsProcessingException(str(error)) from None
