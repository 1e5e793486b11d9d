"""Which function does each job."""

from dataclasses import replace
from importlib import import_module

from .. import jobs
from ..jobs import EngineError, Job, Result
from ..models.card import locate
from .monitor import Monitor
lazy from .products import stack

#: The module whose `run` does each job. Only that one is imported.
MODULES: dict[type[Job], str] = {
    jobs.TrainDetector: ".training.detector.job",
    jobs.Detect: ".prediction.detect",
    jobs.StackBands: ".products.stack",
    jobs.TrainSegmenter: ".training.segmenter.job",
    jobs.Segment: ".prediction.segment",
    jobs.Evaluate: ".evaluation.job",
    jobs.ImportLabels: ".exchange.importing",
    jobs.ExportTiles: ".exchange.exporting",
    jobs.Outline: ".outlining.job",
    jobs.TrainGenerator: ".training.generator.job",
    jobs.Generate: ".generating.generate",
    jobs.Controllability: ".generating.controllability",
    jobs.Diagnose: ".diagnosing",
    jobs.DescribeModel: ".prediction.opening",
    jobs.ExportModel: ".onnx.exporting",
}


def run(job: Job, monitor: Monitor) -> Result:
    try:
        with monitor.tidying:
            return import_module(MODULES[type(job)], __package__).run(_resolved(job, monitor), monitor)
    except ImportError as error:
        raise EngineError(
            f"The engine can't load one of its libraries ({error}). In QGIS, run Orthoscout's Set up engine. "
            "With pip, install the 'train' extra, 'outline' or 'generate'."
        ) from error
    except MemoryError as error:
        raise EngineError("The engine ran out of memory. Close other programs, or choose less ground.") from error


def _resolved(job: Job, monitor: Monitor) -> Job:
    """A name may stand for a model's file, and a satellite product for a raster."""
    if isinstance(job, jobs.Train) and job.start_from:
        job = replace(job, start_from=locate(job.start_from))
    if isinstance(job, jobs.LabelJob):
        job = replace(job, inputs=tuple(stack.as_raster(raster, monitor) for raster in job.inputs))
    if isinstance(job, jobs.UsesModel | jobs.ExportModel | jobs.Sampling):
        job = replace(job, model=locate(job.model))
    if isinstance(job, jobs.Predict | jobs.Outline):
        job = replace(job, input=stack.as_raster(job.input, monitor))
    if isinstance(job, jobs.Segment):
        job = replace(job, more_inputs=tuple(stack.as_raster(raster, monitor) for raster in job.more_inputs))
    return job
