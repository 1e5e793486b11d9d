"""orthoscout:traindetector"""

import math
import statistics
from pathlib import Path
from typing import Any, cast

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


class TrainDetector(Algorithm):
    INPUT = "INPUT"
    LABELS = "LABELS"
    CLASS_FIELD = "CLASS_FIELD"
    AREAS = "AREAS"
    MORE_INPUTS = "MORE_INPUTS"
    DATASET = "DATASET"
    START_FROM = "START_FROM"
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "traindetector"

    def displayName(self) -> str:
        return self.tr("Train detector")

    def shortDescription(self) -> str:
        return self.tr("Learns to find objects from boxes drawn round some of them.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Learns to find objects from boxes or outlines that you have drawn round some of them, and saves a model "
            "for Detect objects.\n"
            "Pick a few varied patches of the imagery and draw <b>every</b> object in them: 30 or more of each class "
            "work well. Ground far from your labels is left out, so the rest can stay undrawn. For fewer false alarms, "
            "outline the patches in a second layer, add some ground with no objects, and give that as the fully "
            "labelled areas.\n"
            "About 15% of the objects are held back to score the model and choose its confidence threshold. "
            "Cancelling keeps the best model so far. A model that you don't name is kept in your library."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add(
            QgsProcessingParameterRasterLayer(self.INPUT, tr("Imagery"), optional=True),
            tr("The raster that the labels were drawn on. Not needed with a data set."),
        )
        self.add(
            QgsProcessingParameterFeatureSource(self.LABELS, tr("Drawn objects"), POLYGONS, optional=True),
            tr("A box or an outline round each object. Unsaved edits count."),
        )
        self.add(
            QgsProcessingParameterField(self.CLASS_FIELD, tr("Class field"), None, self.LABELS, optional=True),
            tr("Left empty, a field named class or label is used. With none, all objects are of one class."),
        )
        self.add(
            QgsProcessingParameterFeatureSource(self.AREAS, tr("Fully labelled areas"), POLYGONS, optional=True),
            tr("Ground on which every object is drawn. All else in it is learned as background."),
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
        self.add_options(jobs.TrainDetector)
        self.add(
            QgsProcessingParameterFileDestination(self.OUTPUT, tr("Model"), library.FILE_FILTER), tr("The model file.")
        )
        self.addOutput(QgsProcessingOutputNumber("AP50", tr("AP50 on held-out ground")))
        self.addOutput(QgsProcessingOutputNumber("PRECISION", tr("Precision on held-out ground")))
        self.addOutput(QgsProcessingOutputNumber("RECALL", tr("Recall on held-out ground")))
        self.addOutput(QgsProcessingOutputNumber("THRESHOLD", tr("Chosen confidence")))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        first = self.parameterAsRasterLayer(parameters, self.INPUT, context)
        layers = [first, *self.parameterAsLayerList(parameters, self.MORE_INPUTS, context)]
        unique = {layer.source(): layer for layer in layers if layer is not None}
        self._imagery = [rasters.describe(layer) for layer in unique.values()]
        self._field = self.parameterAsString(parameters, self.CLASS_FIELD, context) or None
        labels, areas = (self.parameterAsSource(parameters, name, context) for name in (self.LABELS, self.AREAS))
        self._labels = None if labels is None else vectors.Drawn(labels, self._field, jobs.CLASS_FIELDS, context)
        self._areas = None if areas is None else vectors.Drawn(areas, None, jobs.ZONE_FIELDS, context)
        self._dataset = self.parameterAsFile(parameters, self.DATASET, context) or None
        self._subject = Path(self._dataset or "").stem if labels is None else labels.sourceName()
        destinations.check(self, parameters, context, [self.INPUT, self.LABELS, self.AREAS], [self.OUTPUT])

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        options = self.options(jobs.TrainDetector, parameters, context)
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
        result = running.run(
            lambda inputs: jobs.TrainDetector(inputs=inputs, **(settings | options)),
            self._imagery,
            lambda imagery: self._labelled_ground(imagery, options.get("resolution")),
            folder,
            feedback,
        )
        trained = cast(jobs.Trained, result)
        library.remember(trained.model)
        feedback.pushInfo(self.tr("The model is saved as {}.").format(trained.model))
        scores = {name.upper(): trained.scores.get(name) for name in ("ap50", "precision", "recall")}
        return {self.OUTPUT: trained.model, "THRESHOLD": trained.threshold, **scores}

    def _output(self, parameters: Parameters, context: QgsProcessingContext) -> str:
        """Minutes of training shouldn't vanish when QGIS closes, so a temporary output goes to the library."""
        value = parameters.get(self.OUTPUT)
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            value = value.sink.staticValue()
        if value == QgsProcessing.TEMPORARY_OUTPUT:
            return str(library.new_path(self._subject))
        return str(Path(self.parameterAsFileOutput(parameters, self.OUTPUT, context)).absolute())

    def _labelled_ground(self, imagery: rasters.Imagery, resolution: float | None) -> tuple[QgsGeometry, float]:
        boxes = [shape.boundingBox() for shape in self._labels.shapes(imagery.crs)] if self._labels else []
        boxes = [box for box in boxes if not box.isEmpty()]
        if not boxes:
            raise jobs.LabelError("LABELS has no polygons. Draw some, or check its filter and selection.")
        side = statistics.median(math.sqrt(box.area()) for box in boxes)
        ground = [QgsGeometry.fromRect(box.buffered(4 * side)) for box in boxes]
        ground += [shape.makeValid() for shape in self._areas.shapes(imagery.crs)] if self._areas else []
        metres = side * provider_copy.metres_per_unit(imagery, boxes[0].center())
        return QgsGeometry.unaryUnion(ground), resolution or metres / WEB_OBJECT_PX
