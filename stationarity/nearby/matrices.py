"""A surface's derivatives as matrices: the whole Hessian, or only the stiff part at the kinks."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stationarity.expressions.node import Node
from stationarity.nearby.layout import layout_of
from stationarity.nearby.ridge import DENSE_SIDE, Ridge
from stationarity.nearby.surface import State
from stationarity.nearby.sweeps import (
    Entries,
    Matrix,
    Outer,
    Sweep,
    TooLarge,
    evenly,
    is_worth_factors,
)
from stationarity.nearby.terms import Seed, Terms, loss_rows
from stationarity.objectives.network import Floats

__all__ = [
    "ENTRY_WORK",
    "Matrix",
    "Springs",
    "TooLarge",
    "hessian",
    "hessian_work",
    "scaled",
    "springs",
    "stiff_part",
]

ENTRY_WORK = 200  # multiplications in BLAS that take as long as NumPy spends on one entry
_THIN = 2000  # entries, below which a term's rows share a sweep with others
_AT_ONCE = 8_000_000  # cells of one term's rows
_MOST_SPRINGS = 4000  # of a network; their system takes a second to factor
_SLACK = 1e-9  # of the stiffest spring


Held = dict[Node, tuple[Entries, Floats]]
"""For each kink, what must stay zero, and how stiffly it is held."""


def scaled(factors: Floats, matrix: Matrix) -> Matrix:
    if sparse.issparse(matrix):
        data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
    return factors[:, None] * matrix


def _stacked(seeds: list[Seed]) -> Iterator[tuple[Node, Entries]]:
    start = 0
    for node, rows, number in seeds:
        yield node, rows._replace(owners=rows.owners + start) if start else rows
        start += number


def _gradients(state: State, seeds: list[Seed]) -> Matrix:
    rows = Sweep(state, sum(seed.number for seed in seeds)).gradients(_stacked(seeds))
    basis = layout_of(state.surface.terrain.function).basis
    return rows if basis is None else rows @ basis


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


def hessian_work(state: State) -> float:
    """About the multiplications that form and factor the Hessian, if its rows are dense."""
    terms, size = Terms(state), len(state.point)
    places = layout_of(state.surface.terrain.function).places
    rows = sum(seed.number for seed, _ in terms.squares if seed.node not in places)
    entries = rows * size + sum(len(seed.rows.data) for _, seed in terms.pairs)
    return rows * size**2 / 2 + size**3 / 3 + ENTRY_WORK * entries


def hessian(state: State) -> Floats:
    terrain, terms = state.surface.terrain, Terms(state)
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
        return _all_if_tall(state, held) or _lean(state, _stiffest(held, _MOST_SPRINGS))
    return _lean(state, held)


def stiff_part(state: State) -> Springs:
    """For a preconditioner: the springs, and in a network the curvature of each sample's loss.

    Outer products are by the parameters of the `Layout`, and so are the rows that come with them.
    """
    if not _is_large_network(state) or state.pressures.any():
        return springs(state, lean=True)
    held = {kink: _held(state, kink) for kink, bend in state.bends.items() if len(bend.entries)}
    return _all_if_tall(state, held) or _lean(
        state, _stiffest(held | dict(loss_rows(state)), _MOST_SPRINGS)
    )


def _all_if_tall(state: State, held: Held) -> Springs | None:
    """Many springs on few parameters are factored by columns, so none need be left out."""
    count = sum(np.count_nonzero(stiffness) for _, stiffness in held.values())
    size = layout_of(state.surface.terrain.function).parameters.size
    if count > _MOST_SPRINGS and size <= DENSE_SIDE:
        with suppress(TooLarge):
            return _springs(state, held, factors=False)
    return None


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
    seeds = [Seed(kink.arguments[0], rows, len(own)) for kink, (rows, own) in held.items()]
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
