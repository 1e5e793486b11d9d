"""Where torch runs, and at what precision."""

from typing import Protocol

import torch

from .monitor import Monitor

#: A full GPU, and an operator that a device lacks.
FAILURES = (torch.OutOfMemoryError, NotImplementedError)


class Network(Protocol):
    gains_from_cpu_bf16: bool

    @property
    def device(self) -> torch.device: ...


def choose(wanted: str, monitor: Monitor) -> torch.device:
    if wanted != "cpu":
        for name, backend in (("cuda", torch.cuda), ("mps", torch.mps)):
            if wanted in {"auto", name} and backend.is_available():
                return torch.device(name)
        if wanted != "auto":
            monitor.warn(f"There is no {wanted.upper()} device, so the CPU is used.")
    return torch.device("cpu")


def has_bf16(device: torch.device) -> bool:
    """Only where it is native: emulated bf16 is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN's answer honours a limit on the instruction set, but also says yes to AVX-512 that only emulates bf16.
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return device.type == "cpu" and native and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def uses_bf16(network: Network) -> bool:
    return has_bf16(network.device) and (network.gains_from_cpu_bf16 or network.device.type != "cpu")


def autocast(network: Network) -> torch.autocast:
    return torch.autocast(network.device.type, torch.bfloat16, enabled=uses_bf16(network))


def copied(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """To CUDA from pinned memory, so that the copy overlaps with other work."""
    if (tensor.device.type, device.type) != ("cpu", "cuda"):
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def fall_back(device: torch.device, error: Exception, monitor: Monitor) -> torch.device:
    """The device on which to go on after one of `FAILURES`."""
    if device.type == "cpu":
        raise error
    monitor.warn(f"The {device.type.upper()} device failed ({str(error).splitlines()[0]}), so the CPU takes over.")
    return torch.device("cpu")
