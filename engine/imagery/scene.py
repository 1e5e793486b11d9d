"""A scene: a raster, a choice of its bands, and its place on the ground."""

import datetime
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Self

import numpy as np
import shapely
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from ...jobs import ImageryError, OptionError, Raster
from ..boxes import Array
from ..monitor import Monitor
from ..products import products
from . import bands, quality
from .dataset import open_raster, reading, source_name
from .ground import WGS84, Placement, reproject_shapes

DATE_TAGS = ("DATE", "ACQUISITION_DATE", "ACQUISITIONDATETIME", "DATE_ACQUIRED", "SENSING_TIME", "PRODUCT_START_TIME")
DATE = re.compile(r"(?<![0-9a-zA-Z])((?:19[7-9]|20\d)\d)([-_]?)(\d\d)\2(\d\d)(?![0-9a-fA-F])")


@dataclass(frozen=True)
class Scene:
    raster: Raster
    name: str
    date: str | None
    width: int
    height: int
    placement: Placement
    #: In map units, as is every geometry that goes with a scene.
    footprint: shapely.Polygon
    #: The band number of each role, in the order that they are read.
    bands: dict[str, int]
    alpha: int | None
    has_mask: bool
    #: The number of each band that marks cloud, by its kind.
    quality: dict[str, int]
    #: For each band of the file, the scale and offset from its numbers to physical units.
    calibration: tuple[tuple[float, float], ...]
    #: The ground that the sensor saw, cloudy or not, where the file says so. Otherwise the footprint.
    imaged: shapely.Geometry
    #: Red, green and blue (3, entries), then opacity, for a paletted raster.
    palette: Array | None
    #: Band number, lowest and highest value of each no-data range.
    nodata: tuple[tuple[int, float, float], ...]
    #: Whether the offset is known to be right. A scale alone is often tagged without it.
    calibrated: bool
    dtype: str
    eight_bit: bool
    #: PIXEL_SIZE, which counts only where there is no georeference.
    stated_pixel_size: float | None
    #: All that GDAL reads for it.
    files: tuple[str, ...]

    @classmethod
    def open(
        cls,
        raster: Raster,
        chosen_bands: str | None = None,
        pixel_size: float | None = None,
        roles: Sequence[str] | None = None,
        optional: Container[str] = (),
    ) -> Self:
        """Describe `raster`. With `roles` it has those bands, in that order, less any `optional` that it lacks."""
        name = source_name(raster)
        with reading(raster), open_raster(raster) as dataset:
            _check_usable(dataset, name)
            palette = _palette(dataset)
            alpha = bands.alpha_band(dataset)
            origins = products.band_origins(dataset)
            available = bands.roles(dataset, alpha, {number: band.role for number, band in origins.items()})
            if chosen_bands:
                required = roles and [role for role in roles if role not in optional]
                chosen = bands.parse(
                    chosen_bands, required if len(required or ()) == chosen_bands.count(",") + 1 else roles
                )
                count = dataset.count if palette is None else 3
                if not all(1 <= number <= count for number in chosen.values()):
                    raise OptionError(f"BANDS is '{chosen_bands}', but {name} has bands 1 to {count}.")
                # An optional band that BANDS leaves out isn't used.
                available = {role: number for role, number in available.items() if role not in optional}
                available = available | chosen if roles else _only(available, quality.CLEAR) | chosen
                alpha = None if alpha in chosen.values() else alpha
            marks = _only(available, quality.CLEAR)
            available = {role: number for role, number in available.items() if role not in marks}
            placement = Placement.of(dataset, CRS.from_user_input(raster.crs) if raster.crs else None)
            own = [(n, value, value) for n, value in enumerate(dataset.nodatavals, 1) if value is not None]
            footprint = placement.footprint(dataset.width, dataset.height)
            first = next(iter(available.values())) - 1 if palette is None else 0
            scene = cls(
                raster=raster,
                name=name,
                date=_date(dataset, name),
                width=dataset.width,
                height=dataset.height,
                placement=placement,
                footprint=footprint,
                bands=available,
                alpha=alpha,
                has_mask=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset],
                quality=marks,
                calibration=tuple(
                    (origins[number].scale, origins[number].offset) if number in origins else tagged
                    for number, tagged in enumerate(zip(dataset.scales, dataset.offsets, strict=True), 1)
                ),
                imaged=_imaged(dataset, placement.crs, footprint),
                palette=palette,
                nodata=(*(own if raster.use_file_nodata else ()), *raster.nodata),
                calibrated=bool(origins) or any(dataset.offsets) or quality.IMAGED_TAG in dataset.tags(),
                dtype=dataset.dtypes[first],
                eight_bit=palette is not None or (dataset.dtypes[first], dataset.scales[first]) == ("uint8", 1),
                stated_pixel_size=pixel_size,
                files=tuple(dataset.files),
            )
        return (
            scene.with_roles([role for role in roles if role in available or role not in optional]) if roles else scene
        )

    @classmethod
    def open_all(
        cls,
        rasters: Sequence[Raster],
        chosen_bands: str | None,
        pixel_size: float | None,
        roles: Sequence[str] | None,
        optional: Container[str] = (),
        monitor: Monitor | None = None,
    ) -> list[Self]:
        """BANDS describes the first raster, so it isn't forced on another that names its bands otherwise."""
        scenes = [cls.open(raster, chosen_bands, pixel_size, roles, optional) for raster in rasters[:1]]
        first = cls.open(rasters[0]).bands if chosen_bands and rasters[1:] else {}
        for raster in (monitor or Monitor()).track(rasters[1:], len(rasters), "Opening the rasters", (0, 0.01)):
            own = cls.open(raster).bands if chosen_bands else {}
            named = own != first and scenes[0].bands.keys() <= own.keys()
            scenes.append(cls.open(raster, None if named else chosen_bands, pixel_size, roles, optional))
        return scenes

    def with_roles(self, roles: Sequence[str]) -> Self:
        return replace(self, bands=bands.match(self.name, self.bands, roles))

    def in_crs(self, crs: CRS | None) -> Self:
        if self.crs == crs:
            return self
        if self.crs is None or crs is None:
            raise ImageryError(f"Either {self.name} or the first raster has no CRS, so they can't be lined up. Set it.")
        placement = self.placement.in_crs(crs, self.width, self.height)
        footprint = placement.footprint(self.width, self.height)
        if not footprint.is_valid:
            raise ImageryError(f"{self.name} lies far from the first raster. Choose rasters of one place.")
        return replace(
            self, placement=placement, footprint=footprint, imaged=reproject_shapes(self.imaged, self.crs, crs)
        )

    @property
    def crs(self) -> CRS | None:
        return self.placement.crs

    def answers_to(self, source: str) -> bool:
        """Whether a label's `source` names this raster, by file or by layer."""
        names = (self.name, PurePath(self.name).stem, self.raster.name or self.name)
        given = (source.strip(), source_name(Raster(source.strip())))
        return not {name.casefold() for name in names}.isdisjoint(name.casefold() for name in given)

    def metres_per_unit(self, points: Array) -> Array | None:
        """The ground length (N, 2) of a map unit along x and y at each point, or None where that is unknown."""
        measured = self.placement.metres_per_unit(points)
        if measured is None and self.stated_pixel_size:
            return np.full(points.shape, self.stated_pixel_size / np.sqrt(self.placement.pixel_units.prod()))
        return measured

    @cached_property
    def pixel_size(self) -> float | None:
        """The side in metres of a square as large as a pixel at the scene's centre."""
        metres = self.metres_per_unit(shapely.get_coordinates(self.footprint.centroid))
        return None if metres is None else float(np.sqrt(metres.prod() * abs(self.placement.transform.determinant)))

    def describe_bands(self) -> str:
        return f"Bands of {self.name}: {', '.join(f'{role}={number}' for role, number in self.bands.items())}."

    def describe_extent(self) -> str:
        return describe_bounds(self.footprint.bounds) + (f" in {self.crs.to_string():.40}" if self.crs else "")


