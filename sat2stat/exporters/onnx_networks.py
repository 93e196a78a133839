"""Problems as ONNX networks, for neural-network verifiers."""

from functools import partial, reduce
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import import_extra
from solvers.kernel.forms import Form, dense
from solvers.kernel.model import Model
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


def relu_network(model: Model, *, single: bool) -> bytes:
    """An abs-normal model in MatMul, Add and Relu, with abs(z) = 2 relu(z) - z.

    A layer adds up what it takes from each earlier one, as Marabou reads no Concat.
    """
    depths: dict[int, int] = {}
    layers: dict[int, list[int]] = {}
    for symbol, (form,) in model.nodes.items():
        depths[symbol] = 1 + max((depths.get(used, 0) for used in form), default=0)
        layers.setdefault(depths[symbol], []).append(symbol)
    graph = _Graph()
    element: Any = np.float32 if single else np.float64
    values, widths = ["X"], [model.dimension]
    places = {symbol: symbol for symbol in model.variables()}

    def linear(forms: list[Form]) -> str:
        sources = sorted({depths.get(symbol, 0) for form in forms for symbol in form}) or [0]
        tables = {depth: np.zeros((widths[depth], len(forms)), element) for depth in sources}
        for column, form in enumerate(forms):
            for symbol, value in form.items():
                tables[depths.get(symbol, 0)][places[symbol], column] = float(value)
        terms = [graph.node("MatMul", values[d], graph.constant(tables[d])) for d in sources]
        return reduce(partial(graph.node, "Add"), terms)

    for _, layer in sorted(layers.items()):
        levels, identity = (
            linear([model.nodes[s][0] for s in layer]),
            np.eye(len(layer), dtype=element),
        )
        twice = graph.node("MatMul", graph.node("Relu", levels), graph.constant(2 * identity))
        values.append(
            graph.node("Add", twice, graph.node("MatMul", levels, graph.constant(-identity)))
        )
        widths.append(len(layer))
        places |= {symbol: i for i, symbol in enumerate(layer)}
    linear([model.output])
    return graph.finish({"X": [1, model.dimension]}, "FLOAT" if single else "DOUBLE")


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
