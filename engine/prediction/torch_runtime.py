"""A torch network behind the runtime interface: for GPUs, and for validation while it trains."""

from collections.abc import Sequence

import torch

from ...models import network as networks
from ...models.card import Card
from .. import devices
from ..boxes import Array
from ..monitor import Monitor


class Torch:
    threads = 1

    def __init__(self, network: networks.Network, monitor: Monitor) -> None:
        self._network, self._monitor = network, monitor
        self.name = f"torch on {network.device.type}"

    def __call__(self, image: Array) -> Sequence[Array]:
        device = self._network.device
        try:
            with torch.inference_mode(), devices.autocast(self._network):
                batch = torch.from_numpy(image)[None].to(device, memory_format=torch.channels_last)
                return [output[0].cpu().numpy() for output in self._network(batch)]
        except devices.FAILURES as error:
            self._network.to(devices.fall_back(device, error, self._monitor))
            return self(image)


def on_gpu(path: str, card: Card, wanted: str, monitor: Monitor) -> Torch | None:
    device = devices.choose(wanted, monitor)
    return None if device.type == "cpu" else Torch(networks.load(path, card).to(device).eval(), monitor)
