"""Which function does each job."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from .. import jobs
from ..jobs import EngineError, Job, Result
from ..models.card import locate
from .monitor import Monitor
lazy from .products import products, stack
lazy from .training import launching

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
            job = _resolved(job, monitor)
            if isinstance(job, jobs.Train) and job.processes > 1 and not launching.is_member():
                return launching.lead(job, job.processes, monitor)
            return import_module(MODULES[type(job)], __package__).run(job, monitor)
    except ImportError as error:
        raise EngineError(
            f"The engine can't load one of its libraries ({error}). In QGIS, run Orthoscout's Set up engine. "
            "With pip, install the 'train' extra, 'outline', 'generate' or 'cluster'."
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
    if isinstance(job, jobs.Outline):
        job = replace(job, input=stack.as_raster(job.input, monitor))
    if isinstance(job, jobs.Predict):
        by_path: dict[str, jobs.Raster] = {}
        for raster in (one for given in (job.input, *job.more_inputs) for one in _within(given, job)):
            by_path.setdefault(raster.path, raster)
        first, *more = (stack.as_raster(raster, monitor) for raster in by_path.values())
        job = replace(job, input=first, more_inputs=tuple(more))
    return job


def _within(raster: jobs.Raster, job: jobs.Predict) -> list[jobs.Raster]:
    """The rasters of a folder that isn't a satellite product, less the job's own earlier outputs."""
    folder = Path(raster.path)
    if not folder.is_dir() or products.find(folder, quietly=True):
        return [raster]
    own = [Path(path).resolve() for name, path in vars(job).items() if name.startswith("output") and path]
    files = [
        file
        for file in jobs.rasters_in(folder)
        if not any(
            file.parent.resolve() == one.parent
            and f"{file.stem}_".startswith(f"{one.stem}_")
            and file.suffix == one.suffix
            for one in own
        )
    ]
    return [jobs.Raster(str(file)) for file in files] or [raster]
