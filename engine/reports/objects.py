"""Reports on boxes and points."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS

from ...jobs import Score
from .. import boxes
from ..boxes import Array
from ..imagery.ground import reproject_shapes
from ..imagery.scene import Scene
from ..scoring.detections import Matches
from . import charts, pictures
from .page import Page, Section, amount, confusion_section, score_table, share_range

HEADINGS = {
    "reference": "Reference",
    "found": "Results",
    "hits": "Hits",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "ap50": "AP50",
    "ap50_95": "AP50:95",
    "ap_voc07": "AP, VOC07",
    "estimate": "True total",
    "estimate_low": "at least",
    "estimate_high": "at most",
}
ENOUGH = 30


@dataclass(frozen=True)
class Evidence:
    matches: Matches
    names: Sequence[str]
    threshold: float
    #: In a unit of the matches' boxes, where that is known.
    metres: float | None
    #: The name and the imagery of each of the matches' scenes.
    sources: Sequence[str]
    scenes: Sequence[Scene | None]
    #: What to draw for each result and each reference object. With no `crs` they are in their scene's map units.
    found_shapes: Array
    reference_shapes: Array
    crs: CRS | None = None


def evaluation(evidence: Evidence, scores: Sequence[Score], iou: float, distance: float | None) -> Page:
    rule = (
        f"within {distance:.3g} {'m' if evidence.metres else 'px'} of"
        if distance
        else f"with an IoU of {iou:g} or more to"
    )
    summary = [*verdict(evidence, "reference objects"), f"A hit is a result {rule} a reference object of its class."]
    if (whole := scores[0]).estimate is not None:
        summary.insert(
            1,
            f"The true count over the whole result is about {whole.estimate:,.0f}, "
            f"and between {whole.estimate_low:,.0f} "
            f"and {whole.estimate_high:,.0f} with 95% confidence. That holds only if the areas were drawn at random.",
        )
    reference = evidence.matches.reference
    counts = np.bincount(reference.classes, minlength=len(evidence.names))
    per_image = np.bincount(evidence.matches.reference_scenes, minlength=len(evidence.sources))
    sections = [
        Section("Scores", "Overall AP is the mean of the classes'.", table=score_table(scores, HEADINGS)),
        *performance(evidence, counts, "Reference objects"),
        *inventory(boxes.sides(reference.boxes) * (evidence.metres or 1), bool(evidence.metres), per_image),
        *errors(evidence),
    ]
    return Page("Evaluation", [*summary, advice(evidence, counts)], sections)


def verdict(evidence: Evidence, what: str) -> list[str]:
    matches = evidence.matches
    kept = matches.partners[matches.found.scores >= evidence.threshold]
    hits, count = int((kept >= 0).sum()), len(matches.reference)
    sentences = [
        f"Of {count:,} {what}, {hits:,} were found ({hits / max(count, 1):.0%}) and {count - hits:,} were missed. "
        f"Of {len(kept):,} results, {len(kept) - hits:,} were false alarms "
        f"({1 - hits / len(kept) if len(kept) else 0:.0%})."
    ]
    little = " That is little evidence." * (count < ENOUGH)
    sentences.append(
        f"On more ground like this, expect a recall of {share_range(hits, count)} and a precision of "
        f"{share_range(hits, len(kept))}.{little} Other seasons, sensors and places usually score lower."
    )
    return sentences


def advice(evidence: Evidence, counts: Array) -> str:
    matches, names = evidence.matches, evidence.names
    missed = matches.missed(evidence.threshold)
    alarms = np.count_nonzero((matches.partners < 0) & (matches.found.scores >= evidence.threshold))
    steps = []
    if thin := [name for name, count in zip(names, counts, strict=True) if count < ENOUGH]:
        steps.append(f"more of {', '.join(thin[:5])}, up to at least {ENOUGH} each")
    if missed.any() and missed.sum() >= alarms / 2:
        worst = names[int(np.bincount(matches.reference.classes[missed]).argmax())]
        steps.append(f"objects like the misses pictured below{f', {worst} most of all' * (len(names) > 1)}")
    if alarms and alarms >= missed.sum() / 2:
        steps.append(
            "ground like the false alarms below, as fully labelled areas, after checking that none is a real object"
        )
    return f"What to label next: {'; and '.join(steps) or 'another place or date, since nothing went wrong here'}."


def performance(evidence: Evidence, counts: Array, counted: str) -> list[Section]:
    matches, names = evidence.matches, evidence.names
    precisions = matches.precisions()
    curves = {names[index]: _at_hits(*matches.curve(index)) for index in sorted(precisions, key=precisions.__getitem__)}
    thresholds = np.linspace(
        min(matches.found.scores.min(initial=1), 0.95), max(matches.found.scores.max(initial=0), 1), 96
    )
    above = [np.sort(matches.found.scores[rows]) for rows in (matches.partners >= 0, matches.partners < 0)]
    hits, alarms = (len(scores) - np.searchsorted(scores, thresholds) for scores in above)
    tallies = {
        "hits": (thresholds, hits),
        "false alarms": (thresholds, alarms),
        "misses": (thresholds, len(matches.reference) - hits),
    }
    mark = evidence.threshold if np.isfinite(evidence.threshold) else None
    panels = {
        "AP": ([precisions.get(index, 0) for index in range(len(names))], "%.2f"),
        counted: (counts.tolist(), "%d"),
    }
    return [
        charts.lines(
            "Precision against recall",
            "Nearer the top right is better.",
            curves,
            xlabel="Recall",
            ylabel="Precision",
            xlim=(0, 1.02),
            ylim=(0, 1.02),
        ),
        charts.lines(
            "Detections at each threshold",
            "A higher confidence trades false alarms for misses.",
            tallies,
            mark,
            xlabel="Confidence",
            ylabel="Objects",
            ylim=(0, 1.5 * max(len(matches.reference), 1)),
        ),
        charts.bars("Each class", "A weak class with few objects needs more labels first.", names, panels),
    ]


def _at_hits(recall: Array, precision: Array) -> tuple[Array, Array]:
    rising = np.diff(recall, prepend=0) > 0
    return recall[rising], precision[rising]


def inventory(sides: Array, in_metres: bool, per_image: Array) -> list[Section]:
    """`sides` (N, 2) are those of the objects."""
    sections = []
    if len(per_image) > 1:
        note = f"{np.count_nonzero(per_image == 0)} of the {len(per_image)} images have none."
        sections.append(
            charts.histogram("Objects in each image", note, {"images": per_image}, xlabel="Objects", ylabel="Images")
        )
    if sides.any():
        unit, lengths = "m" if in_metres else "px", sides.max(1)
        note = (
            f"From {amount(lengths.min())} to {amount(lengths.max())} {unit} long, with a "
            f"median of {amount(float(np.median(lengths)))}."
        )
        sizes = {"length": lengths, "width": sides.min(1)}
        sections.append(
            charts.histogram("Sizes", note, sizes, xlabel="Metres" if in_metres else "Pixels", ylabel="Objects")
        )
    return sections


def errors(evidence: Evidence) -> list[Section]:
    """The surest false alarms and the misses in turn, and then hits if there is room."""
    matches, threshold = evidence.matches, evidence.threshold
    order = np.argsort(-matches.found.scores, kind="stable")
    order = order[matches.found.scores[order] >= threshold]
    alarms = [("False alarm", row) for row in order[matches.partners[order] < 0][: pictures.COUNT]]
    # An object that no score at all would find is the worse miss.
    missed = np.flatnonzero(matches.missed(threshold))
    missed = missed[np.argsort(~matches.missed(-np.inf)[missed], kind="stable")]
    misses = [("Miss", row) for row in missed[:: len(missed) // pictures.COUNT + 1]]
    hits = [("Hit", row) for row in order[matches.partners[order] >= 0][::-1][: pictures.COUNT]]
    cases = [*(case for pair in zip_longest(alarms, misses) for case in pair if case), *hits][: pictures.COUNT]
    note = (
        "The truth in white on the left. On the right, hits in blue and false alarms in orange. The worst come first."
    )
    return [
        Section("Errors", note, pictures=[_picture(evidence, *case) for case in cases]),
        confusion_section(matches.confusion(len(evidence.names), threshold), evidence.names, "nothing", "Objects"),
    ]


def _picture(evidence: Evidence, what: str, row: int) -> tuple[str, str]:
    matches = evidence.matches
    if what == "Miss":
        number, shape = matches.reference_scenes[row], evidence.reference_shapes[row]
        caption = f"Miss: {evidence.names[matches.reference.classes[row]]}"
    else:
        number, shape = matches.found_scenes[row], evidence.found_shapes[row]
        caption = f"{what}: {evidence.names[matches.found.classes[row]]}, score {matches.found.scores[row]:.2f}"
    scene = evidence.scenes[number]
    mine = (matches.found_scenes == number) & (matches.found.scores >= evidence.threshold)
    groups = (
        evidence.reference_shapes[matches.reference_scenes == number],
        *(evidence.found_shapes[mine & (hit == (matches.partners >= 0))] for hit in (True, False)),
    )
    spacing = np.sort(shapely.distance(shape.centroid, np.concatenate(groups)))[:12].max()
    reach = (
        1.5 * shape.length / 4
        or min(spacing, 64 * scene.placement.pixel_units[0] if scene and evidence.crs in (None, scene.crs) else np.inf)
        or 1
    )
    frame = shape.centroid.buffer(max(reach, *np.diff(np.reshape(shape.bounds, (2, 2)), axis=0)[0]), 1).envelope
    target = scene.crs if scene else evidence.crs
    truth, hits, alarms = (
        reproject_shapes(group[shapely.intersects(group, frame)], evidence.crs, target) for group in groups
    )
    west, south, east, north = reproject_shapes(frame, evidence.crs, target).bounds
    to_map = Affine((east - west) / pictures.SIDE_PX, 0, west, 0, (south - north) / pictures.SIDE_PX, north)
    image = pictures.backdrop(scene, to_map)
    left = pictures.outlined(image, to_map, [(truth, pictures.TRUTH)])
    right = pictures.outlined(image, to_map, [(hits, pictures.RIGHT), (alarms, pictures.WRONG)])
    source = evidence.sources[number]
    return pictures.side_by_side(left, right), caption + (
        f", on {source}" if source and len(evidence.sources) > 1 else ""
    )
