"""For network verifiers: an ONNX network, and the VNN-LIB property Y <= -1 somewhere on a box.

Verifiers have no strict inequality. The function is positively homogeneous, so any descent reaches
-1 on a large enough box; the work is in proving how large. Marabou 2 stalls on a few of these
networks, so it needs a time limit.
"""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from sat2stat.exporters.scaling import node_sizes
from solvers.engines import Descent, load_engine
from solvers.kernel import limits
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import Undecided, import_extra
from solvers.kernel.forms import Form, dense, plus, primitive
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.runtime.watchdog import enforce
from stationarity.problems import Nnt

LARGEST_BOX = 2**16  # beyond this, a verifier's tolerances come near the margin of 1
_LARGEST_TERM = 2**20  # and beyond this, so does the rounding of float32
_SEARCH_SECONDS = 5
_UNFOLDING_WORK = 50  # for each nonzero of the model

# Recognises a property of ours: a box around the origin, and a bound on the one output.
MARK = (
    rb"\A(?:;.*\n)*+(?:\(declare-const \w+ Real\)\n)++"
    rb"(?:\(assert \(>= X_\d+ -([^)]+)\)\)\n\(assert \(<= X_\d+ \1\)\)\n)*"
    rb"\(assert \(<=? Y_0 (?:0\.0|-[^)]+)\)\)\n\Z"
)


def property_text(dimension: int, side: int, *, is_proved: bool) -> bytes:
    inputs = [f"X_{index}" for index in range(dimension)]
    meaning = "sat means that the point is not Frechet stationary at eps = 0, and unsat that it is"
    lines = [f"; {meaning if is_proved else caveat(side)}"]
    lines += [f"(declare-const {name} Real)" for name in (*inputs, "Y_0")]
    lines += [f"(assert (>= {name} -{side}.0))\n(assert (<= {name} {side}.0))" for name in inputs]
    return "\n".join([*lines, "(assert (<= Y_0 -1.0))", ""]).encode()


def caveat(side: int) -> str:
    return (
        "no practical box is proved large enough: sat shows descent, but unsat only shows "
        f"that the network stays above -1/{side} on the unit box"
    )


def widest_box(model: Model) -> int:
    """The largest half-width on which rounding stays far below the margin."""
    sizes = node_sizes(model)
    largest = max((abs(v) * sizes.get(s, ONE) for s, v in model.output.items()), default=ONE)
    return max(1, min(LARGEST_BOX, int(_LARGEST_TERM / (largest or ONE))))


def sufficient_box(model: Model, widest: int) -> int | None:
    """A half-width within which the model reaches -1 if it is negative anywhere."""
    box = _by_signs(model) or _by_extreme_rays(model)
    if box is not None and box <= widest:
        return max(1, math.ceil(box))
    return widest if _is_enough(model, widest) else None


def _is_enough(model: Model, side: int) -> bool:
    """By the exact search. The side was chosen before it, and so gives no answer away."""
    deadline = Deadline(_SEARCH_SECONDS)
    try:
        found = enforce(partial(load_engine("search"), model, deadline, prove=False), deadline)
    except (OutOfTime, Undecided):
        return False
    if not isinstance(found, Descent):
        return found.exact
    return bool(side * model(found.direction) <= -max(map(abs, found.direction.values())))


def _by_signs(model: Model) -> Q | None:
    """For a maximum of sums of terms in one variable each, none of which is ever positive.

    A sum is negative when one of its terms is, so only the signs of the variables matter.
    A maximum may be written with abs, so it is unfolded: p + abs(z) = max(p + z, p - z).
    """
    simple = {s for s, node in model.nodes.items() if model.is_flat(s) and len(node[0]) == 1}
    sums, values, work = [model.output], list[Q](), _UNFOLDING_WORK * model.nonzeros()
    while sums:
        form = sums.pop()
        if (top := max(form.keys() - simple, default=-1)) >= model.dimension:
            choices = arms(model.nodes[top])
            if form[top] < 0 or (work := work - len(form) * len(choices)) < 0:
                return None
            rest = {symbol: value for symbol, value in form.items() if symbol != top}
            sums += [plus(rest, form[top], arm) for arm in choices]
            continue
        ends: dict[tuple[int, int], Q] = {}
        for symbol, value in form.items():
            is_kink = symbol in simple
            ((variable, scale),) = model.nodes[symbol][0].items() if is_kink else [(symbol, ONE)]
            for sign in (1, -1):
                term = value * (abs(scale) if is_kink else sign)
                ends[variable, sign] = ends.get((variable, sign), ZERO) + term
        values += [value for value in ends.values() if value]
    return -1 / max(values) if values and max(values) < 0 else None


