"""What Detect objects and Segment share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterLayer,
    QgsRasterLayer,
)

from .. import jobs
from ..bridge import library, rasters, vectors
from ..models import card as model_file
from . import destinations, running
from .base import POLYGONS, Algorithm, Parameters


class Prediction(Algorithm):
    job: type[jobs.Predict]
    task: str
    more_help: str

    MODEL = "MODEL"
    FOLDER = "FOLDER"
    EXTENT = "EXTENT"
    AREAS = "AREAS"
    ZONE_FIELD = "ZONE_FIELD"
    OUTPUT = "OUTPUT"
    OUTPUT_COUNTS = "OUTPUT_COUNTS"

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add(
            QgsProcessingParameterRasterLayer(self.INPUT, tr("Imagery"), optional=True),
            tr("The raster to search. Not needed with a folder."),
        )
        self.add_model(self.MODEL, tr("Model"), self.task, tr("A model file, an ONNX file, or a name in your library."))
        self.add(
            QgsProcessingParameterExtent(self.EXTENT, tr("Extent"), optional=True),
            tr("Look only here. A web layer needs this or areas."),
        )
        self.add(
            QgsProcessingParameterFeatureSource(
                self.AREAS, tr("Areas to search and count in"), POLYGONS, optional=True
            ),
            tr("Look only in these, and name each result's in its zone field."),
        )
        self.add(
            QgsProcessingParameterField(
                self.ZONE_FIELD, tr("Field that names each area"), None, self.AREAS, optional=True
            ),
            tr("Left empty, a field named zone or name is used, or else the feature's id."),
            advanced=True,
        )
        self.add(
            QgsProcessingParameterMultipleLayers(
                self.MORE_INPUTS, tr("More imagery"), Qgis.ProcessingSourceType.Raster, optional=True
            ),
            tr(self.more_help),
            advanced=True,
        )
        kind = Qgis.ProcessingFileParameterBehavior.Folder
        self.add(
            QgsProcessingParameterFile(self.FOLDER, tr("Folder of imagery"), kind, optional=True),
            tr("Every raster in it, at any depth, counts as more imagery."),
            advanced=True,
        )
        self.add_crs()
        self.add_options(self.job)

    def add_counts(self, help_text: str) -> None:
        table = Qgis.ProcessingSourceType.Vector
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT_COUNTS, self.tr("Counts"), table, None, True, False, True),
            help_text,
        )

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        folder = self.parameterAsFile(parameters, self.FOLDER, context)
        self._folders = [jobs.Raster(str(Path(folder).absolute()))] if folder else []
        self._imagery = (self.imagery if folder else self.required_imagery)(parameters, context)
        if not self._imagery:
            # The first raster's CRS is that of the results, the areas and the extent.
            if not (files := jobs.rasters_in(Path(folder).absolute())):
                raise jobs.ImageryError(f"There are no rasters in {folder}. Choose another folder.")
            unstyled = QgsRasterLayer.LayerOptions(loadDefaultStyle=False)
            self._imagery = [rasters.describe(QgsRasterLayer(str(files[0]), files[0].stem, "gdal", unstyled))]
        areas = self.parameterAsSource(parameters, self.AREAS, context)
        field = self.parameterAsString(parameters, self.ZONE_FIELD, context)
        self._areas = None if areas is None else vectors.Drawn(areas, field, jobs.ZONE_FIELDS, context)
        extent = self.parameterAsExtent(parameters, self.EXTENT, context, self._imagery[0].crs)
        self._extent = None if extent.isNull() else extent
        self._crs = self.output_crs(parameters, context, self._imagery[0].crs)
        inputs = [self.INPUT, self.MORE_INPUTS, self.AREAS, self.MODEL, self.REVIEWED]
        destinations.check(self, parameters, context, inputs)

    def predict(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        folder: Path,
        **more: Any,
    ) -> Any:
        """Run the job. Its features go to a file in `folder`, in the imagery's CRS."""
        model = model_file.locate(self.parameterAsString(parameters, self.MODEL, context))
        if not model_file.is_onnx(model):
            model_file.read(model, self.task)
        box = self._extent
        settings: Parameters = {
            "model": model,
            "extent": None if box is None else (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()),
            "areas": self._areas and self._areas.save(folder / "areas.gpkg", [self._imagery[0].crs]),
            "output": str(folder / "features.gpkg"),
            "overwrite": True,
            **self.options(self.job, parameters, context),
            **more,
        }

        def wanted(imagery: rasters.Imagery) -> tuple[QgsGeometry | None, float | None]:
            reading = {name: settings[name] for name, *_ in jobs.options(jobs.DescribeModel) if name in settings}
            card = running.card(jobs.DescribeModel(model=model, **reading), feedback)
            metres = settings.get("resolution") or (card.resolution and card.resolution / min(card.shrink, 2))
            return self._ground(imagery, context), metres

        def make_job(inputs: tuple[jobs.Raster, ...]) -> jobs.Job:
            return self.job(input=inputs[0], more_inputs=(*inputs[1:], *self._folders), **settings)

        result = running.run(make_job, self._imagery, wanted, folder, feedback)
        library.remember(model)
        return result

    def _ground(self, imagery: rasters.Imagery, context: QgsProcessingContext) -> QgsGeometry | None:
        extent = None if self._extent is None else QgsGeometry.fromRect(self._extent)
        if extent is not None:
            extent.transform(QgsCoordinateTransform(self._imagery[0].crs, imagery.crs, context.transformContext()))
        if self._areas is None:
            return extent
        areas = QgsGeometry.unaryUnion([shape.makeValid() for shape in self._areas.shapes(imagery.crs)])
        return areas if extent is None else areas.intersection(extent)

    def write_features(self, path: str, parameters: Parameters, context: QgsProcessingContext) -> str:
        return destinations.copy(self, parameters, context, self.OUTPUT, path, self._imagery[0].crs, self._crs)

    def write_counts(
        self,
        counts: Sequence[jobs.Count],
        columns: Mapping[str, type],
        parameters: Parameters,
        context: QgsProcessingContext,
    ) -> Parameters:
        return destinations.rows(self, parameters, context, self.OUTPUT_COUNTS, counts, columns)
