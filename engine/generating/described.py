"""Rasters, each with whatever is known of it: a caption or labels, and a row of a metadata table."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...jobs import ImageryError, LabelError, LabelJob, Raster
from ...models.card import Site
from ..imagery.bands import RGB
from ..imagery.scene import Scene, date_in
from ..labels import classes, datasets, layers
from ..labels.formats import sheets, sidecars, tabular
from ..labels.formats.folder import Folder
from ..labels.formats.sample import at, numbers, text_of
from ..labels.labelled import check_overlap, read_areas
from ..labels.table import Table
from ..monitor import Monitor

IMAGE = (*tabular.IMAGE, "file", "path", "name")
#: The names that each field of a `Site` may have in the table.
COLUMNS = {
    "longitude": ("lon", "longitude", "lng", "long"),
    "latitude": ("lat", "latitude"),
    "resolution": ("gsd", "gsd_m", "resolution", "pixel_size"),
    "cloud": ("cloud", "cloud_cover", "cloud_fraction", "clouds"),
    "date": ("date", "timestamp", "datetime"),
    "caption": ("caption", "text", "prompt"),
}


@dataclass(frozen=True)
class Described:
    #: With red, green and blue, or one band.
    scene: Scene
    #: The fields of a `Site` that the table, the caption file or the date states.
    stated: dict[str, Any] = field(default_factory=dict)
    #: In the scene's map units.
    labels: Table | None = None
    area: shapely.Geometry | None = None


def read(job: LabelJob, monitor: Monitor) -> list[Described]:
    scenes = [_in_colour(scene) for scene in Scene.open_all(job.inputs, job.bands, job.pixel_size, None)]
    found = [Described(scene, _with_date(scene, _caption_beside(Path(scene.raster.path)))) for scene in scenes]
    if job.labels:
        tables = layers.read_labels(job.labels, job.class_field, scenes)
        check_overlap("LABELS", tables, scenes)
        found = [replace(one, labels=table) for one, table in zip(found, tables, strict=True)]
    if job.areas and scenes:
        found = [replace(one, area=area) for one, area in zip(found, read_areas(job, scenes), strict=True)]
    if job.dataset:
        found += _dataset(job, job.dataset, monitor)
    return _named(found, job.classes, monitor)


def _dataset(job: LabelJob, dataset: str, monitor: Monitor) -> list[Described]:
    folder = Folder(Path(dataset), job.class_field, monitor)
    _, label_files = datasets.claimed(folder) or (None, [])
    rows, taken = _table(folder), set(label_files)
    images = [image for image in folder.images if not sidecars.is_mask(image, folder)]
    if not images:
        raise ImageryError(f"There are no images in {folder.root}. Choose a folder of TIFF, JPEG or PNG files.")
    stated = {image: _caption_beside(image, taken) | rows.get(image, {}) for image in images}
    captioned = any("caption" in fields for fields in stated.values())
    samples = datasets.read(dataset, job.class_field, monitor) if label_files and not captioned else []
    labelled, found = {sample.image: sample for sample in samples}, []
    for image in monitor.track(images, len(images), "Opening the images", (0, 0.01)):
        scene = Scene.open(Raster(str(image)), job.bands, stated[image].get("resolution", job.pixel_size))
        labels = datasets.table(labelled[image], scene) if image in labelled else None
        found.append(Described(scene, _with_date(scene, stated[image]), labels))
    coloured = [one for one in found if set(RGB) <= one.scene.bands.keys()] or found
    if others := [one.scene.name for one in found if not set(RGB) <= one.scene.bands.keys()] * (coloured is not found):
        monitor.warn(f"{len(others)} images have no red, green and blue, and aren't used: {', '.join(others[:10])}.")
    return [replace(one, scene=_in_colour(one.scene)) for one in coloured]


def _in_colour(scene: Scene) -> Scene:
    return scene if len(scene.bands) == 1 else scene.with_roles(RGB)


def _caption_beside(image: Path, label_files: Collection[Path] = ()) -> dict[str, Any]:
    file = image.with_suffix(".txt")
    caption = " ".join(text_of(file).split()) if file.is_file() and file not in label_files else ""
    return {"caption": caption} if caption else {}


def _with_date(scene: Scene, stated: dict[str, Any]) -> dict[str, Any]:
    """The product's metadata counts first, then the table, and then the file's name."""
    if not scene.date or ("date" in stated and scene.date == date_in(scene.name)):
        return stated
    try:
        return stated | {"date": Site(date=scene.date).date}
    except ValueError as error:
        raise ImageryError(f"{scene.name} can't be learned from: {error}. Leave it out.") from error


def _describes_images(names: Collection[str]) -> bool:
    return bool({*IMAGE} & {*names}) and any({*usual} & {*names} for usual in COLUMNS.values())


def _table(folder: Folder) -> dict[Path, dict[str, Any]]:
    found: dict[Path, dict[str, Any]] = {}
    for file in folder.label_files(".csv", ".tsv"):
        rows = sheets.rows(file, _describes_images) if sheets.header(folder.head(file), _describes_images) else []
        parsed = []
        for line, row in rows:
            with at(file, f"line {line}"):
                parsed.append(_fields(row))
        in_percent = any(fields.get("cloud", 0) > 1 for fields in parsed)
        for (line, row), fields in zip(rows, parsed, strict=True):
            if in_percent and "cloud" in fields:
                fields["cloud"] /= 100
            name = next(row[column] for column in IMAGE if column in row)
            with at(file, f"line {line}"):
                Site(**fields)
                if (sample := folder.sample(file, name)).missing:
                    raise ValueError(f"there is no image '{name}'")
            found.setdefault(sample.image, {}).update(fields)
    return found


def _fields(row: dict[str, str]) -> dict[str, Any]:
    cells = {name: next((row[one] for one in usual if row.get(one)), "") for name, usual in COLUMNS.items()}
    if bool(cells["longitude"]) != bool(cells["latitude"]):
        raise ValueError("a place needs both a longitude and a latitude")
    date = date_in(cells["date"].replace("/", "-"))
    if cells["date"] and not date:
        raise ValueError(f"'{cells['date']}' isn't a date such as 2021-07-15")
    text = {"date": date, "caption": " ".join(cells["caption"].split())}
    return {name: text.get(name) or float(numbers([cell.rstrip("%")])[0]) for name, cell in cells.items() if cell}


def _named(found: Sequence[Described], chosen: str | None, monitor: Monitor) -> list[Described]:
    """With each label under the name that CLASSES gives it, and without those that it leaves out."""
    counts = Counter(name for one in found if one.labels for name in one.labels.names)
    if not counts:
        if chosen:
            raise LabelError("CLASSES names the classes of labels, and there are none. Give LABELS, or leave it out.")
        return list(found)
    names, lookup = classes.index(counts, chosen, monitor)

    def renamed(table: Table) -> Table:
        indexes = np.array([lookup[name] for name in table.names], int)
        return replace(table, names=np.array(names, object)[indexes.clip(0)])[indexes >= 0]

    return [one if one.labels is None else replace(one, labels=renamed(one.labels)) for one in found]
