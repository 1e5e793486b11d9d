"""orthoscout:traingenerator"""

from typing import Any

from qgis.core import QgsProcessingParameterFeatureSource

from .. import jobs
from .base import POLYGONS_OR_POINTS
from .training import Training


class TrainGenerator(Training):
    job, scores = jobs.TrainGenerator, (("loss", "Loss"),)
    has_threshold = False
    areas_label, areas_help = "Areas to learn from", "Left empty, all of the imagery. A web layer needs them."
    dataset_help = (
        "A folder of images. Each may have a caption in a text file of its name. "
        "A CSV file may give file, lon, lat, date, gsd, cloud and caption."
    )

    def name(self) -> str:
        return "traingenerator"

    def displayName(self) -> str:
        return self.tr("Train generator")

    def shortDescription(self) -> str:
        return self.tr("Learns to make synthetic imagery like yours, by caption, place, date and resolution.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Trains a FlowSat model for Generate imagery on a raster, several dates, or a folder of images.\n"
            "Place and resolution come from the georeference. Dates come from the product's metadata, the folder's "
            "table or the file's name. To learn seasons, give many dates of the same ground.\n"
            "Where there are no captions, they are written from the classes of the labels. Cancelling keeps a model "
            "that can resume. A model that you don't name is kept in your library."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        self.add_imagery()
        label = self.tr("Labels to write captions from")
        self.add(
            QgsProcessingParameterFeatureSource(self.LABELS, label, POLYGONS_OR_POINTS, optional=True),
            self.tr("Objects or land cover, with classes named in plain words."),
        )
        self.add_the_rest()
