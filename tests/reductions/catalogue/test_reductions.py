import csv
import dataclasses
import hashlib
import json
import random
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sat2stat
from reductions.catalogue import CATALOGUE, REDUCTIONS
from reductions.sources.cnf import Cnf
from reductions.sources.formulas import random_ksat
from reductions.sources.layout import Layout
from reductions.sources.sat import awkward
from solvers.kernel import limits
from solvers.kernel.rational import Q
from stationarity.problems.problem_file import problem_text
from tests.support import formulas, models_of

SAME_FUNCTION = ["plt", "max-min", "nnt", "anft", "anft-chain"]


@pytest.mark.parametrize("name", REDUCTIONS)
@given(formulas(), st.booleans(), st.none() | st.integers(0, 9), st.booleans())
@settings(max_examples=40)
def test_contract(name, cnf, three_sat, scramble, dense):
    options = {"three_sat": three_sat, "scramble": scramble}
    instance = sat2stat.reduce(cnf, name, **options, dense=dense and scramble is not None)
    models = models_of(cnf)
    result = sat2stat.test(instance.problem, notion=instance.notion, eps=instance.eps)
    assert result.verdict != "unknown"
    assert (result.verdict == instance.satisfiable) == bool(models)
    for model in models[:3]:
        assert list(instance.decode(instance.encode(model))) == model
    (row,) = sat2stat.validate(cnf, name, **options)
    assert (row.agree, row.certificate, row.faults) == (True, "valid", ())
    assert list(row.assignment) in models if models else row.assignment is None


@pytest.mark.parametrize("name", [n for n in REDUCTIONS if n != "clarke"])
@given(formulas(3, 4), st.none() | st.integers(0, 9))
@settings(max_examples=25)
def test_any_descent_direction_decodes_and_nothing_else_does(name, cnf, scramble):
    instance = sat2stat.reduce(cnf, name, scramble=scramble)
    rng, models = random.Random(0), models_of(cnf)
    for _ in range(15):
        direction = [rng.randint(-2, 2) for _ in range(instance.problem.dimension)]
        if instance.problem.slope(direction) < 0:
            assert list(instance.decode(direction)) in models
        else:
            with pytest.raises(sat2stat.InputError, match="not a descent direction"):
                instance.decode(direction)


