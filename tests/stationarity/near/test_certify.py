"""`certify` as users call it: its arguments, its files and its command."""

import json
import runpy
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeResult
from typer.testing import CliRunner

import sat2stat
from sat2stat import InputError, certify, check_certificate
from sat2stat.cli import app
from stationarity.files.archive import read_arrays, write_arrays
from stationarity.near.check import check_near
from stationarity.near.search import Proposal, Search
from tests.support import DATA, ROOT

FUNCTION, WITNESS = (DATA / "stored" / f"near-{name}.npz" for name in ("function", "witness"))
NONNEGATIVE = {"x": [0.0, 0.0], "bounds": (0, None)}


def total(x):
    return x.sum()


def distance(x, target=1.0):
    return abs(x - target).sum()


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)])


def test_a_matrix_keeps_its_shape_through_the_witness_file():
    def f(x, target):
        return abs(x[0] - target).sum() + (x[1] ** 2).sum()

    x = OptimizeResult(x=np.array([[1, 2 + 1e-9], [0, 1e-9]]))
    result = certify(f, x, args=(target := np.array([1.0, 2.0]),))
    assert (result.verdict, result.verified) == ("near-stationary", True)
    assert result.point == pytest.approx(np.array([[1, 2], [0, 0]]), abs=1e-6)
    assert [(k.operation, k.places.tolist()) for k in result.kinks] == [("abs", [[0], [1]])]
    assert "has slope" in str(result) and "2 of 2, at 0, 1" in str(result)
    sat2stat.save_certificate(result.witness, "w.npz")
    assert "own point, [1.0, 2.000000001," in check_certificate(f, "w.npz", args=target).reason
    assert not check_certificate(f, "w.npz", args=target + 1)


@pytest.mark.parametrize(
    "region",
    [
        {"bounds": [(0, None), (0, 5)]},
        {"bounds": Bounds(0)},
        {"constraints": LinearConstraint(np.eye(2), 0)},
        {"constraints": [LinearConstraint(sparse.csr_array([[-3, 0]]), ub=0), Bounds([-1, 0])]},
    ],
)
def test_spellings_of_a_corner(region):
    result = certify(total, [-1e-9, 0], **region)
    assert result.verdict == "near-stationary" and result.delta >= 1e-9
    assert result.violation in (1e-9, 3 * 1e-9) and "violates" in result.notes[0]
    assert check_certificate(total, result.witness, x=[-1e-9, 0], **region)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 0}, "eps: expected a positive"),
        ({"delta": np.nan}, "delta: expected a positive"),
        ({"x": [1, np.nan]}, r"x\[1\]: is nan"),
        ({"x": [1j, 0]}, "x: expected a number"),
        ({"x": OptimizeResult(x=None)}, "holds no point"),
        ({"x": None}, "x: is needed"),
        ({"f": lambda x: np.log(x - 3).sum()}, r"log gives nan at entry \[0\]"),
        ({"bounds": [(0, 1), (2, 1)]}, "entry 1: the lower side 2.0 is above"),
        ({"bounds": (np.zeros(2), np.ones(2))}, "may be two pairs"),
        ({"bounds": [(0, 1)] * 3}, "or 2 of them"),
        ({"bounds": (np.nan, 1)}, "is nan"),
        ({"bounds": (Fraction(1, 3), None)}, "cannot hold 1/3"),
        ({"bounds": (0.5, 2**53 + 1)}, "cannot hold 9007199254740993"),
        ({"constraints": LinearConstraint([1, 1, 1], 0)}, "x has 2 entries"),
        ({"constraints": NonlinearConstraint(abs, 0, 1)}, "not linear"),
        ({"constraints": [{"type": "eq", "fun": abs}]}, "not linear"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        certify(**{"f": distance, "x": [1, 2]} | options)


def test_a_witness_overrules_nothing_that_is_stated():
    witness = certify(total, **NONNEGATIVE).witness
    assert "own: 0.0 <= x[0], 0.0 <= x[1]" in check_certificate(total, witness).reason
    assert "own" not in check_certificate(total, witness, **NONNEGATIVE).reason
    assert "another point" in check_certificate(total, witness, x=[0, 1e-300]).reason
    assert check_certificate(total, witness, constraints=LinearConstraint([[0, -1], [-1, 0]], ub=0))
    for other in ({"constraints": []}, {"bounds": (-1, None)}, {"bounds": (None, 0)}):
        assert "other constraints" in check_certificate(total, witness, **other).reason
    sat2stat.save_function(total, "free.npz", x=[0, 0])
    assert "other constraints" in check_certificate("free.npz", witness).reason
    assert check_certificate("free.npz", witness, bounds=(0, None))


def test_unknown_gives_the_best_claim_and_the_cause(monkeypatch):
    best = replace(certify(distance, [1.0]).witness, epsilon=0.12301, delta=0.5)

    def stopped(search, _):
        return Proposal(search.function, search.eps, search.delta, best, "the time is up")

    monkeypatch.setattr(Search, "run", stopped)
    result = certify(distance, [1.0])
    assert (result.verdict, result.verified, result.witness) == ("unknown", False, None)
    assert result.epsilon == 0.12301 and "at most 0.124" in str(result)
    sat2stat.save_function(distance, "f.npz", x=[1.0])
    assert command("certify", "f.npz").exit_code == 3

    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(Search, "run", exhausted)
    report = certify(distance, [1.0]).to_json()
    assert (report["reason"], report["epsilon"]) == ("memory ran out", None)


@pytest.mark.parametrize("claim", [{}, {"verdict": "improvable", "point": np.array([4.0])}])
def test_only_the_checker_gives_a_verdict(monkeypatch, claim):
    false = replace(certify(distance, [1.0]).witness, epsilon=1e-6, delta=1e-3, **claim)
    monkeypatch.setattr(Search, "run", lambda s, _: Proposal(s.function, s.eps, s.delta, false))
    result = certify(distance, [3.0], eps=1e-6, delta=1e-3)
    assert (result.verdict, result.witness, result.best) == ("unknown", None, None)
    assert "the checker rejected" in result.reason


def test_a_file_keeps_the_graph_and_exact_numbers():
    x = sat2stat.variables(2, 2)
    f = np.sort(x @ x.T).sum() + (abs(x[0, 1] - Fraction(1, 3)) + 1) ** 1.5
    sat2stat.save_function(f, "f.npz", x=[[Fraction(1, 7), 2], [3, 2**60 + 1]])
    stored = sat2stat.load_function("f.npz")
    assert stored.x.tolist() == [[Fraction(1, 7), 2], [3, 2**60 + 1]]
    assert stored.function(np.eye(2)) == pytest.approx(2 + (4 / 3) ** 1.5)
    sat2stat.save_function(stored, "again.npz")
    again = read_arrays("again.npz")
    assert all(np.array_equal(array, again[key]) for key, array in read_arrays("f.npz").items())


def test_a_witness_file_keeps_the_frozen_certificate():
    frozen = sat2stat.load_certificate(DATA / "stored" / "certificate-frechet.json")
    sat2stat.save_certificate(replace(sat2stat.load_certificate(WITNESS), frozen=frozen), "w.npz")
    assert sat2stat.load_certificate("w.npz").frozen == frozen


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("header", lambda a: np.array(str(a).replace('": 1', '": 2')), "upgrade"),
        ("lowre", lambda _: np.zeros(1), "unknown key"),
        ("doubles", lambda a: a * np.nan, "not a finite number"),
        ("sides", lambda a: a.astype(int) * 10**9, "sides: expected integers"),
        ("arguments", lambda a: a[::-1], "does not come before"),
        ("lower", lambda a: a + 1, "lower is above upper"),
    ],
)
def test_a_damaged_function_file(key, change, message):
    arrays = read_arrays(FUNCTION)
    write_arrays("f.npz", arrays | {key: change(arrays.get(key))})
    with pytest.raises(InputError, match=message):
        sat2stat.load_function("f.npz")