def describe_bounds(bounds: Sequence[float]) -> str:
    west, south, east, north = bounds
    return f"x {west:.9g} to {east:.9g}, y {south:.9g} to {north:.9g}"


def _only(numbers: dict[str, int], roles: Container[str]) -> dict[str, int]:
    return {role: number for role, number in numbers.items() if role in roles}


def _imaged(dataset: DatasetReader, crs: CRS | None, footprint: shapely.Polygon) -> shapely.Geometry:
    stated = shapely.from_wkt(dataset.tags().get(quality.IMAGED_TAG), on_invalid="ignore")
    if stated is None or crs is None:
        return footprint
    return footprint.intersection(shapely.make_valid(reproject_shapes(stated, CRS.from_string(WGS84), crs)))


def _check_usable(dataset: DatasetReader, name: str) -> None:
    if not dataset.count:
        raise ImageryError(f"{name} holds several rasters. Choose one, such as {(dataset.subdatasets or ['?'])[0]}.")
    if any("complex" in kind for kind in dataset.dtypes):
        raise ImageryError(f"{name} holds complex numbers. Convert it to amplitude first.")
    if dataset.transform.is_degenerate:
        raise ImageryError(f"The pixels of {name} have no size on the map. Georeference it again.")


def _palette(dataset: DatasetReader) -> Array | None:
    if dataset.colorinterp[0] != ColorInterp.palette:
        return None
    colours = dataset.colormap(1)
    return np.array([colours[index] for index in range(len(colours))], np.uint8).T


def _date(dataset: DatasetReader, name: str) -> str | None:
    """When the picture was taken, from its tags or its name. TIFF's own date is when the file was saved."""
    tags = {key.upper(): value for key, value in (dataset.tags() | dataset.tags(ns="IMAGERY")).items()}
    return next(filter(None, map(date_in, (*(tags.get(key, "") for key in DATE_TAGS), name))), None)


def date_in(text: str) -> str | None:
    for year, _, month, day in DATE.findall(text):
        with suppress(ValueError):
            return datetime.date(int(year), int(month), int(day)).isoformat()
    return None
