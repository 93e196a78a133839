"""A smoothing's whole Hessian as a dense matrix, and what it costs to form.

Each node adds weighted products of gradients. These terms are listed first, and formed in batches.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from solvers.kernel.array_types import Floats, Indices
from stationarity.functions.node import Node
from stationarity.functions.operations import Entrywise, LogSumExp
from stationarity.near.directional import entry_curvatures, local_values
from stationarity.near.jacobians import (
    Matrix,
    ReversePass,
    SparseRows,
    evenly,
    layout_of,
    require_room,
    scaled,
    sources,
)
from stationarity.near.smoothing import KinkHessian, State

_MOST_CLASSES = 32  # whose square is stored for each sample

ENTRY_WORK = 200  # multiplications in BLAS that take as long as NumPy spends on one entry
_THIN = 2000  # entries, below which a term's rows share a reverse pass with others
_AT_ONCE = 8_000_000  # cells of one term's rows


class Seed(NamedTuple):
    """Weighted sums of a node's entries."""

    node: Node
    rows: SparseRows
    number: int

    def part(self, first: int, most: int) -> "Seed":
        rows = self.rows.only((first <= self.rows.owners) & (self.rows.owners < first + most))
        number = min(most, self.number - first)
        return Seed(self.node, rows._replace(owners=rows.owners - first), number)


def stacked(seeds: list[Seed]) -> Iterator[tuple[Node, SparseRows]]:
    start = 0
    for node, rows, number in seeds:
        yield node, rows._replace(owners=rows.owners + start) if start else rows
        start += number


def _picked(node: Node, places: Indices, factors: Floats | float = 1.0) -> Seed:
    rows = SparseRows(np.arange(len(places)), places, factors * np.ones(len(places)))
    return Seed(node, rows, len(places))


class HessianTerms:
    """Terms w g g^T and terms g h^T, where each g and h is the gradient of a seed."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.squares: list[tuple[Seed, Floats]] = []
        self.pairs: list[tuple[Seed, Seed]] = []
        for node in state.smoothing.problem.function.nodes:
            if node.varies:
                self._add(node)

    def _add(self, node: Node) -> None:
        state, operation = self.state, node.operation
        if node in state.kinks:
            if len((curvature := state.hessians[node]).entries):
                self._add_curvature(
                    node.arguments[0], curvature, state.weight(node).flat[curvature.entries]
                )
        elif isinstance(operation, LogSumExp):
            shares = operation.shares(local_values(state, node)).ravel()
            entries = np.arange(len(shares))
            rows = entries // node.arguments[0].shape[-1]
            curvature = KinkHessian(entries, shares, rows, shares)
            self._add_curvature(node.arguments[0], curvature, state.adjoint(node).ravel()[rows])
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

    def _add_curvature(self, node: Node, curvature: KinkHessian, weights: Floats) -> None:
        used = np.flatnonzero(weights)  # the kinks of a dead neuron have none
        self.squares.append(
            (_picked(node, curvature.entries[used]), (weights * curvature.diagonal)[used])
        )
        if curvature.groups is not None and curvature.b is not None:
            _, first, groups = np.unique(
                curvature.groups[used], return_index=True, return_inverse=True
            )
            along = SparseRows(groups, curvature.entries[used], curvature.b[used])
            self.squares.append((Seed(node, along, len(first)), -weights[used[first]]))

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
        self.pairs.append((each, Seed(large, mixed, small.size)))


def loss_rows(state: State) -> Iterator[tuple[Node, tuple[SparseRows, Floats]]]:
    """Rows of about unit length, for the smooth functions of one argument after a product."""
    later = set[Node]()
    for node in state.smoothing.problem.function.nodes:
        if not node.varies or (node.name != "matmul" and later.isdisjoint(node.arguments)):
            continue
        later.add(node)
        if isinstance(node.operation, LogSumExp) and node.arguments[0].shape[-1] <= _MOST_CLASSES:
            # diag(p) - p p^T is the sum of p_i (e_i - p) (e_i - p)^T.
            shares = node.operation.shares(local_values(state, node))
            classes = shares.shape[-1]
            rows = (np.eye(classes) - shares[..., None, :]).reshape(-1, classes)
            lengths = np.linalg.norm(rows, axis=1) + np.finfo(float).tiny
            places = np.repeat(node.arguments[0].positions.reshape(-1, classes), classes, axis=0)
            weights = (state.adjoint(node)[..., None] * shares).ravel() * lengths**2
            yield node, (evenly(places, rows / lengths[:, None]), weights)
        elif isinstance(node.operation, Entrywise) and len(node.arguments) == 1:
            for _, _, second in entry_curvatures(state, node):
                yield node, (evenly(node.positions.reshape(-1, 1), 1.0), second.ravel())


def _gradients(state: State, seeds: list[Seed]) -> Matrix:
    rows = ReversePass(state, sum(seed.number for seed in seeds)).gradients(stacked(seeds))
    basis = layout_of(state.smoothing.problem.function).basis
    return rows if basis is None else rows @ basis


def _batches(sizes: list[int]) -> list[list[int]]:
    """A function written as a loop has thousands of thin terms, which share one pass."""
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


def hessian_work(state: State) -> float:
    """About the multiplications that form and factor the Hessian, if its rows are dense."""
    terms, size = HessianTerms(state), len(state.point)
    places = layout_of(state.smoothing.problem.function).places
    rows = sum(seed.number for seed, _ in terms.squares if seed.node not in places)
    entries = rows * size + sum(len(seed.rows.data) for _, seed in terms.pairs)
    return rows * size**2 / 2 + size**3 / 3 + ENTRY_WORK * entries


def hessian(state: State) -> Floats:
    problem, terms = state.smoothing.problem, HessianTerms(state)
    total = np.zeros((problem.function.dimension,) * 2)
    layout, squares = layout_of(problem.function), []
    diagonal = np.zeros(layout.parameters.size)
    for seed, weights in terms.squares:
        # A penalty would fill a batch of dense rows with zeros.
        if seed.node in layout.places and len(seed.rows.data) == seed.number:
            places = layout.places[seed.node][seed.rows.places]
            np.add.at(diagonal, places, weights[seed.rows.owners] * seed.rows.data**2)
        else:
            squares.append((seed, weights))
    np.fill_diagonal(total, diagonal if layout.basis is None else diagonal @ layout.basis**2)
    for batch in _batches([len(seed.rows.data) for seed, _ in squares]):
        seeds = [squares[i][0] for i in batch]
        weights = np.concatenate([squares[i][1] for i in batch])
        step = max(1, _AT_ONCE // len(diagonal))
        # A network's rows are dense, so they are formed in parts.
        if len(batch) > 1 or len(weights) <= step or not terms.pairs:
            total += _weighted_square(_gradients(state, seeds), weights)
            continue
        for first in range(0, len(weights), step):
            rows = _gradients(state, [seeds[0].part(first, step)])
            total += _weighted_square(rows, weights[first : first + step])
    for batch in _batches([len(seed.rows.data) for _, seed in terms.pairs]):
        left, right = (_gradients(state, [terms.pairs[i][k] for i in batch]) for k in (0, 1))
        total += _dense(left.T @ right)
    if len(active := np.flatnonzero(state.duals)):
        total += _weighted_square(problem.rows[active], 1 / state.smoothing.row_widths[active])
    return (total + total.T) / 2
