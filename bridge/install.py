"""Setting up the engine's private environment. Standard library only, so that it also runs without QGIS."""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess  # nosec B404
import sys
import tempfile
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import jobs
from ..jobs import CancelledError, EngineError
from . import environment
from .environment import PLUGIN

PINS, UV_PIN = PLUGIN / "bridge" / "pins.txt", PLUGIN / "bridge" / "uv.txt"
#: The parts of the engine, and what to import to prove each works and to compile its bytecode.
PARTS = {
    "predict": "import cv2, jinja2, matplotlib.figure, openvino, pyogrio, rasterio.features, shapely, tqdm",
    "train": "import nncf, safetensors.torch, timm, torch.export._trace, openvino.frontend.pytorch.fx_decoder",
    "outline": "import transformers.models.sam2.modeling_sam2",
    "generate": "import accelerate, diffusers.models.transformers.sana_transformer",
    "cluster": "import distributed",
    "dev": "import pytest",
}
#: What each part downloads, as users are told beforehand.
DOWNLOADS = {
    "predict": "about 300 MB",
    "train": "about 400 MB, or 3 GB for an NVIDIA GPU",
    "outline": "about 30 MB",
    "generate": "about 10 MB",
    "cluster": "about 5 MB",
}
#: Called, on any thread, when a job finds no engine.
on_missing: list[Callable[[], None]] = []
WINDOWS = sys.platform == "win32"


def python() -> Path:
    return jobs.home() / "engine" / ("Scripts/python.exe" if WINDOWS else "bin/python")


def uv() -> Path:
    return jobs.home() / "uv" / "bin" / ("uv.exe" if WINDOWS else "uv")


def installed() -> set[str]:
    """The parts that were installed to the end, at this release's versions."""
    stamp = _read_stamp()
    return set(stamp.get("parts", ())) if stamp.get("versions") == _versions() and python().exists() else set()


def missing(part: str) -> list[str]:
    """Of `part` and those that it needs."""
    return [one for one in PARTS if one in _with_needs([part]) - installed()]


def require_engine() -> None:
    if not installed():
        for listener in on_missing:
            listener()
        raise EngineError(
            "Orthoscout's engine isn't set up for this version. Run Orthoscout > Set up engine in the Processing "
            "toolbox, or `qgis_process run orthoscout:setupengine`, and then try again."
        )


