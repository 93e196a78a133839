"""Every guard of the certificate checker and its reader has a forgery that only it stops."""

import json
import math
from array import array
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import sat2stat
from solvers.kernel.lists import Lists
from solvers.kernel.proof import GOAL, Lemma, Merge, Merges, Proof, Rays, Refutation, Step, Steps
from solvers.kernel.rational import Q
from solvers.kernel.rows import Rows
from stationarity.exact import check as outcome
from stationarity.exact.check import bounds, certificate_file, refutation
from stationarity.exact.check import certificate as evidence
from stationarity.exact.check.bounds import check
from stationarity.exact.check.certificate import Hull, Penalty, Slopes, Tangent
from stationarity.exact.check.certificate_file import certificate_from_document
from stationarity.problems.problem_file import problem_from_document
from tests import guards
from tests.stationarity.exact.check import forged_boxes, forgeries
from tests.stationarity.exact.check.forgeries import FALSE, HONEST, MALFORMED, UNREADABLE
from tests.support import ROOT, exact

CHECKERS = bounds, evidence, outcome, refutation
GUARDS = guards.guards_of(*CHECKERS)


def read(pair):
    return problem_from_document(pair[0]), certificate_from_document(pair[1])


def with_fields(pair, **changes):
    problem, certificate = read(pair)
    return problem, replace(certificate, **changes)


def with_claim(pair, **changes):
    return with_fields(pair, claim=replace(read(pair)[1].claim, **changes))


def with_parts(function, held, merged=()):
    problem, certificate = read((function, forgeries.no_descent()))
    return problem, replace(
        certificate, upper=replace(certificate.upper, proof=Proof(merged, held))
    )


def with_rows(function, rows):
    goal = problem_from_document(function).local_model().output
    return with_parts(function, (Refutation(goal, (), (Lemma((), (rows,)),), ()),))


NEAR_TIE = forgeries.with_abs({"x": f"{10**30 + 1}/{10**30}", "a": 1})
NO_SUBGRADIENT = forgeries.MINUS_ABS, forgeries.descent({"0": "1"})
ABS_LEMMA = Lemma((), ({GOAL: Q(2), ("floor", 1, 0): Q(1), ("floor", 1, 1): Q(1)},))
SIDE_LEMMA = Lemma((-1,), ({**ABS_LEMMA.cases[0], ("floor", 1, 0): Q(2), ("side", 1, 0): Q(1)},))
EITHER_LEMMA = Lemma((1, -1), ({("atom", 1, 0): Q(1), ("atom", -1, 0): Q(1)},))
OPPOSITES = forgeries.function({"a": -1, "b": -1}, a={"abs": "x"}, b={"abs": {"x": -1}})


def with_third(output, form):
    return forgeries.function(output, a={"abs": "x"}, b={"abs": "x"}, c={"abs": form})


def with_atom(form):
    lemmas = EITHER_LEMMA, ABS_LEMMA
    return with_parts(forgeries.ABS, (Refutation({1: Q(1)}, (form,), lemmas, ()),))


def lists(starts, items, dtype=np.int64):
    return Lists(np.array(starts), np.array(items, dtype))


def with_steps(clauses=None, hints=None):
    held = Steps(clauses or Lists.of([()]), hints or Lists.of([(1,)]))
    return with_parts(forgeries.ABS, (Refutation({1: Q(1)}, (), (ABS_LEMMA,), held),))


def with_merges(function=forgeries.CANCELS, nodes=(2,), **changes):
    given = {"starts": [0, 1], "symbols": [1], "numerators": [1], "denominators": [1]} | changes
    targets = Rows(**{name: np.array(values) for name, values in given.items()})
    return with_parts(function, (), Merges(np.array(nodes), targets))


@dataclass(frozen=True)
class Trust:
    """A kind of part that has no rule."""

    goal: dict


def with_unknown(symbol):
    cancelling = Rays({1: Q(1), symbol: Q(1)}, None), Rays({1: Q(1), symbol: Q(-1)}, None)
    return with_parts(forgeries.with_abs({"a": 2}), cancelling)


