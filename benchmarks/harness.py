"""Timing whole processes, and printing results."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..tools import peers
from ..tools.places import IN_QGIS, ROOT, STATE

WORK = STATE / "bench"
WORK.mkdir(parents=True, exist_ok=True)
AVX2_ONLY = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

type Command = Sequence[object]


@dataclass(frozen=True)
class Run:
    seconds: float
    #: Of the largest process.
    megabytes: float
    output: str
    #: The seconds of each round, where there were several.
    rounds: tuple[float, ...] = ()


def run(command: Command, variables: Mapping[str, str] | None = None) -> Run:
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        settings = {"cwd": WORK, "env": {**os.environ, **peers.QUIET, **(variables or {})}}
        # A child's peak starts from its parent's, so a small process stands between.
        launcher = [sys.executable, "-I", "-S", Path(__file__).with_name("peak.py")]
        code = subprocess.call([*launcher, *map(str, command)], stdout=output, stderr=log, **settings)
        total = time.perf_counter() - started
        log.seek(0), output.seek(0)
        if code:
            sys.exit(f"{command} failed after {total:.0f} s:\n{log.read()}")
        return Run(*map(float, log.read().split()[-2:]), output.read())


def cli(*arguments: object) -> Command:
    return [ROOT / "run", "cli", *arguments, "--overwrite", "--quiet"]


def qgis_process(algorithm: str, **parameters: object) -> Command:
    values = [f"{name}={value}" for name, value in parameters.items()]
    return [ROOT / "run", "qgis_process", "run", f"orthoscout:{algorithm}", "--", *values]


def script(module: str, *arguments: object) -> Command:
    """One of the benchmarks' own, in the engine's Python."""
    return [sys.executable, "-I", ROOT / "engine" / "launch.py", f"benchmarks.{module}", *arguments]


def in_python(calls: Sequence[tuple[str, Mapping[str, object]]]) -> Command:
    return script("repeated", json.dumps(calls, default=str))


def toolbox(calls: Sequence[tuple[str, Mapping[str, object]]]) -> Command:
    """It prints the seconds that loading the plugin took, and then those of each call."""
    file = Path(__file__).parent / "in_qgis" / "repeated.py"
    return ["env", "QT_QPA_PLATFORM=offscreen", IN_QGIS, "python", file, json.dumps(calls, default=str)]


def peer(file: str, *arguments: object) -> Command:
    return [peers.python(), Path(__file__).parent / "peers" / file, *arguments]


def alternate(
    commands: Mapping[str, Command], rounds: int = 3, variables: Mapping[str, str] | None = None
) -> dict[str, Run]:
    """The median of each command, run in turn."""
    runs = [{name: run(command, variables) for name, command in commands.items()} for _ in range(rounds)]
    medians = {}
    for name in commands:
        seconds, megabytes = zip(*((one[name].seconds, one[name].megabytes) for one in runs), strict=True)
        medians[name] = Run(statistics.median(seconds), max(megabytes), runs[-1][name].output, seconds)
        report(
            name, f"{medians[name].seconds:.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), {max(megabytes):.0f} MB"
        )
    return medians


def ratio(what: str, theirs: Sequence[float], ours: Sequence[float], target: str = "") -> None:
    """Round by round."""
    each = [other / own for other, own in zip(theirs, ours, strict=True)]
    spread = f" ({min(each):.2f} to {max(each):.2f})" * (len(each) > 1)
    report(what, f"{statistics.median(each):.2f} times{spread}", target)


def wanted(case: str) -> bool:
    """The pattern in ONLY picks cases within a benchmark."""
    return bool(re.search(os.environ.get("ONLY", ""), case))


def report(what: str, measured: str | Mapping[str, float], target: str = "") -> None:
    if not isinstance(measured, str):
        measured = ", ".join(f"{name} {value:.4g}" for name, value in measured.items())
    print(f"| {what} | {measured} | {target} |", flush=True)


BENCHMARKS: dict[str, Callable[[], None]] = {}


def benchmark(function: Callable[[], None]) -> Callable[[], None]:
    BENCHMARKS[function.__name__.replace("_", "-")] = function
    return function
