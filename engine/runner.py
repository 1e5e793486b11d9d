"""Which function does each job."""

from ..jobs import Detect, EngineError, Job, Result, TrainDetector
from .monitor import Monitor
lazy from .prediction import detect
lazy from .training import detector


def run(job: Job, monitor: Monitor) -> Result:
    try:
        match job:
            case Detect():
                return detect.run(job, monitor)
            case TrainDetector():
                return detector.run(job, monitor)
    except ImportError as error:
        raise EngineError(
            f"The engine can't load one of its libraries ({error}). In QGIS, run Orthoscout's Set up engine. "
            "With pip, install the 'train' extra."
        ) from error
    except MemoryError as error:
        raise EngineError("The engine ran out of memory. Close other programs, or choose less ground.") from error
    raise TypeError(f"{type(job).__name__} is no job of this engine")
