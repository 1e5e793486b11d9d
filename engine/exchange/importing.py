"""The import-labels job: a data set in, one layer out."""

from collections import Counter
from pathlib import Path

import numpy as np
import shapely

from ...jobs import LABEL_FIELDS, Imported, ImportLabels, LabelError, Raster
from .. import outputs, tables
from ..imagery.ground import parse_crs, reproject_shapes
from ..imagery.scene import Scene
from ..labels import classes, datasets
from ..monitor import Monitor


def run(job: ImportLabels, monitor: Monitor) -> Imported:
    tables.driver(Path(job.output))
    outputs.check([job.output], job.overwrite, [job.dataset])
    samples = datasets.read(job.dataset, job.class_field, monitor, need_images=False)
    found = []
    for sample in monitor.track(samples, len(samples), "Reading the labels"):
        scene = None if sample.missing else Scene.open(Raster(str(sample.image)))
        found.append((sample, datasets.table(sample, scene, job.boxes_only)))
    found = [(sample, table) for sample, table in found if len(table)]
    if not found:
        raise LabelError(f"{Path(job.dataset).name} has images but no labels.")
    placed = [table.crs for _, table in found if table.crs]
    if len(placed) < len(found) and (placed or job.crs):
        bare = next(sample.image.name for sample, table in found if not table.crs)
        raise LabelError(f"{bare} has no georeference, so its labels can't be put in a CRS. Import such images apart.")
    crs = parse_crs(job.crs) if job.crs else next(iter(placed), None)

    shapes = np.concatenate([reproject_shapes(table.shapes, table.crs, crs) for _, table in found])
    spellings = [name for _, table in found for name in table.names]
    names, lookup = classes.index(Counter(spellings), job.classes, monitor, samples[0].class_order)
    indexes = np.array([lookup[name] for name in spellings])
    if twice := [name for name, count in Counter(sample.image.name for sample, _ in found).items() if count > 1]:
        monitor.warn(f"Several images are named {twice[0]}, so the source field can't tell them apart.")
    lengths = [len(table) for _, table in found]
    columns = {
        "class": np.array([*names, None, None], object)[indexes],
        "source": np.repeat([sample.image.name for sample, _ in found], lengths),
        "split": np.repeat(np.array([sample.split for sample, _ in found], object), lengths),
        **{name: np.concatenate([table.more[name] for _, table in found]) for name in ("difficult", "score")},
    }
    kept = (indexes != classes.UNWANTED) & ~shapely.is_missing(shapes)
    with outputs.whole(Path(job.output)) as path:
        tables.write_features(
            path, shapes[kept], {name: column[kept] for name, column in columns.items()}, LABEL_FIELDS, crs
        )
    monitor.log(f"Imported {kept.sum()} labels of {len(found)} images.")
    return Imported(job.output, int(kept.sum()), tuple(names))
