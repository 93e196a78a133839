"""Problems as ONNX networks, for neural-network verifiers."""

from typing import Any

import numpy as np

from solvers import limits
from solvers.errors import import_extra
from solvers.forms import Form, dense, negated
from solvers.model import Model
from solvers.rational import ONE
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
    """An abs-normal model as a chain of MatMul and Relu, which every verifier reads.

    abs(z) is relu(z) + relu(-z). A value that a later layer needs is carried through the ReLUs.
    """
    depths: dict[int, int] = {}
    layers: dict[int, list[int]] = {}
    last_use: dict[int, int] = {}
    for symbol, (form,) in model.nodes.items():
        depth = depths[symbol] = 1 + max((depths.get(used, 0) for used in form), default=0)
        layers.setdefault(depth, []).append(symbol)
        last_use |= {used: max(depth, last_use.get(used, 0)) for used in form}
    last_use |= dict.fromkeys(model.output, len(layers) + 1)
    graph, state, width, cells = _Graph(), "X", model.dimension, 0
    places = {symbol: [(symbol, 1)] for symbol in model.variables()}

    def product(forms: list[Form]) -> str:
        nonlocal cells
        cells += width * len(forms)
        limits.require_within(cells, limits.DENSE_CELLS, "dense weights (.smt2 is sparse)")
        table = np.zeros((width, len(forms)), np.float32 if single else np.float64)
        for column, form in enumerate(forms):
            for symbol, value in form.items():
                for row, sign in places[symbol]:
                    table[row, column] = sign * float(value)
        return graph.node("MatMul", state, graph.constant(table))

    for depth, layer in sorted(layers.items()):
        units: list[Form] = []
        after = {}
        for symbol in [*(s for s in places if last_use.get(s, 0) > depth), *layer]:
            form = {symbol: ONE} if symbol in places else model.nodes[symbol][0]
            after[symbol] = [(len(units), 1)]
            units.append(form)
            if symbol < model.dimension or symbol not in places:
                after[symbol].append((len(units), -1 if symbol < model.dimension else 1))
                units.append(negated(form))
        state = graph.node("Relu", product(units))
        places, width = after, len(units)
    product([model.output])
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
