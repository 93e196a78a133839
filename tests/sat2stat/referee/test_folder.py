"""The referee's folder: it checks on its own, its LRAT is strict, and it harms no other file."""

import gzip
import json
import re
import shutil
import subprocess
import sys
from array import array
from pathlib import Path

import pytest
from pysat.formula import CNF
from pysat.solvers import Solver
from typer.testing import CliRunner

import sat2stat
from sat2stat.cli import app
from sat2stat.referee import check as referee
from sat2stat.referee.folder import dimacs_text, lrat_text, write_referee_folder
from solvers.kernel.proof import Lemma, Refutation, Step
from tests.fuzz.edited_certificates import stored_pairs
from tests.support import DATA

STORED = DATA / "stored"
REFUTED = STORED / "refuted.json", STORED / "certificate-refuted.json"
CASES = STORED / "cases.json", STORED / "certificate-cases.json"


def command(*arguments):
    return CliRunner().invoke(app, ["referee", *map(str, arguments)], catch_exceptions=False)


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def run_checker():
    arguments = [sys.executable, "-I", "-S", "check.py", "problem.json", "certificate.json"]
    return subprocess.run(arguments, cwd="out", capture_output=True, text=True, check=False)


def assert_strict_lrat(dimacs, lrat):
    """Every hint but the last is a new unit, and the last is the conflict."""
    formula = CNF(from_string=dimacs)
    header, *lines = dimacs.splitlines()
    assert header.split()[3] == str(len(lines))
    with Solver(bootstrap_with=[clause for clause in formula.clauses if clause]) as solver:
        assert "0" in lines or not solver.solve()
    clauses = {k: list(map(int, line.split()))[:-1] for k, line in enumerate(lines, 1)}
    for line in lrat.splitlines():
        number, *rest, end = map(int, line.split())
        clause, (*units, conflict) = rest[: rest.index(0)], rest[rest.index(0) + 1 :]
        assert end == 0 and number > max(clauses)
        true = {-literal for literal in clause}
        assert true.isdisjoint(clause)
        for hint in units:
            (unit,) = (literal for literal in clauses[hint] if -literal not in true)
            assert unit not in true
            true.add(unit)
        assert all(-literal in true for literal in clauses[conflict])
        clauses[number] = clause
    assert lrat and clause == []
    for clause in clauses.values():
        assert len(set(clause)) == len(clause)
        assert all(0 < abs(literal) <= int(header.split()[2]) for literal in clause)


def test_the_page_states_the_function_and_its_origin():
    problem = sat2stat.reduce([[1], [-1]]).problem
    write_referee_folder(problem, sat2stat.test(problem, certificate=True).certificate, "out")
    page = contents()["README.md"].decode()
    assert all(f"\n    {line}\n" in page for line in sat2stat.show(problem).splitlines())
    assert 'unchecked.\n\n    {"reduction": "plt"' in page


def test_an_old_python_gives_no_verdict():
    old = "import runpy, sys; sys.version_info = 3, 9; runpy.run_path(sys.argv[1])"
    arguments = [sys.executable, "-c", old, referee.__file__]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert (done.returncode, "needs Python 3.11" in done.stderr) == (2, True)
    assert not re.search(r"\[\w+ :=", Path(referee.__file__).read_text())  # 3.9 cannot parse it


def test_the_folder_checks_on_its_own():
    assert command(*REFUTED, "-o", "out").exit_code == 0
    written = contents()
    assert written["check.py"] == Path(referee.__file__).read_bytes()
    assert (written["problem.json"], written["certificate.json"]) == tuple(
        p.read_bytes() for p in REFUTED
    )
    page = written["README.md"].decode()
    assert "the point is Fréchet stationary at the tolerance 0" in page
    assert page.count("\n### ") == written["check.py"].count(b'"""Rule (') > 10
    assert run_checker().returncode == 0
    shutil.copy(CASES[0], "out/problem.json")
    assert run_checker().returncode == 1
    Path("out/problem.json").write_text("{")
    done = run_checker()
    assert done.returncode == 2 and done.stderr.startswith("error: problem: not JSON")


@pytest.mark.parametrize(
    ("notion", "slope", "statement"),
    [
        ("frechet", 1, "the point is B-stationary"),
        ("frechet", -1, "the point is not B-stationary"),
        ("sharp", 1, "a strict, local minimum"),
        ("sharp", 0, "the point is not a sharp minimum"),
    ],
)
def test_the_page_claims_no_distance_under_constraints(notion, slope, statement):
    (x,) = sat2stat.variables(1)
    problem = (slope * x + x**2).at([0], constraints=[x >= 0])
    certificate = sat2stat.test(problem, notion=notion, certificate=True).certificate
    assert write_referee_folder(problem, certificate, "out")
    claim = contents()["README.md"].decode().partition("## How to check it")[0]
    assert statement in claim and "distance" not in claim
    assert run_checker().returncode == 0


