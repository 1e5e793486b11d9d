"""A data set in any format as samples, and a sample as a label table."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import shapely
from rasterio.features import shapes as trace

from ...jobs import LabelError, Raster
from .. import boxes
from ..boxes import Array
from ..imagery.ground import UNREFERENCED, WGS84, reproject_shapes
from ..imagery.scene import Scene, describe_bounds
from ..monitor import Monitor
from .codes import Codes
from .formats import coco, dota, parquet, sidecars, tabular, voc, yolo
from .formats.folder import Folder
from .formats.sample import Label, Sample
from .table import Table

#: Each has a `NAME`, a `claim` that picks its label files, and a `read`. Where a folder has several, the first counts.
FORMATS = (coco, parquet, voc, dota, yolo, tabular, sidecars)


def claimed(folder: Folder) -> tuple[ModuleType, list[Path]] | None:
    """The format of the folder's labels, and their files."""
    return next(((kind, files) for kind in FORMATS if (files := kind.claim(folder))), None)


def read(dataset: str, class_field: str | None, monitor: Monitor, need_images: bool = True) -> list[Sample]:
    folder = Folder(Path(dataset), class_field, monitor)
    if not (claim := claimed(folder)):
        raise LabelError(
            f"{Path(dataset).name} holds no labels that Orthoscout reads: {', '.join(kind.NAME for kind in FORMATS)}. "
            "A CSV file needs an image column, and geometry or xmin, ymin, xmax and ymax."
        )
    kind, files = claim
    samples: list[Sample] = sorted(kind.read(files, folder), key=lambda sample: sample.image)
    if not samples:
        raise LabelError(f"{files[0].name} lists no image. Add the labels to it.")
    if twice := [
        image for image, count in Counter(one.image for one in samples if not one.missing).items() if count > 1
    ]:
        raise LabelError(f"{twice[0].name} is labelled in more than one {kind.NAME} file. Give one of them as DATASET.")
    splits = Counter(sample.split for sample in samples if sample.split)
    shares = "".join(f", {count} {split}" for split, count in splits.items())
    monitor.log(f"Read as {kind.NAME}: {len(samples)} images{shares}.")
    if missing := [sample.image.name for sample in samples if sample.missing]:
        listed = (
            f"{len(missing)} labelled images aren't in {folder.root}: "
            f"{', '.join(missing[:30])}{', ...' * (len(missing) > 30)}."
        )
        if need_images or any(sample.missing and (sample.space == "fractions" or sample.mask) for sample in samples):
            raise LabelError(f"{listed} Add them, or remove their labels.")
        monitor.warn(f"{listed} Their labels are placed as on an image with no georeference.")
    # Sizes are comparable only if all are known.
    return (
        samples if all(sample.pixel_size for sample in samples) else [replace(one, pixel_size=None) for one in samples]
    )


def table(sample: Sample, scene: Scene | None, as_boxes: bool = False) -> Table:
    """The sample's labels in the scene's map units. `scene` is None where the image is missing."""
    labels = _traced(sample, scene) if sample.mask and scene else sample.labels
    shapes = np.array([label.box if as_boxes and label.box else label.shape for label in labels], object)
    crs = scene.crs if scene else sample.crs
    if sample.space == "map" and not (scene and scene.placement.is_bare):
        shapes = reproject_shapes(shapes, sample.crs, crs)
    elif sample.space == "map":
        # GeoJSON is in degrees unless it says otherwise, so its CRS says nothing here. QGIS's y is negative.
        if sample.crs and sample.crs != WGS84 and scene:
            raise LabelError(f"{scene.name} has no georeference, but its labels are in {sample.crs}. Georeference it.")
        if len(shapes) and shapely.total_bounds(shapes)[[1, 3]].mean() > 0:
            shapes = shapely.transform(shapes, lambda points: boxes.apply(UNREFERENCED, points))
    elif scene is None:
        shapes = shapely.transform(shapes, lambda points: boxes.apply(UNREFERENCED, points))
    elif not sample.mask:
        drawn_at = (1, 1) if sample.space == "fractions" else _drawn_at(sample, scene)
        scale = np.divide((scene.width, scene.height), drawn_at)
        _check_in_pixels(shapes, sample, scene)
        shapes = shapely.transform(shapes, lambda points: scene.placement.to_map(points * scale))
    names, difficult = (
        np.array([label.name for label in labels], object),
        np.array([one.difficult for one in labels], bool),
    )
    return Table(
        shapely.envelope(shapes) if as_boxes else shapes,
        names,
        np.full(len(labels), None),
        crs,
        {"difficult": difficult, "score": np.array([label.score for label in labels], float)},
    )


def mask_of(sample: Sample, scene: Scene) -> Codes:
    """A mask with no georeference of its own lies on its image."""
    codes = Codes.open(Raster(str(sample.mask)), False)
    own = codes.source
    if not own.placement.is_bare and not scene.placement.is_bare:
        return replace(codes, names=sample.mask_names)
    if (own.width, own.height) != (scene.width, scene.height):
        raise LabelError(f"{own.name} is {own.width} by {own.height} px, unlike its image {scene.name}. Make it again.")
    return Codes(replace(own, placement=scene.placement, footprint=scene.footprint), codes.is_cdl, sample.mask_names)


def _check_in_pixels(shapes: Array, sample: Sample, scene: Scene) -> None:
    if len(shapes) and sample.space == "pixels":
        bounds = shapely.total_bounds(shapes)
        if (
            0 < bounds[2:].max() <= 1
            or not shapely.dwithin(shapes, shapely.box(0, 0, scene.width, scene.height), scene.width).any()
        ):
            raise LabelError(
                f"The labels of {scene.name} cover {describe_bounds(bounds)}, so they aren't in the pixels of that "
                f"{scene.width} by {scene.height} image. Convert them, or give labels in map units as a vector file."
            )


def _drawn_at(sample: Sample, scene: Scene) -> tuple[float, float]:
    """The image may have been resized or the stated size may be a slip, and nothing tells which."""
    if sample.size and sample.labels and np.abs(np.divide(sample.size, (scene.width, scene.height)) - 1).max() > 0.02:
        raise LabelError(
            f"{scene.name} is {scene.width} by {scene.height} px, but its labels say {sample.size[0]:g} by "
            f"{sample.size[1]:g}. Use the image that they were drawn on, or correct the size in the label file."
        )
    return scene.width, scene.height


def _traced(sample: Sample, scene: Scene) -> list[Label]:
    mask, to_map = mask_of(sample, scene), scene.placement.transform
    codes = np.nan_to_num(mask.read(scene.crs, to_map, (scene.height, scene.width)))
    found = trace(codes, codes != 0, transform=to_map)
    return [Label(shapely.geometry.shape(shape), mask.name_of(code)) for shape, code in found]
