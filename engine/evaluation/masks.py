"""Polygons or a class raster against reference polygons or a label raster, pixel by pixel."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.features import rasterize

from ...jobs import FALSE_ALARM, HIT, MISS, Evaluate, LabelError, Score
from .. import boxes
from ..boxes import Array
from ..imagery.grid import Grid, Window
from ..imagery.ground import Placement, reproject_shapes
from ..imagery.scene import Scene
from ..labels import classes
from ..labels.codes import Codes
from ..labels.table import Table, polygonal
from ..monitor import Monitor
from ..prediction.classifying import NODATA, Block
from ..prediction.polygons import Regions, Stitcher
from ..reports import masks as report
from ..reports.page import Page
from ..scoring.estimates import ratio_estimate
from ..scoring.masks import Confusion
from . import sides
from .outcome import Outcome

BLOCK_PX = 2048
#: Polygons that follow no pixels are compared on a grid on which a typical one is this many pixels across.
OBJECT_PX, MAX_PIXELS = 64, 2e8
#: The doubt left by plots with no error, as a share of the class's mean area in a plot.
UNSEEN_ERROR = 0.02


@dataclass(frozen=True)
class _Layer:
    """Either side, as the name that it gives each pixel."""

    source: Table | Codes
    crs: CRS | None

    @property
    def bounds(self) -> Array:
        if isinstance(self.source, Table):
            return self.source.shapes
        own = self.source.source
        return np.array([reproject_shapes(own.footprint.segmentize(own.footprint.length / 64), own.crs, self.crs)])

    def paint(self, to_map: Affine, shape: tuple[int, int]) -> tuple[Array, list[str | None]]:
        """An index for each pixel into the names, in which "" is the background and None is unknown."""
        if isinstance(self.source, Codes):
            found, places = np.unique_inverse(np.nan_to_num(self.source.read(self.crs, to_map, shape), nan=np.inf))
            return places, [
                None if math.isinf(code) else self.source.name_of(code) if code else "" for code in found.tolist()
            ]
        near = self.source[shapely.intersects(shapely.envelope(self.source.shapes), boxes.outline(to_map, shape))]
        names = list(dict.fromkeys(["", *near.names]))
        pairs = [(shape, names.index(name)) for shape, name in zip(near.shapes, near.names, strict=True)]
        return rasterize(pairs, shape, transform=to_map, dtype="uint16"), names


def compare(job: Evaluate, found: Table | Codes, reference: Table | Codes, monitor: Monitor) -> Outcome:
    raster = next((side.source for side in (found, reference) if isinstance(side, Codes)), None)
    crs = raster.crs if raster else getattr(found, "crs", None)
    first, second = (_Layer(_prepared(side, crs, job), crs) for side in (found, reference))
    sides.check_overlap(first.bounds, second.bounds)
    plots = sides.plots(job, crs)
    ground = _ground(first, second, monitor) if plots is None else shapely.union_all(plots)
    grid = (
        Grid.of(raster, 1, ground)
        if raster
        else _grid(np.concatenate([first.bounds, second.bounds]), first.bounds, ground)
    )
    windows = grid.cover(ground, BLOCK_PX)

    census = [Counter[str | None](), Counter[str | None]()]
    for window in monitor.track(windows, len(windows), "Reading the classes", (0, 0.3)):
        for counts, layer in zip(census, (first, second), strict=True):
            counts.update(filter(None, layer.paint(grid.of_window(window), window.shape)[1]))
    if not census[1]:
        raise LabelError(
            f"The reference has no class on the ground of {'AREAS' if job.areas else 'the results'}. Check each CRS."
        )
    table = sides.shared_classes(census[0] + Counter(_names(first)), census[1], job.classes, monitor)
    size = len(table.names) + 1

    def values(layer: _Layer, lookup: sides.Lookup, window: Window) -> Array:
        """0 for the background, classes from 1, and -1 where unknown."""
        places, names = layer.paint(grid.of_window(window), window.shape)
        return np.array([-1 if name is None else max(lookup.get(name, -1) + 1, 0) for name in names], np.int16)[places]

    areas = [ground] if plots is None else list(plots)
    matrix, by_plot = np.zeros((size, size)), np.zeros((2, size, len(areas)))
    stitchers, regions, worst = [Stitcher(), Stitcher(), Stitcher()], [], report.Worst()
    for window in monitor.track(windows, len(windows), "Comparing", (0.3, 1)):
        to_map = grid.of_window(window)
        mapped, true = values(first, table.found, window), values(second, table.reference, window)
        plot = rasterize([(area, n) for n, area in enumerate(areas)], window.shape, -1, transform=to_map, dtype="int32")
        counts = (mapped >= 0) & (true >= 0) & (plot >= 0)
        pixel = _pixel_area(grid, window, crs, job.pixel_size)
        matrix += (
            np.bincount(true[counts].astype(int) * size + mapped[counts], minlength=size**2).reshape(size, size) * pixel
        )
        for tally, side in zip(by_plot, (mapped, true), strict=True):
            tally += (
                np.bincount(side[counts].astype(int) * len(areas) + plot[counts], minlength=tally.size).reshape(
                    tally.shape
                )
                * pixel
            )
        worst.see(np.where(counts, true, -1), mapped, to_map)
        parts = (mapped * (mapped == true), mapped * (mapped != true), true * (mapped != true))
        for stitcher, part in zip(stitchers, parts if job.output else (), strict=False):
            block = np.where(counts, part, NODATA).astype(np.uint8)
            regions.append(stitcher.add(Block(window, block, block)))
    if not matrix[1:].any():
        raise LabelError(
            "The reference has none of these classes where the results have data. Check CLASSES and AREAS."
        )

    totals = None
    if plots is not None:
        totals = np.zeros(size)
        for window in (
            grid.cover(shapely.box(*shapely.total_bounds(first.bounds)), BLOCK_PX) if len(first.bounds) else ()
        ):
            monitor.check()
            mapped = values(first, table.found, window)
            totals += np.bincount(mapped[mapped >= 0], minlength=size) * _pixel_area(grid, window, crs, job.pixel_size)
    scores = _scores(Confusion(matrix), table.names, by_plot, totals)
    outcomes = [Regions.join([*regions[n::3], stitcher.finish()]) for n, stitcher in enumerate(stitchers)]
    joined = Regions.join(outcomes)
    columns = {
        "outcome": np.repeat([HIT, FALSE_ALARM, MISS], list(map(len, outcomes))),
        "class": np.array(table.names, object)[joined.classes],
        "score": np.full(len(joined), np.nan),
        "source": np.full(len(joined), None),
    }
    shapes = shapely.transform(joined.shapes, lambda points: boxes.apply(grid.transform, points))

    def page() -> Page:
        scene = Scene.open(job.imagery, pixel_size=job.pixel_size).in_crs(crs) if job.imagery else None
        return report.evaluation(
            Confusion(matrix), table.names, scores, worst.pictures(scene), bool(crs or job.pixel_size)
        )

    return Outcome("masks", scores, matrix, shapes, columns, crs, page)


def _prepared(side: Table | Codes, crs: CRS | None, job: Evaluate) -> Table | Codes:
    if isinstance(side, Codes):
        return replace(side, is_cdl=side.is_cdl or (classes.uses_presets(job.classes) and not side.names))
    if (shapely.get_dimensions(side.shapes) < 2).any():
        raise LabelError(
            "Masks are compared by area, and one side holds points. Give reference points or boxes instead."
        )
    side = replace(side, shapes=polygonal(reproject_shapes(side.shapes, side.crs, crs)))
    # A small shape inside a large one stays in view.
    side = side[np.argsort(-shapely.area(side.shapes))]
    return side[(shapely.area(side.shapes) > 0) & (side.more["score"] >= (job.confidence or -np.inf))]


def _names(layer: _Layer) -> list[str]:
    return list(filter(None, layer.source.names))


def _ground(found: _Layer, reference: _Layer, monitor: Monitor) -> shapely.Geometry:
    """Polygons don't say where their map ends, so ground far beyond them is taken not to have been mapped."""
    theirs = shapely.box(*shapely.total_bounds(reference.bounds))
    if not len(found.bounds):
        return theirs
    own = shapely.box(*shapely.total_bounds(found.bounds))
    if isinstance(found.source, Codes):
        return own.intersection(theirs) if isinstance(reference.source, Codes) else own
    if own.intersection(theirs).area < 0.5 * theirs.area:
        monitor.log(
            "The reference reaches far beyond the results, so only their extent is compared. AREAS sets the ground."
        )
        return own
    return theirs if isinstance(reference.source, Codes) else own.union(theirs).envelope


