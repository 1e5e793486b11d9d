"""An ONNX file as a card and a runtime."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import openvino
from openvino import frontend, opset13

from ...jobs import ModelError, OptionError, UsesModel
from ...models.card import MAX_WINDOW_PX, MIN_WINDOW_PX, NO_LIMIT_PX, WHOLE, Band, Card, Class
from ..boxes import Array
from ..imagery.bands import usual_roles
from ..prediction import runtime
from ..prediction.classifying import NODATA
from .layouts import LAYOUTS, Layout, Semantic
from .metadata import Metadata

#: What Ultralytics keeps and merges by, unless it is told otherwise.
THRESHOLD, OVERLAP = 0.25, 0.7
BACKGROUND = re.compile(r"_*(back ?ground|bg|none|nothing|void|unlabell?ed|no[ _-]?data)_*", re.IGNORECASE)
MAX_CHANNELS, MAX_BATCH = 64, 64
FAILURES = (RuntimeError, frontend.GeneralFailure, frontend.OpConversionFailure, frontend.OpValidationFailure)


@dataclass(frozen=True)
class _Graph:
    compiled: runtime.Compiled
    #: Batch, channels, rows and columns.
    shape: tuple[int, ...]
    dtype: np.dtype

    def __call__(self, image: Array) -> list[Array]:
        images = np.ascontiguousarray(np.broadcast_to(image, self.shape), self.dtype)
        outputs = (
            output[0] if output.ndim > 1 and len(output) else output for output in self.compiled.on_batch(images)
        )
        return [output.astype(np.float32) if output.dtype.kind == "f" else output for output in outputs]


@dataclass
class Imported:
    card: Card
    graph: _Graph
    decode: Callable[[Sequence[Array], int], list[Array]]
    #: (bands, 1, 1), from our 0 to 1 to what the graph takes.
    gain: Array
    bias: Array
    threads: int
    name: str = "ONNX on OpenVINO"

    def __call__(self, image: Array) -> Sequence[Array]:
        return self.decode(self.graph(image * self.gain + self.bias), len(self.card.classes))


def load(job: UsesModel) -> Imported:
    if not Path(job.model).is_file():
        raise ModelError(f"There is no model {job.model}. Choose a model file, or a name in the library.")
    return _load(job.model, job.class_names, job.tile_size, job.layout, runtime.version(job.model))


@lru_cache(maxsize=1)
def _load(path: str, class_names: str | None, side: int | None, chosen: str, _version: tuple[int, ...]) -> Imported:
    name = Path(path).name
    try:
        reader = frontend.FrontEndManager().load_by_framework("onnx")
        model = reader.convert(reader.load(path))
        texts = model.get_rt_info()["framework"] if model.has_rt_info("framework") else {}
        meta = Metadata.of({key: texts[key].astype(str) for key in texts}, name)
        graph = _compile(model, meta, side, name)
        gain, bias = _standardising(meta, graph.shape[1], name)
        probe = graph(np.random.default_rng(0).random(graph.shape[1:], np.float32) * gain + bias)
    except FAILURES as error:
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), "").strip()
        raise ModelError(f"{name} is damaged, isn't ONNX, or can't be run ({cause:.300}). Export it again.") from error

    names: Sequence[str] = tuple(one.strip() for one in re.split("[,;]", class_names)) if class_names else meta.names
    if not all(names):
        raise OptionError(f"CLASS_NAMES should look like ship,car, not '{class_names}'.")
    layout = _layout(probe, graph.shape[2:], meta, chosen, name)
    decode, names = (layout, _checked(names, layout, probe, name)) if layout else _semantic(names, probe[0], name)
    return Imported(_card(meta, graph, layout, names, name), graph, decode, gain, bias, graph.compiled.threads)


def _compile(model: openvino.Model, meta: Metadata, side: int | None, name: str) -> _Graph:
    """In float32, since a graph that decodes in bf16 misplaces boxes by pixels."""
    port = model.inputs[0] if len(model.inputs) == 1 else None
    stated = [axis.get_length() if axis.is_static else None for axis in port.partial_shape] if port else []
    if not port or len(stated) != 4 or (stated[1] or 3) > MAX_CHANNELS or not port.element_type.is_real():
        described = " and ".join(f"{one.element_type.to_dtype()} {one.partial_shape}" for one in model.inputs)
        raise ModelError(f"{name} takes {described}. Only one input of floats (batch, bands, rows, columns) is known.")
    size = [
        fixed or wanted for fixed, wanted in zip(stated[2:], (side,) * 2 if side else meta.size or (0, 0), strict=True)
    ]
    if not all(size):
        raise OptionError(f"{name} doesn't say what size of tile it was trained on. Give that as TILE_SIZE.")
    if side and size != [side] * 2:
        raise OptionError(f"{name} takes only tiles of {size[1]} by {size[0]} px, so leave TILE_SIZE empty.")
    if not MIN_WINDOW_PX <= min(size) <= max(size) <= MAX_WINDOW_PX or (stated[0] or 1) > MAX_BATCH:
        raise ModelError(
            f"{name} takes {port.partial_shape}. Tiles may be from {MIN_WINDOW_PX} to {MAX_WINDOW_PX} px, "
            f"in batches of up to {MAX_BATCH}."
        )
    shape = (stated[0] or 1, stated[1] or len(meta.means) or 3, *size)
    model.reshape(shape)
    _shield_gathers(model)
    return _Graph(runtime.Compiled(model, exact=True), shape, port.element_type.to_dtype())


def _shield_gathers(model: openvino.Model) -> None:
    """OpenVINO drops a slice that feeds GatherElements, as in YOLO26, and then refuses the wider data."""
    for node in model.get_ops():
        if node.get_type_name() == "GatherElements" and (data := node.input_value(0)).element_type.is_real():
            lowest = opset13.constant(-np.inf, data.element_type)
            node.input(0).replace_source_output(opset13.maximum(data, lowest).output(0))


def _standardising(meta: Metadata, channels: int, name: str) -> tuple[Array, Array]:
    if meta.card:
        gain, bias = np.array([(band.high - band.low, band.low) for band in meta.card.bands]).T / 255
    else:
        means, deviations = (
            np.array(own or [usual] * channels) for own, usual in ((meta.means, 0), (meta.deviations, 1))
        )
        gain, bias = (1 / deviations, -means / deviations) if len(means) == len(deviations) else (means[:0],) * 2
    if len(gain) != channels:
        raise ModelError(f"{name} takes {channels} bands, and its metadata standardises another number.")
    return gain.astype(np.float32)[:, None, None], bias.astype(np.float32)[:, None, None]


def _layout(probe: Sequence[Array], size: Sequence[int], meta: Metadata, chosen: str, name: str) -> Layout | None:
    """None for a semantic model. An angle is never assumed, since it looks like one more class."""
    shapes = [output.shape for output in probe]
    declared = meta.layouts if chosen == "auto" else (chosen,)
    if (not declared or "semantic" in declared) and meta.task != "detect" and Semantic.fits(shapes[0], size):
        return None
    fitting = [
        layout
        for layout in LAYOUTS.values()
        if (layout.name in declared if declared else layout.name != "oriented" and meta.task != "segment")
        and layout.fits(shapes, size, bool(declared))
    ]
    if len(fitting) > 1:
        fitting = [layout for layout in fitting if layout.fits(shapes, size, False)] or fitting
    if len(fitting) == 1:
        return fitting[0]
    gives = f"{name} gives {' and '.join(str((1, *shape)) for shape in shapes)} for tiles of {size[1]} by {size[0]} px"
    if fitting:
        raise OptionError(f"{gives}. Say which it is in LAYOUT: {' or '.join(layout.name for layout in fitting)}.")
    known = f"which doesn't fit {' or '.join(declared)}" if declared else "which is no layout that is known here"
    raise ModelError(f"{gives}, {known}. If it is one of {', '.join(LAYOUTS)}, say so in LAYOUT.")


def _checked(names: Sequence[str], layout: Layout, probe: Sequence[Array], name: str) -> Sequence[str]:
    count = layout.class_fields([output.shape for output in probe])
    if not names:
        raise _unnamed(name, f"{count} " * bool(count))
    if count and count != len(names):
        hint = " If its boxes are oriented, set LAYOUT to oriented." * (
            layout.name == "yolov8" and count == len(names) + 1
        )
        raise OptionError(f"{name} has {count} classes, and {len(names)} are named. Give them as CLASS_NAMES.{hint}")
    if not count and probe[0][:, 5].max(initial=0) >= len(names):
        raise OptionError(f"{name} has more classes than the {len(names)} that are named. Give all as CLASS_NAMES.")
    return names


def _semantic(names: Sequence[str], output: Array, name: str) -> tuple[Semantic, Sequence[str]]:
    """The decoder, and the names less the background's."""
    channels, numbered = 1 if output.ndim == 2 else len(output), output.dtype.kind != "f"
    if not names:
        raise _unnamed(name, "" if numbered else f"{channels} ")
    if channels == 1 and (len(names) == 1 or (len(names) == 2 and not numbered)):
        wanted = [False, True]
        names = ["", names[-1]]
    elif len(names) == channels or (numbered and channels == 1):
        wanted = [not BACKGROUND.fullmatch(one) for one in names]
    else:
        raise OptionError(f"{name} has {channels} classes, and {len(names)} are named. Give them as CLASS_NAMES.")
    if not 0 < sum(wanted) < NODATA:
        raise ModelError(f"{name} has {sum(wanted)} classes besides the background. It may have 1 to {NODATA - 1}.")
    logits = bool(output.min() < -1e-3 or output.max() > 1 + 1e-3)
    return Semantic(tuple(wanted), logits), [one for one, kept in zip(names, wanted, strict=True) if kept]


