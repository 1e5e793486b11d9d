"""A torch network behind the runtime interface: for GPUs, and for architectures that don't compile."""

import os
from collections.abc import Sequence

import torch

from ...models import network as networks
from ...models.card import Card
from .. import devices
from ..boxes import Array
from ..monitor import Monitor


class Torch:
    def __init__(self, network: networks.Network, monitor: Monitor) -> None:
        self._network, self._monitor = network, monitor
        self.name = f"torch on {network.device.type}"
        # Training gives each of its threads only some of the cores.
        cores = os.process_cpu_count() or 1
        self.threads = min(max(cores // torch.get_num_threads(), 1), 2) if network.device.type == "cpu" else 1

    def __call__(self, image: Array) -> Sequence[Array]:
        device = self._network.device
        try:
            with torch.inference_mode(), devices.autocast(self._network):
                batch = torch.from_numpy(image)[None].to(device, memory_format=torch.channels_last)
                return [output[0].cpu().numpy() for output in self._network(batch)]
        except devices.FAILURES as error:
            self._network.to(devices.fall_back(device, error, self._monitor))
            return self(image)


def load(path: str, card: Card, wanted: str, monitor: Monitor, gpu_only: bool) -> Torch | None:
    device = devices.choose(wanted, monitor)
    return None if gpu_only and device.type == "cpu" else Torch(networks.load(path, card).to(device).eval(), monitor)
