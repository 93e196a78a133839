"""Polar operators by enumeration, for small symmetric matrices of exact rationals.

A maximiser of a quadratic form lies inside some face of the feasible set, where it is a stationary
point of the form on that face: the solution of a linear system for a box, and an eigenvector for
the sphere. Trying every face therefore finds it. With a nonnegative diagonal the form is convex in
each simplex column, so only the labellings need trying.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import flint
import numpy as np
from scipy.optimize import minimize

from solvers.convex.polars import Polar
from solvers.exact.linalg import from_flint, rank, to_flint
from solvers.kernel import limits
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from solvers.kernel.forms import sparse
from solvers.kernel.rational import Q, rational

Rationals = Any  # a NumPy array of Q
rationals: Any = np.frompyfunc(rational, 1, 1)
MOST_CASES = 2**18  # enumeration holds a table of rationals with this many rows
MOST_SUPPORTS = 2**15  # each takes an eigenvector and an exact solve
_FIRST_MARGIN, _MARGIN_GROWTH = 1e-14, 100  # from about the rounding error, until the proof holds


def _subsets(items: Sequence[int]) -> Iterator[list[int]]:
    for size in range(len(items) + 1):
        yield from map(list, itertools.combinations(items, size))


def _block(matrix: Rationals, rows: list[int], columns: list[int]) -> Any:
    entries = map(to_flint, matrix[np.ix_(rows, columns)].flat)
    return flint.fmpq_mat(len(rows), len(columns), list(entries))


def _table(matrix: Any) -> Any:
    return np.array(matrix.entries(), object).reshape(matrix.nrows(), matrix.ncols())


def _reached(value: Q, point: Floats) -> Polar:
    near = float(value)
    return Polar(near, near if rational(near) >= value else math.nextafter(near, math.inf), point)


def is_copositive(matrix: Rationals) -> bool:
    """A least principal block that fails has a nonpositive inverse (Cottle, Habetler, Lemke)."""
    for support in itertools.islice(_subsets(range(len(matrix))), 1, None):
        try:
            point = _block(matrix, support, support).solve(flint.fmpq_mat([[-1]] * len(support)))
        except ZeroDivisionError:
            continue
        if min(point.entries()) >= 0:
            return False
    return True


def exact_relu_polar(matrix: Rationals) -> Polar:
    """The maximiser is the top eigenvector of its own support. The value is irrational in general,
    so `upper` lies a hair above it, and is proved by an exact test of copositivity."""
    size, floats = len(matrix), matrix.astype(float)
    limits.require_within(2**size, MOST_SUPPORTS, "supports to enumerate")
    value, point = -math.inf, np.zeros(size)
    for support in itertools.islice(_subsets(range(size)), 1, None):
        block = floats[np.ix_(support, support)]
        vector = np.abs(np.linalg.eigh(block)[1][:, -1])
        if (reached := float(vector @ block @ vector)) > value:
            value, point = reached, np.zeros(size)
            point[support] = vector
    margin = _FIRST_MARGIN * size * np.abs(floats).max()
    while not is_copositive(np.eye(size, dtype=object) * rational(value + margin) - matrix):
        margin = _MARGIN_GROWTH * margin + 1e-300
    return Polar(value, float(value + margin), point)


def _box(matrix: Rationals) -> tuple[Q, Floats]:
    """Each coordinate is -1, 1 or free. One with a diagonal entry of 0 or more need not be free."""
    size = len(matrix)
    concave = [index for index in range(size) if matrix[index, index] < 0]
    cases = 3 ** len(concave) * 2 ** (size - len(concave))
    limits.require_within(cases, MOST_CASES, "faces to enumerate")
    best, point = Q(0), np.zeros(size)
    for free in _subsets(concave):
        fixed = [index for index in range(size) if index not in free]
        if not fixed:
            continue
        try:
            response = -_block(matrix, free, free).solve(_block(matrix, free, fixed))
        except ZeroDivisionError:
            continue
        reduced = _block(matrix, fixed, fixed) + _block(matrix, fixed, free) * response
        signs = np.array([(1, *rest) for rest in itertools.product((1, -1), repeat=len(fixed) - 1)])
        exact_signs = flint.fmpq_mat(flint.fmpz_mat(signs.tolist()))
        inner = _table(exact_signs * response.transpose())
        values = (_table(exact_signs * reduced) * signs.astype(object)).sum(axis=1)
        feasible = np.flatnonzero((np.abs(inner) <= 1).all(axis=1))
        top = max(feasible, key=values.__getitem__, default=None)
        if top is not None and from_flint(values[top]) > best:
            best = from_flint(values[top])
            point[fixed], point[free] = signs[top], [float(from_flint(x)) for x in inner[top]]
    return best, point


def exact_box_polar(matrix: Rationals) -> Polar:
    return _reached(*_box(matrix))


def exact_simplex_polar(matrix: Rationals, width: int) -> Polar:
    size = len(matrix)
    if width == 2:
        boxed, signs = _box(matrix)
        return _reached((matrix.sum() + boxed) / 2, np.array([1 + signs, 1 - signs]) / 2)
    if min(matrix.diagonal()) < 0:
        raise InputError("above width 2, the exact sparsemax polar needs a nonnegative diagonal")
    limits.require_within(width ** min(size - 1, 64), MOST_CASES, "labellings to enumerate")
    labels = np.array([(0, *rest) for rest in itertools.product(range(width), repeat=size - 1)])
    values = np.full(len(labels), matrix.trace(), object)
    for first, second in itertools.combinations(range(size), 2):
        values[labels[:, first] == labels[:, second]] += 2 * matrix[first, second]
    top = values.argmax()
    return _reached(values[top], np.eye(width)[:, labels[top]])


# The gauge of the completely positive matrices of trace at most 1.
#
# The gauge is the trace on the cone and infinite off it, so the work is to decide membership. A
# matrix is inside if it is Phi'Phi, with Phi >= 0, plus a nonnegative diagonally dominant rest. It
# is outside if some S has <S, T> above the trace times the polar of S. Floating point guesses Phi
# and S, and both conditions are checked in rationals.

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
        factor = rationals(_nonnegative_factor(inside))
        factor[:, matrix.diagonal() == 0] = 0
        if _is_dominant(matrix / trace - factor.T @ factor):
            return trace
    factor = _nonnegative_factor(floats)
    residual = rationals(floats - factor.T @ factor)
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
    bounds, options = [(0, None)] * len(start), _TO_FULL_ACCURACY
    found = minimize(misfit, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.where(found.x > _NOISE, found.x, 0).reshape(-1, size)
