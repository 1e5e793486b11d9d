"""The manual's reference page, from the algorithms' own declarations. Runs in QGIS's Python."""

import re
from collections.abc import Iterator

from qgis.core import Qgis, QgsApplication, QgsProcessingAlgorithm, QgsProcessingParameterDefinition

from ..algorithms.provider import ALGORITHMS
from .places import ROOT

PAGE = ROOT / "docs" / "reference.md"
OPENING = """# Reference

Every Processing algorithm. `./run docs` writes this page from their declarations.
Parameters in bold are required, and those in italics are under *Advanced*.
"""


def text() -> str:
    return "\n".join([OPENING, *(line for kind in ALGORITHMS for line in _section(kind().create()))])


def _section(algorithm: QgsProcessingAlgorithm) -> Iterator[str]:
    yield f"## {algorithm.displayName()}\n\n`orthoscout:{algorithm.name()}`\n"
    yield from (f"{re.sub('</?b>', '**', paragraph)}\n" for paragraph in algorithm.shortHelpString().splitlines())
    if parameters := algorithm.parameterDefinitions():
        yield "| Parameter | Type | Default | Meaning |\n|---|---|---|---|"
        yield from map(_row, parameters)
        yield ""
    others = [one for one in algorithm.outputDefinitions() if not algorithm.parameterDefinition(one.name())]
    if others:
        yield "It also gives:\n"
        yield from (f"- `{one.name()}`: {one.description()}" for one in others)
        yield ""


def _row(parameter: QgsProcessingParameterDefinition) -> str:
    flags, default = Qgis.ProcessingParameterFlag, parameter.defaultValue()
    required = not parameter.flags() & flags.Optional and default is None
    mark = "**" if required else "*" if parameter.flags() & flags.Advanced else ""
    kind = QgsApplication.processingRegistry().parameterType(parameter.type()).name().lower()
    kind = ", ".join(parameter.options()) if parameter.type() == "enum" else kind
    meaning = f"{parameter.description()}. {parameter.help()}"
    return f"| {mark}`{parameter.name()}`{mark} | {kind} | {'' if default is None else default} | {meaning} |"


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    PAGE.write_text(text(), encoding="utf-8")
