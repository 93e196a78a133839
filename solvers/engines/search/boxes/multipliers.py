"""Good multipliers for many cases at once, and the choice of the next split. All in floats.

With each absolute value replaced by its triangle, a case is a linear program. It is solved roughly
as a saddle point: the point moves down the present linear bound, and the multipliers move towards
the kinks' signs there (the primal-dual method of Chambolle and Pock). Any multipliers give a valid
bound, so nothing here can make a proof wrong.
"""

from typing import NamedTuple

import numpy as np

from solvers.kernel.boxes import GRID, HINT_GRID, Network
from solvers.kernel.enclosure import NO_HINT, Enclosure, Table, product

# Chosen on random networks. Larger steps for the pushes make them oscillate.
_ITERATIONS = 15  # few, since each case starts from its parent's solution
_POINT_STEP, _SLOPE_STEP, _PUSH_STEP = 2.5, 0.5, 0.3
_MOST_PUSH = 16  # large enough to close a case whose signs contradict one another
_AMPLE = 0.02  # a bound that survives rounding; pushing further only makes the numbers large
_AT_POINT = 0.1  # how much a chord's error at the optimum counts, beside its largest error
_HALVING_GAIN = 4  # over the dimension: the worth of halving a variable, beside splitting a kink
_TIE_BREAK = 1e-6  # with no error to remove, the widest variable is halved
_TINY = np.float32(1e-12)


class Relaxed(NamedTuple):
    multipliers: Table
    """For a switch with a sign, its push; for another, the slope of its lower line."""
    points: Table
    hints: Table
    splits: Table


def relax(network: Network, cases: Enclosure, start: Table, points: Table) -> Relaxed:
    with np.errstate(all="ignore"):
        program = _Programs(network, cases)
        multipliers, points = program.solve(start, points)
        splits = program.splits(multipliers, points)
        return Relaxed(multipliers, points, program.hints(multipliers), splits)


