"""Setting up the engine's private environment. Standard library only, so that it also runs without QGIS."""

import hashlib
import json
import os
import shutil
import sqlite3
import subprocess  # nosec B404
import sys
import tempfile
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .. import jobs
from ..jobs import CancelledError, EngineError
from . import environment
from .environment import PLUGIN

PINS, UV_PIN = PLUGIN / "bridge" / "pins.txt", PLUGIN / "bridge" / "uv.txt"
#: The parts of the engine, and what to import to prove each works and to compile its bytecode.
PARTS = {
    "predict": "import cv2, jinja2, matplotlib.figure, openvino, pyogrio, rasterio.features, shapely, tqdm",
    "train": "import nncf, safetensors.torch, timm, torch.export._trace, openvino.frontend.pytorch.fx_decoder",
    "dev": "import pytest",
}
WINDOWS = sys.platform == "win32"


def python() -> Path:
    return jobs.home() / "engine" / ("Scripts/python.exe" if WINDOWS else "bin/python")


def uv() -> Path:
    return jobs.home() / "uv" / "bin" / ("uv.exe" if WINDOWS else "uv")


def installed() -> set[str]:
    """The parts that were installed to the end, at this release's versions."""
    with suppress(OSError, ValueError):
        stamp = json.loads(_stamp().read_bytes())
        if stamp["versions"] == _versions() and python().exists():
            return set(stamp["parts"])
    return set()


def require(part: str) -> None:
    if part not in installed():
        what = "engine isn't" if not installed() else "engine's training part isn't"
        raise EngineError(
            f"Orthoscout's {what} set up for this version. Run Orthoscout > Set up engine in the Processing toolbox, "
            "or `qgis_process run orthoscout:setupengine`, and then try again."
        )


@dataclass
class Installer:
    #: Use only the configured package index: no PyTorch index, and no download of Python.
    index_only: bool = False
    progress: Callable[[float, str], None] = lambda fraction, stage: None
    cancelled: Callable[[], bool] = lambda: False
    variables: Mapping[str, str] = field(default_factory=dict)

    def install(self, parts: Collection[str]) -> None:
        """Add `parts` to the engine. Whatever is half made, out of date or broken is rebuilt."""
        try:
            jobs.home().mkdir(parents=True, exist_ok=True)
            # SQLite is the standard library's one portable lock that a crash releases.
            with closing(sqlite3.connect(jobs.home() / "setup.lock", timeout=0)) as lock:
                lock.execute("BEGIN EXCLUSIVE")
                self._install({"predict", *parts})
        except sqlite3.OperationalError as error:
            raise EngineError(f"Another window is setting up the engine ({error}). Wait for it to finish.") from error
        except OSError as error:
            raise EngineError(f"The engine can't be set up in {jobs.home()}: {error}.") from error

    def _install(self, parts: set[str]) -> None:
        present = installed()
        parts |= present
        try:
            if present:
                self._prove(present)
        except EngineError:
            present = set()
        if parts == present:
            return
        _stamp().unlink(missing_ok=True)
        if not (present and uv().exists()):
            self._fetch_uv()
        if not present:
            self.progress(0.1, "Finding Python")
            version = (PLUGIN / ".python-version").read_text().strip()
            shutil.rmtree(python().parent.parent, ignore_errors=True)
            self.run_uv("venv", "--no-project", "--python", version, python().parent.parent)
        self.progress(0.2, "Downloading the engine's libraries")
        backend = [] if self.index_only else ["--torch-backend=auto"]
        self.run_uv(
            "pip", "install", "--python", python(), "--constraints", PINS.as_uri(), *backend, *_requirements(parts)
        )
        self._prove(parts)
        _stamp().write_text(json.dumps({"versions": _versions(), "parts": sorted(parts)}))

    def _fetch_uv(self) -> None:
        """pip knows the user's index, proxy and certificates, and checks the wheel against our hashes."""
        self.progress(0.02, "Downloading uv, the installer")
        shutil.rmtree(uv().parent.parent, ignore_errors=True)
        options = ["--require-hashes", "--only-binary=:all:", "--no-deps", "--target", str(uv().parent.parent)]
        self._run([_host_python(), "-m", "pip", "install", *options, "-r", UV_PIN], {**os.environ, **self.variables})

    def run_uv(self, *arguments: str | Path) -> None:
        settings = {"UV_SYSTEM_CERTS": "1", "UV_PYTHON_INSTALL_DIR": str(jobs.home() / "python"), "NO_COLOR": "1"}
        if self.index_only:
            settings["UV_PYTHON_DOWNLOADS"] = "never"
        if "PIP_INDEX_URL" in os.environ and "UV_DEFAULT_INDEX" not in os.environ:
            settings["UV_DEFAULT_INDEX"] = os.environ["PIP_INDEX_URL"]
        self._run([uv(), *arguments], environment.clean({**settings, **self.variables}))

    def _prove(self, parts: Collection[str]) -> None:
        self.progress(0.8, "Checking the engine")
        code = "\n".join(PARTS[part] for part in sorted(parts))
        self._run([python(), "-I", "-c", code], environment.clean(jobs.NO_TELEMETRY))

    def _run(self, command: Sequence[str | Path], variables: Mapping[str, str]) -> None:
        with tempfile.TemporaryFile() as log:
            child = environment.start(command, variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            try:
                while child.poll() is None:
                    if self.cancelled():
                        raise CancelledError
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(0.1)
            finally:
                child.kill()
                child.wait()
            log.seek(0)
            last_lines = " ".join(line.strip() for line in log.read().decode(errors="replace").splitlines()[-4:])
        if "No module named pip" in last_lines:
            raise EngineError("Set-up needs pip in QGIS's Python. Install it (python3-pip on Debian and Ubuntu).")
        if child.returncode:
            raise EngineError(
                f"Setting up the engine failed. Check the connection and the free disk space, and try again. "
                f"Behind a firewall, use only the configured package index (INDEX_ONLY). The cause: {last_lines}"
            )


def _requirements(parts: Collection[str]) -> list[str]:
    settings = tomllib.loads((PLUGIN / "pyproject.toml").read_text(encoding="utf-8"))
    project = settings["project"]
    lists = {"predict": project["dependencies"], **project["optional-dependencies"], **settings["dependency-groups"]}
    return [requirement for part in sorted(parts) for requirement in lists[part]]


def _host_python() -> Path:
    """This interpreter as a program. On Windows and macOS, `sys.executable` is QGIS itself."""
    program, prefix = Path(sys.executable), Path(sys.prefix)
    if program.name.lower().startswith("python"):
        return program
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    places = [prefix / "python.exe", prefix / "bin" / name, program.with_name("python"), program.with_name(name)]
    return next((place for place in places if place.exists()), places[1])


def _stamp() -> Path:
    return jobs.home() / "engine" / "orthoscout.json"


def _versions() -> str:
    return hashlib.sha256(PINS.read_bytes() + (PLUGIN / ".python-version").read_bytes()).hexdigest()
