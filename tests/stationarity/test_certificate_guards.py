"""Every guard of the certificate checker and its reader has a forgery that only it stops."""

import math
from array import array
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from solvers.kernel.proof import GOAL, Lemma, Proof, Refutation
from solvers.kernel.rational import Q
from stationarity.checker import (
    bounds,
    cases,
    certificate_file,
    check,
    exactness,
    outcome,
    refutation,
)
from stationarity.checker.certificate import Hull, Slopes
from stationarity.checker.certificate_file import certificate_from_document
from stationarity.problems.problem_file import problem_from_document
from tests import guards
from tests.stationarity import forgeries
from tests.stationarity.forgeries import FALSE, HONEST, MALFORMED, UNREADABLE
from tests.support import ROOT, exact

CHECKERS = bounds, cases, exactness, outcome, refutation
GUARDS = guards.guards_of(*CHECKERS)


def read(pair):
    return problem_from_document(pair[0]), certificate_from_document(pair[1])


def with_fields(pair, **fields):
    problem, certificate = read(pair)
    return problem, replace(certificate, **fields)


def with_claim(pair, **fields):
    return with_fields(pair, claim=replace(read(pair)[1].claim, **fields))


def with_parts(function, parts):
    problem, certificate = read((function, forgeries.no_descent()))
    return problem, replace(certificate, upper=replace(certificate.upper, proof=Proof((), parts)))


def with_rows(function, rows):
    goal = problem_from_document(function).local_model().output
    return with_parts(function, (Refutation(goal, (), (Lemma((), (rows,)),), ()),))


NEAR_TIE = forgeries.with_abs({"x": f"{10**30 + 1}/{10**30}", "a": 1})
NO_SUBGRADIENT = forgeries.MINUS_ABS, forgeries.descent({"0": "1"})
ABS_LEMMA = Lemma((), ({GOAL: Q(2), ("floor", 1, 0): Q(1), ("floor", 1, 1): Q(1)},))
SIDE_LEMMA = Lemma((1,), ({GOAL: Q(2), ("side", 1, 0): Q(1), ("floor", 1, 1): Q(2)},))

# Python can build what no file can hold. These claim what is false.
FALSE_OBJECTS = {
    "floats that round a remainder away": with_rows(NEAR_TIE, {GOAL: 1.0, ("floor", 1, 1): 1.0}),
    "parts that can be read only once": with_parts(
        forgeries.MINUS_ABS, iter([Refutation({1: Q(-1)}, (), (), ())])
    ),
    "eps whose square overflows": with_claim(NO_SUBGRADIENT, eps=1e200, verdict="stationary"),
}
MALFORMED_OBJECTS = {
    "NaN as eps": with_claim(forgeries.BY_LEMMA, eps=math.nan),
    "NaN as a bound": with_claim(forgeries.BY_LEMMA, lower_sq=math.nan),
    "NaN as a multiplier": with_rows(forgeries.ABS, {GOAL: math.nan}),
    "NumPy integer": with_fields(forgeries.BY_SLOPE, lower=Slopes(({0: np.int64(-1)},))),
    "zero entry": with_fields(NO_SUBGRADIENT, lower=Slopes(({0: Q(1)}, {0: Q(0)}))),
    "negative index": with_fields(NO_SUBGRADIENT, lower=Slopes(({0: Q(1)}, {0: Q(-1), -1: Q(1)}))),
    "unknown kind of row": with_parts(
        forgeries.ABS, (Refutation({1: Q(1)}, (1,), (SIDE_LEMMA, ABS_LEMMA), ()),)
    ),
    "array of floats": with_fields(
        forgeries.BY_HULL, upper=Hull(({0: Q(1)}, {0: Q(-1)}), array("d", [0.5, 0.5]))
    ),
}
FALSE_READ = {name: read(pair) for name, pair in FALSE.items()}
FORGED = {
    **FALSE_READ,
    **{name: read(pair) for name, pair in MALFORMED.items()},
    **FALSE_OBJECTS,
    **MALFORMED_OBJECTS,
}


def value(problem, x):
    values = {"x": Fraction(x)}

    def form(terms):
        terms = {terms: 1} if isinstance(terms, str) else terms or {}
        return sum(Fraction(factor) * values[name] for name, factor in terms.items())

    for node in problem["nodes"]:
        own = abs(form(node["abs"])) if "abs" in node else max(map(form, node["max"]))
        values[node["name"]] = own
    return form(problem["output"])


