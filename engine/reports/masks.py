"""Reports on masks."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from affine import Affine

from ...jobs import Score, class_colour
from ..boxes import Array
from ..imagery.scene import Scene
from ..scoring.masks import Confusion
from . import charts, pictures
from .page import Page, Section, amount, confusion_section, score_table

HEADINGS = {
    "reference": "Reference",
    "found": "Mapped",
    "iou": "IoU",
    "precision": "User's accuracy",
    "recall": "Producer's accuracy",
    "f1": "F1",
    "estimate": "True total",
    "estimate_low": "at least",
    "estimate_high": "at most",
}
SQUARE_PX = 88


@dataclass(order=True)
class _Square:
    wrong: int
    true: Array = field(compare=False)
    mapped: Array = field(compare=False)
    to_map: Affine = field(compare=False)
    scene: Scene | None = field(compare=False)


class Worst:
    """Keeps the squares of ground with the most wrong pixels."""

    def __init__(self) -> None:
        self._squares: list[_Square] = []

    def see(self, true: Array, mapped: Array, to_map: Affine, scene: Scene | None = None) -> None:
        """Values are those of a class raster, with -1 in `true` where it doesn't count."""
        wrong = (true >= 0) & (true != mapped)
        for top in range(0, true.shape[0], SQUARE_PX):
            for left in range(0, true.shape[1], SQUARE_PX):
                part = np.s_[top : top + SQUARE_PX, left : left + SQUARE_PX]
                if count := int(np.count_nonzero(wrong[part])):
                    self._squares.append(
                        _Square(
                            count,
                            true[part].copy(),
                            mapped[part].astype(np.int16),
                            to_map @ Affine.translation(left, top),
                            scene,
                        )
                    )
        self._squares = heapq.nlargest(pictures.COUNT, self._squares)

    def pictures(self, scene: Scene | None = None) -> Section:
        shown = []
        for square in self._squares:
            image = pictures.backdrop(square.scene or scene, square.to_map @ Affine.scale(SQUARE_PX / pictures.SIDE_PX))
            sides = (_tinted(image, np.where(square.true >= 0, values, -1)) for values in (square.true, square.mapped))
            x, y = square.to_map @ (SQUARE_PX / 2, SQUARE_PX / 2)
            shown.append(
                (
                    pictures.side_by_side(*sides),
                    f"{square.wrong / (square.true >= 0).sum():.0%} wrong, at {x:.7g}, {y:.7g}",
                )
            )
        return Section(
            "Errors",
            "The truth on the left and the map on the right, the worst first. Dark ground isn't scored.",
            pictures=shown,
        )


def evaluation(
    confusion: Confusion, names: Sequence[str], scores: Sequence[Score], errors: Section, in_metres: bool
) -> Page:
    unit, label = (1e4, "ha") if in_metres else (1, "px")
    summary = verdict(confusion, names, f"{amount(confusion.matrix.sum() / unit)} {label} of reference ground")
    for score in scores[1:6]:
        if score.estimate is not None:
            value, low, high = (
                amount((one or 0) / unit) for one in (score.estimate, score.estimate_low, score.estimate_high)
            )
            summary.append(
                f"The true area of {score.class_name} over the whole map is about "
                f"{value} {label}, and between {low} and "
                f"{high} with 95% confidence. That holds only if the areas were drawn at random."
            )
    sections = [
        Section(
            "Scores",
            f"Areas are in {label}. Overall IoU is the mean of the classes'.",
            table=score_table(scores, HEADINGS, unit),
        ),
        classes(confusion, names, confusion.matrix.sum(1)[1:] / unit, f"Reference, {label}"),
        errors,
        confusion_section(confusion.matrix / unit, names, "background", "Hectares" if in_metres else "Pixels"),
    ]
    return Page("Evaluation", [*summary, advice(confusion, names)], sections)


def verdict(confusion: Confusion, names: Sequence[str], ground: str) -> list[str]:
    iou, precision, recall = confusion.iou()[1:], confusion.precision()[1:], confusion.recall()[1:]
    lazy_guess = confusion.matrix.sum(1).max() / max(confusion.matrix.sum(), 1e-9)
    worst_first = [index for index in np.argsort(iou) if confusion.matrix[index + 1].any()][:4]
    return [
        " ".join(
            f"Of the true {names[n]}, {recall[n]:.0%} is found, and {precision[n]:.0%} of what "
            f"is mapped as that is right (IoU {iou[n]:.2f})."
            for n in worst_first
        ),
        f"That rests on {ground}, of which {confusion.accuracy():.1%} has the right class. Giving every pixel the "
        f"commonest class would get {lazy_guess:.1%}. Other seasons, sensors and places usually score lower.",
    ]


def advice(confusion: Confusion, names: Sequence[str]) -> str:
    wrong = confusion.matrix * (1 - np.eye(len(confusion.matrix)))
    if not wrong.any():
        return "What to label next: another place or date, since nothing went wrong here."
    true, mapped = (["background", *names][index] for index in np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"What to label next: {true} that looks like {mapped}, which is the "
        "commonest error. The pictures below show where."
    )


def classes(confusion: Confusion, names: Sequence[str], amounts: Array, counted: str) -> Section:
    panels = {
        "IoU": (confusion.iou()[1:].tolist(), "%.2f"),
        counted: (amounts.tolist(), "%.4g" if amounts.max() < 1e4 else "%d"),
    }
    return charts.bars("Each class", "A weak class with little ground needs more labels first.", names, panels)


def thresholds(tried: Mapping[float, Confusion], chosen: float) -> Section:
    rows = [confusion.summary() for confusion in tried.values()]
    labels = {"precision": "precision", "recall": "recall", "iou": "IoU"}
    series = {label: (np.array(list(tried)), np.array([row[name] for row in rows])) for name, label in labels.items()}
    note = "A higher confidence trades recall for precision."
    return charts.lines("Scores at each threshold", note, series, chosen, xlabel="Confidence", ylim=(0, 1.02))


def _tinted(image: Array, values: Array) -> Array:
    values = np.pad(values, [(0, SQUARE_PX - side) for side in values.shape], constant_values=-1).astype(np.int16)
    values = values.repeat(pictures.SIDE_PX // SQUARE_PX, 0).repeat(pictures.SIDE_PX // SQUARE_PX, 1)
    colours = np.array([(0, 0, 0), *map(class_colour, range(values.max())), (0, 0, 0)])[values]
    weight = np.select([values > 0, values < 0], [0.45, 0.65])[..., None]
    # Nearly grey, or a yellow class would be lost on ripe crops.
    image = 0.25 * image + 0.75 * image.mean(2, keepdims=True)
    return (image * (1 - weight) + colours * weight).astype(np.uint8)
