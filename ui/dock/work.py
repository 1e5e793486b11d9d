"""What the panel's sections share. The choice of layers is kept in the project, and so is saved with it."""

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgisInterface, QgsMapLayerComboBox
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QGroupBox, QLayout, QVBoxLayout, QWidget

from ...bridge import library, rasters, vectors
from ...bridge.review import Ledger
from ..running import Runner, say

IMAGERY, LABELS, AREAS, RESULTS = "imagery", "labels", "areas", "results"
SCOPE = "orthoscout"


class Work(QObject):
    changed = pyqtSignal()
    #: A model was trained.
    trained = pyqtSignal(str)

    def __init__(self, iface: QgisInterface, parent: QObject) -> None:
        super().__init__(parent)
        self.iface, self.project = iface, QgsProject.instance()
        self.runner = Runner(iface.messageBar(), self)
        self.runner.changed.connect(self.changed)
        #: The labels, counted by class and source.
        self.drawn: Counter[tuple[str, str]] = Counter()
        #: Their classes, in the order of their keys and colours.
        self.classes: list[str] = []
        #: Of the results, once that is read.
        self.ledger: Ledger | None = None
        #: The model that was last trained here, until it has been tried.
        self.untried = ""

    def layer(self, role: str) -> QgsVectorLayer | QgsRasterLayer | None:
        layer = self.project.mapLayer(self.project.readEntry(SCOPE, role)[0])
        if layer is None and role == IMAGERY:
            shown = [one for one in self.project.layerTreeRoot().checkedLayers() if isinstance(one, QgsRasterLayer)]
            layer = next(iter(shown), None)
        return layer if layer is not None and layer.isValid() else None

    def choose(self, role: str, layer: QgsMapLayer | None) -> None:
        self.project.writeEntry(SCOPE, role, "" if layer is None else layer.id())
        self.changed.emit()

    def load(self, source: str, title: str) -> QgsVectorLayer:
        """On top, where the imagery can't hide it."""
        layer = self.project.addMapLayer(vectors.opened(source, title), False)
        self.project.layerTreeRoot().insertLayer(0, layer)
        return layer

    @property
    def source(self) -> str:
        return rasters.source_name(self.layer(IMAGERY))

    def new_file(self, what: str) -> str:
        folder = library.work_folder(self.project.homePath())
        # The algorithm names the cause if the folder can't be made.
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        stem = f"{library.plain_name(Path(self.source).stem)}-{what}-{time.strftime('%Y%m%d-%H%M%S')}"
        paths = (folder / f"{stem}{f'-{number}' * bool(number)}.gpkg" for number in range(1000))
        return str(next(path for path in paths if not path.exists()))

    def view(self, crs: QgsCoordinateReferenceSystem) -> QgsGeometry:
        """The ground that the map shows."""
        settings = self.iface.mapCanvas().mapSettings()
        corners = settings.visiblePolygon()
        corners.append(corners[0])
        ground = QgsGeometry.fromQPolygonF(corners).densifyByCount(8)
        ground.transform(QgsCoordinateTransform(settings.destinationCrs(), crs, self.project))
        return ground

    def pixel_units(self) -> float:
        """The side of one of the imagery's pixels in the map's units, or of the screen's where it has none."""
        imagery, canvas = self.layer(IMAGERY), self.iface.mapCanvas()
        if imagery is None or not imagery.width():
            return canvas.mapUnitsPerPixel()
        return canvas.mapSettings().layerExtentToOutputExtent(imagery, imagery.extent()).width() / imagery.width()

    def say(self, text: str, level: Qgis.MessageLevel = Qgis.MessageLevel.Info) -> None:
        say(self.iface.messageBar(), text, level)


class Section(QGroupBox):
    def __init__(self, work: Work) -> None:
        super().__init__()
        self.work = work
        self._layout = QVBoxLayout(self)

    def add(self, *parts: QWidget | QLayout) -> None:
        for part in parts:
            (self._layout.addLayout if isinstance(part, QLayout) else self._layout.addWidget)(part)

    def refresh(self) -> None:
        """Show the present state of the work."""

    def shut(self) -> None:
        """The plugin is unloading."""


class LayerList(QgsMapLayerComboBox):
    """Only the user's own choice changes the work."""

    def __init__(self, work: Work, role: str, kinds: Qgis.LayerFilter, nothing: str = "") -> None:
        super().__init__()
        self._work, self._role = work, role
        self.setFilters(kinds)
        self.setAllowEmptyLayer(bool(nothing), nothing)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.activated.connect(lambda _: work.choose(role, self.currentLayer()))

    def refresh(self) -> None:
        self.setLayer(self._work.layer(self._role))
