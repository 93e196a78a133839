"""A network of any depth: its stored parameters, its outputs and its training objective."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from solvers.kernel.rational import Q
from stationarity.functions.expression import Expression, variables
from stationarity.functions.function import Function
from stationarity.functions.node import Node, lift
from stationarity.networks.models import graph
from stationarity.networks.models.graph import PADDING, Layer, Origin, Rows, picked, trained_origin
from stationarity.networks.models.network import Network, Objective, finite_array


@dataclass(frozen=True, eq=False, repr=False)
class DeepNetwork:
    """The arrays are the stored ones, so weight decay and distances mean what they did in training.

    The flat parameters are their entries in order, each array row by row.
    """

    arrays: dict[str, Floats]
    layers: Sequence[Layer]
    """The first stands for the input, and the last gives the outputs."""

    @classmethod
    def dense(
        cls,
        given: Mapping[str, Any],
        names: Sequence[tuple[str, str]],
        leak: float = 0,
        *,
        is_transposed: bool = False,
    ) -> "DeepNetwork":
        """A chain with a ReLU between each two layers, whose matrices are outputs x inputs.

        `names` holds each layer's matrix and bias. A bias may be missing from the arrays.
        """
        if not 0 <= leak < 1:
            raise InputError(f"leak: expected a slope from 0 up to 1, found {leak}")
        arrays = {name: finite_array(array, name).copy() for name, array in given.items()}
        layers: list[Layer] = []
        for name, bias in names:
            matrix = graph.KnownArray.stored(name, finite_array(arrays[name], name, 2), "parameter")
            matrix = matrix.moved(np.transpose) if is_transposed else matrix
            width, inputs = matrix.shape
            if not layers:
                layers.append(graph.Input("the input", inputs, ()))
            elif inputs == layers[-1].width:
                layers.append(
                    graph.Rectify(name, inputs, (layers[-1],), np.full(inputs, leak + 0.0))
                )
            if inputs != (wanted := layers[-1].width) or not width * inputs:
                raise InputError(
                    f"{name} has shape {matrix.shape}; expected outputs x {wanted} inputs"
                )
            weights = np.arange(inputs)[None], matrix.array, matrix.origin
            layers.append(graph.Windowed(name, width, (layers[-1],), *weights))
            if bias in arrays:
                arrays[bias] = arrays[bias].ravel()
                if (found := len(arrays[bias])) != width:
                    raise InputError(f"{bias}: expected {width} entries, found {found}")
                origin = graph.KnownArray.stored(bias, arrays[bias], "parameter").origin
                layers.append(graph.Shift(bias, width, (layers[-1],), arrays[bias], origin))
        return cls(arrays, layers)

    @classmethod
    def of(cls, network: "Network | DeepNetwork") -> "DeepNetwork":
        if isinstance(network, DeepNetwork):
            return network
        return cls.dense(network.arrays(), [("W", "b"), ("U", "c")], network.leak)

    @property
    def input_size(self) -> int:
        return self.layers[0].width

    @property
    def output_size(self) -> int:
        return self.layers[-1].width

    @property
    def biases(self) -> set[str]:
        """The arrays that are only ever added."""
        origins = (trained_origin(x) for x in self.layers if not isinstance(x, graph.Shift))
        return self.arrays.keys() - {origin.source.name for origin in origins if origin}

    @property
    def leaks(self) -> list[float]:
        """The different slopes below zero."""
        kinks = (layer for layer in self.layers[1:] if isinstance(layer, graph.Rectify))
        return list(dict.fromkeys(slope for kink in kinks for slope in kink.leaks.tolist()))

    @cached_property
    def positions(self) -> dict[str, Indices]:
        """Where each entry of each array stands in the flat parameters."""
        found, start = {}, 0
        for name, array in self.arrays.items():
            found[name] = np.arange(start, start + array.size).reshape(array.shape)
            start += array.size
        return found

    def placed(self, origin: Origin) -> Indices:
        """The same for the entries that a layer uses."""
        return self.positions[origin.source.name].ravel()[origin.places]

    def parameters(self) -> Floats:
        return np.concatenate([array.ravel() for array in self.arrays.values()])

    def named(self, flat: Any) -> dict[str, Any]:
        """Anything with one entry for each parameter, cut into the arrays' shapes."""
        return {name: flat[places] for name, places in self.positions.items()}

    def outputs(self, parameters: Expression | Floats, X: Floats) -> Rows:
        """Samples x outputs, as an expression or in doubles, as the parameters are."""
        return _ForwardPass(self, parameters).outputs(X)

    def __call__(self, X: object) -> Floats:
        return np.asarray(self.outputs(self.parameters(), finite_array(X, "X", 2)))

    def __repr__(self) -> str:
        sizes, parts = [str(self.input_size)], []
        behind = {self.layers[0]: set[Layer]()}  # the trained matrices that each depends on
        for layer in self.layers[1:]:
            given = [behind[source] for source in layer.sources]
            behind[layer] = set().union(*given)
            if isinstance(layer, graph.Windowed) and trained_origin(layer):
                behind[layer].add(layer)
                places, channels = len(layer.windows), len(layer.weights)
                sizes.append(f"{channels}x{places}" if places > 1 else str(channels))
                parts += ["convolutions"] * (places > 1)
            elif isinstance(layer, graph.Addition) and given[0] != given[1]:
                parts.append("residual connections")
            elif isinstance(layer, graph.Scale) and trained_origin(layer):
                parts.append("learnt factors")
            elif isinstance(layer, graph.Pooling) and layer.is_max:
                parts.append("max-pooling")
        if any(leaks := self.leaks):
            shown = ", ".join(map(repr, leaks[:4])) + ", ..." * (len(leaks) > 4)
            parts.append(f"leak{'s' * (len(leaks) > 1)} {shown}")
        kind = "leaky ReLU " if any(leaks) else "ReLU " if leaks else ""
        extras = f" with {', '.join(dict.fromkeys(parts))}" if parts else ""
        return f"<{'-'.join(sizes)} {kind}network{extras}>"