def _grid(shapes: Array, found: Array, ground: shapely.Geometry) -> Grid:
    """The pixels that the results were traced from, if they show any."""
    step = math.sqrt(np.median(shapely.area(shapes))) / OBJECT_PX
    points = shapely.get_coordinates(found[-2000:] if len(found) else shapes[:1])
    gaps = [np.diff(np.unique(axis.round(9))) for axis in points.T]
    steps = np.array([one[one > step / 100].min(initial=np.inf) for one in gaps])
    traced = np.isfinite(steps).all() and all(
        np.allclose(one / size, np.round(one / size), atol=0.01) for one, size in zip(gaps, steps, strict=True)
    )
    # A few polygons lie on many grids, so theirs is divided until they are many pixels across.
    steps = steps / np.ceil(steps / step) if traced and len(points) < 500 else steps if traced else np.full(2, step)
    steps *= math.ceil(math.sqrt(ground.area / steps.prod() / MAX_PIXELS))
    return Grid(Affine(steps[0], 0, points[0, 0], 0, -steps[1], points[0, 1]))


def _pixel_area(grid: Grid, window: Window, crs: CRS | None, pixel_size: float | None) -> float:
    """In square metres at the window's centre, or in square pixels with no georeference."""
    metres = Placement(grid.transform, crs).metres_per_unit(shapely.get_coordinates(grid.outline(window).centroid))
    return abs(grid.transform.determinant) * float((pixel_size or 1) ** 2 if metres is None else metres.prod())


def _scores(confusion: Confusion, names: list[str], by_plot: Array, totals: Array | None) -> list[Score]:
    matrix, scores = confusion.matrix, []
    for index, name in [(None, None), *enumerate(names, 1)]:
        chosen = slice(1, None) if index is None else slice(index, index + 1)
        amounts = (float(part[chosen].sum()) for part in (matrix.sum(1), matrix.sum(0), matrix.diagonal()))
        iou = confusion.mean_iou() if index is None else float(confusion.iou()[index])
        score = Score.of(name, *amounts, iou=iou, accuracy=confusion.accuracy() if index is None else None)
        mapped, true = by_plot[:, chosen].sum(1)
        if totals is not None and (
            estimate := ratio_estimate(mapped, true, totals[chosen].sum(), UNSEEN_ERROR * mapped.mean())
        ):
            score = replace(score, estimate=estimate.value, estimate_low=estimate.low, estimate_high=estimate.high)
        scores.append(score)
    return scores
