"""The engine: imagery and labels in, a model, predictions, features and scores out. No QGIS, no Qt."""

import os

from ..jobs import NO_TELEMETRY

os.environ.update(NO_TELEMETRY)
