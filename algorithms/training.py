"""What Train detector and Train segmenter share."""

import math
import statistics
from pathlib import Path
from typing import cast

from qgis.core import (
    Qgis,
    QgsGeometry,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterLayer,
)

from .. import jobs
from ..bridge import library, provider_copy, rasters, vectors
from . import destinations, running
from .base import POLYGONS, Algorithm, Parameters

#: Web imagery is fetched at the zoom where a typical object is about this many pixels across.
WEB_OBJECT_PX = 64


class Training(Algorithm):
    job: type[jobs.Train]
    #: Each score of the result that is an output, with its label.
    scores: tuple[tuple[str, str], ...]

    LABELS = "LABELS"
    CLASS_FIELD = "CLASS_FIELD"
    AREAS = "AREAS"
    DATASET = "DATASET"
    START_FROM = "START_FROM"
    OUTPUT = "OUTPUT"

    def add_imagery(self) -> None:
        self.add(
            QgsProcessingParameterRasterLayer(self.INPUT, self.tr("Imagery"), optional=True),
            self.tr("The raster that the labels lie on. Not needed with a data set."),
        )

    def add_the_rest(self) -> None:
        """All that follows the imagery and the labels."""
        tr = self.tr
        self.add(
            QgsProcessingParameterField(self.CLASS_FIELD, tr("Class field"), None, self.LABELS, optional=True),
            tr("Left empty, a field named class or label is used. With none, all are of one class."),
        )
        self.add(
            QgsProcessingParameterFeatureSource(self.AREAS, tr("Fully labelled areas"), POLYGONS, optional=True),
            tr("Ground on which everything is drawn. All else in it is learned as background."),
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
            tr("A folder of images with a CSV file of image_id, geometry and class, or that file."),
            advanced=True,
        )
        self.add(
            QgsProcessingParameterFile(
                self.START_FROM, tr("Continue from"), optional=True, fileFilter=library.FILE_FILTER
            ),
            tr("An earlier model, whose weights, bands and resolution are the starting point."),
            advanced=True,
        )
        self.add_options(self.job)
        self.add(
            QgsProcessingParameterFileDestination(self.OUTPUT, tr("Model"), library.FILE_FILTER), tr("The model file.")
        )
        for name, label in (*self.scores, ("precision", "Precision"), ("recall", "Recall")):
            self.addOutput(QgsProcessingOutputNumber(name.upper(), tr("{} on held-out ground").format(label)))
        self.addOutput(QgsProcessingOutputNumber("THRESHOLD", tr("Chosen confidence")))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._imagery = self.imagery(parameters, context)
        self._field = self.parameterAsString(parameters, self.CLASS_FIELD, context) or None
        labels, areas = (self.parameterAsSource(parameters, name, context) for name in (self.LABELS, self.AREAS))
        self._labels = None if labels is None else vectors.Drawn(labels, self._field, jobs.CLASS_FIELDS, context)
        self._areas = None if areas is None else vectors.Drawn(areas, None, jobs.ZONE_FIELDS, context)
        self._dataset = self.parameterAsFile(parameters, self.DATASET, context) or None
        subject = self._imagery[0].raster.name if self._imagery else Path(self._dataset or "").stem
        self._subject = labels.sourceName() if labels is not None else subject or ""
        self._label_rasters = self.label_rasters(parameters, context)
        destinations.check(self, parameters, context, [self.INPUT, self.MORE_INPUTS, self.LABELS, self.AREAS])

    def label_rasters(self, parameters: Parameters, context: QgsProcessingContext) -> list[rasters.Imagery]:
        return []

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        options = self.options(self.job, parameters, context)
        systems = [item.crs for item in self._imagery]
        if self._areas and not systems:
            raise jobs.OptionError("AREAS go with imagery and drawn objects. A data set counts as fully labelled.")
        start = self.parameterAsFile(parameters, self.START_FROM, context)
        settings: Parameters = {
            "labels": self._labels and self._labels.save(folder / "labels.gpkg", systems),
            "areas": self._areas and self._areas.save(folder / "areas.gpkg", systems),
            "class_field": self._field and jobs.CLASS_FIELDS[0],
            "dataset": self._dataset and str(Path(self._dataset).absolute()),
            "start_from": library.resolve(start) if start else None,
            "output": self._output(parameters, context),
            "overwrite": True,
        }

        def make_job(inputs: tuple[jobs.Raster, ...]) -> jobs.Job:
            count = len(self._imagery)
            labels: Parameters = {"label_rasters": inputs[count:]} if self._label_rasters else {}
            return self.job(inputs=inputs[:count], **settings, **options, **labels)

        def wanted(imagery: rasters.Imagery) -> tuple[QgsGeometry | None, float | None]:
            return self._labelled_ground(imagery, options.get("resolution"))

        trained = cast(
            jobs.Trained, running.run(make_job, [*self._imagery, *self._label_rasters], wanted, folder, feedback)
        )
        library.remember(trained.model)
        feedback.pushInfo(self.tr("The model is saved as {}.").format(trained.model))
        scores = {name.upper(): trained.scores.get(name) for name in (*dict(self.scores), "precision", "recall")}
        return {self.OUTPUT: trained.model, "THRESHOLD": trained.threshold, **scores}

    def _output(self, parameters: Parameters, context: QgsProcessingContext) -> str:
        """Minutes of training shouldn't vanish when QGIS closes, so a temporary output goes to the library."""
        value = parameters.get(self.OUTPUT)
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            value = value.sink.staticValue()
        if value == QgsProcessing.TEMPORARY_OUTPUT:
            return str(library.new_path(self._subject))
        return str(Path(self.parameterAsFileOutput(parameters, self.OUTPUT, context)).absolute())

    def _labelled_ground(
        self, imagery: rasters.Imagery, resolution: float | None
    ) -> tuple[QgsGeometry | None, float | None]:
        areas = [shape.makeValid() for shape in self._areas.shapes(imagery.crs)] if self._areas else []
        if self._labels is None:
            return QgsGeometry.unaryUnion(areas) if areas else None, resolution
        boxes = [shape.boundingBox() for shape in self._labels.shapes(imagery.crs)]
        boxes = [box for box in boxes if not box.isEmpty()]
        if not boxes:
            raise jobs.LabelError("LABELS has no polygons. Draw some, or check its filter and selection.")
        side = statistics.median(math.sqrt(box.area()) for box in boxes)
        ground = [QgsGeometry.fromRect(box.buffered(4 * side)) for box in boxes]
        metres = side * provider_copy.metres_per_unit(imagery, boxes[0].center())
        return QgsGeometry.unaryUnion(ground + areas), resolution or metres / WEB_OBJECT_PX
