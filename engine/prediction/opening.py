"""A MODEL, ours or ONNX, as a card and a runtime. Also the job that gives QGIS that card."""

from collections.abc import Callable

from ...jobs import Described, DescribeModel, OptionError, Predict
from ...models import card as model_file
from ...models.card import Card
from ..monitor import Monitor
from . import runtime
lazy from ..onnx import importing


def model(job: Predict, task: str, monitor: Monitor) -> tuple[Card, Callable[[], runtime.Runtime]]:
    """The runtime is made on call, so that bad input is refused before it loads."""
    if model_file.is_onnx(job.model):
        imported = importing.load(job)
        model_file.check_task(imported.card.task, task, job.model)
        monitor.log(imported.card.description)
        if job.device in {"cuda", "mps"}:
            monitor.warn("ONNX models run on the CPU.")
        return imported.card, lambda: imported
    card = model_file.read(job.model, task)
    if job.class_names or job.tile_size or job.layout != "auto":
        raise OptionError("CLASS_NAMES, TILE_SIZE and LAYOUT are for ONNX models. This one needs none of them.")
    return card, lambda: runtime.load(job.model, card, job.device, monitor)


def run(job: DescribeModel, monitor: Monitor) -> Described:
    card = importing.load(job).card if model_file.is_onnx(job.model) else model_file.read(job.model)
    return Described(model_file.dumps(card))