class _View(NamedTuple):
    """Some entries of each row."""

    rows: Rows
    entries: Indices

    @classmethod
    def whole(cls, rows: Rows) -> "_View":
        return cls(rows, np.arange(rows.shape[1]))

    def at(self, places: Indices) -> Indices:
        return np.where(places == PADDING, PADDING, self.entries[places])


class _ForwardPass:
    """The layers in NumPy's notation. Witnesses cite the graph that this gives, so it must stay.

    Rearranging entries is put off until a window or the output needs it, and equal steps are made
    once, so a kink of the model is one kink of the function however often it is used.
    """

    def __init__(self, network: DeepNetwork, parameters: Expression | Floats) -> None:
        self._network, self._parameters = network, parameters
        self._known: dict[object, Rows] = {}
        self._before_relu: dict[int, tuple[Rows, Floats]] = {}

    def outputs(self, X: Floats) -> Rows:
        first, *layers = self._network.layers
        views = {first: _View.whole(X)}
        for layer in layers:
            views[layer] = self._applied(layer, *(views[source] for source in layer.sources))
        return self._plain(views[layers[-1]])

    def _applied(self, layer: Layer, view: _View, *others: _View) -> _View:
        match layer:
            case graph.Select():
                return _View(view.rows, view.entries[layer.entries])
            case graph.Rectify():
                return self._rectified(view, layer.leaks)
            case graph.Shift():
                return self._entrywise(operator.add, view, layer.offsets, trained_origin(layer))
            case graph.Scale():
                return self._entrywise(operator.mul, view, layer.factors, trained_origin(layer))
            case graph.Windowed():
                return self._weighed(view, layer)
            case graph.Pooling():
                return self._largest(view, layer) if layer.is_max else self._total(view, layer)
            case graph.Addition():
                rows, entries = self._permuted(view)
                second = self._plain(_View(others[0].rows, others[0].entries[np.argsort(entries)]))
                return _View(self._step(operator.add, [rows, second]), entries)
        assert isinstance(layer, graph.Concatenation)
        return self._joined([view, *others])

    def _step(self, step: Callable[..., Rows], rows: list[Rows], *arrays: Any) -> Rows:
        """Nothing is rounded in an expression: only exact steps are done on the data at once."""
        key = step, *map(id, rows), *((array.shape, array.tobytes()) for array in arrays)
        if key not in self._known:
            is_data = all(isinstance(row, np.ndarray) for row in rows)
            if isinstance(self._parameters, Expression) and is_data and step not in _EXACT:
                rows = [Expression(lift(rows[0]), self._parameters.variables), *rows[1:]]
            self._known[key] = step(*rows, *arrays)
        return self._known[key]

    def _learnt(self, origin: Origin) -> Rows:
        weights = self._step(operator.getitem, [self._parameters], self._network.placed(origin))
        is_scaled = (origin.factors != 1).any()
        return self._step(operator.mul, [weights], origin.factors) if is_scaled else weights

    def _plain(self, view: _View) -> Rows:
        is_whole = np.array_equal(view.entries, np.arange(view.rows.shape[1]))
        return view.rows if is_whole else self._step(picked, [view.rows], view.entries)

    def _permuted(self, view: _View) -> _View:
        """The same entries, as a view that holds each entry of its rows once."""
        if np.array_equal(np.sort(view.entries), np.arange(view.rows.shape[1])):
            return view
        return _View.whole(self._plain(view))

    def _rectified(self, view: _View, leaks: Floats) -> _View:
        if np.ptp(leaks):
            levels, entries = self._permuted(view)
            return _View(self._step(_leaky_relu, [levels], leaks[np.argsort(entries)]), entries)
        used, entries = np.unique(view.entries, return_inverse=True)
        levels = self._plain(_View(view.rows, used))
        rows = self._step(_leaky_relu, [levels], leaks[:1])
        if leaks[0] >= 0:
            self._before_relu[id(rows)] = levels, leaks[:1]
        return _View(rows, entries)

    def _entrywise(
        self, step: Callable[..., Rows], view: _View, numbers: Floats, origin: Origin | None
    ) -> _View:
        rows, entries = self._permuted(view)
        order = np.argsort(entries)[None]
        if origin is None:
            return _View(self._step(step, [rows], numbers[order]), entries)
        learnt = self._learnt(origin.moved(lambda a: a[order]))
        return _View(self._step(step, [rows, learnt]), entries)

    def _weighed(self, view: _View, layer: graph.Windowed) -> _View:
        windows = view.at(layer.windows)
        # In the order of the rows, a dense layer needs no rearranging at all.
        order = np.argsort(windows[0]) if len(windows) == 1 else np.arange(windows.shape[1])
        if origin := trained_origin(layer):
            matrix = self._learnt(origin.moved(lambda a: a.T[order]))
            return _View.whole(self._step(graph.weighed, [view.rows, matrix], windows[:, order]))
        matrix = layer.weights.T[order]
        return _View.whole(self._step(graph.weighed, [view.rows], matrix, windows[:, order]))

    def _pooled(self, step: Callable[..., Rows], rows: Rows, windows: Indices) -> _View:
        if windows.shape[1] == 1:
            return _View(rows, windows[:, 0])
        return _View.whole(self._step(step, [rows], windows))

    def _total(self, view: _View, layer: graph.Pooling) -> _View:
        view = self._pooled(_sums, view.rows, view.at(layer.windows))
        if (layer.divisors == 1).all():
            return view
        return self._entrywise(operator.truediv, view, layer.divisors, None)

    def _largest(self, view: _View, layer: graph.Pooling) -> _View:
        if id(view.rows) in self._before_relu:
            # max(relu(a), relu(b)) = relu(max(a, b)), which has no tie where both are negative.
            levels, leak = self._before_relu[id(view.rows)]
            return self._rectified(self._largest(_View(levels, view.entries), layer), leak)
        # A window at the border is smaller. Filling it up would make ties that never part.
        is_seen = layer.windows != PADDING
        sizes, parts = is_seen.sum(axis=1), []
        for size in np.unique(sizes).tolist():
            own = sizes == size
            windows = view.entries[layer.windows[own][is_seen[own]]].reshape(-1, size)
            parts.append(self._pooled(_maxima, view.rows, windows))
        rows, entries = self._joined(parts)
        return _View(rows, entries[np.argsort(np.argsort(sizes, kind="stable"))])

    def _joined(self, views: Sequence[_View]) -> _View:
        parts = {id(view.rows): view.rows for view in views}
        ends = np.cumsum([0, *(rows.shape[1] for rows in parts.values())])
        starts = dict(zip(parts, ends, strict=False))
        entries = [np.where(e == PADDING, PADDING, e + starts[id(rows)]) for rows, e in views]
        joined = views[0].rows if len(parts) == 1 else self._step(_beside, [*parts.values()])
        return _View(joined, np.concatenate(entries))


