"""A network as an OpenVINO graph, decoding included."""

import copy
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import openvino
import torch
from openvino._offline_transformations import apply_moc_transformations
from torch import Tensor, nn
lazy import nncf

from .backbone import fold_batch_norms
from .card import GRAPH, GRAPH_WEIGHTS, Card
from .network import Network


class Template:
    """A network traced with its weights as inputs.

    Tracing takes seconds and filling in weights takes a moment, so a run traces once and can then save at any time.
    """

    def __init__(self, network: Network, card: Card) -> None:
        network = fused(network)
        state = {name: value for name, value in network.state_dict().items() if value.is_floating_point()}
        self._names = names = list(state)

        class Weightless(nn.Module):
            def forward(self, image: Tensor, weights: list[Tensor]) -> Any:
                return torch.func.functional_call(network, dict(zip(names, weights, strict=True)), image)

        image = torch.zeros(1, card.channels, *card.window or (6 * card.stride, 8 * card.stride))
        sides = {axis: card.stride * torch.export.Dim(f"cells{axis}", min=2) for axis in (2, 3) if not card.window}
        with torch.no_grad():
            program = torch.export.export(
                Weightless(), (image, list(state.values())), dynamic_shapes=(sides, [None] * len(names))
            )
        self._graph = openvino.convert_model(program)
        self._graph.reshape({0: [1, card.channels, *(card.window or (-1, -1))]})

    def fill(self, network: Network) -> openvino.Model:
        graph = self._graph.clone()
        state = fused(network).state_dict()
        image, *slots = graph.get_parameters()
        for slot, name in zip(slots, self._names, strict=True):
            value = openvino.op.Constant(state[name].contiguous().numpy())
            for user in slot.output(0).get_target_inputs():
                user.replace_source_output(value.output(0))
        filled = openvino.Model(graph.get_results(), [image])
        apply_moc_transformations(filled, cf=True)
        return filled


def fused(network: Network) -> Network:
    """A copy with far fewer operations to trace."""
    network = copy.deepcopy(network).cpu().eval().to(memory_format=torch.contiguous_format)
    fold_batch_norms(network)
    return network


def quantise(graph: openvino.Model, images: Iterable[Any]) -> openvino.Model:
    """`graph` with int8 convolutions, calibrated on `images` (bands, rows, columns).

    Decoding stays in float, and so do the first three convolutions, which lose the most and gain the least.
    """
    samples = [image[None] for image in images]
    operations = [node for node in graph.get_ordered_ops() if node.get_type_name() not in {"Constant", "Parameter"}]
    layers = [index for index, node in enumerate(operations) if "Convolution" in node.get_type_name()]
    exact = [node.get_friendly_name() for node in (*operations[: layers[3]], *operations[layers[-1] :])]
    nncf.disable_logging()
    return nncf.quantize(
        graph.clone(),
        nncf.Dataset(samples),
        subset_size=len(samples),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=nncf.Scope(names=exact, validate=False),
    )


def members(graph: openvino.Model, half: bool = False) -> dict[str, bytes]:
    """`graph` as members of a model file."""
    with tempfile.TemporaryDirectory() as folder:
        openvino.save_model(graph, Path(folder, GRAPH), compress_to_fp16=half)
        return {name: Path(folder, name).read_bytes() for name in (GRAPH, GRAPH_WEIGHTS)}
