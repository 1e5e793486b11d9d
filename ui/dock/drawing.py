"""The map tool of labelling and reviewing: one drag for a box, one click for a point, and single keys."""

from collections.abc import Callable, Mapping

from qgis.core import Qgis, QgsGeometry, QgsRectangle, QgsVectorLayer
from qgis.gui import QgisInterface, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import QPoint, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QKeySequence
from qgis.PyQt.QtWidgets import QShortcut

#: A smaller drag is a slip of the hand.
MIN_SIDE_PX = 3


class Draw(QgsMapTool):
    #: In the layer's CRS.
    drawn = pyqtSignal(QgsGeometry)

    def __init__(
        self, iface: QgisInterface, layer: Callable[[], QgsVectorLayer | None], keys: Mapping[str, Callable[[], None]]
    ) -> None:
        super().__init__(iface.mapCanvas())
        self._iface, self._layer = iface, layer
        self._start: QPoint | None = None
        self.band = rubber_band(iface)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._shortcuts = [QShortcut(QKeySequence(key), iface.mainWindow()) for key in keys]
        for shortcut, action in zip(self._shortcuts, keys.values(), strict=True):
            shortcut.activated.connect(action)
            shortcut.setEnabled(False)
            shortcut.setAutoRepeat(False)

    def switch(self, on: bool) -> None:
        if on:
            self.canvas().setMapTool(self)
            self.canvas().setFocus()
        elif self.isActive():
            self._iface.actionPan().trigger()

    def shut(self) -> None:
        self.switch(False)
        self.canvas().scene().removeItem(self.band)
        for owned in (*self._shortcuts, self):
            owned.deleteLater()

    def activate(self) -> None:
        for shortcut in self._shortcuts:
            shortcut.setEnabled(True)
        super().activate()

    def deactivate(self) -> None:
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
        self._drop()
        super().deactivate()

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        self._drop()
        if event.button() == Qt.MouseButton.LeftButton:
            self._start = event.pixelPoint()

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if (shape := self._shape(event.pixelPoint())) is not None and shape.area():
            self.band.setToGeometry(shape, self._layer())

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        shape = self._shape(event.pixelPoint())
        self._drop()
        if shape is not None:
            self.drawn.emit(shape)

    def _drop(self) -> None:
        self._start = None
        self.band.reset(Qgis.GeometryType.Polygon)

    def _shape(self, end: QPoint) -> QgsGeometry | None:
        """A box is upright in the layer's CRS, however the map is turned."""
        layer = self._layer()
        if layer is None or self._start is None:
            return None
        first, last = (self.toLayerCoordinates(layer, point) for point in (self._start, end))
        if layer.geometryType() == Qgis.GeometryType.Point:
            return QgsGeometry.fromPointXY(first)
        drag = end - self._start
        return (
            QgsGeometry.fromRect(QgsRectangle(first, last))
            if min(abs(drag.x()), abs(drag.y())) >= MIN_SIDE_PX
            else None
        )


def rubber_band(iface: QgisInterface) -> QgsRubberBand:
    """White on black, which shows on any ground."""
    band = QgsRubberBand(iface.mapCanvas(), Qgis.GeometryType.Polygon)
    band.setStrokeColor(QColor("white"))
    band.setSecondaryStrokeColor(QColor("black"))
    band.setFillColor(QColor(0, 0, 0, 0))
    band.setWidth(2)
    return band
