"""Batches for the loop. For a GPU they are made ahead, and copied to it while it works."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any, Protocol

import torch

from ...models.network import Network, Tensors
from .. import devices

#: Of a GPU's free memory, the share that batches may take.
MEMORY_SHARE = 0.5


class Sampler(Protocol):
    def draw(self) -> Any:
        """Choose a batch. This alone uses the random generator, and runs on the loop's own thread."""

    def batch(self, crops: Any, /) -> Tensors: ...

    def remember(self, crops: Any, difficulty: torch.Tensor, /) -> None: ...


def ahead(sampler: Sampler, device: torch.device, threads: Executor, depth: int) -> Iterator[tuple[Any, Tensors]]:
    """Each draw with its batch, which is on `device`."""
    stream = torch.Stream(device) if device.type == "cuda" else None

    def make(crops: object) -> Tensors:
        batch = sampler.batch(crops)
        if stream is None:
            return batch
        with stream:
            batch = type(batch)(*(devices.copied(tensor, device) for tensor in vars(batch).values()))
        stream.synchronize()
        for tensor in vars(batch).values():
            tensor.record_stream(torch.cuda.default_stream(device))
        return batch

    waiting: deque[Any] = deque()
    while True:
        while len(waiting) < depth:
            waiting.append((crops := sampler.draw(), threads.submit(make, crops)))
        crops, future = waiting.popleft()
        yield crops, future.result().to(device)


def room(network: Network, sampler: Sampler, device: torch.device, most: int) -> int:
    """How many times the sampler's batch fits in a CUDA device's memory, by trying one."""
    if device.type != "cuda":
        return 1
    try:
        network.to(device).train()
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        with devices.autocast(network):
            losses = network.losses(sampler.batch(sampler.draw()).to(device))
        torch.stack(list(losses.terms.values())).sum().backward()
    except devices.FAILURES:
        return 1
    needed = torch.cuda.max_memory_allocated(device) - before
    return max(1, min(most, int(MEMORY_SHARE * torch.cuda.mem_get_info(device)[0] / needed)))
