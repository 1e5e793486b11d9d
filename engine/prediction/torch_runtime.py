"""A torch network behind the runtime interface: for GPUs, and for architectures that don't compile."""

import os
import threading
from collections.abc import Sequence
from contextlib import nullcontext

import torch

from ...models import network as networks
from ...models.card import Card
from .. import devices
from ..boxes import Array
from ..monitor import Monitor

#: A GPU works on as many windows at once as it has room for, at this much each.
WINDOW_BYTES, MAX_WINDOWS = 2**30, 6


class Torch:
    def __init__(self, network: networks.Network, monitor: Monitor) -> None:
        self._network, self._monitor = network, monitor
        self.name = f"torch on {network.device.type}"
        # Training gives each of its threads only some of the cores.
        cores = os.process_cpu_count() or 1
        self.threads = min(max(cores // torch.get_num_threads(), 1), 2) if network.device.type == "cpu" else 1
        if network.device.type == "cuda":
            self.threads = max(min(torch.cuda.mem_get_info(network.device)[0] // WINDOW_BYTES, cores, MAX_WINDOWS), 1)
        self._room, self._local = threading.Semaphore(self.threads), threading.local()

    def __call__(self, image: Array) -> Sequence[Array]:
        """On CUDA each thread has a stream of its own, so one window's copies overlap with another's work."""
        device = self._network.device
        if device.type == "cuda" and not hasattr(self._local, "stream"):
            self._local.stream = torch.Stream(device)
            self._local.stream.wait_stream(torch.cuda.default_stream(device))
        stream = self._local.stream if device.type == "cuda" else nullcontext()
        try:
            with self._room, stream, torch.inference_mode(), devices.autocast(self._network):
                batch = devices.copied(torch.from_numpy(image), device)[None].contiguous(
                    memory_format=torch.channels_last
                )
                return [output[0].cpu().numpy() for output in self._network(batch)]
        except devices.FAILURES as error:
            self._network.to(devices.fall_back(device, error, self._monitor))
            return self(image)


def load(path: str, card: Card, wanted: str, monitor: Monitor, gpu_only: bool) -> Torch | None:
    device = devices.choose(wanted, monitor)
    return None if gpu_only and device.type == "cpu" else Torch(networks.load(path, card).to(device).eval(), monitor)
