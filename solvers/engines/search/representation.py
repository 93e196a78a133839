"""Turn approximate solutions of u P = c into exact ones, many at a time."""

from collections.abc import Sequence

import flint
import numpy as np
from numpy.typing import NDArray

from solvers.forms import Form, scaled
from solvers.linalg import to_flint
from solvers.lp import Floats
from solvers.rational import ZERO, Q

_GRID = 2**32


class Representation:
    """The rows P, and targets in their span whose integer combinations are the right sides c.

    Off a basis of P, u is rounded to a grid; on the basis, it is solved for exactly.
    `outer` and `targets` are floating-point copies in coordinates that make P orthonormal.
    """

    def __init__(self, outer: Sequence[Form], targets: Sequence[Form]) -> None:
        symbols = sorted(set[int]().union(*outer))
        whole = _exact_matrix(outer, symbols)
        self.variables = [symbols[column] for column in _pivot_columns(whole)]
        rows, wanted = (_float_matrix(forms, self.variables) for forms in (outer, targets))
        self.outer, triangle = np.linalg.qr(rows)
        self._back = np.linalg.pinv(triangle)
        self.targets: Floats = wanted @ self._back

        ranked = _best_conditioned_first(self.outer)
        in_rank_order = _exact_matrix([outer[index] for index in ranked], self.variables)
        self._basis = [ranked[column] for column in _pivot_columns(in_rank_order.transpose())]
        self._rest = sorted(set(range(len(outer))) - set(self._basis))
        sources = [*targets, *(scaled(Q(-1, _GRID), outer[index]) for index in self._rest)]
        basis = _exact_matrix([outer[index] for index in self._basis], self.variables)
        self._map, denominator = (
            _exact_matrix(sources, self.variables) * basis.inv()
        ).numer_denom()
        self._denominator = int(denominator)

    def direction(self, point: Floats) -> Floats:
        """From the orthonormal coordinates back to `variables`."""
        return self._back @ point

    def exact(self, picks: NDArray[np.int64], guesses: Floats) -> list[list[Q]]:
        """For each row of picks, a u near its guess with u P = picks . targets exactly."""
        on_grid, on_basis = self._numerators(picks, guesses)
        result = np.empty(guesses.shape, object)
        result[:, self._rest] = on_grid.astype(object) * Q(1, _GRID)
        result[:, self._basis] = on_basis * Q(1, self._denominator)
        rows: list[list[Q]] = result.tolist()
        return rows

    def fits(self, picks: NDArray[np.int64], guesses: Floats, room: list[Q]) -> NDArray[np.bool_]:
        """Whether abs(u) <= room for each u that `exact` would return, in integers alone."""
        on_grid, on_basis = self._numerators(picks, guesses)
        grid_limits = np.array([int(room[index] * _GRID) for index in self._rest], np.int64)
        basis_limits = np.array([int(room[i] * self._denominator) for i in self._basis], object)
        within = np.hstack([np.abs(on_grid) <= grid_limits, np.abs(on_basis) <= basis_limits])
        return np.asarray(within.all(axis=1), bool)

    def _numerators(
        self, picks: NDArray[np.int64], guesses: Floats
    ) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
        on_grid = np.round(guesses[:, self._rest] * _GRID).astype(np.int64)
        inputs = np.hstack([picks, on_grid])
        product = flint.fmpz_mat(*inputs.shape, inputs.ravel().tolist()) * self._map
        on_basis = np.array(list(map(int, product.entries())), object)
        return on_grid, on_basis.reshape(len(picks), len(self._basis))


def _exact_matrix(forms: Sequence[Form], symbols: Sequence[int]) -> flint.fmpq_mat:
    cells = [to_flint(form.get(symbol, ZERO)) for form in forms for symbol in symbols]
    return flint.fmpq_mat(len(forms), len(symbols), cells)


def _float_matrix(forms: Sequence[Form], symbols: Sequence[int]) -> Floats:
    return np.array([[float(form.get(symbol, ZERO)) for symbol in symbols] for form in forms])


def _pivot_columns(matrix: flint.fmpq_mat) -> list[int]:
    echelon, height = matrix.rref()
    return [next(c for c in range(matrix.ncols()) if echelon[row, c]) for row in range(height)]


def _best_conditioned_first(rows: Floats) -> list[int]:
    """Greedy Gram-Schmidt: each next row is the farthest from the span of those before."""
    rest = rows.copy()
    chosen: list[int] = []
    for _ in range(rows.shape[1]):
        lengths = np.linalg.norm(rest, axis=1)
        lengths[chosen] = -1
        chosen.append(int(lengths.argmax()))
        unit = rest[chosen[-1]] / max(lengths.max(), 1e-300)
        rest -= np.outer(rest @ unit, unit)
    return [*chosen, *sorted(set(range(len(rows))) - set(chosen))]
