"""Boxes or points against reference objects."""

from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

import numpy as np
import shapely
from affine import Affine

from ...jobs import FALSE_ALARM, HIT, MISS, Evaluate, LabelError, OptionError, Score
from .. import boxes
from ..boxes import Array, Objects
from ..imagery.ground import reproject_shapes
from ..imagery.scene import Scene
from ..labels import classes
from ..labels.layers import RASTER_FILE
from ..labels.table import Table
from ..monitor import Monitor
from ..reports import objects as report
from ..reports.page import Page
from ..scoring import detections
from ..scoring.detections import COCO_IOUS, Matches
from ..scoring.estimates import ratio_estimate
from . import sides
from .outcome import Outcome


@dataclass(frozen=True)
class _Side:
    """Rows of a layer, with their shapes in the results' CRS and their boxes where lengths are true."""

    table: Table
    objects: Objects
    scenes: Array

    def __getitem__(self, index: Array) -> _Side:
        return _Side(self.table[index], self.objects[index], self.scenes[index])


def compare(job: Evaluate, found: Table, reference: Table, kind: str, monitor: Monitor) -> Outcome:
    crs = found.crs
    reference = replace(reference, shapes=reproject_shapes(reference.shapes, reference.crs, crs))
    sides.check_overlap(found.shapes, reference.shapes)
    table = sides.shared_classes(found.names, reference.names, job.classes, monitor)
    frame, metres = sides.in_metres(crs, reference.shapes, job.pixel_size)
    measured = [reproject_shapes(side.shapes, crs, frame) for side in (found, reference)]
    turn = _upright(measured[0]) if kind == "boxes" else Affine.identity()
    sources, scenes = _scenes(found, reference, monitor)
    results, truth = (
        _Side(side, _objects(side, shapes, turn, lookup), own)
        for side, shapes, lookup, own in zip(
            (found, reference), measured, (table.found, table.reference), scenes, strict=True
        )
    )
    results = results[(results.objects.classes >= 0) & (results.objects.scores >= (job.confidence or -np.inf))]
    totals = np.bincount(results.objects.classes, minlength=len(table.names))
    distance = _distance(job, truth, metres, monitor) if kind == "points" else None

    # A result on an object of unknown class is neither right nor wrong.
    unknown = truth[truth.objects.classes == classes.UNKNOWN].table.shapes
    truth = truth[truth.objects.classes >= 0]
    results, truth = (side[np.argsort(side.scenes, kind="stable")] for side in (results, truth))
    matches = _match(results, truth, job.iou, distance)
    centres = [shapely.centroid(side.table.shapes) for side in (results, truth)]
    counted = (matches.partners >= 0) | ~np.isin(
        np.arange(len(centres[0])), shapely.STRtree(unknown).query(centres[0], "intersects")[0]
    )
    checked = np.ones(len(centres[1]), bool)
    in_plots = None
    if (plots := sides.plots(job, crs)) is not None:
        # Where a result and its object straddle a plot's edge, the object's side decides.
        hit = matches.partners >= 0
        centres[0][hit] = centres[1][matches.partners[hit]]
        located = [shapely.STRtree(plots).query(points, "intersects") for points in centres]
        counted &= np.isin(np.arange(len(counted)), located[0][0])
        checked = np.isin(np.arange(len(checked)), located[1][0])
        in_plots = np.zeros((2, len(table.names), len(plots)))
        for counts, side, (rows, where) in zip(in_plots, (results, truth), located, strict=True):
            np.add.at(counts, (side.objects.classes[rows], where), 1)
    if not checked.any():
        raise LabelError(f"The reference has no objects{' in AREAS' * bool(job.areas)}. Check its filter and its CRS.")
    if not (counted.all() and checked.all()):
        results, truth = results[counted], truth[checked]
        matches = _match(results, truth, job.iou, distance)
    monitor.check()

    pixel = (job.pixel_size or 0) / (metres or 1) if crs else 1
    scores = _scores(matches, table.names, pixel, truth.table.more["difficult"], in_plots, totals)
    shapes, columns = _layer(matches, results, truth, table.names, kind)

    def page() -> Page:
        scene = Scene.open(job.imagery, pixel_size=job.pixel_size) if job.imagery else None
        views = [scene if scene and (not name or scene.answers_to(name)) else None for name in sources]
        evidence = report.Evidence(
            matches, table.names, -np.inf, metres, sources, views, results.table.shapes, truth.table.shapes, crs
        )
        return report.evaluation(evidence, scores, job.iou, distance and distance * (metres or 1))

    return Outcome(kind, scores, matches.confusion(len(table.names), -np.inf), shapes, columns, crs, page)


def _objects(table: Table, shapes: Array, turn: Affine, lookup: sides.Lookup) -> Objects:
    bounds = shapely.bounds(
        shapes if turn.is_identity else shapely.transform(shapes, lambda points: boxes.apply(turn, points))
    )
    indexes = np.array([lookup[name] for name in table.names], int)
    return Objects(bounds, np.where(np.isfinite(bounds).all(1), indexes, classes.UNWANTED), table.more["score"])


