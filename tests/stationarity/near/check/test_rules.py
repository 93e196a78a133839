"""The parts of the near-stationarity rule, on functions whose true slopes are known."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import sat2stat
from stationarity.functions.function import UNCONSTRAINED
from stationarity.functions.node import ancestry
from stationarity.functions.operations import OPERATIONS
from stationarity.near.check.claims import distance_bound, improvement
from stationarity.near.check.kinks import majorised
from tests.fuzz import random_graphs
from tests.fuzz.graph_values import PRECISION
from tests.fuzz.planted_graphs import Planted
from tests.stationarity.near.check.near_claims import bound, centred, frozen, rows

# The first seed that catches each mutation, as `random_graphs 1000 --mutations` prints them.
SEEDS = 212, 352, 15, 51, 51, 120, 728, 46, 3, 14, 32, 17, 130, 130, 10
CATCHES = dict(zip(random_graphs.MUTATIONS, SEEDS, strict=True))


def relu(z):
    return np.maximum(z, 0)


@pytest.mark.parametrize(
    ("f", "point", "slopes"),
    [
        (lambda x: abs(x).sum() - 0.3 * x.sum(), [0, 0], 0.3),
        (lambda x: relu(x).sum() - 0.3 * x.sum(), [0, 1e-30], 0.3),
        (lambda x: x.max() - 0.25 * x[0] - 0.75 * x[1], [1, 1, 0, 1], [2, 6, 9, -1]),
        (lambda x: np.linalg.norm(x) - 0.6 * x[0] - 0.8 * x[1], [0, 0], [0.6, 0.8]),
        (lambda x: np.linalg.norm(x) - 0.6 * x[0] - 0.8 * x[1], [3, 4], 0),
        (lambda x: np.sort(x)[2:].sum() / 3 - x.sum() / 5, [1] * 5, 0.2),
        (lambda x: np.exp(np.sort(x)[1:].sum()) - x.sum() * 2 / 3, [0] * 3, 2 / 3),
        (lambda x: np.sort(x) @ [3, 1, 1] - x @ [1, 3, 1], [5, 0, 5], 9),
    ],
)
def test_good_slopes_prove_a_stationary_point(f, point, slopes):
    found = bound(f, point, slopes)
    assert found.epsilon < 1e-7
    assert not found.concave


@pytest.mark.parametrize(
    ("f", "point", "slopes"),
    [
        (lambda x: abs(x).sum() - 2 * x.sum(), [0], 2),
        (lambda x: relu(x).sum() + x.sum(), [0], -1),
        (lambda x: x.max() - 2 * x[0] + x[1], [0, 0], [2, -1]),
        (lambda x: x.max() - x.sum() - x[0], [0, 0], [2, 1]),
        (lambda x: x.max() - x[1], [1, 0], [0, 1]),
        (lambda x: np.linalg.norm(x) - 1.2 * x[0] - 1.6 * x[1], [0, 0], [1.2, 1.6]),
        (lambda x: np.sort(x)[1] - 2 * x[0] + x[1], [0, 0], [2, -1]),
        (lambda x: 2 * np.sort(x)[0] - x.sum(), [0, 0], 1),
        (lambda x: -abs(x).sum(), [0], 0),
    ],
)
def test_no_slopes_hide_a_slope_of_one(f, point, slopes):
    assert bound(f, point, slopes).epsilon > 0.999


def test_a_minorant_needs_the_whole_adjoint_to_be_nonnegative():
    found = bound(lambda x: np.sin(5 * abs(x)).sum(), [0], 0, radius=1.0)
    assert np.sin(5) >= -found.eta - found.gamma


def test_a_gap_is_charged_at_the_largest_adjoint():
    found = bound(lambda x: np.exp(abs(x)).sum(), [0.5], 0, radius=0.6)
    assert found.gamma == 0
    assert found.eta >= np.exp(0.5) - 1


def test_a_tie_is_charged_its_gap():
    found = bound(lambda x: 2 * np.sort(x)[1] - x.sum(), [0.25, 0], 1, radius=0.5)
    assert (found.gamma, found.eta) == (0, 0.25)


def test_gaps_keep_thirty_digits():
    centre = centred(lambda x: abs(3 * x - 1).sum(), np.array([Fraction(1, 3)]))
    (position,) = centre.function.kinks.values()
    assert centre.bound(1e-14, {position: np.zeros(1)}, np.zeros(0)).eta < 1e-29


def test_majorised_slopes_lie_below_every_order():
    rng = np.random.default_rng(0)
    for _ in range(30):
        rising = np.sort(rng.choice([0, 0.1, 1], 4))
        slopes, weights = majorised(rng.normal(size=4), rising), list(map(Fraction, rising))
        assert sum(slopes) == sum(weights)
        for count in 1, 2, 3:
            assert max(map(sum, itertools.combinations(slopes, count))) <= sum(weights[-count:])


def test_undecided_entries_are_reported_in_the_arguments_shape():
    found = bound(lambda x: abs(x).sum() + x.max() + np.sort(x)[0], [0, 2, -1, 2])
    masks = [mask.ravel().tolist() for mask in found.undecided.values()]
    assert masks == [[True, False, False, False], *[[False, True, False, True]] * 2]
    assert found.concave


def test_distances_and_rates_round_the_safe_way():
    x, point = np.zeros(2), np.ones(2)
    assert 2 <= Fraction(distance_bound(x, point, 0.0)) ** 2 < 2 + 1e-14
    function = centred(lambda y: -y.sum(), x).function
    for lower in improvement(function, UNCONSTRAINED, x, point):
        assert 2 - 1e-14 < Fraction(lower) ** 2 <= 2


DUPLICATES = np.array([[1.0, 2], [3, 1], [1, 2]])
NEARLY = DUPLICATES + np.diag([2e-16, 0, 0])[:, :2]


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_duplicate_samples_sum_their_adjoints(kind):
    def loss(samples):
        return lambda w: relu(w @ kind(samples.T)) @ [-1, 1, 2]

    assert bound(loss(DUPLICATES), [0, 0], 0).epsilon == 0
    assert bound(loss(NEARLY), [0, 0], 0).concave


def test_duplicates_in_different_nodes_share_their_weighted_slopes():
    def f(x):
        return 3 * abs(x).sum() - abs(x[0]) - 0.5 * x[0]

    assert bound(f, [0, 0], [0.5, 0], 1).epsilon == 0


def test_duplicate_arms_and_duplicate_ties_count_once():
    def pooled(w):
        return w @ [1, 2] - (DUPLICATES @ w).max()

    def trimmed(w):
        return np.sort(DUPLICATES @ w)[1] - w @ [1, 2]

    assert bound(pooled, [0, 1]).epsilon == bound(trimmed, [0, 1]).epsilon == 0
    assert bound(lambda w: -(NEARLY @ w).max(), [0, 1]).concave


def test_a_relu_that_is_off_makes_duplicates_of_different_samples():
    def f(w):
        hidden = relu(np.array([[1.0, -1], [1, -2]]) * w[:2])
        return relu(hidden @ w[2:] - 1) @ [-1, 2]

    assert bound(f, [1, 1, 1, 1], 0, 0).epsilon == 0


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 2 * abs(x[0] + x[1] ** 2) - abs(x[0]) + 3 * x[1] ** 2,
        lambda x: abs(x[0]) + abs(x[1]) - abs(x[0] + x[1]),
        lambda x: abs(x[0] / 3) + abs(x[1] / 7) - abs(x[0] / 3 + x[1] / 7),
        lambda x: np.sort(x)[0] + abs(x).sum(),
        lambda x: np.expm1(abs(x).max()) - relu(np.sin(x[0])),
    ],
)
def test_the_frozen_model_proves_what_minorants_cannot(f):
    assert frozen(f, [0, 0])[1] < 1e-6


def test_the_frozen_model_keeps_to_the_constraints():
    def f(x):
        return 2 * x[0] - abs(x[1])

    assert frozen(f, [0, 0], rows([[1, 1], [-1, 1]], [0, -np.inf], [np.inf, 0]))[1] < 1e-6
    assert frozen(f, [0, 0], rows([[1, 0], [0, 1]], [0, 0], [1, 0]))[1] < 1e-6
    direction = frozen(f, [0, 0], rows([[1, 0]], [0], [1]))[0].direction
    assert direction[0] >= 0 > f(direction)


def test_the_frozen_model_agrees_with_the_exact_test():
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(25):
        inner, outer = rng.integers(-2, 3, (3, 2)), rng.integers(-2, 3, (2, 3))
        weights, linear = rng.integers(-1, 4, 3), rng.integers(-1, 2, 2)

        def f(x, inner=inner, outer=outer, weights=weights, linear=linear):
            hidden = abs(inner @ x)
            return hidden @ weights + (outer @ hidden).max() + x @ linear

        found, slope = frozen(f, [0, 0])
        verdicts.append(sat2stat.test(f(sat2stat.variables(2)).at([0, 0])).verdict)
        assert slope < 1e-6 if verdicts[-1] == "stationary" else f(found.direction) < 0
    assert set(verdicts) == {"stationary", "not-stationary"}


def test_random_graphs_contradict_no_bound():
    outcomes = [random_graphs.trial(seed) for seed in range(60)]
    assert "violated" not in outcomes
    assert outcomes.count("held") > 30 and outcomes.count("held, also frozen") > 5


def test_random_graphs_use_every_operation():
    with PRECISION, np.errstate(all="ignore"):
        graphs = [Planted(np.random.default_rng(seed)) for seed in range(400)]
    assert {node.name for g in graphs for node in ancestry([g.output])} == set(OPERATIONS)


@pytest.mark.parametrize("name", random_graphs.MUTATIONS)
def test_a_random_graph_catches_each_broken_rule(name):
    assert random_graphs.trial(CATCHES[name]) != "violated"
    with random_graphs.mutated(name):
        assert random_graphs.trial(CATCHES[name]) == "violated"
