"""Small pieces that the panel and the dialogs share."""

from collections.abc import Callable

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QHBoxLayout, QLabel, QProgressBar, QPushButton, QWidget

from .. import jobs


def button(text: str, icon: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    """`icon` is one of QGIS's own."""
    made = QPushButton(QgsApplication.getThemeIcon(f"/{icon}.svg"), text) if icon else QPushButton(text)
    made.setToolTip(tip)
    made.setAutoDefault(False)
    made.clicked.connect(lambda: action())
    return made


def label(text: str = "") -> QLabel:
    """Wrapped, and never read as markup, since names come from users."""
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setWordWrap(True)
    return made


def row(*widgets: QWidget, wide: int | None = None) -> QHBoxLayout:
    """`wide` is the index of the one that takes the spare room."""
    layout = QHBoxLayout()
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == wide))
    return layout


def open_algorithm(name: str, **parameters: object) -> None:
    """Processing's own dialog, for all that the panel doesn't offer."""
    from qgis import processing

    processing.execAlgorithmDialog(f"orthoscout:{name}", parameters)


class Progress(QProgressBar):
    """Shows a job's stage and the time left."""

    def start(self) -> None:
        self.hear(jobs.Progress(0, self.tr("Starting")))

    def hear(self, event: jobs.Event) -> None:
        if isinstance(event, jobs.Progress):
            self.setValue(round(100 * event.fraction))
            self.setFormat(str(event))
