"""Sentinel-2, Level 2A."""

import re
from pathlib import PurePosixPath
from xml.etree import ElementTree  # nosec B405

from ...jobs import ImageryError
from .download import ROLES, Band, Download, Product

METADATA = re.compile(r"MTD_MSIL(1C|2A)\.xml", re.IGNORECASE)
#: Each role's band, its metres a pixel, and its `band_id`, which counts B8A too.
BANDS = (("B02", 10, 1), ("B03", 10, 2), ("B04", 10, 3), ("B08", 10, 7), ("B11", 20, 11), ("B12", 20, 12))


def read(download: Download, metadata: PurePosixPath) -> Product:
    if "1C" in metadata.name.upper():
        raise ImageryError(
            f"{metadata.name} describes a Level 1 product, which isn't surface reflectance. "
            "Download the Level 2A product, which has MSIL2A in its name."
        )
    # Expat refuses entity bombs, and ElementTree follows no external entity.
    root = ElementTree.fromstring(download.content(metadata))  # nosec B314
    values = {item.tag.rpartition("}")[2].removeprefix("L2A_"): (item.text or "").strip() for item in root.iter()}
    unit = float(values["BOA_QUANTIFICATION_VALUE"])
    # The offset goes by the processing baseline and not the date, since old scenes were processed again.
    usual = -1000 if float(values.get("PROCESSING_BASELINE", 0)) >= 4 else 0
    offsets = {item.get("band_id"): float(item.text or "") for item in root.iterfind(".//{*}BOA_ADD_OFFSET")}

    def band(role: str, code: str, metres: int, *calibration: float) -> Band:
        endings = [f"{code}_{metres}m.{kind}" for kind in ("jp2", "tif")]
        return Band(role, download.find(metadata.parent, endings), endings[0], *calibration)

    bands = tuple(
        band(role, code, metres, 1 / unit, offsets.get(str(number), usual) / unit)
        for role, (code, metres, number) in zip(ROLES, BANDS, strict=True)
    )
    name = values.get("PRODUCT_URI", metadata.parent.name).removesuffix(".SAFE") or "The Sentinel-2 product"
    return Product(name, values["PRODUCT_START_TIME"][:10], bands, band("scl", "SCL", 20))
