"""Where `./run` keeps what it makes."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STATE = ROOT / ".run"
PROFILE = STATE / "profile"
#: Holds the checkout, linked as `orthoscout`.
PLUGINS = PROFILE / "profiles" / "default" / "python" / "plugins"
#: Runs a command in QGIS's environment. `python` there is QGIS's own interpreter.
IN_QGIS = STATE / "in-qgis"
#: Real labelled imagery, which tests and benchmarks use when it is there.
DATA = Path(os.environ.get("ORTHOSCOUT_DATA") or ROOT.parent / "shared" / "data")
