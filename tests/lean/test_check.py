"""The checker that is proved in Lean, on the files that the product writes."""

import subprocess

import pytest

import sat2stat
from tests.fuzz import edited_certificates as edits
from tests.fuzz import lean_certificates as lean
from tests.stationarity.exact.check import forgeries
from tests.support import DATA, ROOT, run


@pytest.fixture
def check(lean_bin):
    return lean_bin / "check"


def assert_judged(check, pair, expected):
    """A covered pair gets the expected exit code. Any other is refused by name."""
    code, message = lean.judge(check, pair)
    if names := lean.uncovered(*pair):
        assert code == 2, message
        assert any(name in message for name in names), (names, message)
    else:
        assert code == expected, (message, pair)


def test_stored_certificates(check):
    pairs = edits.stored_pairs()
    assert {p["kind"] for p, c in pairs if not lean.uncovered(p, c)} == {*lean.KINDS}
    for pair in pairs:
        assert_judged(check, pair, 0)


@pytest.mark.parametrize("make", [lean.reduced_pairs, lean.function_pairs])
def test_fresh_certificates(check, make):
    pairs = make(12)
    assert {c["claim"]["verdict"] for _, c in pairs} == {"stationary", "not-stationary"}
    for pair in pairs:
        assert lean.judge(check, pair)[0] == 0, pair


@pytest.mark.parametrize("to", lean.REDUCTIONS)
def test_files_from_the_command_line(check, to):
    run("reduce", DATA / "stored" / "formula.cnf", "--to", to, "-o", "problem.json")
    run("test", "problem.json", "--certificate", "certificate.json")
    subprocess.run([check, "problem.json", "certificate.json"], check=True)


@pytest.mark.parametrize("to", lean.REDUCTIONS)
def test_a_certificate_for_another_problem(check, to):
    """The two functions have one shape, and differ in a sign of the formula."""
    clauses = [[1, 2], [1, -2], [-1, 2]]
    problems = [
        lean.document_of(sat2stat.reduce([*clauses, last], to).problem)
        for last in ([-1, -2], [1, -2])
    ]
    certificates = [edits.certificate_of(problem, engine=lean.ENGINE) for problem in problems]
    codes = [lean.judge(check, (p, c))[0] for p in problems for c in certificates]
    assert codes == [0, 1, 1, 0]


@pytest.mark.parametrize("name", forgeries.HONEST)
def test_honest_proofs(check, name):
    assert_judged(check, forgeries.HONEST[name], 0)


@pytest.mark.parametrize("name", forgeries.FALSE | forgeries.MALFORMED)
def test_forgeries(check, name):
    assert_judged(check, (forgeries.FALSE | forgeries.MALFORMED)[name], 1)


@pytest.mark.parametrize("name", forgeries.UNREADABLE)
def test_unreadable_certificates(check, name):
    assert lean.judge(check, forgeries.UNREADABLE[name])[0] == 2


def test_a_missing_file_is_named(check):
    done = subprocess.run(
        [check, "absent.json", ROOT / "README.md"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 2
    assert "absent.json" in done.stdout + done.stderr


def test_edited_certificates(check):
    counts, faults = lean.compare(check, edits.edited_pairs(lean.covered_sources(4), 150, seed=1))
    assert not faults
    assert counts["valid", "valid"] >= 5
    assert counts["invalid", "invalid"] >= 30