def _unnamed(name: str, count: str) -> OptionError:
    return OptionError(f"{name} doesn't name its {count}classes. Give them in order as CLASS_NAMES, as in ship,car.")


def _card(meta: Metadata, graph: _Graph, layout: Layout | None, names: Sequence[str], name: str) -> Card:
    window = graph.shape[2:]
    description = (
        f"{name} is read as {layout.name if layout else 'semantic'}, on tiles of {window[1]} by {window[0]} px."
    )
    if meta.card and len(meta.card.classes) == len(names):
        # Its levels are inside the graph.
        classes = tuple(replace(entry, name=one) for entry, one in zip(meta.card.classes, names, strict=True))
        return replace(
            meta.card, classes=classes, levels=(WHOLE,), window=window, description=meta.card.description or description
        )
    if not meta.metres:
        description += " It states no resolution, so it sees the raster's own pixels unless RESOLUTION is set."
    usual = THRESHOLD if layout else 0.5 if len(names) == 1 else 0
    return Card(
        task="detect" if layout else "segment",
        architecture="onnx",
        classes=tuple(Class(one, largest=NO_LIMIT_PX) for one in names),
        bands=tuple(Band(role, 0, 255, 127, 64) for role in usual_roles(graph.shape[1])),
        eight_bit=True,
        resolution=meta.metres,
        shrink=1,
        levels=(WHOLE,),
        threshold=usual if meta.threshold is None else meta.threshold,
        oriented=bool(layout and layout.oriented),
        window=window,
        overlap=None if layout is None else (meta.overlap or OVERLAP) if layout.rows_a_cell else 1,
        description=description,
        licence=meta.licence,
    )
