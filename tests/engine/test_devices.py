"""The choice of device and its fallbacks, as far as a machine with no GPU can show them."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest
import torch

from orthoscout import jobs
from orthoscout.engine import devices
from orthoscout.engine.monitor import Monitor
from orthoscout.engine.prediction.torch_runtime import Torch
from orthoscout.engine.training import feeding
from orthoscout.engine.training.loop import Budget, Trainer
from orthoscout.engine.training.team import Team
from orthoscout.models.network import Batch, Losses, Network


class Counting:
    def __init__(self):
        self.draw = count().__next__

    def batch(self, number):
        return Batch(torch.full((1, 1), float(number % 3)))


class Failing(Network):
    """It runs out of memory while it claims to be on a GPU, which is torch's device without storage."""

    learning_rate = 0.1

    def __init__(self):
        torch.nn.Module.__init__(self)
        self.weight, self.place = torch.nn.Parameter(torch.zeros(1)), torch.device("cpu")

    @property
    def device(self):
        return self.place

    def to(self, device):
        self.place = device
        return self

    def forward(self, image):
        if self.place.type != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return [image * self.weight]

    def losses(self, batch):
        return Losses({"fit": (self(batch.images)[0] - 2 * batch.images).square().sum()})


@pytest.mark.parametrize(
    ("present", "wanted", "chosen"),
    [
        ("cuda mps", "auto", "cuda"),
        ("mps", "auto", "mps"),
        ("", "auto", "cpu"),
        ("cuda", "cpu", "cpu"),
        ("mps", "cuda", "cpu"),
    ],
)
def test_the_best_device_present_is_chosen(monkeypatch, present, wanted, chosen):
    for name in ("cuda", "mps"):
        monkeypatch.setattr(getattr(torch, name), "is_available", lambda name=name: name in present)
    log = []
    assert devices.choose(wanted, Monitor(log.append)).type == chosen
    assert log == [jobs.Log("There is no CUDA device, so the CPU is used.", True)] * (wanted == "cuda")


def test_a_full_gpu_hands_training_and_prediction_to_the_cpu(monkeypatch):
    monkeypatch.setattr(devices, "autocast", lambda _: torch.autocast("cpu", enabled=False))
    log = []
    trainer = Trainer(Failing(), Counting(), Team(torch.device("meta")), monitor := Monitor(log.append))
    trainer.run(Budget(monitor.started, 0, steps=150), lambda _: {})
    assert trainer.average.weight.item() == pytest.approx(2, abs=0.1)
    [[output]] = Torch(trainer.average.to(torch.device("meta")), monitor)(np.ones((1, 1, 1), "f"))[0]
    assert output == pytest.approx(2, abs=0.1)
    assert sum("the CPU takes over" in getattr(event, "text", "") for event in log) == 2


def test_batches_are_made_ahead_and_come_in_order():
    sampler = Counting()
    with ThreadPoolExecutor(3) as threads:
        fed = list(islice(feeding.ahead(sampler, torch.device("cpu"), threads, 4), 5))
    assert [(number, batch.images.item()) for number, batch in fed] == [(0, 0), (1, 1), (2, 2), (3, 0), (4, 1)]
    assert sampler.draw() == 8
