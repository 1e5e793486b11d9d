"""What Generate imagery and Measure controllability share."""

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsProcessingContext,
    QgsProcessingParameterPoint,
)

from .. import jobs
from ..models import card as model_file
from ..models.catalogue import RELEASED_NAME
from .base import Algorithm, Parameters


class Sampling(Algorithm):
    job: type[jobs.Sampling]

    MODEL = "MODEL"
    LOCATION = "LOCATION"
    OUTPUT = "OUTPUT"

    def add_request(self) -> None:
        tr = self.tr
        self.add_model(
            self.MODEL,
            tr("Model"),
            "generate",
            tr("One made by Train generator, or the released {}, by that name or as its folder.").format(RELEASED_NAME),
        )
        self.add(
            QgsProcessingParameterPoint(self.LOCATION, tr("Place"), optional=True),
            tr("The picture's centre. Whatever you leave empty is taken from the model's own training imagery."),
        )
        self.add_options(self.job)

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._location = None
        if parameters.get(self.LOCATION):
            point, degrees = (
                self.parameterAsPoint(parameters, self.LOCATION, context),
                QgsCoordinateReferenceSystem("EPSG:4326"),
            )
            own = self.parameterAsPointCrs(parameters, self.LOCATION, context)
            try:
                point = QgsCoordinateTransform(own, degrees, context.transformContext()).transform(point)
            except QgsCsException as error:
                raise jobs.OptionError(f"LOCATION isn't a place on the Earth in {own.authid()}.") from error
            self._location = point.x(), point.y()

    def request(self, parameters: Parameters, context: QgsProcessingContext) -> Parameters:
        """As arguments for the job."""
        model = model_file.locate(self.parameterAsString(parameters, self.MODEL, context))
        return {
            "model": model,
            "location": self._location,
            "overwrite": True,
            **self.options(self.job, parameters, context),
        }
