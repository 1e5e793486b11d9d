"""Recognising products, and bands that were taken from one."""

import datetime
import re
import tarfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import ParseError  # nosec B405

from rasterio.io import DatasetReader

from ...jobs import ImageryError
from . import landsat, sentinel2
from .download import Band, Download, Product

MISSIONS = (landsat, sentinel2)
ARCHIVES = (".zip", ".tar", ".gz", ".tgz")
#: A band's file, and how many folders above it the metadata lies.
BAND_FILES = {re.compile(r"_SR_B\d\.TIF$", re.IGNORECASE): 0, re.compile(r"_B\d\d_\d0m\.jp2$"): 4}
UNREADABLE = (ValueError, KeyError, TypeError, AttributeError, ArithmeticError, ParseError)
DAMAGED = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def is_download(path: Path) -> bool:
    return path.is_dir() or _is_metadata(path.name) or (path.suffix.lower() in ARCHIVES and path.is_file())


def find(path: Path, quietly: bool = False) -> list[Product]:
    """The products in a folder or an archive, or the one that a metadata file describes.

    `quietly` allows there to be none, and leaves the archives in a folder closed.
    """
    if not path.exists():
        raise ImageryError(f"There is no product at {path}. Choose its folder, tar, zip or metadata file.")
    alone = _is_metadata(path.name)
    download = Download.of(path.parent if alone else path)
    found: dict[str, Product] = {}
    for name in [PurePosixPath(path.name)] if alone else download.names:
        for mission in MISSIONS:
            if mission.METADATA.fullmatch(name.name):
                try:
                    product = mission.read(download, name)
                    datetime.date.fromisoformat(product.date)
                except (*UNREADABLE, *DAMAGED) as error:
                    raise ImageryError(f"{name.name} is damaged or incomplete ({error}). Download it again.") from error
                found.setdefault(product.name, product)
    for file in sorted(path.iterdir()) if path.is_dir() and not quietly else ():
        if file.suffix.lower() in ARCHIVES and (tarfile.is_tarfile(file) or file.suffix.lower() != ".gz"):
            found = {product.name: product for product in find(file, quietly=True)} | found
    if not (found or quietly):
        raise ImageryError(
            f"{path.name} holds no Landsat or Sentinel-2 metadata file (*_MTL.txt or MTD_MSIL2A.xml). "
            "Choose the product as it was downloaded, with that file in it."
        )
    return list(found.values())


def band_origins(dataset: DatasetReader) -> dict[int, Band]:
    """The bands of `dataset` that are a product's files, as in a virtual raster built from them."""
    if set(dataset.dtypes) != {"uint16"} or set(dataset.scales) != {1}:
        return {}
    files = [Path(file) for file in dataset.files]
    folders = {
        file.absolute().parents[up]
        for file in files
        for pattern, up in BAND_FILES.items()
        if pattern.search(file.name) and len(file.absolute().parents) > up
    }
    bands: dict[str, Band] = {}
    for folder in folders:
        with suppress(ImageryError):
            bands |= {
                Path(band.path).name: band for one in find(folder, quietly=True) for band in one.bands if band.path
            }
    origins = {}
    for number in dataset.indexes if bands else ():
        sources = "".join(dataset.tags(number, ns="vrt_sources").values()) or dataset.name
        named = [band for name, band in bands.items() if name in sources]
        if len({(band.role, band.scale, band.offset) for band in named}) == 1 and "<Scale" not in sources:
            origins[number] = named[0]
    return origins


def _is_metadata(name: str) -> bool:
    return any(mission.METADATA.fullmatch(name) for mission in MISSIONS)
