"""Build the plugin's zip."""

import configparser
import zipfile
from pathlib import Path

from .places import ROOT, STATE

FILES = (
    "metadata.txt",
    "__init__.py",
    "plugin.py",
    "jobs.py",
    "pyproject.toml",
    ".python-version",
    "LICENSE",
    "README.md",
)
FOLDERS = ("algorithms", "bridge", "engine", "examples", "models", "ui")


def build(folder: Path) -> Path:
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    target = folder / f"orthoscout-{metadata['general']['version']}.zip"
    folder.mkdir(exist_ok=True)
    nested = [
        path
        for part in FOLDERS
        for path in (ROOT / part).rglob("*")
        if path.suffix in {".py", ".txt", ".svg", ".html", ".orthoscout", ".model3"}
    ]
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted([*(ROOT / name for name in FILES), *nested]):
            archive.write(path, "orthoscout" / path.relative_to(ROOT))
    return target


if __name__ == "__main__":
    print(build(STATE))
