"""The Orthoscout provider in the Processing toolbox."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..ui import ICON
from .controllability import Controllability
from .createlabels import CreateLabels
from .detect import DetectObjects
from .diagnostics import Diagnostics
from .evaluate import Evaluate
from .exportmodel import ExportModel
from .exporttiles import ExportTiles
from .generate import Generate
from .importlabels import ImportLabels
from .managemodels import ManageModels
from .outline import Outline
from .segment import Segment
from .setupengine import SetUpEngine
from .stackbands import StackBands
from .traindetector import TrainDetector
from .traingenerator import TrainGenerator
from .trainsegmenter import TrainSegmenter

ALGORITHMS = (
    CreateLabels,
    TrainDetector,
    DetectObjects,
    Outline,
    StackBands,
    TrainSegmenter,
    Segment,
    Evaluate,
    TrainGenerator,
    Generate,
    Controllability,
    ImportLabels,
    ExportTiles,
    ExportModel,
    ManageModels,
    SetUpEngine,
    Diagnostics,
)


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
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())
