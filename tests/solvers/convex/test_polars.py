"""Polar operators, the gauge, matching losses and the reductions from graphs."""

import itertools
import math
from fractions import Fraction
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import z3
from scipy.optimize import minimize

import sat2stat
from sat2stat import convex


def symmetric(seed, size, psd):
    rows = np.random.default_rng(seed).integers(-4, 5, (size, size))
    return rows @ rows.T if psd else rows + rows.T


def best_from_many_starts(value, size, low):
    starts = np.random.default_rng(0).uniform(low, 1, (40, size))
    return max(
        -minimize(lambda x: -value(x), start, bounds=[(low, 1)] * size).fun for start in starts
    )


@pytest.mark.parametrize("psd", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_exact_polars_match_brute_force(seed, psd):
    Q = symmetric(seed, 4, psd)

    def two_rows(p):
        return p @ Q @ p + (1 - p) @ Q @ (1 - p)

    expected = {
        "relu": best_from_many_starts(lambda x: x @ Q @ x / (x @ x), 4, 1e-9),
        "hard-tanh": best_from_many_starts(lambda s: s @ Q @ s, 4, -1),
        "sparsemax": best_from_many_starts(two_rows, 4, 0),
    }
    for transfer, value in expected.items():
        found = convex.polar(Q, transfer, exact=True)
        assert (found.value, found.upper) == pytest.approx((value, value), abs=1e-5)
        assert np.vdot(found.point @ Q, found.point) == pytest.approx(found.value)
    if psd:
        labellings = (np.eye(3)[:, labels] for labels in itertools.product(range(3), repeat=4))
        most = max(np.vdot(phi @ Q, phi) for phi in labellings)
        assert convex.polar(Q, "sparsemax", width=3, exact=True).upper == most


@pytest.mark.parametrize("psd", [True, False])
@pytest.mark.parametrize(
    ("transfer", "width", "factor"),
    [
        ("relu", 1, 1 / 2),
        ("hard-tanh", 3, 2 / np.pi),
        ("sparsemax", 2, 2 / np.pi),
        ("sparsemax", 3, 1 / np.pi),
    ],
)
def test_approximate_polars_keep_their_promises(transfer, width, factor, psd):
    for seed in range(8):
        Q = symmetric(seed, 7, psd) * 10.0 ** (6 * (seed % 3 - 1))
        if (transfer, width) == ("sparsemax", 3):
            np.fill_diagonal(Q, np.abs(Q.diagonal()))
        truth, found = (convex.polar(Q, transfer, width=width, exact=e) for e in (True, False))
        assert found.value <= truth.upper + 1e-12 * np.abs(Q).sum()
        assert found.upper >= truth.value
        assert not psd or found.value >= factor * found.upper
        if transfer == "hard-tanh":
            assert np.abs(found.point).max() <= 1 + 1e-15
        else:
            assert found.point.min() >= 0
            assert (found.point ** (1 + (transfer == "relu"))).sum(axis=0) == pytest.approx(1)


@pytest.mark.parametrize("transfer", ["relu", "hard-tanh", "sparsemax"])
@pytest.mark.parametrize("exact", [True, False])
def test_degenerate_matrices(transfer, exact):
    assert convex.polar(np.zeros((3, 3)), transfer, exact=exact).upper == pytest.approx(0)
    value = {"relu": -1, "hard-tanh": 0, "sparsemax": -0.5}[transfer]
    assert convex.polar([[-1]], transfer, exact=exact).value == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_graph_reductions_match_other_solvers(seed):
    graph = nx.relabel_nodes(nx.gnp_random_graph(9, 0.1 + seed / 10, seed), lambda n: f"v{n}")
    optimiser = z3.Optimize()
    cut = optimiser.maximize(
        z3.Sum([z3.IntVal(0), *(z3.If(z3.Bool(a) != z3.Bool(b), 1, 0) for a, b in graph.edges)])
    )
    optimiser.check()
    _, stability = nx.max_weight_clique(nx.complement(graph), None)
    for instance, truth in (
        (convex.reduce_max_cut(graph), cut.value().as_long()),
        (convex.reduce_stable_set(graph), stability),
    ):
        found = convex.polar(instance.matrix, instance.transfer, exact=True)
        chosen = instance.decode(found.point)
        assert instance.optimum(found.value) == pytest.approx(truth)
        if instance.transfer == "relu":
            assert (len(chosen), graph.subgraph(chosen).number_of_edges()) == (truth, 0)
        else:
            assert nx.cut_size(graph, chosen) == truth
        assert instance.optimum(convex.polar(instance.matrix, instance.transfer).upper) >= truth


def test_edge_files():
    Path("g.col").write_bytes(b"\xef\xbb\xbfc a path\r\np edge 4 2\r\ne 1 2\r\n\r\ne\t2 3 2.5\r\n")
    instance = convex.reduce_max_cut("g.col")
    assert instance.optimum(convex.polar(instance.matrix, "hard-tanh").upper) == 3.5
    for text, message in {
        "p edge 2 3\ne 1 2": "declares 3",
        "p edge 2 1\ne 1 3": "line 2",
        "e 1 2": "line 1",
    }.items():
        Path("g.col").write_text(text)
        with pytest.raises(sat2stat.InputError, match=message):
            convex.read_graph("g.col")


@pytest.mark.parametrize(("activation", "slopes"), [("relu", (0, 1)), ("abs", (-1, 1))])
def test_lipschitz_constant(activation, slopes):
    rows = np.random.default_rng(0).normal(size=(7, 3))
    truth = max(np.linalg.norm(np.array(s) @ rows) for s in itertools.product(slopes, repeat=7))
    exact, near = (convex.lipschitz(rows, activation=activation, exact=e) for e in (True, False))
    assert (exact.value, exact.upper) == pytest.approx((truth, truth))
    assert 0.79 * near.upper <= near.value <= truth + 1e-12 <= near.upper + 1e-12
    levels = rows @ exact.point
    assert np.maximum(levels, slopes[0] * levels).sum() == pytest.approx(truth**2)


def test_gauge():
    cycle = nx.to_numpy_array(nx.cycle_graph(5), dtype=int)
    factor = np.random.default_rng(0).integers(1, 9, (12, 6))
    assert convex.gauge([[2, 1], [1, "1/2"]]) == Fraction(5, 2)
    assert convex.gauge([[1, -1], [-1, 1]]) == convex.gauge([[1, 2], [2, 1]]) == math.inf
    assert convex.gauge(cycle + 2 * np.eye(5)) == 10
    # PSD and nonnegative, but Horn's copositive matrix separates it from the cone.
    assert convex.gauge(cycle + 1.75 * np.eye(5)) == math.inf
    assert convex.gauge(factor.T @ factor) == (factor**2).sum()


def test_matching_losses_vanish_only_at_the_transfer():
    z = np.array([1.5, 0.75, -2.0])
    images = {"relu": [1.5, 0.75, 0], "hard-tanh": [1, 0.75, -1], "sparsemax": [0.875, 0.125, 0]}
    for transfer, image in (images | {"softmax": np.exp(z) / np.exp(z).sum()}).items():
        assert convex.matching_loss(image, z, transfer) == pytest.approx(0, abs=1e-12)
        assert 0.01 < convex.matching_loss([0.5, 0.25, 0.25], z, transfer) < math.inf
        assert convex.matching_loss([-3, 2, 2], z, transfer) == math.inf
