"""A Newton step's linear system: factored if it is small, else by conjugate gradients."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, minres, splu

from stationarity.nearby.matrices import hessian, scaled, springs
from stationarity.nearby.products import hessian_times
from stationarity.nearby.surface import State
from stationarity.nearby.sweeps import Matrix, TooLarge
from stationarity.objectives.network import Floats

_FACTORED = 1500  # variables, up to which the Hessian is formed
_DENSE_SIDE = 6000  # of the largest matrix that is factored densely
_MOST_PRODUCTS = 200  # in one solve; the next Newton step corrects the rest
_REDUCTION = 1e-3  # of the residual, in one solve
_LEAST_SHIFT = 1e-13  # relative to a matrix, below which rounding undoes a shift


class System(Protocol):
    def descent(self, force: Floats, shift: float) -> Floats | None:
        """Solve (H + shift) d = force; None if that matrix is seen not to be positive."""

    def root(self, force: Floats, shift: float) -> Floats:
        """The same, whatever the signs of the curvature."""


def system_at(state: State) -> System:
    if len(state.point) <= _FACTORED:
        with suppress(TooLarge):
            return Factored(hessian(state))
    return Iterative(state)


class Factored:
    def __init__(self, matrix: Floats) -> None:
        self.matrix = np.nan_to_num(matrix)

    def _shifted(self, shift: float) -> Floats:
        diagonal = np.abs(self.matrix.diagonal())
        return np.asarray(self.matrix + np.diag(shift + _LEAST_SHIFT / 100 * diagonal))

    def descent(self, force: Floats, shift: float) -> Floats | None:
        try:
            factor = scipy.linalg.cho_factor(
                self._shifted(shift), overwrite_a=True, check_finite=False
            )
        except np.linalg.LinAlgError:
            return None
        return np.asarray(scipy.linalg.cho_solve(factor, force, check_finite=False))

    def root(self, force: Floats, shift: float) -> Floats:
        return np.asarray(np.linalg.solve(self._shifted(shift), force))


class Iterative:
    """The kinks are far stiffer than the rest, so their part is factored as a preconditioner."""

    def __init__(self, state: State) -> None:
        self._state = state

    @cached_property
    def _stiff_part(self) -> "Ridge | None":
        with suppress(TooLarge):
            held = springs(self._state)
            return Ridge(scaled(np.sqrt(held.stiffness), held.rows))
        return None

    def _preconditioner(self, force: Floats, shift: float) -> Callable[[Floats], Floats]:
        if self._stiff_part is None or not self._stiff_part.rows.nnz:
            return np.copy
        free = self._stiff_part.solver(0)(
            self._state.surface.terrain.random.normal(size=len(force))
        )
        soft = abs(float(np.vdot(free, hessian_times(self._state, free)) / np.vdot(free, free)))
        return self._stiff_part.solver(shift + soft)

    def descent(self, force: Floats, shift: float) -> Floats | None:
        # SciPy's cg cannot stop at negative curvature.
        precondition = self._preconditioner(force, shift)
        step, rest, heading = np.zeros(len(force)), force, precondition(force)
        first = size = rest @ heading
        for count in range(_MOST_PRODUCTS):
            bent = hessian_times(self._state, heading) + shift * heading
            if not heading @ bent > 0:
                return step if count else None
            stride = size / (heading @ bent)
            step, rest = step + stride * heading, rest - stride * bent
            turned = precondition(rest)
            previous, size = size, rest @ turned
            if size < _REDUCTION**2 * first and rest @ rest < _REDUCTION * (force @ force):
                break
            heading = turned + size / previous * heading
        return step

    def root(self, force: Floats, shift: float) -> Floats:
        shape = (len(force),) * 2
        times = LinearOperator(shape, lambda v: hessian_times(self._state, v), dtype=float)
        inverse = LinearOperator(shape, self._preconditioner(force, shift), dtype=float)
        try:
            found = minres(
                times, force, shift=-shift, M=inverse, maxiter=_MOST_PRODUCTS, rtol=1e-10
            )
        except ValueError as error:
            raise np.linalg.LinAlgError(error) from None
        return np.asarray(found[0])


class Ridge:
    """Solves (B^T B + shift) d = v through the smaller of B^T B and B B^T."""

    def __init__(self, rows: Matrix) -> None:
        self.rows, self._is_wide = rows, rows.shape[0] < rows.shape[1]
        side = rows if self._is_wide else rows.T.tocsr()
        per_column = np.bincount(side.indices, minlength=side.shape[1])
        count, work = side.shape[0], float(per_column.astype(float) @ per_column)
        if work <= 10 * rows.nnz + count**2 / 20:
            self._gram = side @ side.T
        elif count <= _DENSE_SIDE:
            self._gram = _dense_gram(side)
        else:
            raise TooLarge
        self._largest = float(self._gram.diagonal().max(initial=0)) or 1.0

    def _inverse(self, shift: float) -> Callable[[Floats], Floats]:
        count = self._gram.shape[0]
        if sparse.issparse(self._gram):
            shifted = sparse.csc_array(self._gram + shift * sparse.eye_array(count))
            solve: Callable[[Floats], Floats] = splu(shifted).solve
            return solve
        factor = scipy.linalg.lu_factor(self._gram + shift * np.eye(count), check_finite=False)
        return lambda v: scipy.linalg.lu_solve(factor, v, check_finite=False)

    def solver(self, shift: float) -> Callable[[Floats], Floats]:
        shift = max(shift, _LEAST_SHIFT * self._largest)
        inverse = self._inverse(shift)
        if not self._is_wide:
            return inverse
        return lambda v: (v - self.rows.T @ inverse(self.rows @ v)) / shift

    def least_squares(self, target: Floats) -> Floats:
        """About the shortest d with B d nearest to the target."""
        inverse = self._inverse(10 * _LEAST_SHIFT * self._largest)
        return np.asarray(
            self.rows.T @ inverse(target) if self._is_wide else inverse(self.rows.T @ target)
        )


def _dense_gram(side: Matrix) -> Floats:
    by_columns, gram = side.tocsc(), np.zeros((side.shape[0],) * 2)
    step = max(1, 2**22 // side.shape[0])  # cells held densely at once
    for first in range(0, side.shape[1], step):
        part = by_columns[:, first : first + step]
        used = np.unique(part.indices)
        dense = part.toarray()[used]
        gram[np.ix_(used, used)] += dense @ dense.T
    return gram
