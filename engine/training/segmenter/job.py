"""The train-segmenter job: labelled imagery in, a model file out."""

import numpy as np

from ....jobs import Trained, TrainSegmenter
from ....models.card import WHOLE, Card, Class
from ....models.catalogue import ARCHITECTURES
from ...boxes import Array
from ...imagery import series, units
from ...imagery.series import Series
from ...labels import masks
from ...monitor import Monitor
from .. import fitting
from ..augment import Augmentation
from ..scale import Scale
from ..split import split
from .patches import MaskSource
from .validation import MaskValidation

#: Objects larger than this many pixels are learned at a coarser resolution, and so are labels with larger pixels.
OBJECT_PX, LABEL_PX = 48, 4
#: Fields have detail at any size, so coarser imagery than this is never reduced, turned or stretched.
SATELLITE_M = 4


def run(job: TrainSegmenter, monitor: Monitor) -> Trained:
    start = fitting.begin(job, "segment", [*job.inputs, *job.label_rasters], monitor)
    rng = np.random.default_rng(job.seed)
    trained = fitting.fit(job, _prepare(job, start, rng, monitor), start, rng, monitor)
    if scores := trained.scores:
        monitor.log(
            f"On {scores['pixels']:,.0f} held-out pixels: IoU {scores['iou']:.3f}, accuracy {scores['accuracy']:.3f}, "
            f"precision {scores['precision']:.3f} and recall {scores['recall']:.3f} at {trained.threshold:g}."
        )
    return trained


def _prepare(job: TrainSegmenter, start: Card | None, rng: np.random.Generator, monitor: Monitor) -> fitting.Task:
    stacked = bool(start.dates) if start else job.dates == "stacked"
    labels = masks.load(job, start.roles if start else None, stacked, monitor)
    items, dates = labels.items, labels.items[0].dates
    if start and stacked:
        series.check_dates(dates, start.dates)
    scale = Scale.choose(
        items, job.resolution, start, lambda sides: _ideal_shrink(np.sqrt(sides.prod(1)), labels), monitor
    )
    scenes = [scene for item in items for scene in item.dates]
    bands, eight_bit = (start.bands, start.eight_bit) if start else units.describe(scenes)
    roles = [band.role for band in bands]
    coarse = (scale.resolution or 0) / scale.shrink > SATELLITE_M
    augmentation = Augmentation(96 if coarse else 128, not coarse, coarse and not eight_bit, len(dates))
    ndvi = " and NDVI" * ({"red", "nir"} <= set(roles))
    monitor.log(f"Working at {scale} on {', '.join(roles)}{ndvi}. Crops are {augmentation.crop_px} px.")
    parts = split(items, len(labels.names), rng)
    monitor.log(f"Validating on {parts.description}.")
    origin = fitting.provenance(job, start, labels.credit)
    card = Card(
        task="segment",
        classes=tuple(map(Class, labels.names)),
        bands=bands,
        eight_bit=eight_bit,
        resolution=scale.resolution,
        shrink=scale.shrink,
        levels=(WHOLE,),
        threshold=0.5 if labels.backgrounds else 0,
        dates=tuple(scene.date or "" for scene in dates) if stacked else (),
        backgrounds=min(labels.backgrounds, 1) if ARCHITECTURES[origin["architecture"]].plain else labels.backgrounds,
        outlines=labels.outlines and not ARCHITECTURES[origin["architecture"]].plain,
        **origin,
    )
    sources = [
        MaskSource(
            item, grid, Series.of(item.dates, card, monitor), held_out, len(card.classes), card.outlines, job.despeckle
        )
        for item, grid, held_out in zip(items, scale.grids, parts.held_out, strict=True)
    ]
    return fitting.Task(card, sources, augmentation, MaskValidation)


def _ideal_shrink(sizes: Array, labels: masks.Masks) -> float:
    first = labels.items[0]
    pixel = first.scene.pixel_size
    if isinstance(first.labels, masks.Coded):
        label_pixel = first.labels.rasters[0].source.pixel_size
        return max(1, label_pixel / pixel / LABEL_PX) if pixel and label_pixel else 1
    if (pixel or 0) > SATELLITE_M or not sizes.any():
        return 1
    return float(np.clip(np.percentile(sizes[sizes > 0], 25) / OBJECT_PX, 1, SATELLITE_M / pixel if pixel else None))
