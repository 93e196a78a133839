"""Forged proofs by cuts, as (problem, certificate) pairs of JSON documents, for any checker.

The four tables mean what they do in `forgeries.py`. For a function of x and t = abs(x), the rows
are: 0 the goal, 1 x - t, 2 -x - t, then each gauge less 1, and then those of the splits.
"""

import json

from tests.stationarity.exact.check.forged_boxes import PART, in_plane
from tests.stationarity.exact.check.forgeries import (
    ABS,
    MINUS_ABS,
    edited,
    function,
    no_descent,
    with_abs,
)


def by_cuts(problem, goal, tree, **others):
    dimension = len(problem["variables"])
    part = {"type": "cuts", "goal": goal, "lines": [], "scales": [1] * dimension, "gauges": []}
    certificate = no_descent(part | {"tree": tree} | others)
    pair = problem, certificate | {"version": 2, "dimension": dimension}
    return tuple(json.loads(json.dumps(pair)))  # the keys of forms become texts


def of_abs(*tree, **others):
    return by_cuts(ABS, {1: 1}, tree, **others)


def of_minus_abs(*tree, **others):
    return by_cuts(MINUS_ABS, {1: -1}, tree, **others)


def of_slope(a, b, *tree, **others):
    """a x + b abs(x)."""
    return by_cuts(with_abs({"x": a, "a": b}), {0: a, 1: b}, tree, **others)


def cut(form, bound):
    return {"form": form, "bound": bound}


EXACT = "0 2 1 1 2 1"  # twice abs(x) < 0 and both floors sum to 0 < 0
GAP = in_plane({"a": 1}, a={"abs": {"x": 1, "y": -1}})
TILTED_GAP = in_plane({"a": 1, "y": "1/2"}, a={"abs": {"x": 1, "y": -1}})
# abs(x) - abs(y), which is 0 at (1, 1) but not constant along it.
SADDLE = in_plane({"a": 1, "b": -1}, a={"abs": "x"}, b={"abs": "y"})
DENTED = function({"a": 2, "b": -1}, a={"abs": "x"}, b={"max": [{"x": 1}, {"x": -1}, {"x": "1/2"}]})
MINUS_X = function({"x": -1})
DIAGONAL = {0: 1, 1: 1}

HONEST = {
    "the documented example": of_slope(
        1, 2, None, "0 1 2 1 6 1", "2 1 3 1 6 2", "1 1 3 1 6 2", scales=[2], gauges=[{1: 1}]
    ),
    "one exact sum": of_abs(EXACT),
    "a row cited twice": of_abs("0 1 1 1 0 1 2 1"),
    "rounded multipliers": of_abs(None, "0 99 2 100 5 101", "0 101 1 100 5 99"),
    "long multipliers": of_abs(f"0 {2 * 10**400} 1 {10**400} 2 {10**400}"),
    "a split on a form": of_abs(cut({0: 1}, 0), "0 1 1 1 5 1", "0 1 2 1 5 1"),
    "a bound that is refuted at once": of_abs(cut({0: 1}, "3/2"), "5 1", EXACT),
    "a split on a maximum": by_cuts(
        DENTED, {1: 2, 2: -1}, [2, "0 2 1 3 2 1 8 2", "0 2 1 1 2 3 8 2", "0 4 1 5 2 3 8 4"]
    ),
    "a line": by_cuts(GAP, {2: 1}, [EXACT], lines=[DIAGONAL]),
    "a pivot has no reach": by_cuts(
        GAP, {2: 1}, [None, "0 1 2 1 7 1", "0 1 1 1 7 1", "7 1", "7 1"], lines=[DIAGONAL]
    ),
}

