"""Label rasters: class codes in any CRS and resolution, read onto a scene's grid."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Self

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from ...jobs import LabelError, Raster, field_text
from .. import boxes
from ..boxes import Array
from ..imagery import dataset
from ..imagery.ground import reproject_ground, reproject_shapes
from ..imagery.scene import Scene

#: GDAL warps only between CRSs, so this stands on both sides where there is none.
ANY_CRS = "EPSG:3857"
#: Corn, soybeans and winter wheat in the Cropland Data Layer's own colours, which vary a little between years.
CDL_COLOURS = {1: (255, 211, 0), 5: (38, 112, 0), 24: (165, 112, 0)}
#: Outside the map, and cloud.
CDL_UNKNOWN = (0, 81)
#: From here down, a value is fill even if the file doesn't say so.
LEAST_CODE = -999


@dataclass(frozen=True)
class Codes:
    source: Scene
    is_cdl: bool
    #: Of the codes from 1, where they have names.
    names: Sequence[str] = ()

    @classmethod
    def open(cls, raster: Raster, is_cdl: bool) -> Self:
        source = Scene.open(raster)
        if source.palette is None and len(source.bands) > 1:
            raise LabelError(f"{source.name} has {len(source.bands)} bands. A LABEL_RASTER has one, of class codes.")
        if source.placement.curved:
            raise LabelError(f"{source.name} is placed by control points. Warp it first (Raster > Projections > Warp).")
        palette = source.palette
        if palette is not None and palette.shape[1] > max(CDL_COLOURS):
            is_cdl |= np.allclose(palette[:3, list(CDL_COLOURS)].T, list(CDL_COLOURS.values()), atol=4)
        with dataset.open_raster(raster) as file:
            tags = file.tags(1)
            is_cdl |= bool(re.search(r"(?<![a-z])cdls?(?![a-z])", source.name.lower()))
            # Rasterize marks its background as no-data. With one class, nothing would be left to tell it from.
            if source.nodata == ((1, 0, 0),) and not is_cdl and len(np.setdiff1d(dataset.sample(file, [1]), [0])) <= 1:
                source = replace(source, nodata=())
        return cls(source, is_cdl, list(takewhile(bool, (tags.get(f"CLASS_{code}", "") for code in count(1)))))

    def footprint_on(self, scene: Scene) -> shapely.Geometry:
        """The ground that this shares with `scene`, in its map units."""
        own, other = self.source, scene.footprint
        shared = own.footprint.intersection(reproject_ground(other, scene.crs, own.crs))
        if not shared.area:
            return shapely.Polygon()
        back = reproject_ground(shared, own.crs, scene.crs)
        return other if back.area > 0.999 * other.area else other.intersection(shapely.make_valid(back))

    def name_of(self, code: float) -> str | None:
        return self.names[int(code) - 1] if code in range(1, len(self.names) + 1) else field_text(code)

    def read(self, crs: CRS | None, to_map: Affine, shape: tuple[int, int], exact: bool = True) -> Array:
        """Codes as floats, with NaN where there is none. If `exact`, finer labels give each pixel their commonest."""
        own = self.source
        finer = reproject_shapes(boxes.outline(to_map, (1, 1)), crs, own.crs).area / abs(
            own.placement.transform.determinant
        )
        how = Resampling.mode if exact and finer > 2 else Resampling.nearest
        crs, own_crs = (crs, own.crs) if crs and own.crs else (ANY_CRS, ANY_CRS)
        grid = {"crs": crs, "transform": to_map, "height": shape[0], "width": shape[1], "resampling": how}
        source = {"src_crs": own_crs, "src_transform": own.placement.transform, "src_nodata": None, "tolerance": 0.01}
        with (
            dataset.reading(own.raster),
            dataset.open_raster(own.raster) as file,
            WarpedVRT(file, dtype="float64", nodata=np.nan, **grid, **source) as warped,
        ):
            codes = warped.read(1)
        for _, low, high in (
            *own.nodata,
            (1, -np.inf, LEAST_CODE),
            *((1, code, code) for code in CDL_UNKNOWN if self.is_cdl),
        ):
            codes[(codes >= low) & (codes <= high)] = np.nan
        return codes
