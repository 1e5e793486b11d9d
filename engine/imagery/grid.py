"""The grid of model pixels: north up, square on the ground, and fixed to the map rather than to the raster."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import shapely
from affine import Affine

from ...jobs import ImageryError, OptionError
from ...models.card import Card
from .. import boxes
from ..boxes import Array
from ..monitor import Monitor
from .scene import Scene

#: How many times coarser than a model's imagery a raster may be.
MAX_COARSER = 4
MAX_ENLARGEMENT = 16


class Window(NamedTuple):
    """Model pixels from (left, top) up to but not including (right, bottom)."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def padded(self, margin: int) -> Window:
        return Window(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def within(self, other: Window) -> Window:
        return Window(*np.maximum(self, other)[:2].tolist(), *np.minimum(self, other)[2:].tolist())

    def around(self, other: Window) -> Window:
        """The smallest that holds both."""
        return Window(*np.minimum(self, other)[:2].tolist(), *np.maximum(self, other)[2:].tolist())

    def slices(self, outer: Window) -> tuple[slice, slice]:
        """Where this lies in an array of `outer`."""
        return np.s_[self.top - outer.top : self.bottom - outer.top, self.left - outer.left : self.right - outer.left]


@dataclass(frozen=True)
class Grid:
    #: Model pixels to map units.
    transform: Affine

    @classmethod
    def of(cls, scene: Scene, shrink: float, near: shapely.Geometry | None = None) -> Self:
        """The grid whose pixels are as large as `shrink` by `shrink` of the scene's, measured at `near`.

        It starts from the pixel corner nearest the map's origin, so any cut of a raster gets the same grid.
        """
        placement = scene.placement
        centre = shapely.get_coordinates(scene.footprint.centroid)
        here = scene.metres_per_unit(centre if near is None else shapely.get_coordinates(near.centroid))
        side = scene.pixel_size or math.sqrt(abs(placement.transform.determinant))
        native = placement.pixel_units
        step = native * _steady(shrink * side / (native if here is None else native * here[0]))
        corner = np.array([placement.transform.c, placement.transform.f])
        x, y = corner - np.floor(corner / native + 0.25) * native
        return cls(Affine(step[0], 0, x, 0, -step[1], y))

    def coarser(self, zoom: float) -> Grid:
        return Grid(self.transform @ Affine.scale(zoom))

    def of_window(self, window: Window) -> Affine:
        """From a window's own pixels to map units."""
        return self.transform @ Affine.translation(window.left, window.top)

    def outline(self, window: Window) -> shapely.Polygon:
        return boxes.outline(self.of_window(window), window.shape)

    def enclosing(self, region: shapely.Geometry) -> Window:
        [whole] = self.cover(region.envelope, 2**30)
        return whole

    def cover(self, region: shapely.Geometry, side: int, stride: int = 1) -> list[Window]:
        """Windows of at most `side` pixels that cover `region` once, by rows, with edges on multiples of `stride`."""
        if region.is_empty:
            return []
        left, top, right, bottom = boxes.transformed(~self.transform, np.array([region.bounds]))[0].round(4) / stride
        columns, rows = _edges(left, right, side // stride) * stride, _edges(top, bottom, side // stride) * stride
        shapely.prepare(region)
        windows: list[Window] = []
        for start, end in pairwise(rows):
            row = np.stack(np.broadcast_arrays(columns[:-1], start, columns[1:], end), 1)
            inner = boxes.polygons(boxes.transformed(self.transform, row + np.array([1, 1, -1, -1]) * 1e-5))
            windows += map(Window._make, row[shapely.intersects(region, inner)].tolist())
        return windows


def shrink_for(scene: Scene, card: Card, resolution: float | None, monitor: Monitor) -> float:
    """How many of the scene's pixels make a pixel of this model, or one of `resolution` metres."""
    size = scene.pixel_size
    if resolution:
        return shrink_at(scene, resolution)
    if card.resolution is None:
        return card.shrink
    trained_on = card.resolution / card.shrink
    if size is None:
        monitor.warn(
            f"{scene.name} has no georeference, so its pixels are taken to be {trained_on:.3g} m, "
            "like the model's imagery. If they aren't, set PIXEL_SIZE."
        )
        return card.shrink
    coarser = size / max(trained_on, card.resolution)
    comparison = f"{scene.name} has pixels of {size:.3g} m, and the model learned from {trained_on:.3g} m."
    if coarser > MAX_COARSER:
        raise ImageryError(
            f"{comparison} Its objects can't be seen in imagery this coarse. "
            "Use finer imagery, train a model on this one, or check the raster's CRS."
        )
    if coarser > 1.5:
        monitor.warn(f"{comparison} Expect more misses than the model's score says.")
    return card.resolution / size


def shrink_at(scene: Scene, resolution: float) -> float:
    size = scene.pixel_size
    if size is None:
        raise OptionError(f"RESOLUTION is in metres, but {scene.name} has no georeference. Set PIXEL_SIZE too.")
    if size > resolution * MAX_ENLARGEMENT:
        raise OptionError(
            f"RESOLUTION {resolution:g} m is over {MAX_ENLARGEMENT} times finer than the {size:.3g} m pixels "
            f"of {scene.name}. Give it in metres a pixel, or leave it empty."
        )
    return resolution / size


def _steady(ratios: Array) -> Array:
    """Ratios in steps of 1%, and whole where they nearly are, so that a slight change of scale changes nothing."""
    whole = np.where(ratios >= 1, ratios.round(), 1 / (1 / ratios).round().clip(1))
    return np.where(np.abs(ratios / whole - 1) < 0.02, whole, 2 ** (np.round(np.log2(ratios) * 64) / 64))


def _edges(low: float, high: float, longest: int) -> Array:
    """The edges of the fewest equal whole spans that cover low to high."""
    first = math.floor(low)
    length = max(math.ceil(high) - first, 1)
    count = math.ceil(length / longest)
    return first + np.arange(count + 1) * math.ceil(length / count)
