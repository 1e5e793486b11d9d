"""The plugin's menu and toolbar button. The panel and the dialogs are made when they are first wanted."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from qgis.core import Qgis, QgsSettings
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QObject, Qt, pyqtSignal
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction, QPushButton

from ..bridge import install
from . import ICON

MENU = "&Orthoscout"
OPEN_KEY = "orthoscout/panelOpen"


class Desktop(QObject):
    _engine_missed = pyqtSignal()

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self._iface = iface
        self._windows: dict[str, Any] = {}
        self._actions: list[QAction] = []
        self.toggle = self._add(self.tr("Orthoscout Panel"), self._show_dock)
        self.toggle.setIcon(QIcon(ICON))
        self.toggle.setCheckable(True)
        self._add(self.tr("Model Library…"), lambda _: self.show_library())
        self._add(self.tr("Engine…"), lambda _: self.show_engine())
        self._add(self.tr("Copy Diagnostics"), lambda _: self.engine_dialog().copy_diagnostics())
        iface.addToolBarIcon(self.toggle)
        self._engine_missed.connect(self._offer_engine)
        self._listener = self._engine_missed.emit
        install.on_missing.append(self._listener)
        if QgsSettings().value(OPEN_KEY, True, bool):
            self.toggle.trigger()

    def close(self) -> None:
        install.on_missing.remove(self._listener)
        self._iface.removeToolBarIcon(self.toggle)
        for action in self._actions:
            self._iface.removePluginRasterMenu(MENU, action)
        if "dock" in self._windows:
            self._iface.removeDockWidget(self._windows["dock"])
        for window in self._windows.values():
            window.shut()
            window.hide()
            window.setParent(None)
            window.deleteLater()
        self._windows.clear()
        self.deleteLater()

    def dock(self) -> Any:
        if "dock" not in self._windows:
            dock = self._window("dock", ".dock.dock", "Dock")
            dock.library_wanted.connect(self.show_library)
            dock.engine_wanted.connect(self.show_engine)
            dock.closed.connect(lambda: self._show_dock(False))
            self._iface.addTabifiedDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, dock, raiseTab=True)
        return self._windows["dock"]

    def engine_dialog(self) -> Any:
        return self._window("engine", ".engine_dialog", "EngineDialog")

    def show_engine(self) -> None:
        self.engine_dialog().present()

    def show_library(self) -> None:
        self._window("library", ".library_dialog", "LibraryDialog").present()

    def _window(self, key: str, module: str, kind: str) -> Any:
        if key not in self._windows:
            self._windows[key] = getattr(import_module(module, __package__), kind)(self._iface)
            if key != "dock":
                self._windows[key].changed.connect(self._tell_dock)
        return self._windows[key]

    def _tell_dock(self, model: str) -> None:
        if "dock" in self._windows:
            self._windows["dock"].reload(model)

    def _show_dock(self, shown: bool) -> None:
        # QGIS closes its docks as it exits, and that is no choice of the user's.
        if self._iface.mainWindow().isVisible():
            QgsSettings().setValue(OPEN_KEY, shown)
        self.toggle.setChecked(shown)
        if shown or self.dock().isVisible():
            self.dock().setUserVisible(shown)

    def _add(self, text: str, slot: Callable[[bool], None]) -> QAction:
        action = QAction(text, self)
        action.triggered.connect(slot)
        self._iface.addPluginToRasterMenu(MENU, action)
        self._actions.append(action)
        return action

    def _offer_engine(self) -> None:
        bar = self._iface.messageBar()
        message = bar.createMessage("Orthoscout", self.tr("Its engine isn't set up yet."))
        button = QPushButton(self.tr("Set up…"))
        button.clicked.connect(self.show_engine)
        button.clicked.connect(message.dismiss)
        message.layout().addWidget(button)
        bar.pushWidget(message, Qgis.MessageLevel.Info)
