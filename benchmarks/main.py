"""`./run bench [NAME...]`: run the named benchmarks, or all, and print a Markdown table."""

import argparse
import os
import re
import sys
from importlib import import_module
from pathlib import Path

from ..tools.places import DATA
from .harness import BENCHMARKS

#: Importing each registers its benchmarks.
MODULES = (
    "detection_accuracy",
    "segmentation",
    "architectures",
    "scores_and_data",
    "desktop",
    "generation",
    "detection_speed",
    "races",
    "scale",
    "survey",
)
for module in MODULES:
    import_module(f".{module}", __package__)


def main() -> None:
    listing = "\n".join(f"  {name:22}{function.__doc__}" for name, function in BENCHMARKS.items())
    parser = argparse.ArgumentParser("./run bench", epilog=listing, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=list(BENCHMARKS), metavar="NAME")
    names = parser.parse_args().names or [name for name in BENCHMARKS if name != "races"]
    if not DATA.is_dir():
        sys.exit(f"The benchmarks' imagery isn't in {DATA}. Set ORTHOSCOUT_DATA; docs/performance.md lists the sets.")
    processor = Path("/proc/cpuinfo").read_text()
    name = re.findall(r"model name\s*: (.*)", processor)[0]
    print(f"{name}, {os.process_cpu_count()} cores, {'with' if 'bf16' in processor else 'no'} bf16\n")
    print("| Work | Measured | Target |\n|---|---|---|")
    for name in names:
        BENCHMARKS[name]()


if __name__ == "__main__":
    main()
