"""Landsat 4 to 9, Collection 2 Level 2."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from xml.etree import ElementTree  # nosec B405

from ...jobs import ImageryError
from .download import ROLES, Band, Download, Product

METADATA = re.compile(r".*_MTL\.(txt|json|xml)", re.IGNORECASE)
OLI_NUMBERS, TM_NUMBERS = (2, 3, 4, 5, 6, 7), (1, 2, 3, 4, 5, 7)


def read(download: Download, metadata: PurePosixPath) -> Product:
    groups = _groups(download.content(metadata), metadata.suffix.lower())
    contents = groups.get("PRODUCT_CONTENTS", {})
    # Level 1 factors stand in another group under the same keys.
    factors = groups.get("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS")
    if not contents and "PRODUCT_METADATA" not in groups:
        raise ValueError("it describes no product")
    if not contents.get("PROCESSING_LEVEL", "").startswith("L2"):
        raise ImageryError(
            f"{metadata.name} describes a Level 1 product, which isn't surface reflectance. "
            "Download the Collection 2 Level 2 product, which has L2SP in its name."
        )
    name, image = contents["LANDSAT_PRODUCT_ID"], groups["IMAGE_ATTRIBUTES"]
    if factors is None:
        raise ValueError("it has no surface reflectance factors")

    def band(role: str, ending: str, *calibration: float) -> Band:
        return Band(role, download.find(metadata.parent, [f"{name}_{ending}"]), ending, *calibration)

    numbers = OLI_NUMBERS if image["SPACECRAFT_ID"] in {"LANDSAT_8", "LANDSAT_9"} else TM_NUMBERS
    bands = tuple(
        band(role, f"SR_B{n}.TIF", *(float(factors[f"REFLECTANCE_{term}_BAND_{n}"]) for term in ("MULT", "ADD")))
        for role, n in zip(ROLES, numbers, strict=True)
    )
    return Product(name, image["DATE_ACQUIRED"], bands, band("qa_pixel", "QA_PIXEL.TIF"))


def _groups(content: bytes, suffix: str) -> Mapping[str, Mapping[str, str]]:
    if suffix == ".json":
        return json.loads(content)["LANDSAT_METADATA_FILE"]
    if suffix == ".xml":
        # Expat refuses entity bombs, and ElementTree follows no external entity.
        root = ElementTree.fromstring(content)  # nosec B314
        return {group.tag: {item.tag: item.text or "" for item in group} for group in root}
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    group = ""
    for key, value in re.findall(r'(\w+) *= *"?([^"\r\n]*)', content.decode("utf-8-sig")):
        if key == "GROUP":
            group = value.strip()
        groups[group][key] = value.strip()
    return dict(groups)
