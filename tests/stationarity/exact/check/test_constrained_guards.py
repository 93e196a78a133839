"""Every guard of the rules `penalty` and `tangent` has a forgery that only it stops."""

import math
from dataclasses import replace

import pytest

import sat2stat
from sat2stat import maximum, minimum
from solvers.kernel.proof import Proof
from solvers.kernel.rational import Q
from stationarity.exact.check import constrained
from stationarity.exact.check.bounds import check
from stationarity.exact.check.certificate import Certificate, Claim, Penalty, Tangent
from stationarity.problems.notions import Notion, Verdict
from tests import guards

x, y = sat2stat.variables(2)
(t,) = sat2stat.variables(1)
NOTHING = Proof((), ())


def at(function, *constraints, point=None):
    return function.at(point, constraints=constraints)


def proof(problem, notion="frechet"):
    certificate = sat2stat.test(problem, notion=notion, certificate=True).certificate
    assert check(problem, certificate)
    return certificate


def claimed(problem, notion, verdict, **evidence):
    claim = Claim(Notion(notion), Q(0), Verdict(verdict), Q(0), math.inf)
    return problem, Certificate(claim, problem.dimension, **evidence)


def tangent(problem, direction, inward=(), notion="frechet"):
    vectors = ({i: Q(v) for i, v in enumerate(vector) if v} for vector in (direction, inward))
    return claimed(problem, notion, "not-stationary", lower=Tangent(*vectors))


def penalty(problem, weight, margin, notion="frechet", steps=NOTHING):
    return claimed(problem, notion, "stationary", upper=Penalty(Q(weight), Q(margin), steps))


def with_claim(problem, **changes):
    honest = proof(problem)
    return problem, replace(honest, claim=replace(honest.claim, **changes))


WALL = at(-t, t <= 0)
MPEC = at(x + y - minimum(4 * x, 4 * y), minimum(x, y) == 0)
VALLEY = abs(x).at()
FORGED = {
    "another point": (at(-t, t <= 0, point=[-1]), proof(WALL)),
    "another constraint": (at(-t, t >= 0), proof(WALL)),
    "an equation relaxed": (at(x + y - minimum(4 * x, 4 * y), minimum(x, y) >= 0), proof(MPEC)),
    "no constraint": ((-t).at(), proof(WALL)),
    "too small a weight": penalty(WALL, "1/2", 0, steps=proof(WALL).upper.proof),
    "negative weight": penalty(at(t - t, t <= 1), -1, 0),
    "negative margin": penalty(at(-abs(t), t <= 1), 0, -1),
    "sharp without a margin": penalty(at(t - t, t <= 0), 0, 0, "sharp"),
    "sharp along a valley": penalty(VALLEY, 0, 1, "sharp"),
    "sharp along a ridge of ties": penalty((maximum(x, y) - (x + y) / 2).at(), 0, 1, "sharp"),
    "Clarke": with_claim(WALL, notion=Notion.CLARKE),
    "a distance": with_claim(WALL, upper_sq=Q(0)),
    "an eps": with_claim(WALL, eps=Q(1)),
    "the other verdict": with_claim(WALL, verdict=Verdict.NOT_STATIONARY),
    "descent that ignores the constraint": (WALL, proof((-t).at())),
    "infeasible direction": tangent(WALL, [1]),
    "direction off an equation": tangent(at(t, t == 0), [-1]),
    "level direction": tangent(at(x, x >= 0), [0, 1]),
    "rising direction": tangent(abs(t).at(), [1], notion="sharp"),
    "zero direction": tangent(abs(t).at(), [0], notion="sharp"),
    "direction with an entry for a node": tangent(abs(t).at(), [0, 1], notion="sharp"),
    "vanishing gradient": tangent(at(t, t**2 <= 0), [-1]),
    "the same, for sharp": tangent(at(t - t, t**2 <= 0), [1], notion="sharp"),
    "cusp": tangent(at(x, y >= x**2, y <= 0), [-1, 0]),
    "inward vector that leaves": tangent(at(x, y >= x**2, y <= 0), [-1, 0], [0, 1]),
    "curve against a flat pair": tangent(at(x, y <= 0, y >= 0, y == x**2), [-1, 0]),
    "curve under a kink": tangent(at(x, maximum(x**2 - y, y) <= 0), [-1, 0]),
    "curve beside a kink": tangent(at(x, y + 2 * abs(y) + x**2 == 0), [-1, 0]),
}


def test_honest_evidence_is_valid():
    assert check(*penalty(abs(t).at(), 0, 1, "sharp"))
    assert check(*tangent(at(x, y == x**2), [-1, 0]))
    assert check(*tangent(at(x, y >= x**2, y >= 2 * x**2), [-1, 0], [0, 1]))


def test_forgeries_are_rejected():
    assert [name for name, pair in FORGED.items() if check(*pair)] == []


@pytest.mark.parametrize(
    "guard", [g for g in guards.guards_of(constrained) if "limits." not in g.text], ids=str
)
def test_each_guard_alone_stops_a_forgery(guard):
    with guard.removed():
        assert any(guards.outcome(check, *pair) != "rejected" for pair in FORGED.values())
