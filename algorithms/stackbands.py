"""orthoscout:stackbands"""

from pathlib import Path
from typing import Any, cast

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFile,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterDestination,
)

from .. import jobs
from ..ui import styles
from . import running
from .base import Algorithm, Parameters


class StackBands(Algorithm):
    EXTENT = "EXTENT"
    OUTPUT = "OUTPUT"

    def name(self) -> str:
        return "stackbands"

    def displayName(self) -> str:
        return self.tr("Stack bands")

    def shortDescription(self) -> str:
        return self.tr("Turns a downloaded Landsat or Sentinel-2 product into one raster of clear reflectance.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Takes a Landsat 4 to 9 Collection 2 Level 2 product, or a Sentinel-2 Level 2A product, as you downloaded "
            "it. Choose its tar or zip, or the metadata file in its folder (*_MTL.txt or MTD_MSIL2A.xml).\n"
            "The result has the bands blue, green, red, nir, swir1 and swir2 as surface reflectance, and carries its "
            "date. Cloud and shadow are no-data. More products of the same date are mosaicked."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        kinds = tr("Products (*.tar *.zip *.gz *.tgz *_MTL.txt *_MTL.xml *_MTL.json MTD_MSIL*.xml);;All files (*)")
        self.add(
            QgsProcessingParameterFile(self.INPUT, tr("Product"), fileFilter=kinds),
            tr("Its archive, its metadata file or its folder."),
        )
        self.add(
            QgsProcessingParameterMultipleLayers(
                self.MORE_INPUTS, tr("More products of that date"), Qgis.ProcessingSourceType.File, optional=True
            ),
            tr("Neighbouring scenes or tiles. Where they overlap, the first that is clear counts."),
        )
        self.add(QgsProcessingParameterExtent(self.EXTENT, tr("Extent"), optional=True), tr("The ground to keep."))
        self.add(QgsProcessingParameterRasterDestination(self.OUTPUT, tr("Reflectance")), tr("A GeoTIFF."))
        self.addOutput(QgsProcessingOutputString("DATE", tr("Date")))
        self.addOutput(QgsProcessingOutputNumber("CLEAR", tr("Share of the ground that is clear")))

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        box = self.parameterAsExtent(parameters, self.EXTENT, context)
        self._extent = None if box.isNull() else (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())
        self._crs = self.parameterAsExtentCrs(parameters, self.EXTENT, context).toWkt() or None

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        paths = [
            self.parameterAsFile(parameters, self.INPUT, context),
            *self.parameterAsFileList(parameters, self.MORE_INPUTS, context),
        ]
        job = jobs.StackBands(
            inputs=tuple(str(Path(path).absolute()) for path in paths if path),
            extent=self._extent,
            extent_crs=self._crs,
            output=self.file_output(parameters, self.OUTPUT, context) or "",
            overwrite=True,
        )
        stacked = cast(jobs.Stacked, running.plain(job, feedback))
        styles.on_load(context, stacked.output, lambda layer: styles.true_colour(layer, stacked.bands))
        return {self.OUTPUT: stacked.output, "DATE": stacked.date, "CLEAR": stacked.clear}
