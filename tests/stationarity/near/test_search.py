import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import Bounds, LinearConstraint, linprog
from scipy.special import logsumexp

import sat2stat
from solvers.kernel.deadline import NEVER
from stationarity.functions.function import Constraints
from stationarity.functions.tracing import trace
from stationarity.near import systems
from stationarity.near.hessians import hessian, hessian_times
from stationarity.near.smoothing import LocalProblem
from stationarity.near.systems import active_set

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(9, 6)), RNG.normal(size=9)
ROWS = Constraints(
    np.array([0, 0, 1]), np.array([0, 3, 2]), np.array([1.0, -2, 3]),
    np.array([4, -np.inf]), np.array([4.0, -5])
)  # fmt: skip


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.abs(np.sin(A @ x) - B).sum() * np.exp(x[0]) - sat2stat.relu(x).sum(),
        lambda x: np.max((A @ x) ** 2 / (2 + x[1] ** 2)) + np.minimum(x, x[::-1] ** 3).sum(),
        lambda x: np.linalg.norm(x.reshape(3, 2) @ x.reshape(2, 3), axis=1) @ [1, 2, 3],
        lambda x: np.linalg.norm(x.reshape(3, 2) / 10, axis=1).sum() + np.sum(np.abs(x) ** 2.5),
        lambda x: np.sort(np.tanh(A @ x)) @ [0, 0, 1, 1, 3, 2, 2, 5, 5],
        lambda x: logsumexp(x[:, None] * A.T, axis=0) @ B + np.where(x > 0, x**3, np.cos(x)).sum(),
        lambda x: np.sum(np.concatenate([scipy.sparse.csr_array(A * (A > 0)) @ x, B, x]) ** 4),
    ],
)
def test_derivatives_agree_with_differences(function):
    x, step = np.random.default_rng(1).normal(size=6), 1e-6
    smoothing = LocalProblem(trace(function, x), ROWS, x, 1e-3, NEVER).smoothing(0.7)
    state = smoothing.at(x)
    pairs = [(smoothing.at(x + step * unit), smoothing.at(x - step * unit)) for unit in np.eye(6)]
    slopes = [(up.value - down.value) / (2 * step) for up, down in pairs]
    hessians = np.array([(up.gradient - down.gradient) / (2 * step) for up, down in pairs])
    size = np.abs(hessians).max()
    assert state.gradient == pytest.approx(slopes, abs=1e-6 * size)
    assert hessian(state) == pytest.approx(hessians, abs=1e-6 * size)
    products = np.array([hessian_times(state, unit) for unit in np.eye(6)])
    assert products == pytest.approx(hessians, abs=1e-6 * size)


def test_active_rows_are_the_curvature_of_a_convex_piecewise_linear_function():
    x = np.random.default_rng(2).normal(size=6)
    function = trace(lambda x: np.abs(A @ x).sum() + 3 * np.maximum(x[:3], x[3:]).sum(), x)
    state = LocalProblem(function, ROWS, x, 1e-3, NEVER).smoothing(3.0).at(x)
    held = active_set(state)
    rows = held.rows.matrix.toarray()
    assert len(held.selectors) == 2
    assert rows.T * held.stiffness @ rows == pytest.approx(hessian(state))


def judged(f, x, **options):
    result = sat2stat.certify(f, np.array(x, float), **{"eps": 1e-8, "delta": 0.01} | options)
    assert result.witness is None or sat2stat.check_certificate(f, result.witness)
    return result


@pytest.mark.parametrize("factored", [1500, 0])
@pytest.mark.parametrize(
    ("away", "verdict"),
    [(0.0, "near-stationary"), (0.006, "near-stationary"), (0.02, "improvable")],
)
def test_least_absolute_deviations_against_linprog(monkeypatch, factored, away, verdict):
    monkeypatch.setattr(systems, "_FACTORED", factored)
    identity = np.eye(9)
    rows = np.block([[A, -identity], [-A, -identity]])
    best = linprog(np.r_[np.zeros(6), np.ones(9)], rows, np.r_[B, -B], bounds=(None, None)).x[:6]
    result = judged(lambda x: np.abs(A @ x - B).sum(), best + away / np.sqrt(6))
    assert result.verdict == verdict
    if verdict == "near-stationary":
        assert result.point == pytest.approx(best, abs=1e-10)


