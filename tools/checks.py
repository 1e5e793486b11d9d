"""`./run test [PYTEST ARGUMENTS]`: the tests inside QGIS, the engine's, and the static checks, two at a time."""

import os
import subprocess  # nosec B404
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

from .places import IN_QGIS, PLUGINS, ROOT

NO_TESTS_CHOSEN = 5
#: The engine's tests that train the longest run apart from its others, so that two cores finish together.
TRAINING = [f"tests/engine/test_{name}.py" for name in ("training", "segmentation", "oriented")]


def main(arguments: list[str]) -> int:
    tool: list[str | Path] = [sys.executable, "-m"]
    others = [f"--ignore={file}" for file in TRAINING]
    checks: dict[str, list[str | Path]] = {
        "QGIS tests": [IN_QGIS, "python", "-m", "pytest", "tests/qgis", *arguments],
        "engine tests": [*tool, "pytest", "tests/engine", *others, *arguments],
        "training tests": [*tool, "pytest", *TRAINING, *arguments],
    }
    if not arguments:
        checks |= {
            "mypy": [*tool, "mypy", "-p", "orthoscout"],
            "ruff format": [*tool, "ruff", "format", "--check"],
            "ruff": [*tool, "ruff", "check"],
            "bandit": [*tool, "bandit", "--quiet", "-c", "pyproject.toml", "--recursive", "."],
        }
    variables = os.environ | dict.fromkeys(("PYTHONPATH", "MYPYPATH"), str(PLUGINS))
    variables |= {"QT_QPA_PLATFORM": "offscreen", "OMP_NUM_THREADS": str(max((os.process_cpu_count() or 1) // 2, 1))}

    def fails(name: str) -> bool:
        done = subprocess.run(checks[name], cwd=ROOT, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)  # nosec B603
        print(f"== {name}\n{done.stdout.decode(errors='replace')}", end="", flush=True)
        return done.returncode not in {0, NO_TESTS_CHOSEN if arguments else 0}

    print(f"Running {', '.join(checks)}. Each prints when it ends.", flush=True)
    with ThreadPoolExecutor(2) as lanes:
        failed = list(compress(checks, lanes.map(fails, checks)))
    print(f"Failed: {', '.join(failed)}" if failed else "All checks passed.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
