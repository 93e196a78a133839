"""Every guard of the near-stationarity checker has a forged witness that only it stops."""

import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import sat2stat
from stationarity.near import check as near
from stationarity.near.check import check_near, claims, duplicates, kinks, linearisation, rewriting
from stationarity.near.check.witness import Nearness
from tests import guards
from tests.stationarity.near.check import near_claims
from tests.stationarity.near.check.near_claims import claim, rows

MODULES = claims, duplicates, kinks, linearisation, rewriting
GUARDS = guards.guards_of(*MODULES)
# Without these two an enclosure is infinite and proves nothing, but the reason is lost.
ONLY_EXPLAIN = "no bounded derivative", "side that its constraint lacks"


def vee(x):
    return abs(x).sum()


def line(x):
    return x.sum()


def flat(x):
    return (0 * x).sum()


def barrier(x):
    return np.where(x < 0, -5.0, x).sum()


def one(value):
    return np.array([value])


def on_bound(constraints=None, multiplier=-1.0, at=0.0, **changes):
    """The least x with x >= 0."""
    constraints = constraints or NONNEGATIVE
    return claim(line, [at], constraints=constraints, multipliers=one(multiplier), **changes)


def better(**changes):
    fields = {"verdict": Nearness.IMPROVABLE, "point": one(-1.0), "epsilon": 1.0, "delta": 1.0}
    return claim(line, [0], **fields | changes)


def altered(**changes):
    return on_bound(replace(NONNEGATIVE, **changes))


def clarke_proof():
    """0 is a Clarke subgradient of -abs(x), though the slope at 0 is 1."""
    problem = sat2stat.AbsLinear(a=[0], b=[-1], Z=[[1]])
    return sat2stat.test(problem, notion="clarke", certificate=True).certificate


NONNEGATIVE = rows([[1]], [0], [np.inf])
FLAT = near_claims.frozen(flat, [0, 0])[0].certificate
THIRD = rows([[3]], [1], [1])
ONE_THIRD = one(Fraction(1, 3))
HONEST = [
    claim(vee, [0], 0),
    claim(flat, [0, 0], frozen=FLAT),
    claim(line, [0], x=one(1 / 3), point=ONE_THIRD, constraints=THIRD, multipliers=one(-1 / 3)),
    on_bound(),
    better(epsilon=0.999, delta=0.999),
]
FORGED = [
    ("another function", claim(vee, [0], 0, function="0" * 64)),
    ("only the slope 1", claim(line, [0])),
    ("only the distance 1", claim(vee, [0], 0, x=one(1.0))),
    ("only the distance 0.5", claim(vee, [0], 0, radius=0.5)),
    ("epsilon and delta", claim(line, [0], epsilon=np.inf)),
    ("epsilon and delta", claim(vee, [0], 0, delta=np.nan)),
    ("epsilon and delta", better(point=one(1.0), epsilon=-2.0, delta=0.5)),
    ("claims nothing", better(verdict=Nearness.UNKNOWN, epsilon=0.5, delta=0.5)),
    ("at the rate 1", better(epsilon=1.001, delta=0.5)),
    ("at the rate -inf", better(point=one(0.0), epsilon=0.5, delta=0.0)),
    ("with epsilon 0", better(epsilon=0.0, delta=0.5)),
    ("f jumps between", claim(barrier, [-1e-6], x=one(1e-6))),
    ("f jumps between", claim(barrier, [-1], verdict=Nearness.IMPROVABLE, x=one(1.0))),
    ("only 1 from x", better(epsilon=0.5, delta=1.001)),
    ("violates constraint 0", better(constraints=NONNEGATIVE, epsilon=0.5, delta=0.5)),
    ("violates constraint 0", on_bound(at=-1e-300)),
    ("violates constraint 0", on_bound(rows([[-1]], [-np.inf], [0]), 1.0, at=-1e-300)),
    ("violates constraint 0", on_bound(THIRD, -1 / 3, at=1 / 3)),
    ("violates constraint 0", altered(upper=one(np.nan))),
    ("contradict each other", claim(flat, [1], constraints=rows([[1], [1]], [1, 2], [1, 2]))),
    ("side that its constraint lacks", on_bound(rows([[1]], [-np.inf], [0]))),
    ("only the slope 1e+09", on_bound(at=1.0)),
    ("multipliers must be doubles", claim(vee, [0], 0, multipliers=[1.0])),
    ("multipliers must be finite", on_bound(multiplier=np.nan)),
    ("constraints are of the wrong type", claim(vee, [0], 0, constraints=None)),
    ("entries of the constraints must be doubles", altered(entries=[1.0])),
    ("two doubles as its sides", altered(upper=np.ones(2))),
    ("needs a row and a column", altered(columns=one(0.0))),
    ("outside the matrix", altered(columns=one(-1))),
    ("outside the matrix", altered(rows=one(1))),
    ("radius must be a positive double", claim(vee, [1e-4], 0, radius=-1e-3)),
    (
        "radius must be a positive double",
        claim(lambda x: -vee(3 * x - 1), [0], point=ONE_THIRD, radius=0.0),
    ),
    ("radius must be a positive double", claim(vee, [0], 0, radius=np.nan)),
    ("radius must be a positive double", claim(vee, [0], 0, radius="1e-9")),
    ("point must be doubles of shape", claim(vee, [0], 0, point=np.zeros(2))),
    ("point must be doubles of shape", claim(vee, [0], 0, point=np.zeros(1, complex))),
    ("point must be exact numbers", claim(vee, [0], 0, point=one(None))),
    ("x must be finite", claim(vee, [0], 0, x=one(np.nan))),
    ("x must be doubles of shape", claim(vee, [0], 0, x=np.zeros(0))),
    ("slopes must map positions", claim(vee, [0], slopes=None)),
    ("which is no kink", claim(vee, [0], slopes={0: one(0.0)})),
    ("slopes of node 1 must be doubles", claim(vee, [0], slopes={1: np.zeros(2)})),
    ("slopes of node 1 must be finite", claim(lambda x: vee(x) - line(x), [0], np.inf)),
    ("log is not proved finite", claim(lambda x: line(np.where(x > 0, np.log(x), 0)), [-1])),
    ("log is not proved finite", claim(lambda x: flat(np.log(x)), [1e-10])),
    ("divide has no bounded derivative", claim(lambda x: flat(1 / x), [1e-200], radius=1e-210)),
    ("a where may switch", claim(lambda x: line(np.where(x > 0, 0.0, 1.0)), [0])),
    ("proof is no certificate", claim(flat, [0, 0], frozen="proof")),
    ("linearisation's proof fails", claim(line, [0, 0], frozen=FLAT)),
    ("needs a Fréchet subgradient", claim(lambda x: -vee(x), [0], frozen=clarke_proof())),
    ("a norm near 0", claim(lambda x: abs(x[0]) - np.linalg.norm(x), [0, 0], frozen=FLAT)),
    ("too many to model", claim(lambda x: flat(np.sort(x[[0] * 32])), [0, 0], frozen=FLAT)),
]


