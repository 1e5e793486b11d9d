"""Where a raster's pixels lie on the map, and how long map units are on the ground."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import rasterio.warp
import shapely
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.io import DatasetReader
from rasterio.transform import GCPTransformer, RPCTransformer

from ...jobs import ImageryError, OptionError
from .. import boxes
from ..boxes import Array

WGS84 = "EPSG:4326"
EQUATOR_RADIUS_M, ECCENTRICITY_SQUARED = 6378137.0, 0.00669437999014
#: QGIS draws an image with no georeference below the x axis, a map unit to a pixel.
UNREFERENCED = Affine.scale(1, -1)


@dataclass(frozen=True)
class Curved:
    """Points (N, 2) from raster pixels to map units and back, where no affine transform does that."""

    to_map: Callable[[Array], Array]
    to_pixels: Callable[[Array], Array]

    @classmethod
    def by(cls, transformer: Any) -> Self:
        """From GDAL's transformer for ground control points or rational polynomials."""
        lock = threading.Lock()

        def to_map(pixels: Array) -> Array:
            with lock:
                return np.column_stack(transformer.xy(pixels[:, 1], pixels[:, 0], offset="ul"))

        def to_pixels(points: Array) -> Array:
            with lock:
                return np.column_stack(transformer.rowcol(*points.T, op=np.positive)[::-1])

        return cls(to_map, to_pixels)

    def best_fit(self, width: int, height: int) -> Affine:
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float) * (width, height)
        return Affine(*np.linalg.lstsq(np.c_[corners, np.ones(4)], self.to_map(corners))[0].T.ravel())


@dataclass(frozen=True)
class Placement:
    """The mapping between raster pixels and map units."""

    #: Raster pixels to map units. Only a best fit where the mapping is `curved`.
    transform: Affine
    crs: CRS | None
    curved: Curved | None = None

    @classmethod
    def of(cls, dataset: DatasetReader, crs: CRS | None) -> Self:
        """The placement of `dataset`, with `crs` in place of its own when given."""
        if not dataset.transform.is_identity:
            return cls(dataset.transform, crs or dataset.crs or None)
        points, points_crs = dataset.gcps
        if len(points) >= 3:
            curved, own = Curved.by(GCPTransformer(points)), points_crs
        elif dataset.rpcs:
            curved, own = Curved.by(RPCTransformer(dataset.rpcs)), CRS.from_string(WGS84)
        else:
            return cls(UNREFERENCED, crs or dataset.crs or None)
        return cls(curved.best_fit(dataset.width, dataset.height), crs or own or None, curved)

    def in_crs(self, crs: CRS, width: int, height: int) -> Placement:
        curved = Curved(
            lambda pixels: reproject(self.to_map(pixels), self.crs, crs),
            lambda points: self.to_pixels(reproject(points, crs, self.crs)),
        )
        return Placement(curved.best_fit(width, height), crs, curved)

    def to_map(self, pixels: Array) -> Array:
        return self.curved.to_map(pixels) if self.curved else boxes.apply(self.transform, pixels)

    def to_pixels(self, points: Array) -> Array:
        return self.curved.to_pixels(points) if self.curved else boxes.apply(~self.transform, points)

    def footprint(self, width: int, height: int) -> shapely.Polygon:
        outline = shapely.box(0, 0, width, height)
        if self.curved:
            outline = outline.segmentize(max(width, height) / 16)
        return shapely.transform(outline, self.to_map)

    @property
    def is_bare(self) -> bool:
        """Whether this is a plain picture, which has no place on the map even if it was given a CRS."""
        return self.transform == UNREFERENCED

    @property
    def pixel_units(self) -> Array:
        """The two sides of a pixel, in map units."""
        a, b, _, d, e, _ = self.transform[:6]
        return np.hypot((a, b), (d, e))

    def metres_per_unit(self, points: Array) -> Array | None:
        """The ground length (N, 2) of a map unit along x and y at each point, or None with no georeference."""
        if self.crs is None or self.is_bare:
            return None
        if not (self.crs.is_geographic or self.crs.is_projected):
            return np.full(points.shape, self.crs.units_factor[1])
        step = self.pixel_units.min()
        around = points + np.array([(0, 0), (step, 0), (0, step)])[:, None]
        degrees = reproject(around.reshape(-1, 2), self.crs, WGS84).reshape(around.shape)
        if not (np.abs(degrees[..., 1]) <= 90).all():
            raise ImageryError(f"The raster's coordinates aren't on the Earth in {self.crs}. Assign its true CRS.")
        here, *beside = earth_centred(degrees)
        return np.linalg.norm(np.stack(beside, 1) - here[:, None], axis=-1) / step


def earth_centred(degrees: Array) -> Array:
    """Longitudes and latitudes (..., 2) as metres (..., 3) from the Earth's centre."""
    longitude, latitude = np.moveaxis(np.radians(degrees), -1, 0)
    normal = EQUATOR_RADIUS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    radius, height = normal * np.cos(latitude), normal * (1 - ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.stack([radius * np.cos(longitude), radius * np.sin(longitude), height], -1)


def parse_crs(text: str) -> CRS:
    try:
        return CRS.from_user_input(text)
    except ValueError as error:
        raise OptionError(f"'{text}' isn't a known CRS. Give one such as EPSG:32614.") from error


def reproject(points: Array, source: CRS | str, target: CRS | str) -> Array:
    """Points (N, 2) in another CRS. All are NaN if any has no place there."""
    try:
        return np.column_stack(rasterio.warp.transform(source, target, *points.T))
    except CPLE_BaseError:
        return np.full(points.shape, np.nan)


def reproject_shapes(shapes: Any, source: CRS | None, target: CRS | None) -> Any:
    """One geometry, or an array of them, in another CRS. Without both CRSs, coordinates stay as they are."""
    if source is None or target is None or source == target:
        return shapes
    points = reproject(shapely.get_coordinates(shapes), source, target)
    if np.isfinite(points).all():
        return shapely.transform(shapes, lambda _: points)
    if isinstance(shapes, np.ndarray):
        return np.array([reproject_shapes(shape, source, target) for shape in shapes], object)
    return shapely.Polygon()


def reproject_ground(ground: shapely.Geometry, source: CRS | None, target: CRS | None) -> shapely.Geometry:
    """For a large polygon, whose straight edges bend in another CRS."""
    return reproject_shapes(ground.segmentize(ground.length / 64), source, target)