@dataclass
class Installer:
    #: Use only the configured package index: no PyTorch index, and no download of Python.
    index_only: bool = False
    #: A folder to install from, with no network at all.
    wheels: str = ""
    progress: Callable[[float, str], None] = lambda fraction, stage: None
    cancelled: Callable[[], bool] = lambda: False
    variables: Mapping[str, str] = field(default_factory=dict)

    def as_before(self) -> "Installer":
        """With the sources that the engine was last set up from."""
        stamp = _read_stamp()
        return replace(self, index_only=stamp.get("index_only", False), wheels=stamp.get("wheels", ""))

    def install(self, parts: Collection[str], afresh: bool = False) -> None:
        """Add `parts` to the engine. Whatever is half made, out of date or broken is rebuilt."""
        with _locked():
            self._install(_with_needs([*parts, *_read_stamp().get("parts", ())]), afresh)

    def remove(self) -> None:
        """Models, labels and results stay."""
        with _locked():
            _stamp().unlink(missing_ok=True)
            for name in ("engine", "python", "uv", "cache"):
                with suppress(FileNotFoundError):
                    shutil.rmtree(jobs.home() / name)

    def save_wheels(self, parts: Collection[str], folder: str) -> None:
        """All that a machine of this kind needs for `parts`, but for Python."""
        self.install([])
        self.progress(0.3, "Downloading the wheels")
        self._pip("download", "--dest", folder)
        pip = "run", "--no-project", "--python", python(), "--with", "pip", "python", "-m", "pip", "download"
        self.run_uv(*pip, "--only-binary=:all:", "-c", PINS, "--dest", folder, *_requirements(_with_needs(parts)))

    def _install(self, parts: set[str], afresh: bool) -> None:
        if self.wheels and not any(Path(self.wheels).glob("*.whl")):
            raise EngineError(
                f"There are no wheels in {self.wheels}. Fill it with Set up engine on a connected machine."
            )
        present = set() if afresh else installed()
        try:
            if present:
                self._prove(present)
        except EngineError:
            present = set()
        if parts == present:
            return
        if not (present and uv().exists()):
            self.progress(0.02, "Downloading uv, the installer")
            shutil.rmtree(uv().parent.parent, ignore_errors=True)
            self._pip("install", "--target", uv().parent.parent, *self._offline())
        if not present:
            self.progress(0.1, "Finding Python")
            version = (PLUGIN / ".python-version").read_text().strip()
            self.run_uv("venv", "--no-project", "--clear", "--force", "--python", version, python().parent.parent)
        self.progress(0.2, "Downloading the engine's libraries")
        source = self._offline() or ([] if self.index_only else ["--torch-backend=auto"])
        self.run_uv(
            "pip", "install", "--python", python(), "--constraints", PINS.as_uri(), *source, *_requirements(parts)
        )
        self._prove(parts)
        sources = {"index_only": self.index_only, "wheels": self.wheels}
        _stamp().write_text(json.dumps({"versions": _versions(), "parts": sorted(parts), **sources}))

    def _offline(self) -> list[str]:
        return ["--no-index", "--find-links", Path(self.wheels).absolute().as_uri()] if self.wheels else []

    def _pip(self, command: str, *options: str | Path) -> None:
        """For uv. pip knows the user's index, proxy and certificates, and checks the wheel against our hashes."""
        checked = "--require-hashes", "--only-binary=:all:", "--no-deps", "-r", UV_PIN
        self._run([_host_python(), "-m", "pip", command, *options, *checked], {**os.environ, **self.variables})

    def run_uv(self, *arguments: str | Path) -> None:
        settings = {"UV_SYSTEM_CERTS": "1", "UV_PYTHON_INSTALL_DIR": str(jobs.home() / "python"), "NO_COLOR": "1"}
        # So that removing the engine frees all that it took.
        settings["UV_CACHE_DIR"] = os.environ.get("UV_CACHE_DIR") or str(jobs.home() / "cache")
        if self.index_only or self.wheels:
            settings["UV_PYTHON_DOWNLOADS"] = "never"
        if "PIP_INDEX_URL" in os.environ and "UV_DEFAULT_INDEX" not in os.environ:
            settings["UV_DEFAULT_INDEX"] = os.environ["PIP_INDEX_URL"]
        self._run([uv(), *arguments], environment.clean({**settings, **self.variables}))

    def _prove(self, parts: Collection[str]) -> None:
        self.progress(0.8, "Checking the engine")
        code = "\n".join(PARTS[part] for part in sorted(parts))
        self._run([python(), "-I", "-c", code], environment.clean(jobs.NO_TELEMETRY))

    def _follow(self, log: str) -> None:
        """uv names each large download as it starts, and again as it ends."""
        sizes = {name: float(size) for name, size in re.findall(r"Downloading (\S+) \(([\d.]+)MiB\)", log)}
        if len(sizes) > 1:
            done, total = sum(sizes.get(name, 0) for name in re.findall(r"Downloaded (\S+)", log)), sum(sizes.values())
            self.progress(0.2 + 0.6 * done / total, f"Downloaded {done:,.0f} of {total:,.0f} MB")

    def _run(self, command: Sequence[str | Path], variables: Mapping[str, str]) -> None:
        with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
            child = environment.start(command, variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            try:
                while child.poll() is None:
                    if self.cancelled():
                        raise CancelledError
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(0.2)
                    self._follow(Path(log.name).read_text(errors="replace"))
            finally:
                child.kill()
                child.wait()
            lines = Path(log.name).read_text(errors="replace").splitlines()[-4:]
        last_lines = re.sub(r"(?<=://)[^/@\s]+@", "", " ".join(map(str.strip, lines)))
        if "No module named pip" in last_lines:
            raise EngineError("Set-up needs pip in QGIS's Python. Install it (python3-pip on Debian and Ubuntu).")
        if child.returncode:
            raise EngineError(
                f"Setting up the engine failed. Check the connection and the free disk space, and try again. "
                f"Behind a firewall, use only the configured package index (INDEX_ONLY). The cause: {last_lines}"
            )


@contextmanager
def _locked() -> Iterator[None]:
    try:
        jobs.home().mkdir(parents=True, exist_ok=True)
        # SQLite is the standard library's one portable lock that a crash releases.
        with closing(sqlite3.connect(jobs.home() / "setup.lock", timeout=0)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            yield
    except sqlite3.OperationalError as error:
        raise EngineError(f"Another window is setting up the engine ({error}). Wait for it to finish.") from error
    except OSError as error:
        raise EngineError(f"The engine in {jobs.home()} can't be changed: {error}.") from error


def _with_needs(parts: Collection[str]) -> set[str]:
    ladder = ["predict", "train", "outline", "generate"]
    return {*parts, *ladder[: max(map(ladder.index, {"predict", *parts} & {*ladder})) + 1]}


def _requirements(parts: Collection[str]) -> list[str]:
    settings = tomllib.loads((PLUGIN / "pyproject.toml").read_text(encoding="utf-8"))
    project = settings["project"]
    lists = {"predict": project["dependencies"], **project["optional-dependencies"], **settings["dependency-groups"]}
    return [requirement for part in sorted(parts) for requirement in lists[part] if "orthoscout" not in requirement]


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


def _read_stamp() -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(_stamp().read_bytes())
    return {}


def _versions() -> str:
    return hashlib.sha256(PINS.read_bytes() + (PLUGIN / ".python-version").read_bytes()).hexdigest()
