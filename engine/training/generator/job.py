"""The traingenerator job: imagery with its captions and metadata in, a model out."""

from ....jobs import Trained, TrainGenerator
from ....models.catalogue import LARGE_GENERATOR
from ...generating import cards, large
from ...monitor import Monitor
from .. import fitting
from . import plan

# Bad input is refused before the seconds that torch takes to load.
lazy from . import learning


def run(job: TrainGenerator, monitor: Monitor) -> Trained:
    fitting.check_outputs(job, job.inputs)
    start = cards.read(job.start_from) if job.start_from else None
    if (start.architecture if start else job.architecture) == LARGE_GENERATOR:
        large.check(job, job.start_from)
    return learning.fit(job, plan.make(job, start, monitor), start, monitor)
