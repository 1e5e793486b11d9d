"""Set up one part of a checkout: the engine, the development tools, the peers or QGIS. Runs on any Python from 3.11."""

import os
import re
import shlex
import shutil
import subprocess  # nosec B404
import sys
from pathlib import Path

from ..bridge import install
from ..jobs import OrthoscoutError
from . import peers
from .places import IN_QGIS, PLUGINS, PROFILE, ROOT, STATE

RATTLER = "py-rattler==0.30.2"
TEST_TOOLS = ("pytest==9.2.0", "psutil==7.2.2")
CONDA_INSTALL = """
import asyncio, sys, rattler
async def main(prefix):
    wanted = ["qgis 3.44.*", "pip"]
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
asyncio.run(main(sys.argv[1]))
"""


def main(part: str) -> None:
    PLUGINS.mkdir(parents=True, exist_ok=True)
    link = PLUGINS / "orthoscout"
    link.unlink(missing_ok=True)
    link.symlink_to(ROOT)
    if part == "qgis":
        _set_up_qgis()
    elif part == "peers":
        peers.python()
    else:
        installer = install.Installer(index_only=True, progress=lambda _, stage: print(stage, flush=True))
        installer.install(["generate", "cluster", *["dev"] * (part == "dev")])


def _set_up_qgis() -> None:
    variables = _installed_qgis() or _conda_qgis()
    tools = STATE / "qgis-tools"
    variables |= {
        "PYTHONPATH": os.pathsep.join([variables["PYTHONPATH"], str(tools), str(PLUGINS)]),
        "QGIS_CUSTOM_CONFIG_PATH": str(PROFILE),
    }
    folder, python = variables.pop("PATH"), variables.pop("PYTHON")
    lines = [
        "#!/usr/bin/env bash",
        # Without cached bytecode, every start compiles Processing and the plugin again.
        "unset PYTHONDONTWRITEBYTECODE",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f'export PATH={shlex.quote(folder)}:"$PATH"',
        f'[[ $1 == python ]] && exec {shlex.quote(python)} "${{@:2}}"',
        'exec "$@"',
    ]
    IN_QGIS.write_text("\n".join(lines) + "\n")
    IN_QGIS.chmod(0o755)
    _run(install.uv(), "pip", "install", "--quiet", "--python", python, "--target", tools, *TEST_TOOLS)
    for name in ("QGIS3.ini", "QGIS4.ini"):
        settings = PLUGINS.parent.parent / "QGIS" / name
        if not settings.exists():
            settings.parent.mkdir(exist_ok=True)
            settings.write_text("[PythonPlugins]\northoscout=true\nprocessing=true\n")


def _installed_qgis() -> dict[str, str] | None:
    """QGIS 3.44 or newer on PATH, with the Python beside it."""
    program = shutil.which("qgis_process")
    if not program:
        return None
    folder = Path(program).parent
    version = re.search(r"QGIS (\d+)\.(\d+)", _run(program, "--version"))
    if not version or tuple(map(int, version.groups())) < (3, 44) or not (folder / "python3").exists():
        return None
    return _variables(folder.parent)


def _conda_qgis() -> dict[str, str]:
    print("Installing QGIS from conda-forge", flush=True)
    prefix = STATE / "qgis"
    run = ["run", "--quiet", "--no-project", "--python", install.python(), "--with", RATTLER]
    _run(install.uv(), *map(str, run), "python", "-c", CONDA_INSTALL, prefix)
    return _variables(prefix) | {
        "GDAL_DATA": str(prefix / "share/gdal"),
        "GDAL_DRIVER_PATH": str(prefix / "lib/gdalplugins"),
        "PROJ_DATA": str(prefix / "share/proj"),
        "QT_PLUGIN_PATH": str(prefix / "plugins"),
    }


def _variables(prefix: Path) -> dict[str, str]:
    python = prefix / "share/qgis/python"
    return {
        "PATH": str(prefix / "bin"),
        "PYTHON": str(prefix / "bin/python3"),
        "PYTHONPATH": os.pathsep.join([str(python), str(python / "plugins")]),
        "QGIS_PREFIX_PATH": str(prefix),
    }


def _run(*command: str | Path) -> str:
    variables = os.environ | {"QT_QPA_PLATFORM": "offscreen", "UV_SYSTEM_CERTS": "1"}
    return subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout  # nosec B603


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except (OrthoscoutError, subprocess.CalledProcessError) as error:
        sys.exit(f"Set-up failed: {error}")
