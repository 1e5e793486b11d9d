"""The stack-bands job: products of one date in, one raster of clear reflectance out."""

import math
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window, subdivide

from ...jobs import ImageryError, Raster, StackBands, Stacked
from .. import boxes, outputs
from ..boxes import Array
from ..imagery import dataset, quality
from ..imagery.ground import WGS84, parse_crs, reproject_ground, reproject_shapes
from ..imagery.scene import describe_bounds
from ..imagery.units import REFLECTANCE_SCALE
from ..monitor import Monitor
from ..prediction import tiler
from . import products
from .download import ROLES, Band, Product

REQUIRED = ROLES[:4]
NODATA = -9999
BLOCK_PX = 1024
#: Holds a row of blocks of a product whose files are striped.
CACHE_BYTES = 256 * 2**20


def run(job: StackBands, monitor: Monitor) -> Stacked:
    found = list({one.name: one for path in job.inputs for one in products.find(Path(path))}.values())
    files = [band.path for one in found for band in (*one.bands, one.quality)]
    outputs.check([job.output], job.overwrite, [*job.inputs, *files])
    roles = _shared_roles(found, monitor)
    names = ", ".join(one.name for one in found)
    with ExitStack() as stack:
        path = stack.enter_context(outputs.whole_geotiff(Path(job.output)))
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES))
        crs, transform, (height, width) = _grid(found, job)
        layers = [_Layers(one, roles, crs, transform, (height, width), stack) for one in found]
        layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "interleave": "band", "predictor": 2}
        target = stack.enter_context(
            rasterio.open(
                path,
                "w",
                "GTiff",
                width,
                height,
                len(roles),
                crs,
                transform,
                "int16",
                NODATA,
                **layout,
                **outputs.FAST_TIFF,
            )
        )

        def work(window: Window) -> tuple[Window, Array, Array]:
            monitor.check()
            return window, *_mosaic(layers, window, len(roles))

        windows = subdivide(Window(0, 0, width, height), BLOCK_PX, BLOCK_PX)
        clear, imaged, hulls = 0, 0, []
        blocks = stack.enter_context(closing(tiler.stream(work, windows, 3)))
        for window, values, seen in monitor.track(blocks, len(windows), "Stacking"):
            target.write(values, window=window)
            clear += int(np.count_nonzero(values[0] != NODATA))
            imaged += int(np.count_nonzero(seen))
            hulls.append(_hull(seen, target.window_transform(window)))
        if not clear:
            fault = "is wholly cloud and shadow" if imaged else "has no imagery"
            raise ImageryError(f"{names} {fault}{' within EXTENT' * bool(job.extent)}. Choose another date or place.")
        ground = shapely.union_all(hulls).simplify(transform.a).segmentize(200 * transform.a)
        degrees = reproject_shapes(ground, crs, WGS84)
        target.descriptions, target.scales = roles, [1 / REFLECTANCE_SCALE] * len(roles)
        target.update_tags(DATE=found[0].date, PRODUCTS=names, **{quality.IMAGED_TAG: shapely.to_wkt(degrees, 7)})
    monitor.log(f"Stacked {', '.join(roles)} of {found[0].date}. Cloud and shadow mask {1 - clear / imaged:.0%}.")
    return Stacked(job.output, found[0].date, roles, round(float(clear / imaged), 4))


def as_raster(raster: Raster, monitor: Monitor) -> Raster:
    """`raster`, or if it is really a downloaded product, that stacked into a scratch file."""
    if not (name := _product_name(raster.path)):
        return raster
    target = str(monitor.scratch() / "stack.tif")
    with monitor.off_the_clock():
        run(StackBands(inputs=(raster.path,), output=target), monitor)
    return replace(raster, path=target, name=name, copied=True)


def _product_name(path: str) -> str | None:
    if not products.is_download(Path(path)):
        return None
    # Some raster formats are folders or archives too.
    try:
        with dataset.open_raster(Raster(path)) as source:
            if source.count:
                return None
    except ImageryError:
        pass
    return products.find(Path(path))[0].name


def _shared_roles(found: Sequence[Product], monitor: Monitor) -> tuple[str, ...]:
    if len({one.date for one in found}) > 1:
        dates = ", ".join(sorted({one.date for one in found}))
        raise ImageryError(f"These products are of different dates ({dates}). Stack each date on its own.")
    lacking = set()
    for one in found:
        for band in (*one.bands, one.quality):
            fault = f"{one.name} lacks its {band.role} band, the file that ends in {band.ending}."
            if band.path is None and (band.role in REQUIRED or band is one.quality):
                raise ImageryError(f"{fault} Download that too, and keep it with the others.")
            if band.path is None:
                monitor.warn(f"{fault} It is left out.")
                lacking.add(band.role)
    return tuple(role for role in ROLES if role not in lacking)


