"""The network as an ONNX file with 8-bit weights and activations, and back."""

import json
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import fx, nn
from torch.nn import functional

from cellweave.learning.network import Network
from cellweave.models.builtin.layout import FORMAT, INPUT_SCALE, INPUTS, KINDS, MAP_RANGES, MAPS
from cellweave.models.builtin.model import sealed

# Processors with only AVX2 add two products in 16 bits, which larger weights could overflow.
_LARGEST_WEIGHT = 63
_HEAD_GAIN = np.tile(np.repeat(1 / MAP_RANGES, 4), len(KINDS)).astype(np.float32)


def to_onnx(network: Network, planes: np.ndarray, record: Mapping[str, Any]) -> bytes:
    """Return a model file. `planes` are typical inputs, which set the range of each activation."""
    traced = fx.symbolic_trace(network)
    run = fx.Interpreter(traced, garbage_collect_values=False)
    with torch.no_grad():
        run.run(torch.from_numpy(planes).float() * INPUT_SCALE)
    graph = _Graph()
    for node in traced.graph.nodes:
        sources = [graph.names[source] for source in node.all_input_nodes]
        module = traced.get_submodule(node.target) if node.op == "call_module" else None
        if node.op == "placeholder":
            name = graph.dequantise(graph.add("Transpose", ["planes"], perm=[0, 3, 1, 2]), INPUT_SCALE)
        elif node.target == "head":
            name = graph.convolve(sources[0], node.target, module, _HEAD_GAIN)
            levels = graph.add("QuantizeLinear", [name, *graph.grid(1 / 128, 128)])
            graph.nodes.append(helper.make_node("Transpose", [levels], ["maps"], perm=[0, 2, 3, 1]))
        elif isinstance(module, nn.Conv2d):
            name = graph.convolve(sources[0], node.target, module, np.ones(module.out_channels, np.float32))
        elif node.target in (functional.relu, operator.add):
            # Rounding to an unsigned byte clips at zero, which is all that ReLU does.
            name = graph.add("Add", sources) if node.target is operator.add else sources[0]
            name = graph.quantise(name, float(np.percentile(run.env[node].numpy(), 99.999)) / 255)
        elif node.target is functional.interpolate:
            doubled = graph.constant(np.array([1, 1, 2, 2], np.float32))
            name = graph.add(
                "Resize",
                [sources[0], "", doubled],
                coordinate_transformation_mode="asymmetric",
                nearest_mode="floor",
            )
            name = graph.quantise(name, graph.steps[sources[0]])
        else:
            name = sources[0]
        graph.names[node] = name
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, ["planes", None, None, channels])]
        for name, channels in (("planes", INPUTS), ("maps", 4 * len(KINDS) * len(MAPS)))
    ]
    body = helper.make_graph(graph.nodes, "cellweave", *ends, initializer=graph.constants)
    return _saved(helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), record)


def with_record(data: bytes, record: Mapping[str, Any]) -> bytes:
    """Return a model file with the same network and other classifiers."""
    return _saved(onnx.load_from_string(data), record)


def _saved(model: onnx.ModelProto, record: Mapping[str, Any]) -> bytes:
    helper.set_model_props(model, {"cellweave": json.dumps({**record, "format": FORMAT})})
    return sealed(model.SerializeToString())


def from_onnx(data: bytes, wide: bool = False) -> Network:
    """Return the network of a model file, ready to be trained further. `wide` adds the blocks it lacks."""
    stored = {
        item.name: numpy_helper.to_array(item) for item in onnx.load_from_string(data).graph.initializer
    }
    network = Network(wide or "context.0.0.conv.weight" in stored)
    for name, parameter in network.named_parameters():
        if name not in stored:
            continue
        gain = _HEAD_GAIN if name.startswith("head") else 1
        values = (stored[name].T * stored[f"{name}.step"] / gain).T
        parameter.data = torch.from_numpy(np.ascontiguousarray(values, np.float32))
    return network


class _Graph:
    """ONNX nodes in the quantise-dequantise form, which onnxruntime fuses into integer kernels."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.names: dict[fx.Node, str] = {}
        self.steps: dict[str, float] = {}

    def add(self, kind: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name := f"n{len(self.nodes)}"], **attributes))
        return name

    def constant(self, value: np.ndarray, name: str = "") -> str:
        self.constants.append(numpy_helper.from_array(value, name := name or f"c{len(self.constants)}"))
        return name

    def grid(self, step: float, zero: int = 0) -> list[str]:
        return [self.constant(np.array(step, np.float32)), self.constant(np.array(zero, np.uint8))]

    def dequantise(self, levels: str, step: float) -> str:
        self.steps[name := self.add("DequantizeLinear", [levels, *self.grid(step)])] = step
        return name

    def quantise(self, values: str, step: float) -> str:
        return self.dequantise(self.add("QuantizeLinear", [values, *self.grid(step)]), step)

    def convolve(self, source: str, name: str, conv: Any, gain: np.ndarray) -> str:
        weight, bias = (conv.weight.detach().numpy().T * gain).T, conv.bias.detach().numpy() * gain
        step = np.maximum(np.abs(weight).max(axis=(1, 2, 3)) / _LARGEST_WEIGHT, 1e-6)
        parameters = [
            self._parameter(f"{name}.weight", weight, step, np.int8),
            self._parameter(f"{name}.bias", bias, step * np.float32(self.steps[source]), np.int32),
        ]
        return self.add(
            "Conv", [source, *parameters], strides=conv.stride, pads=conv.padding * 2, dilations=conv.dilation
        )

    def _parameter(self, name: str, values: np.ndarray, step: np.ndarray, dtype: type) -> str:
        levels = self.constant(np.round(values.T / step).T.astype(dtype), name)
        grid = [self.constant(step, f"{name}.step"), self.constant(np.zeros(len(step), dtype))]
        return self.add("DequantizeLinear", [levels, *grid], axis=0)
