"""The widget of a MODEL parameter: recent models in a list, and a button for any other file."""

from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsProcessingContext, QgsProcessingParameterDefinition
from qgis.gui import QgsAbstractProcessingParameterWidgetWrapper, QgsGui
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QHBoxLayout, QToolButton, QWidget

from ..bridge import library


class Chooser(QgsAbstractProcessingParameterWidgetWrapper):
    task: str | None = None

    def createWidget(self) -> QWidget:
        self._list = QComboBox()
        self._list.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._list.setPlaceholderText(self.tr("Train a model, or choose a model file"))
        for model, title in reversed(library.offered(self.task).items()):
            self._choose(model, title)
        self._list.currentIndexChanged.connect(lambda _: self.widgetValueHasChanged.emit(self))
        browse = QToolButton()
        browse.setText("…")
        browse.setToolTip(self.tr("Choose a model file"))
        browse.clicked.connect(self._browse)
        widget = QWidget()
        row = QHBoxLayout(widget)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._list, 1)
        row.addWidget(browse)
        return widget

    def setWidgetValue(self, value: Any, context: QgsProcessingContext) -> None:
        if value:
            self._choose(str(value))

    def widgetValue(self) -> str | None:
        return self._list.currentData()

    def _choose(self, model: str, title: str = "") -> None:
        if self._list.findData(model) < 0:
            self._list.insertItem(0, title or Path(model).stem, model)
            self._list.setItemData(0, model, Qt.ItemDataRole.ToolTipRole)
        self._list.setCurrentIndex(self._list.findData(model))

    def _browse(self) -> None:
        folder = str(Path(self.widgetValue() or "").parent)
        path, _ = QFileDialog.getOpenFileName(self._list, self.tr("Choose a model"), folder, library.RUNNABLE_FILTER)
        if path:
            self._choose(path)


class Wrapper:
    """What Processing calls to make the widget. A factory registered from Python would lose its Python half."""

    def __new__(cls, parameter: QgsProcessingParameterDefinition, dialog: Any, *_: int, task: str | None) -> Any:
        if hasattr(dialog, "childId"):
            # In the modeler, QGIS's own widget also offers the outputs of earlier steps.
            registry = QgsGui.processingGuiRegistry()
            wrapper = registry.createModelerParameterWidget(dialog.model, dialog.childId, parameter, dialog.context)
        else:
            batch = "Batch" in type(dialog).__name__
            wrapper = Chooser(parameter, Qgis.ProcessingMode.Batch if batch else Qgis.ProcessingMode.Standard)
            wrapper.task = task
        wrapper.setDialog(dialog)
        return wrapper
