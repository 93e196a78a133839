"""Forgeries about programs, as (problem, certificate) pairs of JSON documents."""

import json

from stationarity.exact.check.certificate_file import certificate_text
from stationarity.problems.problem_file import problem_text
from tests.stationarity.exact.check import forgeries
from tests.stationarity.exact.check.forgeries import certificate, descent, no_descent
from tests.stationarity.exact.check.test_constrained_guards import FORGED


def program(output, *constraints, point=0, **nodes):
    """A program in the variable x."""
    fields = {"kind": "program", "point": [point], "constraints": [*constraints]}
    return forgeries.function(output, **nodes) | fields


def flat(**node):
    """A node at x = 0, with the claim that its slope is 0."""
    return program("a", a=node), no_descent()


def penalty(weight=0, margin=0, notion="frechet"):
    upper = {"type": "penalty", "weight": weight, "margin": margin}
    upper["proof"] = {"merges": [], "parts": []}
    return certificate(notion, "stationary", "0", "inf", upper=upper) | {"version": 3}


def tangent(direction, inward, notion="frechet"):
    lower = {"type": "tangent", "direction": direction, "inward": inward}
    return certificate(notion, "not-stationary", "0", "inf", lower=lower) | {"version": 3}


# abs(y - x^2) - abs(y) + y, whose linearisation is y although 0 is a Clarke subgradient
SLIVER = {
    "kind": "program",
    "variables": ["x", "y"],
    "nodes": [
        {"name": "s", "power": [{"x": 1}, 2]},
        {"name": "a", "abs": {"y": 1, "s": -1}},
        {"name": "b", "abs": {"y": 1}},
    ],
    "output": {"a": 1, "b": -1, "y": 1},
}
RISES = forgeries.edited(
    (SLIVER, forgeries.ascent({"1": "1"}, 1, direction={"1": "1"}) | {"dimension": 2}),
    "lower",
    merges=[[4, 3, "1"]],
)

INVALID = {
    name: (json.loads(problem_text(problem)), json.loads(certificate_text(evidence)))
    for name, (problem, evidence) in FORGED.items()
} | {
    "Clarke bound that only the linearisation has": RISES,
    "penalty as a bound on a distance": (program(0), penalty()),
    "weight below zero": (program(0, {"le": -1}), penalty(weight=-1)),
    "margin below zero": (program(0, {"le": -1}), penalty(margin=-1)),
    "node in the direction": (program("x", {"le": -1}), tangent({"0": -1, "5": 1}, {})),
    "node in the inward vector": (program("x", {"le": -1}), tangent({"0": -1}, {"5": 1})),
    "x^2 taken for flat at 1": (program("a", point=1, a={"power": ["x", 2]}), no_descent()),
    "exp taken for falling": (program("a", a={"exp": "x"}), descent({"0": "1"})),
}

ONE_MORE = {"x": 1, "1": 1}
UNREADABLE = {
    "smooth node in a graph": (forgeries.function(0, a={"exp": "x"}), no_descent()),
    "infeasible point": (program(0, {"le": 1}), penalty()),
    "point off an equation": (program(0, {"eq": -1}), penalty()),
    "irrationally infeasible point": (
        program(0, {"le": {"e": 1, "1": -2}}, e={"exp": 1}),
        penalty(),
    ),
    "penalty in an old version": (program(0, {"le": -1}), penalty() | {"version": 2}),
    "root at 0": flat(sqrt="x"),
    "fractional power at 0": flat(power=["x", "3/2"]),
    "logarithm at 0": flat(log="x"),
    "logarithm of a negative number": flat(log=-1),
    "division by 0": flat(quotient=[0, "x"]),
    "jump": flat(where=["x", 1, 0]),
    "tip of a norm": flat(norm=["x", "x"]),
    "empty norm": flat(norm=[]),
    "irrational slope": flat(exp=ONE_MORE),
    "exponent 0": flat(power=[ONE_MORE, 0]),
    "variable exponent": flat(power=[1, ONE_MORE]),
    "abs as a smooth power": flat(abs_power=["x", 1]),
    "huge power": flat(power=[2, 30_000_002]),
    "kink on an undecided side": (
        program("a", r={"sqrt": 2}, p={"product": ["r", "r"]}, a={"max": [{"p": 1, "x": -1}, 2]}),
        no_descent(),
    ),
}
