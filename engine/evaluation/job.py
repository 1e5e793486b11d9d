"""The evaluate job: results and a reference in; scores, matches and a report out."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import shapely

from ...jobs import (
    MATCH_FIELDS,
    SCORE_FIELDS,
    SCORE_NAMES,
    Evaluate,
    Evaluated,
    LabelError,
    OptionError,
    Raster,
    Vector,
)
from .. import outputs, rotated, tables
from ..imagery.ground import parse_crs, reproject_shapes
from ..labels.codes import Codes
from ..labels.table import Table
from ..monitor import Monitor
from ..scoring.estimates import MIN_PLOTS
from . import masks, objects, sides


def run(job: Evaluate, monitor: Monitor) -> Evaluated:
    given = job.input, job.input_raster, job.reference, job.reference_raster, job.areas, job.imagery
    for table in filter(None, (job.output, job.output_scores)):
        tables.driver(Path(table))
    outputs.check([job.output, job.output_scores, job.report], job.overwrite, [one.path for one in given if one])
    monitor.progress(0, "Reading the layers")
    found = _side(job.input, job.input_raster, "INPUT", job.class_field, monitor)
    reference = _side(job.reference, job.reference_raster, "REFERENCE", job.reference_field, monitor)
    if isinstance(reference, Table) and not len(reference):
        raise LabelError("REFERENCE has no features. Draw some, or check its filter and selection.")
    if job.confidence and not (isinstance(found, Table) and found.more["scored"].all()):
        raise OptionError(f"CONFIDENCE needs results with a field named {' or '.join(SCORE_NAMES)}.")
    kind = _kind(found, reference, job.compare)
    monitor.log(f"Comparing as {kind}. COMPARE sets that.")
    if isinstance(found, Table) and isinstance(reference, Table) and kind != "masks":
        outcome = objects.compare(job, found, reference, kind, monitor)
    else:
        outcome = masks.compare(job, found, reference, monitor)

    for score in outcome.scores[: 21 if len(outcome.scores) > 2 else 1]:
        monitor.log(str(score))
    if job.areas and outcome.scores[0].estimate is None:
        monitor.log(f"The true total is estimated only from {MIN_PLOTS} or more AREAS with results in them.")
    page = outcome.page().html() if job.report else ""
    monitor.check()
    if job.output:
        crs = parse_crs(job.crs) if job.crs and outcome.crs else outcome.crs
        with outputs.whole(Path(job.output)) as target:
            tables.write_features(
                target, reproject_shapes(outcome.shapes, outcome.crs, crs), outcome.columns, MATCH_FIELDS, crs
            )
    if job.output_scores:
        tables.write_rows(Path(job.output_scores), list(map(astuple, outcome.scores)), SCORE_FIELDS)
    if job.report:
        outputs.write_text(Path(job.report), page)
    monitor.progress(1, "Scored", 0)
    return Evaluated(
        job.output or None, job.report, kind, tuple(outcome.scores), tuple(map(tuple, outcome.confusion.tolist()))
    )


def _side(
    vector: Vector | None, raster: Raster | None, what: str, field: str | None, monitor: Monitor
) -> Table | Codes:
    return sides.read(vector, what, field, monitor) if vector else Codes.open(raster or Raster(""), False)


def _kind(found: Table | Codes, reference: Table | Codes, wanted: str) -> str:
    if isinstance(found, Codes) or isinstance(reference, Codes):
        return "masks"
    if any((shapely.get_dimensions(side.shapes) == 0).any() for side in (found, reference)) and wanted != "masks":
        return "points"
    if wanted != "auto":
        return wanted
    table = found if len(found) else reference
    shapes = table.shapes[:: len(table) // 5000 + 1]
    shapes = reproject_shapes(shapes, table.crs, sides.in_metres(table.crs, shapes, None)[0])
    rectangular = shapely.area(shapes) > 0.97 * shapely.area(shapely.oriented_envelope(shapes))
    if np.mean(rectangular) <= 0.95 or found.more["mapped"].any():
        return "masks"
    leans = rotated.leans(shapes)
    # Boxes that were upright in another CRS all lean one way.
    varied = len(leans) and np.mean(np.abs(leans - np.median(leans)) < 2) <= 0.9
    return "oriented" if varied or found.more["oriented"].any() else "boxes"