def test_the_command_passes_arrays_by_name():
    Path("mine.py").write_text("def f(x, b):\n    print('hello')\n    return abs(x - b).sum()\n")
    np.savez("a.npz", x=[0.0, 2.0], b=[-1.0, 3.0], lower=0, A_ub=[[0, 1]], b_ub=[2], steps=1)
    done = command("certify", "mine.py:f", "a.npz", "--json", "--witness", "w.npz")
    assert json.loads(done.stdout)["verdict"] == "near-stationary"
    assert done.exit_code == 0 and "not used: steps." in done.stderr
    assert command("check-certificate", "mine.py:f", "w.npz", "--point", "a.npz").exit_code == 0
    np.savez("free.npz", x=[0.0, 2.0], b=[-1.0, 3.0])
    assert command("check-certificate", "mine.py:f", "w.npz", "--point", "free.npz").exit_code == 1
    assert "improvable" in command("certify", "mine.py:f", "free.npz").stdout
    flags = ["--lower", 0, "--upper", 2]
    assert "near-stationary" in command("certify", "mine.py:f", "free.npz", *flags).stdout
    np.savez("typo.npz", x=[0.0, 2.0], b=[-1.0, 3.0], lo=0)
    assert "lo may be meant as a constraint" in command("certify", "mine.py:f", "typo.npz").stderr
    np.save("x.npy", [0.0, 2.0])
    assert "parameter b needs" in command("certify", "mine.py:f", "x.npy").stderr


def test_other_jobs_name_the_right_one():
    assert "for certify" in command("test", FUNCTION).stderr
    assert "for certify" in str(command("show", FUNCTION).exception)
    for job in (["explain"], ["referee", "-o", "folder"]):
        assert "by check-certificate" in str(command(*job, FUNCTION, WITNESS).exception)
    assert "function comes first" in command("check-certificate", WITNESS, FUNCTION).stderr


@pytest.mark.parametrize(
    ("point", "count"), [([0.1 * 3, 1e-17], 2), ([0.1 * 3, 1], 1), ([0.3, 0], 0), ([1, 1e-6], 0)]
)
def test_the_exact_test_notes_kinks_within_rounding(point, count):
    x, y = sat2stat.variables(2)
    notes = sat2stat.test((sat2stat.maximum(x, 0.3) + abs(y)).at(point)).notes
    assert [int(note[0]) for note in notes if "sat2stat.certify" in note] == [count] * bool(count)


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "judge_solvers.py"), run_name="__main__")
    _, stalled, *solved = capsys.readouterr().out.splitlines()
    assert "improvable" in stalled and len(solved) >= 2
    assert all("near-stationary" in line for line in solved)


def test_the_search_and_the_check_share_one_limit(monkeypatch):
    left, run = [], Search.run

    def search(self, lenient):
        left.append(self.deadline.remaining())
        found = run(self, lenient)
        monkeypatch.setattr("solvers.kernel.deadline.time", later)
        return found

    def check(function, witness, deadline):
        left.append(deadline.remaining())
        return check_near(function, witness, deadline)

    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 850)
    monkeypatch.setattr(Search, "run", search)
    monkeypatch.setattr("stationarity.near.certify.check_near", check)
    assert certify(lambda x: abs(x).sum(), [0.0], eps=1e-6, delta=0.1, timeout=1000)
    assert left[0] <= 850 and left[1] <= 151