def _leaky_relu(levels: Rows, leaks: Floats) -> Rows:
    if not leaks.any():
        return np.maximum(levels, 0)
    if isinstance(levels, np.ndarray):
        return np.where(levels > 0, levels, levels * leaks)
    rest = [1 - Q(leak) for leak in leaks.tolist()]
    return levels * leaks + np.maximum(levels, 0) * rest


def _sums(rows: Rows, windows: Indices) -> Rows:
    return picked(rows, windows).sum(axis=-1)


def _maxima(rows: Rows, windows: Indices) -> Rows:
    return picked(rows, windows).max(axis=-1)


def _beside(*rows: Rows) -> Rows:
    return np.concatenate(rows, axis=1)


_EXACT = (picked, _maxima, _beside)


def training_loss(network: DeepNetwork, objective: Objective) -> Function:
    """The objective as one function of the flat parameters. No constant is rounded on the way.

    Witnesses cite this graph by its digest, so the order of its operations is part of their format.
    """
    objective.require_fit(network.input_size, network.output_size)
    parameters = variables(len(network.parameters()))
    losses = objective.loss.expression(network.outputs(parameters, objective.X), objective.y)
    if objective.sample_weight is None:
        total, count = losses.sum(), Expression(lift(len(objective.X)), parameters.variables)
    else:
        weights = Expression(lift(objective.sample_weight), parameters.variables)
        total, count = (losses * weights).sum(), weights.sum()
    if objective.reduction == "mean":
        total = total / count
    free = frozenset() if objective.decay_biases else network.biases
    is_covered = [np.full(array.size, name not in free) for name, array in network.arrays.items()]
    places = np.flatnonzero(np.concatenate(is_covered))
    covered = parameters if len(places) == parameters.size else parameters[places]
    if objective.decays is not None:
        if objective.decays.keys() != network.arrays.keys():
            raise InputError("the weight decays are for other arrays")
        for name, array in network.named(parameters).items():
            total = total + (array**2).sum() * objective.decays[name] / 2
    elif objective.weight_decay:
        total = total + (covered**2).sum() * float(objective.weight_decay) / 2
    if objective.l1_penalty:
        total = total + abs(covered).sum() * float(objective.l1_penalty)
    return Function(parameters.variables, lift(total))


def gradient_of(total: Expression, point: Floats) -> tuple[float, Floats]:
    """A sum's value and gradient in doubles, by the chain rule, at a point off its kinks."""
    assert total.variables is not None
    function = Function(total.variables, lift(total))
    values = function.values(point)

    def through_kink(node: Node, adjoint: Any) -> Any:
        levels = values[node.arguments[0]]
        if node.name == "max":
            return adjoint[..., None] * (
                np.arange(levels.shape[-1]) == levels.argmax(-1)[..., None]
            )
        return adjoint * (levels > 0 if node.name == "relu" else np.sign(levels))

    gradient = function.adjoints(values, {function.output: np.array(1.0)}, through_kink)
    return float(values[function.output]), np.asarray(gradient, float)
