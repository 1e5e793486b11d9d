"""Labels for a segmenter: a class for each pixel, from polygons or from rasters of codes."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask, rasterize

from ...jobs import LabelError, TrainSegmenter
from .. import boxes
from ..boxes import Array
from ..imagery import series
from ..imagery.grid import Grid
from ..imagery.scene import Scene
from ..monitor import Monitor
from . import classes, cropland, datasets, habits
from .classes import UNKNOWN, UNWANTED
from .codes import Codes
from .formats.sample import Sample
from .labelled import Labelled, looked_at, open_scenes, read_areas, read_dataset, read_drawn, usable

CENSUS_PIXELS = 2**22
#: The commonest codes among those left out are learned apart, which teaches more than one lump of background.
MAX_BACKGROUNDS, MIN_BACKGROUND_SHARE = 10, 0.005
POINTS_A_CLASS = 150
#: With fewer polygons than this in some class, validation has to cut through them.
MIN_POLYGONS = 6


@dataclass(frozen=True)
class Polygons:
    """Shapes in the order that they are painted, each with its network output or -1."""

    shapes: Array
    outputs: Array
    #: The shapes that are objects, whose outlines are learned.
    objects: Array

    def paint(self, scene: Scene, to_map: Affine, shape: tuple[int, int], exact: bool = True) -> Array:
        near = shapely.intersects(self.shapes, boxes.outline(to_map, shape))
        pairs = list(zip(self.shapes[near], self.outputs[near].tolist(), strict=True))
        return rasterize(pairs, shape, UNKNOWN, transform=to_map, dtype="int16")


@dataclass(frozen=True)
class Coded:
    rasters: Sequence[Codes]
    #: The network output of each code that was counted. One too rare for that is unknown.
    outputs: Mapping[float, int]
    area: shapely.Geometry

    def paint(self, scene: Scene, to_map: Affine, shape: tuple[int, int], exact: bool = True) -> Array:
        found, places = np.unique_inverse(np.nan_to_num(self.codes(scene, to_map, shape, exact), nan=np.inf))
        table = [self.outputs.get(code, UNKNOWN) for code in found.tolist()]
        return np.array(table, np.int16)[places]

    def codes(self, scene: Scene, to_map: Affine, shape: tuple[int, int], exact: bool) -> Array:
        codes = np.full(shape, np.nan)
        for raster in reversed(self.rasters):
            more = raster.read(scene.crs, to_map, shape, exact)
            np.copyto(codes, more, where=~np.isnan(more))
        codes[geometry_mask([self.area], shape, to_map)] = np.nan
        return codes


@dataclass(frozen=True)
class Painted(Labelled):
    """`shapes` and `classes` serve only to balance the split: they are the polygons, or dots on each class."""

    #: `paint` gives each pixel's network output: a class, then a kind of background, or -1 where unknown.
    labels: Polygons | Coded
    #: The scenes that are seen at once.
    dates: tuple[Scene, ...]


@dataclass(frozen=True)
class Masks:
    items: list[Painted]
    names: list[str]
    backgrounds: int
    #: Whether the labels are the true outlines of objects, rather than patches within them.
    outlines: bool
    credit: str | None = None


def load(job: TrainSegmenter, roles: Sequence[str] | None, stacked: bool, monitor: Monitor) -> Masks:
    samples = read_dataset(job, monitor)
    coded = job.label_rasters or job.download_cdl or any(sample.mask for sample in samples)
    masks = (_coded if coded else _drawn)(job, samples, roles, stacked, monitor)
    items = [_with_dots(item, len(masks.names)) for item in usable(masks.items, monitor)]
    seen = np.concatenate([np.empty(0, int), *(item.classes for item in items)])
    for index, name in enumerate(masks.names):
        if index not in seen:
            raise LabelError(f"No label of the class '{name}' lies on the imagery. Add some, or leave it out.")
    if len(masks.names) + masks.backgrounds < 2:
        raise LabelError(
            f"All labelled ground is '{masks.names[0]}', so there is nothing to tell it from. "
            "Label another class, or some background."
        )
    return replace(masks, items=items)


def _dates(scenes: Sequence[Scene], stacked: bool, monitor: Monitor) -> list[tuple[Scene, ...]]:
    if not stacked:
        return [(scene,) for scene in scenes]
    return [tuple(series.in_order(scenes, monitor))]


def _drawn(
    job: TrainSegmenter, samples: Sequence[Sample], roles: Sequence[str] | None, stacked: bool, monitor: Monitor
) -> Masks:
    drawn, names = read_drawn(job, samples, roles, monitor, keep_overlaps=True)
    if any((shapely.get_dimensions(item.shapes) == 0).any() for item in drawn):
        raise LabelError(
            "A segmenter learns from areas, and these labels are points. Buffer them, or train a detector."
        )
    if stacked:
        drawn.sort(key=lambda item: -len(item.shapes))
    dates = _dates([item.scene for item in drawn], stacked, monitor)
    if stacked and len({len(item.shapes) for item in drawn} - {0}) > 1:
        monitor.warn(f"The dates have different labels, and those of {drawn[0].scene.name} are used.")
    drawn = drawn[: len(dates)]
    has_others = any(UNWANTED in item.classes for item in drawn)
    complete, reason = job.undrawn == "background", "UNDRAWN says so"
    if job.undrawn == "auto":
        complete, reason = habits.undrawn_is_background(drawn, names, has_others)
    if not complete:
        reading = "sample patches, with undrawn ground unknown"
    elif any(item.area is None for item in drawn):
        reading = "everything in the ground near them, with the rest there as background"
    else:
        reading = "everything in their areas, with the rest there as background"
    other = "unknown" if complete else "background"
    monitor.log(f"The polygons are read as {reading}, because {reason}. To change that, set UNDRAWN to {other}.")

    items = []
    for item, seen_together in zip(drawn, dates, strict=True):
        # A small shape inside a large one stays in view.
        order = np.argsort(-shapely.area(item.shapes))
        shapes, indexes = item.shapes[order], item.classes[order]
        ground = shapely.Polygon() if not complete else looked_at(shapes) if item.area is None else item.area
        known = shapely.union_all([ground, *shapes]).intersection(item.scene.footprint)
        outputs = np.append(len(names), np.where(indexes == UNWANTED, len(names), indexes))
        wanted = indexes >= 0
        labels = Polygons(np.array([ground, *shapes], object), outputs, shapes[wanted])
        items.append(
            Painted(item.scene, shapes[wanted], indexes[wanted], known, labels, seen_together, split=item.split)
        )
    return Masks(items, names, int(complete or has_others), complete)


def _coded(
    job: TrainSegmenter, samples: Sequence[Sample], roles: Sequence[str] | None, stacked: bool, monitor: Monitor
) -> Masks:
    if job.labels or not all(sample.mask for sample in samples):
        raise LabelError("Masks and polygons can't be mixed in one run. Train on one, and continue with START_FROM.")
    opened = open_scenes(job, samples, roles, monitor)
    dates = _dates(opened, stacked, monitor)
    scenes = opened[: len(dates)]
    given = [Codes.open(raster, classes.uses_presets(job.classes)) for raster in job.label_rasters]
    if sum(scene.placement.is_bare for scene in scenes[: len(job.inputs)]) > 1:
        raise LabelError("Rasters with no georeference lie on top of each other. Give them as a DATASET with masks.")
    paired = [*[None] * len(job.inputs), *samples][: len(scenes)]
    counts: Counter[float] = Counter()
    sources = []
    for scene, seen_together, area, sample in zip(scenes, dates, read_areas(job, scenes), paired, strict=True):
        monitor.check()
        if sample:
            rasters = [datasets.mask_of(sample, scene)]
        else:
            rasters = _own_labels(given, scene, scenes, monitor) or [
                Codes.open(cropland.fetch(series.as_one(seen_together), job.cdl_year, monitor), True)
            ]
        shared = [raster.footprint_on(scene) for raster in rasters]
        known = shapely.union_all(shared) if area is None else shapely.union_all(shared).intersection(area)
        coded = Coded([one for one, part in zip(rasters, shared, strict=True) if part.area], {}, known)
        sources.append(coded)
        if known.area:
            codes = coded.codes(scene, *overview(scene, known), exact=False)
            counts.update(
                dict(zip(*(part.tolist() for part in np.unique_counts(codes[~np.isnan(codes)])), strict=True))
            )
    if not counts and job.areas:
        raise LabelError("AREAS hold none of the ground that the imagery and the label raster share. Check each CRS.")
    if not counts:
        labels = rasters[0].source
        raise LabelError(
            f"LABEL_RASTER and the imagery don't overlap, or it is no-data wherever they do. {scenes[0].name} covers "
            f"{scenes[0].describe_extent()}; {labels.name} covers {labels.describe_extent()}. Check each CRS."
        )

    # In a mask, 0 is the background.
    name_of = rasters[0].name_of
    named = Counter({name_of(code): count for code, count in counts.items() if code or job.classes})
    if not named:
        raise LabelError("LABEL_RASTER is 0 wherever it lies on the imagery. Check that it is the right raster.")
    names, lookup = classes.index(named, job.classes, monitor)
    outputs = {code: lookup.get(name_of(code), UNWANTED) for code in counts}
    others = [code for code, _ in counts.most_common() if outputs[code] == UNWANTED]
    apart = [code for code in others[: MAX_BACKGROUNDS - 1] if counts[code] > MIN_BACKGROUND_SHARE * counts.total()]
    backgrounds = len(apart) + (len(apart) < len(others))
    last = len(names) + backgrounds - 1
    outputs |= dict.fromkeys(others, last) | {code: len(names) + n for n, code in enumerate(apart)}
    shares = [sum(counts[code] for code in counts if outputs[code] == n) / counts.total() for n in range(len(names))]
    monitor.log(
        f"Labelled ground: {', '.join(f'{share:.1%} {name}' for name, share in zip(names, shares, strict=True))}."
    )
    nothing = np.empty(0, object), np.empty(0, int)
    items = [
        Painted(
            scene,
            *nothing,
            coded.area,
            replace(coded, outputs=outputs),
            seen_together,
            split=sample.split if sample else None,
        )
        for scene, coded, seen_together, sample in zip(scenes, sources, dates, paired, strict=True)
    ]
    is_cdl = any(raster.is_cdl for coded in sources for raster in coded.rasters)
    return Masks(items, names, backgrounds, False, cropland.CREDIT if is_cdl else None)


def _own_labels(given: list[Codes], scene: Scene, scenes: Sequence[Scene], monitor: Monitor) -> list[Codes]:
    """Label rasters of the same ground are of different years, and each scene must get its own."""
    parts = [raster.footprint_on(scene) for raster in given]
    if len(scenes) == 1 or sum(part.area for part in parts) <= 1.1 * shapely.union_all(parts).area:
        return given
    year = re.compile(rf"(?<!\d){(scene.date or 'undated')[:4]}(?!\d{{1,3}}(?!\d))")
    own = [raster for raster, part in zip(given, parts, strict=True) if part.area and year.search(raster.source.name)]
    if not own and len(given) != len(scenes):
        raise LabelError(
            f"Several label rasters lie on {scene.name}. Put each one's year in its name, or give one for each "
            "raster, in the same order."
        )
    own = own or [given[[one is scene for one in scenes].index(True)]]
    monitor.log(f"{scene.name} takes its labels from {', '.join(raster.source.name for raster in own)}.")
    return own


def overview(scene: Scene, ground: shapely.Geometry, most: int = CENSUS_PIXELS) -> tuple[Affine, tuple[int, int]]:
    """A grid over `ground` at the scene's resolution, or coarser where that would be too many pixels."""
    pixels = ground.envelope.area / abs(scene.placement.transform.determinant)
    grid = Grid.of(scene, math.ceil(math.sqrt(pixels / most)), ground)
    [window] = grid.cover(ground.envelope, 2**30)
    return grid.of_window(window), window.shape


def _with_dots(item: Painted, class_count: int) -> Painted:
    if isinstance(item.labels, Polygons) and min(Counter(item.classes.tolist()).values(), default=99) >= MIN_POLYGONS:
        return item
    to_map, shape = overview(item.scene, item.known)
    painted = item.labels.paint(item.scene, to_map, shape, exact=False)
    dots: list[Array] = []
    indexes = []
    rng = np.random.default_rng(0)
    for index in range(class_count):
        places = np.argwhere(painted == index)
        dots.append(rng.choice(places, min(len(places), POINTS_A_CLASS), replace=False)[:, ::-1] + 0.5)
        indexes.append(np.full(len(dots[-1]), index))
    return replace(item, shapes=shapely.points(boxes.apply(to_map, np.vstack(dots))), classes=np.concatenate(indexes))
