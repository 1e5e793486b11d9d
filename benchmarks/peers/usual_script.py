"""The usual way to map a scene: the published UNet in torch over overlapping windows, then `shapes` to a GeoPackage."""

import json
import sys
import zipfile

import numpy as np
import pyogrio
import rasterio
import safetensors.torch
import shapely
import torch
import torch.nn.functional as F
from rasterio.features import shapes

SIDE, MARGIN = 256, 16

with zipfile.ZipFile(sys.argv[2]) as archive:
    weights = safetensors.torch.load(archive.read("weights.safetensors"))
    low, high = np.array([(b["low"], b["high"]) for b in json.loads(archive.read("card.json"))["bands"]], "f").T


def layer(operation, x, name, **settings):
    return operation(x, weights[f"{name}.weight"], weights[f"{name}.bias"], **settings)


def level(x, name):
    return layer(F.conv2d, layer(F.conv2d, x, f"{name}.0", padding=1).relu(), f"{name}.3", padding=1).relu()


def unet(x):
    skips = []
    for n in range(5):
        skips.append(level(F.max_pool2d(skips[-1], 2) if n else x, f"down.{n}"))
    x = skips.pop()
    for n in range(4):
        x = level(torch.cat([layer(F.conv_transpose2d, x, f"enlarge.{n}", stride=2), skips.pop()], 1), f"up.{n}")
    return layer(F.conv2d, x, "output")


with rasterio.open(sys.argv[1]) as source:
    step, profile = SIDE - 2 * MARGIN, source.profile
    image = np.pad(source.read(), ((0, 0), (MARGIN, SIDE), (MARGIN, SIDE)))
mask = np.zeros(image.shape[1:], np.uint8)
with torch.inference_mode():
    for top in range(0, profile["height"], step):
        for left in range(0, profile["width"], step):
            bands = image[:, top : top + SIDE, left : left + SIDE].clip(0) * np.float32(1e-4)
            scaled = ((bands - low[:, None, None]) / (high - low)[:, None, None]).clip(0, 2)
            window = np.vstack([scaled, bands[3:] / (bands[3] + bands[2] + 5e-4)])
            wheat = (unet(torch.from_numpy(window)[None])[0].diff(dim=0)[0] < 0).numpy() & (bands[3] > 0)
            mask[top : top + step, left : left + step] = wheat[MARGIN:-MARGIN, MARGIN:-MARGIN]
mask = mask[: profile["height"], : profile["width"]]
with rasterio.open("usual.tif", "w", **profile | {"count": 1, "dtype": "uint8", "nodata": None}) as file:
    file.write(mask, 1)
polygons = [shapely.geometry.shape(one) for one, _ in shapes(mask, mask > 0, transform=profile["transform"])]
pyogrio.raw.write("usual.gpkg", shapely.to_wkb(polygons), [], [], geometry_type="Polygon", crs=profile["crs"].to_wkt())
print(len(polygons))
