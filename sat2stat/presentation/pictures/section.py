"""A plane through a problem's point, and its function on that plane, for many places at once.

Every quantity is held as its exact value at the point and its change in floating point, so that
large constants cost no accuracy.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import singledispatch
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sat2stat.presentation.problems import active_kinks
from solvers.kernel.array_types import Floats
from solvers.kernel.forms import Form, dot, plus, primitive, scaled, sparse
from solvers.kernel.model import CONSTANT, Model, arms
from solvers.kernel.rational import ONE, ZERO, Q, approximate, rational
from stationarity.problems import Nnt, Problem, Program, TwoLayer
from stationarity.problems.base import PiecewiseLinear

_CANDIDATES = 200  # directions tried; among more, a better one is rare
_SMOOTH: dict[str, Callable[..., Any]] = {  # the other operations have NumPy's names
    "product": np.multiply,
    "quotient": np.divide,
    "abs_power": lambda base, exponent: abs(base) ** exponent,
    "norm": lambda *entries: np.sqrt(sum(entry**2 for entry in entries)),
    "where": lambda test, above, other: np.where(test > 0, above, other),
}


class Plane(NamedTuple):
    """Orthogonal exact directions, and the same as rows of length 1."""

    directions: tuple[Form, ...]
    units: Floats


def plane_for(local: Model, descent: Sequence[Fraction] | None) -> Plane:
    """All of a small space; else a plane along the descent, if any, and across kinks."""
    if local.dimension <= 2:
        directions = [{index: ONE} for index in range(local.dimension)]
    else:
        directions = [sparse(map(rational, descent))] if descent else []
        for wanted in _across_kinks(local):
            rest = wanted
            for taken in directions:
                rest = plus(rest, -dot(rest, taken) / dot(taken, taken), taken)
            if rest:
                directions.append(primitive(rest))
            if len(directions) == 2:
                break
    return Plane(tuple(directions), np.array([unit(d, local.dimension) for d in directions]))


def unit(direction: Form, dimension: int) -> Floats:
    vector = np.zeros(dimension)
    for index, value in scaled(1 / max(map(abs, direction.values())), direction).items():
        vector[index] = approximate(value)
    return vector / np.linalg.norm(vector)


def _across_kinks(local: Model) -> Iterator[Form]:
    for symbol in active_kinks(local)[:_CANDIDATES]:
        node = local.nodes[symbol]
        yield local.linear_part(node[0] if len(node) == 1 else plus(node[0], -ONE, node[1]))
    for index in (*local.variables()[:2], 0, 1):
        yield {index: ONE}


class Quantity(NamedTuple):
    level: Q
    change: Floats


class Section:
    """Evaluates at `places`, which has a row for each direction of the plane."""

    def __init__(self, plane: Plane, places: Floats, observe: "Observer | None" = None) -> None:
        self._units, self._places, self._observe = plane.units, places, observe
        self.zero = Quantity(ZERO, np.zeros(places.shape[1]))
        self.constraints: list[Floats] = []
        """A function with constraints leaves here the values that must be at most 0."""

    def linear(self, form: Form, offset: int = 0) -> Floats:
        columns = self._units[:, [offset + index for index in form]]
        return np.asarray(columns @ np.array([*map(approximate, form.values())]) @ self._places)

    def maximum(self, parts: Sequence[Quantity]) -> Quantity:
        level = max(part.level for part in parts)
        gaps = np.array([approximate(level - part.level) for part in parts])
        heights = np.array([part.change for part in parts]) - gaps[:, None]
        if self._observe and len(parts) > 1:
            self._observe(gaps, heights)
        return Quantity(level, heights.max(axis=0))

    def smooth(self, operation: str, parts: Sequence[Quantity]) -> Quantity:
        """Its level is only as exact as a double."""
        function = _SMOOTH.get(operation) or getattr(np, operation)
        levels = [np.float64(approximate(part.level)) for part in parts]
        level = float(function(*levels))
        moved = function(*(at + part.change for at, part in zip(levels, parts, strict=True)))
        return Quantity(rational(level) if np.isfinite(level) else ZERO, moved - level)

    def neuron(self, outer: Q, index: int, level: Q, row: Form, offset: int) -> Quantity:
        """The variable `index` times the relu of a row."""
        active = self.maximum([Quantity(level, self.linear(row, offset)), self.zero])
        moved = self.linear({index: Q(1)}) * (approximate(active.level) + active.change)
        return Quantity(outer * active.level, approximate(outer) * active.change + moved)

    def total(self, parts: Sequence[Quantity]) -> Quantity:
        level = sum((part.level for part in parts), ZERO)
        return Quantity(level, sum((part.change for part in parts), self.zero.change))


Observer: TypeAlias = Callable[[Floats, Floats], None]
"""Is told of each maximum: how far each arm is below the top at the point, and at each place."""
Change: TypeAlias = Callable[[Section], Floats]
"""The function's value at each place, less its value at the point."""


@singledispatch
def change_of(problem: Problem) -> tuple[Change, int]:
    """How a function changes, and the number of arrays that this takes."""
    raise NotImplementedError(problem.kind)


@change_of.register
def _graph(problem: PiecewiseLinear | Program) -> tuple[Change, int]:
    graph, operations, constraints = (
        (problem._graph, problem._operations, problem.constraints)
        if isinstance(problem, Program)
        else (problem.model(), {}, ())
    )
    used = graph.support([graph.output, *(c.form for c in constraints)])

    def change(section: Section) -> Floats:
        levels, changes = {**sparse(problem.point), CONSTANT: ONE}, dict[int, Floats]()

        def quantity(form: Form) -> Quantity:
            total = section.linear(graph.linear_part(form))
            for symbol in form.keys() & changes.keys():
                total += approximate(form[symbol]) * changes[symbol]
            return Quantity(dot(form, levels), total)

        for symbol in used:
            node = graph.nodes[symbol]
            levels[symbol], changes[symbol] = (
                section.smooth(operations[symbol], [*map(quantity, node)])
                if symbol in operations
                else section.maximum([*map(quantity, arms(node))])
            )
        for relation, form, _ in constraints:
            level, moved = quantity(form)
            values = approximate(level) + moved
            section.constraints.append(abs(values) if relation == "eq" else values)
        return quantity(graph.output).change

    return change, len(constraints) + sum(1 + len(graph.nodes[s]) for s in used)


@change_of.register
def _pooled(problem: Nnt) -> tuple[Change, int]:
    w, rows, offset = sparse(problem.w), problem.Y.rows, len(problem.u)

    def change(section: Section) -> Floats:
        def neuron(j: int) -> Quantity:
            return section.neuron(problem.u[j], j, dot(rows[j], w), rows[j], offset)

        sums = [section.total([*map(neuron, group)]) for group in problem.groups]
        return section.maximum(sums).change

    return change, sum(1 + 2 * len(group) for group in problem.groups)


@change_of.register
def _squared_loss(problem: TwoLayer) -> tuple[Change, int]:
    def change(section: Section) -> Floats:
        total = section.zero.change.copy()
        for row, label in zip(problem.X.rows, problem.y, strict=True):
            neurons = [
                section.neuron(outer, k, dot(row, problem.W.rows[k]), row, problem.offset(k))
                for k, outer in enumerate(problem.u)
            ]
            output = section.total(neurons)
            total += output.change * (approximate(output.level - label) + output.change / 2)
        return total

    return change, 2 * len(problem.y) * len(problem.u)
