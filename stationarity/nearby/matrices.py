"""A surface's derivatives as matrices: the whole Hessian, or only the stiff part at the kinks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stationarity.expressions.node import Node
from stationarity.expressions.operations import Entrywise, LogSumExp
from stationarity.nearby.layout import layout_of
from stationarity.nearby.products import entry_curvatures, local_values
from stationarity.nearby.ridge import Ridge
from stationarity.nearby.smoothing import Bend
from stationarity.nearby.surface import State
from stationarity.nearby.sweeps import (
    Entries,
    Matrix,
    Outer,
    Sweep,
    TooLarge,
    evenly,
    is_worth_factors,
    require_room,
    sources,
)
from stationarity.objectives.network import Floats, Indices

__all__ = ["Matrix", "Springs", "TooLarge", "hessian", "scaled", "springs", "stiff_part"]

_THIN = 2000  # entries, below which a term's rows share a sweep with others
_MOST_SPRINGS = 4000  # of a network; their system takes a second to factor
_MOST_CLASSES = 32  # whose square is stored for each sample
_SLACK = 1e-9  # of the stiffest spring


Held = dict[Node, tuple[Entries, Floats]]
"""For each kink, what must stay zero, and how stiffly it is held."""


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
    rows = Sweep(state, sum(seed.number for seed in seeds)).gradients(_stacked(seeds))
    basis = layout_of(state.surface.terrain.function).basis
    return rows if basis is None else rows @ basis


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
    layout, squares = layout_of(terrain.function), []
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

    def lengths(self) -> Floats:
        squares = (self.rows**2).sum(axis=1)
        for owners, _, left, right in self.outers:
            squares[owners] += (left**2).sum(axis=1) * (right**2).sum(axis=1)
        return np.asarray(np.sqrt(squares))

    def ridge(self, factors: Floats) -> Ridge:
        """Of the rows, each times its factor."""
        outers = [o._replace(right=scaled(factors[o.owners], o.right)) for o in self.outers]
        return Ridge(scaled(factors, self.rows), outers)


def springs(state: State, *, lean: bool = False) -> Springs:
    """These stay cheap where the Hessian is not.

    `lean` allows outer products, and leaves out the weakest springs where there are too many.
    """
    held = {kink: _held(state, kink) for kink, bend in state.bends.items() if len(bend.entries)}
    if not lean or layout_of(state.surface.terrain.function).basis is not None:
        return _springs(state, held, factors=False)
    if _is_large_network(state):
        held = _stiffest(held, _MOST_SPRINGS)
    return _lean(state, held)


def stiff_part(state: State) -> Springs:
    """For a preconditioner: the springs, and in a network the curvature of each sample's loss.

    Outer products are by the parameters of the `Layout`, and so are the rows that come with them.
    """
    if not _is_large_network(state) or state.pressures.any():
        return springs(state, lean=True)
    held = {kink: _held(state, kink) for kink, bend in state.bends.items() if len(bend.entries)}
    return _lean(state, _stiffest(held | dict(_losses(state)), _MOST_SPRINGS))


def _losses(state: State) -> Iterator[tuple[Node, tuple[Entries, Floats]]]:
    """Rows of about unit length, for the smooth functions of one argument after a product."""
    later = set[Node]()
    for node in state.surface.terrain.function.nodes:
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


def _lean(state: State, held: Held) -> Springs:
    found = _springs(state, held, factors=True)
    used = [np.unique(found.rows.indices), *(outer.places.ravel() for outer in found.outers)]
    is_shared = np.bincount(np.concatenate(used)).max(initial=0) > 1
    return _springs(state, held, factors=False) if is_shared else found


def _is_large_network(state: State) -> bool:
    nodes = state.surface.terrain.function.nodes
    return any(node.name == "matmul" and is_worth_factors(node) for node in nodes)


def _stiffest(held: Held, most: int) -> Held:
    ranked = np.sort(np.concatenate([np.zeros(1), *(own for _, own in held.values())]))[::-1]
    least = max(_SLACK * ranked[0], ranked[min(most, len(ranked) - 1)])
    kept, spare = {}, most - np.count_nonzero(ranked > least)
    for kink, (rows, stiffness) in held.items():
        is_kept = stiffness > least
        tied = np.flatnonzero(stiffness == least)[: spare if least > 0 else 0]
        is_kept[tied], spare = True, spare - len(tied)
        own = rows.only(is_kept[rows.owners])
        kept[kink] = own._replace(owners=np.cumsum(is_kept)[own.owners] - 1), stiffness[is_kept]
    return kept


def _springs(state: State, held: Held, *, factors: bool) -> Springs:
    terrain = state.surface.terrain
    seeds = [_Seed(kink.arguments[0], rows, len(own)) for kink, (rows, own) in held.items()]
    sweep = Sweep(state, sum(seed.number for seed in seeds), factors=factors)
    pressed = np.flatnonzero(state.pressures)
    own = sparse.csr_array(sweep.gradients(_stacked(seeds)))
    if (basis := layout_of(terrain.function).basis) is not None and not sweep.outers:
        own = own @ basis
    rows = sparse.vstack([own, terrain.rows[pressed]], "csr") if len(pressed) else own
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
