"""A floating-point hunt for descent: many walks on the sphere, each against its gradient.

They start at random, and their steps shrink geometrically, which converges quickly to the sharp
minima of a piecewise-linear function. A negative point is rounded and checked exactly, so a
direction is always right, and finding none means nothing.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from solvers.engines import Descent
from solvers.engines.farkas import rounded_descent
from solvers.engines.search.route import GaveUp, Route, Search
from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.integers import Indices
from solvers.kernel.lists import compact, owners_of, starts_of
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import approximate

_MOST_ARMS, _MOST_VARIABLES = 200, 200  # for the route; chance does little in high dimension
_MOST_CELLS = 100_000  # of the dense tables
_WALKS = 128
_FIRST_STEP = 0.5  # the last is 1 / length^2
_SHORT_WALK = 12  # steps, which take a few milliseconds
_MOMENTUM = 0.5  # damps the zigzag across a valley
_WORK_PER_LAYER, _WORK_PER_CELL = 100, 0.03


class _Layer(NamedTuple):
    """Nodes that do not use one another."""

    places: Indices
    arms: Floats
    starts: Indices
    owners: Indices


class _FloatModel:
    """A model in dense tables, evaluated at many points at once: one for each column."""

    def __init__(self, model: Model) -> None:
        self.variables = model.variables()
        place = {symbol: index for index, symbol in enumerate([*self.variables, *model.nodes])}

        def dense(forms: list[Form]) -> Floats:
            table = np.zeros((len(forms), len(place)))
            for row, form in zip(table, forms, strict=True):
                row[[place[symbol] for symbol in form]] = list(map(approximate, form.values()))
            return table

        self.layers: list[_Layer] = []
        for symbols in model.layers():
            choices = [arms(model.nodes[symbol]) for symbol in symbols]
            starts = starts_of(np.array(list(map(len, choices))))
            table = dense([arm for node in choices for arm in node])
            places = np.array([place[symbol] for symbol in symbols])
            self.layers.append(_Layer(places, table, starts[:-1], owners_of(starts)))
        self._output = dense([model.output])[0]

    def evaluate(self, points: Floats) -> tuple[Floats, list[Mask]]:
        """The values, and for each layer the arms that are taken."""
        values, taken = np.zeros((len(self._output), points.shape[1])), []
        values[: len(points)] = points
        for layer in self.layers:
            levels = layer.arms @ values
            if len(levels) == 2 * len(layer.places):  # many times quicker than `reduceat`
                tops = np.maximum(levels[::2], levels[1::2])
            else:
                tops = np.maximum.reduceat(levels, layer.starts)
            values[layer.places] = tops
            taken.append(levels == tops[layer.owners])
        return self._output @ values, taken

    def gradients(self, taken: list[Mask], count: int) -> Floats:
        slopes = np.repeat(self._output[:, None], count, axis=1)
        for layer, is_taken in zip(reversed(self.layers), reversed(taken), strict=True):
            slopes += layer.arms.T @ (slopes[layer.places][layer.owners] * is_taken)
        return slopes[: len(self.variables)]


def _is_small(block: Model, _: Deadline) -> bool:
    arms = len(block.table.rows) - 1
    return arms <= _MOST_ARMS and 0 < len(block.variables()) <= _MOST_VARIABLES


def walk_downhill(model: Model, lengths: Iterable[int]) -> Search:
    """One round of walks for each number of steps."""
    rows = model.table.rows
    if len(rows) * len(compact(rows.symbols)[0]) > _MOST_CELLS:
        return GaveUp()
    function, generator = _FloatModel(model), np.random.default_rng(0)
    if not (variables := function.variables):
        return GaveUp()
    work = sum(_WORK_PER_LAYER + _WORK_PER_CELL * layer.arms.size for layer in function.layers)
    for length in lengths:
        with np.errstate(all="ignore"):
            point = _walk(function, generator.normal(size=(len(variables), _WALKS)), length)
        if (direction := rounded_descent(model, variables, point)) is not None:
            return Descent(direction)
        yield work * length
    return GaveUp()


def _walk(function: _FloatModel, points: Floats, length: int) -> Floats:
    """The first negative point that a walk reaches; else the lowest at the end."""
    heading = np.zeros(points.shape)
    for step in np.geomspace(_FIRST_STEP, length**-2, length):
        points = _unit(points)
        heights, taken = function.evaluate(points)
        lowest = points[:, heights.argmin()]
        if heights.min() < 0:
            break
        # By homogeneity, the gradient's part along the point is the height.
        heading = _MOMENTUM * heading + _unit(function.gradients(taken, _WALKS) - heights * points)
        points = points - step * heading
    return lowest


def _unit(columns: Floats) -> Floats:
    return np.asarray(columns / (np.sqrt((columns * columns).sum(axis=0)) + 1e-300))


ROUTE = Route("sampling", _is_small, lambda attempt: walk_downhill(attempt.block, [_SHORT_WALK]))
