"""The gauge of the completely positive matrices of trace at most 1.

The gauge is the trace on the cone and infinite off it, so the work is to decide membership. A
matrix is inside if it is Phi'Phi, with Phi >= 0, plus a nonnegative diagonally dominant rest. It is
outside if some S has <S, T> above the trace times the polar of S. Floating point guesses Phi and S,
and both conditions are checked in rationals.
"""

import math
from typing import Any

import numpy as np
from scipy.optimize import minimize

from solvers.convex.exact_polars import Rationals, exact_relu_polar
from solvers.exact.linalg import rank
from solvers.kernel.array_types import Floats
from solvers.kernel.forms import sparse
from solvers.kernel.rational import Q, rational

_exact: Any = np.frompyfunc(rational, 1, 1)
_ROOMS = (1e-4, 1e-6)  # much room forgives a rough factor; little reaches nearer the boundary
_TO_FULL_ACCURACY = {"ftol": 0, "gtol": 1e-14, "maxiter": 3000}  # the misfit must fit in the room
_NOISE = 1e-7  # smaller entries become zero, or they would spoil the matrix's own zeros


def completely_positive_gauge(matrix: Rationals) -> Q | float | None:
    """The trace if T = Phi'Phi for some Phi >= 0, inf if not, and None if neither is proved.

    Up to size 4, or rank 2, being PSD and nonnegative is enough, so the answer is never None.
    Above that, a floating-point factorisation leads to an exact proof either way.
    """
    if (matrix < 0).any() or not _is_psd(matrix):
        return math.inf
    trace: Q = matrix.trace()
    if len(matrix) <= 4 or _is_dominant(matrix) or rank([sparse(row) for row in matrix]) <= 2:
        return trace
    floats = (matrix / trace).astype(float)
    for room in _ROOMS:
        # Aim a little inside the cone, so that the rounding error fits in the room left.
        inside = floats - room * ((floats > 0) + len(floats) * np.diag(np.diag(floats) > 0))
        factor = _exact(_nonnegative_factor(inside))
        factor[:, matrix.diagonal() == 0] = 0
        if _is_dominant(matrix / trace - factor.T @ factor):
            return trace
    factor = _nonnegative_factor(floats)
    residual = _exact(floats - factor.T @ factor)
    separator = (residual + residual.T) / 2
    is_outside = (separator * matrix).sum() > rational(exact_relu_polar(separator).upper) * trace
    return math.inf if is_outside else None


def _is_psd(matrix: Rationals) -> bool:
    while len(matrix):
        pivot, row = matrix[0, 0], matrix[0, 1:]
        if pivot < 0 or (not pivot and row.any()):
            return False
        matrix = matrix[1:, 1:] - (np.outer(row, row) / pivot if pivot else 0)
    return True


def _is_dominant(matrix: Rationals) -> bool:
    """A nonnegative, diagonally dominant matrix is completely positive (Kaykobad)."""
    return bool((matrix >= 0).all() and (2 * matrix.diagonal() >= matrix.sum(axis=1)).all())


def _nonnegative_factor(target: Floats) -> Floats:
    size = len(target)

    def misfit(flat: Floats) -> tuple[float, Floats]:
        factor = flat.reshape(-1, size)
        error = factor.T @ factor - target
        return float(np.vdot(error, error)), 4 * (factor @ error).ravel()

    start = np.random.default_rng(0).random(size * size * (size + 1) // 2) / size**1.5
    options = _TO_FULL_ACCURACY
    found = minimize(
        misfit, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start), options=options
    )
    factor = np.maximum(found.x, 0).reshape(-1, size)
    return np.where(factor > _NOISE, factor, 0)
