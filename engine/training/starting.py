"""The network that a run starts with: an earlier model, a pretrained backbone, or random weights."""

from contextlib import ExitStack
from pathlib import Path

import torch

from ... import jobs
from ...jobs import TrainOnLabels
from ...models import catalogue, pretrained
from ...models import network as networks
from ...models.card import Card
from ..boxes import Array
from ..labels.classes import fold
from ..monitor import Monitor

#: The full learning rate would undo much of what a model knows.
CONTINUING_RATE = 0.4


def network(
    job: TrainOnLabels, card: Card, start: Card | None, sides: Array | None, monitor: Monitor
) -> networks.Network:
    torch.manual_seed(job.seed)
    if job.start_from and start:
        made = _continuing(job.start_from, start, card)
        monitor.log(
            f"Continuing from {Path(job.start_from).name}. If it saw the validation ground, the scores are high."
        )
    else:
        state = _pretrained(job, card, monitor)
        made = networks.build(card, state)
        if state is None:
            made.requires_grad_().backbone_rate = 1
            monitor.log("Starting from random weights, which takes more labels and minutes than a pretrained start.")
        if sides is not None and (choice := made.fit_to(torch.from_numpy(sides).float())):
            monitor.log(choice)
    if job.freeze_backbone and hasattr(made, "backbone"):
        made.backbone.requires_grad_(False)
    return made


def fetch(weights: catalogue.Weights, monitor: Monitor, remedy: str = "") -> Path:
    with ExitStack() as downloading:

        def on_download(text: str) -> None:
            monitor.log(text)
            downloading.enter_context(monitor.off_the_clock())

        return pretrained.find(weights, jobs.home() / "weights", on_download, remedy)


def _continuing(path: str, start: Card, card: Card) -> networks.Network:
    made = networks.build(card)
    before = {fold(name): index for index, name in enumerate(start.class_names)}
    shared = {index: before[fold(name)] for index, name in enumerate(card.class_names) if fold(name) in before}
    if card.backgrounds == start.backgrounds:
        shared |= {len(card.classes) + n: len(start.classes) + n for n in range(card.backgrounds)}
    made.inherit(networks.load(path, start), shared)
    made.learning_rate *= CONTINUING_RATE
    return made


def _pretrained(job: TrainOnLabels, card: Card, monitor: Monitor) -> dict[str, torch.Tensor] | None:
    weights = catalogue.weights(card.architecture, card.backbone)
    if job.from_scratch or weights is None:
        return None
    others = [name for name in catalogue.ARCHITECTURES[card.architecture].backbones if name != card.backbone]
    remedy = " You can also give the file as WEIGHTS, or set FROM_SCRATCH."
    remedy += f" Other choices of BACKBONE are {', '.join(others)}." * bool(others)
    return pretrained.read(Path(job.weights) if job.weights else fetch(weights, monitor, remedy))
