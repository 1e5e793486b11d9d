"""`./run docs`: write the manual's reference, and take its screenshots in the desktop."""

import json
import os
import subprocess  # nosec B404
import sys
import tempfile
from pathlib import Path

from .. import jobs
from . import demo, desktop
from .places import IN_QGIS, ROOT


def main() -> int:
    command: list[str | Path] = [IN_QGIS, "python", ROOT / "engine" / "launch.py", "tools.reference"]
    subprocess.run(command, env=os.environ | {"QT_QPA_PLATFORM": "offscreen"}, check=True)  # nosec B603
    with tempfile.TemporaryDirectory() as name:
        folder, pictures = Path(name), ROOT / "docs" / "pictures"
        (folder / "crowns.json").write_text(json.dumps(demo.fetch(folder)[0].tolist()))
        pictures.mkdir(exist_ok=True)
        places = {"ORTHOSCOUT_HOME": str(folder / "home"), "READY_ENGINE": str(jobs.home() / "engine")}
        played = desktop.play(ROOT / "tests/qgis/screenshots.py", folder, ORTHOSCOUT_SHOTS=str(pictures), **places)
    print(played.stdout, end="")
    return played.returncode


if __name__ == "__main__":
    sys.exit(main())
