"""Second-order descent is found at saddles, and never at minima."""

from fractions import Fraction

import numpy as np
import pytest

from sat2stat import relu
from solvers.kernel.deadline import NEVER, Deadline
from stationarity.functions.function import UNCONSTRAINED
from stationarity.functions.tracing import trace
from stationarity.near import jacobians, saddles
from stationarity.near.jacobians import TooLarge
from stationarity.near.saddles import second_order_descent
from stationarity.near.search import Search
from stationarity.near.systems import active_set


def descent(f, point, spread=1e-14):
    point = np.array(point, float)
    return second_order_descent(trace(f, point), point, None, spread, NEVER)


def positive(z):
    return np.maximum(z, 0)


def circle(x):
    return abs(x[0] ** 2 + x[1] ** 2 - 1)


SADDLES = {
    "smooth": (lambda x: x[0] ** 2 - x[1] ** 2, [0, 0], -2),
    "product": (lambda x: (x[0] * x[1] - 1) ** 2, [0, 0], -2),
    "inexact": (lambda x: (x[0] - 3) ** 2 - (x[1] - 1) ** 2, [3 + 1e-7, 1 - 1e-7], -2),
    "slight": (lambda x: 5 + x[0] ** 2 - 1e-5 * x[1] ** 2 + x[1] ** 4, [0, 0], -2e-5),
    "along a kink": (lambda x: abs(x[0]) + x[1] ** 2 - x[2] ** 2, [0, 0, 0], -2),
    "steeper across": (lambda x: abs(x[0]) - 9 * x[0] ** 2 - x[1] ** 2, [0, 0], -2),
    "circle": (lambda x: 3 * circle(x) + x[0], [1, 0], -1),
    "maximum": (lambda x: np.maximum(x[0] + x[1] ** 2, -x[0] - 3 * x[1] ** 2), [0, 0], -2),
    "max of a row": (lambda x: np.max(np.stack([x[0], -x[0] - x[1] ** 2, x[1] - 1])), [0, 0], -1),
    "sort": (lambda x: np.sort(np.stack([x[0], -x[0] - x[1] ** 2, x[1] - 1]))[2], [0, 0], -1),
    "tip of a norm": (lambda x: np.linalg.norm(x[:2] - x[2] ** 2) - x[0] / 2, [0, 0, 0], -1),
    "round a norm": (lambda x: (np.linalg.norm(x) - 2) ** 2 + 2 * x[0], [1, 0], -2),
    "one side": (lambda x: relu(x[0] - 1) - (x[0] - 1) ** 2, [1], -2),
    "one orthant": (lambda x: x @ x - 3 * relu(x[0]) * relu(x[1]), [0, 0], -1),
}

OTHERS = {
    "bowl": (lambda x: x @ x, [1e-8, 0]),
    "flat direction": (lambda x: abs(x[0]) + 0 * x[1], [0, 1]),
    "valley": (lambda x: (x[0] * x[1] - 1) ** 2, [3, 1 / 3]),
    "above a valley": (lambda x: (x[0] * x[1] - 1) ** 2, [1, 1 + 1e-7]),
    "below a valley": (lambda x: (x[0] * x[1] - 1) ** 2, [1, 1 - 1e-7]),
    "inside a ring": (lambda x: (x @ x - 1) ** 2, [1 - 1e-7, 0]),
    "crossing valleys": (lambda x: (x[0] * x[1]) ** 2, [1e-3, 1e-3]),
    "sharp ring": (circle, [0.6, 0.8]),
    "bottom of a circle": (lambda x: 3 * circle(x) + x[0] - x @ x, [-1, 0]),
    "sharp": (lambda x: abs(x[0]) - x[0] ** 2, [0]),
    "barely sharp": (lambda x: 1 + 1e-9 * abs(x[0]) - x[0] ** 2 + x[1] ** 2, [0, 1e-8]),
    "near barrier": (lambda x: x[0] ** 2 - 3 * relu(abs(x[0]) - 1e-9) ** 2, [0]),
    "far barrier": (lambda x: x[0] ** 2 - 100 * x[0] ** 4, [0]),
    "first order": (lambda x: x[0] ** 2 + 1e-7 * x[1], [0, 0]),
    "concave kink": (lambda x: x[0] ** 2 - abs(x[1]), [0, 0]),
    "third order": (lambda x: relu(x[0]) * x[1] * x[2], [0, 0, 0]),
    "wrong orthant": (lambda x: x @ x + 3 * relu(x[0]) * relu(x[1]), [0, 0]),
    "undefined": (lambda x: np.sqrt(x[0]) - x[1] ** 2, [0, 0]),
}


