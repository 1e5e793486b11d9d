"""Starting a child process that inherits nothing of QGIS's Python, GDAL or PROJ. Standard library only."""

import os
import subprocess  # nosec B404
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

PLUGIN = Path(__file__).resolve().parent.parent
PRIVATE_PREFIXES = ("PYTHON", "PROJ_", "QT_", "QGIS_", "CONDA_", "_CONDA_")
PRIVATE = {
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "GDAL_PYTHON_DRIVER_PATH",
    "GEOTIFF_CSV",
    "VIRTUAL_ENV",
    "__PYVENV_LAUNCHER__",
}
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH")


def clean(extra: Mapping[str, str]) -> dict[str, str]:
    """This process's environment without QGIS. Proxy, certificate and cloud-storage settings stay."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(PRIVATE_PREFIXES)}
    kept = {name: value for name, value in kept.items() if name not in PRIVATE}
    homes = [os.environ.get("QGIS_PREFIX_PATH"), os.environ.get("OSGEO4W_ROOT"), "qgis" in sys.modules and sys.prefix]
    roots = {Path(home) for home in homes if home} - {Path("/"), Path("/usr"), Path("/usr/local")}
    for name in kept.keys() & SEARCH_PATHS:
        folders = [
            folder for folder in kept[name].split(os.pathsep) if not any(map(Path(folder).is_relative_to, roots))
        ]
        kept[name] = os.pathsep.join(folders)
    return kept | dict(extra)


def start(command: Sequence[str | Path], variables: Mapping[str, str], **streams: Any) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that Ctrl+C reaches it only as a cancel, and with no console window."""
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    return subprocess.Popen(command, env=variables, start_new_session=True, creationflags=flags, **streams)  # nosec B603


def module_command(python: Path, module: str) -> list[str | Path]:
    return [python, "-I", "-X", "utf8", PLUGIN / "engine" / "launch.py", module]