def test_every_file_with_rules_is_searched_for_guards():
    files = {path.stem for path in Path(near.__file__).parent.glob("*.py")}
    tested = {module.__name__.rpartition(".")[2] for module in MODULES}
    assert files - tested == {"__init__", "witness", "arguments", "argument_files"}


def test_honest_witnesses_are_valid():
    assert [str(check) for pair in HONEST if not (check := check_near(*pair))] == []


def test_the_reason_states_the_claim_and_its_constraints():
    assert check_near(*on_bound()).reason == (
        "near-stationary under 1 linear constraint: "
        "some feasible point within 0.001 of x has slope at most 1e-06"
    )
    assert check_near(*HONEST[-1]).reason == (
        "improvable with no constraints: "
        "f is lower at a point at least 0.999 from x, by at least 0.999 times its distance"
    )


@pytest.mark.parametrize(("reason", "forgery"), FORGED, ids=[reason for reason, _ in FORGED])
def test_a_forgery_is_rejected_for_its_reason(reason, forgery):
    check = check_near(*forgery)
    assert not check.valid
    assert reason in check.reason


@pytest.mark.parametrize("guard", GUARDS, ids=str)
def test_each_guard_alone_stops_a_forgery(guard):
    words = set(re.findall(r"\w+", guard.text))
    likeliest = sorted(FORGED, key=lambda forged: -len(words & set(forged[0].split())))
    with guard.removed():
        if any(reason in guard.text for reason in ONLY_EXPLAIN):
            reason, forgery = likeliest[0]
            assert reason not in check_near(*forgery).reason
        elif guard.text == "radius > 0":  # so is eta / 0
            assert "only the slope inf" in check_near(*claim(vee, [0], 0, radius=0.0)).reason
        else:
            assert any(guards.outcome(check_near, *f) != "rejected" for _, f in likeliest)
