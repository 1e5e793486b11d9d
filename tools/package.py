"""Build the plugin's zip."""

import configparser
import zipfile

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


def main() -> None:
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    target = STATE / f"orthoscout-{metadata['general']['version']}.zip"
    STATE.mkdir(exist_ok=True)
    nested = [
        path
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".py", ".txt", ".svg", ".html", ".orthoscout", ".model3"}
    ]
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted([*(ROOT / name for name in FILES), *nested]):
            archive.write(path, "orthoscout" / path.relative_to(ROOT))
    print(target)


if __name__ == "__main__":
    main()
