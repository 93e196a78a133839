"""Smooth pieces, constraints and `sharp` in every job that takes a problem."""

import itertools
import random
from fractions import Fraction

import highspy
import numpy as np
import pytest
import z3
from scipy.optimize import linprog

import sat2stat
from sat2stat import InputError, minimum, relu, variables
from sat2stat.bench.builtin import run_peer
from sat2stat.bench.results import read_results
from sat2stat.presentation.section import Sampler, plane_for
from sat2stat.suites.planted import planted_mpec

x, y = variables(2)


def asking(problem, notion):
    problem.provenance = {"notion": notion}
    return problem


def corner():
    return ((x - 1) ** 2 + y**2).at(constraints=[minimum(x, y) == 0])


def cusp():
    return x.at(constraints=[x**2 <= 0])


def random_mpec(seed):
    generator = random.Random(seed)
    v = variables(3)
    f, g, h, row = (np.array([generator.randint(-2, 3) for _ in range(3)]) @ v for _ in range(4))
    constraints = [minimum(g, h) == 0, row <= 0, v[2] >= 0, v[0] <= 1]
    problem = (f + abs(v[0]) * (2 + v[1]) + relu(-v[1])).at(constraints=constraints)
    return asking(problem, "sharp" if seed % 2 else "frechet")


def least_slope(cost, rows, zeros=None):
    right = None if zeros is None else np.zeros(len(zeros))
    return linprog(cost, rows, np.zeros(len(rows)), zeros, right, bounds=(-1, 1)).fun


@pytest.mark.parametrize(("pairs", "width"), [(1, 8), (3, 8), (4, 2)])
@pytest.mark.parametrize("seed", range(4))
def test_the_family_agrees_with_its_branch_programs(pairs, width, seed):
    cost, A, G, H = planted_mpec(pairs, seed, width)
    rows = np.vstack([A, -G, -H])
    branches = itertools.product(*zip(G, H, strict=True))
    assert least_slope(cost, rows) < -0.01
    assert (min(least_slope(cost, rows, np.array(b)) for b in branches) < -1e-6) == seed % 2


def test_exports_and_peers_ask_the_problems_own_question():
    seen = set()
    for problem in map(random_mpec, range(24)):
        verdict, (notion, _) = sat2stat.test(problem).verdict, problem.question()
        seen.add((notion, verdict))
        solver = z3.Solver()
        solver.from_file(str(*sat2stat.export(problem, "query.smt2")))
        assert (solver.check() == z3.unsat) == (verdict == "stationary")
        for name in ("query.lp", "query.mps"):
            highs = highspy.Highs()
            highs.silent()
            highs.readModel(str(*sat2stat.export(problem, name)))
            highs.run()
            assert (highs.getObjectiveValue() > -1e-4) == (verdict == "stationary")
        for peer in ("highs", "yices-or"):
            assert run_peer(peer, problem, notion=notion) == verdict
    assert len(seen) == 4


@pytest.mark.parametrize("suffix", ["npz", "mat", "onnx"])
def test_arrays_and_networks_never_drop_constraints(suffix):
    with pytest.raises(InputError, match="cannot hold constraints"):
        sat2stat.export(corner(), f"out.{suffix}", force=True)
    with pytest.raises(InputError, match="sharp"):
        sat2stat.export(asking(abs(x).at(), "sharp"), f"out.{suffix}")
    with pytest.raises(InputError, match="constraints"):
        corner().matrices()


def test_a_linearisation_is_not_taken_for_the_problem():
    trap = asking((abs(y - x**2) - abs(y) + y).at(), "clarke")
    for problem, reason in ((cusp(), "curved"), (trap, "may be larger")):
        with pytest.raises(InputError, match=reason):
            sat2stat.export(problem, "out.smt2")
        with pytest.warns(UserWarning, match="linearisation"):
            sat2stat.export(problem, "out.smt2", force=True)
        assert run_peer("z3", problem, notion=problem.question()[0]) == "unknown"