class _Programs:
    """The linear programs of some cases, with a column for each."""

    def __init__(self, network: Network, cases: Enclosure) -> None:
        def single(table: Table) -> Table:
            return (table / GRID).astype(np.float32)

        self._layers, self._variables = network.layers, slice(0, network.dimension)
        self._weights = single(network.weights)
        self._transposed = np.ascontiguousarray(self._weights.T)
        self._low, self._high = single(cases.low), single(cases.high)
        self._below, self._above = single(cases.below), single(cases.above)
        self._lift, self._signs = single(cases.lift), cases.signs.astype(np.float32)
        self._radius = np.maximum(single(cases.widths), 0) / 2
        self._is_open = (cases.signs == 0) & (cases.low < 0) & (cases.high > 0)
        self._is_open[self._variables] = False
        self._open = self._is_open.astype(np.float32)
        self._fixed = self._below * (1 - self._open)
        self._adjoints, self._slopes, self._lifts, self._switches, self._values = np.zeros(
            (5, *self._low.shape), np.float32
        )
        self._pulls = np.ones((network.size + 1, self._low.shape[1]), np.float32)

    def _backward(self, multipliers: Table) -> Table:
        """Choose each switch's line, from the goal down. The result is the bound."""
        below, push = self._fixed + self._open * multipliers, self._signs * multipliers
        towards_above = self._above - below
        for layer in reversed(self._layers):
            adjoint = self._adjoints[layer]
            product(self._transposed[layer, layer.stop :], self._pulls[layer.stop :], out=adjoint)
            is_concave = (adjoint < 0).astype(np.float32)
            np.multiply(is_concave, self._lift[layer], out=self._lifts[layer])
            is_concave *= towards_above[layer]
            slope = np.add(is_concave, below[layer], out=self._slopes[layer])
            np.subtract(adjoint * slope, push[layer], out=self._pulls[layer])
        rows = self._variables
        cost = product(self._transposed[rows, rows.stop :], self._pulls[rows.stop :])
        self._adjoints[rows] = cost
        linear = np.minimum(cost * self._low[rows], cost * self._high[rows]).sum(axis=0)
        bound: Table = linear + np.einsum("sc,sc->c", self._adjoints, self._lifts)
        return bound

    def _forward(self, points: Table) -> None:
        """The switches at some points, with each absolute value on its chosen line."""
        self._values[self._variables] = points
        for layer in self._layers:
            switch, before = self._switches[layer], slice(layer.start)
            product(self._weights[layer, before], self._values[before], out=switch)
            np.add(switch * self._slopes[layer], self._lifts[layer], out=self._values[layer])

    def solve(self, start: Table, points: Table) -> tuple[Table, Table]:
        """The best multipliers found, and points near the programs' optima."""
        rows, radius, has_sign = self._variables, self._radius, np.abs(self._signs)
        low, high = self._low[rows], self._high[rows]
        floor, ceiling = has_sign - 1, 1 + has_sign * _MOST_PUSH
        multipliers = np.where(np.isnan(start), self._below * self._open, start)
        points = np.clip(points, low, high)
        best, highest = multipliers, self._backward(multipliers)
        stakes = np.abs(self._adjoints) * radius * (self._open + has_sign)
        stake = stakes.sum(axis=0) / rows.stop + _TINY
        width = np.maximum(radius, 1 / GRID)
        dual_step = (_SLOPE_STEP * self._open - _PUSH_STEP * self._signs * stake / width) / width
        primal_step = _POINT_STEP * radius[rows] ** 2 / stake
        for _ in range(_ITERATIONS):
            moved = np.minimum(np.maximum(points - primal_step * self._adjoints[rows], low), high)
            self._forward(2 * moved - points)
            points, multipliers = moved, multipliers + dual_step * self._switches
            np.minimum(np.maximum(multipliers, floor, out=multipliers), ceiling, out=multipliers)
            bound = self._backward(multipliers)
            best = np.where((bound > highest) & (highest < _AMPLE), multipliers, best)
            highest = np.fmax(highest, bound)
        return best, np.nan_to_num(points)

    def hints(self, multipliers: Table) -> Table:
        """The multipliers that differ from the rule's own, after `splits` has chosen the lines."""
        rounded = np.rint(np.nan_to_num(multipliers) * HINT_GRID).astype(np.int32)
        is_slope = self._is_open & (self._adjoints >= 0) & (rounded != self._below * HINT_GRID)
        return np.where(is_slope | ((self._signs != 0) & (rounded > 0)), rounded, NO_HINT)

    def splits(self, multipliers: Table, points: Table) -> Table:
        """For each case, the symbol whose split promises to remove most of the chords' error."""
        self._backward(multipliers)
        self._forward(points)
        rows, concave = self._variables, np.maximum(-self._adjoints, 0) * self._open
        at_point = np.maximum(self._values - np.abs(self._switches), 0)
        errors = concave * (_AT_POINT * at_point + (1 - _AT_POINT) * self._lift)
        # A switch's error is shared among the variables as they add to its range.
        spans = np.zeros((len(errors), *points.shape), np.float32)
        spans[rows] = np.eye(rows.stop, dtype=np.float32)[:, :, None] * self._radius[rows]
        shares = np.zeros_like(points)
        for layer in self._layers:
            before = spans[: layer.start].reshape(layer.start, -1)
            span = product(self._weights[layer, : layer.start], before).reshape(-1, *points.shape)
            np.multiply(span, self._above[layer, None], out=spans[layer])
            np.abs(span, out=span)
            shares += np.einsum("svc,sc->vc", span, errors[layer] / (span.sum(axis=1) + _TINY))
        errors[rows] = _HALVING_GAIN / rows.stop * shares + _TIE_BREAK * self._radius[rows]
        errors[rows] -= self._radius[rows] * GRID < 1  # too narrow to halve
        splits: Table = np.nan_to_num(errors).argmax(axis=0)
        return splits
