"""A surface's derivatives as matrices: the whole Hessian, or only the stiff part at the kinks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stationarity.expressions.node import Node
from stationarity.expressions.operations import Entrywise, LogSumExp
from stationarity.nearby.products import entry_curvatures, local_values
from stationarity.nearby.smoothing import Bend
from stationarity.nearby.surface import State
from stationarity.nearby.sweeps import (
    Entries,
    Matrix,
    Outer,
    Sweep,
    TooLarge,
    evenly,
    require_room,
    sources,
)
from stationarity.objectives.network import Floats, Indices

__all__ = ["Matrix", "Springs", "TooLarge", "hessian", "scaled", "springs"]

_THIN = 2000  # entries, below which a term's rows share a sweep with others


class _Seed(NamedTuple):
    """Weighted sums of a node's entries."""

    node: Node
    rows: Entries
    number: int


def scaled(factors: Floats, matrix: Matrix) -> Matrix:
    if sparse.issparse(matrix):
        data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
    return factors[:, None] * matrix


def _picked(node: Node, places: Indices, factors: Floats | float = 1.0) -> _Seed:
    rows = Entries(np.arange(len(places)), places, factors * np.ones(len(places)))
    return _Seed(node, rows, len(places))


def _stacked(seeds: list[_Seed]) -> Iterator[tuple[Node, Entries]]:
    start = 0
    for node, rows, number in seeds:
        yield node, rows._replace(owners=rows.owners + start) if start else rows
        start += number


def _gradients(state: State, seeds: list[_Seed]) -> Matrix:
    return Sweep(state, sum(seed.number for seed in seeds)).gradients(_stacked(seeds))


