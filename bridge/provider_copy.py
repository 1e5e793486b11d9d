"""Imagery that only QGIS can read (XYZ, WMS, ECW, virtual rasters), copied to a GeoTIFF for the ground asked for."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateTransformContext,
    QgsDistanceArea,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingFeedback,
    QgsRasterBlockFeedback,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QImage

from ..jobs import CancelledError, ImageryError, LabelError, OptionError, OutputError, Raster
from .rasters import Imagery

MAX_WEB_PIXELS = 500_000_000
BLOCK_PX = 1024
#: Web imagery is fetched at the zoom where a typical object is about this many pixels across.
OBJECT_PX = 64
#: A missing tile covers at least one square of this side, wherever it falls.
HOLE_PX = 100
#: Context for objects at the edge of the ground.
MARGIN_PX = 128
PICTURES = (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)


@dataclass(frozen=True)
class _Grid:
    west: float
    north: float
    step_x: float
    step_y: float

    def extent(self, left: int, top: int, width: int, height: int) -> QgsRectangle:
        x, y = self.west + left * self.step_x, self.north - top * self.step_y
        return QgsRectangle(x, y - height * self.step_y, x + width * self.step_x, y)


def metres_per_unit(imagery: Imagery, at: QgsPointXY) -> float:
    measure = QgsDistanceArea()
    measure.setSourceCrs(imagery.crs, QgsCoordinateTransformContext())
    measure.setEllipsoid("EPSG:7030")
    step = 1e-5 if imagery.crs.isGeographic() else 1
    return measure.measureLine(at, QgsPointXY(at.x(), at.y() + step)) / step


def ground_round(shapes: Sequence[QgsGeometry], imagery: Imagery, metres: float | None) -> tuple[QgsGeometry, float]:
    """What to copy for these objects, and at how many metres a pixel unless that is given."""
    boxes = [box for shape in shapes if not (box := shape.boundingBox()).isNull()]
    if not boxes:
        raise LabelError("The layer of objects has no features. Draw some, or check its filter and selection.")
    unit = metres_per_unit(imagery, boxes[0].center())
    side = statistics.median(math.sqrt(box.area()) for box in boxes) or (metres or 0) * OBJECT_PX / unit
    if not side:
        raise OptionError(f"Points don't say how closely to read {imagery.raster.name}. Set RESOLUTION.")
    ground = QgsGeometry.unaryUnion([QgsGeometry.fromRect(box.buffered(4 * side)) for box in boxes])
    return ground, metres or side * unit / OBJECT_PX


def copy(
    imagery: Imagery, ground: QgsGeometry | None, metres: float | None, target: Path, feedback: QgsProcessingFeedback
) -> Raster:
    """`ground` is in the layer's CRS. `metres` a pixel is used only where the layer has no pixel size of its own."""
    # A layer of our own, since providers belong to the thread that made them.
    layer = QgsRasterLayer(imagery.uri, imagery.raster.name, imagery.provider)
    if not layer.isValid():
        raise ImageryError(f"The layer {imagery.raster.name} can't be read. Check its source and the connection.")
    provider, whole = layer.dataProvider(), layer.extent()
    if provider.capabilities() & Qgis.RasterInterfaceCapability.Size:
        steps, limit = (whole.width() / layer.width(), whole.height() / layer.height()), math.inf
    else:
        steps, limit = (_web_step(imagery, provider, ground, metres),) * 2, MAX_WEB_PIXELS
    asked = ground if provider.nativeResolutions() else None
    ground = QgsGeometry.fromRect(whole) if ground is None else ground.buffer(MARGIN_PX * steps[0], 1)
    ground = ground.intersection(QgsGeometry.fromRect(whole))
    if not ground.area():
        raise ImageryError(f"The ground asked for lies outside {layer.name()}. Check each layer's CRS.")
    if (pixels := ground.area() / steps[0] / steps[1]) > limit:
        raise ImageryError(
            f"That is {pixels / 1e6:,.0f} million pixels of {layer.name()}, and the limit for a web layer is "
            f"{limit / 1e6:,.0f} million. Choose less ground."
        )

    bounds = ground.boundingBox()
    west = whole.xMinimum() + math.floor((bounds.xMinimum() - whole.xMinimum()) / steps[0] + 1e-6) * steps[0]
    north = whole.yMaximum() - math.floor((whole.yMaximum() - bounds.yMaximum()) / steps[1] + 1e-6) * steps[1]
    width = math.ceil((bounds.xMaximum() - west) / steps[0] - 1e-6)
    height = math.ceil((north - bounds.yMinimum()) / steps[1] - 1e-6)
    grid = _Grid(west, north, *steps)
    blocks = [block for block in _blocks(width, height) if ground.intersects(grid.extent(*block))]
    try:
        with gdal.ExceptionMgr(useExceptions=True), _create(target, provider, grid, width, height) as file:
            for number, block in enumerate(blocks):
                feedback.setProgress(100 * number / len(blocks))
                _copy_block(layer, file, grid, block, asked, feedback)
    except RuntimeError as error:
        raise OutputError(f"Can't keep a copy of {layer.name()} in {target.parent}: {error}.") from error
    return replace(imagery.raster, path=str(target), copied=True, open_options=(), config=())


