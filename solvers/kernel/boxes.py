"""The bounds of `docs/rules/boxes.md`, for many cases at once. Search and checker share them.

All numbers are multiples of 1/GRID, and all arrays have a column for each case. The same code runs
on exact numbers and, far faster, on doubles. Sums and products of doubles are exact, in any
order, while they stay below 2^53, and so is the floor of a quotient. `is_exact` marks the cases
in which they provably did; the results for the others mean nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.forms import Form
from solvers.kernel.integers import Indices
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.rational import Q

GRID = 2**22
"""The integer that stands for 1."""

HINT_GRID = 1024
"""The same in a leaf's hints."""

MOST_SYMBOLS = 1000


Table: TypeAlias = NDArray[Any]

NO_HINT = -(2**31)

_EXACT = 2**53
_CELLS = 1 << 17  # in the multipliers of one sweep, so that they stay in the processor's cache
_ONE_THREAD = 1 << 18  # multiplications, up to which OpenBLAS keeps a product on one thread
_FEWEST_COLUMNS = 16


def symbol_count(model: Model) -> int:
    """The variables that occur and the absolute values, once every maximum is written with them."""
    switches = np.maximum(model.table.sizes[:-1] - 1, 1)
    return len(model.variables()) + int(switches.sum())


def numbered_forms(model: Model) -> list[Form]:
    """A form for each of the rule's symbols, which is empty for a variable; and then the goal."""
    variables, normal = model.variables(), abs_normal(model)
    number = {symbol: index for index, symbol in enumerate([*variables, *normal.nodes])}
    forms = [{number[symbol]: value for symbol, value in form.items()} for form in normal.forms()]
    return [*({} for _ in variables), *forms]


