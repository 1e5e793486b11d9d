"""What runs a model on a window: OpenVINO on a CPU, without torch, or torch on a GPU."""

import os
import platform
import re
import shutil
import sys
import threading
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import openvino

from ...jobs import MissingPartError
from ...models import card as model_file
from ...models.card import Card
from ...models.catalogue import ARCHITECTURES
from ..boxes import Array
from ..monitor import Monitor
lazy from . import torch_runtime

#: Each stream holds one window's activations, so this bounds memory on large machines.
MAX_STREAMS = 4
BF16_ALLOWED = re.compile("ALL|DEFAULT|BF16|FP16|AMX|AVX10", re.IGNORECASE)
#: How many this process may use. A cluster's worker shares its machine, and lowers this.
cores = os.process_cpu_count() or 1


class Runtime(Protocol):
    name: str
    #: How many threads should call it at once.
    threads: int

    def __call__(self, image: Array) -> Sequence[Array]:
        """The network's decoded outputs for one image (bands, rows, columns)."""


class Compiled:
    def __init__(self, graph: openvino.Model, name: str = "OpenVINO", exact: bool = False) -> None:
        self.name = name
        self.threads = min(cores, MAX_STREAMS)
        settings = {"NUM_STREAMS": self.threads, "PERFORMANCE_HINT": "THROUGHPUT", "ENABLE_CPU_PINNING": False}
        settings["INFERENCE_NUM_THREADS"] = cores
        settings["INFERENCE_PRECISION_HINT"] = "bf16" if uses_bf16() and not exact else "f32"
        self._model = openvino.Core().compile_model(graph, "CPU", settings)
        self._local = threading.local()

    def __call__(self, image: Array) -> Sequence[Array]:
        return [output[0] for output in self.on_batch(image[None])]

    def on_batch(self, images: Array) -> list[Array]:
        if not hasattr(self._local, "request"):
            self._local.request = self._model.create_infer_request()
        return list(self._local.request.infer(images, share_inputs=True).values())


def uses_bf16() -> bool:
    """Left alone, OpenVINO goes by the processor and crashes on oneDNN's limit, or takes f16 for coordinates on ARM."""
    native = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return native and bool(BF16_ALLOWED.search(os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL")))


def load(path: str, card: Card, device: str, monitor: Monitor) -> Runtime:
    entry = ARCHITECTURES.get(card.architecture)
    compiled = entry is None or entry.compiles
    if not find_spec("torch") and (device in {"cuda", "mps"} or not compiled):
        what = "Prediction on a GPU" if compiled else f"A {card.architecture} model"
        raise MissingPartError(
            f"{what} needs the engine's training part. Run Set up engine, or with pip install the 'train' extra."
        )
    try_torch = not compiled or device in {"cuda", "mps"} or (device == "auto" and _may_have_gpu())
    if try_torch and (runtime := torch_runtime.load(path, card, device, monitor, gpu_only=compiled)):
        return runtime
    return _compiled(path, card.int8, version(path))


def version(path: str) -> tuple[int, ...]:
    """What changes when a file does."""
    status = Path(path).stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _may_have_gpu() -> bool:
    """Asking torch takes seconds, so first see whether there can be one."""
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    return bool((apple or shutil.which("nvidia-smi")) and find_spec("torch"))


@lru_cache(maxsize=2)
def _compiled(path: str, int8: bool, _version: tuple[int, ...]) -> Compiled:
    graph, weights = (model_file.member(path, name) for name in (model_file.GRAPH, model_file.GRAPH_WEIGHTS))
    try:
        return Compiled(openvino.Core().read_model(graph, weights), "OpenVINO, int8" if int8 else "OpenVINO")
    except RuntimeError as error:
        raise model_file.damaged(path, "its compiled graph can't be loaded") from error
