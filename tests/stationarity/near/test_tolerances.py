"""Verdicts follow the problem's own scale, and rest on no jump and no rounding."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

from sat2stat import InputError, certify, check_certificate

DATA, CENTRE, NEAR = np.array([1.0, 2.0, 9.0]), np.array([3.0, -2.0, 0.5]), 1 + 1e-8


def lasso(x, penalty=1):
    return ((x - CENTRE) ** 2).sum() / 2 + penalty * abs(x).sum()


def steep(penalty):
    return lambda x: ((x - [1, 2]) ** 2).sum() + penalty(x.sum() - 3)


PROBLEMS = {  # f, a good answer and a bad one
    "median": (lambda x: abs(x - DATA).sum(), [2 * NEAR], [0.0]),
    "offset": (lambda x: abs(x - DATA - 1e5).sum(), [1e5 + 2.00001], [1e5 + 4]),
    "lasso": (lasso, [2 * NEAR, -NEAR, 0], [1, 1, 1]),
    "zero solution": (lambda x: lasso(x, 5), [1e-6, 0, -1e-6], [0.01, 0, 0]),
    "exact zero": (lambda x: lasso(x, 5), [0, 0, 0], [0, 0, 1]),
    "exact fit": (lambda x: ((x - CENTRE) ** 2).sum(), CENTRE, [0, 0, 0]),
    "largest two": (lambda x: np.sort(abs(x - DATA))[1:].sum() + x[0] ** 2, [NEAR], [3]),
    "exp": (lambda x: (np.exp(x) - np.exp(40) * x).sum(), [40 * NEAR], [39]),
    "one large entry": (lambda x: abs(x - [1e5, 2]).sum(), [1e5, 2 * NEAR], [1e5, 1]),
    "pole at 0": (lambda x: (np.exp(-1 / x[0]) - 0.5) ** 2, [NEAR / np.log(2)], [6]),
    "far well": (lambda x: np.cos(x[0]), [101 * np.pi + 1e-6], [101 * np.pi + 0.2]),
    "one small entry": (
        lambda x: ((x / [1e6, 1e6, 2e-3] - 1) ** 2).sum(),
        [1e6, 1e6, 2e-3 * NEAR],
        [1e6, 1e6, 1e-3],
    ),
    "a zero with a large feature": (
        lambda x: ((x[0] + 1e4 * x[1] * CENTRE - DATA) ** 2).sum() + 1e6 * abs(x[1]),
        [4 * NEAR, 1e-8],
        [4, 1e-2],
    ),
    "inactive penalty": (steep(lambda r: 1e12 * np.maximum(r - 1, 0)), [1, 2 * NEAR], [2, 1]),
    "exact penalty": (steep(lambda r: 1e7 * abs(r)), [1, 2 * NEAR], [2, 1]),
    "square penalty": (steep(lambda r: 1e9 * r**2), [1, 2 * NEAR], [2, 1]),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_units_do_not_change_a_verdict(name):
    f, *answers = PROBLEMS[name]
    for factor, unit, constant in (1, 1, 1e15), (1e-12, 1e12, 0), (1e12, 1e-12, 0):

        def scaled(z, factor=factor, unit=unit, constant=constant):
            return factor * f(z / unit) + constant

        results = [certify(scaled, unit * np.array(x, float)) for x in answers]
        assert [r.verdict for r in results] == ["near-stationary", "improvable"], (factor, unit)
        assert [*map(bool, results)] == [True, False]
        assert results[1].value_at_point < results[1].value_at_x


@pytest.mark.parametrize(
    "f",
    [
        lambda p: abs(p[0] - 1e6) + abs(1e3 * p[1]),
        lambda p: abs(p[0] - 1e6) + abs(1e3 * p[1]) + abs(p[1] - 1),
        lambda p: np.maximum(abs(p[0] - 1e6), abs(1e3 * p[1])),
        lambda p: (p[0] / 1e6 - 1) ** 2 + abs(p[1]),
        lambda p: (p[0] - 1e6) ** 2 + (1e3 * p[1]) ** 2,
    ],
)
def test_a_large_entry_sets_no_scale_for_one_that_vanishes_and_matters_more(f):
    assert certify(f, [1e6, 1e-3]).verdict == "improvable"
    assert certify(f, [1e6, 1e-9]).verdict == "near-stationary"
    assert certify(f, [1e6 + 1e-3, 0]).verdict == "near-stationary"


def test_small_variances():
    variances = np.array([1e-7, 2e-7, 4e-7])
    region = {"bounds": (0, 1), "constraints": LinearConstraint(np.ones(3), 1, 1)}
    assert certify(lambda w: w**2 @ variances, np.array([4, 2, 1]) / 7, **region)
    assert certify(lambda w: w**2 @ variances, [0, 0, 1], **region).verdict == "improvable"


def test_given_tolerances_are_absolute_and_all_are_shown():
    given = certify(lambda x: 1e-7 * abs(x - 1).sum(), [3.0], eps=1e-6, delta=1e-3)
    assert given and "eps = 1e-06, delta = 0.001" in str(given)
    chosen = certify(lambda x: 1e-7 * abs(x - 1).sum(), [3.0]).to_json()
    assert (chosen["asked_eps"], chosen["asked_delta"]) == (1e-17, 3e-3)
    assert certify(lambda x: abs(x).sum(), [1e-9]).asked_delta == 1e-3


def test_a_delta_whose_square_overflows():
    assert certify(lambda x: abs(x).sum(), [1e200]).verdict != "near-stationary"
    assert certify(lambda x: abs(x - 1e200).sum(), [1e200])


def test_values_do_not_cancel():
    result = certify(lambda x: (x * x - 2e8 * x + 1e16).sum(), [1e8 + 0.5], eps=1e-6, delta=1e-3)
    assert result.value_at_point < result.value_at_x == 0.25


def test_no_claim_rests_on_a_point_across_a_jump():
    def f(x):
        return np.where(x.min() < 0, 1e6, ((x - [-1, 2, 3]) ** 2).sum())

    result = certify(f, x := np.array([1e-9, 0.5, 0.5]))
    assert result.verdict == "improvable" and f(result.point) < f(x)
    assert "jumps" in certify(f, [1e-9, 2, 3]).reason
    plateau = certify(f, [-1e-6, 0.5, 0.5]).witness
    assert "jumps" in check_certificate(f, replace(plateau, x=x, delta=1e-3)).reason


def test_a_where_that_does_not_jump_may_be_crossed():
    def huber(x):
        r = x - np.array([-1.3451, 0, 1.3451])
        return np.where(abs(r) <= 1.345, r**2 / 2, 1.345 * abs(r) - 1.345**2 / 2).sum()

    result = certify(huber, [5e-4], delta=1e-3)
    assert result and check_certificate(huber, result.witness)


def test_an_improvement_needs_a_positive_epsilon():
    def floor(x):
        return np.maximum(abs(x) - 1, 0).sum()

    level = {"x": np.zeros(1), "point": np.full(1, 0.5), "epsilon": 0.0, "delta": 0.25}
    forged = replace(certify(floor, [3.0]).witness, **level)
    assert "epsilon 0" in check_certificate(floor, forged).reason


def test_bounds_with_two_readings_are_refused():
    for bounds in (
        ([0, 0], [1, 1]),
        [(0, 0), (1, 1)],
        [[0, 1], [2, 3]],
        ((0, 0), (1, None)),
        np.array([[0, 0], [1, 1]]),
    ):
        with pytest.raises(InputError, match="may be two pairs"):
            certify(np.sum, [0, 1], bounds=bounds)
    unbounded = ((0, None), (0, None)), ((0, None), (1, None))
    for bounds in [(0, 1), (2, 3)], ((0, 1), (0, 3)), [[0, 5], [2, 3]], *unbounded:
        assert certify(np.sum, [low for low, _ in bounds], bounds=bounds)
