"""The Train section, which also retrains."""

from pathlib import Path

from qgis.core import Qgis, QgsProcessing, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QDoubleSpinBox

from ... import jobs
from ...bridge import library, rasters, review
from .. import widgets
from ..running import Results
from .plot import Plot
from .work import AREAS, IMAGERY, LABELS, RESULTS, Section, Work

ALGORITHM = "orthoscout:traindetector"


class Training(Section):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        tr = self.tr
        self.setTitle(tr("3  Train"))
        self.minutes = QDoubleSpinBox(minimum=0.1, maximum=600, decimals=1, suffix=tr(" min"))
        self.minutes.setValue(jobs.Train.minutes)
        self.train = widgets.button(tr("Train"), "mActionStart", self.start)
        self.stop = widgets.button(tr("Stop and keep"), "mActionStop", work.runner.cancel, tr("Keeps the best so far."))
        self.plot, self.progress, self.outcome = Plot(), widgets.Progress(), widgets.label()
        self._report = widgets.button(tr("Report"), "mActionReport", self._open_report)
        self._report_file = ""
        more = widgets.button("", "mActionOptions", self._open_dialog, tr("All the options of Train detector"))
        self.add(widgets.row(self.train, self.stop, self.minutes, more, wide=0), self.progress, self.plot)
        self.add(widgets.row(self.outcome, self._report, wide=0))
        work.runner.heard.connect(self._hear)

    def refresh(self) -> None:
        running = self.work.runner.running
        self.setEnabled(self.work.layer(IMAGERY) is not None or running == ALGORITHM)
        self.train.setEnabled(not running and bool(self.work.drawn))
        self.train.setVisible(running != ALGORITHM)
        self.minutes.setEnabled(running != ALGORITHM)
        for widget in (self.stop, self.progress):
            widget.setVisible(running == ALGORITHM)
        self.plot.setVisible(running == ALGORITHM or bool(self.plot.history))
        self.outcome.setVisible(bool(self.outcome.text()))
        self._report.setVisible(bool(self._report_file))

    def clear(self) -> None:
        self.plot.history.clear()
        self.outcome.clear()
        self._report_file = ""

    def start(self, earlier: str = "") -> None:
        """With an `earlier` model, continue from that, on the decisions too."""
        for layer in (self.work.layer(LABELS), self.work.layer(AREAS)):
            if layer is not None and layer.isModified() and not layer.commitChanges(False):
                self.work.say(" ".join(layer.commitErrors()), Qgis.MessageLevel.Warning)
        self.clear()
        self.progress.start()
        subject = max(self.work.drawn, key=self.work.drawn.__getitem__, default=("",))[0]
        if not subject and self.work.ledger:
            subject = min(self.work.ledger.classes, default="")
        outputs = {"OUTPUT": str(library.new_path(subject)), "REPORT": QgsProcessing.TEMPORARY_OUTPUT}
        self.work.runner.run(ALGORITHM, self._parameters(earlier) | outputs, self._done)

    def _parameters(self, earlier: str = "") -> Results:
        work, imagery = self.work, self.work.layer(IMAGERY)
        reviewed = self._reviewed() if earlier else {}
        sources = {source for _, source in work.drawn} | set(reviewed.values())
        others = [
            layer
            for layer in work.project.mapLayers().values()
            if isinstance(layer, QgsRasterLayer) and layer is not imagery and rasters.source_name(layer) in sources
        ]
        areas = work.layer(AREAS)
        return {
            "INPUT": imagery,
            "MORE_INPUTS": others or None,
            "LABELS": work.layer(LABELS) if work.drawn else None,
            "AREAS": areas if areas is not None and review.first(areas) else None,
            "REVIEWED": list(reviewed) or None,
            "START_FROM": earlier or None,
            "MINUTES": self.minutes.value(),
        }

    def _reviewed(self) -> dict[QgsVectorLayer, str]:
        """The results under review, and those of the same classes on other rasters, each with its source."""
        current, found = self.work.layer(RESULTS), dict[QgsVectorLayer, str]()
        for layer in filter(review.is_reviewable, [current, *self.work.project.mapLayers().values()]):
            decided = review.first(layer, review.DECIDED)
            related = decided and self.work.ledger and decided["class"] in self.work.ledger.classes
            if decided and (layer is current or related) and decided["source"] not in found.values():
                found[layer] = decided["source"]
        return found

    def _hear(self, event: jobs.Event) -> None:
        self.progress.hear(event)
        if isinstance(event, jobs.Metrics):
            self.plot.history.append(event)
            self.plot.update()

    def _done(self, results: Results) -> None:
        tr, name = self.tr, Path(results["OUTPUT"]).stem
        score, previous = (
            results[key] if isinstance(results[key], float) else None for key in ("AP50", "PREVIOUS_AP50")
        )
        if score is None:
            text = tr("{} was kept before it had a score.").format(name)
        else:
            text = tr(
                "On held-out ground it finds {RECALL:.0%} of the objects, and {PRECISION:.0%} of its results are right."
            )
            text = text.format(**results)
            earlier = "" if previous is None else tr(", from {:.2f} before. The old model is kept").format(previous)
            text += tr(" AP50 {:.2f}{}.").format(score, earlier)
        self.outcome.setText(text)
        self._report_file = results.get("REPORT") or ""
        self.work.untried = results["OUTPUT"]
        self.work.trained.emit(results["OUTPUT"])

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._report_file))

    def _open_dialog(self) -> None:
        widgets.open_algorithm(
            "traindetector", **{name: value for name, value in self._parameters().items() if value is not None}
        )
        self.work.trained.emit("")