def with_array(values):
    part = Rays({1: Q(1)}, None)
    vars(part)["table"] = values
    return with_parts(forgeries.ABS, (part,))


# Python can build what no file can hold. These claim what is false.
FALSE_OBJECTS = {
    "floats that round a remainder away": with_rows(NEAR_TIE, {GOAL: 1.0, ("floor", 1, 1): 1.0}),
    "parts that can be read only once": with_parts(
        forgeries.MINUS_ABS, iter([Refutation({1: Q(-1)}, (), (), ())])
    ),
    "eps whose square overflows": with_claim(NO_SUBGRADIENT, eps=1e200, verdict="stationary"),
    "negative denominator": with_merges(OPPOSITES, denominators=[-1]),
}
MALFORMED_OBJECTS = {
    "part of no known kind": with_parts(forgeries.ABS, (Trust({1: Q(1)}),)),
    "goal with a node that does not exist": with_unknown(7),
    "goal with a constant": with_unknown(-1),
    "floats in a part's array": with_array(np.array([0.5])),
    "floats among a part's big integers": with_array(np.array([1, 0.5], object)),
    "entry without a negation in a part's array": with_array(np.array([-128], np.int8)),
    "array outside a part": with_fields(
        forgeries.BY_HULL, upper=Hull(({0: Q(1)}, {0: Q(-1)}), np.array([1, 0]))
    ),
    "tangent as a bound": with_fields(forgeries.BY_SLOPE, lower=Tangent({0: Q(-1)}, {})),
    "penalty as a bound": with_fields(forgeries.BY_LEMMA, upper=Penalty(Q(0), Q(0), Proof((), ()))),
    "NaN as eps": with_claim(forgeries.BY_LEMMA, eps=math.nan),
    "NaN as a bound": with_claim(forgeries.BY_LEMMA, lower_sq=math.nan),
    "NaN as a multiplier": with_rows(forgeries.ABS, {GOAL: math.nan}),
    "NumPy integer": with_fields(forgeries.BY_SLOPE, lower=Slopes(({0: np.int64(-1)},))),
    "zero entry": with_fields(NO_SUBGRADIENT, lower=Slopes(({0: Q(1)}, {0: Q(0)}))),
    "negative index": with_fields(NO_SUBGRADIENT, lower=Slopes(({0: Q(1)}, {0: Q(-1), -1: Q(1)}))),
    "unknown kind of row": with_parts(
        forgeries.ABS, (Refutation({1: Q(1)}, (1,), (SIDE_LEMMA, ABS_LEMMA), ()),)
    ),
    "negative symbol": with_atom({-1: Q(1)}),
    "symbol beyond 64 bits": with_atom({2**63: Q(1)}),
    "merged node beyond 64 bits": with_parts(forgeries.CANCELS, (), (Merge(2**63, 1, Q(1)),)),
    "negative target that would join the one before": with_parts(
        forgeries.function(
            {"a": 1, "b": 1, "c": -1, "d": 1},
            a={"abs": {}},
            b={"abs": "x"},
            c={"abs": "x"},
            d={"abs": {}},
        ),
        (),
        (Merge(3, 2, Q(1, 2)), Merge(4, -2, Q(1, 2)), Merge(1, 1, Q(0))),
    ),
    "literal beyond 64 bits": with_parts(
        forgeries.ABS, (Refutation({1: Q(1)}, (), (ABS_LEMMA,), (Step((2**63,), (1,)),)),)
    ),
    "hints in a tuple": with_steps(hints=((1,),)),
    "hints in a list": with_steps(hints=Lists(np.array([0, 1]), [1])),
    "hints in a matrix": with_steps(hints=lists([0, 1], [[1]])),
    "hints of 32 bits": with_steps(hints=lists([0, 1], [1], np.int32)),
    "hint before the first step": with_steps(hints=lists([1, 2], [9, 1])),
    "hint after the last step": with_steps(hints=lists([0, 1], [1, 9])),
    "more lists of hints than clauses": with_steps(hints=Lists.of([(1,), (1,)])),
    "starts that fall": with_steps(lists([0, 1, 0], []), Lists.of([(1,), (1,)])),
    "literal without a negation": with_steps(Lists.of([(-(2**63),), ()]), Lists.of([(1,), (1,)])),
    "targets in a tuple": with_parts(forgeries.CANCELS, (), Merges(np.array([2]), ({1: Q(1)},))),
    "more nodes than targets": with_merges(
        with_third({"a": 2, "b": -1, "c": -1}, "x"), nodes=[2, 3]
    ),
    "denominator too many": with_merges(denominators=[1, 1]),
    "numerator too many": with_merges(numerators=[1, 1]),
    "fraction as a numerator": with_merges(numerators=[Fraction(1)]),
    "zero numerator": with_merges(
        with_third({"a": 1, "b": -1, "c": 1}, {}),
        nodes=[2, 3],
        starts=[0, 1, 2],
        symbols=[1, 1],
        numerators=[1, 0],
        denominators=[1, 1],
    ),
    "merge into two nodes": with_merges(
        with_third({"a": 1, "b": 1, "c": -1}, {"x": 2}),
        nodes=[3],
        starts=[0, 2],
        symbols=[1, 2],
        numerators=[1, 1],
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
        is_known = problem in (forgeries.CUSP, forgeries.PARABOLA)  # they have several variables
        assert is_known or not is_true(problem, document["claim"]), name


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


def test_honest_arrays_are_valid():
    assert check(*with_steps())
    assert check(*with_array(np.array([[1, -1]])))
    assert check(*with_array(np.array([2**70])))
    assert check(*with_merges())
    assert check(*with_merges(numerators=[2**70], denominators=[2**70]))
    assert check(*with_atom({0: Q(1)}))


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
    assert guards.outcome(check, *FALSE_OBJECTS["floats that round a remainder away"]) != "rejected"
    assert check(*with_parts(forgeries.MINUS_ABS, iter([Refutation({1: Q(-1)}, (), (), ())])))


def test_python_numbers_in_a_certificate_keep_their_exact_meaning():
    rows = {GOAL: 1, ("floor", 1, 0): Fraction(1, 2), ("floor", 1, 1): Q(1, 2)}
    assert check(*with_rows(forgeries.ABS, rows))
    assert check(*with_claim(forgeries.BY_SLOPE, eps=0.5, lower_sq=1.0))


def test_bounds_of_any_version_are_written_in_version_2():
    for pair in HONEST.values():
        sat2stat.save_certificate(certificate := read(pair)[1], "c.json")
        assert json.loads(Path("c.json").read_text())["version"] == 2
        assert sat2stat.load_certificate("c.json") == certificate


def reading(document):
    return guards.outcome(certificate_from_document, document, refusals=sat2stat.InputError)


def test_unreadable_files_are_refused():
    assert [name for name, (_, file) in UNREADABLE.items() if reading(file) != "rejected"] == []


@pytest.mark.parametrize("guard", guards.guards_of(certificate_file), ids=str)
def test_each_guard_of_the_reader_alone_stops_a_file(guard):
    with guard.removed():
        files = [*UNREADABLE.values(), *forged_boxes.UNREADABLE.values()]
        assert any(reading(document) != "rejected" for _, document in files)


def test_no_file_of_the_checker_is_left_out():
    tested = {Path(module.__file__).stem for module in (*CHECKERS, certificate_file)}
    others = {"constrained"}  # in test_constrained_guards.py
    for name in evidence.KINDS:  # each kind of part has its guard tests in a file of its own
        texts = [path.read_text("utf-8") for path in (ROOT / "tests").rglob(f"test_*{name}*.py")]
        assert any("guards_of(" in text for text in texts), name
        others.add(name)
    assert {
        path.stem for path in (ROOT / "stationarity/exact/check").glob("*.py")
    } == tested | others