@pytest.fixture(params=["dense", "Lanczos"])
def either_method(request, monkeypatch):
    if request.param == "Lanczos":
        monkeypatch.setattr(saddles, "_DENSE", 0)


@pytest.mark.parametrize("name", SADDLES)
def test_a_saddle_is_found_with_its_curvature(name, either_method):
    f, point, expected = SADDLES[name]
    found = descent(f, point)
    assert found.curvature == pytest.approx(expected, rel=0.05)
    function = trace(f, found.point)
    fall = function(np.array(point, float)) - function(found.point)
    assert 0 < found.drop <= fall + 1e-14


@pytest.mark.parametrize("name", OTHERS)
def test_no_other_point_is_called_a_saddle(name, either_method):
    assert descent(*OTHERS[name]) is None


def test_the_drop_holds_against_the_whole_box():
    def f(x):
        return x[0] ** 2 - x[1] ** 2 + x[1] ** 4

    found = descent(f, [0, 0], spread=0.01)
    lowest = f([0, Fraction(0.01)])
    assert 0 < Fraction(found.drop) <= lowest - f([*map(Fraction, found.point)])
    assert descent(f, [0, 0], spread=0.8) is None  # the box holds the minima


def test_nothing_is_found_after_the_deadline():
    f, point, _ = SADDLES["smooth"]
    deadline, point = Deadline(), np.array(point, float)
    deadline.expire()
    assert second_order_descent(trace(f, point), point, None, 0.0, deadline) is None


def located(function, start):
    outcome = Search(function, start, UNCONSTRAINED, 1e-7, 10.0, NEVER).run()
    witness = outcome.witness
    assert witness.verdict == "near-stationary" and not outcome.shortfall
    return witness.point.astype(float), witness.slopes, witness.radius + 1e-15


def test_a_lasso_fit_is_no_saddle():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(8, 12)), random.normal(size=8)
    function = trace(lambda x: ((a @ x - b) ** 2).sum() + abs(x).sum(), np.zeros(12))
    assert second_order_descent(function, *located(function, np.zeros(12))) is None


def network(inputs, targets, hidden, decay):
    """Without biases. The loss, and how many weights it has."""
    widths = [inputs.shape[1], *hidden, targets.shape[1]]
    ends = np.cumsum([0, *np.multiply(widths[1:], widths[:-1])])

    def loss(x):
        h = inputs
        for k, width in enumerate(widths[1:]):
            h = (relu(h) if k else h) @ x[ends[k] : ends[k + 1]].reshape(width, -1).T
        return ((h - targets) ** 2).sum() / len(inputs) + decay / 2 * (x**2).sum()

    return trace(loss, np.zeros(ends[-1])), ends[-1]


ANGLES = np.linspace(0, 2 * np.pi, 20_000)
INPUTS = np.random.default_rng(1).normal(size=(30, 2))
TARGETS = abs(INPUTS[:, :1]) - positive(INPUTS[:, 1:])


def reviving_decay(errors):
    """The weight decay below which a dead neuron revives, by trying all directions."""
    activations = positive(INPUTS @ [np.cos(ANGLES), np.sin(ANGLES)])
    return np.linalg.norm(2 * errors.T @ activations / len(INPUTS), axis=0).max()