@dataclass(frozen=True, eq=False)
class RoundedGoal:
    """The rounded weights, with a row for each symbol and the last one for the goal.

    Rows are sorted by depth, so that the switches of a layer can be bounded together. `numbers`
    gives each row's number in the rule.
    """

    dimension: int
    numbers: Indices
    layers: tuple[slice, ...]
    weights: NDArray[Any]
    ancestors: NDArray[Any]

    @classmethod
    def of(cls, forms: Sequence[Form], dimension: int, scales: Sequence[Q]) -> "RoundedGoal":
        """Its arrays hold Python's integers."""
        goal = len(forms) - 1
        weights, ancestors = np.zeros((goal + 1, goal), object), np.zeros((goal + 1, goal), bool)
        depths = np.zeros(goal, np.int64)
        for k in range(dimension, goal + 1):
            cited, factor = list(forms[k]), Q(GRID) / scales[k]
            weights[k, cited] = [int(c * scales[i] * factor // 1) for i, c in forms[k].items()]
            ancestors[k] = ancestors[cited].any(axis=0)
            ancestors[k, cited] = True
            if k < goal:
                depths[k] = depths[cited].max(initial=0) + 1
        ancestors[goal] = True
        numbers = np.argsort(depths, kind="stable")
        ends = np.cumsum(np.bincount(depths)).tolist()
        order = np.ix_(np.append(numbers, goal), numbers)
        layers = tuple(slice(*pair) for pair in pairwise(ends))
        counted = ancestors[order].astype(np.int64).astype(object)
        return cls(dimension, numbers, layers, weights[order], counted)

    @property
    def size(self) -> int:
        """The number of variables and switches."""
        return len(self.numbers)

    def in_doubles(self) -> "RoundedGoal":
        """A weight that is too large for a double becomes one that is still too large to trust."""
        weights = np.clip(self.weights, -(2**53), 2**53).astype(np.float64)
        ancestors = self.ancestors.astype(np.float64)
        return RoundedGoal(self.dimension, self.numbers, self.layers, weights, ancestors)


def product(left: Table, right: Table, out: Table | None = None) -> Table:
    """left @ right, in pieces. At these sizes threads gain nothing, and stall on a busy machine."""
    out = np.empty((len(left), right.shape[1]), right.dtype) if out is None else out
    step = max(_FEWEST_COLUMNS, _ONE_THREAD // max(1, left.size))
    for first in range(0, right.shape[1], step):
        np.matmul(left, right[:, first : first + step], out=out[:, first : first + step])
    return out


def _floor(above: Table, below: Table | int) -> Table:
    return above // below if above.dtype == object else _round_down(above / below)


def _per_grid(table: Table) -> Table:
    """An exact quotient. Dividing a small factor saves dividing a large product."""
    quotient: Table = table * (Q(1, GRID) if table.dtype == object else 1 / GRID)
    return quotient


def _round_down(table: Table) -> Table:
    """In place."""
    if table.dtype == object:
        table //= 1
    else:
        np.floor(table, out=table)
    return table


def _weighted(factors: Table, table: Table) -> Table:
    """Sum over the symbols; `factors` has symbols, targets and cases, and `table` no targets."""
    is_shared = factors.shape[2] == 1
    total: Table = (
        product(factors[:, :, 0].T, table) if is_shared else np.einsum("stc,sc->tc", factors, table)
    )
    return total


class BoxBounds:
    """Intervals for all symbols, and lines around all absolute values.

    `low` and `high` are given for the variables, and `signs` for all symbols, with 0 for none.
    """

    def __init__(self, network: RoundedGoal, low: Table, high: Table, signs: Table) -> None:
        self._network, self.signs = network, signs
        self._heaviest = np.abs(network.weights).max(initial=GRID)
        tables = np.zeros((6, *signs.shape), network.weights.dtype)
        self.low, self.high, self.below, self.above, self.lift, self._sizes = tables
        variables = slice(network.dimension)
        self.low[variables], self.high[variables] = low.astype(np.int64), high.astype(np.int64)
        self._sizes[variables] = np.maximum(-self.low[variables], self.high[variables])
        self.widths = self.high - self.low
        """Of the intervals before any sign cuts them; only the search asks."""
        self.is_exact = np.ones(signs.shape[1], bool)
        with np.errstate(all="ignore"):
            for depth in range(len(network.layers)):
                self._enclose(depth)
        self.is_empty = self.is_exact & (self.low > self.high).any(axis=0)

    def _enclose(self, depth: int) -> None:
        network = self._network
        layer = network.layers[depth]
        weights = network.weights[layer, : layer.start]
        targets = np.concatenate([weights, -weights])
        reach = product(network.ancestors[layer, : layer.start], self._sizes[: layer.start])
        reach = np.concatenate([reach, reach])
        bounds = np.empty_like(reach)
        step = max(_FEWEST_COLUMNS, _CELLS // max(1, targets.size))
        for first in range(0, reach.shape[1], step):
            cases = slice(first, first + step)
            bounds[:, cases], _ = self._bound(targets, depth, cases, reach[:, cases], self.below)
        low, high, signs = bounds[: len(weights)], -bounds[len(weights) :], self.signs[layer]
        self.widths[layer] = high - low
        low = np.where(signs > 0, np.maximum(low, 0), low)
        high = np.where(signs < 0, np.minimum(high, 0), high)
        below = np.where(low + high >= 0, GRID, -GRID).astype(low.dtype)
        chord = _floor(GRID * (high + low), np.maximum(high - low, 1))
        above = np.where((low < 0) & (high > 0), chord, below)
        gap = np.minimum(above * low - GRID * np.abs(low), above * high - GRID * np.abs(high))
        self.low[layer], self.high[layer], self.lift[layer] = low, high, -_floor(gap, GRID)
        self.below[layer], self.above[layer] = below, above
        self._sizes[layer] = np.maximum(np.abs(low), np.abs(high))
        if low.dtype != object:
            self.is_exact &= (2 * GRID * self._sizes[layer] < _EXACT).all(axis=0)

    def goal_bound(self, hints: Table) -> tuple[Table, Table]:
        """The lower bound on the goal, and how much of it was given up for rounding."""
        network, unit = self._network, GRID // HINT_GRID
        hints, kind = hints.astype(np.int64), network.weights.dtype
        slopes = (np.clip(hints, -HINT_GRID, HINT_GRID) * unit).astype(kind)
        below = np.where((self.signs == 0) & (hints != NO_HINT), slopes, self.below)
        push = (self.signs * np.maximum(hints, 0) * unit).astype(kind)
        reach = self._sizes.sum(axis=0, keepdims=True)
        with np.errstate(all="ignore"):
            bound, charge = self._bound(
                network.weights[-1:], len(network.layers), slice(None), reach, below, push
            )
        return bound[0], _floor(charge[0], GRID)

    def holds(self, bound: Table) -> NDArray[np.bool_]:
        """The cases that are empty, or that the goal's bound closes."""
        closed: NDArray[np.bool_] = self.is_empty | (self.is_exact & (bound >= 0))
        return closed

    def _bound(
        self,
        targets: Table,
        depth: int,
        cases: slice,
        reach: Table,
        below: Table,
        push: Table | None = None,
    ) -> tuple[Table, Table]:
        """Lower bounds on rows of weights that use the first `depth` layers, and their charges."""
        network, (count, stop) = self._network, targets.shape
        multipliers = np.empty((stop, *reach.shape), targets.dtype)

        def coefficients(rows: slice) -> Table:
            own = targets.T[rows, :, None]
            if rows.stop == stop:
                return own
            later = multipliers[rows.stop :].reshape(stop - rows.stop, -1)
            sums = _round_down(product(_per_grid(network.weights[rows.stop : stop, rows].T), later))
            shaped: Table = sums.reshape(len(sums), count, -1)
            shaped += own
            return shaped

        lifts, mass = np.zeros_like(reach), np.full_like(reach, GRID)
        for layer in reversed(network.layers[:depth]):
            a, m = coefficients(layer), multipliers[layer]
            lower, upper = _per_grid(below[layer, cases]), _per_grid(self.above[layer, cases])
            negative = np.minimum(a, 0)
            lifts += _weighted(negative, self.lift[layer, cases])
            if layer.stop == stop:  # a is the same in all cases, so one product does it
                parts = np.concatenate([a - negative, negative], axis=2)
                np.matmul(parts, np.stack([lower, upper], axis=1), out=m)
            else:
                np.multiply(a, lower[:, None], out=m)
                negative *= (upper - lower)[:, None]
                m += negative
            _round_down(m)
            if push is not None:
                m -= push[layer, None, cases]
            mass += np.abs(m).sum(axis=0)
        variables = slice(0, network.dimension)
        a, low, high = (
            coefficients(variables),
            self.low[variables, cases],
            self.high[variables, cases],
        )
        sizes = np.abs(a)
        linear = _floor(_weighted(a, low + high) - _weighted(sizes, high - low), 2)
        charge = reach * (_floor(mass, GRID) + 3)
        if targets.dtype != object:
            # The first peak bounds every coefficient and multiplier times GRID, the second the
            # final sum. The terms of `lifts` have one sign, so its size bounds its partial sums.
            peak = np.maximum(
                2 * (mass * self._heaviest + GRID), 2 * GRID * sizes.sum(axis=0) - lifts + charge
            )
            self.is_exact[cases] &= (peak < _EXACT).all(axis=0)
        return _floor(linear + lifts - charge, GRID), charge