def _upright(shapes: Array) -> Affine:
    """Boxes that were upright in another CRS all lean one way, and boxes round them would be too large."""
    rings = shapely.get_coordinates(shapes[shapely.get_num_coordinates(shapes) == 5][:1000]).reshape(-1, 5, 2)
    if not len(rings):
        return Affine.identity()
    angles = (np.degrees(np.arctan2(*(rings[:, 1] - rings[:, 0]).T[::-1])) + 45) % 90 - 45
    lean = float(np.median(angles))
    return (
        Affine.rotation(-lean) if abs(lean) > 1e-3 and np.mean(np.abs(angles - lean) < 2) > 0.9 else Affine.identity()
    )


def _scenes(found: Table, reference: Table, monitor: Monitor) -> tuple[list[str], list[Array]]:
    """Objects match only on the same raster, where both sides say which that is."""

    def key(source: str | None) -> str:
        return RASTER_FILE.sub("", PureWindowsPath(source or "").name).casefold()

    keys = [{source: key(source) for source in set(side.sources)} for side in (found, reference)]
    first, second = ({*side.values()} for side in keys)
    if "" in first | second or first.isdisjoint(second):
        return [""], [np.zeros(len(side), int) for side in (found, reference)]
    if absent := sorted(second - first):
        monitor.warn(
            f"The results have nothing on {len(absent)} of the reference's rasters ({', '.join(absent[:5])}), so every "
            "object there is a miss. If those weren't searched, filter the reference by its source field."
        )
    names = sorted(first | second)
    numbers = {name: number for number, name in enumerate(names)}
    return names, [
        np.array([numbers[own[one]] for one in side.sources], int)
        for side, own in zip((found, reference), keys, strict=True)
    ]


def _match(results: _Side, truth: _Side, iou: float, distance: float | None) -> Matches:
    """Both sides are in order of scene, so their rows are those of the result."""
    count = max(results.scenes.max(initial=0), truth.scenes.max(initial=0)) + 1
    rows = [
        np.split(np.arange(len(side.scenes)), np.searchsorted(side.scenes, np.arange(1, count)))
        for side in (results, truth)
    ]
    return Matches.of(((results.objects[i], truth.objects[j]) for i, j in zip(*rows, strict=True)), iou, distance)


def _distance(job: Evaluate, truth: _Side, metres: float | None, monitor: Monitor) -> float:
    """In the units of the boxes."""
    if job.distance:
        return job.distance / (metres or 1)
    points = shapely.points(boxes.centres(truth.objects.boxes))
    gaps = np.concatenate([boxes.gaps(points[truth.scenes == scene]) for scene in np.unique(truth.scenes)])
    sizes = np.sqrt(boxes.sides(truth.objects.boxes).prod(1))
    distance = float(np.median(sizes if sizes.any() else gaps)) / 2
    if not np.isfinite(distance):
        raise OptionError("Set DISTANCE: how far from an object a point may lie and still be a hit.")
    basis = "size" if sizes.any() else "distance to the next"
    monitor.log(
        f"Points match within {distance * (metres or 1):.3g} {'m' if metres else 'px'}, half "
        f"a typical object's {basis}. DISTANCE sets that."
    )
    return distance


def _scores(
    matches: Matches, names: list[str], pixel: float, difficult: Array, in_plots: Array | None, totals: Array
) -> list[Score]:
    precisions = {"ap50": matches.precisions(0.5)}
    if not matches.by_distance:
        each = [matches.precisions(iou) for iou in COCO_IOUS]
        precisions["ap50_95"] = {index: float(np.mean([one[index] for one in each])) for index in each[0]}
        precisions["ap_voc07"] = matches.voc07_precisions(pixel, difficult)
    scores = []
    for index, name in [(None, None), *enumerate(names)]:
        mine, theirs = ((side.classes == index) | (index is None) for side in (matches.found, matches.reference))
        values = {key: detections.mean(one) if index is None else one.get(index) for key, one in precisions.items()}
        score = Score.of(name, int(theirs.sum()), int(mine.sum()), int((matches.partners[mine] >= 0).sum()), **values)
        chosen = slice(None) if index is None else [index]
        found, true = (None, None) if in_plots is None else in_plots[:, chosen].sum(1)
        if found is not None and true is not None and (estimate := ratio_estimate(found, true, totals[chosen].sum())):
            score = replace(score, estimate=estimate.value, estimate_low=estimate.low, estimate_high=estimate.high)
        scores.append(score)
    return scores


def _layer(
    matches: Matches, results: _Side, truth: _Side, names: list[str], kind: str
) -> tuple[Array, dict[str, Array]]:
    missed = truth[matches.missed(-np.inf)]
    shapes = np.concatenate([results.table.shapes, missed.table.shapes])
    columns = {
        "outcome": np.append(np.where(matches.partners >= 0, HIT, FALSE_ALARM), [MISS] * len(missed.scenes)),
        "class": np.array(names, object)[np.append(results.objects.classes, missed.objects.classes)],
        "score": np.append(results.objects.scores, [np.nan] * len(missed.scenes)),
        "source": np.append(results.table.sources, missed.table.sources),
    }
    return shapely.centroid(shapes) if kind == "points" else shapes, columns