@pytest.mark.parametrize(
    ("f", "x", "options"),
    [
        (lambda x: abs(x[0]) + x[1] ** 2 - x[2] ** 2, [1e-5, 2e-5, -1e-5], {}),
        (lambda x: abs(x).sum() - abs(x.sum()) / 2, [1e-6, -3e-6], {}),
        (lambda x: 1e12 * np.sum((3 * x - 1) ** 2), [1 / 3], {}),
        (
            lambda x: np.maximum(np.log(abs(x.sum()) + 1), np.log(abs(x) + 1).max()),
            [1e-7, -2e-7, 4e-7],
            {},
        ),
        (lambda x: np.sort(abs(x - 1 / 3)) @ [1, 2, 2, 4] + x.sum(), [0.3333] * 4, {}),
        (lambda x: np.linalg.norm(x - 0.1) + x @ [0.6, 0.7], [0.1001, 0.1], {}),
        (lambda x: x @ x, [0.3333, 0.3334], {"constraints": LinearConstraint([[3, 3]], 2, 2)}),
        (lambda x: x @ [1, -1], [-1e-9, 0.7], {"bounds": Bounds(0, 0.7)}),
        (lambda x: 5e-9 * x[0] + abs(x[1]), [0, 0], {}),
    ],
)
def test_stationary_points_of_each_kind_are_found(f, x, options):
    assert judged(f, x, **options).verdict == "near-stationary"


@pytest.mark.parametrize(
    ("f", "x", "options"),
    [
        (lambda x: 1e9 * abs(x[0]) + 2e-8 * x[1], [1e-15, 0], {}),
        (lambda x: 1e-6 * abs(1e12 * x[0] - x[1]) + 1e-7 * x[1], [0, 0], {}),
        (lambda x: 1e8 * abs(x[0] - 0.010001), [0], {}),
        (lambda x: 1e5 * abs(x[1] - x[0] ** 2) + (1 - x[0]) ** 2, [0.5, 0.25], {}),
        (lambda x: abs(x[0]) + (1 + 1e-7) * x[0], [0], {}),
        (lambda x: np.linalg.norm(x) + x @ [0.6, 0.8000001], [0, 0], {}),
        (lambda x: x[0], [0], {"bounds": [(-0.0101, 1)]}),
        (lambda x: x @ [1, 1 + 1e-7], [1, 1], {"constraints": LinearConstraint([[1, 1]], 2, 2)}),
        (
            lambda x: x[0],
            [0, 0],
            {"constraints": LinearConstraint([[1e-9, 1], [1e-9, -1]], -1e-10)},
        ),
    ],
)
def test_where_every_slope_within_delta_is_above_eps_nothing_is_near(f, x, options):
    assert judged(f, x, **options).verdict == "improvable"


def test_a_jump_is_not_taken_for_a_minimum():
    result = judged(lambda x: np.where(x > 0, x, 1 - x).sum(), [1e-18])
    assert result.verdict == "unknown"


@pytest.mark.parametrize("seed", range(12))
def test_piecewise_linear_functions_agree_with_the_exact_engine(seed):
    rng, x = np.random.default_rng(seed), sat2stat.variables(3)
    levels = rng.integers(-2, 3, (4, 3)) @ x
    kinks = [abs(levels[0] - abs(levels[1])), np.maximum(levels[2], levels[3]), abs(x).sum()]
    f = sum(int(weight) * kink for weight, kink in zip(rng.integers(-1, 4, 3), kinks, strict=True))
    result = judged(f, np.zeros(3))
    if sat2stat.test(f.at()).verdict == "stationary":
        assert result.verdict == "near-stationary"
    elif result.verdict == "near-stationary":  # then at another point, where the engine agrees
        assert result.point.any() and f.at(result.witness.point).value() == pytest.approx(0)
    else:
        assert result.verdict == "improvable"
