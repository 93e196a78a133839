"""A surface's whole Hessian as a dense matrix, and what it costs to form."""

import numpy as np
from scipy import sparse

from solvers.kernel.array_types import Floats
from stationarity.near.algebra.curvature_terms import Seed, Terms, stacked
from stationarity.near.algebra.entries import Matrix, scaled
from stationarity.near.algebra.layout import layout_of
from stationarity.near.algebra.sweeps import Sweep
from stationarity.near.surface import State

ENTRY_WORK = 200  # multiplications in BLAS that take as long as NumPy spends on one entry
_THIN = 2000  # entries, below which a term's rows share a sweep with others
_AT_ONCE = 8_000_000  # cells of one term's rows


def _gradients(state: State, seeds: list[Seed]) -> Matrix:
    rows = Sweep(state, sum(seed.number for seed in seeds)).gradients(stacked(seeds))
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
