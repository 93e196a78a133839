"""A Newton step's linear system: factored if it is small, else by conjugate gradients."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, minres

from solvers.kernel.array_types import Floats
from stationarity.near.algebra.active_sets import LEAST_SHIFT, Ridge, Solver, stiff_part
from stationarity.near.algebra.directional import hessian_times
from stationarity.near.algebra.hessians import ENTRY_WORK, hessian, hessian_work
from stationarity.near.algebra.jacobians import TooLarge, layout_of
from stationarity.near.smoothing import LocalProblem, Smoothing, State

_FACTORED = 1500  # variables, up to which the Hessian is always formed
_MIDDLING = 3  # times as many, up to which it may be
_MOST_PRODUCTS = 200  # in one solve; the next Newton step corrects the rest
_REDUCTION = 1e-3  # of the residual, in one solve
_ROOT_REDUCTION = 1e-10  # the same for a whole Newton step, which no line search corrects
_STALE = 20.0  # the factor by which a shift may differ from the preconditioner's


@dataclass
class _SolveHistory:
    """What the earlier steps on one problem have shown."""

    too_many: float = np.inf
    """The number of rounded kinks with which a Hessian did not fit."""
    work: float = 0.0
    """Of the last solve by products, in multiplications."""


_HISTORIES = WeakKeyDictionary[LocalProblem, _SolveHistory]()
_SOFT_CURVATURES = WeakKeyDictionary[Smoothing, float]()


def system_at(state: State) -> "Factored | Iterative":
    """A Hessian of middling size is formed once the products have proved dearer."""
    known = _HISTORIES.setdefault(state.smoothing.problem, _SolveHistory())
    size, kinks = (
        len(state.point),
        sum(len(curvature.entries) for curvature in state.hessians.values()),
    )
    if size <= _MIDDLING * _FACTORED and 2 * kinks < known.too_many:
        try:
            if size <= _FACTORED or (known.work and hessian_work(state) < known.work):
                return Factored(hessian(state))
        except TooLarge:
            known.too_many = kinks
    return Iterative(state, known)


class Factored:
    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix if np.isfinite(matrix).all() else np.nan_to_num(matrix)

    def _shifted(self, shift: float) -> Floats:
        shifted = self.matrix.copy()
        shifted.flat[:: len(shifted) + 1] += shift + LEAST_SHIFT / 100 * np.abs(shifted.diagonal())
        return shifted.T  # in LAPACK's order, which spares another copy

    def descent(self, force: Floats, shift: float) -> Floats | None:
        """Solve (H + shift) d = force; None if that matrix is seen not to be positive."""
        try:
            factor = scipy.linalg.cho_factor(
                self._shifted(shift), lower=True, overwrite_a=True, check_finite=False
            )
        except np.linalg.LinAlgError:
            return None
        return np.asarray(scipy.linalg.cho_solve(factor, force, check_finite=False))

    def root(self, force: Floats, shift: float) -> Floats:
        """The same, whatever the signs of the curvature."""
        return np.asarray(np.linalg.solve(self._shifted(shift), force))


class Iterative:
    """The kinks are far stiffer than the rest, so their part is factored as a preconditioner."""

    def __init__(self, state: State, known: _SolveHistory) -> None:
        self._state, self._known, self._shift = state, known, -1.0
        entries = sum(node.size for node in state.smoothing.problem.function.nodes if node.varies)
        self._product_work = ENTRY_WORK * entries
        self._solver: Solver = np.copy

    @cached_property
    def _stiff_part(self) -> Ridge | None:
        with suppress(TooLarge):
            held = stiff_part(self._state)
            if held.rows.nnz or held.outers:
                return held.ridge(np.sqrt(held.stiffness))
        return None

    def _inverse(self, stiff_part: Ridge, shift: float) -> Solver:
        solve = stiff_part.solver(shift)
        basis = layout_of(self._state.smoothing.problem.function).basis
        if basis is None or not stiff_part.outers:
            return solve
        # Parallel neurons stay so under the stiff part, so it is inverted as well outside them.
        return lambda v: basis.T @ solve(basis @ v)

    def _soft_curvature(self, stiff_part: Ridge) -> float:
        """Along a random direction that the stiff part leaves free."""
        state = self._state
        if state.smoothing not in _SOFT_CURVATURES:
            direction = state.smoothing.problem.random.normal(size=len(state.point))
            free = self._inverse(stiff_part, 0)(direction)
            curvature = np.vdot(free, hessian_times(state, free)) / np.vdot(free, free)
            _SOFT_CURVATURES[state.smoothing] = abs(float(curvature))
        return _SOFT_CURVATURES[state.smoothing]

    def _preconditioner(self, shift: float) -> Solver:
        if self._stiff_part is None:
            return np.copy
        shift += self._soft_curvature(self._stiff_part)
        if not shift / _STALE < self._shift <= shift * _STALE:
            self._shift, self._solver = shift, self._inverse(self._stiff_part, shift)
        return self._solver

    def descent(self, force: Floats, shift: float) -> Floats | None:
        # SciPy's cg cannot stop at negative curvature.
        precondition = self._preconditioner(shift)
        step, rest, direction = np.zeros(len(force)), force, precondition(force)
        first = size = rest @ direction
        for count in range(_MOST_PRODUCTS):
            self._known.work = (count + 1) * self._product_work
            bent = hessian_times(self._state, direction) + shift * direction
            if not direction @ bent > 0:
                return step if count else None
            stride = size / (direction @ bent)
            step, rest = step + stride * direction, rest - stride * bent
            turned = precondition(rest)
            previous, size = size, rest @ turned
            if size < _REDUCTION**2 * first and rest @ rest < _REDUCTION * (force @ force):
                break
            direction = turned + size / previous * direction
        return step

    def root(self, force: Floats, shift: float) -> Floats:
        shape = (len(force),) * 2
        times = LinearOperator(shape, lambda v: hessian_times(self._state, v), dtype=float)
        inverse = LinearOperator(shape, self._preconditioner(shift), dtype=float)
        try:
            found = minres(
                times, force, shift=-shift, M=inverse, maxiter=_MOST_PRODUCTS, rtol=_ROOT_REDUCTION
            )
        except ValueError as error:
            raise np.linalg.LinAlgError(error) from None
        return np.asarray(found[0])
