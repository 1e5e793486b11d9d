"""Downloading the Cropland Data Layer from USDA's CropScape service."""

import http.client
import os
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import shapely

from ... import jobs
from ...jobs import LabelError, OptionError, Raster
from .. import outputs
from ..imagery import dataset
from ..imagery.ground import reproject_ground
from ..imagery.scene import Scene
from ..monitor import Monitor

SERVICE = "https://nassgeodata.gmu.edu/axis2/services/CDLService"
CREDIT = "USDA NASS Cropland Data Layer"
CRS = "EPSG:5070"
COVERED = shapely.box(-2_356_095, 276_915, 2_258_235, 3_172_605)
#: Requests are rounded outwards to this many metres, so that other dates of a place reuse the download.
ROUNDING_M = 3000
TIMEOUT_SECONDS = 180


def fetch(scene: Scene, year: int | None, monitor: Monitor) -> Raster:
    if year is None and scene.date is None:
        raise OptionError(f"{scene.name} has no date in its tags or its name. Give the harvest year as CDL_YEAR.")
    year = year or int((scene.date or "")[-10:-6])
    ground = reproject_ground(scene.footprint, scene.crs, CRS)
    if scene.crs is None or not (ground.is_valid and ground.intersects(COVERED)):
        raise LabelError(
            f"{scene.name} isn't in the contiguous United States, which is all that the Cropland Data Layer covers. "
            "Draw polygons, or give another LABEL_RASTER."
        )
    edges = np.array(ground.intersection(COVERED).bounds) / ROUNDING_M
    box = [int(edge) * ROUNDING_M for edge in (*np.floor(edges[:2]), *np.ceil(edges[2:]))]
    target = jobs.home() / "cdl" / f"CDL_{year}_{'_'.join(map(str, box))}.tif"
    if not target.exists():
        monitor.log(f"Downloading the Cropland Data Layer of {year} for {scene.name}.")
        with monitor.off_the_clock():
            _download(f"GetCDLFile?year={year}&bbox={','.join(map(str, box))}", target, monitor)
    return Raster(str(target))


def _download(query: str, target: Path, monitor: Monitor) -> None:
    remedy = "Try later, set CDL_YEAR to a year that is published, or download it yourself and give it as LABEL_RASTER."
    try:
        answer = b"".join(_get(f"{os.environ.get('ORTHOSCOUT_CDL_SERVICE', SERVICE)}/{query}", monitor))
        if not (link := re.search(rb"<returnURL>\s*([^<\s]+)", answer)):
            raise ConnectionError(_words(answer))
        with outputs.whole(target) as path:
            with path.open("wb") as file:
                file.writelines(_get(link[1].decode().replace("&amp;", "&"), monitor))
            # A page of excuses or half a file mustn't be kept for later runs.
            with dataset.reading(Raster(str(path))), dataset.open_raster(Raster(str(path))) as source:
                source.checksum(1)
    except (ConnectionError, jobs.ImageryError, jobs.OutputError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, ConnectionError) else error
        raise LabelError(f"The Cropland Data Layer couldn't be downloaded ({cause}). {remedy}") from error


def _get(url: str, monitor: Monitor) -> Iterator[bytes]:
    if urlsplit(url).scheme not in {"http", "https"}:
        raise ConnectionError("the service named no web address")
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:  # nosec B310
            while chunk := response.read(2**18):
                monitor.check()
                yield chunk
    except urllib.error.HTTPError as error:
        raise ConnectionError(f"{error.code}: {_words(error.read())}") from error
    except (OSError, http.client.HTTPException) as error:
        raise ConnectionError(str(error)) from error


def _words(page: bytes) -> str:
    return " ".join(re.sub(r"<[^<>]*>", " ", page[:10_000].decode(errors="replace")).split())[:200]
