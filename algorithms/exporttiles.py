"""orthoscout:exporttiles"""

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFolderDestination,
)

from .. import jobs
from ..bridge import vectors
from ..ui import styles
from . import destinations
from .base import POLYGONS, Parameters
from .labelled import OnLabels


class ExportTiles(OnLabels):
    job = jobs.ExportTiles

    OVERWRITE = "OVERWRITE"
    OUTPUT_INDEX = "OUTPUT_INDEX"

    def name(self) -> str:
        return "exporttiles"

    def displayName(self) -> str:
        return self.tr("Export tiles")

    def shortDescription(self) -> str:
        return self.tr("Cuts labelled imagery into a data set for other training tools.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Cuts imagery and its labels, or a whole data set, into tiles in COCO, YOLO, Pascal VOC or DOTA form, or "
            "as pairs of image and mask. Orthoscout's own training doesn't need this.\n"
            "Scenes or blocks of ground are set aside for validation before any tile is cut, so no pixel is on both "
            "sides. Where a tile would cross that line, or leave the fully labelled areas, it is blank.\n"
            "Tiles keep their georeference, and the index layer shows where they lie."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add_imagery()
        self.add(
            QgsProcessingParameterFeatureSource(self.LABELS, tr("Drawn objects"), POLYGONS, optional=True),
            tr("A box or an outline round each object. Unsaved edits count."),
        )
        self.add_other_inputs()
        self.add_options(self.job)
        self.add(
            QgsProcessingParameterBoolean(self.OVERWRITE, tr("Replace an earlier export in the folder"), False),
            tr("Its tiles and label files are deleted once the new ones are complete."),
            advanced=True,
        )
        self.add(QgsProcessingParameterFolderDestination(self.OUTPUT, tr("Data set")), tr("A new or empty folder."))
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT_INDEX, tr("Tile index"), POLYGONS[0], optional=True),
            tr("The outline of each tile, with its split and its number of objects."),
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Number of tiles")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        output = str(Path(self.parameterAsFileOutput(parameters, self.OUTPUT, context)).absolute())
        overwrite = self.parameterAsBoolean(parameters, self.OVERWRITE, context)
        exported: jobs.Exported = self.run_job(
            parameters, context, feedback, folder, output=output, overwrite=overwrite
        )
        results = {self.OUTPUT: exported.output, "COUNT": exported.count}
        own = vectors.crs_of(exported.index)
        if index := destinations.copy(
            self, parameters, context, self.OUTPUT_INDEX, exported.index, own, self.output_crs(parameters, context, own)
        ):
            styles.on_load(context, index, styles.by_split)
            results[self.OUTPUT_INDEX] = index
        return results
