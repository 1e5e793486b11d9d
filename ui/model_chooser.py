"""The widget of a MODEL parameter: the library in a list, and a button for any other file."""

from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsApplication, QgsProcessingContext, QgsProcessingParameterDefinition
from qgis.gui import QgsAbstractProcessingParameterWidgetWrapper, QgsGui
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QCursor, QIcon
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QLineEdit, QMenu, QToolButton, QWidget

from ..bridge import library
from ..models.catalogue import RELEASED_NAME
from . import ICON, widgets


class ModelList(QComboBox):
    def __init__(self, task: str | None) -> None:
        super().__init__()
        self._task = task
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setPlaceholderText(self.tr("Train a model, or choose a model file"))
        self.reload()

    def reload(self) -> None:
        """The latest used comes first, and is chosen."""
        self.clear()
        for entry in library.entries(self._task):
            self.addItem(QIcon(str(entry.picture) if entry.picture.exists() else ICON), entry.title, entry.value)
            self.setItemData(self.count() - 1, entry.score, Qt.ItemDataRole.ToolTipRole)
        if self._task == "generate":
            self.addItem(QIcon(ICON), self.tr("{} (a 9 GB download)").format(RELEASED_NAME), RELEASED_NAME)
        self.setCurrentIndex(0)

    def choose(self, model: str) -> None:
        if self.findData(model) < 0:
            self.insertItem(0, Path(model).stem, model)
        self.setCurrentIndex(self.findData(model))


class Chooser(QgsAbstractProcessingParameterWidgetWrapper):
    task: str | None = None

    def createWidget(self) -> QWidget:
        self._list = ModelList(self.task)
        self._list.currentIndexChanged.connect(lambda _: self.widgetValueHasChanged.emit(self))
        browse = QToolButton()
        browse.setText("…")
        browse.setToolTip(self.tr("Choose a model file"))
        browse.clicked.connect(lambda: self.setWidgetValue(_browse(browse), None))
        widget = QWidget()
        widget.setLayout(widgets.row(self._list, browse, wide=0))
        widget.layout().setContentsMargins(0, 0, 0, 0)
        return widget

    def setWidgetValue(self, value: Any, context: QgsProcessingContext | None) -> None:
        if value:
            self._list.choose(str(value))

    def widgetValue(self) -> str | None:
        return self._list.currentData()


class Wrapper:
    """What Processing calls to make the widget. A factory registered from Python would lose its Python half."""

    def __new__(cls, parameter: QgsProcessingParameterDefinition, dialog: Any, *_: int, task: str | None) -> Any:
        if hasattr(dialog, "childId"):
            # In the modeler, QGIS's own widget also offers the outputs of earlier steps.
            registry = QgsGui.processingGuiRegistry()
            wrapper = registry.createModelerParameterWidget(dialog.model, dialog.childId, parameter, dialog.context)
            _add_library(wrapper.findChild(QLineEdit), task)
        else:
            batch = "Batch" in type(dialog).__name__
            wrapper = Chooser(parameter, Qgis.ProcessingMode.Batch if batch else Qgis.ProcessingMode.Standard)
            wrapper.task = task
        wrapper.setDialog(dialog)
        return wrapper


def _add_library(line: QLineEdit, task: str | None) -> None:
    menu = QMenu(line)
    for entry in library.entries(task):
        menu.addAction(entry.title.replace("&", "&&"), lambda value=entry.value: line.setText(value))
    menu.addAction(line.tr("Another file…"), lambda: line.setText(_browse(line) or line.text()))
    arrow = line.addAction(
        QgsApplication.getThemeIcon("/mActionArrowDown.svg"), QLineEdit.ActionPosition.TrailingPosition
    )
    arrow.triggered.connect(lambda: menu.popup(QCursor.pos()))


def _browse(parent: QWidget) -> str:
    return QFileDialog.getOpenFileName(parent, parent.tr("Choose a model"), "", library.RUNNABLE_FILTER)[0]
