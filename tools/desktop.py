"""Running a script inside the QGIS desktop, in an empty profile. Runs on any Python from 3.11."""

import os
import subprocess  # nosec B404
from pathlib import Path

from . import package
from .places import IN_QGIS, PLUGINS, ROOT


def play(script: Path, folder: Path, **variables: str) -> "subprocess.CompletedProcess[str]":
    """In `folder`. The script finds the plugin's zip in PLUGIN_ZIP, and can import the helpers of the tests."""
    settings = folder / "profiles" / "default" / "QGIS"
    settings.mkdir(parents=True, exist_ok=True)
    for name in ("QGIS3.ini", "QGIS4.ini"):
        (settings / name).write_text("[qgis]\ncheckVersion=false\n[core]\nNewsFeed\\httpsfeedqgisorg\\disabled=true\n")
    start = folder / "start.py"
    helpers = [str(ROOT / "tests"), str(ROOT / "tests" / "qgis")]
    start.write_text(
        f"import runpy, sys\nsys.path[:] = {helpers!r} + [one for one in sys.path if one != {str(PLUGINS)!r}]\n"
        f"kept = runpy.run_path({str(script)!r})\n"
    )
    # QGIS insists on a DISPLAY even when it draws off screen.
    screen = {"QT_QPA_PLATFORM": "offscreen", "DISPLAY": ""}
    variables = {**screen, **os.environ, "PLUGIN_ZIP": str(package.build(folder)), **variables}
    profile = ["env", f"QGIS_CUSTOM_CONFIG_PATH={folder}"]
    command = [str(IN_QGIS), *profile, "qgis", "--nologo", "--noversioncheck", "--code", str(start)]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=900)  # nosec B603
