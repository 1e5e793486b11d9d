"""Setting up, repairing and removing the engine."""

from qgis.core import Qgis
from qgis.gui import QgisInterface, QgsCollapsibleGroupBoxBasic, QgsFileWidget, QgsMessageBar
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QApplication, QCheckBox, QDialog, QFormLayout, QMessageBox, QVBoxLayout

from ..bridge import install
from . import widgets
from .running import Results, Runner, say


class EngineDialog(QDialog):
    changed = pyqtSignal(str)

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__(iface.mainWindow())
        tr, self._iface = self.tr, iface
        self.setWindowTitle(tr("Orthoscout Engine"))
        self._bar = QgsMessageBar()
        self.runner, self._diagnosing = Runner(self._bar, self), Runner(iface.messageBar(), self)
        self.status, self._progress = widgets.label(), widgets.Progress()
        self._training = QCheckBox(tr("Include training, outlining and generating now"))
        self.index_only = QCheckBox(tr("Use only the configured package index"))
        self._wheels = QgsFileWidget()
        self._wheels.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        restricted = QgsCollapsibleGroupBoxBasic(tr("Behind a firewall, or offline"))
        form = QFormLayout(restricted)
        form.addRow(widgets.label(tr("Both need Python 3.15 installed. QGIS's own proxy setting is always used.")))
        form.addRow(self.index_only)
        form.addRow(tr("Folder of wheels"), self._wheels)
        restricted.setCollapsed(True)

        self.install = widgets.button(tr("Set up"), "mActionStart", lambda: self._run("install"))
        self.repair = widgets.button(tr("Repair"), "mActionRefresh", lambda: self._run("repair"))
        self.remove = widgets.button(tr("Remove"), "mActionDeleteSelected", self._remove)
        self.cancel = widgets.button(tr("Cancel"), "mTaskCancel", self.runner.cancel)
        copy = widgets.button(tr("Copy diagnostics"), "mActionEditCopy", self.copy_diagnostics)
        layout = QVBoxLayout(self)
        for widget in (self._bar, self.status, self._training, restricted, self._progress):
            layout.addWidget(widget)
        layout.addStretch()
        close = widgets.button(tr("Close"), "", self.hide)
        layout.addLayout(widgets.row(self.install, self.cancel, self.repair, self.remove, copy, close))
        self.runner.heard.connect(self._progress.hear)
        self.runner.changed.connect(self._refresh)
        self.resize(self.fontMetrics().averageCharWidth() * 80, self.fontMetrics().height() * 18)

    def present(self) -> None:
        self._refresh()
        self.show()
        self.raise_()

    def shut(self) -> None:
        self.runner.abandon()
        self._diagnosing.abandon()

    def copy_diagnostics(self) -> None:
        def copy(results: Results) -> None:
            QApplication.clipboard().setText(results["OUTPUT"])
            say(self._bar if self.isVisible() else self._iface.messageBar(), self.tr("The diagnostics are copied."))

        self._diagnosing.run("orthoscout:diagnostics", {}, copy)

    def _refresh(self) -> None:
        parts, busy = install.installed(), bool(self.runner.running)
        later = self.tr("Training adds {train}, when you first train.").format(**install.DOWNLOADS)
        offer = self.tr(
            "Orthoscout runs its models in an engine of its own, apart from QGIS. Setting that up downloads {predict}, "
            "once. Your imagery never leaves this computer."
        ).format(**install.DOWNLOADS)
        ready = self.tr("The engine is ready.")
        self.status.setText(ready if "train" in parts else f"{ready if parts else offer}\n\n{later}")
        self._training.setVisible("generate" not in parts)
        self.install.setVisible(not busy and "generate" not in parts)
        self.repair.setEnabled(not busy and install.uv().exists())
        self.remove.setEnabled(not busy and install.uv().exists())
        self.cancel.setVisible(busy)
        self._progress.setVisible(busy)
        self.changed.emit("")

    def _run(self, action: str) -> None:
        def done(_: Results) -> None:
            if action == "install":
                say(self._iface.messageBar(), self.tr("The engine is ready."), Qgis.MessageLevel.Success)
                self.hide()

        self._bar.clearWidgets()
        self._progress.start()
        sources = {"INDEX_ONLY": self.index_only.isChecked(), "WHEELS": self._wheels.filePath()}
        self.runner.run(
            "orthoscout:setupengine", {"ACTION": action, "TRAINING": self._training.isChecked(), **sources}, done
        )

    def _remove(self) -> None:
        question = self.tr("Remove the engine? Your models, labels and results stay.")
        if QMessageBox.question(self, self.windowTitle(), question) == QMessageBox.StandardButton.Yes:
            self._run("remove")
