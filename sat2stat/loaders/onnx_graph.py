"""Recognise linear -> ReLU -> linear in an ONNX graph."""

import os
from dataclasses import dataclass
from typing import Any

from solvers.errors import InputError, import_extra
from stationarity.files import PathLike
from stationarity.networks.model import Floats, Network, finite_array

_NO_EFFECT = ("Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Dropout")
_PART_OF_THE_LOSS = ("Softmax", "LogSoftmax", "Sigmoid")


@dataclass
class _Layer:
    weights: Floats
    bias: Floats | None = None


def network_from_onnx(path: PathLike) -> Network:
    onnx = import_extra("onnx", "ml")
    try:
        graph = onnx.load(os.fspath(path), format="protobuf").graph
        constants = {
            tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer
        }
        nodes = [
            (node, {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute})
            for node in graph.node
        ]
        for node, settings in nodes:
            if node.op_type == "Constant" and "value" in settings:
                constants[node.output[0]] = onnx.numpy_helper.to_array(settings["value"])
            elif node.op_type == "Transpose" and node.input[0] in constants:
                flips = list(settings.get("perm", [1, 0])) == [1, 0]
                constants[node.output[0]] = (
                    constants[node.input[0]].T if flips else constants[node.input[0]]
                )
    except Exception as error:  # onnx and protobuf share no exception type
        raise InputError(f"damaged or not an ONNX file ({error})") from None
    sources = [value.name for value in graph.input if value.name not in constants]
    if len(sources) != 1:
        raise InputError(f"expected a graph with one input, found {len(sources)}")
    try:
        return _follow(sources[0], nodes, constants)
    except (TypeError, IndexError) as error:
        raise InputError(f"a node has malformed inputs or attributes ({error})") from None


def _follow(
    signal: str, nodes: list[tuple[Any, dict[str, Any]]], constants: dict[str, Any]
) -> Network:
    layers: list[_Layer] = []
    leaks: list[float] = []
    behind: set[str] = set()
    for node, settings in nodes:
        kind = node.op_type
        if kind != "Shape" and not behind.isdisjoint(node.input):
            raise InputError(f"the graph branches at a {kind} node; only a plain chain is read")
        if kind == "Shape" or signal not in node.input:
            continue
        if kind in _PART_OF_THE_LOSS and len(layers) == 2:
            if any(
                later.op_type in ("Gemm", "MatMul")
                for later, _ in nodes[nodes.index((node, settings)) :]
            ):
                raise InputError(
                    f"has a hidden {kind} layer; only one hidden ReLU layer is supported"
                )
            break
        others = [constants.get(name) for name in node.input if name and name != signal]
        is_constant = bool(others) and all(other is not None for other in others)
        awaits_layer = len(layers) == len(leaks)
        if kind in ("Gemm", "MatMul") and is_constant and awaits_layer and node.input[0] == signal:
            if settings.get("transA"):
                raise InputError("a Gemm node transposes its input")
            weights = finite_array(others[0], node.input[1], 2) * settings.get("alpha", 1)
            layers.append(_Layer(weights if settings.get("transB") else weights.T))
            if len(others) > 1:
                layers[-1].bias = finite_array(others[1], node.input[2]) * settings.get("beta", 1)
        elif kind == "Add" and is_constant and not awaits_layer and layers[-1].bias is None:
            layers[-1].bias = finite_array(others[0], "bias")
        elif kind in ("Relu", "LeakyRelu") and not awaits_layer:
            leaks.append(settings.get("alpha", 0.01) if kind == "LeakyRelu" else 0)
        elif kind not in _NO_EFFECT:
            raise InputError(f"has a {kind} node; only linear, ReLU, linear can be certified")
        behind.add(signal)
        signal = node.output[0] if node.output else ""
    if (len(layers), len(leaks)) != (2, 1):
        raise InputError(
            f"has {len(layers)} linear layers and {len(leaks)} ReLUs; only two linear layers "
            "with one ReLU between them can be certified"
        )
    return Network(layers[0].weights, layers[1].weights, layers[0].bias, layers[1].bias, leaks[0])
