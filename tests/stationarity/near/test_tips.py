"""Minimisers on seams, at the tips of norms and cones, and under redundant equations."""

import numpy as np
import pytest
from numpy.linalg import norm
from scipy.optimize import LinearConstraint

import sat2stat

C = np.array([1.0, -2.0, 0.5, 3.0])
TILT = np.array([0.1, -0.2, 0.05, 0.15])
ROOT = np.random.default_rng(0).normal(size=(4, 4))
Q = ROOT @ ROOT.T + np.eye(4)
SEAMS = np.array([-1.0, 0.0, 1.0, 5.0, -5.0])[:, None]


def huber(r, k=1.0):
    return np.where(np.abs(r) <= k, 0.5 * r * r, k * np.abs(r) - 0.5 * k**2).sum()


def hinge(z):
    return np.where(z >= 1, 0, np.where(z <= 0, 0.5 - z, 0.5 * (1 - z) ** 2)).sum()


def cone(u, t, weight, p=2):
    return t + weight * np.maximum(norm(u, p) - t, 0)


LEAST_AT_ZERO = {
    "huber": lambda d: huber(d - SEAMS),
    "huber with a rounded constant": lambda d: huber(d - 1.345 * SEAMS, 1.345),
    "huber held on its seam": lambda d: huber(d - 1) + 2 * abs(d).sum(),
    "nested seams": lambda d: hinge(d) + hinge(-d),
    "seam with a kink": lambda d: np.where(d > 0, d**2 + d, np.exp(-d) - 1).sum(),
    "seam of a norm": lambda d: (
        np.where(norm(d + 1) < 2, norm(d + 1) ** 2 / 4, norm(d + 1) - 1) + norm(d - 1)
    ),
    "3-norm": lambda d: norm(d, 3) + TILT @ d,
    "1.2-norm": lambda d: norm(d, 1.2) + TILT @ d,
    "20-norm": lambda d: norm(d, 20) + TILT @ d,
    "norm by hand": lambda d: (abs(d) ** 2.5).sum() ** (1 / 2.5) + TILT @ d,
    "mean of fourth powers": lambda d: np.mean(d**4) ** 0.25 + TILT @ d,
    "norms of rows": lambda d: norm(d.reshape(2, 2), 3, axis=1).sum() + TILT @ d,
    "a tip among smooth norms": lambda d: norm(d + SEAMS, 3, axis=1).sum() + TILT @ d,
    "power": lambda d: (abs(d) ** 1.05).sum(),
    "tilted power": lambda d: (abs(d) ** 1.01).sum() + TILT @ d,
    "bridge": lambda d: (abs(d) ** 1.1).sum() + ((ROOT @ d - TILT / 4) ** 2).sum() / 2,
    "power of a norm": lambda d: norm(d) ** 1.05 + TILT @ d,
    "quadratic form": lambda d: np.sqrt(d @ Q @ d) + TILT @ d,
    "scaled form": lambda d: (252 * np.sum(d * (Q @ d)) / 7) ** 0.5 + TILT @ d,
    "semidefinite form": lambda d: np.sqrt(d[0] ** 2 + 2 * d[0] * d[1] + d[1] ** 2) + d @ d,
    "cone": lambda d: cone(d[:3], d[3], 1e4) + TILT[:3] @ d[:3],
    "heavy cone": lambda d: cone(d[:3], d[3], 1e7) + TILT[:3] @ d[:3],
    "light cone": lambda d: cone(d[:3], d[3], 30) + TILT[:3] @ d[:3],
    "cone of a 3-norm": lambda d: cone(d[:3], d[3], 1e3, 3) + TILT[:3] @ d[:3],
    "two cones": lambda d: cone(d[:2], d[3], 1e4) + cone(d[1:3], d[3], 1e5) + TILT @ d,
}


@pytest.mark.parametrize("name", LEAST_AT_ZERO)
def test_a_minimiser_is_proved_and_a_poor_answer_is_not(name):
    def f(x):
        return LEAST_AT_ZERO[name](x - C)

    for x, verdict in (C + 1e-8 * TILT, "near-stationary"), (C + 3 * TILT, "improvable"):
        result = sat2stat.certify(f, x)
        assert result.verdict == verdict, (result.reason, result.epsilon, result.asked_eps)
        sat2stat.save_certificate(result.witness, f"{verdict}.npz")
        assert sat2stat.check_certificate(f, f"{verdict}.npz", x=x)


@pytest.mark.parametrize("name", ["3-norm", "quadratic form", "cone", "power", "huber"])
def test_an_answer_exactly_at_the_tip(name):
    assert sat2stat.certify(lambda x: LEAST_AT_ZERO[name](x - C), C)


def transport(totals):
    sums = np.vstack([np.kron(np.eye(2), np.ones(3)), np.kron(np.ones(2), np.eye(3))])
    return {"bounds": (0, None), "constraints": LinearConstraint(sums, totals, totals)}


def cost(x):
    return np.array([1.0, 2.0, 3.0, 2.0, 1.0, 4.0]) @ x


@pytest.mark.parametrize(
    ("x", "verdict"),
    [
        ([0.1, 0.0, 0.3, 0.0, 0.2, 0.4], "near-stationary"),
        ([0.04, 0.08, 0.28, 0.06, 0.12, 0.42], "improvable"),
    ],
)
def test_a_redundant_equation_is_left_out_and_named(x, verdict):
    region = transport([0.4, 0.6, 0.1, 0.2, 0.7])
    result = sat2stat.certify(cost, x, **region)
    assert result.verdict == verdict
    outcome = sat2stat.check_certificate(cost, result.witness, x=x, **region)
    assert outcome
    assert "rounding: constraint 10" in outcome.reason
    assert "rounding: constraint 10" in result.notes[0]


@pytest.mark.parametrize("miss", [1e-9, 1e-13, 1e-14])
def test_equations_that_contradict_each_other_give_no_verdict(miss):
    region = transport([0.4, 0.6, 0.1, 0.2, 0.7 + miss])
    result = sat2stat.certify(cost, [0.1, 0.0, 0.3, 0.0, 0.2, 0.4], **region)
    assert result.verdict == "unknown"
    assert "constraints 6, 7, 8, 9, 10 contradict each other" in result.reason


@pytest.mark.parametrize("seed", range(10))
def test_normalised_marginals_differ_only_by_rounding(seed):
    p, q = (w / w.sum() for w in np.split(np.random.default_rng(seed).random(5), [2]))
    result = sat2stat.certify(cost, np.outer(p, q).ravel(), **transport([*p, *q]))
    assert result.verdict == "improvable"


def test_a_witness_for_a_tip_checks_where_tracing_shortens_the_graph():
    rows = np.random.default_rng(0).normal(size=(40, 4))

    def f(x):
        return norm(rows.dot(x - C), 3) + sum((row @ (x - C)) ** 2 for row in rows)

    result = sat2stat.certify(f, C + 1e-9)
    assert result
    assert sat2stat.check_certificate(f, result.witness)
