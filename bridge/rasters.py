"""Raster layers as plain data."""

import math
from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsCoordinateReferenceSystem, QgsProviderRegistry, QgsRasterLayer

from ..jobs import ImageryError, Raster


@dataclass(frozen=True)
class Imagery:
    """What a job needs of a raster layer. It stays good when the layer is removed."""

    raster: Raster
    crs: QgsCoordinateReferenceSystem
    provider: str
    uri: str

    @property
    def is_file(self) -> bool:
        return self.provider == "gdal"


def source_name(layer: QgsRasterLayer) -> str:
    """For the `source` field. A file's name outlasts the layer's."""
    path = Path(layer.source().partition("|")[0])
    return path.name if layer.providerType() == "gdal" and path.is_file() else layer.name()


def describe(layer: QgsRasterLayer) -> Imagery:
    if not layer.isValid():
        raise ImageryError(f"The layer {layer.name()} can't be read. Repair its data source.")
    provider = layer.dataProvider()
    bands = range(1, layer.bandCount() + 1)
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    ranges = [(band, span.min(), span.max()) for band in bands for span in provider.userNoDataValues(band)]
    raster = Raster(
        path=layer.source().partition("|")[0] if layer.providerType() == "gdal" else "",
        name=layer.name(),
        crs=layer.crs().toWkt() if layer.crs().isValid() else None,
        # QGIS marks the open end of a range with NaN.
        nodata=tuple((n, -math.inf if math.isnan(a) else a, math.inf if math.isnan(b) else b) for n, a, b in ranges),
        use_file_nodata=all(provider.useSourceNoDataValue(n) for n in bands if provider.sourceHasNoDataValue(n)),
        open_options=tuple(option.partition("=")[::2] for option in parts.get("openOptions", ())),
        config=tuple(parts.get("credentialOptions", {}).items()),
    )
    return Imagery(raster, layer.crs(), layer.providerType(), layer.source())