def _grid(found: Sequence[Product], job: StackBands) -> tuple[CRS, Affine, tuple[int, int]]:
    """The first product's pixels, over the ground of all of them."""
    grids = []
    for one in found:
        with dataset.open_raster(Raster(one.bands[0].path or "")) as source:
            grids.append((source.crs, source.transform, shapely.box(*source.bounds)))
    crs, transform, _ = grids[0]

    def placed(box: shapely.Polygon, source: CRS) -> shapely.Geometry:
        return reproject_ground(box, source, crs)

    ground = shapely.union_all([placed(box, own) for own, _, box in grids])
    if job.extent:
        wanted = placed(shapely.box(*job.extent), parse_crs(job.extent_crs) if job.extent_crs else crs)
        if not (part := ground.intersection(wanted)).area:
            raise ImageryError(
                f"EXTENT and the product don't overlap. {found[0].name} covers {describe_bounds(ground.bounds)} in "
                f"{crs}; EXTENT covers {describe_bounds(job.extent)}. Check its CRS."
            )
        ground = part
    edges = boxes.transformed(~transform, np.array([ground.bounds]))[0].round(4)
    left, top, right, bottom = *map(math.floor, edges[:2]), *map(math.ceil, edges[2:])
    return crs, transform @ Affine.translation(left, top), (bottom - top, right - left)


class _Layers:
    """A product's files on the output's grid."""

    def __init__(
        self,
        product: Product,
        roles: Sequence[str],
        crs: CRS,
        transform: Affine,
        shape: tuple[int, int],
        stack: ExitStack,
    ) -> None:
        self.quality = product.quality
        self.bands = [band for band in product.bands if band.role in roles]
        self._files = {}
        for band in (*self.bands, self.quality):
            source = stack.enter_context(dataset.open_raster(Raster(band.path or "")))
            fill = 1 if band.role == "qa_pixel" else 0
            to_file = ~source.transform @ transform
            shift = round(to_file.c), round(to_file.f)
            inside = min(shift) >= 0 and shift[0] + shape[1] <= source.width and shift[1] + shape[0] <= source.height
            if not (source.crs == crs and inside and to_file.almost_equals(Affine.translation(*shift))):
                how = Resampling.nearest if band is self.quality else Resampling.bilinear
                grid = {"crs": crs, "transform": transform, "height": shape[0], "width": shape[1]}
                source = stack.enter_context(WarpedVRT(source, src_nodata=fill, nodata=fill, resampling=how, **grid))
                shift = 0, 0
            self._files[band] = source, shift, threading.Lock()

    def read(self, band: Band, window: Window) -> Array:
        source, (left, top), lock = self._files[band]
        with lock, dataset.reading(Raster(band.path or "")):
            return source.read(
                1, window=Window(window.col_off + left, window.row_off + top, window.width, window.height)
            )


def _mosaic(layers: Sequence[_Layers], window: Window, count: int) -> tuple[Array, Array]:
    """Reflectance from the first product that is clear at each pixel, and where any imaged the ground."""
    values = np.full((count, window.height, window.width), NODATA, np.int16)
    imaged = np.zeros(values.shape[1:], bool)
    for product in layers:
        codes = product.read(product.quality, window)
        imaged |= quality.IMAGED[product.quality.role](codes)
        wanted = quality.CLEAR[product.quality.role](codes) & (values[0] == NODATA)
        if not wanted.any():
            continue
        numbers = [product.read(band, window) for band in product.bands]
        for plane in numbers:
            wanted &= plane != 0
        for target, band, plane in zip(values, product.bands, numbers, strict=True):
            gain, bias = band.scale * REFLECTANCE_SCALE, band.offset * REFLECTANCE_SCALE
            np.copyto(target, cv2.addWeighted(plane, gain, plane, 0, bias, dtype=cv2.CV_16S), where=wanted)
    return values, imaged


def _hull(mask: Array, to_map: Affine) -> shapely.Geometry:
    rows = np.flatnonzero(mask.any(1))
    first, last = mask.argmax(1)[rows], mask.shape[1] - mask[:, ::-1].argmax(1)[rows]
    corners = np.vstack([np.column_stack([x, y]) for x in (first, last) for y in (rows, rows + 1)])
    return shapely.linestrings(boxes.apply(to_map, corners)).convex_hull if len(rows) else shapely.Polygon()
