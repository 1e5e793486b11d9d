"""orthoscout:evaluate"""

from pathlib import Path
from typing import Any, cast

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterRasterLayer,
)

from .. import jobs
from ..bridge import vectors
from ..ui import styles
from . import destinations, running
from .base import POLYGONS, POLYGONS_OR_POINTS, Algorithm, Parameters

#: Each numeric output, with the field of `jobs.Score` that it gives and its label.
SCORES = {
    "PRECISION": ("precision", "Precision, or user's accuracy"),
    "RECALL": ("recall", "Recall, or producer's accuracy"),
    "F1": ("f1", "F1"),
    "AP50": ("ap50", "AP50"),
    "AP50_95": ("ap50_95", "AP50:95"),
    "AP_VOC07": ("ap_voc07", "AP in the VOC07 form"),
    "MEAN_IOU": ("iou", "Mean IoU of the masks' classes"),
    "ACCURACY": ("accuracy", "Pixel accuracy"),
    "ESTIMATE": ("estimate", "Estimated true count, or area in square metres"),
    "ESTIMATE_LOW": ("estimate_low", "Lower end of its 95% interval"),
    "ESTIMATE_HIGH": ("estimate_high", "Upper end of its 95% interval"),
}


class Evaluate(Algorithm):
    REFERENCE = "REFERENCE"
    AREAS = "AREAS"
    REFERENCE_RASTER = "REFERENCE_RASTER"
    INPUT_RASTER = "INPUT_RASTER"
    IMAGERY = "IMAGERY"
    CLASS_FIELD = "CLASS_FIELD"
    REFERENCE_FIELD = "REFERENCE_FIELD"
    OUTPUT = "OUTPUT"
    OUTPUT_SCORES = "OUTPUT_SCORES"

    def name(self) -> str:
        return "evaluate"

    def displayName(self) -> str:
        return self.tr("Evaluate")

    def shortDescription(self) -> str:
        return self.tr("Scores any layer of boxes, points or polygons against reference data.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Compares results, from Orthoscout or any other tool, with a reference that you trust. It gives precision, "
            "recall, AP or IoU for each class, a layer of hits, false alarms and misses, and a report.\n"
            "If the reference covers only some areas, give those. With five or "
            "more that were drawn at random, you also "
            "get the true count or area of the whole result with a 95% interval. Areas that you picked yourself "
            "can't support that.\n"
            "Use ground that the model didn't train on. AP is fair only on results made at a low confidence, such as "
            "0.05. For a map with clouds, give the class raster, since polygons don't say where it was masked."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr

        def layer(name: str, label: str, kinds: list[Any], help_text: str) -> None:
            self.add(QgsProcessingParameterFeatureSource(name, label, kinds, optional=True), help_text)

        def raster(name: str, label: str, help_text: str, advanced: bool = False) -> None:
            self.add(QgsProcessingParameterRasterLayer(name, label, optional=True), help_text, advanced)

        layer(self.INPUT, tr("Results"), POLYGONS_OR_POINTS, tr("A field named score or confidence ranks them."))
        layer(self.REFERENCE, tr("Reference"), POLYGONS_OR_POINTS, tr("The true objects."))
        raster(self.REFERENCE_RASTER, tr("Reference raster"), tr("Class codes, in place of a reference layer."))
        layer(self.AREAS, tr("Areas that the reference covers"), POLYGONS, tr("Each feature is one plot."))
        raster(self.IMAGERY, tr("Imagery for the report"), tr("Shown behind the pictures of the errors."))
        raster(self.INPUT_RASTER, tr("Results as a class raster"), tr("In place of a layer of results."), True)
        fields = (
            (self.CLASS_FIELD, tr("Class field of the results"), self.INPUT),
            (self.REFERENCE_FIELD, tr("Class field of the reference"), self.REFERENCE),
        )
        for name, label, parent in fields:
            usual = tr("Left empty, a field named class, label or category is used.")
            self.add(QgsProcessingParameterField(name, label, None, parent, optional=True), usual, advanced=True)
        self.add_crs()
        self.add_options(jobs.Evaluate)
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT, tr("Matches"), optional=True),
            tr("Hits, false alarms and misses."),
        )
        self.add(
            QgsProcessingParameterFeatureSink(
                self.OUTPUT_SCORES, tr("Scores"), Qgis.ProcessingSourceType.Vector, None, True, False
            ),
            tr("A row for all classes, and one for each."),
        )
        self.add_report()
        for name, (_, label) in SCORES.items():
            self.addOutput(QgsProcessingOutputNumber(name, tr(label)))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        layers, grids = (
            (self.INPUT, self.REFERENCE, self.AREAS),
            (self.INPUT_RASTER, self.REFERENCE_RASTER, self.IMAGERY),
        )
        sources = {name: self.parameterAsSource(parameters, name, context) for name in layers}
        sources = {name.lower(): source for name, source in sources.items() if source is not None}
        self._rasters = {name.lower(): one for name in grids for one in self.imagery(parameters, context, name, "")}
        # The comparison is made on a class raster's grid, or else in the CRS of the results.
        systems = [one.crs for name, one in self._rasters.items() if name != "imagery"]
        systems += [source.sourceCrs() for source in sources.values()]
        self._crs = next(iter(systems), None)
        self._layers = {name: vectors.Snapshot(source, self._crs, context) for name, source in sources.items()}
        destinations.check(self, parameters, context, [*layers, *grids])

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        if "imagery" in self._rasters and not self._rasters["imagery"].is_file:
            feedback.pushWarning(self.tr("The report's pictures can show only imagery from a file."))
            del self._rasters["imagery"]
        settings: Parameters = {
            **{name: layer.save(folder / f"{name}.gpkg") for name, layer in self._layers.items()},
            **{
                name.lower(): self.parameterAsString(parameters, name, context) or None
                for name in (self.CLASS_FIELD, self.REFERENCE_FIELD)
            },
            **self.options(jobs.Evaluate, parameters, context),
            "output": str(folder / "matches.gpkg") if parameters.get(self.OUTPUT) else "",
            "report": self.report(parameters, context),
            "overwrite": True,
        }

        def make_job(inputs: tuple[jobs.Raster, ...]) -> jobs.Job:
            settings.update(zip(self._rasters, inputs, strict=True))
            return jobs.Evaluate(**settings)

        result = cast(
            jobs.Evaluated,
            running.run(make_job, list(self._rasters.values()), lambda _: (None, None), folder, feedback),
        )
        outputs: Parameters = {name: getattr(result.scores[0], field) for name, (field, _) in SCORES.items()}
        if result.output:
            crs, target = self._crs, self.output_crs(parameters, context, self._crs)
            outputs[self.OUTPUT] = destinations.copy(self, parameters, context, self.OUTPUT, result.output, crs, target)
            opacity = 0.5 if result.compared == "masks" else 0
            styles.on_load(context, outputs[self.OUTPUT], lambda layer: styles.by_outcome(layer, opacity))
        if result.report:
            outputs[self.REPORT] = result.report
        return outputs | destinations.rows(
            self, parameters, context, self.OUTPUT_SCORES, result.scores, jobs.SCORE_FIELDS
        )
