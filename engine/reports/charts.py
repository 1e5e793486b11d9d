"""Charts as SVG. Their text stays text, so the browser finds a font for any script."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import shapely
lazy import matplotlib
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from ..boxes import Array
from .page import Section, data_url

#: Okabe and Ito's colours, which the colour-blind can tell apart, and then some more.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999", "#882255", "#999933")
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
MAX_POINTS, MAX_PLACES = 300, 12


def chart(title: str, note: str, draw: Callable[[Any], object], height: float = 3.2) -> Section:
    """`draw` gets the figure."""
    style: Any = STYLE | {"axes.prop_cycle": f"cycler(color={COLOURS})"}
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        figure = Figure((5.6, height), layout="tight")
        draw(figure)
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    return Section(title, note, data_url("image/svg+xml", content.getvalue()))


def lines(
    title: str, note: str, series: Mapping[str, tuple[Array, Array]], mark: float | None = None, **labels: Any
) -> Section:
    """`labels` are settings of the axes, and `mark` is a place along them to point out."""

    def draw(figure: Any) -> None:
        axes = figure.subplots(subplot_kw=labels)
        drawn = []
        for x, y in list(series.values())[: len(COLOURS)]:
            kept = np.unique(np.linspace(0, len(x) - 1, MAX_POINTS).astype(int)) if len(x) else np.empty(0, int)
            drawn += axes.plot(x[kept], y[kept], marker="o" if len(x) < 8 else None, markersize=3)
        if mark is not None:
            axes.axvline(mark, color="grey", linestyle=":")
        axes.legend(drawn, [name[:24] for name in series], loc="upper left", bbox_to_anchor=(1, 1))

    return chart(title, note, draw)


def histogram(title: str, note: str, series: Mapping[str, Array], **labels: Any) -> Section:
    def draw(figure: Any) -> None:
        axes = figure.subplots(subplot_kw=labels)
        everything = np.concatenate(list(series.values()))
        few = everything.dtype.kind == "i" and np.ptp(everything) < 30
        bins = np.arange(everything.min(), everything.max() + 2) - 0.5 if few else 24
        axes.hist(list(series.values()), bins, label=list(series))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        if len(series) > 1:
            axes.legend()

    return chart(title, note, draw)


def bars(title: str, note: str, names: Sequence[str], panels: Mapping[str, tuple[Sequence[float], str]]) -> Section:
    """One panel for each measure, with the format of its values."""

    def draw(figure: Any) -> None:
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, colour, (label, (values, form)) in zip(row, COLOURS, panels.items(), strict=False):
            axes.bar_label(axes.barh(range(len(names)), values, 0.6, color=colour), fmt=form, padding=2)
            axes.set(xlabel=label, xlim=(0, 1.25 * max(1, *values)), xticks=[], ylim=(len(names) - 0.4, -0.6))
        row[0].set_yticks(range(len(names)), [name[:24] for name in names])

    return chart(title, note, draw, 1 + 0.24 * len(names))


def split_map(scenes: Sequence[tuple[str, shapely.Geometry, shapely.Geometry, shapely.Geometry, Array]]) -> Section:
    """Each scene has its name, footprint, labelled ground, held-out ground and the centres of its labels."""
    held = [scene for scene in scenes if not scene[3].is_empty]
    rest = [scene for scene in scenes if scene[3].is_empty]
    count = max(MAX_PLACES // 3, MAX_PLACES - len(rest))
    shown = [*held[:count], *rest][:MAX_PLACES]
    columns = min(len(shown), 4)

    def draw(figure: Any) -> None:
        for number, (name, footprint, known, held_out, centres) in enumerate(shown, 1):
            axes = figure.add_subplot(-(-len(shown) // columns), columns, number, aspect="equal")
            layers = (footprint, "#e3e7ea"), (known, "#9cc9e6"), (known.intersection(held_out), "#f3c466")
            for shape, colour in layers:
                for part in shapely.get_parts(shape)[:500]:
                    if part.area:
                        axes.fill(*shapely.get_coordinates(part.exterior).T, color=colour, linewidth=0)
            axes.plot(*centres[:: len(centres) // 1000 + 1].T, ".", color="#1d2329", markersize=1.5)
            axes.set_title(name[: 60 // columns], fontsize=7)
            axes.set_axis_off()

    more = f" These are {len(shown)} of the {len(scenes)} scenes; {len(held)} hold validation ground." * (
        len(shown) < len(scenes)
    )
    return chart(
        "The split", f"Blue ground trains, orange is held out, and grey is unlabelled. Dots are labels.{more}", draw
    )
