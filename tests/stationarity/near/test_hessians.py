"""A network's Hessian and preconditioner, against products with single vectors."""

import numpy as np
import pytest
from scipy.special import logsumexp

import sat2stat
from solvers.kernel.deadline import NEVER
from stationarity.functions.function import UNCONSTRAINED
from stationarity.functions.tracing import trace
from stationarity.near import hessians, jacobians, systems
from stationarity.near.hessians import hessian_times
from stationarity.near.smoothing import LocalProblem
from stationarity.networks.polishing import TiedWeights

RNG = np.random.default_rng(0)
X, LABELS, SIZE = RNG.normal(size=(120, 8)), RNG.integers(4, size=120), 168


def deep(x):
    first = sat2stat.relu(X @ x[:64].reshape(8, 8).T + x[64:72])
    return (first + sat2stat.relu(first @ x[72:136].reshape(8, 8))) @ x[136:].reshape(8, 4)


def tied(x):
    weights = x[:64].reshape(8, 8)
    return sat2stat.relu(sat2stat.relu(X @ weights) @ weights.T) @ x[136:].reshape(8, 4)


def by_columns(x):
    return (x[136:].reshape(4, 8) @ np.tanh(x[:64].reshape(8, 8) @ X.T)).T


def pooled(x):
    maps = sat2stat.relu(X.reshape(-1, 2) @ x[:8].reshape(2, 4) + x[8:12])
    return maps.reshape(120, 2, 2, 4).max(axis=2).reshape(120, 8) @ x[136:].reshape(8, 4)


def softmax(outputs):
    return np.mean(logsumexp(outputs, axis=1) - outputs[np.arange(len(X)), LABELS])


def state_of(function, reach=0.05):
    x = np.random.default_rng(1).normal(size=function.dimension) / 2
    return LocalProblem(function, UNCONSTRAINED, x, 1e-3, NEVER).smoothing(reach).at(x)


def training(network, loss=softmax):
    x = np.zeros(SIZE)
    return trace(lambda x: loss(network(x)) + np.sum(x**2) / 100, x)


def halved(function):
    groups = np.arange(SIZE) // 2
    return TiedWeights(groups, np.tile([0.6, 0.8], SIZE // 2), 0, 0).restricted(function)


@pytest.mark.parametrize("network", [deep, tied, by_columns, pooled])
@pytest.mark.parametrize("restricted", [lambda function: function, halved])
@pytest.mark.parametrize("at_once", [10**7, 20_000])
def test_the_hessian_agrees_with_its_products(monkeypatch, network, restricted, at_once):
    monkeypatch.setattr(hessians, "_AT_ONCE", at_once)
    state = state_of(restricted(training(network)))
    vectors = np.random.default_rng(2).normal(size=(2, len(state.point)))
    products = np.array([hessian_times(state, vector) for vector in vectors])
    assert vectors @ hessians.hessian(state) == pytest.approx(products, abs=1e-10)


@pytest.mark.parametrize(("network", "has_outers"), [(deep, True), (tied, False)])
def test_outer_products_stand_for_the_same_rows(monkeypatch, network, has_outers):
    monkeypatch.setattr(jacobians, "_FACTORED_WEIGHTS", 10)
    state = state_of(training(network), 0.01)
    rows, lean = (
        systems.active_set(state).rows.matrix.toarray(),
        systems.active_set(state, lean=True),
    )
    weights = [np.abs(state.weight(k).flat[bend.entries]) for k, bend in state.hessians.items()]
    rows = rows[np.concatenate(weights) > 0]
    assert bool(lean.rows.outers) == has_outers
    assert lean.rows.unit_factors() * np.linalg.norm(rows, axis=1) == pytest.approx(
        1.0 * rows.any(axis=1)
    )
    force = np.ones(SIZE)
    step = systems.Ridge(lean.stiff_rows()).solver(0.5)(force)
    assert rows.T @ (lean.stiffness * (rows @ step)) + 0.5 * step == pytest.approx(force)


@pytest.mark.parametrize("loss", [softmax, lambda outputs: np.mean((outputs - 1) ** 2)])
def test_the_stiff_part_of_a_linear_model_is_all_its_curvature(monkeypatch, loss):
    monkeypatch.setattr(jacobians, "_FACTORED_WEIGHTS", 10)
    state = state_of(trace(lambda x: loss(X @ x.reshape(8, 4)), np.zeros(32)))
    held, force = systems.stiff_part(state), np.arange(32.0)
    step = systems.Ridge(held.stiff_rows()).solver(0.01)(force)
    assert hessian_times(state, step) + 0.01 * step == pytest.approx(force, abs=1e-6)


def test_a_hessian_that_did_not_fit_is_not_tried_again(monkeypatch):
    tries = []

    def too_large(state):
        tries.append(state)
        raise jacobians.TooLarge

    monkeypatch.setattr(systems, "hessian", too_large)
    state = state_of(training(deep))
    assert all(isinstance(systems.system_at(state), systems.Iterative) for _ in range(3))
    assert len(tries) == 1


def test_many_active_rows_on_few_parameters_are_all_kept(monkeypatch):
    monkeypatch.setattr(jacobians, "_FACTORED_WEIGHTS", 10)
    monkeypatch.setattr(systems, "_MOST_ACTIVE", 20)
    state = state_of(training(deep))
    assert (
        systems.active_set(state, lean=True).rows.matrix.shape
        == systems.active_set(state).rows.matrix.shape
    )
    monkeypatch.setattr(systems, "DENSE_SIDE", SIZE - 1)
    assert len(systems.stiff_part(state).stiffness) == 20
