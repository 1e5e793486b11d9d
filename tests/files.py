"""Writing and reading the engine tests' files."""

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from painting import CRS, NORTH, PIXEL, WEST

TRANSFORM = Affine(PIXEL, 0, WEST, 0, -PIXEL, NORTH)


def save_raster(path, image, attributes=None, **profile):
    size = dict(zip(("count", "height", "width"), image.shape, strict=True))
    with rasterio.open(path, "w", dtype=image.dtype, **size, **{"crs": CRS, "transform": TRANSFORM} | profile) as file:
        for name, value in (attributes or {}).items():
            setattr(file, name, value)
        file.write(image)
    return path


def save_layer(path, rows, field="class", crs=CRS, **columns):
    """`rows` are pairs of a value for `field` and a geometry or a box."""
    shapes = [shapely.box(*shape) if isinstance(shape, tuple) else shape for _, shape in rows]
    columns = {field: [name for name, _ in rows], **columns}
    values = [np.array(column, object) for column in columns.values()]
    pyogrio.raw.write(path, shapely.to_wkb(shapes), values, list(columns), crs=crs, geometry_type="Unknown")
    return path


def read_layer(path):
    meta, _, geometry, values = pyogrio.raw.read(path)
    columns = dict(zip(meta["fields"], values, strict=True))
    return columns if geometry is None else columns | {"shape": shapely.from_wkb(geometry), "crs": meta["crs"]}


def read_objects(path):
    layer = read_layer(path)
    return list(zip(layer["class"], map(tuple, shapely.bounds(layer["shape"])), strict=True))
