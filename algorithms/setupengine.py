"""orthoscout:setupengine"""

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputFolder,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFile,
)

from .. import jobs
from ..bridge import install, process
from . import running
from .base import Algorithm, Parameters


class SetUpEngine(Algorithm):
    ACTION = "ACTION"
    WHEELS = "WHEELS"
    TRAINING = "TRAINING"
    INDEX_ONLY = "INDEX_ONLY"
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "setupengine"

    def displayName(self) -> str:
        return self.tr("Set up engine")

    def shortDescription(self) -> str:
        return self.tr("Downloads, repairs or removes the libraries that Orthoscout runs on.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Downloads Python and the libraries that Orthoscout runs on ({predict}) into a folder of their own. QGIS's "
            "Python is left as it is. Run this once, and again after updating the plugin. The training part ({train}) "
            "follows by itself when it is first needed.\n"
            "For a machine with no network, run download-wheels on a connected one with the same system, take that "
            "folder across, and give it as the folder of wheels."
        ).format(**install.DOWNLOADS)

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add_choice(
            self.ACTION,
            tr("Action"),
            ("install", "repair", "remove", "download-wheels"),
            tr("repair builds the engine again from nothing. remove leaves your models, labels and results."),
        )
        self.add(
            QgsProcessingParameterBoolean(self.TRAINING, tr("Include training, outlining and generating now"), False),
            tr("Otherwise they are added when they are first needed."),
        )
        self.add(
            QgsProcessingParameterBoolean(self.INDEX_ONLY, tr("Use only the configured package index"), False),
            tr("For networks that reach nothing else. Python 3.15 must then be installed already."),
            advanced=True,
        )
        kind = Qgis.ProcessingFileParameterBehavior.Folder
        self.add(
            QgsProcessingParameterFile(self.WHEELS, tr("Folder of wheels"), kind, optional=True),
            tr("Install from this, with no network. Python 3.15 must then be installed already."),
            advanced=True,
        )
        self.addOutput(QgsProcessingOutputFolder(self.OUTPUT, tr("Engine folder")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        action, wheels = (self.parameterAsString(parameters, name, context) for name in (self.ACTION, self.WHEELS))
        wheels = wheels and str(Path(wheels).absolute())
        index_only = self.parameterAsBoolean(parameters, self.INDEX_ONLY, context)
        parts = ["generate", "cluster"] if self.parameterAsBoolean(parameters, self.TRAINING, context) else []
        # Windows can't replace a library that a process has loaded.
        process.stop_idle()
        if action == "download-wheels":
            if not wheels:
                raise jobs.OptionError("Choose the folder to fill, as WHEELS.")
            running.installer(feedback, index_only).save_wheels(parts, wheels)
            return {self.OUTPUT: wheels}
        if action == "remove":
            running.installer(feedback).remove()
        else:
            running.installer(feedback, index_only, wheels).install(parts, afresh=action == "repair")
            feedback.pushInfo(self.tr("The engine is ready."))
        return {self.OUTPUT: str(jobs.home())}
