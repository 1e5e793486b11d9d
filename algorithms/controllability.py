"""orthoscout:controllability"""

from pathlib import Path
from typing import Any, cast

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFile,
)

from .. import jobs
from . import destinations, running
from .base import Parameters
from .sampling import Sampling

QUALITY = {"fid": "FID", "dinov2_distance": "DINOv2 distance, where there is no FID", "clip_score": "CLIP score"}


class Controllability(Sampling):
    job = jobs.Controllability

    REFERENCE = "REFERENCE"

    def name(self) -> str:
        return "controllability"

    def displayName(self) -> str:
        return self.tr("Measure controllability")

    def shortDescription(self) -> str:
        return self.tr("Shows how much the month, the place or another field changes a generator's pictures.")

    def shortHelpString(self) -> str:
        return self.tr(
            "Sweeps one field while the caption and the noise stay fixed, with a rich, a short and an empty caption. "
            "It reports the change in tone and in structure apart, where 1 is as much as another seed changes them, "
            "and shows the pictures.\n"
            "Given real imagery too, it adds FID and CLIP score, and prints how they were measured."
        )

    def initAlgorithm(self, _: Any = None) -> None:
        tr = self.tr
        self.add_request()
        kind = Qgis.ProcessingFileParameterBehavior.Folder
        self.add(
            QgsProcessingParameterFile(self.REFERENCE, tr("Real imagery"), kind, optional=True),
            tr("A folder of images as for Train generator, or one raster file. The model shouldn't have seen it."),
        )
        table = Qgis.ProcessingSourceType.Vector
        self.add(
            QgsProcessingParameterFeatureSink(self.OUTPUT, tr("Changes"), table, None, True, False),
            tr("A table with a row for each kind of caption."),
        )
        self.add_report(tr("One page with the scores and the pictures."))
        self.addOutput(QgsProcessingOutputNumber("TONAL", tr("Tonal change, with the rich caption")))
        self.addOutput(QgsProcessingOutputNumber("STRUCTURAL", tr("Structural change, with the rich caption")))
        for name, label in QUALITY.items():
            self.addOutput(QgsProcessingOutputNumber(name.upper(), tr(label)))
        self.addOutput(QgsProcessingOutputString("PROTOCOL", tr("How those were measured")))

    def work(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback, folder: Path
    ) -> Parameters:
        reference = self.parameterAsFile(parameters, self.REFERENCE, context)
        job = jobs.Controllability(
            reference=str(Path(reference).absolute()) if reference else None,
            report=self.report(parameters, context),
            **self.request(parameters, context),
        )
        found = cast(jobs.Controlled, running.plain(job, feedback))
        return {
            "TONAL": found.changes[0].tonal,
            "STRUCTURAL": found.changes[0].structural,
            **{name.upper(): found.quality.get(name) for name in QUALITY},
            "PROTOCOL": found.protocol,
            **destinations.rows(self, parameters, context, self.OUTPUT, found.changes, jobs.CHANGE_FIELDS),
            **({self.REPORT: found.report} if found.report else {}),
        }
