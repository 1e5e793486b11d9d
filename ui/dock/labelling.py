"""The Labels section."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from qgis.core import (
    Qgis,
    QgsCsException,
    QgsFeatureRequest,
    QgsGeometry,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtGui import QColor, QIcon, QPixmap
from qgis.PyQt.QtWidgets import QLineEdit, QListWidget, QListWidgetItem

from ...bridge import review
from ...jobs import CLASS_FIELDS, UNNAMED_CLASS, class_colour, field_text
from .. import styles, widgets
from ..running import Latest, Results
from .drawing import Draw
from .work import AREAS, IMAGERY, LABELS, LayerList, Section, Work

#: On layers that the panel made, and so may style.
CLASSES_KEY = "orthoscout/classes"


class Labelling(Section):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        tr = self.tr
        self.setTitle(tr("2  Labels"))
        self._watched = ""
        #: The layers of the latest edits, for undoing them in turn.
        self._edited: list[str] = []
        self._counting = Latest(self._counted)
        self._recount = QTimer(self, singleShot=True, interval=30, timeout=self._count)

        kinds = Qgis.LayerFilter.PolygonLayer | Qgis.LayerFilter.PointLayer
        self._layers = LayerList(work, LABELS, kinds, tr("New label layer"))
        self.boxes = widgets.button(tr("Draw boxes"), "mActionAddBasicRectangle", lambda: self._begin("boxes"))
        self.points = widgets.button(tr("Mark points"), "mActionCapturePoint", lambda: self._begin("points"))
        self.draw = widgets.button(tr("Draw"), "mActionToggleEditing", lambda: self.tool.switch(self.draw.isChecked()))
        self.draw.setCheckable(True)
        self.undo = widgets.button(tr("Undo"), "mActionUndo", self._undo, "Ctrl+Z")
        self.classes = QListWidget()
        self.classes.setToolTip(tr("While you draw, the keys 1 to 9 choose the class."))
        self.new_class = QLineEdit(placeholderText=tr("Type a class name, and press Enter"))
        self.new_class.returnPressed.connect(self._add_class)
        tip = tr("Say so once you have drawn every object in view. All else in it is then background.")
        self.complete = widgets.button(tr("This view is fully labelled"), "mIconSuccess", self._complete, tip)
        self.add(self._layers, widgets.row(self.boxes, self.points, self.draw, self.undo))
        self.add(self.classes, self.new_class, self.complete)

        keys = {str(number + 1): partial(self._pick, number) for number in range(9)}
        self.tool = Draw(work.iface, lambda: work.layer(LABELS), keys)
        self.tool.setButton(self.draw)
        self.tool.drawn.connect(self._add_label)

    def refresh(self) -> None:
        layer, ready = self.work.layer(LABELS), self.work.layer(IMAGERY) is not None
        self._layers.setExceptedLayerList(list(filter(review.is_reviewable, self.work.project.mapLayers().values())))
        self._layers.refresh()
        self.setEnabled(ready)
        for widget in (self.boxes, self.points):
            widget.setVisible(layer is None)
            widget.setEnabled(not self.work.runner.running)
        for widget in (self.draw, self.undo, self.classes, self.complete):
            widget.setVisible(layer is not None)
        self.new_class.setVisible(layer is not None and bool(_class_field(layer)))
        if layer is None or not ready:
            self.tool.switch(False)
        if self._watched != ("" if layer is None else layer.id()):
            self._watch(layer)

    def shut(self) -> None:
        self._counting.forget()
        self._recount.stop()
        self.tool.shut()

    def _watch(self, layer: QgsVectorLayer | None) -> None:
        self._watched, self.work.classes = "" if layer is None else layer.id(), []
        self.work.drawn = Counter()
        self._counting.forget()
        if layer is not None:
            self.work.classes = list(layer.customProperty(CLASSES_KEY) or ())
            for signal in (layer.layerModified, layer.afterRollBack, layer.dataChanged):
                signal.connect(self._recount.start)
            self._count()

    def _count(self) -> None:
        if (layer := self.work.layer(LABELS)) is None:
            return
        source, names = QgsVectorLayerFeatureSource(layer), (_class_field(layer), "source")
        columns = [layer.fields().lookupField(name) for name in names]
        request = QgsFeatureRequest().setFlags(Qgis.FeatureRequestFlag.NoGeometry)

        def text(values: list[object], column: int) -> str:
            return (column >= 0 and isinstance(values[column], str | int | float) and field_text(values[column])) or ""

        def count() -> Counter[tuple[str, str]]:
            # An iterator must live and die on one thread.
            rows = [feature.attributes() for feature in source.getFeatures(request)]
            return Counter((text(row, columns[0]), text(row, columns[1])) for row in rows)

        self._counting.ask(count)

    def _counted(self, drawn: Counter[tuple[str, str]]) -> None:
        self.work.drawn = drawn
        self._show(
            [*self.work.classes, *sorted({name for name, _ in drawn} - {"", *self.work.classes})] or [UNNAMED_CLASS]
        )
        self.work.changed.emit()

    def _show(self, names: list[str]) -> None:
        layer, chosen = self.work.layer(LABELS), self.classes.currentRow()
        if layer is None:
            return
        if names != self.work.classes and CLASSES_KEY in layer.customPropertyKeys():
            layer.setCustomProperty(CLASSES_KEY, names)
            styles.labels(layer, "class", names)
            layer.triggerRepaint()
        self.work.classes = names
        self.classes.clear()
        for index, name in enumerate(names):
            swatch, alone = QPixmap(12, 12), not _class_field(layer)
            swatch.fill(QColor(*class_colour(index)))
            count = sum(number for (own, _), number in self.work.drawn.items() if own == name or alone)
            self.classes.addItem(QListWidgetItem(QIcon(swatch), f"{index + 1}  {name}: {count:,}"))
        self.classes.setCurrentRow(min(max(chosen, 0), len(names) - 1))
        self.classes.setFixedHeight(min(len(names), 6) * self.classes.sizeHintForRow(0) + 6)

    def _pick(self, index: int) -> None:
        if index < len(self.work.classes):
            self.classes.setCurrentRow(index)

    def _add_class(self) -> None:
        if name := self.new_class.text().strip():
            used = {own for own, _ in self.work.drawn}
            names = [own for own in self.work.classes if own != UNNAMED_CLASS or own in used]
            folded = [own.casefold() for own in names]
            self._show(names if name.casefold() in folded else [*names, name])
            self._pick([*folded, name.casefold()].index(name.casefold()))
            self.new_class.clear()
            self.tool.switch(True)

    def _create(self, kind: str, done: Callable[[Results], None]) -> None:
        parameters = {"INPUT": self.work.layer(IMAGERY), "KIND": kind, "OUTPUT": self.work.new_file("labels")}

        def load(results: Results) -> None:
            areas = self.work.load(results["AREAS"], self.tr("Fully labelled areas"))
            styles.areas(areas)
            self.work.choose(AREAS, areas)
            done(results)

        self.work.runner.run("orthoscout:createlabels", parameters, load)

    def _begin(self, kind: str) -> None:
        def load(results: Results) -> None:
            labels = self.work.load(results["LABELS"], self.tr("Labels"))
            labels.setCustomProperty(CLASSES_KEY, [])
            self.work.choose(LABELS, labels)
            self.tool.switch(True)

        self._create(kind, load)

    def _add_label(self, shape: QgsGeometry) -> None:
        layer, name = self.work.layer(LABELS), [*self.work.classes, UNNAMED_CLASS][self.classes.currentRow()]
        self._edit(layer, shape, {_class_field(layer): name}, self.tr("Draw a label"))

    def _complete(self) -> None:
        if (areas := self.work.layer(AREAS)) is None:
            self._create("boxes", lambda _: self._complete())
            return
        try:
            self._edit(areas, self.work.view(areas.crs()), {}, self.tr("Mark a view as fully labelled"))
        except QgsCsException:
            self.work.say(self.tr("Zoom in to the imagery first."), Qgis.MessageLevel.Warning)

    def _edit(self, layer: QgsVectorLayer, shape: QgsGeometry, values: dict[str, str], what: str) -> None:
        if not (layer.isEditable() or layer.startEditing()):
            self.work.say(self.tr("{} can't be edited.").format(layer.name()), Qgis.MessageLevel.Critical)
            return
        named = {
            layer.fields().lookupField(name): value for name, value in {**values, "source": self.work.source}.items()
        }
        named.pop(-1, None)
        layer.beginEditCommand(what)
        layer.addFeature(QgsVectorLayerUtils.createFeature(layer, shape.coerceToType(layer.wkbType())[0], named))
        layer.endEditCommand()
        layer.triggerRepaint()
        self._edited.append(layer.id())
        # QGIS's own Undo works on the active layer.
        self.work.iface.setActiveLayer(layer)

    def _undo(self) -> None:
        while self._edited:
            layer = self.work.project.mapLayer(self._edited.pop())
            if layer is not None and layer.undoStack().canUndo():
                layer.undoStack().undo()
                layer.triggerRepaint()
                return


def _class_field(layer: QgsVectorLayer) -> str:
    return next((name for name in CLASS_FIELDS if layer.fields().lookupField(name) >= 0), "")
