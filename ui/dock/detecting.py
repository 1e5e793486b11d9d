"""The Detect section: candidates, the confidence slider, and export."""

from contextlib import suppress
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsExpressionContextUtils,
    QgsFeatureRequest,
    QgsReferencedRectangle,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QFileDialog, QLabel, QSlider

from ...bridge import library, rasters, review
from ...bridge.review import Ledger
from .. import styles, widgets
from ..model_chooser import ModelList
from ..running import Latest, Results
from .work import IMAGERY, RESULTS, LayerList, Section, Work

ALGORITHM = "orthoscout:detect"
LOWEST_PERCENT = 5
#: Kept on a layer of candidates.
MODEL_KEY, THRESHOLD_KEY, CLASSES_KEY = "orthoscout/model", "orthoscout/threshold", "orthoscout/modelClasses"
EXPORT_FILTER = "GeoPackage (*.gpkg);;GeoJSON (*.geojson);;FlatGeobuf (*.fgb);;Shapefile (*.shp)"


class Detecting(Section):
    library_wanted = pyqtSignal()

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        tr = self.tr
        self.setTitle(tr("4  Detect"))
        self._watched = ""
        #: The latest candidates' file, while no saved project can refer to it.
        self._unsaved = ""
        self._reading = Latest(self._read)
        self.models = ModelList("detect")
        shelf = widgets.button("", "mIconFolderOpen", self.library_wanted.emit, tr("Model library"))
        self.try_view = widgets.button(tr("Try on this view"), "mActionStart", lambda: self._detect(True))
        self.search_all = widgets.button(tr("Whole raster"), "mActionZoomFullExtent", lambda: self._detect(False))
        self._progress = widgets.Progress()
        self._cancel = widgets.button("", "mTaskCancel", work.runner.cancel, tr("Cancel"))
        self._layers = LayerList(work, RESULTS, Qgis.LayerFilter.HasGeometry, tr("No candidates chosen"))
        self.slider = QSlider(Qt.Orientation.Horizontal, minimum=LOWEST_PERCENT, maximum=100)
        self.slider.valueChanged.connect(self._slide)
        self._confidence, self.count = QLabel(), QLabel()
        self.export = widgets.button(tr("Export what is shown…"), "mActionFileSaveAs", self._ask_file)
        self.add(widgets.row(self.models, shelf, wide=0), widgets.row(self.try_view, self.search_all))
        self.add(widgets.row(self._progress, self._cancel, wide=0), self._layers)
        self.add(widgets.row(self._confidence, self.slider, wide=1), widgets.row(self.count, self.export, wide=0))
        work.runner.heard.connect(self._progress.hear)
        work.project.projectSaved.connect(self._saved)

    @property
    def confidence(self) -> float:
        return self.slider.value() / 100

    def refresh(self) -> None:
        work, imagery, layer = self.work, self.work.layer(IMAGERY), self.work.layer(RESULTS)
        others = [one for one in work.project.mapLayers().values() if not review.is_reviewable(one)]
        self._layers.setExceptedLayerList(others)
        self._layers.refresh()
        self._layers.setVisible(self._layers.count() > 1 + (layer is not None))
        free = imagery is not None and not work.runner.running
        self.try_view.setEnabled(free)
        self.search_all.setEnabled(free and imagery is not None and imagery.width() > 0)
        for widget in (self._progress, self._cancel):
            widget.setVisible(work.runner.running == ALGORITHM)
        if self._watched != ("" if layer is None else layer.id()):
            self._watch(layer)
        for widget in (self._confidence, self.slider, self.count, self.export):
            widget.setVisible(layer is not None)
        self.export.setEnabled(not work.runner.running)
        self._show_count()

    def shut(self) -> None:
        self._reading.forget()

    def export_to(self, path: str) -> None:
        layer, target = self.work.layer(RESULTS), Path(path).resolve()
        if layer is None:
            return
        if any(
            Path(one.source().partition("|")[0]).resolve() == target for one in self.work.project.mapLayers().values()
        ):
            self.work.say(
                self.tr("{} is open in this project. Choose another file.").format(target.name),
                Qgis.MessageLevel.Critical,
            )
            return
        classes = classes_of(layer, self.work.ledger)

        def done(results: Results) -> None:
            styles.by_class(exported := self.work.load(results["OUTPUT"], target.stem), classes)
            self.work.project.layerTreeRoot().findLayer(exported).setItemVisibilityChecked(False)
            text = self.tr("{:,} objects are saved in {}.").format(exported.featureCount(), target.name)
            self.work.say(text, Qgis.MessageLevel.Success)

        # Read by its file, so that the layer may be removed meanwhile.
        parameters = {
            "INPUT": Path(layer.source()).as_posix(),
            "EXPRESSION": review.shown(self.confidence),
            "OUTPUT": path,
        }
        self.work.runner.run("native:extractbyexpression", parameters, done)

    def _detect(self, in_view: bool) -> None:
        work, model = self.work, self.models.currentData()
        canvas, earlier = work.iface.mapCanvas(), self._earlier(model)
        view = QgsReferencedRectangle(canvas.extent(), canvas.mapSettings().destinationCrs())
        parameters = {
            "INPUT": work.layer(IMAGERY),
            "MODEL": model,
            "EXTENT": view if in_view else None,
            "CONFIDENCE": LOWEST_PERCENT / 100,
            "FOR_REVIEW": True,
            "REVIEWED": earlier,
            "OUTPUT": work.new_file("candidates"),
        }
        title, replaced = self.tr("Candidates on {}").format(work.source), "" if earlier is None else earlier.id()
        work.choose(IMAGERY, work.layer(IMAGERY))
        self._progress.start()
        work.runner.run(ALGORITHM, parameters, lambda results: self._found(results, model, title, replaced))

    def _earlier(self, model: str) -> QgsVectorLayer | None:
        """The candidates that new ones replace, and take their decisions from: those of the same raster and classes."""
        card = next((entry.card for entry in library.entries("detect") if entry.value == model), None)
        source = rasters.source_name(self.work.layer(IMAGERY))
        for layer in filter(review.is_reviewable, [self.work.layer(RESULTS), *self.work.project.mapLayers().values()]):
            first, points = review.first(layer), layer.geometryType() == Qgis.GeometryType.Point
            if not (card and layer.customProperty(MODEL_KEY)) or layer.isModified():
                continue
            alike = points == card.points and not set(card.class_names).isdisjoint(classes_of(layer, None))
            if first is None or (first["source"] == source and (alike or not review.first(layer, review.DECIDED))):
                return layer
        return None

    def _found(self, results: Results, model: str, title: str, replaced: str) -> None:
        project, percent = self.work.project, max(round(100 * results["THRESHOLD"]), LOWEST_PERCENT)
        old = project.mapLayer(replaced)
        if old is not None and old.customProperty(MODEL_KEY) == model and old is self.work.layer(RESULTS):
            percent = self.slider.value()
        layer, own = self.work.load(results["OUTPUT"], title), results["CLASSES"]
        # A class keeps the key and the colour that it has among the labels.
        classes = list(dict.fromkeys([*(name for name in self.work.classes if name in own), *own]))
        for key, value in (
            (MODEL_KEY, model),
            (THRESHOLD_KEY, results["THRESHOLD"]),
            (CLASSES_KEY, classes),
        ):
            layer.setCustomProperty(key, value)
        QgsExpressionContextUtils.setLayerVariable(layer, styles.CONFIDENCE, percent / 100)
        styles.candidates(layer, classes)
        if old is not None:
            spare = old.source() == self._unsaved and not review.first(old, review.DECIDED)
            project.removeMapLayer(old)
            for suffix in ("", "-wal", "-shm") if spare else ():
                with suppress(OSError):
                    Path(self._unsaved + suffix).unlink()
        self._unsaved, self.work.untried = layer.source(), ""
        self.work.choose(RESULTS, layer)

    def _saved(self) -> None:
        self._unsaved = ""

    def _watch(self, layer: QgsVectorLayer | None) -> None:
        self._watched = "" if layer is None else layer.id()
        if layer is not None:
            confidence = QgsExpressionContextUtils.layerScope(layer).variable(styles.CONFIDENCE)
            self.slider.setValue(round(100 * float(confidence or 0.5)))
            self._slide()
            layer.afterCommitChanges.connect(self._reread)
            layer.subsetStringChanged.connect(self._reread)
        self._reread()

    def _reread(self) -> None:
        self.work.ledger = None
        self._reading.forget()
        if (layer := self.work.layer(RESULTS)) is not None:
            request = QgsFeatureRequest().setFlags(Qgis.FeatureRequestFlag.NoGeometry)
            request.setSubsetOfAttributes(review.FIELDS, layer.fields())
            source = QgsVectorLayerFeatureSource(layer)
            self._reading.ask(lambda: Ledger.of(source.getFeatures(request)))

    def _read(self, ledger: Ledger) -> None:
        self.work.ledger = ledger
        if (layer := self.work.layer(RESULTS)) is not None:
            classes = classes_of(layer, ledger)
            if classes != classes_of(layer, None):
                layer.setCustomProperty(CLASSES_KEY, classes)
                styles.candidates(layer, classes)
                layer.triggerRepaint()
        self.work.changed.emit()

    def _slide(self) -> None:
        if (layer := self.work.layer(RESULTS)) is not None:
            QgsExpressionContextUtils.setLayerVariable(layer, styles.CONFIDENCE, self.confidence)
            layer.triggerRepaint()
        self._show_count()

    def _show_count(self) -> None:
        self._confidence.setText(self.tr("Confidence {:.2f}").format(self.confidence))
        ledger = self.work.ledger
        self.count.setText(
            self.tr("{:,} shown").format(ledger.count(self.confidence)) if ledger else self.tr("Counting…")
        )

    def _ask_file(self) -> None:
        dialog = QFileDialog(self, self.tr("Export what is shown"), self.work.project.homePath(), EXPORT_FILTER)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("gpkg")
        dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(chosen.partition("*.")[2][:-1]))
        if dialog.exec():
            self.export_to(dialog.selectedFiles()[0])


def classes_of(layer: QgsVectorLayer, ledger: Ledger | None) -> list[str]:
    """The model's, and then any others."""
    own = list(layer.customProperty(CLASSES_KEY) or ())
    return [*own, *sorted(ledger.classes.difference(own) if ledger else ())]
