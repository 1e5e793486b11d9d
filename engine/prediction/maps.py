"""Blocks of a map as raster files."""

import math
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree  # nosec B405

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.crs import CRS
from rasterio.features import sieve

from ...jobs import class_colour
from ..boxes import Array
from ..imagery.grid import Grid, Window
from .classifying import CERTAIN, NODATA, Block

BACKGROUND_NAME = "other"
#: A patch below MIN_AREA is judged with at most this much of the map round its block.
MAX_HALO_PX = 512


class Canvas:
    """A scratch raster of bytes over `bounds`, which takes and gives windows of model pixels."""

    def __init__(self, file: Any, bounds: Window) -> None:
        self._file, self._bounds = file, bounds

    def write(self, window: Window, planes: Array) -> None:
        self._file.write(planes, window=self._place(window))

    def read(self, window: Window) -> Array:
        return self._file.read(window=self._place(window))

    def save(self, target: Path, tags: dict[str, str], names: Sequence[str], categorical: bool) -> None:
        """As a cloud-optimised GeoTIFF: of class values with `names`, or with one band of probability for each."""
        file = self._file
        file.update_tags(**tags)
        if categorical:
            names = [BACKGROUND_NAME, *names]
            colours = {value: (*class_colour(value - 1), 255) for value in range(1, len(names))}
            file.write_colormap(1, {0: (64, 64, 64, 255), **colours})
            file.update_tags(1, **{f"CLASS_{value}": name for value, name in enumerate(names)})
            file.descriptions = ["class"]
        else:
            file.descriptions, file.scales = names, [1 / CERTAIN] * len(names)
        file.close()
        settings = {"compress": "deflate", "level": 1, "num_threads": "all_cpus", "bigtiff": "if_safer"}
        rasterio.shutil.copy(file.name, target, "COG", resampling="nearest" if categorical else "average", **settings)
        if categorical:
            _name_categories(target, names)

    def _place(self, window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
        left, top = self._bounds[:2]
        return (window.top - top, window.bottom - top), (window.left - left, window.right - left)


@contextmanager
def canvas(grid: Grid, bounds: Window, crs: CRS | None, count: int, beside: Path | None = None) -> Iterator[Canvas]:
    """Beside its target if it has one, since the system's temporary folder may be held in memory."""
    with tempfile.TemporaryDirectory(dir=beside and beside.parent) as folder:
        size = *bounds.shape[::-1], count, crs, grid.of_window(bounds), "uint8", NODATA
        layout = {"tiled": True, "sparse_ok": True, "bigtiff": "yes", "photometric": "minisblack", "interleave": "band"}
        with rasterio.open(Path(folder, "canvas.tif"), "w+", "GTiff", *size, **layout) as file:
            yield Canvas(file, bounds)


def sieved(blocks: Iterable[Block], grid: Grid, bounds: Window, pixels: float) -> Generator[Block]:
    """`blocks` without patches of fewer than `pixels`. Each needs its neighbours, so all go through a file first."""
    size = math.ceil(pixels)
    with canvas(grid, bounds, None, 2) as scratch:
        windows = []
        for block in blocks:
            windows.append(block.window)
            scratch.write(block.window, np.stack([block.classes, block.scores]))
        for window in windows:
            around = window.padded(min(2 * size, MAX_HALO_PX)).within(bounds)
            classes, scores = scratch.read(around)
            classes = (
                sieve(classes, min(size, classes.size - 1), mask=classes != NODATA) if classes.size > 1 else classes
            )
            yield Block(window, classes[window.slices(around)], scores[window.slices(around)])


def _name_categories(raster: Path, names: Sequence[str]) -> None:
    """QGIS's legend takes class names from this file alone, and rasterio has no call for it."""
    root = ElementTree.Element("PAMDataset")
    categories = ElementTree.SubElement(ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for name in names:
        ElementTree.SubElement(categories, "Category").text = name
    ElementTree.ElementTree(root).write(f"{raster}.aux.xml", encoding="utf-8")
