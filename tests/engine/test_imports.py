"""The import rule: ui, algorithms -> bridge -> jobs <- engine -> models."""

import ast
import importlib.util
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ("orthoscout.jobs", "orthoscout.models.card", "orthoscout.models.catalogue")
QGIS_SIDE = (*SHARED, "qgis", "osgeo", "orthoscout.bridge")
ALLOWED = {
    "jobs.py": SHARED,
    "models/card.py": SHARED,
    "models/catalogue.py": SHARED,
    "bridge": QGIS_SIDE,
    "ui": (*QGIS_SIDE, "orthoscout.ui"),
    "algorithms": (*QGIS_SIDE, "orthoscout.ui", "orthoscout.algorithms"),
    "plugin.py": (*QGIS_SIDE, "orthoscout.ui", "orthoscout.algorithms"),
}
DESKTOP = (
    "qgis",
    "osgeo",
    "PyQt5",
    "PyQt6",
    *(f"orthoscout.{name}" for name in ("bridge", "ui", "algorithms", "tools")),
)
FORBIDDEN = {"engine": DESKTOP, "models": (*DESKTOP, "orthoscout.engine", "rasterio", "shapely", "pyogrio")}


def imports(part):
    paths = [ROOT / part] if part.endswith(".py") else list((ROOT / part).rglob("*.py"))
    assert paths
    for path in paths:
        package = ".".join(["orthoscout", *path.relative_to(ROOT).parts[:-1]])
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level or not node.module.startswith("orthoscout"), f"{path} must import relatively"
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from ((path, f"{module}.{alias.name}") for alias in node.names)


def under(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@pytest.mark.parametrize("part", ALLOWED)
def test_what_qgis_loads_needs_no_engine_library(part):
    assert [pair for pair in imports(part) if not under(pair[1], [*ALLOWED[part], *sys.stdlib_module_names])] == []


@pytest.mark.parametrize("part", FORBIDDEN)
def test_the_engine_needs_no_qgis(part):
    assert [pair for pair in imports(part) if under(pair[1], FORBIDDEN[part])] == []