def is_true(problem, claim):
    """In one variable, the slopes to the left and right of 0 give every subdifferential."""
    left, right = -value(problem, -1), value(problem, 1)
    ends, between = min(left**2, right**2), 0 if left * right <= 0 else min(left**2, right**2)
    concave = {"frechet": math.inf, "limiting": ends, "clarke": between}
    distance_sq = between if left <= right else concave[claim["notion"]]
    eps = Fraction(claim["eps"])
    verdict = "stationary" if eps >= 0 and distance_sq <= eps**2 else "not-stationary"
    within = exact(claim["lower_sq"]) <= distance_sq <= exact(claim["upper_sq"])
    return within and claim["verdict"] == verdict


def test_honest_proofs_are_true_and_valid():
    for name, (problem, document) in HONEST.items():
        assert is_true(problem, document["claim"]), name
        assert check(*read((problem, document))), name


def test_false_claims_are_false():
    for name, (problem, document) in FALSE.items():
        assert problem == forgeries.CUSP or not is_true(problem, document["claim"]), name


def test_the_cusp_is_clarke_stationary():
    """Gradients (0, ..., 0, -1/2, 0) and (0, ..., 0, 3/2, 0) are limits of those on the cusp."""
    cusp, t = forgeries.CUSP, Fraction(1, 10**9)

    def f(z):
        relus = [max(0, a * z[5] + b * z[6]) for a, b in cusp["Y"]]
        return max(sum(z[j] * relus[j] for j in group) for group in cusp["groups"])

    for side, slope in ((1, Fraction(-1, 2)), (-1, Fraction(3, 2))):
        z = [*map(Fraction, cusp["u"]), side * t**3, t]
        z[2] = -t
        gradient = [(f([*z[:i], z[i] + t**5, *z[i + 1 :]]) - f(z)) / t**5 for i in range(7)]
        assert gradient == pytest.approx([0, 0, 0, 0, 0, slope, 0], abs=1e-8)


def test_forgeries_are_rejected():
    assert [name for name, pair in FORGED.items() if check(*pair)] == []


@pytest.mark.parametrize("guard", GUARDS, ids=str)
def test_each_guard_alone_stops_a_forgery(guard):
    with guard.removed():
        assert any(guards.outcome(check, *pair) != "rejected" for pair in FORGED.values())


def test_each_false_claim_is_one_guard_away_from_being_proved():
    waiting = dict(FALSE_READ)
    for guard in GUARDS:
        if guard.module is not outcome:  # without `require` itself, nearly all get through
            with guard.removed():
                waiting = {
                    name: pair
                    for name, pair in waiting.items()
                    if guards.outcome(check, *pair) != "accepted"
                }
    assert list(waiting) == []


def test_inexact_evidence_would_prove_what_is_false(monkeypatch):
    assert value(NEAR_TIE, -1) < 0
    monkeypatch.setattr(bounds, "require_exact", lambda *_: None)
    assert check(*FALSE_OBJECTS["floats that round a remainder away"])
    assert check(*with_parts(forgeries.MINUS_ABS, iter([Refutation({1: Q(-1)}, (), (), ())])))


def test_python_numbers_in_a_certificate_keep_their_exact_meaning():
    rows = {GOAL: 1, ("floor", 1, 0): Fraction(1, 2), ("floor", 1, 1): Q(1, 2)}
    assert check(*with_rows(forgeries.ABS, rows))
    assert check(*with_claim(forgeries.BY_SLOPE, eps=0.5, lower_sq=1.0))


def reading(document):
    return guards.outcome(certificate_from_document, document, refusals=sat2stat.InputError)


def test_unreadable_files_are_refused():
    assert [name for name, (_, file) in UNREADABLE.items() if reading(file) != "rejected"] == []


@pytest.mark.parametrize("guard", guards.guards_of(certificate_file), ids=str)
def test_each_guard_of_the_reader_alone_stops_a_file(guard):
    with guard.removed():
        assert any(reading(document) != "rejected" for _, document in UNREADABLE.values())


def test_no_file_of_the_checker_is_left_out():
    tested = {module.__name__.rpartition(".")[2] for module in (*CHECKERS, certificate_file)}
    others = {"witness", "witness_file", "__init__", "certificate"}  # see test_witness_guards.py
    assert {path.stem for path in (ROOT / "stationarity/checker").glob("*.py")} == tested | others
