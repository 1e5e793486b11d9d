"""The Review section."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from qgis.core import Qgis, QgsGeometry, QgsVectorLayer
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QWidget

from ...bridge import review
from ...bridge.review import Ledger
from ...jobs import OutputError
from .. import widgets
from .detecting import MODEL_KEY, THRESHOLD_KEY, classes_of
from .drawing import Draw, rubber_band
from .work import RESULTS, Section, Work

#: The view is this many times as wide as the result in question, or for a point this many raster pixels.
CONTEXT, POINT_CONTEXT_PX = 9, 120


class Reviewing(Section):
    #: With the model to continue from.
    retraining_wanted = pyqtSignal(str)

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        tr = self.tr
        self.setTitle(tr("5  Review"))
        #: The id of the result in question.
        self.current: int | None = None
        self._skipped: set[int] = set()
        self._ledger: Ledger | None = None
        self._mark = rubber_band(work.iface)

        tip = tr("Steps through the results, the least certain first.")
        self.start = widgets.button(
            tr("Review"), "mActionSelectRectangle", lambda: self.tool.switch(self.start.isChecked()), tip
        )
        self.start.setCheckable(True)
        self.retrain = widgets.button(tr("Retrain"), "mActionRefresh", self._retrain, tr("Learns from your decisions."))
        self.status, self.classes = widgets.label(), QComboBox()
        self.classes.setToolTip(tr("The class of what you draw. A number key accepts the result as that class."))
        keys: dict[str, Callable[[], None]] = {
            "A": partial(self._decide, True),
            "X": partial(self._decide, False),
            "N": self._skip,
            "B": self._back,
        }
        self._keys = [
            widgets.button(text, icon, keys[key])
            for key, text, icon in (
                ("A", tr("Accept (A)"), "mIconSuccess"),
                ("X", tr("Reject (X)"), "mTaskCancel"),
                ("B", tr("Back (B)"), "mActionUndo"),
                ("N", tr("Skip (N)"), "mActionArrowRight"),
            )
        ]
        self._hint = widgets.label(tr("1 to 9 accept it as that class. Draw on the map what was missed, as:"))
        self.add(widgets.row(self.start, self.retrain), self.status, widgets.row(*self._keys[:2]))
        self.add(widgets.row(*self._keys[2:]), self._hint, self.classes)

        keys |= {str(index + 1): partial(self._decide, True, index) for index in range(9)}
        self.tool = Draw(work.iface, lambda: work.layer(RESULTS), keys)
        self.tool.setButton(self.start)
        self.tool.drawn.connect(self._add)
        self.tool.activated.connect(self._step)
        self.tool.deactivated.connect(self._pause)

    def refresh(self) -> None:
        work, layer, ledger = self.work, self.work.layer(RESULTS), self.work.ledger
        if ledger is not self._ledger or work.runner.running:
            # A decision made during a job would be missing from its result.
            self._ledger, self._skipped = ledger, set()
            self.tool.switch(False)
        ready = layer is not None and ledger is not None and not work.runner.running
        self.setEnabled(ready)
        self.retrain.setEnabled(bool(ledger and ledger.decisions))
        active: list[QWidget] = [*self._keys, self._hint, self.classes]
        for widget in active:
            widget.setVisible(self.start.isChecked())
        self.status.setVisible(ready)
        if layer is None or ledger is None:
            return
        names = [f"{index}  {name}" for index, name in enumerate(classes_of(layer, ledger), 1)]
        if names != [self.classes.itemText(index) for index in range(self.classes.count())]:
            self.classes.clear()
            self.classes.addItems(names)
        text = self.tr("{:,} decided, {:,} waiting.").format(len(ledger.decisions), len(ledger.waiting))
        if self.current is not None:
            feature = layer.getFeature(self.current)
            text += " " + self.tr("Is this right? {}, {:.2f}").format(feature["class"], feature["score"])
        self.status.setText(text)

    def shut(self) -> None:
        self.tool.shut()
        self.work.iface.mapCanvas().scene().removeItem(self._mark)

    def _step(self, number: int | None = None) -> None:
        layer, ledger = self.work.layer(RESULTS), self.work.ledger
        if layer is None or ledger is None:
            return
        threshold = float(layer.customProperty(THRESHOLD_KEY) or 0.5)
        self.current = ledger.least_certain(threshold, self._skipped) if number is None else number
        self._mark.reset(Qgis.GeometryType.Polygon)
        if self.current is not None:
            self._look_at(layer, layer.getFeature(self.current).geometry())
        self.start.setChecked(True)
        self.work.changed.emit()

    def _look_at(self, layer: QgsVectorLayer, shape: QgsGeometry) -> None:
        canvas = self.work.iface.mapCanvas()
        box = canvas.mapSettings().layerExtentToOutputExtent(layer, shape.boundingBox())
        side = max(box.width(), box.height()) or self.work.pixel_units() * POINT_CONTEXT_PX / CONTEXT
        canvas.setExtent(box.buffered(side * (CONTEXT - 1) / 2))
        canvas.refresh()
        self._mark.setToGeometry(QgsGeometry.fromRect(box.buffered(side * (0.2 if box.area() else 0.5))))

    def _pause(self) -> None:
        self.current, self._skipped = None, set()
        self._mark.reset(Qgis.GeometryType.Polygon)
        self.start.setChecked(False)
        self.work.changed.emit()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OutputError as error:
            self.work.say(str(error), Qgis.MessageLevel.Critical)

    def _decide(self, right: bool, index: int | None = None) -> None:
        layer, ledger = self.work.layer(RESULTS), self.work.ledger
        if layer is None or ledger is None or self.current is None or (index or 0) >= self.classes.count():
            return
        with self._writing():
            ledger.decide(layer, self.current, right, None if index is None else classes_of(layer, ledger)[index])
            self._step()

    def _skip(self) -> None:
        if self.current is not None:
            self._skipped.add(self.current)
            self._step()

    def _back(self) -> None:
        if self.work.ledger:
            with self._writing():
                number = self.work.ledger.undo(self.work.layer(RESULTS))
                self._step(self.current if number is None else number)

    def _add(self, shape: QgsGeometry) -> None:
        layer, ledger = self.work.layer(RESULTS), self.work.ledger
        if ledger and self.classes.count():
            first = review.first(layer)
            name = classes_of(layer, ledger)[self.classes.currentIndex()]
            with self._writing():
                ledger.add(layer, shape, name, self.work.source if first is None else first["source"])
            self.work.changed.emit()

    def _retrain(self) -> None:
        if (layer := self.work.layer(RESULTS)) is not None:
            self.retraining_wanted.emit(layer.customProperty(MODEL_KEY) or "")
