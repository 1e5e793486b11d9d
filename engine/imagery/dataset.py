"""Opening rasters, and sampling their values."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import PureWindowsPath

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from ...jobs import ImageryError, Raster, UnreadableRasterError
from ..boxes import Array

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

#: Without these, a truncated JPEG or a missing file of a VRT would read as grey or empty ground.
STRICT = {"GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE", "GDAL_NUM_THREADS": "ALL_CPUS", "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO"}
#: A server isn't asked for its listing, and gets some more chances before hours of work fail.
REMOTE = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE", "GDAL_HTTP_MAX_RETRY": "4", "GDAL_HTTP_RETRY_DELAY": "1"}
SAMPLE_SIDE = 512


def source_name(raster: Raster) -> str:
    """What results and messages call a raster. It never holds a folder, a password or a signed query."""
    if raster.copied and raster.name:
        return raster.name
    path = raster.path.partition("?")[0] if "://" in raster.path else raster.path
    return PureWindowsPath(path.replace('"', "")).name


@contextmanager
def reading(raster: Raster) -> Iterator[None]:
    """GDAL's settings for `raster` on this thread, with its failures as plain errors."""
    try:
        with rasterio.Env(**STRICT | (REMOTE if "://" in raster.path else {}) | dict(raster.config)):
            yield
    except RasterioError as error:
        raise ImageryError(
            f"{source_name(raster)} can't be read to the end ({_reason(error)}). Copy or download it again."
        ) from error


def open_raster(raster: Raster) -> DatasetReader:
    with reading(raster):
        try:
            return rasterio.open(raster.path, **dict(raster.open_options))
        except RasterioError as error:
            raise UnreadableRasterError(
                f"{source_name(raster)} can't be opened as a raster ({_reason(error)}). "
                "Check the path, or save it as a GeoTIFF.",
                raster.path,
            ) from error


def read(dataset: DatasetReader, indexes: Sequence[int], window: Window, shape: tuple[int, int], how: str) -> Array:
    """Bands as (bands, rows, columns), in their own type where OpenCV has it and otherwise as float32."""
    types = {dataset.dtypes[index - 1] for index in indexes}
    if len(types) > 1:
        return np.concatenate([read(dataset, [index], window, shape, how) for index in indexes], dtype=np.float32)
    kind = types.pop() if types <= {"uint8", "uint16", "int16"} else "float32"
    if dataset.driver == "JPEG" and (kind, shape, list(indexes)) == ("uint8", dataset.shape, [1, 2, 3]):
        # GDAL decodes a whole JPEG in less than half the time when it needn't part the bands.
        return dataset.read(out=np.empty((*shape, 3), kind).transpose(2, 0, 1))
    return dataset.read(indexes, window=window, out_shape=shape, out_dtype=kind, resampling=Resampling[how])


def sample(dataset: DatasetReader, indexes: Sequence[int]) -> Array:
    """Values (bands, N) from all over the raster, at a cost that doesn't grow with its size."""
    height, width = dataset.shape
    if dataset.overviews(1) or height * width <= 2**24:
        windows, shape = [Window(0, 0, width, height)], (min(height, SAMPLE_SIDE), min(width, SAMPLE_SIDE))
    else:
        shape = min(height, 64), min(width, 64)
        rows, columns = (np.linspace(0, size - 64, 8).clip(0).astype(int) for size in dataset.shape)
        windows = [Window(column, row, shape[1], shape[0]) for row, column in product(rows, columns)]
    return np.hstack([read(dataset, indexes, window, shape, "nearest").reshape(len(indexes), -1) for window in windows])


def _reason(error: BaseException) -> str:
    return re.sub(r"\S*://\S+", "its URL", str(error.__cause__ or error)).strip().rstrip(".")
