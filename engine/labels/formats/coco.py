"""COCO's JSON."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.features import shapes as trace

from ....jobs import field_text
from ..table import polygonal
from .folder import Folder
from .sample import Label, Sample, at, box, numbers, ring, text_of

NAME = "COCO"
MAX_MASK_PIXELS = 2**28


def claim(folder: Folder) -> list[Path]:
    keys = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[')
    return [
        file for file in folder.label_files(".json") if keys.search(folder.head(file)) and "captions" not in file.name
    ]


def read(files: list[Path], folder: Folder) -> list[Sample]:
    found: list[Sample] = []
    for file in files:
        with at(file):
            content = json.loads(text_of(file))
            names = {str(entry["id"]): field_text(entry["name"]) for entry in content["categories"]}
            samples: dict[str, Sample] = {}
            for image in content["images"]:
                if str(image["id"]) in samples:
                    raise ValueError(f"two images have the id {image['id']}")
                samples[str(image["id"])] = sample = folder.sample(file, image["file_name"])
                sample.class_order = [name for name in names.values() if name]
                sample.size = (float(image["width"]), float(image["height"])) if image.get("width") else None
            annotations = list(content.get("annotations", []))
        for number, entry in enumerate(annotations, 1):
            with at(file, f"annotation {number}"):
                if (image := str(entry["image_id"])) not in samples or str(entry["category_id"]) not in names:
                    raise ValueError(f"its image {image} or its category {entry['category_id']} isn't listed")
                samples[image].labels.append(_label(entry, names[str(entry["category_id"])]))
        found += samples.values()
    return found


def _label(entry: dict[str, Any], name: str | None) -> Label:
    outline, bounds = entry.get("segmentation"), sized_box(entry["bbox"]) if entry.get("bbox") else None
    if isinstance(outline, dict):
        shape = _decoded(outline)
    else:
        parts = [ring(part) for part in outline or () if len(part) >= 6 or not bounds]
        shape = parts[0] if len(parts) == 1 else shapely.union_all(polygonal(np.array(parts, object)))
    if shape.is_empty and bounds is None:
        raise ValueError("it has neither a bbox nor a segmentation")
    return Label(bounds if shape.is_empty else shape, None if entry.get("iscrowd") else name, box=bounds)


def sized_box(cells: Sequence[object]) -> shapely.Polygon:
    left, top, width, height = numbers(cells)
    return box((left, top, left + width, top + height))


def _decoded(runs: dict[str, Any]) -> shapely.Geometry:
    """A mask of run lengths down the columns, which may be packed as differences in five-bit digits."""
    counts = runs["counts"]
    if isinstance(counts, str):
        packed, counts = counts, []
        for digits in re.findall("[P-o]*[0-O]", packed):
            value = sum((ord(digit) - 48 & 31) << 5 * place for place, digit in enumerate(digits))
            value -= (ord(digits[-1]) - 48 & 16) << 5 * len(digits) - 4
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
    height, width = runs["size"]
    if not sum(counts) == height * width <= MAX_MASK_PIXELS or min(counts) < 0:
        raise ValueError("its run lengths don't fill its mask")
    mask = np.repeat(np.arange(len(counts)).astype(np.uint8) % 2, counts).reshape(width, height).T.copy()
    return shapely.union_all([shapely.geometry.shape(shape) for shape, _ in trace(mask, mask > 0)])


def image_path(split: str, name: str) -> str:
    return f"images/{split}/{name}"


def write(samples: Sequence[Sample], names: Sequence[str], root: Path) -> None:
    (root / "annotations").mkdir()
    for split in {sample.split for sample in samples}:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for sample in (one for one in samples if one.split == split):
            width, height = sample.size or (0, 0)
            images.append({"id": len(images) + 1, "file_name": sample.image.name, "width": width, "height": height})
            for label in sample.labels:
                left, top, right, bottom = np.round(label.shape.bounds, 3).tolist()
                rings = [shapely.get_coordinates(part.exterior)[:-1] for part in shapely.get_parts(label.shape)]
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": len(images),
                        "category_id": names.index(label.name or "") + 1,
                        "bbox": [left, top, round(right - left, 3), round(bottom - top, 3)],
                        "area": round(label.shape.area, 3),
                        "segmentation": [points.round(3).ravel().tolist() for points in rings],
                        "iscrowd": 0,
                    }
                )
        categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
        content = {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}
        (root / "annotations" / f"instances_{split}.json").write_text(json.dumps(content))
