"""Rasters with a vector file or a mask beside each, or in a folder beside theirs."""

import re
from collections.abc import Sequence
from pathlib import Path

from ....jobs import Vector
from .. import layers
from .folder import Folder
from .sample import Label, Sample, text_of

NAME = "rasters with vector files or masks"
VECTORS = (".geojson", ".gpkg", ".shp", ".fgb", ".json")
MARK = r"masks?|labels?|gt|cdl|annotations?|ann_dir"
ENDING, FOLDER = re.compile(rf"[-_. ]({MARK})$", re.IGNORECASE), re.compile(rf"(.*[-_ ])?({MARK})", re.IGNORECASE)
NAMES_FILE = "classes.txt"


def claim(folder: Folder) -> list[Path]:
    vectors = [
        file for file in folder.label_files(*VECTORS) if file.suffix != ".json" or "Feature" in folder.head(file)
    ]
    paired = [file for file in vectors if _images(file, folder)]
    if paired:
        # One whose raster is missing is claimed too, so that it is listed.
        return [file for file in vectors if (file.parent, file.suffix) in {(one.parent, one.suffix) for one in paired}]
    return vectors if folder.chosen else [file for file in folder.images if is_mask(file, folder)]


def read(files: list[Path], folder: Folder) -> list[Sample]:
    names = [text_of(file).strip().split("\n") for file in folder.files if file.name == NAMES_FILE]
    names = [own[bool(re.fullmatch(r"_*(background|unlabell?ed)_*", own[0].strip().lower())) :] for own in names]
    samples = []
    for file in files:
        folder.monitor.check()
        samples.append(sample := folder.sample(file, ENDING.sub("", file.stem), among=_images(file, folder)))
        if file.suffix.lower() in VECTORS:
            table = layers.read_file(Vector(str(file)), file.name, folder.class_field)
            sample.labels = list(map(Label, table.shapes, table.names, strict=True))
            sample.space, sample.crs = "map", table.crs
        else:
            sample.mask, sample.mask_names = file, names[0] if names else ()
    if any(sample.mask for sample in samples):
        if unmasked := [one.image.name for one in folder.with_negatives(samples)[len(samples) :]]:
            folder.monitor.warn(f"{len(unmasked)} images have no mask and aren't used: {', '.join(unmasked[:10])}.")
        return samples
    return folder.with_negatives(samples)


def is_mask(file: Path, folder: Folder) -> bool:
    inside = file.relative_to(folder.root).parts[:-1] if file.is_relative_to(folder.root) else ()
    return bool(ENDING.search(file.stem) or any(map(FOLDER.fullmatch, inside)))


def _images(file: Path, folder: Folder) -> list[Path]:
    named = folder.named(file.stem) + folder.named(ENDING.sub("", file.stem))
    return [image for image in dict.fromkeys(named) if not is_mask(image, folder)]


def image_path(split: str, name: str) -> str:
    return f"images/{split}/{name}"


def mask_path(split: str, stem: str) -> str:
    return f"masks/{split}/{stem}.png"


def write(samples: Sequence[Sample], names: Sequence[str], root: Path) -> None:
    """The masks are written with the tiles. Line N names the value N."""
    (root / NAMES_FILE).write_text("".join(f"{' '.join(name.split())}\n" for name in names), encoding="utf-8")
