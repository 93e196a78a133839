"""Exports, peers and arrays keep a problem's own notion and tolerance."""

import json
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import sat2stat
from reductions.catalogue import REDUCTIONS
from sat2stat.bench.builtin import find_program, run_peer
from sat2stat.bench.results import read_results
from tests.support import DATA, random_abs_linear, run

REFERENCE = json.loads((DATA / "reference" / "abs_linear.json").read_text())
FORMULAS = {"yes.cnf": [[1, 2], [-1]], "no.cnf": [[1], [-1]]}


def asking(notion, eps, *fields):
    problem = sat2stat.AbsLinear(*fields)
    problem.provenance = {"notion": notion, "eps": str(eps)}
    return problem


def z3_on(problem, *options):
    query = sat2stat.export(problem, "p.smt2")[0].read_text()
    assert "; sat means that it is not stationary" in query
    command = [find_program("z3"), "-in", "-T:20", *options]
    query += "(get-model)"
    return subprocess.run(command, input=query, text=True, capture_output=True, check=False)


def test_clarke_peer_agrees_with_the_reference():
    for case in REFERENCE[:60]:
        problem = sat2stat.AbsLinear(*(case[key] for key in ("a", "b", "Z", "L", "c", "point")))
        expected = "not-stationary" if Fraction(case["clarke_sq"]) else "stationary"
        assert run_peer("yices-or", problem, 20, notion="clarke") == expected, case["name"]


@pytest.mark.parametrize("peer", ["yices", "yices-unit", "z3", "z3-or"])
def test_clarke_peers_agree_with_enumerate(peer):
    for seed in range(8):
        problem = sat2stat.AbsLinear(**random_abs_linear(seed, switches=4))
        expected = sat2stat.test(problem, notion="clarke", engine="enumerate").verdict
        assert run_peer(peer, problem, 20, notion="clarke") == expected, seed


def test_a_piece_without_interior_has_no_gradient():
    x = sat2stat.variables(1)[0]
    identity = (sat2stat.maximum(x, 0 * x) - sat2stat.maximum(-x, 0 * x)).at()
    assert run_peer("yices", identity, 20, notion="clarke") == "not-stationary"
    assert run_peer("highs", identity, 20, notion="clarke") == "unknown"


@pytest.mark.parametrize(
    ("notion", "eps", "a", "b", "expected"),
    [
        ("clarke", 0, 0, -1, "unsat"),
        ("limiting", 0, 0, -1, "sat"),
        ("limiting", 0, 1, -1, "unsat"),
        ("frechet", 5, 0, -1, "sat"),  # the set is empty, though no slope is below -5
        ("frechet", 1, -2, 1, "unsat"),
        ("frechet", "99/100", -2, 1, "sat"),
        ("clarke", 1, -2, -1, "unsat"),
        ("clarke", "99/100", -2, -1, "sat"),
    ],
)
def test_a_query_asks_the_recorded_question(notion, eps, a, b, expected):
    options = ["tactic.default_tactic=(then qe2 smt)"] if notion == "clarke" and eps else []
    assert z3_on(asking(notion, eps, [a], [b], [[1]]), *options).stdout.split()[0] == expected


def test_only_arrays_hold_the_limiting_question_with_a_tolerance():
    problem = asking("limiting", "1/3", [0], [-1], [[1]])
    for suffix in ("smt2", "lp", "mps", "onnx"):
        with pytest.raises(sat2stat.InputError, match="records the limiting question"):
            sat2stat.export(problem, f"p.{suffix}")
    with np.load(sat2stat.export(problem, "p.npz")[0]) as arrays:
        assert (arrays["notion"], arrays["eps"]) == ("limiting", "1/3")
    assert scipy.io.loadmat(sat2stat.export(problem, "p.mat")[0])["eps"] == ["1/3"]


@pytest.mark.parametrize(
    ("to", "name", "code", "words"),
    [
        ("gap", "yes.cnf", 0, "v -1 2 0"),
        ("gap", "no.cnf", 2, "no model"),
        ("clarke", "yes.cnf", 2, "the formula is satisfiable"),
        ("clarke", "no.cnf", 2, "the formula is unsatisfiable"),
    ],
)
def test_decode_reads_the_answer(to, name, code, words):
    sat2stat.write_dimacs(sat2stat.Cnf(FORMULAS[name]), name)
    Path("answer").write_text(z3_on(sat2stat.reduce(name, to).problem).stdout)
    done = run("decode", name, "answer", "--to", to)
    assert done.returncode == code
    assert words in " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("to", ["gap", "clarke"])
def test_bench_asks_peers_and_programs(to):
    for name, clauses in FORMULAS.items():
        sat2stat.write_dimacs(sat2stat.Cnf(clauses), name)
    sat2stat.generate(list(FORMULAS), "suite", to=to)
    command = json.dumps([find_program("z3"), "-model"])
    Path("t.toml").write_text(f'[testers.mine]\ncommand = {command}\nformat = "smt2"')
    sat2stat.run_campaign("suite", "yices-or,t.toml", "r.jsonl", jobs=1)
    assert [result.outcome for result in read_results("r.jsonl")[1]] == ["correct"] * 4


@pytest.mark.parametrize("sparse", [None, True])
def test_matrices_give_the_slopes_of_every_kind(sparse):
    problems = [sat2stat.reduce([[1, 2, -3], [-1, 3]], to).problem for to in REDUCTIONS]
    problems += [sat2stat.AbsLinear([1], [2], [[1]], point=[-1])]
    for problem in problems:
        a, b, Z, L = problem.matrices(sparse=sparse)
        assert scipy.sparse.issparse(Z) == scipy.sparse.issparse(L) == bool(sparse)
        for d in np.random.default_rng(0).integers(-3, 4, (5, problem.dimension)):
            z = np.zeros(len(b))
            for _ in b:
                z = Z @ d + L @ abs(z)
            assert a @ d + b @ abs(z) == pytest.approx(float(problem.slope(d)))


def test_large_matrices_are_sparse_and_no_entry_is_lost():
    problem = sat2stat.AbsLinear([0] * 800, [1] * 800, scipy.sparse.eye_array(800))
    assert problem.matrices().Z.nnz == 800
    for entry in (10**400, Fraction(1, 10**400)):
        with pytest.raises(sat2stat.InputError, match="for a double"):
            sat2stat.AbsLinear([entry], [1], [[1]]).matrices()
