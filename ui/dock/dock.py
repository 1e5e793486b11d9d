"""The panel: the sections in the order of the work, under a line that says what to do next."""

from qgis.core import Qgis
from qgis.gui import QgisInterface, QgsDockWidget, QgsScrollArea
from qgis.PyQt.QtCore import QTimer, pyqtSignal
from qgis.PyQt.QtWidgets import QFrame, QVBoxLayout, QWidget

from ...bridge import install
from .. import widgets
from . import detecting, training
from .detecting import Detecting
from .labelling import Labelling
from .reviewing import Reviewing
from .work import IMAGERY, LABELS, RESULTS, LayerList, Section, Work

ENOUGH_LABELS, ENOUGH_DECISIONS = 30, 30


class Imagery(Section):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self.setTitle(self.tr("1  Imagery"))
        self.layers = LayerList(work, IMAGERY, Qgis.LayerFilter.RasterLayer)
        add = widgets.button(
            "", "mActionAddRasterLayer", work.iface.actionAddRasterLayer().trigger, self.tr("Add a raster")
        )
        self.add(widgets.row(self.layers, add, wide=0))

    def refresh(self) -> None:
        self.layers.refresh()


class Dock(QgsDockWidget):
    library_wanted = pyqtSignal()
    engine_wanted = pyqtSignal()

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__("Orthoscout", iface.mainWindow())
        self.setObjectName("Orthoscout")
        self.work = work = Work(iface, self)
        self.imagery, self.labelling, self.training = Imagery(work), Labelling(work), training.Training(work)
        self.detecting, self.reviewing = Detecting(work), Reviewing(work)
        self._sections: list[Section] = [self.imagery, self.labelling, self.training, self.detecting, self.reviewing]
        self._next: tuple[Section, int] | None = None
        self._has_engine = bool(install.installed())

        self.advice = widgets.label()
        self.advice.setStyleSheet("padding: 0.5em; border-left: 0.3em solid #2f95dc; background: rgba(47,149,220,40)")
        self.set_up = widgets.button(self.tr("Set up the engine…"), "mActionStart", self.engine_wanted.emit)
        self._scroll = QgsScrollArea()
        self._scroll.setWidgetResizable(True)
        self._scroll.setFrameShape(QFrame.Shape.NoFrame)
        self._scroll.setWidget(_column(self._sections))
        self._scroll.widget().layout().addStretch()
        self.setWidget(_column([self.advice, self.set_up, self._scroll]))

        # Once, after all that one action changes.
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._refresh)
        # The column has its new height only after Qt's own layout pass.
        self._scrolling = QTimer(self, singleShot=True, interval=30, timeout=self._show_next)
        project, tree = work.project, work.project.layerTreeRoot()
        for signal in (
            work.changed,
            project.layersAdded,
            project.layersRemoved,
            project.readProject,
            tree.visibilityChanged,
        ):
            signal.connect(self._refresh_soon)
        project.aboutToBeCleared.connect(self._leave_project)
        work.trained.connect(self.reload)
        self.detecting.library_wanted.connect(self.library_wanted)
        self.reviewing.retraining_wanted.connect(self._retrain)
        self.closed.connect(self._put_tools_down)
        self._refresh()

    def reload(self, model: str = "") -> None:
        """After a change to the engine or the library."""
        self._has_engine = bool(install.installed())
        self.detecting.models.reload()
        if self.detecting.models.findData(model) >= 0:
            self.detecting.models.choose(model)
        self._refresh_soon()

    def shut(self) -> None:
        self.work.runner.abandon()
        for section in self._sections:
            section.shut()
        self._sections = []

    def _retrain(self, model: str) -> None:
        self.training.start(model or self.detecting.models.currentData())

    def _put_tools_down(self) -> None:
        self.labelling.tool.switch(False)
        self.reviewing.tool.switch(False)

    def _leave_project(self) -> None:
        """Training stops and keeps its model, but no result reaches the next project."""
        self.work.runner.abandon()
        self.work.untried = ""
        self.training.clear()
        self._refresh_soon()

    def _refresh_soon(self) -> None:
        self._soon.start()

    def _refresh(self) -> None:
        if not self._sections:
            return
        self._has_engine = self._has_engine or bool(install.installed())
        for section in self._sections:
            section.refresh()
        if self.work.runner.running in {training.ALGORITHM, detecting.ALGORITHM}:
            self.labelling.tool.switch(False)
        needed = self._scroll.widget().minimumSizeHint().width() + self._scroll.verticalScrollBar().sizeHint().width()
        self._scroll.setMinimumWidth(
            max(needed, self._scroll.minimumWidth(), 56 * self.fontMetrics().averageCharWidth())
        )
        self.set_up.setVisible(not self._has_engine)
        section, text = self._advise()
        self.advice.setText(text)
        if (section, section.sizeHint().height()) != self._next:
            self._next = section, section.sizeHint().height()
            self._scrolling.start()

    def _show_next(self) -> None:
        if self._next:
            self._scroll.ensureWidgetVisible(self._next[0], 0, 0)

    def _advise(self) -> tuple[Section, str]:
        tr, work = self.tr, self.work
        drawn, ledger = work.drawn.total(), work.ledger
        if not self._has_engine:
            return self.imagery, tr("Next: set up the engine. It downloads {predict}, once.").format(
                **install.DOWNLOADS
            )
        if work.runner.running == training.ALGORITHM:
            return self.training, tr("Training. You can go on using QGIS, or stop and keep the best so far.")
        if work.layer(IMAGERY) is None:
            return self.imagery, tr("Next: add imagery to the project. A file or a web layer will do.")
        if work.untried:
            return self.detecting, tr("Next: move to ground that you haven't labelled, and try the model on that view.")
        if work.layer(RESULTS) is not None and not self.labelling.tool.isActive():
            if ledger and ledger.decisions and (len(ledger.decisions) >= ENOUGH_DECISIONS or not ledger.waiting):
                return self.reviewing, tr("Next: retrain on your decisions, or export what is shown.")
            if ledger and not ledger.waiting:
                return self.detecting, tr(
                    "Nothing was found. Next: try another view or model, or draw your own labels."
                )
            return self.reviewing, tr(
                "Next: review the doubtful results to improve the model, or export what is shown."
            )
        if work.layer(LABELS) is None:
            return self.labelling, tr("Next: draw a few of your objects, or try a starter model under Detect.")
        if drawn < ENOUGH_LABELS:
            text = tr(
                "Next: draw every object in this view, mark it fully labelled, and move on. You have {} of about {}."
            )
            return self.labelling, text.format(drawn, ENOUGH_LABELS)
        return self.training, tr("Next: train. More labels from varied ground would help too.")


def _column(parts: list[QWidget] | list[Section]) -> QWidget:
    widget = QWidget()
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(2, 2, 2, 2)
    for part in parts:
        layout.addWidget(part)
    return widget
