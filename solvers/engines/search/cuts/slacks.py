"""A block in floats, as a linear function of its slacks.

A slack is a node less one of its arms. It is never negative, and each node has one that is zero.
Once the lines of constancy are removed, the slacks determine all symbols. So the linear programs
need no other columns, and the reduced cost of a slack is the multiplier of its row in a proof.
"""

from itertools import pairwise

import numpy as np

from solvers.engines.farkas import rounded_descent
from solvers.engines.search.boxes import choose_scales
from solvers.exact.linalg import integer_matrix
from solvers.kernel.array_types import Floats
from solvers.kernel.cuts import floors
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination, primitive
from solvers.kernel.model import Model, Node
from solvers.kernel.rational import Q

_PIVOT = 0.1  # of the largest candidate; among those above it the sparsest row is taken
_NOISE = 1e-14  # what rounding leaves of an entry that cancels
_SINGULAR = 1e-9
_RANGE = 2.0**20  # of the weights in the gauge, either side of 1, that a linear program can use
_FLOOR = 2.0**-10  # of the gauge, for the slacks of all nodes, so that it bounds every direction


class Slacks:
    """Symbols are in units of `scales`, and slacks in those of their node: powers of two.

    Nodes count from 0 here. The slacks of node k are `spans[k]`.
    """

    def __init__(self, block: Model, deadline: Deadline) -> None:
        self.block, self.variables, self.nodes = block, block.variables(), list(block.nodes)
        self.dimension, rows = len(self.variables), floors(block)
        self.floors = [row for node in rows.values() for row in node]
        self.sizes = np.array([len(node) for node in rows.values()])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.spans = [slice(*ends) for ends in pairwise([*self.starts.tolist(), len(self.floors)])]
        place = {symbol: k for k, symbol in enumerate([*self.variables, *self.nodes])}
        merged = map(_largest_terms, block.nodes.values())
        forms = [{place[s]: c for s, c in form.items()} for form in [*merged, block.output]]
        *self.scales, goal_scale = choose_scales([{}] * self.dimension + forms, self.dimension)
        owners = np.repeat(np.arange(self.dimension, len(place)), self.sizes)
        self.units = [goal_scale, *(self.scales[k] for k in owners)]
        """Of the rule's first rows: the goal, and then the floors."""
        table = np.zeros((len(self.units), len(place)))
        for row, form, unit in zip(table, [block.output, *self.floors], self.units, strict=True):
            columns = [place[s] for s in form]
            row[columns] = [float(c * self.scales[place[s]] / unit) for s, c in form.items()]
        self._goal, self._floors = table[0], table[1:]
        self.symbols, self.equations, self.pivots = _eliminated(
            self._floors, self.dimension, deadline
        )
        """symbols @ slacks are the symbols' values, wherever equations @ slacks is zero."""
        self.goal: Floats = self._goal @ self.symbols

    def lines(self) -> list[Form]:
        """Exactly, the vectors on which all arms tie. Each ends in a variable of its own."""
        if not self.pivots:
            return []
        kernel, count = integer_matrix(self.floors, self.nodes + self.variables).nullspace()
        places = list(enumerate(self.variables, len(self.nodes)))
        vectors = (
            {x: Q(int(kernel[i, k])) for i, x in places if kernel[i, k]} for k in range(count)
        )
        return list(map(primitive, vectors))

    def gauge(self) -> Floats:
        """Weights for the slacks, whose sum measures a direction's length.

        The goal is a linear function plus a multiple of each node's mean slack. The positive
        multiples are its convex part.
        """
        left, weights = self._goal.copy(), np.zeros(len(self.nodes))
        for k in reversed(range(len(self.nodes))):
            weights[k] = left[self.dimension + k]
            left += weights[k] * self._floors[self.spans[k]].mean(axis=0)
        weights = np.clip(weights, 0, _RANGE)
        weights += _FLOOR * (weights.sum() if weights.sum() > 1 / _RANGE else 1) / len(weights)
        return short(np.repeat(weights / self.sizes, self.sizes))

    def form(self, first: int, weights: Floats) -> Form:
        """Exactly, a sum of the slacks from `first` on."""
        terms = enumerate(weights.tolist(), first)
        return combination((-Q(w) / self.units[j + 1], self.floors[j]) for j, w in terms)

    def heights(self, directions: Floats) -> Floats:
        """The goal, for each column of variables."""
        values = np.zeros((len(self._goal), directions.shape[1]))
        values[: self.dimension] = directions
        for k, span in enumerate(self.spans, self.dimension):
            values[k] = (self._floors[span] @ values).max(axis=0)
        heights: Floats = self._goal @ values
        return heights

    def descent(self, direction: Floats) -> Form | None:
        """A rounding of a direction that is exactly one of descent."""
        block, scales = self.block, dict(zip(self.variables, self.scales, strict=False))
        if all(scale == 1 for scale in scales.values()):
            return rounded_descent(block, self.variables, direction)
        exact = {x: Q(v) * scales[x] for x, v in zip(scales, direction.tolist(), strict=True) if v}
        return primitive(exact) if block(exact) < 0 else None


def _largest_terms(node: Node) -> Form:
    return dict(sorted((term for arm in node for term in arm.items()), key=lambda t: abs(t[1])))


def short(values: Floats) -> Floats:
    """Nearby numbers with few digits, since a proof spells them out."""
    return np.asarray(values, np.float32).astype(float)


def _eliminated(
    floors: Floats, dimension: int, deadline: Deadline
) -> tuple[Floats, Floats, list[int]]:
    """Solve floors @ symbols + slacks = 0 for the symbols. Variables that stay free become 0."""
    count, width = floors.shape
    table, is_left = np.hstack([floors, np.eye(count)]), np.ones(count, bool)
    solved, free = {}, []
    for column in [*reversed(range(dimension, width)), *range(dimension)]:
        deadline.check()
        sizes = np.abs(table[:, column]) * is_left
        if sizes.max() < _SINGULAR:
            free.append(column)
            continue
        candidates = np.flatnonzero(sizes >= _PIVOT * sizes.max())
        row = candidates[np.count_nonzero(table[candidates], axis=1).argmin()]
        pivot, touched = table[row] / table[row, column], np.flatnonzero(table[:, column])
        changed = table[touched] - np.outer(table[touched, column], pivot)
        table[touched] = np.where(np.abs(changed) > _NOISE * np.abs(table[touched]), changed, 0)
        table[row], is_left[row], solved[column] = pivot, False, row
    symbols = np.zeros((width, count))
    symbols[list(solved)] = -table[list(solved.values()), width:]
    equations = table[is_left, width:]
    return symbols, equations / np.abs(equations).max(axis=1, keepdims=True), free
