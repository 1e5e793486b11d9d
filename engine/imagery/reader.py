"""The one reader: any window of a scene on a grid of model pixels, with its validity."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from affine import Affine
from rasterio.windows import Window as RasterWindow

from ...jobs import ImageryError
from .. import boxes
from ..boxes import Array
from . import dataset, quality, validity
from .grid import Grid, Window
from .scene import Scene

#: A curved placement is worked out exactly this many model pixels apart, and interpolated between.
LATTICE_PX = 32
#: JPEG 2000 has blocks this large, which are too slow to decode again for the next row of windows.
LARGE_BLOCK_PX = 1024
MIN_CACHE_BYTES, MAX_CACHE_BYTES = 48 * 2**20, 512 * 2**20


@dataclass(frozen=True)
class Pixels:
    #: (bands, rows, columns), in the raster's own numbers. Meaningless where not valid.
    values: Array
    #: (rows, columns)
    valid: Array


class Reader:
    """Safe to share between threads: only GDAL's part of a read is serial, and GDAL spreads that over cores."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._dataset = dataset.open_raster(scene.raster)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._dataset.close()

    def read(self, grid: Grid, window: Window, keep_black: bool = False) -> Pixels:
        """Average whole blocks of raster pixels, which prevents aliasing, then interpolate the rest of the way."""
        scene = self.scene
        to_raster = ~scene.placement.transform @ grid.transform
        scale = np.hypot((to_raster.a, to_raster.d), (to_raster.b, to_raster.e)) + 1e-6
        # GDAL, and so any overviews, take all but the last halving, which evens out how the overviews were made.
        coarse = np.maximum(scale // 2, 1).astype(int)
        fine = np.maximum(scale // coarse, 1).astype(int)
        block = coarse * fine
        phase = np.round((to_raster.c, to_raster.f)).astype(int) % block

        lattice = self._lattice(grid, window)
        start = ((lattice.min((0, 1)) - phase) // block - 1).astype(int) * block + phase
        end = ((lattice.max((0, 1)) - phase) // block + 2).astype(int) * block + phase
        first = np.maximum(start, phase % coarse)
        last = np.minimum(end, (scene.width, scene.height))
        last -= (last - first) % coarse
        if (last <= first).any():
            return Pixels(np.zeros((len(scene.bands), *window.shape), np.uint8), np.zeros(window.shape, bool))

        values, valid = self._raw(first, last, coarse)
        before, after = (first - phase) % block // coarse, (phase - last) % block // coarse
        values = _reduce(values, before, after, fine)
        mask = np.full((1, *values.shape[1:]), 255, np.uint8)
        if valid is not None:
            mask = _reduce(valid.view(np.uint8)[None] * np.uint8(255), before, after, fine)

        to_reduced = Affine.scale(*1 / block) @ Affine.translation(*before * coarse - first)
        if scene.placement.curved is None:
            mapping = to_reduced @ ~scene.placement.transform @ grid.of_window(window)
            values, inside = warp(values, mapping, window.shape), warp(mask, mapping, window.shape, nearest=True)
            if valid is not None:
                inside &= warp(mask, mapping, window.shape)
        else:
            values, inside = _remap(values, mask, boxes.apply(to_reduced, lattice), window.shape)
        valid = inside[0] == 255
        return Pixels(values, valid if keep_black else validity.without_black_border(values, valid))

    def _lattice(self, grid: Grid, window: Window) -> Array:
        """Raster pixel coordinates (rows, columns, 2) of points that span the window: its corners, where those do."""
        placement = self.scene.placement
        if placement.curved is None:
            ys, xs = ([0, side] for side in window.shape)
        else:
            ys, xs = ([*range(-LATTICE_PX // 2, side + LATTICE_PX, LATTICE_PX)] for side in window.shape)
        points = boxes.apply(grid.of_window(window), np.stack(np.meshgrid(xs, ys), -1))
        return placement.to_pixels(points.reshape(-1, 2)).reshape(points.shape)

    def _raw(self, first: Array, last: Array, coarse: Array) -> tuple[Array, Array | None]:
        """The chosen bands between two corners (column, row), and their validity unless all is valid."""
        scene = self.scene
        window = RasterWindow(*first.tolist(), *(last - first).tolist())
        columns, rows = ((last - first) // coarse).tolist()
        numbers = list(scene.bands.values()) if scene.palette is None else [1]
        how = "average" if scene.palette is None else "nearest"
        masks = []
        with self._lock, dataset.reading(scene.raster):
            values = dataset.read(self._dataset, numbers, window, (rows, columns), how)
            if scene.alpha:
                masks.append(dataset.read(self._dataset, [scene.alpha], window, (rows, columns), "nearest")[0] > 0)
            for kind, number in scene.quality.items():
                codes = dataset.read(self._dataset, [number], window, (rows, columns), "nearest")[0]
                masks.append(quality.CLEAR[kind](codes))
            if scene.has_mask:
                masks.append(self._dataset.read_masks(1, window=window, out_shape=(rows, columns)) > 0)
        if (declared := validity.declared(scene, numbers, values)) is not None:
            masks.append(declared)
        if scene.palette is not None:
            values = scene.palette[np.subtract(list(scene.bands.values()), 1)].take(values[0], axis=1, mode="clip")
        if not masks or (valid := np.logical_and.reduce(masks)).all():
            return values, None
        np.copyto(values, 0, where=~valid)
        return values, valid


def cache_bytes(scenes: Sequence[Scene], grid: Grid, rows: int) -> int:
    """The block cache with which windows of `rows` model pixels decode each strip of a striped file once."""
    needed = 0.0
    for scene in scenes:
        # Windows pass along a VRT's files one after another, so one of them stands for all.
        members = scene.files[1:2] if scene.raster.path.lower().endswith(".vrt") else ()
        raster = replace(scene.raster, path=members[0], open_options=()) if members else scene.raster
        with suppress(ImageryError), dataset.open_raster(raster) as source:
            height = min(source.height, rows * -grid.transform.e / scene.placement.pixel_units[1])
            tall, wide = source.block_shapes[0]
            if wide >= min(source.width, LARGE_BLOCK_PX) or source.driver == "VRT":
                needed += (
                    1.3
                    * min(height + tall, source.height)
                    * source.width
                    * sum(np.dtype(kind).itemsize for kind in source.dtypes)
                )
    return int(np.clip(needed, MIN_CACHE_BYTES, MAX_CACHE_BYTES))


def warp(planes: Array, to_source: Affine, shape: tuple[int, int], nearest: bool = False) -> Array:
    """`planes` (N, rows, columns) resampled to `shape`. `to_source` maps the result's pixels to theirs.

    Beyond the edge, interpolated planes repeat their last value and `nearest` ones are zero.
    """
    # OpenCV counts from a pixel's centre.
    matrix = np.reshape((Affine.translation(-0.5, -0.5) @ to_source @ Affine.translation(0.5, 0.5))[:6], (2, 3))
    copy = np.allclose(matrix, matrix.round(), rtol=0, atol=1e-5)
    left, top = matrix[:, 2].round().astype(int)
    if copy and np.allclose(matrix[:, :2], np.eye(2)) and (left, top, *shape) == (0, 0, *planes.shape[1:]):
        return planes
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if nearest or copy else cv2.INTER_LINEAR)
    border = cv2.BORDER_CONSTANT if nearest else cv2.BORDER_REPLICATE
    result = np.empty((len(planes), *shape), planes.dtype)
    for plane, target in zip(planes, result, strict=True):
        cv2.warpAffine(plane, matrix, shape[::-1], target, flags, border)
    return result


def _reduce(planes: Array, before: Array, after: Array, factor: Array) -> Array:
    """The means of blocks of `factor` (x, y) pixels, with the edges repeated to fill the first and last blocks."""
    if (factor == 1).all():
        return planes
    if before.any() or after.any():
        planes = np.pad(planes, ((0, 0), (before[1], after[1]), (before[0], after[0])), mode="edge")
    size = (planes.shape[:0:-1] // factor).tolist()
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])


def _remap(values: Array, mask: Array, lattice: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    dense = cv2.resize((lattice - 0.5).astype(np.float32), None, fx=LATTICE_PX, fy=LATTICE_PX)
    x, y = np.moveaxis(dense[LATTICE_PX : LATTICE_PX + shape[0], LATTICE_PX : LATTICE_PX + shape[1]], -1, 0).copy()
    moved = [cv2.remap(plane, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for plane in values]
    return np.stack(moved), cv2.remap(mask[0], x, y, cv2.INTER_NEAREST)[None]
