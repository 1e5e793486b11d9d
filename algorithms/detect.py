"""orthoscout:detect"""

from dataclasses import astuple
from pathlib import Path
from typing import Any, cast

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterCrs,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterRasterLayer,
)

from .. import jobs
from ..bridge import library, rasters, vectors
from ..models import card as model_file
from ..ui import styles
from . import destinations, running
from .base import POLYGONS, Algorithm, Parameters


class DetectObjects(Algorithm):
    INPUT = "INPUT"
    MODEL = "MODEL"
    EXTENT = "EXTENT"
    AREAS = "AREAS"
    ZONE_FIELD = "ZONE_FIELD"
    CRS = "CRS"
    OUTPUT = "OUTPUT"
    OUTPUT_COUNTS = "OUTPUT_COUNTS"

    def name(self) -> str:
        return "detect"

    def displayName(self) -> str:
        return self.tr("Detect objects")

    def shortDescription(self) -> str:
        return self.tr("Finds a trained model's objects on a raster.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Finds every object that a model from Train detector knows, on a raster of any size. Each comes back as a "
            "box in the project's CRS, with its class, its score and its size in metres.\n"
            "The model brings its own bands, resolution and threshold. Raise the confidence for fewer false alarms, "
            "or lower it for fewer misses.\n"
            "To try a model quickly, set the extent to the map canvas. With areas, only those are searched, and the "
            "counts table has a row for each area and class, with the share of the area that had imagery."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add(QgsProcessingParameterRasterLayer(self.INPUT, tr("Imagery")), tr("The raster to search."))
        self.add_model(self.MODEL, tr("Model"), tr("A model file, or the name of one in your library."))
        self.add(
            QgsProcessingParameterExtent(self.EXTENT, tr("Extent"), optional=True),
            tr("Keep objects whose centre is here. A web layer needs this or areas."),
        )
        self.add(
            QgsProcessingParameterFeatureSource(
                self.AREAS, tr("Areas to search and count in"), POLYGONS, optional=True
            ),
            tr("Keep objects whose centre is in one of these, and name it in their zone field."),
        )
        self.add(
            QgsProcessingParameterField(
                self.ZONE_FIELD, tr("Field that names each area"), None, self.AREAS, optional=True
            ),
            tr("Left empty, a field named zone or name is used, or else the feature's id."),
            advanced=True,
        )
        self.add(
            QgsProcessingParameterCrs(self.CRS, tr("Output CRS"), optional=True),
            tr("Left empty, the project's, or the raster's when there is no project."),
            advanced=True,
        )
        self.add_options(jobs.Detect)
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT, tr("Detected objects"), POLYGONS[0]),
            tr("One box for each object."),
        )
        table = Qgis.ProcessingSourceType.Vector
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT_COUNTS, tr("Counts"), table, None, True, False, True),
            tr("A row for each area and class, zeros included. Append runs to one table for a time series."),
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of objects")))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        layer = self.parameterAsRasterLayer(parameters, self.INPUT, context)
        if layer is None:
            raise jobs.ImageryError(self.invalidRasterError(parameters, self.INPUT))
        self._imagery = rasters.describe(layer)
        areas = self.parameterAsSource(parameters, self.AREAS, context)
        field = self.parameterAsString(parameters, self.ZONE_FIELD, context)
        self._areas = None if areas is None else vectors.Drawn(areas, field, jobs.ZONE_FIELDS, context)
        extent = self.parameterAsExtent(parameters, self.EXTENT, context, layer.crs())
        self._extent = None if extent.isNull() else extent
        self._crs = self._output_crs(parameters, context)
        inputs = [self.INPUT, self.AREAS, self.MODEL]
        destinations.check(self, parameters, context, inputs, [self.OUTPUT, self.OUTPUT_COUNTS])

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        model = library.resolve(self.parameterAsString(parameters, self.MODEL, context))
        card = model_file.read(model)
        options = self.options(jobs.Detect, parameters, context)
        box = self._extent
        settings: Parameters = {
            "model": model,
            "extent": None if box is None else (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()),
            "areas": self._areas and self._areas.save(folder / "areas.gpkg", [self._imagery.crs]),
            "output": str(folder / "objects.gpkg"),
        }
        web_metres = options.get("resolution") or (card.resolution and card.resolution / min(card.shrink, 2))
        result = running.run(
            lambda inputs: jobs.Detect(input=inputs[0], **(settings | options)),
            [self._imagery],
            lambda _: (self._ground(), web_metres),
            folder,
            feedback,
        )
        library.remember(model)
        return self._write(cast(jobs.Detected, result), parameters, context)

    def _output_crs(self, parameters: Parameters, context: QgsProcessingContext) -> QgsCoordinateReferenceSystem:
        chosen, own = self.parameterAsCrs(parameters, self.CRS, context), self._imagery.crs
        if chosen.isValid() and not own.isValid():
            raise jobs.OptionError(
                f"{self._imagery.raster.name} has no CRS, so results can't be put in another. Leave CRS empty."
            )
        project = context.project().crs() if context.project() and own.isValid() else own
        return next((crs for crs in (chosen, project) if crs.isValid()), own)

    def _ground(self) -> QgsGeometry | None:
        extent = None if self._extent is None else QgsGeometry.fromRect(self._extent)
        if self._areas is None:
            return extent
        areas = QgsGeometry.unaryUnion([shape.makeValid() for shape in self._areas.shapes(self._imagery.crs)])
        return areas if extent is None else areas.intersection(extent)

    def _write(self, detected: jobs.Detected, parameters: Parameters, context: QgsProcessingContext) -> Parameters:
        transform = QgsCoordinateTransform(self._imagery.crs, self._crs, context.transformContext())
        found = vectors.Results(detected.output, transform)
        fields = vectors.fields(jobs.OBJECT_FIELDS)
        sink, objects = self.parameterAsSink(parameters, self.OUTPUT, context, fields, Qgis.WkbType.Polygon, self._crs)
        destinations.fill(sink, found.features(fields), objects)
        styles.on_load(context, objects, detected.classes)
        results = {self.OUTPUT: objects, "COUNT": detected.count}

        fields = vectors.fields(jobs.COUNT_FIELDS)
        sink, counts = self.parameterAsSink(parameters, self.OUTPUT_COUNTS, context, fields, Qgis.WkbType.NoGeometry)
        if sink is not None:
            rows = [QgsFeature(fields) for _ in detected.counts]
            for row, count in zip(rows, detected.counts, strict=True):
                row.setAttributes(list(astuple(count)))
            destinations.fill(sink, rows, counts)
            results[self.OUTPUT_COUNTS] = counts
        return results
