"""`./run test [PYTEST ARGUMENTS]`: the static checks, then the engine's tests, then those inside QGIS."""

import os
import subprocess  # nosec B404
import sys
from pathlib import Path

from .places import IN_QGIS, PLUGINS, ROOT

NO_TESTS_CHOSEN = 5


def main(arguments: list[str]) -> int:
    tool = [sys.executable, "-m"]
    static: dict[str, list[str | Path]] = {
        "ruff format": [*tool, "ruff", "format", "--check"],
        "ruff": [*tool, "ruff", "check"],
        "mypy": [*tool, "mypy", "-p", "orthoscout"],
        "bandit": [*tool, "bandit", "--quiet", "-c", "pyproject.toml", "--recursive", "."],
    }
    tests: dict[str, list[str | Path]] = {
        "engine tests": [*tool, "pytest", "tests/engine", *arguments],
        "QGIS tests": [IN_QGIS, "python", "-m", "pytest", "tests/qgis", *arguments],
    }
    variables = os.environ | {"PYTHONPATH": str(PLUGINS), "QT_QPA_PLATFORM": "offscreen"}
    failed = []
    for name, command in (tests if arguments else static | tests).items():
        print(f"== {name}", flush=True)
        code = subprocess.call(command, cwd=ROOT, env=variables | {"MYPYPATH": str(PLUGINS)})  # nosec
        if code and not (arguments and code == NO_TESTS_CHOSEN):
            failed.append(name)
    print(f"Failed: {', '.join(failed)}" if failed else "All checks passed.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