FALSE = {
    "negative margin": of_minus_abs("0 1"),
    "margin of 0 without the goal": by_cuts(MINUS_X, {0: -1}, [None, "0 1 3 1", "2 1 3 1"]),
    "no tree": of_minus_abs(),
    "last gauge left out": by_cuts(MINUS_X, {0: -1}, [None, "0 1 3 1"]),
    "last arm left out": of_slope(2, -1, 1, "0 2 2 1 5 3"),
    "second side left out": by_cuts(MINUS_X, {0: -1}, [cut({0: -1}, 0), "0 1 3 1"]),
    "row of the other case": by_cuts(MINUS_X, {0: -1}, [cut({0: -1}, 0), "0 1 3 1", "0 1 3 1"]),
    "negative multiplier": of_minus_abs("3 -1 4 -1"),
    "goal with the multiplier 0": of_minus_abs("0 0"),
    "negative row": by_cuts(MINUS_X, {0: -1}, [cut({0: -1}, 0), "0 1 3 1", "0 1 -1 1"]),
    "negative scale": by_cuts(MINUS_X, {0: -1}, ["0 1"], scales=[-1]),
    "zero scale": by_cuts(MINUS_X, {0: -1}, ["0 1"], scales=[0]),
    "line along which the goal falls": by_cuts(MINUS_X, {0: -1}, ["0 1"], lines=[{0: 1}]),
    "line along which the goal rises": by_cuts(
        TILTED_GAP, {1: "1/2", 2: 1}, [EXACT], lines=[DIAGONAL]
    ),
    "line across a kink": by_cuts(SADDLE, {2: 1, 3: -1}, [EXACT], lines=[DIAGONAL]),
    "line whose last entry is 0": by_cuts(
        in_plane({"a": 1, "x": -1, "y": -1}, a={"max": [{"x": 1}, {"x": 1, "y": "1/2"}]}),
        {0: -1, 1: -1, 2: 1},
        ["0 1 1 1"],
        lines=[{0: 1, 1: 0}],
    ),
    "line through a node": of_minus_abs("0 1", lines=[{1: 1}]),
}

MALFORMED = {
    "leaf after the last case": of_abs(EXACT, EXACT),
    "row that does not exist yet": of_abs(EXACT + " 5 1"),
    "empty leaf": of_abs(""),
    "row without a multiplier": of_abs(EXACT + " 1"),
    "two spaces": of_abs(EXACT.replace(" ", "  ")),
    "multiplier with a leading zero": of_abs("0 02 1 1 2 1"),
    "digits that are not ASCII": of_abs("0 ٢ 1 1 2 1"),
    "line break after a leaf": of_abs(EXACT + "\n"),
    "split on a variable": of_abs(0, EXACT, EXACT),
    "split on no symbol": of_abs(2, EXACT, EXACT),
    "split on a form in no symbol": of_abs(cut({7: 1}, 0), EXACT, EXACT),
    "gauge in no symbol": of_abs(EXACT, gauges=[{7: 1}]),
    "scale too many": of_abs(EXACT, scales=[1, 1]),
    "scale too few": of_abs(EXACT, scales=[]),
    "line of length 0": of_abs(EXACT, lines=[{}]),
    "line in a variable that the goal lacks": by_cuts(
        in_plane({"a": 1}, a={"abs": "x"}), {2: 1}, [EXACT], scales=[1], lines=[{1: 1}]
    ),
    "two lines with one pivot": by_cuts(GAP, {2: 1}, [EXACT], lines=[DIAGONAL, DIAGONAL]),
}

UNREADABLE = {
    "version 1": edited(of_abs(EXACT), "", version=1),
    "unknown key": of_abs(EXACT, norm=None),
    "tree that is no list": edited(of_abs(), PART, tree=EXACT),
    "leaf that is a list": of_abs([0, 2, 1, 1, 2, 1]),
    "split that is a truth value": of_abs(True, EXACT, EXACT),
    "split without a bound": of_abs({"form": {0: 1}}, EXACT, EXACT),
    "split with another key": of_abs(cut({0: 1}, 0) | {"side": 1}, EXACT, EXACT),
    "bound that is no number": of_abs(cut({0: 1}, "inf"), EXACT, EXACT),
    "gauge with a constant": of_minus_abs(None, "3 1", "3 1", "3 1", gauges=[{-1: 2}]),
    "scale that is no number": of_abs(EXACT, scales=["one"]),
    "lines that are no list": of_abs(EXACT, lines={}),
}
