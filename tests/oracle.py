"""Running a script of `oracles/` in the peers' environment."""

import os
import subprocess
from pathlib import Path

from orthoscout.tools import peers


def ask(script, folder, *arguments):
    command = [peers.python(), "-I", Path(__file__).parent / "oracles" / script, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=os.environ | peers.QUIET, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
