"""orthoscout:trainsegmenter"""

from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterLayer,
)

from .. import jobs
from ..bridge import rasters
from .base import POLYGONS, Parameters
from .training import AT_THRESHOLD, Training


class TrainSegmenter(Training):
    job, scores = jobs.TrainSegmenter, (("iou", "IoU"), ("accuracy", "Pixel accuracy"), *AT_THRESHOLD)

    LABEL_RASTER = "LABEL_RASTER"
    MORE_LABEL_RASTERS = "MORE_LABEL_RASTERS"

    def name(self) -> str:
        return "trainsegmenter"

    def displayName(self) -> str:
        return self.tr("Train segmenter")

    def shortDescription(self) -> str:
        return self.tr("Learns to map crops, land cover or buildings from polygons or a label raster.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Learns to give each pixel a class, and saves a model for Segment. Give one kind of labels.\n"
            "<b>Polygons:</b> draw every building or field in some area, and the rest there is background. Or draw a "
            "few sample patches of each class, and the rest is left out. The log says which reading was taken.\n"
            "<b>A label raster,</b> in any CRS and resolution. For wheat from the Cropland Data Layer, set the classes "
            "to winter_wheat, spring_wheat or all_wheat. An advanced parameter downloads that layer for you.\n"
            "Cloud, no-data and unlabelled ground are left out. About 15% of the ground is held back to score the "
            "model. Cancelling keeps the best model so far. A model that you don't name is kept in your library."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr, raster = self.tr, Qgis.ProcessingSourceType.Raster
        self.add_imagery()
        self.add(
            QgsProcessingParameterRasterLayer(self.LABEL_RASTER, tr("Label raster"), optional=True),
            tr("One band of class codes. Not needed with polygons."),
        )
        self.add(
            QgsProcessingParameterFeatureSource(self.LABELS, tr("Drawn polygons"), POLYGONS, optional=True),
            tr("Outlines or sample patches. Unsaved edits count. Not needed with a label raster."),
        )
        self.add(
            QgsProcessingParameterMultipleLayers(
                self.MORE_LABEL_RASTERS, tr("More label rasters"), raster, optional=True
            ),
            tr("For imagery of other places. Each is used where it lies."),
            advanced=True,
        )
        self.add_the_rest()

    def label_rasters(self, parameters: Parameters, context: QgsProcessingContext) -> list[rasters.Imagery]:
        return self.imagery(parameters, context, self.LABEL_RASTER, self.MORE_LABEL_RASTERS)
