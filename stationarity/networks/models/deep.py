"""A network of any depth: its stored parameters, its outputs and its training objective."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.functions.expression import Expression, variables
from stationarity.functions.function import Function
from stationarity.functions.node import Node, lift
from stationarity.networks.models.network import Network, Objective, finite_array
from stationarity.networks.models.network_steps import (
    Activate,
    Largest,
    Learnt,
    NetworkStep,
    Plus,
    Times,
    Weigh,
)


@dataclass(frozen=True, eq=False, repr=False)
class DeepNetwork:
    """The arrays are the stored ones, so weight decay and distances mean what they did in training.

    The flat parameters are their entries in order, each array row by row.
    """

    arrays: dict[str, Floats]
    biases: frozenset[str]
    input_size: int
    steps: tuple[NetworkStep, ...]
    """The last one gives the outputs."""

    @classmethod
    def dense(
        cls,
        weights: Sequence[Any] | Mapping[str, Any],
        biases: Sequence[Any] | Mapping[str, Any] | None = None,
        leaks: float | Sequence[float] = 0.0,
    ) -> "DeepNetwork":
        """Matrices of outputs x inputs, with a ReLU between each two. A bias may be None.

        Lists are named W1, b1, W2, ... A leak serves all hidden layers, or each has its own.
        """
        matrices = _with_names(weights, "W")
        offsets = _with_names([None] * len(matrices) if biases is None else biases, "b")
        slopes = finite_array(leaks, "leak")
        slopes = slopes if slopes.ndim else np.full(max(len(matrices) - 1, 0), slopes)
        if not len(matrices) == len(offsets) == len(slopes) + 1:
            raise InputError("expected a bias for each matrix, and a leak for each hidden layer")
        if ((slopes < 0) | (slopes >= 1)).any():
            raise InputError(f"leak: expected a slope from 0 up to 1, found {leaks}")
        arrays: dict[str, Floats] = {}
        steps: list[NetworkStep] = []
        widths: list[int] = []
        for depth, (name, bias) in enumerate(zip(matrices, offsets, strict=True)):
            matrix = arrays[name] = finite_array(matrices[name], name, 2).copy()
            widths = widths or [matrix.shape[1]]
            if matrix.shape[1] != widths[-1] or not matrix.size:
                raise InputError(
                    f"{name} has shape {matrix.shape}; expected outputs x {widths[-1]} inputs"
                )
            if depth:
                steps.append(Activate((len(steps),), slopes[depth - 1 : depth]))
            window = np.arange(widths[-1])[None]
            steps.append(Weigh((len(steps),), window, positions_in(arrays)[name].T.copy()))
            widths.append(len(matrix))
            if offsets[bias] is not None:
                arrays[bias] = finite_array(offsets[bias], bias).flatten()
                if (found := len(arrays[bias])) != len(matrix):
                    raise InputError(f"{bias}: expected {len(matrix)} entries, found {found}")
                steps += [Learnt((), positions_in(arrays)[bias])]
                steps += [Plus((len(steps) - 1, len(steps)))]
        return cls(arrays, frozenset(offsets).intersection(arrays), widths[0], tuple(steps))

    @classmethod
    def of(cls, network: Network) -> "DeepNetwork":
        """The same function, with the arrays in the order of `network.arrays()`."""
        weights, biases = {"W": network.W, "U": network.U}, {"b": network.b, "c": network.c}
        return cls.dense(weights, biases, network.leak).ordered(list(network.arrays()))

    def ordered(self, names: Sequence[str]) -> "DeepNetwork":
        """The same function, with its arrays in another order."""
        arrays = {name: self.arrays[name] for name in names}
        return self._stored_as(arrays, positions_in(arrays))

    def transposed(self, names: Sequence[str]) -> "DeepNetwork":
        """The same function, with these matrices stored as their transposes."""
        arrays = {name: a.T.copy() if name in names else a for name, a in self.arrays.items()}
        new = positions_in(arrays)
        return self._stored_as(arrays, new | {name: new[name].T for name in names})

    def _stored_as(self, arrays: dict[str, Floats], new: dict[str, Indices]) -> "DeepNetwork":
        moved = np.concatenate([new[name].ravel() for name in self.arrays])
        steps = [
            replace(s, positions=moved[s.positions]) if isinstance(s, Weigh | Learnt) else s
            for s in self.steps
        ]
        return replace(self, arrays=arrays, steps=tuple(steps))

    def parameters(self) -> Floats:
        return np.concatenate([array.ravel() for array in self.arrays.values()])

    def named(self, flat: Any) -> dict[str, Any]:
        """Anything with one entry for each parameter, cut into the arrays' shapes."""
        flat = flat if isinstance(flat, Expression) else np.asarray(flat)
        if flat.shape != (count := sum(array.size for array in self.arrays.values()),):
            raise InputError(f"expected {count} parameters, found the shape {flat.shape}")
        return {name: flat[places] for name, places in positions_in(self.arrays).items()}

    def with_parameters(self, flat: Any) -> "DeepNetwork":
        return replace(self, arrays=self.named(finite_array(flat, "the parameters")))

    @property
    def output_size(self) -> int:
        return self.widths()[-1]

    def outputs(self, parameters: Expression, X: Floats) -> Expression:
        """Samples x outputs. Nothing is rounded: only exact steps are done on the data at once."""
        values: list[Any] = [self._rows(X)]
        for step in self.steps:
            rows = [values[source] for source in step.sources]
            is_data = rows and all(isinstance(row, np.ndarray) for row in rows)
            if is_data and step.rounds and not isinstance(step, Weigh):
                rows[0] = Expression(lift(rows[0]), parameters.variables)
            values.append(step.apply(parameters, *rows))
        return Expression(lift(values[-1]), parameters.variables)

    def __call__(self, X: object) -> Floats:
        return self._values(self._rows(X))[-1]

    @property
    def leaks(self) -> list[float]:
        """The different slopes below zero."""
        slopes = (step.leaks.tolist() for step in self.steps if isinstance(step, Activate))
        return list(dict.fromkeys(slope for some in slopes for slope in some))

    def __repr__(self) -> str:
        sizes, parts = [str(self.input_size)], []
        behind = [{0}]  # for each value, the input and the layers that it depends on
        for place, step in enumerate(self.steps, 1):
            given = [behind[source] for source in step.sources]
            behind.append(set().union(*given, [place] * isinstance(step, Weigh)))
            if isinstance(step, Weigh):
                places, channels = len(step.windows), step.positions.shape[1]
                sizes.append(f"{channels}x{places}" if places > 1 else str(channels))
                parts += ["convolutions"] * (places > 1)
            elif isinstance(step, Plus):
                parts += ["residual connections"] * (all(given) and given[0] != given[1])
            elif isinstance(step, Times) and step.sources[1]:
                parts += ["learnt factors"] * isinstance(self.steps[step.sources[1] - 1], Learnt)
            parts += ["max-pooling"] * isinstance(step, Largest)
        leaks = self.leaks
        if any(leaks):
            shown = ", ".join(map(repr, leaks[:4])) + ", ..." * (len(leaks) > 4)
            parts.append(f"leak{'s' * (len(leaks) > 1)} {shown}")
        kind = "leaky ReLU " if any(leaks) else "ReLU " if leaks else ""
        extras = f" with {', '.join(dict.fromkeys(parts))}" if parts else ""
        return f"<{'-'.join(sizes)} {kind}network{extras}>"

    def _rows(self, X: object) -> Floats:
        rows = finite_array(X, "X")
        if rows.ndim < 2 or (found := int(np.prod(rows.shape[1:]))) != self.input_size:
            raise InputError(
                f"X has shape {rows.shape}, but the network has {self.input_size} inputs"
            )
        return rows.reshape(len(rows), found)

    def _values(self, rows: Floats) -> list[Floats]:
        parameters, values = self.parameters(), [rows]
        for step in self.steps:
            values.append(step.apply(parameters, *(values[source] for source in step.sources)))
        return values

    def widths(self) -> list[int]:
        """Of the input, and of each step's result."""
        with np.errstate(all="ignore"):
            return [value.shape[1] for value in self._values(np.zeros((1, self.input_size)))]


