"""What the algorithms that take imagery with labels, or a data set, share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterLayer,
)

from .. import jobs
from ..bridge import provider_copy, rasters, review, vectors
from . import destinations, running
from .base import POLYGONS, Algorithm, Parameters


class OnLabels(Algorithm):
    job: type[jobs.LabelJob]
    areas_label = "Fully labelled areas"
    areas_help = "Ground on which everything is drawn. All else in it is background."
    dataset_help = (
        "A folder of labelled images, or its label file: COCO, YOLO, VOC, DOTA, CSV, Parquet, vectors or masks."
    )

    LABELS = "LABELS"
    CLASS_FIELD = "CLASS_FIELD"
    AREAS = "AREAS"
    DATASET = "DATASET"
    OUTPUT = "OUTPUT"

    def add_imagery(self) -> None:
        self.add(
            QgsProcessingParameterRasterLayer(self.INPUT, self.tr("Imagery"), optional=True),
            self.tr("The raster to learn from. Not needed with a data set."),
        )

    def add_other_inputs(self) -> None:
        """All that follows the imagery and the labels."""
        tr = self.tr
        self.add(
            QgsProcessingParameterField(self.CLASS_FIELD, tr("Class field"), None, self.LABELS, optional=True),
            tr("Left empty, a field named class, label or category is used. With none, all are of one class."),
        )
        self.add(
            QgsProcessingParameterFeatureSource(self.AREAS, tr(self.areas_label), POLYGONS, optional=True),
            tr(self.areas_help),
        )
        raster = Qgis.ProcessingSourceType.Raster
        self.add(
            QgsProcessingParameterMultipleLayers(self.MORE_INPUTS, tr("More imagery"), raster, optional=True),
            tr("A label or area whose source field names a raster belongs to that raster alone."),
            advanced=True,
        )
        folder = Qgis.ProcessingFileParameterBehavior.Folder
        self.add(
            QgsProcessingParameterFile(self.DATASET, tr("Data set"), folder, optional=True),
            tr(self.dataset_help),
            advanced=True,
        )

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._imagery = self.imagery(parameters, context)
        self._field = self.parameterAsString(parameters, self.CLASS_FIELD, context) or None
        labels, areas = (self.parameterAsSource(parameters, name, context) for name in (self.LABELS, self.AREAS))
        self._labels = None if labels is None else vectors.Drawn(labels, self._field, jobs.CLASS_FIELDS, context)
        self._areas = None if areas is None else vectors.Drawn(areas, None, jobs.ZONE_FIELDS, context)
        self._dataset = self.parameterAsFile(parameters, self.DATASET, context) or None
        named = [labels.sourceName()] if labels is not None else [one.raster.name or "" for one in self._imagery]
        #: What the labels are of, as far as names tell.
        self.subject = next(iter(named), Path(self._dataset or "").stem)
        self._label_rasters = self.label_rasters(parameters, context)
        reviewed = self.parameterAsLayerList(parameters, self.REVIEWED, context)
        self._reviewed = [
            vectors.Snapshot(QgsProcessingFeatureSource(layer, context), imagery.crs, context)
            for layer in reviewed
            for imagery in self._imagery[:1]
        ]
        inputs = [self.INPUT, self.MORE_INPUTS, self.LABELS, self.AREAS, self.REVIEWED]
        destinations.check(self, parameters, context, inputs)

    def label_rasters(self, parameters: Parameters, context: QgsProcessingContext) -> list[rasters.Imagery]:
        return []

    def run_job(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        folder: Path,
        **more: Any,
    ) -> Any:
        if self._labels and self._labels.hint:
            feedback.pushWarning(self._labels.hint)
        options = self.options(self.job, parameters, context)
        systems = [item.crs for item in self._imagery]
        if self._areas and not systems:
            raise jobs.OptionError("AREAS go with imagery and drawn objects. A data set counts as fully labelled.")
        settings: Parameters = {
            "labels": self._labels and self._labels.save(folder / "labels.gpkg", systems),
            "areas": self._areas and self._areas.save(folder / "areas.gpkg", systems),
            "class_field": self._field,
            "dataset": self._dataset and str(Path(self._dataset).absolute()),
            **more,
        }
        if self._reviewed:
            settings["reviewed"] = tuple(one.save(folder / f"reviewed{n}.gpkg") for n, one in enumerate(self._reviewed))

        def make_job(inputs: tuple[jobs.Raster, ...]) -> jobs.Job:
            count = len(self._imagery)
            labels: Parameters = {"label_rasters": inputs[count:]} if self._label_rasters else {}
            return self.job(inputs=inputs[:count], **settings, **options, **labels)

        def wanted(imagery: rasters.Imagery) -> tuple[QgsGeometry | None, float | None]:
            return self._labelled_ground(imagery, settings.get("reviewed", ()), options.get("resolution"))

        return running.run(make_job, [*self._imagery, *self._label_rasters], wanted, folder, feedback)

    def _labelled_ground(
        self, imagery: rasters.Imagery, reviewed: Sequence[jobs.Vector], resolution: float | None
    ) -> tuple[QgsGeometry | None, float | None]:
        areas = [shape.makeValid() for shape in self._areas.shapes(imagery.crs)] if self._areas else []
        if self._labels is None and not reviewed:
            return QgsGeometry.unaryUnion(areas) if areas else None, resolution
        shapes = self._labels.shapes(imagery.crs) if self._labels else []
        shapes += [shape for layer in reviewed for shape in vectors.shapes(layer, review.DECIDED, imagery.crs)]
        ground, metres = provider_copy.ground_round(shapes, imagery, resolution)
        return QgsGeometry.unaryUnion([ground, *areas]), metres
