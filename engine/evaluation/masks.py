"""Polygons or a class raster against reference polygons or a label raster, pixel by pixel."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.features import rasterize

from ...jobs import FALSE_ALARM, HIT, MISS, OUTCOMES, Evaluate, LabelError, Score
from .. import boxes
from ..boxes import Array
from ..imagery.grid import Grid, Window
from ..imagery.ground import Placement, reproject_ground, reproject_shapes
from ..imagery.scene import Scene
from ..labels import classes
from ..labels.codes import Codes
from ..labels.table import Table, polygonal
from ..monitor import Monitor
from ..prediction.classifying import NODATA, Block
from ..prediction.polygons import Regions, Stitcher
from ..reports import masks as report
from ..reports.page import Page
from ..scoring.estimates import with_estimates
from ..scoring.masks import Confusion
from . import sides
from .outcome import Outcome

BLOCK_PX = 2048
#: Polygons that follow no pixels are compared on a grid on which a typical one is this many pixels across.
OBJECT_PX, MAX_PIXELS = 64, 2e8


@dataclass(frozen=True)
class _Layer:
    """Either side, as the name that it gives each pixel."""

    source: Table | Codes
    crs: CRS | None
    #: The class index of each name, once the classes are known.
    lookup: sides.Lookup = field(default_factory=dict)

    @property
    def bounds(self) -> Array:
        if isinstance(self.source, Table):
            return self.source.shapes
        own = self.source.source
        return np.array([reproject_ground(own.footprint, own.crs, self.crs)])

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

    def values(self, grid: Grid, window: Window) -> Array:
        """0 for the background, classes from 1, and -1 where unknown."""
        places, names = self.paint(grid.of_window(window), window.shape)
        table = [-1 if name is None else max(self.lookup.get(name, -1) + 1, 0) for name in names]
        return np.array(table, np.int16)[places]


class _Tally:
    """Areas by true class, mapped class and plot, and where the two sides differ."""

    def __init__(self, size: int, plots: Sequence[shapely.Geometry], traced: bool) -> None:
        self.matrix, self.by_plot = np.zeros((size, size)), np.zeros((2, size, len(plots)))
        self.worst, self.unknown = report.Worst(), 0.0
        self._plots = [(plot, number) for number, plot in enumerate(plots)]
        self._stitchers = {outcome: (Stitcher(), list[Regions]()) for outcome in OUTCOMES if traced}

    def add(self, window: Window, to_map: Affine, pixel_area: float, mapped: Array, true: Array) -> None:
        plot = rasterize(self._plots, window.shape, -1, transform=to_map, dtype="int32")
        counts = (mapped >= 0) & (true >= 0) & (plot >= 0)
        self.unknown += np.count_nonzero((plot >= 0) & ~counts) * pixel_area
        for table, rows, columns in (
            (self.matrix, true, mapped),
            (self.by_plot[0], mapped, plot),
            (self.by_plot[1], true, plot),
        ):
            cells = rows[counts].astype(int) * table.shape[1] + columns[counts]
            table += np.bincount(cells, minlength=table.size).reshape(table.shape) * pixel_area
        self.worst.see(np.where(counts, true, -1), mapped, to_map)
        wrong = mapped != true
        parts = {HIT: mapped * ~wrong, FALSE_ALARM: mapped * wrong, MISS: true * wrong}
        for outcome, (stitcher, regions) in self._stitchers.items():
            block = np.where(counts, parts[outcome], NODATA).astype(np.uint8)
            regions.append(stitcher.add(Block(window, block, block)))

    def layer(self, grid: Grid, names: Sequence[str]) -> tuple[Array, dict[str, Array]]:
        each = [Regions.join([*regions, stitcher.finish()]) for stitcher, regions in self._stitchers.values()]
        joined = Regions.join(each)
        return shapely.transform(joined.shapes, lambda points: boxes.apply(grid.transform, points)), {
            "outcome": np.repeat(list(self._stitchers), np.array(list(map(len, each)), int)),
            "class": np.array(names, object)[joined.classes],
            "score": np.full(len(joined), np.nan),
            "source": np.full(len(joined), None),
        }


def compare(job: Evaluate, found: Table | Codes, reference: Table | Codes, monitor: Monitor) -> Outcome:
    raster = next((side.source for side in (found, reference) if isinstance(side, Codes)), None)
    crs = raster.crs if raster else getattr(found, "crs", None)
    if isinstance(found, Table):
        found = found[found.more["score"] >= (job.confidence or -np.inf)]
        if crs is None and isinstance(reference, Table):
            found, reference = _side_by_side(found, reference, job, monitor)
    first, second = (_Layer(_prepared(side, crs, job), crs) for side in (found, reference))
    sides.check_overlap(first.bounds, second.bounds)
    plots = sides.plots(job, crs)
    ground = _ground(first, second, monitor) if plots is None else shapely.union_all(plots)
    grid = Grid.of(raster, 1, ground) if raster else _grid(first.bounds, second.bounds, ground)
    windows = grid.cover(ground, BLOCK_PX)
    table = _classes(first, second, grid, windows, job, monitor)
    first, second = replace(first, lookup=table.found), replace(second, lookup=table.reference)

    tally = _Tally(len(table.names) + 1, [ground] if plots is None else list(plots), bool(job.output))
    for window in monitor.track(windows, len(windows), "Comparing", (0.3, 1)):
        pixel = _pixel_area(grid, window, crs, job.pixel_size)
        tally.add(window, grid.of_window(window), pixel, first.values(grid, window), second.values(grid, window))
    if not tally.matrix[1:].any():
        raise LabelError(
            "The reference has none of these classes where the results have data. Check CLASSES and AREAS."
        )
    if tally.unknown:
        monitor.log(
            f"{tally.unknown / (tally.unknown + tally.matrix.sum()):.1%} of the ground is no-data, and isn't scored."
        )
    confusion = Confusion(tally.matrix)
    scores = _scores(confusion, table.names)
    if plots is not None and len(first.bounds):
        scores = with_estimates(
            scores, tally.by_plot[:, 1:], _totals(first, grid, len(table.names), job, monitor), True
        )

    def page() -> Page:
        scene = Scene.open(job.imagery, pixel_size=job.pixel_size).in_crs(crs) if job.imagery else None
        return report.evaluation(
            confusion, table.names, scores, tally.worst.pictures(scene), bool(crs or job.pixel_size)
        )

    shapes, columns = tally.layer(grid, table.names)
    return Outcome("masks", scores, tally.matrix, shapes, columns, crs, page)


def _side_by_side(found: Table, reference: Table, job: Evaluate, monitor: Monitor) -> tuple[Table, Table]:
    """Images with no georeference would lie on top of each other, so each is moved east of the one before."""
    names, scenes = sides.scenes(found, reference, monitor)
    if len(names) == 1:
        return found, reference
    if job.areas:
        raise LabelError("AREAS can't be placed on several images with no georeference. Compare one image at a time.")
    width = math.ceil(shapely.total_bounds([*found.shapes, *reference.shapes])[2]) + 8
    monitor.log(f"The {len(names)} images are laid in a row, {width} units apart, in the matches too.")

    def moved(side: Table, numbers: Array) -> Table:
        shifts = np.repeat(numbers * width, shapely.get_num_coordinates(side.shapes))[:, None] * (1, 0)
        return replace(side, shapes=shapely.transform(side.shapes, lambda points: points + shifts))

    return moved(found, scenes[0]), moved(reference, scenes[1])


def _classes(
    found: _Layer, reference: _Layer, grid: Grid, windows: list[Window], job: Evaluate, monitor: Monitor
) -> sides.Classes:
    first, second = Counter[str | None](filter(None, found.source.names)), Counter[str | None]()
    for window in monitor.track(windows, len(windows), "Reading the classes", (0, 0.3)):
        for counts, layer in ((first, found), (second, reference)):
            counts.update(filter(None, layer.paint(grid.of_window(window), window.shape)[1]))
    if not second:
        raise LabelError(
            f"The reference has no class on the ground of {'AREAS' if job.areas else 'the results'}. Check each CRS."
        )
    return sides.shared_classes(first, second, job.classes, monitor)


def _totals(found: _Layer, grid: Grid, class_count: int, job: Evaluate, monitor: Monitor) -> Array:
    """The area of each class in the whole result."""
    totals = np.zeros(class_count + 1)
    for window in grid.cover(shapely.box(*shapely.total_bounds(found.bounds)), BLOCK_PX):
        monitor.check()
        mapped = found.values(grid, window)
        totals += np.bincount(mapped[mapped >= 0], minlength=len(totals)) * _pixel_area(
            grid, window, found.crs, job.pixel_size
        )
    return totals[1:]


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
    return side[shapely.area(side.shapes) > 0]


def _ground(found: _Layer, reference: _Layer, monitor: Monitor) -> shapely.Geometry:
    """Polygons don't say where their map ends, so a raster's ground far beyond them is taken as unmapped."""
    theirs = shapely.box(*shapely.total_bounds(reference.bounds))
    if not len(found.bounds):
        return theirs
    own = shapely.box(*shapely.total_bounds(found.bounds))
    if isinstance(found.source, Codes):
        return own.intersection(theirs) if isinstance(reference.source, Codes) else own
    if isinstance(reference.source, Codes) and own.intersection(theirs).area < 0.5 * theirs.area:
        monitor.warn(
            "The reference reaches far beyond the results, so only their extent is compared. AREAS sets the ground."
        )
        return own
    return theirs if isinstance(reference.source, Codes) else own.union(theirs).envelope


def _grid(found: Array, reference: Array, ground: shapely.Geometry) -> Grid:
    """The pixels that the results were traced from, if they show any."""
    shapes = np.concatenate([found, reference])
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


def _scores(confusion: Confusion, names: list[str]) -> list[Score]:
    matrix = confusion.matrix
    amounts = np.array([matrix.sum(1), matrix.sum(0), matrix.diagonal()])
    overall = Score.of(None, *amounts[:, 1:].sum(1).tolist(), iou=confusion.mean_iou(), accuracy=confusion.accuracy())
    each = zip(names, amounts.T[1:].tolist(), confusion.iou()[1:].tolist(), strict=True)
    return [overall, *(Score.of(name, *own, iou=iou) for name, own, iou in each)]