def _web_step(
    imagery: Imagery, provider: QgsRasterDataProvider, ground: QgsGeometry | None, metres: float | None
) -> float:
    """The pixel size to ask for, in map units: that of a zoom level, where the layer has them."""
    name = imagery.raster.name
    if ground is None:
        raise OptionError(f"{name} is a web layer, so choose the ground to search with EXTENT or AREAS.")
    if metres is None:
        raise OptionError(f"{name} is a web layer and the model has no ground resolution, so set RESOLUTION.")
    wanted = metres / metres_per_unit(imagery, ground.boundingBox().center())
    levels = provider.nativeResolutions() or [wanted]
    return max((level for level in levels if level <= 1.2 * wanted), default=min(levels))


def _blocks(width: int, height: int) -> Iterator[tuple[int, int, int, int]]:
    for top, left in product(range(0, height, BLOCK_PX), range(0, width, BLOCK_PX)):
        yield left, top, min(BLOCK_PX, width - left), min(BLOCK_PX, height - top)


def _create(target: Path, provider: QgsRasterDataProvider, grid: _Grid, width: int, height: int) -> gdal.Dataset:
    options = ["TILED=YES", "SPARSE_OK=YES", "BIGTIFF=YES", "COMPRESS=LZW"]
    create = gdal.GetDriverByName("GTiff").Create
    if provider.dataType(1) in PICTURES:
        file = create(str(target), width, height, 4, gdal.GDT_Byte, [*options, "PHOTOMETRIC=RGB", "ALPHA=YES"])
    else:
        kind = gdal.GDT_Byte if provider.dataType(1) == Qgis.DataType.Byte else gdal.GDT_Float32
        file = create(str(target), width, height, provider.bandCount(), kind, options)
        for number in range(1, provider.bandCount() + 1):
            file.GetRasterBand(number).SetDescription(provider.colorInterpretationName(number))
    file.SetGeoTransform((grid.west, grid.step_x, 0, grid.north, 0, -grid.step_y))
    return file


def _gap(layer: QgsRasterLayer) -> ImageryError:
    return ImageryError(
        f"Part of {layer.name()} couldn't be fetched, so the result would have gaps. "
        "Check the connection and that the layer covers this ground at this zoom, and try again."
    )


def _has_hole(opacity: bytes, grid: _Grid, window: tuple[int, int, int, int], asked: QgsGeometry) -> bool:
    """QGIS reports no error for a tile that the server doesn't have, and leaves it clear."""
    left, top, width, height = window
    for y, x in product(range(0, height - HOLE_PX + 1, HOLE_PX), range(0, width - HOLE_PX + 1, HOLE_PX)):
        clear = not any(any(opacity[row * width + x : row * width + x + HOLE_PX]) for row in range(y, y + HOLE_PX))
        if clear and asked.intersects(grid.extent(left + x, top + y, HOLE_PX, HOLE_PX).scaled(0.5)):
            return True
    return False


def _copy_block(
    layer: QgsRasterLayer,
    file: gdal.Dataset,
    grid: _Grid,
    window: tuple[int, int, int, int],
    asked: QgsGeometry | None,
    feedback: QgsProcessingFeedback,
) -> None:
    provider, request = layer.dataProvider(), QgsRasterBlockFeedback()
    link = feedback.canceled.connect(request.cancel, Qt.ConnectionType.DirectConnection)
    blocks = [provider.block(n, grid.extent(*window), *window[2:], request) for n in range(1, layer.bandCount() + 1)]
    feedback.canceled.disconnect(link)
    if feedback.isCanceled():
        raise CancelledError
    # The provider's own text is left out, because it holds the URL and any key in it.
    if request.errors() or not all(block.isValid() for block in blocks):
        raise _gap(layer)
    if provider.dataType(1) in PICTURES:
        image = blocks[0].image().convertToFormat(QImage.Format.Format_RGBA8888)
        content = image.constBits().asstring(image.sizeInBytes())
        if asked is not None and _has_hole(content[3::4], grid, window, asked):
            raise _gap(layer)
        file.WriteRaster(*window, content, buf_pixel_space=4, buf_line_space=4 * window[2], buf_band_space=1)
        return
    for number, block in enumerate(blocks, 1):
        values = block.as_numpy(use_masking=True).astype("float32").filled(math.nan)
        file.GetRasterBand(number).WriteRaster(*window, values.tobytes(), buf_type=gdal.GDT_Float32)