def test_every_stored_certificate_gives_a_folder_with_strict_lrat():
    checked = 0
    for problem, certificate in stored_pairs():
        Path("p").write_text(json.dumps(problem))
        Path("c").write_bytes(gzip.compress(json.dumps(certificate).encode()))
        assert write_referee_folder("p", "c", "out")
        assert referee.main(["out/problem.json", "out/certificate.json"]) == 0
        formulas = list(Path("out").glob("*.cnf"))
        assert len(formulas) == json.dumps(certificate).count('"lemmas"')
        for path in formulas:
            assert_strict_lrat(path.read_text(), path.with_suffix(".lrat").read_text())
        checked += len(formulas)
    assert checked > 20


@pytest.mark.parametrize(
    ("lemmas", "steps"),
    [
        ([()], []),
        ([(1,), (), (2,)], [((), [2])]),
        ([(1, 1), (-1, 0, -1)], [((), [1, 1, 2, 1, 2])]),
        ([(1, -1), (1,), (-1,)], [((5, -5), [2, 3]), ((5, 5), [4, 2, 1, 3]), ((), [2, 3])]),
        ([(1,), (-1,)], [((), [1, 2]), ((), [3])]),
    ],
)
def test_lrat_leaves_out_what_strict_checkers_refuse(lemmas, steps):
    hinted = tuple(Step(clause, array("i", hints)) for clause, hints in steps)
    part = Refutation({}, (), tuple(Lemma(clause, ()) for clause in lemmas), hinted)
    assert_strict_lrat(dimacs_text(part), lrat_text(part))


def test_binary_floats_need_no_flag_in_the_folder():
    text = '{"kind": "abs-linear", "comment": "0.1 \\" 0.2", "a": [1e-1], "b": [], "Z": []}'
    Path("p").write_text(text, encoding="utf-8-sig")
    problem = sat2stat.load_problem("p", floats="binary")
    sat2stat.save_certificate(
        sat2stat.test(problem, distance=True, certificate=True).certificate, "c"
    )
    assert referee.main(["p", "c"]) == 1
    assert command("p", "c", "-o", "out", "--floats", "binary").exit_code == 0
    assert referee.main(["out/problem.json", "out/certificate.json"]) == 0
    assert json.loads(contents()["problem.json"])["comment"] == '0.1 " 0.2'


def test_invalid_certificates_and_witnesses_are_refused():
    refused = command(CASES[0], REFUTED[1], "-o", "out")
    assert refused.exit_code == 1 and refused.stdout.startswith("invalid: ")
    for witness in (STORED / "witness.npz", sat2stat.load_certificate(STORED / "witness.npz")):
        with pytest.raises(sat2stat.InputError, match="a network's witness"):
            write_referee_folder(STORED / "network.npz", witness, "out")
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["README.md", "problem.json", "check.py", "upper-0.cnf"])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_foreign_files_are_left_alone(name, earlier_run):
    Path("out").mkdir()
    if earlier_run:
        write_referee_folder(*REFUTED, "out")
    shutil.copy(CASES[0], Path("out", name))
    before = contents()
    with pytest.raises(sat2stat.InputError, match=f"{name}: would be overwritten"):
        write_referee_folder(*REFUTED, "out")
    assert contents() == before


def test_links_inputs_and_files_in_place_of_the_folder_are_refused():
    write_referee_folder(*REFUTED, "out")
    with pytest.raises(sat2stat.InputError, match="also an input"):
        write_referee_folder("out/problem.json", REFUTED[1], "out")
    Path("out/check.py").rename("mine.py")
    Path("out/check.py").symlink_to("../mine.py")
    with pytest.raises(sat2stat.InputError, match="a link"):
        write_referee_folder(*REFUTED, "out")
    with pytest.raises(sat2stat.InputError, match="is a file"):
        write_referee_folder(*REFUTED, "mine.py")


def test_a_second_run_removes_only_its_own_stale_files():
    write_referee_folder(*REFUTED, "out")
    Path("out/upper-0.cnf").write_text("c my notes")
    write_referee_folder(*CASES, "out")
    write_referee_folder(*CASES, "fresh")
    assert contents() == contents("fresh") | {"upper-0.cnf": b"c my notes"}
