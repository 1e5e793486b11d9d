"""Boxes or points against reference objects."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from affine import Affine

from ...jobs import FALSE_ALARM, HIT, MISS, Evaluate, LabelError, OptionError, Score
from .. import boxes, rotated
from ..boxes import Array, Objects
from ..imagery.ground import reproject_shapes
from ..imagery.scene import Scene
from ..labels import classes
from ..labels.repair import DUPLICATE_IOU
from ..labels.table import Table
from ..monitor import Monitor
from ..reports import objects as report
from ..reports.page import Page
from ..scoring import detections
from ..scoring.detections import COCO_IOUS, Matches
from ..scoring.estimates import with_estimates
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
    crs, least = found.crs, job.confidence or -np.inf
    reference = replace(reference, shapes=reproject_shapes(reference.shapes, reference.crs, crs))
    sides.check_overlap(found.shapes, reference.shapes)
    table = sides.shared_classes(found.names, reference.names, job.classes, monitor)
    sources, scenes = sides.scenes(found, reference, monitor)
    frame, metres = sides.in_metres(crs, reference.shapes, job.pixel_size)
    measured = [reproject_shapes(side.shapes, crs, frame) for side in (found, reference)]
    if kind == "boxes" and (turn := _upright(measured[0])):
        measured = [boxes.moved(turn, shapes) for shapes in measured]
    results, truth = map(
        _side, (found, reference), measured, (table.found, table.reference), scenes, [kind] * 2, strict=True
    )
    results, truth = results[results.objects.classes >= 0], _without_duplicates(truth, job.merge_duplicates, monitor)
    totals = np.bincount(results.objects.classes[results.objects.scores >= least], minlength=len(table.names))
    distance = _distance(job, truth, metres, monitor) if kind == "points" else None

    results, truth, matches, in_plots = _counted(job, results, truth, distance, len(table.names))
    monitor.check()
    pixel = (job.pixel_size or 0) / (metres or 1) if crs else 1
    scores = _scores(matches, least, table.names, pixel, truth.table.more["difficult"])
    if in_plots is not None:
        scores = with_estimates(scores, in_plots, totals)

    def page() -> Page:
        scene = Scene.open(job.imagery, pixel_size=job.pixel_size) if job.imagery else None
        views = [scene if scene and (not name or scene.answers_to(name)) else None for name in sources]
        shapes = results.table.shapes, truth.table.shapes
        evidence = report.Evidence(matches, table.names, least, metres, sources, views, *shapes, crs)
        return report.evaluation(evidence, scores, job.iou, distance and distance * (metres or 1))

    shapes, columns = _layer(matches, least, results, truth, table.names, kind)
    return Outcome(kind, scores, matches.confusion(len(table.names), least), shapes, columns, crs, page)


def _counted(
    job: Evaluate, results: _Side, truth: _Side, distance: float | None, class_count: int
) -> tuple[_Side, _Side, Matches, Array | None]:
    """What counts of each side, their matches, and with AREAS their numbers (side, class, plot)."""
    unknown, truth = truth[truth.objects.classes == classes.UNKNOWN], truth[truth.objects.classes >= 0]
    matches = _match(results, truth, job.iou, distance)
    hit, centres = matches.partners >= 0, [shapely.centroid(side.table.shapes) for side in (results, truth)]
    # A result on an object of unknown class is neither right nor wrong.
    rows, covering = shapely.STRtree(unknown.table.shapes).query(centres[0], "intersects")
    counted = hit | ~np.isin(np.arange(len(hit)), rows[results.scenes[rows] == unknown.scenes[covering]])
    checked, in_plots = np.ones(len(truth.scenes), bool), None
    if (plots := sides.plots(job, results.table.crs)) is not None:
        # Where a result and its object straddle a plot's edge, the object's side decides.
        centres[0][hit] = centres[1][matches.partners[hit]]
        in_plots = np.zeros((2, class_count, len(plots)))
        for counts, side, points, kept in zip(in_plots, (results, truth), centres, (counted, checked), strict=True):
            rows, where = shapely.STRtree(plots).query(points, "intersects")
            kept &= np.isin(np.arange(len(kept)), rows)
            sure = (side.objects.scores[rows] >= (job.confidence or -np.inf)) | (side is truth)
            np.add.at(counts, (side.objects.classes[rows], where), sure)
    if not checked.any():
        raise LabelError(f"The reference has no objects{' in AREAS' * bool(job.areas)}. Check its filter and its CRS.")
    if not (counted.all() and checked.all()):
        results, truth = results[counted], truth[checked]
        matches = _match(results, truth, job.iou, distance)
    return results, truth, matches, in_plots


def _without_duplicates(truth: _Side, merge: bool, monitor: Monitor) -> _Side:
    if several := np.count_nonzero(shapely.get_num_geometries(truth.table.shapes) > 1):
        monitor.warn(f"{several} reference features have several parts, and each feature counts as one object.")
    i, j, overlap = _match(truth, truth, 1, None).pairs
    same = (i < j) & (overlap > DUPLICATE_IOU) & (truth.objects.classes[i] == truth.objects.classes[j])
    single = boxes.survivors(len(truth.scenes), i[same], j[same])
    if count := np.count_nonzero(~single):
        outcome = "They count once." if merge else "Each will be a miss, unless MERGE_DUPLICATES is set."
        monitor.warn(f"{count} reference objects seem to be drawn twice. {outcome}")
    return truth[single] if merge else truth


def _side(table: Table, shapes: Array, lookup: sides.Lookup, scenes: Array, kind: str) -> _Side:
    """In order of scene. `shapes` are the table's where lengths are true."""
    bounds = shapely.bounds(shapes)
    indexes = np.array([lookup[name] for name in table.names], int)
    objects = Objects(bounds, np.where(np.isfinite(bounds).all(1), indexes, classes.UNWANTED), table.more["score"])
    if kind == "oriented":
        objects = objects.with_shapes(shapely.oriented_envelope(shapes))
    return _Side(table, objects, scenes)[np.argsort(scenes, kind="stable")]


