"""orthoscout:generate"""

from pathlib import Path
from typing import Any, cast

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputMultipleLayers,
    QgsProcessingParameterRasterDestination,
)

from .. import jobs
from ..bridge import library
from . import destinations, running
from .base import Parameters
from .sampling import Sampling


class Generate(Sampling):
    job = jobs.Generate

    def name(self) -> str:
        return "generate"

    def displayName(self) -> str:
        return self.tr("Generate imagery")

    def shortDescription(self) -> str:
        return self.tr("Makes synthetic imagery from a caption, a place and a date.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Pictures a kind of place in a season and at a resolution that you choose. The result is "
            "<b>synthetic</b>: it shows what is typical of the model's training imagery, and never what is really "
            "there. Its metadata and its layer's name say so.\n"
            "The same seed gives the same picture, so change one thing at a time to see what it does."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        self.add_request()
        self.add(
            QgsProcessingParameterRasterDestination(self.OUTPUT, self.tr("Synthetic imagery")),
            self.tr("A GeoTIFF in the place's UTM zone. Several are numbered, and this output is then the first."),
        )
        self.addOutput(QgsProcessingOutputMultipleLayers("OUTPUTS", self.tr("All the pictures")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        target = self.parameterAsOutputLayer(parameters, self.OUTPUT, context)
        job = jobs.Generate(output=str(Path(target).absolute()), **self.request(parameters, context))
        paths = cast(jobs.Generated, running.plain(job, feedback)).outputs
        library.remember(job.model)
        subject = (job.caption or Path(job.model).stem)[:60]
        titles = {
            path: self.tr("Synthetic: {} (seed {})").format(subject, seed) for seed, path in enumerate(paths, job.seed)
        }
        destinations.load_instead(self, parameters, context, self.OUTPUT, titles)
        return {self.OUTPUT: paths[0], "OUTPUTS": list(paths)}
