"""The model library: each model's picture, score and card."""

import html

from qgis.gui import QgisInterface, QgsMessageBar
from qgis.PyQt.QtCore import QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import (
    QDialog,
    QFileDialog,
    QInputDialog,
    QListWidget,
    QListWidgetItem,
    QMessageBox,
    QTextBrowser,
    QVBoxLayout,
)

from ..bridge import library
from ..bridge.library import Entry
from ..models.catalogue import USERS
from . import ICON, widgets
from .running import Results, Runner


class LibraryDialog(QDialog):
    #: With the model to use, if one was chosen.
    changed = pyqtSignal(str)

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__(iface.mainWindow())
        tr, line = self.tr, self.fontMetrics().height()
        self.setWindowTitle(tr("Orthoscout Model Library"))
        bar, self.list, self.card = QgsMessageBar(), QListWidget(), QTextBrowser()
        self.runner = Runner(bar, self)
        self._entries: list[Entry] = []
        self.list.setIconSize(QSize(4 * line, 4 * line))
        self.list.setWordWrap(True)
        self.list.currentRowChanged.connect(self._describe)
        self._use = widgets.button(tr("Use"), "mActionStart", self._choose)
        self._rename = widgets.button(tr("Rename…"), "mActionToggleEditing", self._ask_name)
        self._delete = widgets.button(tr("Delete…"), "mActionDeleteSelected", self._ask_to_delete)
        add = widgets.button(tr("Import…"), "mActionFileOpen", self._ask_file)
        layout = QVBoxLayout(self)
        layout.addWidget(bar)
        layout.addLayout(widgets.row(self.list, self.card), 1)
        layout.addLayout(
            widgets.row(self._use, add, self._rename, self._delete, widgets.button(tr("Close"), "", self.hide))
        )
        self.resize(48 * line, 30 * line)

    def present(self, chosen: str | None = None) -> None:
        self._entries = library.entries()
        self.list.clear()
        for entry in self._entries:
            picture = QIcon(str(entry.picture) if entry.picture.exists() else ICON)
            self.list.addItem(QListWidgetItem(picture, f"{entry.title}\n{entry.score or self.tr('No score')}"))
        paths = [str(entry.path) for entry in self._entries]
        self.list.setCurrentRow(paths.index(chosen) if chosen in paths else 0)
        self.show()
        self.raise_()

    def shut(self) -> None:
        self.runner.abandon()

    def manage(self, action: str, model: str, name: str = "") -> None:
        def done(results: Results) -> None:
            self.present(results["OUTPUT"] or None)
            self.changed.emit("")

        self.runner.run("orthoscout:managemodels", {"ACTION": action, "MODEL": model, "NAME": name}, done)

    @property
    def _entry(self) -> Entry:
        return self._entries[self.list.currentRow()]

    def _describe(self, index: int) -> None:
        if index < 0:
            return
        tr, entry, card = self.tr, self._entry, self._entry.card
        facts = {
            tr("For"): USERS.get(card.task, card.task),
            tr("Classes"): ", ".join(card.class_names),
            tr("Score"): entry.score and tr("{}, on ground held out from its own training").format(entry.score),
            tr("Bands"): ", ".join(card.roles),
            tr("Resolution"): card.resolution and tr("{:.3g} m a pixel").format(card.resolution),
            tr("Confidence"): not card.generator and f"{card.threshold:g}",
            tr("Architecture"): card.architecture,
            tr("Made"): card.created[:10],
            tr("Credit"): card.credit,
            tr("Licence"): card.licence,
            tr("File"): not entry.is_starter and str(entry.path),
        }
        rows = "".join(f"<tr><th align=left>{name}<td>{html.escape(text)}" for name, text in facts.items() if text)
        title, about = html.escape(entry.title), html.escape(card.description)
        self.card.setHtml(f"<h3>{title}</h3><p>{about}</p><table cellspacing=6>{rows}</table>")
        self._rename.setEnabled(entry.is_kept)
        self._delete.setEnabled(entry.is_kept)

    def _choose(self) -> None:
        self.hide()
        library.remember(str(self._entry.path))
        self.changed.emit(self._entry.value)
        if self._entry.card.task != "detect":
            widgets.open_algorithm(self._entry.card.task, MODEL=self._entry.value)

    def _ask_file(self) -> None:
        if path := QFileDialog.getOpenFileName(self, self.tr("Import a model"), "", library.RUNNABLE_FILTER)[0]:
            self.manage("import", path)

    def _ask_name(self) -> None:
        name, given = QInputDialog.getText(self, self.tr("Rename"), self.tr("New name"), text=self._entry.title)
        if given and name != self._entry.title:
            self.manage("rename", self._entry.value, name)

    def _ask_to_delete(self) -> None:
        buttons = QMessageBox.StandardButton
        question = self.tr("Delete {}? This can't be undone.").format(self._entry.title)
        box = QMessageBox(QMessageBox.Icon.Question, self.windowTitle(), question, buttons.Yes | buttons.No, self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        if box.exec() == buttons.Yes:
            self.manage("delete", self._entry.value)
