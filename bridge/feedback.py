"""Feedback that passes a job's own events on, for a caller that wants more than a log."""

from qgis.core import QgsProcessingFeedback
from qgis.PyQt.QtCore import pyqtSignal


class Listening(QgsProcessingFeedback):
    #: Each `jobs.Event`.
    heard = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(error)

    def pushWarning(self, warning: str) -> None:
        self.warnings.append(warning)
