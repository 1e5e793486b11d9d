"""Timing whole processes, and printing results."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..tools import peers
from ..tools.places import ROOT, STATE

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


def peer(script: str, *arguments: object) -> Command:
    return [peers.python(), Path(__file__).parent / "peers" / script, *arguments]


def alternate(commands: Mapping[str, Command], rounds: int = 3) -> dict[str, Run]:
    """The median of each command, run in turn. With several rounds, one more first warms the disk cache."""
    runs = [{name: run(command) for name, command in commands.items()} for _ in range(rounds + (rounds > 1))][-rounds:]
    medians = {}
    for name in commands:
        seconds, megabytes = zip(*((one[name].seconds, one[name].megabytes) for one in runs), strict=True)
        medians[name] = Run(statistics.median(seconds), max(megabytes), runs[-1][name].output)
        report(
            name, f"{medians[name].seconds:.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), {max(megabytes):.0f} MB"
        )
    return medians


def report(what: str, measured: str | Mapping[str, float], target: str = "") -> None:
    if not isinstance(measured, str):
        measured = ", ".join(f"{name} {value:.4g}" for name, value in measured.items())
    print(f"| {what} | {measured} | {target} |", flush=True)


BENCHMARKS: dict[str, Callable[[], None]] = {}


def benchmark(function: Callable[[], None]) -> Callable[[], None]:
    BENCHMARKS[function.__name__.replace("_", "-")] = function
    return function
