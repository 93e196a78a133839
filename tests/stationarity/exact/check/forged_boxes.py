"""Forged proofs by boxes, as (problem, certificate) pairs of JSON documents, for any checker.

The four tables mean what they do in `forgeries.py`. Unless it says otherwise, a function has the
one variable x, which is the rule's symbol 0, and its first switch is symbol 1.
"""

from tests.stationarity.exact.check.forgeries import (
    ABS,
    FALLS_LEFT,
    FALLS_RIGHT,
    MINUS_ABS,
    edited,
    function,
    no_descent,
    with_abs,
)

GRID = 2**22
PART = "upper proof parts 0"


def by_boxes(problem, goal, tree, scales=3):
    """`scales` may be their number, for all ones."""
    listed = ["1"] * scales if isinstance(scales, int) else scales
    goal = {str(symbol): str(value) for symbol, value in goal.items()}
    part = {"type": "boxes", "goal": goal, "scales": listed, "tree": tree}
    dimension = len(problem["variables"])
    return problem, {**no_descent(part), "version": 2, "dimension": dimension}


def in_plane(output, **nodes):
    """A function of x and y, which are the symbols 0 and 1."""
    return {**function(output, **nodes), "variables": ["x", "y"]}


def of_abs(*tree):
    return by_boxes(ABS, {1: 1}, [*tree])


def with_slope(slope):
    """abs(x) - slope * x, whose least value on the faces is 1 - slope."""
    return by_boxes(with_abs({"x": f"-{slope}", "a": 1}), {0: f"-{slope}", 1: 1}, ["", ""])


def many_kinks(count):
    names = [f"n{index}" for index in range(count)]
    problem = function(dict.fromkeys(names, 1), **{name: {"abs": "x"} for name in names})
    goal = dict.fromkeys(range(1, count + 1), 1)
    return by_boxes(problem, goal, ["", ""], ["1"] * (count + 1) + [str(count)])


BY_FACES = of_abs("", "")
NORM = in_plane({"a": 1, "b": 1}, a={"abs": "x"}, b={"abs": "y"})
# 3 max(abs(x), abs(y)) - 2 abs(y); the maximum takes the switches 3, 4 and 5.
DENTED = in_plane(
    {"a": -2, "m": 3}, a={"abs": "y"}, m={"max": [{"x": 1}, {"x": -1}, {"y": 1}, {"y": -1}]}
)
# Positive at the corners of the square, and negative between them.
NOTCHED = in_plane({"a": -1, "b": 2}, a={"abs": "x"}, b={"abs": "y"})
_ON_NOTCHED = {2: -1, 3: 2}

HONEST = {
    "two faces": BY_FACES,
    "the documented example": by_boxes(
        with_abs({"x": 1, "a": 2}), {0: 1, 1: 2}, ["", 1, "", "1 5"]
    ),
    "a split of a fixed variable": of_abs(0, "", "", ""),
    "a second sign replaces the first": of_abs("", 1, 1, "", "", ""),
    "hints beyond their range": of_abs("1 -999999999", 1, "1 999999999", "1 -999999999"),
    "slopes as hints": by_boxes(NORM, {2: 1, 3: 1}, ["3 0", "3 0", "2 0", "2 0"], 5),
    "splits on variables": by_boxes(NORM, {2: 1, 3: 1}, [1, "", ""] * 2 + [0, "", ""] * 2, 5),
    "pushes as hints": by_boxes(
        NORM, {2: 1, 3: 1}, [3, "3 1024", "3 1024"] * 2 + [2, "2 1024", "2 1024"] * 2, 5
    ),
    "a maximum": by_boxes(DENTED, {2: -2, 3: 3}, [1, "", ""] * 2 + [0, "", ""] * 2, 7),
    "scales beyond doubles": by_boxes(ABS, {1: 1}, ["", ""], ["1", "1/1000", f"1/{10**400}"]),
    "the least margin": with_slope(f"{GRID - 11}/{GRID}"),
}

FALSE = {
    "negative bound": by_boxes(MINUS_ABS, {1: -1}, ["", ""]),
    "last face left out": by_boxes(with_abs({"x": -2, "a": 1}), {0: -2, 1: 1}, [""]),
    "second half left out": by_boxes(with_abs({"x": -2, "a": 1}), {0: -2, 1: 1}, ["", 1, ""]),
    "no tree": by_boxes(MINUS_ABS, {1: -1}, []),
    "negative scale of the goal": by_boxes(MINUS_ABS, {1: -1}, ["", ""], ["1", "1", "-1"]),
    "negative scale of a switch": by_boxes(MINUS_ABS, {1: -1}, ["", ""], ["1", "-1", "1"]),
    "descent below the grid": with_slope(f"{10**30 + 1}/{10**30}"),
    "weights that round to zero": by_boxes(FALLS_LEFT, {0: 1, 1: -1}, ["", ""], ["1", "1", "1e30"]),
    "weights beyond doubles": by_boxes(
        FALLS_RIGHT, {0: -1, 1: -1}, ["", ""], ["1", "1e-400", "1e-400"]
    ),
    "slope above 1": by_boxes(with_abs({"x": -2, "a": 1}), {0: -2, 1: 1}, ["", "1 4096"]),
    "slope below -1": by_boxes(with_abs({"x": 2, "a": 1}), {0: 2, 1: 1}, ["1 -4096", ""]),
    "negative push": by_boxes(MINUS_ABS, {1: -1}, [1, "1 -4096", "", 1, "", "1 -4096"]),
    "push without a sign": by_boxes(MINUS_ABS, {1: -1}, ["1 4096", "1 -4096"]),
    "descent between the corners": by_boxes(NOTCHED, _ON_NOTCHED, [1, "", ""] * 2 + ["", ""], 5),
}

MALFORMED = {
    "too little margin": with_slope(f"{GRID - 10}/{GRID}"),
    "zero on a ray": with_slope("1"),
    "leaf too many": of_abs("", "", ""),
    "split on the goal": of_abs("", 2, "", ""),
    "split on a negative symbol": of_abs("", -1, "", ""),
    "scale too many": by_boxes(ABS, {1: 1}, ["", ""], 4),
    "scale too few": by_boxes(ABS, {1: 1}, ["", ""], 2),
    "zero scale": by_boxes(ABS, {1: 1}, ["", ""], ["1", "0", "1"]),
    "hint for a variable": of_abs("", "0 1024"),
    "hint for a negative symbol": of_abs("-1 -1024", ""),
    "hint for the goal": of_abs("", "2 1024"),
    "hint twice": of_abs("", "1 1024 1 1024"),
    "hints in falling order": by_boxes(NORM, {2: 1, 3: 1}, ["3 0 2 -1024", "3 0", "2 0", "2 0"], 5),
    "hint without a value": of_abs("", "1"),
    "hint of ten digits": of_abs("", "1 1000000000"),
    "hint with a plus": of_abs("", "1 +1024"),
    "hints with two spaces": of_abs("", "1  1024"),
    "hints with a line break": of_abs("", "1 1024\n"),
    "too many symbols": many_kinks(1000),
}

UNREADABLE = {
    "no tree at all": edited(
        BY_FACES, "upper proof", parts=[{"type": "boxes", "goal": {"1": "1"}}]
    ),
    "unknown key": edited(BY_FACES, PART, bits=22),
    "tree in a string": edited(BY_FACES, PART, tree=""),
    "null in the tree": of_abs("", None),
    "true in the tree": of_abs("", True, "", ""),
    "list in the tree": of_abs("", [1, 1024]),
    "scale that is no number": by_boxes(ABS, {1: 1}, ["", ""], ["1", "one", "1"]),
}
