"""orthoscout:diagnostics"""

from pathlib import Path
from typing import Any, cast

from qgis.core import QgsProcessingContext, QgsProcessingFeedback, QgsProcessingOutputString

from .. import jobs
from ..bridge import diagnostics, install
from . import running
from .base import Algorithm, Parameters


class Diagnostics(Algorithm):
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "diagnostics"

    def displayName(self) -> str:
        return self.tr("Diagnostics")

    def shortDescription(self) -> str:
        return self.tr("Lists the versions and the device, for a bug report.")

    def shortHelpString(self) -> str:
        return self.tr("Lists the versions of QGIS and the engine, and the device. It holds no path or password.")

    def initAlgorithm(self, _: Any = None) -> None:
        self.addOutput(QgsProcessingOutputString(self.OUTPUT, self.tr("Diagnostics")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        lines = diagnostics.lines()
        if install.installed():
            try:
                lines += cast(jobs.Diagnosed, running.plain(jobs.Diagnose(), feedback)).lines
            except jobs.EngineError:
                lines.append("Engine: it doesn't start")
        for line in lines:
            feedback.pushInfo(line)
        return {self.OUTPUT: "\n".join(lines)}
