"""A floating-point hunt for narrow descent: many walks on the sphere, each against its gradient.

The steps shrink geometrically, which converges quickly to a sharp minimum, as those of a
piecewise-linear function are. A negative point is rounded and checked exactly, so a direction is
always right, and finding none means nothing.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from solvers.engines.farkas import rounded_descent
from solvers.kernel.array_types import Floats
from solvers.kernel.forms import Form
from solvers.kernel.integers import Indices
from solvers.kernel.lists import compact, owners_of, starts_of
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import approximate

_MOST_CELLS = 100_000  # of the dense tables
_WALKS = 128
_FIRST_STEP, _LAST_STEP = 0.5, 1e-4
_LENGTHS = (100, 100, 300, 900)  # steps in each round of walks; slower ones stall less often
_MOMENTUM = 0.5  # damps the zigzag across a valley
_WORK_PER_LAYER, _WORK_PER_CELL = 100, 0.03


class _Layer(NamedTuple):
    """Nodes that do not use one another."""

    places: Indices
    arms: Floats
    starts: Indices
    owners: Indices


def hunt(model: Model) -> Generator[float, None, Form | None]:
    """A direction of descent, if one is found. It yields its work after each round."""
    rows = model.table.rows
    if len(rows) * len(compact(rows.symbols)[0]) > _MOST_CELLS:
        return None
    if not (variables := model.variables()):
        return None
    layers, output = _tables(model, variables)
    work = sum(_WORK_PER_LAYER + _WORK_PER_CELL * layer.arms.size for layer in layers)
    generator = np.random.default_rng(0)
    for length in _LENGTHS:
        with np.errstate(all="ignore"):
            point = _walk(layers, output, generator.normal(size=(len(variables), _WALKS)), length)
        if (direction := rounded_descent(model, variables, point)) is not None:
            return direction
        yield work * length
    return None


def _tables(model: Model, variables: list[int]) -> tuple[list[_Layer], Floats]:
    place = {symbol: index for index, symbol in enumerate([*variables, *model.nodes])}

    def dense(forms: list[Form]) -> Floats:
        table = np.zeros((len(forms), len(place)))
        for index, form in enumerate(forms):
            table[index, [place[symbol] for symbol in form]] = list(map(approximate, form.values()))
        return table

    depths = dict.fromkeys(variables, 0)
    by_depth: dict[int, list[int]] = {}
    for symbol, node in model.nodes.items():
        depths[symbol] = 1 + max((depths[s] for form in node for s in form), default=0)
        by_depth.setdefault(depths[symbol], []).append(symbol)
    layers = []
    for _, symbols in sorted(by_depth.items()):
        choices = [arms(model.nodes[symbol]) for symbol in symbols]
        starts = starts_of(np.array(list(map(len, choices))))
        table = dense([arm for node in choices for arm in node])
        places = np.array([place[symbol] for symbol in symbols])
        layers.append(_Layer(places, table, starts[:-1], owners_of(starts)))
    return layers, dense([model.output])[0]


def _walk(layers: list[_Layer], output: Floats, points: Floats, length: int) -> Floats:
    """The first negative point that a walk reaches; else the lowest at the end."""
    values, heading = np.zeros((len(output), _WALKS)), np.zeros(points.shape)
    for step in np.geomspace(_FIRST_STEP, _LAST_STEP, length):
        values[: len(points)] = points = _unit(points)
        taken = []
        for layer in layers:
            levels = layer.arms @ values
            values[layer.places] = tops = np.maximum.reduceat(levels, layer.starts)
            taken.append(levels == tops[layer.owners])
        heights = output @ values
        lowest = points[:, heights.argmin()]
        if heights.min() < 0:
            break
        slopes = np.repeat(output[:, None], _WALKS, axis=1)
        for layer, is_taken in zip(reversed(layers), reversed(taken), strict=True):
            slopes += layer.arms.T @ (slopes[layer.places][layer.owners] * is_taken)
        # By homogeneity, the gradient's part along the point is the height.
        heading = _MOMENTUM * heading + _unit(slopes[: len(points)] - heights * points)
        points = points - step * heading
    return lowest


def _unit(columns: Floats) -> Floats:
    return np.asarray(columns / (np.sqrt((columns * columns).sum(axis=0)) + 1e-300))
