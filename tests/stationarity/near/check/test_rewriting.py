"""The rewritten graph is the same function, and its kinks and redundant rows cannot be misused."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from numpy.linalg import norm

import sat2stat
from solvers.kernel.deadline import NEVER
from solvers.kernel.rational import Q
from stationarity.functions.tracing import trace
from stationarity.near.check.claims import Centre, check_near, redundant_rows
from stationarity.near.check.rewriting import rewritten
from tests.fuzz.graph_values import PRECISION, evaluator
from tests.stationarity.near.check.near_claims import NONE, claim, rows, slopes_of
from tests.stationarity.near.test_tips import LEAST_AT_ZERO
from tests.support import DATA

CHANGED = {
    "scaled seam": lambda x: np.where(3 - 2 * x > 1, x**3, 1 / (x * x + 1) + 0.5).sum(),
    "seam that is never met": lambda x: np.where(abs(x) > -1, x**2, abs(x) + 2).sum(),
    "weighted norm": lambda x: (np.arange(4) * abs(x) ** 3).sum() ** (1 / 3),
    "lopsided form": lambda x: np.sqrt(x[:2] @ np.array([[2, 3], [-2, 1]]) @ x[:2] + 1),
    "rows of forms": lambda x: np.sqrt(
        np.einsum("ki,ij,kj->k", 1 - x.reshape(2, 2), [[2, 1], [1, 3]], 1 - x.reshape(2, 2))
    ).sum(),
    "forms in sines": lambda x: np.sqrt(np.sin(x) ** 2 - np.sin(x) * x + x**2).sum(),
}
UNCHANGED = {
    "jump": lambda x: np.where(x > 1, x**2, x + 2.0**-60).sum(),
    "jump on one side": lambda x: np.where(abs(x) > 1, x**3, x**2).sum(),
    "odd sum": lambda x: np.where(abs(x) > 1, (x + 1) ** 2, 4 * x**2).sum(),
    "other entries": lambda x: np.where(x > 0, x[::-1] ** 2, 0).sum(),
    "irrational seam": lambda x: np.where(x > 1, np.exp(x), np.e * x).sum(),
    "indefinite form": lambda x: np.sqrt(x[0] ** 2 + (2 + 2.0**-51) * x[0] * x[1] + x[1] ** 2),
    "form without squares": lambda x: np.sqrt(x[0] * x[1]),
    "form below 0": lambda x: np.sqrt(x @ x - 1e-300),
    "odd powers": lambda x: (x**3).sum() ** (1 / 3),
    "another root": lambda x: (abs(x) ** 3).sum() ** 0.3333,
    "negative weight": lambda x: (abs(x[0]) ** 3 * 9 + abs(x[1]) ** 3 * -1) ** (1 / 3),
}


@pytest.mark.parametrize("name", CHANGED | LEAST_AT_ZERO)
def test_rewriting_keeps_the_value_to_eighty_digits(name):
    function = trace((CHANGED | LEAST_AT_ZERO)[name], np.ones(4))
    other = rewritten(function)
    assert other.digest != function.digest or name not in CHANGED
    with PRECISION:
        first, second = evaluator(function), evaluator(other)
        for point in np.random.default_rng(0).normal(size=(6, 4)) * 1.5:
            assert abs(first(point.astype(object)) - second(point.astype(object))) < 1e-80


@pytest.mark.parametrize("name", UNCHANGED)
def test_what_is_no_identity_is_not_rewritten(name):
    function = trace(UNCHANGED[name], np.ones(4))
    assert rewritten(function).digest == function.digest


@pytest.mark.parametrize(
    ("f", "slopes", "slope"),
    [
        (lambda x: norm(x, 3) - 0.7 * x.sum(), 0.7, 0.09),  # inside the Euclidean ball
        (lambda x: norm(x, 1.5) - 0.9 * x.sum(), 0.9, 0.15),
        (lambda x: -norm(x, 3), 0.0, 0.8),
        (lambda x: (abs(x) ** 1.05).sum() - 2 * x.sum(), 2.0, 1),
        (lambda x: (abs(x) ** 1.5).sum() - x.sum(), 1.0, 1),
    ],
)
def test_slopes_that_are_no_subgradient_prove_nothing(f, slopes, slope):
    function, witness = claim(f, [0, 0], epsilon=slope)
    other = rewritten(function)
    forged = replace(witness, function=other.digest, slopes=slopes_of(other, slopes))
    assert "it proves only the slope" in check_near(function, forged).reason


def test_a_rounded_root_pays_for_being_below_the_norm():
    other = rewritten(trace(lambda x: (abs(x) ** 5).sum() ** 0.2 - x[0], np.ones(2)))
    centre = Centre(other, rows(np.zeros((0, 2)), [], []), np.zeros(2))
    bound = centre.bound(1e-9, slopes_of(other, [1, 0]), NONE)
    with PRECISION:
        assert -bound.eta < evaluator(other)(np.array([Q(1, 10**9), Q(0)])) < -1e-25


@pytest.mark.parametrize(
    ("matrix", "sides", "omitted"),
    [
        ([[1, 0], [0, 1], [1, 1]], [0.1, 0.2, 0.3], [2]),
        ([[1, 0], [0, 1], [1, 1]], [0.25, 0.5, 0.75], []),
        ([[1, 1], [1, 1 + 2.0**-52]], [0.3, 0.1 + 0.2], []),
    ],
)
def test_only_an_exactly_dependent_row_that_misses_by_rounding_is_left_out(matrix, sides, omitted):
    constraints = rows(matrix, sides, sides)
    assert redundant_rows(constraints, NEVER) == omitted
    function, witness = claim(lambda x: 0 * x.sum(), [0.1, 0.2], constraints=constraints)
    assert bool(check_near(function, witness)) == bool(omitted)


@pytest.mark.parametrize(
    "sides", [[0.1, 0.2, 0.3 + 1e-10], [0.1, 0.2, 0.3 + 1e-15], [1e13, 1, 1e13]]
)
def test_a_miss_that_rounding_does_not_explain_is_named(sides):
    constraints = rows([[1, 0], [0, 1], [1, 1]], sides, sides)
    function, witness = claim(lambda x: 0 * x.sum(), sides[:2], constraints=constraints)
    assert "constraints 0, 1, 2 contradict each other" in check_near(function, witness).reason


def test_a_row_that_was_left_out_takes_no_multiplier():
    sides = [0.3, 0.1 + 0.2]
    region = rows([[1], [1]], sides, sides)
    function, witness = claim(np.sum, [0.3], constraints=region, multipliers=np.array([-1.0, 0]))
    assert check_near(function, witness)
    assert not check_near(function, replace(witness, multipliers=np.array([0, -1.0])))


def test_a_stored_witness_for_a_rewritten_graph_still_checks():
    folder = DATA / "stored" / "rewritten"
    f = runpy.run_path(str(folder / "objectives.py"))["tips"]
    assert sat2stat.check_certificate(f, folder / "tips.npz", x=[1e-9] * 3)
