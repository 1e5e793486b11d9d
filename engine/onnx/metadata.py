"""What Ultralytics, Deepness and Orthoscout write into an ONNX file. It is read as data, and never run."""

import ast
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from ...jobs import ModelError
from ...models import card as model_file
from ...models.card import Card

OURS = "orthoscout"
MAX_VALUE_LENGTH = 2**20
#: The layouts that each of Ultralytics's tasks, and each of Deepness's kinds of detector, can have.
_UPRIGHT, _ORIENTED = ("yolov8", "end-to-end"), ("oriented", "end-to-end-oriented")
TASKS = {"detect": _UPRIGHT, "segment": _UPRIGHT, "obb": _ORIENTED, "semantic": ("semantic",)}
DETECTORS = {
    "YOLO_v5_or_v7_default": "yolov5",
    "YOLO_v6": "yolov5",
    "YOLO_v9": "yolov8",
    "YOLO_Ultralytics": "yolov8",
    "YOLO_Ultralytics_segmentation": "yolov8",
    "YOLO_Ultralytics_obb": "oriented",
}
#: Of `TILE_SIZE`, as a percentage. It leaves objects of the usual sizes whole in some tile.
EXPORTED_OVERLAP = 25


@dataclass(frozen=True)
class Metadata:
    """Each is empty where the file doesn't say."""

    layouts: tuple[str, ...]
    task: str | None
    names: tuple[str, ...]
    #: Rows and columns.
    size: tuple[int, ...]
    metres: float | None
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    threshold: float | None
    overlap: float | None
    licence: str
    #: For a file that Orthoscout exported.
    card: Card | None

    @classmethod
    def of(cls, texts: Mapping[str, str], name: str) -> Self:
        def get[Value](check: Callable[[Any], Value], *keys: str) -> Value | None:
            key = next((key for key in keys if key in texts), None)
            try:
                return None if key is None else check(_parsed(texts[key]))
            except (ValueError, TypeError, KeyError, OverflowError) as error:
                raise ModelError(f"The metadata '{key}' of {name} makes no sense: {texts[key or '']!r:.80}.") from error

        task, kind = get(str, "task"), get(lambda value: str(value).capitalize(), "model_type")
        if (task and task not in TASKS) or (kind and kind not in {"Detector", "Segmentor"}):
            raise ModelError(
                f"{name} is a '{kind or task}' model. Only boxes, oriented boxes, instance masks and semantic masks "
                "can be used."
            )
        detector = get(lambda value: (DETECTORS[value],), "det_type")
        centimetres = get(_positive, "resolution")
        return cls(
            # People add Deepness's keys to Ultralytics's files by hand, so the exporter's own word comes first.
            layouts=TASKS.get(task or "") or (("semantic",) if kind == "Segmentor" else detector or ()),
            task=kind and {"Detector": "detect", "Segmentor": "segment"}[kind],
            names=get(_names, "class_names", "names") or (),
            size=get(_size, "tile_size", "tiles_size", "imgsz") or (),
            metres=centimetres and centimetres / 100,
            means=get(lambda values: tuple(map(_finite, values)), "standardization_mean") or (),
            deviations=get(lambda values: tuple(map(_positive, values)), "standardization_std") or (),
            threshold=get(_share, "seg_thresh" if kind == "Segmentor" else "det_conf"),
            overlap=get(_share, "det_iou_thresh"),
            licence=texts.get("license", "")[:200],
            card=model_file.loads(texts[OURS], name) if OURS in texts else None,
        )


def for_deepness(card: Card, side: int, overlap: float) -> dict[str, str]:
    """Deepness's keys, and the card beside them. A segmenter's first output is the background."""
    names = card.class_names if card.task == "detect" else ("_background", *card.class_names)
    values: dict[str, Any] = {
        "model_type": "Detector" if card.task == "detect" else "Segmentor",
        "class_names": dict(enumerate(names)),
        "tile_size": side,
        "tiles_overlap": EXPORTED_OVERLAP,
    }
    if card.resolution:
        values["resolution"] = 100 * card.resolution
    if card.task == "detect":
        kind = "YOLO_Ultralytics_obb" if card.oriented else "YOLO_Ultralytics"
        values |= {"det_type": kind, "det_conf": card.threshold, "det_iou_thresh": overlap}
    else:
        values |= {"seg_thresh": card.threshold, "seg_small_segment": 0}
    return {key: json.dumps(value) for key, value in values.items()} | {OURS: model_file.dumps(card)}


def _parsed(text: str) -> Any:
    """JSON, as Deepness writes, or a Python literal, as Ultralytics does, or else plain text."""
    if len(text) > MAX_VALUE_LENGTH:
        raise ValueError
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
            continue
    return text


def _names(value: Any) -> tuple[str, ...]:
    if isinstance(value, dict):
        numbered = {int(key): name for key, name in value.items()}
        value = [numbered[number] for number in range(len(numbered))]
    if not isinstance(value, list | tuple) or not all(isinstance(name, str | int) for name in value):
        raise TypeError
    return tuple(str(name).encode(errors="replace").decode() for name in value)


def _size(value: Any) -> tuple[int, int]:
    rows, columns = value if isinstance(value, list | tuple) else (value, value)
    return int(_positive(rows)), int(_positive(columns))


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _positive(value: Any) -> float:
    if (number := _finite(value)) <= 0:
        raise ValueError
    return number


def _share(value: Any) -> float:
    if not 0 <= (number := _finite(value)) <= 1:
        raise ValueError
    return number