def test_bench_judges_directions_by_the_constraints():
    def wedge(size, seed):
        return (-x - y).at(constraints=[x == 3 * y])

    testers = {
        "infeasible": lambda problem: [1, 1],
        "rounded": lambda problem: [1.0, 0.33333333],
        "heuristic": "gradient-norm",
    }
    sat2stat.generate(wedge, "suite", sizes=2, seeds=1)
    sat2stat.run_campaign("suite", testers, "runs.jsonl", timeout=30, jobs=1)
    runs = {run.tester: (run.outcome, run.proved) for run in read_results("runs.jsonl")[1]}
    assert runs["infeasible"] == ("wrong", False)
    assert runs["rounded"] == ("correct", True)
    assert runs["heuristic"] == ("unknown", False)


def test_generate_asks_for_sharp_minima():
    def valley(size, seed):
        return (x + seed * abs(y) + y**2).at(constraints=[x >= 0])

    entries = sat2stat.generate(valley, "suite", sizes=2, notion=["frechet", "sharp"])
    answers = {(e.seed, e.notion): e.answer for e in entries if e.known_by == "certificate"}
    assert answers.pop((0, "sharp")) == "not-stationary"
    assert list(answers.values()) == ["stationary"] * 3


@pytest.mark.parametrize("notion", ["frechet", "sharp"])
def test_a_reduction_to_an_mpec_has_only_feasible_witnesses(notion):
    def build(formula):
        v = variables(2 * formula.variables + 1)
        t, true, false = v[0], v[1::2], v[2::2]
        rows = [t <= sum(v[2 * abs(k) - (k > 0)] for k in clause) for clause in formula.clauses]
        f = (true + false).sum() - 100 * t
        return f.at(constraints=[*rows, minimum(true, false) == 0])

    mine = sat2stat.Reduction(build, notion=notion, decode=lambda _, d: [s > 0 for s in d[1::2]])
    for formula in ([[1, 2], [-1]], [[1, 2], [-1], [-2]]):
        (row,) = sat2stat.validate(formula, mine)
        assert (row.agree, row.certificate) == (True, "valid")
    instance = sat2stat.reduce([[1]], mine)
    assert instance.decode([1, 1, 0]) == (1,)
    with pytest.raises(InputError, match="feasible"):
        instance.decode([1, 1, 1])


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        (x * relu(y), "x0*relu(x1)"),
        (x / (y * (x + 2)), "x0/(x1*(x0 + 2))"),
        ((x * y) ** 2 - (x**2) ** 3, "(x0*x1)^2 - (x0^2)^3"),
        (np.exp(x - 1) * y ** Fraction(3, 2), "exp(x0 - 1)*x1^(3/2)"),
    ],
)
def test_show_writes_the_function_itself(f, formula):
    assert sat2stat.show(f.at([1, 1])).startswith(f"F(x0, x1) = {formula}\n")


def test_show_and_explain_state_the_constraints():
    problem = (x * y + x + y).at(constraints=[minimum(x, y) == 0, x <= 2, y >= -1])
    texts = [sat2stat.show(problem)]
    for notion in ("frechet", "sharp"):
        proof = sat2stat.test(problem, notion=notion, certificate=True).certificate
        texts.append(sat2stat.explain(problem, proof))
    for text in texts:
        assert all(row in text for row in ("min(x0, x1) = 0", "x0 <= 2", "x1 >= -1"))
        assert "subgradient" not in text
    assert "The point is B-stationary." in texts[1]
    assert "need not be a local minimum" in texts[1]
    assert "strict local minimum" in texts[2]
    proof = sat2stat.test(corner(), certificate=True).certificate
    assert "not B-stationary" in sat2stat.explain(corner(), proof, latex=True)


def test_a_picture_has_the_functions_values_and_its_feasible_set():
    problem = (x * relu(y) + np.log(x)).at([1, 0], constraints=[y >= (x - 1) ** 2])
    plane = plane_for(problem.local_model(), None)
    samples = Sampler(problem).sample(plane, None)
    s, t = np.meshgrid(samples.ticks, samples.ticks)
    assert np.allclose(samples.changes, (1 + s) * np.maximum(t, 0) + np.log(1 + s))
    assert not samples.infeasible[t >= s**2].any()
    assert samples.infeasible[t < -samples.ticks[-1] / 4].all()