def _by_extreme_rays(model: Model) -> Q | None:
    """Within an orthant each piece is a pointed cone, so descent shows on an extreme ray.

    The entries of such a ray are minors of n - 1 integer normals, which Hadamard's inequality
    bounds. The value there is a multiple of one over the gradient's denominator.
    """
    gradients: dict[int, tuple[Q, int]] = {}  # a bound on the 1-norm, and a common denominator

    def gradient(form: Form) -> tuple[Q, int]:
        terms = [(value, *gradients.get(symbol, (ONE, 1))) for symbol, value in form.items()]
        return (
            sum((abs(value) * norm for value, norm, _ in terms), ZERO),
            math.lcm(*{value.denominator * below for value, _, below in terms}),
        )

    squares: list[Q] = []
    for symbol, node in model.nodes.items():
        norms, denominators = zip(*map(gradient, node), strict=True)
        norm, denominator = gradients[symbol] = max(norms), math.lcm(*denominators)
        if denominator > LARGEST_BOX:
            return None
        if model.is_flat(symbol):
            squares.append(sum((value * value for value in primitive(node[0]).values()), ZERO))
        else:  # where two arms tie, the normal is their difference
            squares += [(min(2, len(node)) * norm * denominator) ** 2] * max(1, len(node) - 1)
    product = ONE
    for square in sorted(squares, reverse=True)[: max(0, len(model.variables()) - 1)]:
        if (product := product * max(ONE, square)) > LARGEST_BOX**2:
            return None
    return Q(math.isqrt(math.floor(product)) * gradient(model.output)[1])


class _OnnxGraph:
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
        sources = [helper.make_tensor_value_info(n, kind, shape) for n, shape in inputs.items()]
        result = helper.make_tensor_value_info("Y", kind, [1, 1])
        graph = helper.make_graph(self._nodes, "sat2stat", sources, [result], self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=7)
        return bytes(model.SerializeToString())


def relu_network(model: Model, *, single: bool) -> bytes:
    """An abs-normal model in MatMul, Add and Relu, with abs(z) = 2 relu(z) - z.

    A layer adds up what it takes from each earlier one, as Marabou reads no Concat.
    """
    depths: dict[int, int] = {}
    layers: dict[int, list[int]] = {}
    for symbol, (form,) in model.nodes.items():
        depths[symbol] = 1 + max((depths.get(used, 0) for used in form), default=0)
        layers.setdefault(depths[symbol], []).append(symbol)
    graph = _OnnxGraph()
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
        levels = linear([model.nodes[symbol][0] for symbol in layer])
        identity = np.eye(len(layer), dtype=element)
        twice = graph.node("MatMul", graph.node("Relu", levels), graph.constant(2 * identity))
        minus = graph.node("MatMul", levels, graph.constant(-identity))
        values.append(graph.node("Add", twice, minus))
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
    graph = _OnnxGraph()
    image = graph.constant(rows[np.ravel(members)].T[None])
    hidden = graph.node("Relu", graph.node("Conv", image, graph.reshaped("w", 1, features, 1)))
    padded = graph.node("Concat", "u", graph.constant(np.zeros(1, np.float32)), axis=0)
    kernels = graph.node("Gather", padded, graph.constant(np.array(members, np.int64)[:, None, :]))
    sums = graph.node("Conv", graph.reshaped(hidden, 1, count, span), kernels, group=count)
    largest = graph.node("MaxPool", graph.reshaped(sums, 1, 1, count), kernel_shape=[count])
    graph.reshaped(largest, 1, 1)
    return graph.finish({"u": [len(problem.u)], "w": [features]}, "FLOAT")
