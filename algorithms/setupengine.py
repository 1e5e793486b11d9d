"""orthoscout:setupengine"""

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputFolder,
    QgsProcessingParameterBoolean,
)

from .. import jobs
from ..bridge import install, network, process
from .base import Algorithm, Parameters


class SetUpEngine(Algorithm):
    TRAINING = "TRAINING"
    INDEX_ONLY = "INDEX_ONLY"
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "setupengine"

    def displayName(self) -> str:
        return self.tr("Set up engine")

    def shortDescription(self) -> str:
        return self.tr("Downloads or repairs the libraries that Orthoscout runs on.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Downloads Python and the libraries that Orthoscout runs on into a folder of their own. QGIS's Python is "
            "left as it is. Run this once, and again after updating the plugin or if the engine stops working.\n"
            "Prediction takes under 1 GB on disk. Training adds up to 6 GB, most of it for NVIDIA GPUs."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        self.add(
            QgsProcessingParameterBoolean(self.TRAINING, self.tr("Include training"), True),
            self.tr("Without this, the engine only runs models that were trained elsewhere."),
        )
        self.add(
            QgsProcessingParameterBoolean(self.INDEX_ONLY, self.tr("Use only the configured package index"), False),
            self.tr("For networks that reach nothing else. Python 3.15 must then be installed already."),
            advanced=True,
        )
        self.addOutput(QgsProcessingOutputFolder(self.OUTPUT, self.tr("Engine folder")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        def progress(fraction: float, stage: str) -> None:
            feedback.setProgress(100 * fraction)
            feedback.setProgressText(stage)

        # Windows can't replace a library that a process has loaded.
        process.stop_idle()
        index_only = self.parameterAsBoolean(parameters, self.INDEX_ONLY, context)
        installer = install.Installer(index_only, progress, feedback.isCanceled, network.proxy_variables())
        installer.install(["train"] if self.parameterAsBoolean(parameters, self.TRAINING, context) else [])
        feedback.pushInfo(self.tr("The engine is ready."))
        return {self.OUTPUT: str(jobs.home())}
