"""Problems as ONNX networks, for neural-network verifiers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from solvers import limits
from solvers.errors import import_extra
from solvers.forms import Form, dense
from solvers.model import Model
from stationarity.problems import Nnt


class _Graph:
    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "ml")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def constant(self, array: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(array), name))
        return name

    def node(self, kind: str, *inputs: str, **settings: Any) -> str:
        name = f"value{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(kind, inputs, [name], **settings))
        return name

    def reshaped(self, value: str, *shape: int) -> str:
        return self.node("Reshape", value, self.constant(np.array(shape, np.int64)))

    def finish(self, inputs: dict[str, list[int]], element: str) -> bytes:
        """The model whose output Y is the last node."""
        helper, kind = self._onnx.helper, getattr(self._onnx.TensorProto, element)
        self._nodes[-1].output[0] = "Y"
        sources = [
            helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()
        ]
        result = helper.make_tensor_value_info("Y", kind, [1, 1])
        graph = helper.make_graph(self._nodes, "sat2stat", sources, [result], self._constants)
        opsets = [helper.make_opsetid("", 14)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=7).SerializeToString()
        )


def relu_network(model: Model) -> bytes:
    """An abs-normal model in doubles, a layer for each depth, with abs(z) = relu(z) + relu(-z)."""
    depths: dict[int, int] = {}
    layers: dict[int, list[int]] = {}
    for symbol, (form,) in model.nodes.items():
        depths[symbol] = 1 + max((depths.get(used, 0) for used in form), default=0)
        layers.setdefault(depths[symbol], []).append(symbol)
    graph, state, width = _Graph(), "X", model.dimension
    places = {symbol: [symbol] for symbol in range(width)}

    def weights(forms: Sequence[Form]) -> Any:
        table = np.zeros((width, len(forms)))
        for column, form in enumerate(forms):
            for symbol, value in form.items():
                table[places[symbol], column] = float(value)
        return table

    for _, layer in sorted(layers.items()):
        table = weights([model.nodes[symbol][0] for symbol in layer])
        levels = graph.node("MatMul", state, graph.constant(np.hstack([table, -table])))
        state = graph.node("Concat", state, graph.node("Relu", levels), axis=1)
        places |= {symbol: [width + i, width + len(layer) + i] for i, symbol in enumerate(layer)}
        width += 2 * len(layer)
    graph.node("MatMul", state, graph.constant(weights([model.output])))
    return graph.finish({"X": [1, model.dimension]}, "DOUBLE")


def vnnlib(model: Model) -> bytes:
    """Satisfiable exactly when there is descent. The bound must be strict, as Y is 0 at 0."""
    inputs = [f"X_{index}" for index in range(model.dimension)]
    lines = [f"(declare-const {name} Real)" for name in (*inputs, "Y_0")]
    lines += [f"(assert (>= {name} -1.0))\n(assert (<= {name} 1.0))" for name in inputs]
    return "\n".join([*lines, "(assert (< Y_0 0.0))", ""]).encode()


def convolutional(problem: Nnt) -> bytes:
    """Convolution by w, ReLU, convolution by u, max-pooling. The kernels u and w are the inputs."""
    count, features = len(problem.groups), problem.Y.width
    span = max(1, *map(len, problem.groups))
    limits.require_within(count * span * features, limits.DENSE_CELLS, "dense weights")
    # Short groups are filled with a zero sample, under any weight.
    members = [[*group, *[-1] * (span - len(group))] for group in problem.groups]
    rows = np.array([dense(row, features) for row in (*problem.Y.rows, {})], np.float32)
    graph = _Graph()
    image = graph.constant(rows[np.ravel(members)].T[None])
    hidden = graph.node("Relu", graph.node("Conv", image, graph.reshaped("w", 1, features, 1)))
    padded = graph.node("Concat", "u", graph.constant(np.zeros(1, np.float32)), axis=0)
    kernels = graph.node("Gather", padded, graph.constant(np.array(members, np.int64)[:, None, :]))
    sums = graph.node("Conv", graph.reshaped(hidden, 1, count, span), kernels, group=count)
    graph.reshaped(
        graph.node("MaxPool", graph.reshaped(sums, 1, 1, count), kernel_shape=[count]), 1, 1
    )
    return graph.finish({"u": [len(problem.u)], "w": [features]}, "FLOAT")
