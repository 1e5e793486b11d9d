"""The export-model job: a model file in, one ONNX file out."""

import logging
import math
import warnings
from pathlib import Path

lazy import torch

from ...jobs import ExportedModel, ExportModel, ModelError, OptionError, OutputError
from ...models import card as model_file
from ...models.card import Card
from ...models.catalogue import ARCHITECTURES
from .. import outputs
from ..imagery.units import CEILING
from ..monitor import Monitor
from ..prediction import merging, tiler
from . import metadata
lazy from ...models import graph, portable
lazy from ...models import network as networks

SIDE_PX, OPSET = 512, 18


def run(job: ExportModel, monitor: Monitor) -> ExportedModel:
    card, name = model_file.read(job.model), Path(job.model).name
    if card.architecture in ARCHITECTURES and not ARCHITECTURES[card.architecture].compiles:
        raise ModelError(f"{name} is a {card.architecture} model, which runs only in torch and can't be exported.")
    if card.dates:
        raise ModelError(f"{name} sees {len(card.dates)} dates at once, and other tools give a model only one.")
    if not model_file.is_onnx(job.output):
        raise OutputError(f"{Path(job.output).name} would be an ONNX file, so end its name in .onnx.")
    outputs.check([job.output], job.overwrite, [job.model])
    side = _side(job, card)

    monitor.progress(0, "Exporting")
    network = graph.fused(networks.load(job.model, card))
    whole = portable.Portable(network, card, tiler.MARGIN_PX, CEILING, merging.SIZE_LEEWAY).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(1, card.channels, side, side),)
        program = torch.onnx.export(
            whole, example, input_names=["images"], output_names=["output"], opset_version=OPSET, verbose=False
        )
    if program is None:
        raise ModelError(f"{name} can't be exported.")
    # The exporter notes each operation's source file, which would give away this machine's folders.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.metadata_props.update(metadata.for_deepness(card, side, merging.same_iou(card)))
    monitor.check()
    with outputs.whole(Path(job.output)) as path:
        program.save(path, external_data=False)

    units = "8-bit values" if card.eight_bit else "values in the units of its training imagery"
    monitor.log(f"It takes tiles of {side} px: {', '.join(card.roles)}, as {units}, divided by 255.")
    if card.resolution is None and card.shrink != 1:
        monitor.warn(
            f"The model has no ground resolution to tell other tools. Give it pixels {card.shrink:.3g} times as large "
            "as its training imagery's."
        )
    monitor.progress(1, "Saved", 0)
    return ExportedModel(job.output)


def _side(job: ExportModel, card: Card) -> int:
    if card.window:
        if job.tile_size not in {None, card.window[0]}:
            raise OptionError(f"{card.architecture} takes only tiles of {card.window[0]} px, so leave TILE_SIZE empty.")
        return card.window[0]
    if job.tile_size and job.tile_size % card.stride:
        nearest = math.ceil(job.tile_size / card.stride) * card.stride
        raise OptionError(f"TILE_SIZE must be a multiple of {card.stride}, such as {nearest}.")
    return job.tile_size or SIDE_PX
