"""The paper's tests for two-layer networks."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sat2stat
from sat2stat import paper
from sat2stat.suites.planted import planted_network
from stationarity.exact.distances import clarke, limiting
from tests.support import certified, exact, json_lines, reference_cases, run

NOTIONS = ["frechet", "clarke", "limiting"]
CASES = reference_cases("two_layer")


def problem_of(case):
    return sat2stat.TwoLayer(case["X"], case["y"], case["u"], case["W"])


@pytest.mark.parametrize("notion", NOTIONS)
def test_reference(notion):
    for case in CASES:
        problem, expected = problem_of(case), exact(case[f"{notion}_sq"])
        result = certified(problem, notion=notion, distance=True)
        assert result.distance_sq == expected, case["name"]
        assert all(result.details[key] == case[key] for key in ("sq", "liad", "sq_as_printed"))
        assert (sat2stat.test(problem, notion=notion).verdict == "stationary") == (expected == 0)
        assert paper.exact_test(problem, notion) == (expected if case["sq"] else None)


def test_regularity_report():
    for case in CASES:
        problem = problem_of(case)
        report = paper.regularity(problem)
        assert case["general_position"] in (None, report.general_position)
        assert bool(report.failures) != case["sq"]
        for failure in report.failures:
            kinks = paper.kink_sets(problem)[failure.neuron]
            assert any(failure.vector)
            for side in (kinks.convex, kinks.concave):
                rows = np.array([[Fraction(v) for v in case["X"][i]] for i in side], float)
                widened = np.vstack([rows, np.array(failure.vector, float)])
                assert np.linalg.matrix_rank(widened) == np.linalg.matrix_rank(rows)
    assert paper.regularity(planted_network(12, 0, kinks=2), budget=3).general_position is None


def test_example_20_has_sq_without_liad():
    rows = [[0, 2, 0, 1], [2, 0, 2, 1], [1, 1, 1, 1], [1, 0, -1, 1]]
    problem = sat2stat.TwoLayer(rows, [-1, -1, -1, 1], [1], [[0, 0, 0, 0]])
    report = paper.regularity(problem)
    assert (report.sq, report.liad, report.clarke_regular) == (True, False, False)
    assert [len(paper.gradient_sets(problem, notion)[0]) for notion in NOTIONS] == [0, 1, 2]
    assert [paper.exact_test(problem, notion) for notion in NOTIONS] == [math.inf, 0, 0]


def test_example_21_has_liad_without_general_position():
    rows = [[0, -2, 1], [0, -1, 1], [1, 0, 1], [0, 1, 1]]
    problem = sat2stat.TwoLayer(rows, [-1, -1, -1, 1], [1], [[1, 1, -1]])
    report = paper.regularity(problem)
    assert (report.liad, report.general_position) == (True, False)
    assert [(k.convex, k.concave) for k in paper.kink_sets(problem)] == [((2,), (3,))]


def test_general_position_does_not_give_sq_at_zero_weights():
    problem = sat2stat.TwoLayer([[-1, 1], [0, 1], [1, 1]], [-1, 1, -1], [1], [[0, 0]])
    sat2stat.save_problem(problem, "p.json")
    (row,) = json_lines(run("test", "p.json", "--json"))
    assert paper.regularity(problem).general_position
    assert (row["verdict"], row["sq"], row["liad"]) == ("stationary", False, False)
    assert "both spans of neuron 0" in run("test", "p.json").stdout


@pytest.mark.parametrize("seed", range(12))
def test_under_sq_nothing_is_searched(seed, monkeypatch):
    """40 kinks, 20 of them concave and dependent, are far beyond any enumeration."""
    for module, name in ((clarke, "slow_piece"), (clarke, "secant_model"), (limiting, "_Faces")):
        monkeypatch.setattr(module, name, None)
    rng = np.random.default_rng(seed)
    mixing = np.eye(8, dtype=int) + np.triu(rng.integers(-2, 3, (8, 8)), 1)
    convex, concave = rng.integers(-5, 6, (2, 20, 4)) @ np.stack([mixing[:4], mixing[4:]])
    is_vertex = seed % 2 == 0
    shares = (concave @ rng.normal(size=8) > 0) * 2 if is_vertex else np.ones(20, int)
    # Two samples that cancel in u's gradient give w's gradient its smooth part.
    smooth = shares @ concave - convex.sum(axis=0)
    X = [[*row, 0] for row in (*convex, *concave)] + [[*smooth, 1], [0] * 8 + [1]]
    problem = sat2stat.TwoLayer(X, [-2] * 20 + [2] * 20 + [0, 2], [1], [[0] * 8 + [1]])
    polynomial = "search:likq+unopposed"
    assert certified(problem, distance=True, engine=polynomial).distance_sq == math.inf
    assert certified(problem, notion="clarke", distance=True).distance_sq == 0
    assert (sat2stat.test(problem, notion="limiting").verdict == "stationary") == is_vertex


def test_localisation_matches_difference_quotients():
    rng, step = random.Random(0), Fraction(1, 10**30)
    for case in CASES[10:30]:
        problem = problem_of(case)
        direction = [rng.randint(-3, 3) for _ in problem.point]
        moved = [Fraction(str(x)) + step * d for x, d in zip(problem.point, direction, strict=True)]
        quotient = (problem.value(moved) - problem.value()) / step
        assert abs(quotient - problem.slope(direction)) < Fraction(1, 10**20)


@given(st.integers(3, 6), st.integers(0, 10**6), st.booleans(), st.booleans())
def test_planted_networks_are_what_they_claim(dimension, seed, sq, stationary):
    problem = planted_network(dimension, seed, kinks=2, sq=sq, stationary=stationary)
    result = sat2stat.test(problem)
    assert (result.verdict == "stationary", result.details["sq"]) == (stationary, sq)


def perturbed(problem, size, rng):
    step = np.array([rng.gauss(0, 1) for _ in problem.point])
    step *= size * rng.uniform(0.1, 0.999) / np.linalg.norm(step)
    point = [Fraction(str(x)) + Fraction(s) for x, s in zip(problem.point, step, strict=True)]
    count = len(problem.u)
    weights = np.array(point[count:], object).reshape(count, -1)
    return sat2stat.TwoLayer(problem.X, problem.y, point[:count], weights)


@pytest.mark.parametrize("notion", ["clarke", "frechet"])
@given(st.integers(2, 5), st.integers(0, 10**6), st.booleans(), st.sampled_from([1, 0.3, 0.01]))
def test_theorems_28_and_32(notion, dimension, seed, stationary, fraction):
    star = planted_network(dimension, seed, stationary=stationary)
    epsilon = math.sqrt(paper.exact_test(star, notion))
    # The Fréchet separation depends on delta through B, so take it at an upper bound of delta.
    delta = fraction * paper.constants(star, paper.constants(star, 0).separation, notion).separation
    tested = perturbed(star, delta / 2, random.Random(seed))
    rounded = paper.neural_rounding(tested, delta, notion)
    assert paper.kink_sets(rounded) == paper.kink_sets(star) or notion == "clarke"
    result = paper.robust_test(tested, delta, notion)
    assert (
        math.sqrt(result.distance_sq) <= epsilon + paper.constants(tested, delta).curvature * delta
    )
    assert_is_no_false_certificate(tested, result, notion)


def assert_is_no_false_certificate(tested, result, notion):
    moved = sum((a - b) ** 2 for a, b in zip(result.point.point, tested.point, strict=True))
    assert moved <= Fraction(result.delta) ** 2
    assert (
        sat2stat.test(result.point, notion=notion, distance=True).distance_sq == result.distance_sq
    )


@pytest.mark.parametrize("notion", ["clarke", "frechet"])
def test_line_search_finds_the_planted_kinks_and_never_lies(notion):
    star = planted_network(4, 1)
    tested = perturbed(star, 1e-12, random.Random(0))
    results = paper.line_search(tested, notion)
    assert results[0].delta > 1
    assert (results[-1].delta, results[-1].point) == (0, tested)
    assert min(result.distance_sq for result in results) < 1e-8 < 1 < results[-1].distance_sq
    for result in results:
        if result.point is not None:
            assert_is_no_false_certificate(tested, result, notion)


def test_infeasible_rounding_and_zero_residuals():
    squeezed = sat2stat.TwoLayer([[1], [100]], [0, 0], [1], [["1/100"]])
    assert paper.neural_rounding(squeezed, 0.001) is None
    assert paper.robust_test(squeezed, 0.001).distance_sq == math.inf
    perfect = sat2stat.TwoLayer([[1, 0], [0, 1]], [1, 0], [1], [[1, 0]])
    assert paper.neural_rounding(perfect, 0.01, "frechet").u == (0,)
    assert paper.robust_test(perfect, 0.01, "frechet").distance_sq == 0
