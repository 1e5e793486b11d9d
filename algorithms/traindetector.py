"""orthoscout:traindetector"""

from typing import Any

from qgis.core import Qgis, QgsProcessingParameterFeatureSource, QgsProcessingParameterMultipleLayers

from .. import jobs
from .base import POLYGONS_OR_POINTS
from .training import AT_THRESHOLD, Training


class TrainDetector(Training):
    job, scores = jobs.TrainDetector, (("ap50", "AP50"), *AT_THRESHOLD)

    def name(self) -> str:
        return "traindetector"

    def displayName(self) -> str:
        return self.tr("Train detector")

    def shortDescription(self) -> str:
        return self.tr("Learns to find objects from boxes drawn round some of them.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Learns to find objects from boxes, outlines or points that you have "
            "drawn on some of them, and saves a model "
            "for Detect objects.\n"
            "Pick a few varied patches of the imagery and draw <b>every</b> object in them: 30 or more of each class "
            "work well. Ground far from your labels is left out, so the rest can stay undrawn. For fewer false alarms, "
            "outline the patches in a second layer, add some ground with no objects, and give that as the fully "
            "labelled areas.\n"
            "About 15% of the objects are held back to score the model and choose its confidence threshold. "
            "Cancelling keeps the best model so far. A model that you don't name is kept in your library."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        self.add_imagery()
        self.add(
            QgsProcessingParameterFeatureSource(
                self.LABELS, self.tr("Drawn objects"), POLYGONS_OR_POINTS, optional=True
            ),
            self.tr("A box, an outline or a point for each object. Unsaved edits count."),
        )
        kind = Qgis.ProcessingSourceType.VectorAnyGeometry
        self.add(
            QgsProcessingParameterMultipleLayers(self.REVIEWED, self.tr("Reviewed results"), kind, optional=True),
            self.tr(
                "Layers with a review field. What is accepted or added counts as drawn, what is rejected is shown "
                "often as background, and the rest counts as unknown."
            ),
            advanced=True,
        )
        self.add_the_rest()