@pytest.mark.parametrize("name", SAME_FUNCTION)
def test_function_is_the_papers(name):
    cnf, rng = random_ksat(6, 0, ratio=2), random.Random(1)
    problem = sat2stat.reduce(cnf, name).problem
    for _ in range(20):
        d = [Fraction(rng.randint(-9, 9), 4) for _ in range(6)]
        terms = [-sum(max(0, d[abs(x) - 1] * (x // abs(x))) for x in c) for c in cnf.clauses]
        assert problem.value([-1] * 36 + d if name == "nnt" else d) == max(terms)
    if name.startswith("anft"):
        assert len(problem.b) == 4 * 12 - 1


@given(formulas(width=7))
def test_three_sat_has_the_papers_shape(cnf):
    assert {len(group) for group in sat2stat.reduce(cnf, three_sat=True).problem.groups} == {3}


def test_scrambling_is_seeded_and_sparse():
    cnf = random_ksat(30, 0)
    texts = [problem_text(sat2stat.reduce(cnf, scramble=seed).problem) for seed in (None, 0, 1)]
    assert len(set(texts)) == 3
    assert hashlib.sha256(texts[1].encode()).hexdigest()[:12] == "90e6e4bad375"
    assert max(map(len, sat2stat.reduce(cnf, scramble=0).problem.Y.rows)) == 4


@pytest.mark.parametrize("seed", range(6))
def test_enumerate_agrees_with_pysat(seed):
    rows = sat2stat.validate(random_ksat(10, seed, ratio=5), "plt,nnt", engine="enumerate")
    small = random_ksat(3, seed, ratio=8 / 3, width=2 + seed % 2)
    for scramble in (None, seed):
        rows += sat2stat.validate(small, SAME_FUNCTION, engine="enumerate", scramble=scramble)
    assert {(row.agree, row.certificate) for row in rows} == {(True, "valid")}


def test_public_files(public_data):
    with open(public_data / "cnf" / "manifest.csv") as stream:
        entries = [entry for entry in csv.DictReader(stream) if int(entry["clauses"]) <= 300]
    assert len(entries) > 20
    for entry in entries:
        for row in sat2stat.validate(public_data / "cnf" / entry["file"]):
            assert (row.agree, row.certificate) == (True, "valid"), entry["file"]
            assert row.sat == (entry["answer"] == "SAT")


def broken(monkeypatch, damage):
    honest = CATALOGUE["plt"]

    def build(layout):
        return honest.build(Layout(layout.variables, Cnf(damage(layout.clauses)).lists))

    monkeypatch.setitem(CATALOGUE, "plt", dataclasses.replace(honest, build=build))


@pytest.mark.parametrize(
    ("clauses", "damage", "fault"),
    [
        ([[1], [-1]], lambda clauses: clauses[:1], "PySAT says UNSAT"),
        ([[1]], lambda clauses: [*clauses, [-1]], "PySAT says SAT"),
        ([[1], [2]], lambda clauses: [[-x for x in c] for c in clauses], "violates clause 1"),
    ],
)
def test_validate_reports_a_broken_reduction(monkeypatch, clauses, damage, fault):
    broken(monkeypatch, damage)
    (row,) = sat2stat.validate(sat2stat.Cnf(clauses), "plt", reproducers="saved")
    assert row.agree is False
    assert fault in row.faults[0]
    folder = Path(row.reproducer)
    assert sat2stat.read_dimacs(folder / "formula.cnf") == sat2stat.Cnf(clauses)
    assert sat2stat.test(folder / "problem.json").verdict == row.verdict
    assert "--to plt" in json.loads((folder / "report.json").read_text())["command"]


def test_command_exits_with_1_on_a_broken_reduction(monkeypatch):
    from typer.testing import CliRunner

    from sat2stat.cli import app

    broken(monkeypatch, lambda clauses: clauses[:1])
    done = CliRunner().invoke(app, ["validate", "--sample", "missing.cnf", "--to", "plt"])
    assert done.exit_code == 1
    assert "0 agree, 1 disagree" in done.output
    assert len(list(Path("sat2stat-disagreements").iterdir())) == 1


def test_oversized_reductions(monkeypatch):
    monkeypatch.setattr(limits, "CHAIN_NONZEROS", 3000)
    cnf = random_ksat(12, 0)
    with pytest.raises(sat2stat.InputError, match=r"anft-chain: .* nonzeros"):
        sat2stat.validate(cnf, "anft-chain")
    kept = {row.reduction for row in sat2stat.validate(cnf, "all")}
    assert "plt" in kept
    assert "anft-chain" not in kept


OPTIONS = [{}, {"three_sat": True}, {"scramble": 3}, {"scramble": 4, "dense": True}]
FORMULAS = [Cnf([]), Cnf([[], [1]]), random_ksat(9, 0), *map(awkward, range(6))]
RELEASED_DIGESTS = {
    "plt": "3df1b8b4b9b9",
    "max-min": "1c6b7fedb536",
    "nnt": "16562042ff51",
    "anft": "e679f6acfaa1",
    "anft-chain": "4e0aca9dbf37",
    "gap": "abcd50abd532",
    "clarke": "7aff169b7538",
    "two-layer": "8468318d3b66",
}


@pytest.mark.parametrize("name", RELEASED_DIGESTS)
def test_problems_are_written_as_the_release_wrote_them(name):
    problems = [sat2stat.reduce(f, name, **chosen).problem for f in FORMULAS for chosen in OPTIONS]
    digest = hashlib.sha256("".join(map(problem_text, problems)).encode()).hexdigest()
    assert digest[:12] == RELEASED_DIGESTS[name]


@pytest.mark.parametrize("size", [Q(2**60), Q(2**62, 3), Q(1, 2**61), Q(5**40, 7)])
def test_the_tree_is_exact_on_both_sides_of_int64(size):
    mixing = [{0: size, 1: Q(1)}, {1: -size}, {0: Q(1, 2), 2: size}]
    layout = Layout(3, random_ksat(3, 1, width=2).lists, mixing)
    tree, plain = (CATALOGUE[name].build(layout) for name in ("anft", "plt"))
    for point in ([1, 2, 3], [-1, Fraction(1, 3), 5], [7, -2, -1], [0, 1, -1]):
        assert tree.value(point) == plain.value(point)
