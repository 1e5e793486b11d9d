"""The survey's inputs: 79 Mpx of aircraft, saved in the ways that people save imagery."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import rasterio.shutil
import rasterio.vrt
import shapely
from rasterio.windows import Window

from . import aircraft, scale
from .harness import WORK

FOLDER = WORK / "survey"


def _once(name: str, make: Callable[[Path], object]) -> Path:
    FOLDER.mkdir(exist_ok=True)
    if not (done := FOLDER / f".{name}").exists():
        make(FOLDER / name)
        done.touch()
    return FOLDER / name


def tiled() -> Path:
    return aircraft.mosaic(4, 3, "train")[0]


def copy(name: str, driver: str, **options: object) -> Path:
    return _once(name, lambda path: rasterio.shutil.copy(tiled(), path, driver, **options))


def _part(path: Path, window: Window, spare_bands: int = 0, **profile: object) -> None:
    with rasterio.open(tiled()) as source:
        image = source.read(window=window)
        place = {"width": window.width, "height": window.height, "transform": source.window_transform(window)}
        with rasterio.open(
            path, "w", **source.profile | place | {"count": 3 + spare_bands, "zlevel": 1} | profile
        ) as file:
            file.write(image[np.arange(file.count) % 3])
            file.descriptions = ["red", "green", "blue", *[""] * spare_bands]


def small() -> Path:
    return _once("small.tif", lambda path: _part(path, Window(0, 0, 2000, 2000)))


def thirteen_bands() -> Path:
    return _once("bands.tif", lambda path: _part(path, Window(0, 0, 7680, 5120), 10, num_threads=2))


def degrees() -> Path:
    def make(path: Path) -> None:
        with rasterio.open(tiled()) as source, rasterio.vrt.WarpedVRT(source, crs="EPSG:4326") as warped:
            rasterio.shutil.copy(warped, path, "GTiff", tiled=True, compress="deflate", zlevel=1)

    return _once("degrees.tif", make)


def thousand(apart: bool) -> Path:
    """A folder of GeoTIFFs of 256 px, side by side or each of its own date."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for number in range(1000):
            date = f"_{np.datetime64('2020-01-01') + number}" * apart
            _part(folder / f"{number:04}{date}.tif", Window(number % 40 * 256, number // 40 * 256, 256, 256))

    return _once("dates" if apart else "neighbours", make)


def vrt() -> Path:
    files = sorted(thousand(False).glob("*.tif"))
    return scale.virtual(FOLDER / "thousand.vrt", [(file, n % 40, n // 40) for n, file in enumerate(files)])


def boxes(count: int, seed: int) -> Path:
    def make(path: Path) -> None:
        rng = np.random.default_rng(seed)
        x, y = (
            np.array(np.divmod(np.arange(count), 1000)) * 40
            + np.array([[500_000], [3_900_000]])
            + rng.normal(0, 2, (2, count))
        )
        pyogrio.raw.write(
            path,
            shapely.to_wkb(shapely.box(x, y, x + 20, y + 20)),
            [rng.random(count)],
            ["score"],
            crs="EPSG:32614",
            geometry_type="Polygon",
        )

    return _once(f"boxes-{count}-{seed}.gpkg", make)
