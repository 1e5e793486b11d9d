"""Running a job for an algorithm, with its events shown in Processing's log and progress bar."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from qgis.core import QgsGeometry, QgsProcessingFeedback

from .. import jobs
from ..bridge import install, network, process, provider_copy
from ..bridge.feedback import Listening
from ..bridge.rasters import Imagery
from ..models import card as model_file

#: Processing logs each change of the progress text, so the time left is given only now and then.
TIME_LEFT_EVERY = 0.1


def plain(job: jobs.Job, feedback: QgsProcessingFeedback) -> jobs.Result:
    """A part of the engine that the job is the first to need is installed on the way."""
    part = _part_for(job)
    install.require_engine()
    while True:
        if missing := install.missing(part):
            sizes = "; and ".join(f"{one}, {install.DOWNLOADS[one]}" for one in missing)
            feedback.pushInfo(f"This needs more of the engine, which is downloaded once: {sizes}.")
            process.stop_idle()
            installer(feedback).as_before().install([part])
        try:
            return process.run(job, _reporter(feedback), feedback.isCanceled, network.proxy_variables())
        except jobs.MissingPartError:
            if not install.missing(part := "train"):
                raise


def _part_for(job: jobs.Job) -> str:
    match job:
        case jobs.GeneratorJob():
            return "generate"
        case jobs.Train():
            # Accelerate comes with the generator's libraries.
            return "generate" if job.processes > 1 else "train"
        case jobs.ExportModel():
            return "train"
        case jobs.Outline():
            return "outline"
    return "cluster" if isinstance(job, jobs.Predict) and job.scheduler else "predict"


def installer(feedback: QgsProcessingFeedback, index_only: bool = False, wheels: str = "") -> install.Installer:
    report = _reporter(feedback)

    def progress(fraction: float, stage: str) -> None:
        report(jobs.Progress(fraction, stage))

    return install.Installer(index_only, wheels, progress, feedback.isCanceled, network.proxy_variables())


def card(job: jobs.DescribeModel, feedback: QgsProcessingFeedback) -> model_file.Card:
    """Only the engine can read an ONNX file."""
    return model_file.loads(cast(jobs.Described, plain(job, feedback)).card, job.model)


def run(
    make_job: Callable[[tuple[jobs.Raster, ...]], jobs.Job],
    imagery: Sequence[Imagery],
    wanted: Callable[[Imagery], tuple[QgsGeometry | None, float | None]],
    folder: Path,
    feedback: QgsProcessingFeedback,
) -> jobs.Result:
    """Imagery that the engine can't open is first copied through QGIS, for the ground and metres a pixel `wanted`."""

    def copied(index: int) -> jobs.Raster:
        feedback.setProgressText(f"Reading {imagery[index].raster.name} through QGIS")
        return provider_copy.copy(imagery[index], *wanted(imagery[index]), folder / f"{index}.tif", feedback)

    install.require_engine()
    rasters = [item.raster if item.is_file else copied(index) for index, item in enumerate(imagery)]
    while True:
        try:
            return plain(make_job(tuple(rasters)), feedback)
        except jobs.UnreadableRasterError as error:
            paths = [None if raster.copied else raster.path for raster in rasters]
            if error.path not in paths:
                raise
            rasters[paths.index(error.path)] = copied(paths.index(error.path))


def _reporter(feedback: QgsProcessingFeedback) -> Callable[[jobs.Event], None]:
    shown = ("", -1)

    def report(event: jobs.Event) -> None:
        nonlocal shown
        if isinstance(feedback, Listening):
            feedback.heard.emit(event)
        if isinstance(event, jobs.Progress):
            feedback.setProgress(100 * event.fraction)
            if (moment := (event.stage, math.floor(event.fraction / TIME_LEFT_EVERY))) != shown:
                shown = moment
                feedback.setProgressText(str(event))
        elif isinstance(event, jobs.Log):
            (feedback.pushWarning if event.warning else feedback.pushInfo)(event.text)
        else:
            feedback.pushInfo(str(event))

    return report
