"""The job that says what the engine runs on."""

import os
import platform
from importlib.metadata import distributions
from importlib.util import find_spec

import openvino
lazy import torch

from ..jobs import Diagnose, Diagnosed
from .monitor import Monitor
from .prediction import runtime
lazy from . import devices

LIBRARIES = {"numpy", "openvino", "pyogrio", "rasterio", "shapely", "timm", "torch", "torchvision", "transformers"}


def run(_: Diagnose, monitor: Monitor) -> Diagnosed:
    versions = sorted(f"{one.name} {one.version}" for one in distributions() if one.name.lower() in LIBRARIES)
    processor = openvino.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    lines = [
        f"Engine: Python {platform.python_version()}, {', '.join(versions)}",
        f"Processor: {processor}, {os.process_cpu_count()} cores, {'with' if runtime.uses_bf16() else 'no'} bf16",
    ]
    device = "cpu"
    if find_spec("torch"):
        device = devices.choose("auto", monitor).type
        device = f"cuda, {torch.cuda.get_device_name()}" if device == "cuda" else device
    return Diagnosed((*lines, f"Device: {device}"))