def positions_in(arrays: Mapping[str, Floats]) -> dict[str, Indices]:
    """Where each entry of each array stands in the flat parameters."""
    found, start = {}, 0
    for name, array in arrays.items():
        found[name] = np.arange(start, start + array.size).reshape(array.shape)
        start += array.size
    return found


def _with_names(arrays: Sequence[Any] | Mapping[str, Any], letter: str) -> Mapping[str, Any]:
    if isinstance(arrays, Mapping):
        return arrays
    return {f"{letter}{depth}": array for depth, array in enumerate(arrays, 1)}


def training_loss(network: DeepNetwork, objective: Objective) -> Function:
    """The objective as one function of the flat parameters. No constant is rounded on the way.

    Witnesses cite this graph by its digest, so the order of its operations is part of their format.
    """
    objective.require_fit(network)
    parameters = variables(len(network.parameters()))
    losses = objective.loss.expression(network.outputs(parameters, objective.X), objective.y)
    if objective.sample_weight is None:
        total, count = losses.sum(), Expression(lift(len(objective.X)), parameters.variables)
    else:
        weights = Expression(lift(objective.sample_weight), parameters.variables)
        total, count = (losses * weights).sum(), weights.sum()
    if objective.reduction == "mean":
        total = total / count
    places = penalised(network, objective)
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


def penalised(network: DeepNetwork, objective: Objective) -> Indices:
    """The positions of the parameters that the penalties cover."""
    is_covered = [
        np.full(array.size, objective.decay_biases or name not in network.biases)
        for name, array in network.arrays.items()
    ]
    return np.flatnonzero(np.concatenate(is_covered))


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
