"""One contract for every engine."""

import random
from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from reductions.sources.formulas import random_ksat
from solvers.engines import ENGINES, farkas
from tests.support import (
    abs_linear_value,
    certified,
    random_abs_linear,
    reference_cases,
    reference_problem,
    z3_finds_descent,
)

EXACT = ["search", "enumerate"]


@pytest.mark.parametrize("engine", EXACT)
def test_reference_zero_test(engine):
    for case in reference_cases("abs_linear"):
        result = certified(reference_problem(case), engine=engine)
        assert result.verdict == ("stationary" if case["frechet_sq"] == 0 else "not-stationary")


def test_milp_is_never_wrong_on_the_reference_and_labels_its_claims():
    verdicts = []
    for case in reference_cases("abs_linear"):
        result = sat2stat.test(reference_problem(case), engine="milp", certificate=True)
        assert result.verdict != ("not-stationary" if case["frechet_sq"] == 0 else "stationary")
        if result.verdict == "stationary":
            assert (result.to_json()["certified"], result.certificate) == (False, None)
        verdicts.append(result.verdict)
    assert verdicts.count("unknown") < 15


@pytest.mark.parametrize("engine", ENGINES)
def test_random_nested_functions_agree_with_z3(engine):
    answers = []
    for seed in range(150):
        fields = random_abs_linear(seed)
        problem = sat2stat.AbsLinear(**fields)
        result = (sat2stat.test if engine == "milp" else certified)(problem, engine=engine)
        answers.append(z3_finds_descent(fields))
        assert result.verdict == ("not-stationary" if answers[-1] else "stationary"), seed
        assert not answers[-1] or abs_linear_value(fields, result.direction) < 0
    assert 30 < sum(answers) < 120


@pytest.mark.parametrize("engine", EXACT)
def test_exact_without_any_help_from_floating_point(engine, monkeypatch):
    noise = np.random.default_rng(0)
    monkeypatch.setattr(farkas.ConeProgram, "solve", lambda _, on, __: noise.random(len(on)) - 0.5)
    for seed in range(60):
        fields = random_abs_linear(seed, switches=5)
        result = certified(sat2stat.AbsLinear(**fields), engine=engine)
        assert (result.verdict == "not-stationary") == z3_finds_descent(fields)


@pytest.mark.parametrize("engine", EXACT)
def test_scales_beyond_doubles(engine):
    for seed in range(40):
        fields, rng = random_abs_linear(seed), random.Random(seed)
        expected = z3_finds_descent(fields)
        scales = [Fraction(10) ** rng.choice([-400, -20, 0, 20, 400]) for _ in fields["a"]]
        rows = [
            [v * s for v, s in zip(r, scales, strict=True)] for r in [fields["a"], *fields["Z"]]
        ]
        problem = sat2stat.AbsLinear(rows[0], fields["b"], rows[1:], fields["L"])
        assert (certified(problem, engine=engine).verdict == "not-stationary") == expected


def test_maxima_over_dependent_hyperplanes():
    verdicts = []
    for seed in range(80):
        rng = random.Random(seed)
        rows = [[rng.randint(-2, 2) for _ in range(3)] for _ in range(10)]
        groups = [rng.sample(range(10), rng.randint(1, 2)) for _ in range(9)]
        # Both are negative exactly where each group has a row that is positive.
        problems = sat2stat.Plt(rows, groups), sat2stat.MaxMin(-np.array(rows), groups)
        (verdict,) = {certified(p, engine=e).verdict for p in problems for e in EXACT}
        verdicts.append(verdict)
    assert 5 < verdicts.count("stationary") < 75


def test_signature_answers_problem_36():
    from scipy.optimize import linprog

    problem = sat2stat.reduce(sat2stat.Cnf([[1, 2], [-1, 2], [-2, 3]]), "anft").problem
    signs = sat2stat.test(problem, engine="enumerate").details["signature"]
    a, b, z, lower = (
        np.array([[float(Fraction(v)) for v in row] for row in np.atleast_2d(problem.fields()[k])])
        for k in "abZL"
    )
    through = np.linalg.solve(np.diag(signs) - lower, z)
    infeasible = 2
    assert linprog(b[0] * 0, A_eq=through.T, b_eq=(a + b @ through)[0]).status == infeasible


def test_deep_graphs_need_no_recursion():
    size = 3000
    chain = {"shape": [size, size], "entries": [[i + 1, i, 1] for i in range(size - 1)]}
    first = {"shape": [size, 1], "entries": [[0, 0, 1]]}
    problem = sat2stat.AbsLinear([0], [0] * (size - 1) + [1], first, chain)
    assert certified(problem).verdict == "stationary"


@pytest.mark.parametrize("engine", ENGINES)
def test_time_limit(engine):
    problem = sat2stat.reduce(random_ksat(500, 0, ratio=4.4)).problem
    result = sat2stat.test(problem, engine=engine, timeout=0.5, certificate=True)
    assert (result.verdict, result.certificate) == ("unknown", None)


def test_time_limit_interrupts_minisat():
    problem = sat2stat.reduce(random_ksat(450, 0, ratio=4.4)).problem
    assert sat2stat.test(problem, timeout=1).verdict == "unknown"
