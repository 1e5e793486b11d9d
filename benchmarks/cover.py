"""The wheat and the buildings as benchmark inputs, and the score of a class raster on them."""

from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import rasterio.vrt
import shapely
from rasterio.features import rasterize
from rasterio.warp import transform_geom

from ..engine import api
from ..engine.boxes import Array
from ..tools.places import DATA
from .harness import WORK

WHEAT = "wheat=22,23,24"
BUILDINGS = DATA / "buildings-kampala" / "labels.geojson"


def landsat(split: str) -> Path:
    return DATA / "wheat" / f"lc8_2015245_{split}.tif"


def cdl(split: str) -> Path:
    return DATA / "wheat" / f"cdl_2015_{split}.tif"


def kampala(part: str) -> Path:
    return DATA / "buildings-kampala" / f"kampala_{part}.tif"


def wheat(split: str) -> np.ma.MaskedArray:
    with rasterio.open(cdl(split)) as labels, rasterio.open(landsat(split)) as image:
        codes = labels.read(1)
        return np.ma.array(np.isin(codes, (22, 23, 24)), mask=np.isin(codes, (0, 81)) | ~image.read_masks().all(0))


def buildings(part: str) -> np.ma.MaskedArray:
    shapes = shapely.from_wkb(pyogrio.raw.read(BUILDINGS)[2])
    with rasterio.open(kampala(part)) as image:
        placed = transform_geom("EPSG:4326", image.crs, list(shapes))
        return np.ma.array(rasterize(placed, image.shape, transform=image.transform, dtype="uint8") > 0, mask=False)


def mapped(model: Path, image: Path) -> Array:
    """The model's first class, on the image's own pixels."""
    api.segment(image, model, output_raster=WORK / "classes.tif", overwrite=True)
    with (
        rasterio.open(image) as source,
        rasterio.open(WORK / "classes.tif") as result,
        rasterio.vrt.WarpedVRT(result, transform=source.transform, width=source.width, height=source.height) as same,
    ):
        return same.read(1) == 1


def score(found: Array, truth: np.ma.MaskedArray) -> dict[str, float]:
    return {"IoU": (found & truth).sum() / (found | truth).sum(), "accuracy": (found == truth).mean()}


def scene(side: int) -> Path:
    """The wheat imagery repeated to `side` pixels square, as a tiled, deflated GeoTIFF."""
    path = WORK / f"landsat-{side}.tif"
    if not path.exists():
        with rasterio.open(landsat("train_a")) as source:
            image, step = source.read(), source.width
            profile = source.profile | {"width": side, "height": side, "zlevel": 1, "bigtiff": "yes", "num_threads": 2}
            with rasterio.open(path.with_suffix(".part"), "w", **profile) as file:
                file.descriptions, file.scales = source.descriptions, source.scales
                for top in range(0, side, step):
                    for left in range(0, side, step):
                        part = image[:, : side - top, : side - left]
                        file.write(part, window=((top, top + part.shape[1]), (left, left + part.shape[2])))
        path.with_suffix(".part").replace(path)
    return path