@pytest.mark.parametrize("noise", [0, 1e-10])
@pytest.mark.parametrize("share", [0, 0.5, 0.97, 1.03])
def test_a_dead_neuron_revives_just_below_the_critical_decay(share, noise):
    critical = reviving_decay(TARGETS)
    function, size = network(INPUTS, TARGETS, [3], share * critical)
    point = noise * np.random.default_rng(2).normal(size=size)
    found = second_order_descent(function, point, None, 1e-14)
    assert (found is not None) == (share < 1)
    if found:
        assert found.curvature >= 1.01 * (share - 1) * critical


@pytest.mark.parametrize("decay", [0, 0.01])
def test_three_layers_of_zeros_have_no_second_order_descent(decay):
    function, size = network(INPUTS, TARGETS, [3, 3], decay)
    assert second_order_descent(function, np.zeros(size), None, 1e-14) is None


@pytest.mark.parametrize("is_given", [True, False])
def test_a_minimum_becomes_a_saddle_in_a_wider_network(is_given):
    narrow, _ = network(INPUTS, TARGETS, [1], 0.01)
    point, slopes, spread = located(narrow, np.array([-1.0, -0.5, 1.0]))
    assert second_order_descent(narrow, point, slopes if is_given else None, spread) is None
    errors = positive(INPUTS @ point[:2, None]) * point[2] - TARGETS
    assert reviving_decay(errors) > 0.02
    wide, _ = network(INPUTS, TARGETS, [2], 0.01)
    point, slopes, spread = located(wide, np.array([*point[:2], 0, 0, point[2], 0]))
    assert not point[[2, 3, 5]].any()
    found = second_order_descent(wide, point, slopes if is_given else None, spread)
    assert wide(found.point) < wide(point) - 1e-3


def test_parallel_neurons_split(either_method):
    inputs = abs(INPUTS) + 1
    targets = inputs * [1, 0.5]  # of rank two, which one neuron cannot give
    narrow, _ = network(inputs, targets, [1], 0.01)
    point, slopes, spread = located(narrow, np.full(4, 0.5))
    assert second_order_descent(narrow, point, slopes, spread) is None
    wide, _ = network(inputs, targets, [2], 0.01)
    halves = np.concatenate([np.tile(point[:2], 2), np.repeat(point[2:], 2)]) / np.sqrt(2)
    found = second_order_descent(wide, halves, None, 1e-14)
    assert abs(np.linalg.det(found.point[:4].reshape(2, 2))) > 0.01


def test_neurons_still_revive_where_the_held_kinks_are_too_many(monkeypatch):
    def refuse(_, lean=False):
        raise TooLarge

    def found(f):
        function = trace(f, np.zeros(3))
        slopes = {place: np.zeros(kink.shape) for kink, place in function.kinks.items()}
        return second_order_descent(function, np.zeros(3), slopes, 1e-14)

    monkeypatch.setattr(saddles, "active_set", refuse)
    assert found(lambda x: x @ x - 3 * relu(x[0]) * x[1]).curvature == pytest.approx(-1, rel=0.05)
    assert found(lambda x: x @ x - 3 * relu(x[0]) * x[1] + 1e-9 * abs(x).sum()) is None


@pytest.mark.parametrize("bend", [-1.0, 1.0])
def test_held_kinks_are_followed_as_outer_products_where_their_rows_do_not_fit(monkeypatch, bend):
    def lean_only(state, lean=False):
        if not lean:
            raise TooLarge
        held = active_set(state, lean=True)
        assert held.rows.outers
        return held

    monkeypatch.setattr(saddles, "active_set", lean_only)
    monkeypatch.setattr(jacobians, "_FACTORED_WEIGHTS", 10)
    monkeypatch.setattr(saddles, "_DENSE", 0)
    inputs, point = np.random.default_rng(0).normal(size=(2, 4)), np.zeros(12)
    function = trace(lambda x: abs(inputs @ x.reshape(4, 3)).sum() + bend * (x @ x) / 2, point)
    slopes = {place: np.zeros(kink.shape) for kink, place in function.kinks.items()}
    found = second_order_descent(function, point, slopes, 1e-14)
    assert (found is not None) == (bend < 0)
    if found:
        assert found.curvature == pytest.approx(bend, rel=0.05)
        assert inputs @ found.point.reshape(4, 3) == pytest.approx(0, abs=1e-9)
