"""A point that is feasible up to rounding is moved, very little, onto one that is so exactly."""

from fractions import Fraction

import numpy as np
import pytest

from solvers.kernel.rational import Q, fraction
from stationarity.functions.function import Constraints
from stationarity.near.feasible_points import exactly_feasible, violation


def rows_of(A, lower, upper):
    A = np.array(A, float)
    sides = (np.broadcast_to(side, len(A)).astype(float) for side in (lower, upper))
    return Constraints(*np.nonzero(A), A[A != 0], *sides)


def repaired(A, lower, upper, x, within):
    constraints = rows_of(A, lower, upper)
    point = exactly_feasible(constraints, np.array([*map(Q, x)], object))
    values = [fraction(value) for value in point]
    for row, low, high in zip(A, constraints.lower, constraints.upper, strict=True):
        total = sum(Fraction(float(a)) * value for a, value in zip(row, values, strict=True))
        assert float(low) <= total <= float(high)
    assert max(abs(new - Q(old)) for new, old in zip(point, x, strict=True)) <= within
    assert violation(constraints, point) == 0
    return values


def test_an_equation_may_need_rationals():
    assert repaired([[3]], 1, 1, [1 / 3], 1e-16) == [Fraction(1, 3)]
    assert violation(rows_of([[3]], 1, 1), np.array([1 / 3])) == 2.0**-54


@pytest.mark.parametrize(
    ("A", "x"), [([[3, 0]], [0.3333333334, 1]), ([[3, 7]], [0.1, 0.1 + 1e-12])]
)
def test_doubles_stay_doubles_under_inequalities(A, x):
    assert all(float(value) == value for value in repaired(A, -np.inf, 1, x, 1e-10))


def test_rows_that_contradict_each_other_give_nothing():
    assert exactly_feasible(rows_of([[1], [1]], [1, -1], [2, 0]), np.array([0.5])) is None
    sides = [0.3, 3]  # in doubles, 3 * 0.1 is not 0.3
    assert exactly_feasible(rows_of([[0.1, 0.2], [1, 2]], sides, sides), np.ones(2)) is None


@pytest.mark.parametrize("seed", range(60))
def test_degenerate_vertices_with_redundant_equations(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 9)
    thirds = rng.integers(0, 3, n)
    A = rng.integers(-2, 3, (rng.integers(1, 2 * n), n))
    A = np.vstack([A, A[0] + A[-1], np.eye(n)])
    kinds = rng.choice(4, len(A), p=[0.2, 0.3, 0.3, 0.2])
    lower = A @ thirds - np.array([0, 0, np.inf, 1])[kinds]
    upper = A @ thirds + np.array([0, np.inf, 0, 1])[kinds]
    noise = rng.choice([1e-9, 1e-15, 1e-30])
    x = [Q(int(t), 3) + Q(noise * rng.normal()) for t in thirds]
    repaired(3 * A, lower, upper, x if seed % 2 else [*map(float, x)], 1e3 * max(noise, 1e-16))
