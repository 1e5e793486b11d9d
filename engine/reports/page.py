"""A report's content, and that as HTML."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

lazy import jinja2

from ...jobs import Score
from ..boxes import Array


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    #: A data URL.
    chart: str = ""
    #: The heading, and then the rows.
    table: Sequence[Sequence[object]] = ()
    #: Data URLs with their captions.
    pictures: Sequence[tuple[str, str]] = ()
    #: The data URL of a picture as wide as the page.
    sheet: str = ""


@dataclass(frozen=True)
class Page:
    title: str
    summary: Sequence[str]
    sections: Sequence[Section]

    def html(self) -> str:
        template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
        return (
            jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
            .from_string(template)
            .render(page=self)
        )


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def share_range(hits: float, count: float) -> str:
    """Wilson's 95% interval."""
    middle = (hits + 1.92) / (count + 3.84)
    half = 1.96 * math.sqrt(hits * (count - hits) / max(count, 1) + 0.96) / (count + 3.84)
    return f"{max(middle - half, 0):.0%} to {middle + half:.0%}"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.3g}"


def score_table(scores: Sequence[Score], headings: dict[str, str], unit: float = 1) -> list[list[str]]:
    """The columns named in `headings` that any row has. Amounts are divided by `unit`."""
    shown = [name for name in headings if any(getattr(score, name) is not None for score in scores)]

    def cell(score: Score, name: str) -> str:
        if (value := getattr(score, name)) is None:
            return ""
        return amount(value / unit) if name.startswith(("reference", "found", "hits", "estimate")) else f"{value:.3f}"

    rows = [[score.class_name or "All", *(cell(score, name) for name in shown)] for score in scores[len(scores) == 2 :]]
    return [["Class", *(headings[name] for name in shown)], *rows]


def confusion_section(matrix: Array, names: Sequence[str], nothing: str, unit: str) -> Section:
    labels = [nothing, *names]
    rows = [[name, *map(amount, row)] for name, row in zip(labels, matrix, strict=True)]
    return Section("Confusion", f"{unit} by true class (rows) and by result (columns).", table=[["", *labels], *rows])
