"""The Orthoscout provider in the Processing toolbox."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .base import ICON
from .detect import DetectObjects
from .setupengine import SetUpEngine
from .traindetector import TrainDetector


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "orthoscout"

    def name(self) -> str:
        return "Orthoscout"

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def loadAlgorithms(self) -> None:
        for algorithm in (TrainDetector, DetectObjects, SetUpEngine):
            self.addAlgorithm(algorithm())
