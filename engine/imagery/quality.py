"""Which codes of a satellite's quality band mean clear ground."""

from collections.abc import Callable

import numpy as np

from ..boxes import Array

#: The tag in which Stack bands records the ground that was imaged, as WKT in degrees.
IMAGED_TAG = "IMAGED_GROUND"

CLEAR: dict[str, Callable[[Array], Array]] = {
    # Landsat's bits are fill, dilated cloud, cirrus, cloud and shadow. Its own "clear" bit lets shadow through.
    "qa_pixel": lambda codes: codes.astype(np.uint16) & 31 == 0,
    # Sentinel-2's dark ground, vegetation, bare ground, water and unclassified.
    "scl": lambda codes: np.isin(codes, (2, 4, 5, 6, 7)),
}
#: Where the sensor saw anything at all.
IMAGED: dict[str, Callable[[Array], Array]] = {
    "qa_pixel": lambda codes: codes & 1 == 0,
    "scl": lambda codes: codes != 0,
}