def _upright(shapes: Array) -> Affine | None:
    """Boxes that were upright in another CRS all lean one way, and boxes round them would be too large."""
    leans = rotated.leans(shapes[:5000])
    lean = float(np.median(leans)) if len(leans) else 0
    return Affine.rotation(-lean) if abs(lean) > 1e-3 and np.mean(np.abs(leans - lean) < 2) > 0.9 else None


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


def _scores(matches: Matches, least: float, names: list[str], pixel: float, difficult: Array) -> list[Score]:
    precisions = {"ap50": matches.precisions(0.5)}
    if not matches.by_distance:
        each = [matches.precisions(iou) for iou in COCO_IOUS]
        precisions["ap50_95"] = {index: float(np.mean([one[index] for one in each])) for index in each[0]}
        precisions["ap_voc07"] = matches.voc07_precisions(pixel, difficult)
    scores = []
    for index, name in [(None, None), *enumerate(names)]:
        mine, theirs = ((side.classes == index) | (index is None) for side in (matches.found, matches.reference))
        values = {key: detections.mean(one) if index is None else one.get(index) for key, one in precisions.items()}
        mine &= matches.found.scores >= least
        scores.append(
            Score.of(name, int(theirs.sum()), int(mine.sum()), int((matches.partners[mine] >= 0).sum()), **values)
        )
    return scores


def _layer(
    matches: Matches, least: float, results: _Side, truth: _Side, names: list[str], kind: str
) -> tuple[Array, dict[str, Array]]:
    sure = matches.found.scores >= least
    results, missed = results[sure], truth[matches.missed(least)]
    shapes = np.concatenate([results.table.shapes, missed.table.shapes])
    columns = {
        "outcome": np.append(np.where(matches.partners[sure] >= 0, HIT, FALSE_ALARM), [MISS] * len(missed.scenes)),
        "class": np.array(names, object)[np.append(results.objects.classes, missed.objects.classes)],
        "score": np.append(results.objects.scores, [np.nan] * len(missed.scenes)),
        "source": np.append(results.table.sources, missed.table.sources),
    }
    return shapely.centroid(shapes) if kind == "points" else shapes, columns
