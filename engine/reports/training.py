"""What the reports of every kind of training share."""

from collections.abc import Sequence

import numpy as np
import shapely

from ...jobs import Metrics
from ...models.card import Card
from ..labels.labelled import Labelled
from . import charts
from .page import Section


def progress(
    history: Sequence[Metrics], advice: str = "If the held-out score was still rising at the end, train for longer."
) -> Section:
    points: dict[str, list[tuple[int, float]]] = {}
    for entry in history:
        named = {f"{name} loss": value for name, value in entry.losses.items()} | {
            f"held-out {name}": value for name, value in entry.scores.items()
        }
        for name, value in named.items():
            points.setdefault(name, []).append((entry.step, value))
    series = {name: (np.array(pairs)[:, 0], np.array(pairs)[:, 1]) for name, pairs in points.items()}
    return charts.lines(
        "Losses",
        advice,
        series,
        xlabel="Step",
        ylim=(0, 2),
    )


def split(scenes: Sequence[tuple[Labelled, shapely.Geometry]]) -> Section:
    return charts.split_map(
        [
            (
                item.scene.name,
                item.scene.footprint,
                item.known,
                held_out,
                shapely.get_coordinates(shapely.centroid(item.shapes)),
            )
            for item, held_out in scenes
        ]
    )


def facts(card: Card) -> Section:
    rows = {
        "Architecture": card.architecture,
        "Backbone": card.backbone,
        "Bands": ", ".join(card.roles),
        "Dates": ", ".join(card.dates),
        "Working resolution": f"{card.resolution:.3g} m" if card.resolution else f"{card.shrink:.3g} raster pixels",
        "Confidence threshold": f"{card.threshold:g}",
        "Credit": card.credit,
        "Licence": card.licence,
    }
    note = "The held-out ground also chose the weights and the threshold, so its scores are slightly high."
    return Section("The model", note, table=[["", ""], *([name, value] for name, value in rows.items() if value)])