class _Curvature:
    """Terms w g g^T and terms g h^T, where each g and h is the gradient of a seed."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.squares: list[tuple[_Seed, Floats]] = []
        self.pairs: list[tuple[_Seed, _Seed]] = []
        for node in state.surface.terrain.function.nodes:
            if node.varies:
                self._add(node)

    def _add(self, node: Node) -> None:
        state, operation = self.state, node.operation
        if node in state.kinks:
            if len((bend := state.bends[node]).entries):
                self._bend(node.arguments[0], bend, state.weight(node).flat[bend.entries])
        elif isinstance(operation, LogSumExp):
            shares = operation.shares(local_values(state, node)).ravel()
            entries = np.arange(len(shares))
            rows = entries // node.arguments[0].shape[-1]
            bend = Bend(entries, shares, rows, shares)
            self._bend(node.arguments[0], bend, state.adjoint(node).ravel()[rows])
        elif node.name == "matmul" and all(argument.varies for argument in node.arguments):
            self._bilinear(node)
        elif isinstance(operation, Entrywise):
            for i, j, second in entry_curvatures(state, node):
                factors = np.broadcast_to(second, node.shape).ravel()
                used = np.flatnonzero(factors)
                one, other = ((node.arguments[k], sources(node, k)[used]) for k in (i, j))
                if i == j:
                    self.squares.append((_picked(*one), factors[used]))
                else:
                    self.pairs.append((_picked(*one), _picked(*other, 2 * factors[used])))

    def _bend(self, node: Node, bend: Bend, weights: Floats) -> None:
        used = np.flatnonzero(weights)  # the kinks of a dead neuron have none
        self.squares.append((_picked(node, bend.entries[used]), (weights * bend.diagonal)[used]))
        if bend.groups is not None and bend.b is not None:
            _, first, groups = np.unique(bend.groups[used], return_index=True, return_inverse=True)
            along = Entries(groups, bend.entries[used], bend.b[used])
            self.squares.append((_Seed(node, along, len(first)), -weights[used[first]]))

    def _bilinear(self, node: Node) -> None:
        """One pair for each entry of the smaller argument."""
        (left, right), adjoint = node.arguments, 2 * self.state.adjoint(node)
        require_room(left.size * node.shape[1])
        if left.size > right.size:
            inner, column = np.divmod(np.arange(right.size), right.shape[1])
            mixed = evenly(left.positions.T[inner], adjoint.T[column])
            small, large = right, left
        else:
            row, inner = np.divmod(np.arange(left.size), left.shape[1])
            mixed = evenly(right.positions[inner], adjoint[row])
            small, large = left, right
        each = _picked(small, small.positions.ravel())
        self.pairs.append((each, _Seed(large, mixed, small.size)))


def _batches(sizes: list[int]) -> list[list[int]]:
    """A function written as a loop has thousands of thin terms, which are swept as one."""
    thin = [i for i, size in enumerate(sizes) if 0 < size < _THIN]
    return [[i] for i, size in enumerate(sizes) if size >= _THIN] + [thin] * bool(thin)


def _dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _weighted_square(rows: Matrix, weights: Floats) -> Floats:
    if sparse.issparse(rows):
        return _dense(rows.T @ scaled(weights, rows))
    rows *= np.sqrt(np.abs(weights))[:, None]  # BLAS squares a matrix in half the time
    if not (weights < 0).any():
        return np.asarray(rows.T @ rows)
    rising, falling = (np.compress(is_in, rows.T, 1) for is_in in (~(weights < 0), weights < 0))
    return np.asarray(rising @ rising.T - falling @ falling.T)


def hessian(state: State) -> Floats:
    terrain, terms = state.surface.terrain, _Curvature(state)
    total = np.zeros((terrain.function.dimension,) * 2)
    plain = [(s, w) for s, w in terms.squares if s.node is terrain.function.variables]
    for seed, weights in plain:  # a penalty would fill a batch of dense rows with zeros
        if len(seed.rows.data) == seed.number:
            np.add.at(total, (seed.rows.places,) * 2, weights * seed.rows.data**2)
    squares = [
        (seed, weights)
        for seed, weights in terms.squares
        if seed.node is not terrain.function.variables or len(seed.rows.data) != seed.number
    ]
    for batch in _batches([len(seed.rows.data) for seed, _ in squares]):
        rows = _gradients(state, [squares[i][0] for i in batch])
        total += _weighted_square(rows, np.concatenate([squares[i][1] for i in batch]))
    for batch in _batches([len(seed.rows.data) for _, seed in terms.pairs]):
        left, right = (_gradients(state, [terms.pairs[i][k] for i in batch]) for k in (0, 1))
        total += _dense(left.T @ right)
    if len(pressed := np.flatnonzero(state.pressures)):
        total += _weighted_square(terrain.rows[pressed], 1 / state.surface.give[pressed])
    return (total + total.T) / 2


class Springs(NamedTuple):
    """What holds a point: one row for each kink, tie and constraint that it lies on."""

    rows: Matrix
    """The derivatives of what must stay zero. The constraints come last."""
    stiffness: Floats
    selectors: dict[Node, Matrix]
    """For each kink, what must stay zero, as entries of its argument or differences of two."""
    outers: list[Outer]
    """The rest of the rows, at variables that nothing else in them uses."""


def springs(state: State, *, factors: bool = False) -> Springs:
    """These stay cheap where the Hessian is not."""
    terrain = state.surface.terrain
    held = {kink: _held(state, kink) for kink, bend in state.bends.items() if len(bend.entries)}
    seeds = [_Seed(kink.arguments[0], rows, len(own)) for kink, (rows, own) in held.items()]
    sweep = Sweep(state, sum(seed.number for seed in seeds), factors=factors)
    pressed = np.flatnonzero(state.pressures)
    own = sparse.csr_array(sweep.gradients(_stacked(seeds)))
    rows = sparse.vstack([own, terrain.rows[pressed]], "csr") if len(pressed) else own
    if sweep.outers:
        used = [np.unique(rows.indices), *(outer.places.ravel() for outer in sweep.outers)]
        if np.bincount(np.concatenate(used)).max() > 1:
            return springs(state)
    return Springs(
        rows,
        np.concatenate([*(own for _, own in held.values()), 1 / state.surface.give[pressed]]),
        {
            kink: seed.rows.matrix(seed.number, seed.node.size)
            for kink, seed in zip(held, seeds, strict=True)
        },
        sweep.outers,
    )


def _held(state: State, kink: Node) -> tuple[Entries, Floats]:
    bend = state.bends[kink]
    stiffness = np.abs(state.weight(kink).flat[bend.entries]) * bend.diagonal
    if bend.groups is None or bend.b is None:
        return evenly(bend.entries[:, None], 1.0), stiffness
    if not bend.is_level:
        at_tip = np.bincount(bend.groups, np.abs(bend.b))[bend.groups] == 0
        return evenly(bend.entries[at_tip, None], 1.0), stiffness[at_tip]
    tied = np.flatnonzero(bend.groups[1:] == bend.groups[:-1])
    neighbours = np.column_stack([bend.entries[tied], bend.entries[tied + 1]])
    return evenly(neighbours, [1.0, -1.0]), stiffness[tied] / 2
