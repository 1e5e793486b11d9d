"""The Orthoscout provider in the Processing toolbox."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .base import ICON
from .detect import DetectObjects
from .segment import Segment
from .setupengine import SetUpEngine
from .stackbands import StackBands
from .traindetector import TrainDetector
from .trainsegmenter import TrainSegmenter


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "orthoscout"

    def name(self) -> str:
        return "Orthoscout"

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff"]

    def loadAlgorithms(self) -> None:
        for algorithm in (TrainDetector, DetectObjects, StackBands, TrainSegmenter, Segment, SetUpEngine):
            self.addAlgorithm(algorithm())
