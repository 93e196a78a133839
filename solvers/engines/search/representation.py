"""Turn approximate solutions of u P = c into exact ones, many at a time.

P has more rows than rank, so u is free off a basis of the rows. There a floating-point guess is
rounded to a grid. The rest of u then follows from one exact inverse, computed once, and stays
near the guess because the basis is chosen to be well conditioned.
"""

from collections.abc import Sequence
from functools import cached_property

import flint
import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from solvers.exact.linalg import elimination_work, pivot_symbols, to_flint
from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, scaled, transposed
from solvers.kernel.rational import ZERO, Q
from solvers.runtime.native import interruptible

_GRID = 2**32  # far finer than the room that the search leaves, and well within int64


class Representation:
    """The rows P, and targets in their span whose integer combinations are the right sides c.

    Off a basis of P, u is rounded to a grid; on the basis, it is solved for exactly.
    `outer` and `targets` are floating-point copies in coordinates that make P orthonormal.
    """

    def __init__(self, outer: Sequence[Form], targets: Sequence[Form], deadline: Deadline) -> None:
        self._forms, self._deadline = (outer, targets), deadline
        self.variables = pivot_symbols(outer, deadline)
        rows, wanted = (_float_matrix(forms, self.variables) for forms in (outer, targets))
        self.outer, triangle = np.linalg.qr(rows)
        self._back = np.linalg.pinv(triangle)
        self.targets: Floats = wanted @ self._back

        ranked = _best_conditioned_first(self.outer)
        columns = transposed([outer[index] for index in ranked])
        positions = pivot_symbols([columns[symbol] for symbol in self.variables], deadline)
        self._basis = [ranked[position] for position in positions]
        self._rest = sorted(set(range(len(outer))) - set(self._basis))

    @cached_property
    def _map(self) -> tuple[flint.fmpz_mat, int]:
        """From picks and grid values to u on the basis: numerators, and their denominator."""
        outer, targets = self._forms
        sources = [*targets, *(scaled(Q(-1, _GRID), outer[index]) for index in self._rest)]
        basis = [outer[index] for index in self._basis]

        def invert() -> tuple[list[int], int]:
            inverse = _exact_matrix(basis, self.variables).inv()
            table, denominator = (_exact_matrix(sources, self.variables) * inverse).numer_denom()
            return list(map(int, table.entries())), int(denominator)

        work = elimination_work([*basis, *sources], len(basis))
        cells, denominator = interruptible(invert, work, self._deadline)
        return flint.fmpz_mat(len(sources), len(basis), cells), denominator

    def direction(self, point: Floats) -> Floats:
        """From the orthonormal coordinates back to `variables`."""
        return self._back @ point

    def exact(self, picks: NDArray[np.int64], guesses: Floats) -> list[list[Q]]:
        """For each row of picks, a u near its guess with u P = picks . targets exactly."""
        on_grid, on_basis = self._numerators(picks, guesses)
        result = np.empty(guesses.shape, object)
        result[:, self._rest] = on_grid.astype(object) * Q(1, _GRID)
        result[:, self._basis] = on_basis * Q(1, self._map[1])
        rows: list[list[Q]] = result.tolist()
        return rows

    def fits(self, picks: NDArray[np.int64], guesses: Floats, room: list[Q]) -> NDArray[np.bool_]:
        """Whether abs(u) <= room for each u that `exact` would return, in integers alone."""
        on_grid, on_basis = self._numerators(picks, guesses)
        grid_limits = np.array([int(room[index] * _GRID) for index in self._rest], np.int64)
        basis_limits = np.array([int(room[i] * self._map[1]) for i in self._basis], object)
        within = np.hstack([np.abs(on_grid) <= grid_limits, np.abs(on_basis) <= basis_limits])
        return np.asarray(within.all(axis=1), bool)

    def _numerators(
        self, picks: NDArray[np.int64], guesses: Floats
    ) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
        on_grid = np.round(guesses[:, self._rest] * _GRID).astype(np.int64)
        inputs = np.hstack([picks, on_grid])
        table, denominator = self._map

        def multiply() -> list[int]:
            product = flint.fmpz_mat(*inputs.shape, inputs.ravel().tolist()) * table
            return list(map(int, product.entries()))

        work = inputs.size * len(self._basis) * (1 + denominator.bit_length() / 64)
        on_basis = np.array(interruptible(multiply, work, self._deadline), object)
        return on_grid, on_basis.reshape(len(picks), len(self._basis))


def _exact_matrix(forms: Sequence[Form], symbols: Sequence[int]) -> flint.fmpq_mat:
    cells = [to_flint(form.get(symbol, ZERO)) for form in forms for symbol in symbols]
    return flint.fmpq_mat(len(forms), len(symbols), cells)


def _float_matrix(forms: Sequence[Form], symbols: Sequence[int]) -> Floats:
    return np.array([[float(form.get(symbol, ZERO)) for symbol in symbols] for form in forms])


def _best_conditioned_first(rows: Floats) -> list[int]:
    """Each next row is the farthest from the span of those before."""
    order: list[int] = scipy.linalg.qr(rows.T, mode="r", pivoting=True)[1].tolist()
    return order
