"""An environment of their own for the tools that benchmarks race against and tests check against."""

import subprocess  # nosec B404
from pathlib import Path

from ..bridge import install
from .places import STATE

FOLDER = STATE / "peers"
#: ONNX Runtime and TorchGeo have no build for 3.15.
PYTHON = "3.14"
PACKAGES = (
    "sahi==0.12.8",
    "ultralytics==8.4.190",
    "terratorch==1.2.13",
    "torchgeo==0.9.0",
    "onnx",
    "onnxslim",
    "onnxruntime",
    "openvino",
    "rasterio",
    "pyogrio",
    "scikit-learn",
    "safetensors",
    "pycocotools",
)
#: No telemetry, update checks or downloads.
QUIET = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_CONFIG_DIR": str(FOLDER),
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


def python() -> Path:
    stamp = FOLDER / "done"
    if not stamp.exists() or stamp.read_text() != str(PACKAGES):
        uv = [str(install.uv()), "--system-certs", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--no-project", "--python", PYTHON, FOLDER], check=True)  # nosec B603
        subprocess.run([*uv, "pip", "install", "--compile", "--python", FOLDER, *PACKAGES], check=True)  # nosec B603
        stamp.write_text(str(PACKAGES))
    return FOLDER / "bin" / "python"
