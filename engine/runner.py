"""Which function does each job."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..jobs import Detect, EngineError, Job, Predict, Result, Segment, StackBands, Train, TrainDetector, TrainSegmenter
from .monitor import Monitor
lazy from .prediction import detect, segment
lazy from .products import stack
lazy from .training.detector import job as detector
lazy from .training.segmenter import job as segmenter


def run(job: Job, monitor: Monitor) -> Result:
    try:
        with _products_stacked(job, monitor) as ready:
            match ready:
                case Detect():
                    return detect.run(ready, monitor)
                case Segment():
                    return segment.run(ready, monitor)
                case TrainDetector():
                    return detector.run(ready, monitor)
                case TrainSegmenter():
                    return segmenter.run(ready, monitor)
                case StackBands():
                    return stack.run(ready, monitor)
    except ImportError as error:
        raise EngineError(
            f"The engine can't load one of its libraries ({error}). In QGIS, run Orthoscout's Set up engine. "
            "With pip, install the 'train' extra."
        ) from error
    except MemoryError as error:
        raise EngineError("The engine ran out of memory. Close other programs, or choose less ground.") from error
    raise TypeError(f"{type(job).__name__} is no job of this engine")


@contextmanager
def _products_stacked(job: Job, monitor: Monitor) -> Iterator[Job]:
    """A satellite product may stand wherever a raster does."""
    if isinstance(job, Train):
        with stack.as_rasters(job.inputs, monitor) as rasters:
            yield replace(job, inputs=rasters)
    elif isinstance(job, Predict):
        with stack.as_rasters([job.input, *getattr(job, "more_inputs", ())], monitor) as (first, *more):
            job = replace(job, input=first)
            yield replace(job, more_inputs=tuple(more)) if isinstance(job, Segment) else job
    else:
        yield job
