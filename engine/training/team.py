"""The processes that train one network together. Mostly there is just one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
lazy import accelerate

from ...jobs import OptionError
from . import launching


class Team:
    size, rank = 1, 0

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def agree(self, share: float, cancelled: bool) -> tuple[float, bool]:
        """The first process's clock, and its word on stopping."""
        return share, cancelled

    def mean(self, gradients: list[torch.Tensor]) -> list[torch.Tensor]:
        return gradients


class _Accelerated(Team):
    def __init__(self, state: accelerate.PartialState) -> None:
        super().__init__(state.device)
        self.size, self.rank = state.num_processes, state.process_index

    def agree(self, share: float, cancelled: bool) -> tuple[float, bool]:
        share, stop = accelerate.utils.broadcast(torch.tensor([share, cancelled], device=self.device)).tolist()
        return share, bool(stop)

    def mean(self, gradients: list[torch.Tensor]) -> list[torch.Tensor]:
        flat = accelerate.utils.reduce(torch.cat([gradient.flatten() for gradient in gradients]), "sum") / self.size
        parts = flat.split([gradient.numel() for gradient in gradients])
        return [torch.empty_like(own).copy_(part.view(own.shape)) for own, part in zip(gradients, parts, strict=True)]


@contextmanager
def joined(device: torch.device) -> Iterator[Team]:
    """With the other processes that PROCESSES started, if any."""
    if not launching.is_member():
        yield Team(device)
        return
    if device.type == "cuda" and int(os.environ["WORLD_SIZE"]) > torch.cuda.device_count():
        raise OptionError(f"Each process needs a GPU of its own, and there are {torch.cuda.device_count()}.")
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    state = accelerate.PartialState(device.type != "cuda", init_method=os.environ[launching.MEETING], **place)
    try:
        yield _Accelerated(state)
    finally:
        state.destroy_process_group()
