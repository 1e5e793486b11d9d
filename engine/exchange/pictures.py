"""Tiles as picture files that keep their georeference."""

import re
from pathlib import Path
from xml.sax.saxutils import escape  # nosec B406

import cv2
import numpy as np
import rasterio
from affine import Affine

from ...jobs import OptionError
from ..boxes import Array
from ..imagery.bands import RGB
from ..imagery.reader import Pixels
from ..imagery.scene import Scene

JPEG_QUALITY = 95
WORLD_FILES = {".jpg": ".jgw", ".png": ".pgw"}


def suffix_for(scene: Scene, wanted: str) -> str:
    """Left to choose, only what was JPEG already becomes JPEG, so that nothing more is lost."""
    plain = scene.eight_bit and (sorted(scene.bands) == sorted(RGB) or len(scene.bands) == 1)
    if wanted == "auto":
        return ".tif" if not plain else ".jpg" if re.search(r"\.jpe?g$", scene.name, re.IGNORECASE) else ".png"
    if wanted != "tif" and not plain:
        raise OptionError(
            f"{scene.name} isn't 8-bit RGB or grey, so its tiles can't be {wanted}. Choose tif, or set BANDS."
        )
    return f".{wanted}"


def save(path: Path, pixels: Pixels, to_map: Affine, scene: Scene) -> None:
    whole = pixels.valid.all()
    values = pixels.values if whole else np.where(pixels.valid, pixels.values, 0)
    if path.suffix != ".tif":
        order = [0] if len(values) == 1 else [list(scene.bands).index(role) for role in RGB[::-1]]
        if order == [2, 1, 0] and values.strides[0] == 1:
            image = cv2.cvtColor(values.transpose(1, 2, 0), cv2.COLOR_RGB2BGR)
        else:
            image = cv2.merge([values[index] for index in order])
        save_plain(path, image, to_map, scene)
        return
    count, height, width = values.shape
    layout = {
        "compress": "deflate",
        "zlevel": 1,
        "photometric": "rgb" if tuple(scene.bands)[:3] == RGB else "minisblack",
    }
    with rasterio.open(
        path, "w", "GTiff", width, height, count, scene.crs, to_map, values.dtype, alpha="unspecified", **layout
    ) as file:
        file.descriptions = list(scene.bands)
        if scene.palette is None:
            file.scales, file.offsets = zip(
                *(scene.calibration[number - 1] for number in scene.bands.values()), strict=True
            )
        file.update_tags(**{"DATE": scene.date} if scene.date else {})
        file.write(values)
        if not whole:
            file.write_mask(pixels.valid)


def save_plain(path: Path, image: Array, to_map: Affine, scene: Scene, nodata: int | None = None) -> None:
    """With a world file, which any GIS reads, and GDAL's own sidecar for the CRS."""
    settings = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if path.suffix == ".jpg" else []
    path.write_bytes(cv2.imencode(path.suffix, image, settings)[1].data)
    a, b, c, d, e, f = (to_map @ Affine.translation(0.5, 0.5))[:6]
    path.with_suffix(WORLD_FILES[path.suffix]).write_text("".join(f"{float(term)!r}\n" for term in (a, d, b, e, c, f)))
    crs = f"<SRS>{escape(scene.crs.to_wkt())}</SRS>" if scene.crs else ""
    band = "" if nodata is None else f'<PAMRasterBand band="1"><NoDataValue>{nodata}</NoDataValue></PAMRasterBand>'
    if crs or band:
        Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{crs}{band}</PAMDataset>", encoding="utf-8")
