"""Forged certificates, as (problem, certificate) pairs of JSON documents, for any checker.

`FALSE` ones claim what is not so, and break one rule each. `MALFORMED` ones break a rule that
keeps a proof in shape. `UNREADABLE` ones are not certificate files. `HONEST` ones are the valid
proofs from which many of the others are made.

Most functions have the single variable x, which is symbol 0. Their nodes a and b are the
symbols 1 and 2.
"""

import copy
from fractions import Fraction


def function(output, **nodes):
    named = [{"name": name, **node} for name, node in nodes.items()]
    return {"kind": "graph", "variables": ["x"], "nodes": named, "output": output}


def with_abs(output):
    return function(output, a={"abs": "x"})


LINE = function({"x": 1})
ABS = with_abs({"a": 1})
MINUS_ABS = with_abs({"a": -1})
FALLS_RIGHT = with_abs({"x": -1, "a": -1})  # min(0, -2x)
FALLS_LEFT = with_abs({"x": 1, "a": -1})  # min(0, 2x)
RISES = with_abs({"x": 2, "a": 1})  # max(x, 3x)
CANCELS = function({"a": 1, "b": -1}, a={"abs": "x"}, b={"abs": "x"})
NESTED = function({"b": -1}, a={"abs": "x"}, b={"abs": {"a": 1, "x": -1}})  # min(0, 2x)


def certificate(notion, verdict, lower_sq, upper_sq, *, eps="0", dimension=1, **evidence):
    bounds = {"lower_sq": lower_sq, "upper_sq": upper_sq}
    claim = {"notion": notion, "eps": eps, "verdict": verdict, **bounds}
    header = {"format": "sat2stat-certificate", "version": 1, "dimension": dimension}
    return {**header, "claim": claim, "lower": None, "upper": None, **evidence}


def lemma(clause, *cases, **split):
    return {"clause": clause, "cases": list(cases), **split}


def part(goal, *lemmas, booleans=(), steps=()):
    return {"goal": goal, "booleans": [*booleans], "lemmas": [*lemmas], "steps": [*steps]}


def no_descent(*parts, merges=()):
    proof = {"merges": [*merges], "parts": [*parts]}
    upper = {"type": "subgradient", "vector": {}, "face": {}, "proof": proof}
    return certificate("frechet", "stationary", "0", "0", upper=upper)


def typed(kind, goal, **fields):
    return no_descent({"type": kind, "goal": goal, **fields}) | {"version": 2}


def hull(points, weights, notion="clarke"):
    upper = {"type": "hull", "points": [{"0": x} for x in points], "weights": weights}
    return certificate(notion, "stationary", "0", "0", upper=upper)


def descent(direction, notion="frechet", lower_sq="1"):
    lower = {"type": "slopes", "directions": [direction]}
    return certificate(notion, "not-stationary", lower_sq, "inf", lower=lower)


def ascent(goal, rate, proof=None, direction=None):
    parts = [{"goal": goal, "rate": str(rate), "proof": proof}]
    lower = {"type": "secants", "direction": direction or {"0": "1"}, "merges": [], "parts": parts}
    return certificate("clarke", "not-stationary", str(rate * rate), "inf", lower=lower)


def edited(pair, path, **changes):
    """A copy in which the object at a path such as "upper proof parts 0" has other entries."""
    problem, document = copy.deepcopy(pair)
    place = document
    for key in path.split():
        place = place[int(key) if key.isdigit() else key]
    place.update(changes)
    return problem, document


def abs_is_stationary(rows):
    return ABS, no_descent(part({"1": "1"}, lemma([], rows)))


def minus_abs_is_stationary(*lemmas, **rest):
    return MINUS_ABS, no_descent(part({"1": "-1"}, *lemmas, **rest))


def falls_right_is_stationary(*steps):
    """Two true lemmas: descent needs x >= 0; and x >= 0 or not."""
    needs_right = lemma([1], {"goal": "1", "ceiling 1 1": "1"})
    either_side = lemma([-1, 1], {"sign 1": "1", "floor 1 1": "1", "ceiling 1 0": "1"})
    goal = {"0": "-1", "1": "-1"}
    return FALLS_RIGHT, no_descent(part(goal, either_side, needs_right, booleans=[1], steps=steps))


def by_boolean(goal, node, if_true, if_false):
    lemmas = lemma([-1], if_true), lemma([1], if_false)
    return no_descent(part(goal, *lemmas, booleans=[node], steps=["0 1 2"]))


ABS_ROWS = {"goal": "2", "floor 1 0": "1", "floor 1 1": "1"}
RISES_GOAL = {"0": "2", "1": "1"}
SUM, DIFFERENCE = {"1": "1", "2": "1"}, {"1": "1", "2": "-1"}
PART = "upper proof parts 0"

BY_LEMMA = abs_is_stationary(ABS_ROWS)
BY_STEPS = edited(BY_LEMMA, PART, steps=["0 1"])
BY_MERGE = CANCELS, no_descent(merges=[[2, 1, "1"]])
BY_RAYS = ABS, typed("rays", {"1": "1"}, norm=1)
BY_BOXES = ABS, typed("boxes", {"1": "1"}, scales=[1, 1, 1], tree=["", ""])
BY_HULL = MINUS_ABS, hull(["1", "-1"], ["1/2", "1/2"])
BY_SLOPE = LINE, descent({"0": "-1"})
BY_INTERVALS = RISES, ascent(RISES_GOAL, 1)
BY_CASES = RISES, ascent(RISES_GOAL, 1, [1, None, None])

TANGENT = {"type": "tangent", "direction": {"0": "-1"}, "inward": {}}

HONEST = {
    "rays": BY_RAYS,
    "boxes": BY_BOXES,
    "one lemma": BY_LEMMA,
    "a lemma and a step": BY_STEPS,
    "a merge": BY_MERGE,
    "a hull": BY_HULL,
    "a descent direction": BY_SLOPE,
    "interval arithmetic": BY_INTERVALS,
    "cases": BY_CASES,
}

# max(w/2 + u relu(v), w/2 - abs(w)) at u = v = w = 0 has the local model w/2. The second piece is
# the larger on a cusp, which the local model does not see. Its slopes make 0 a Clarke subgradient.
CUSP = {
    "kind": "nnt",
    "Y": [[1, 0], [-1, 0], [0, 1], [1, 0], [-1, 0]],
    "groups": [[0, 1, 2], [3, 4]],
    "u": ["1/2", "-1/2", 0, "-1/2", "-3/2"],
    "w": [0, 0],
}
_EITHER_SIGN = [8, None, {"7": "1", "8": "1"}]
_CUSP_RISES = CUSP, ascent({"12": "1"}, Fraction(1, 2), [7, *_EITHER_SIGN * 2], {"5": "1"})

# abs(y - x^2) - abs(y) + y is Clarke stationary at 0, although its linearisation is y.
PARABOLA = function(
    {"a": 1, "b": -1, "y": 1}, s={"power": ["x", 2]}, a={"abs": {"y": 1, "s": -1}}, b={"abs": "y"}
) | {"kind": "program", "variables": ["x", "y"]}

FALSE = {
    # The claim
    "Clarke bound of the linearisation alone": edited(
        (PARABOLA, ascent({"1": "1"}, 1, direction={"1": "1"}) | {"dimension": 2}),
        "lower",
        merges=[[4, 3, "1"]],
    ),
    "notion that the local model does not decide": edited(
        edited(_CUSP_RISES, "", dimension=7),
        "lower",
        merges=[[8, 7, "-1"], [10, 7, "1"], [11, 7, "-1"]],
    ),
    "negative eps": edited(BY_LEMMA, "claim", eps="-1"),
    "lower bound above the evidence": edited(BY_SLOPE, "claim", lower_sq="2"),
    "upper bound below the evidence": edited(BY_SLOPE, "claim", upper_sq="1/2", lower_sq="1/4"),
    "verdict against the bounds": edited(BY_SLOPE, "claim", verdict="stationary"),
    # Directions, subgradients and hulls
    "descent as a Clarke bound": (MINUS_ABS, descent({"0": "1"}, "clarke")),
    "descent as a limiting bound": (FALLS_RIGHT, descent({"0": "1"}, "limiting")),
    "direction that ascends": (ABS, descent({"0": "1"})),
    "subgradient with an entry for a node": edited(
        edited((MINUS_ABS, no_descent()), "upper", vector={"1": "-1"}),
        "claim",
        upper_sq="1",
        eps="1",
    ),
    "Frechet subgradient on a face": edited((FALLS_RIGHT, no_descent()), "upper", face={"0": "-1"}),
    "hull as a Frechet bound": edited(BY_HULL, "claim", notion="frechet"),
    "hull as a limiting bound": edited(BY_HULL, "claim", notion="limiting"),
    "hull weights that sum to 0": (LINE, hull(["1"], ["0"])),
    "negative hull weight": (RISES, hull(["1", "-1"], ["-1/2", "3/2"])),
    # Rates
    "secant direction with an entry for a node": (
        ABS,
        ascent({"1": "1"}, 1, {"merges": [], "parts": []}, direction={"1": "1"}),
    ),
    "summands of another function": (ABS, ascent({"0": "1"}, 1)),
    "rate beyond interval arithmetic": (ABS, ascent({"1": "1"}, 1)),
    "rate without its secant proof": (ABS, ascent({"1": "1"}, 1, {"merges": [], "parts": []})),
    "negative rate": (ABS, ascent({"1": "1"}, -1)),
    # Cases
    "slow case": (ABS, ascent({"1": "1"}, 1, [1, None, None])),
    "case left open": (ABS, ascent({"1": "1"}, 1, [1, None])),
    "case closed by no weights": (ABS, ascent({"1": "1"}, 1, [1, None, {}])),
    "case closed by a sum that is not zero": (ABS, ascent({"1": "1"}, 1, [1, None, {"1": "1"}])),
    "case closed by a negative weight": (
        CANCELS,
        ascent(DIFFERENCE, 1, [1, 2, DIFFERENCE, SUM, 2, SUM, DIFFERENCE]),
    ),
    "case closed by a switch that is zero": (
        NESTED,
        ascent({"2": "-1"}, 2, [1, 2, {"2": "1"}, {"2": "1"}, 2, None, {"1": "2", "2": "1"}]),
    ),
    # Merges and parts
    "goals of another function": (MINUS_ABS, no_descent()),
    "merge with the wrong factor": (
        function({"a": 1, "b": -1}, a={"abs": "x"}, b={"abs": {"x": 2}}),
        no_descent(merges=[[2, 1, "1"]]),
    ),
    "merge with the factor 0": (MINUS_ABS, no_descent(merges=[[1, 1, "0"]])),
    "merge into a maximum": (
        function({"a": 1, "b": -1}, a={"max": ["x", {"x": 2}]}, b={"abs": "x"}),
        no_descent(merges=[[2, 1, "1"]]),
    ),
    "merge of a maximum": (
        function({"a": 1, "b": -1}, a={"abs": "x"}, b={"max": ["x", {"x": 2}]}),
        no_descent(merges=[[2, 1, "1"]]),
    ),
    # Lemmas
    "Boolean for a node with three arms": (
        function({"a": 1, "b": -1}, a={"abs": "x"}, b={"max": [0, 0, {"x": 2}]}),
        by_boolean(
            DIFFERENCE, 2, {**ABS_ROWS, "ceiling 2 0": "2"}, {**ABS_ROWS, "ceiling 2 1": "2"}
        ),
    ),
    "negative arm": (
        function({"a": -1}, a={"max": [0, "x"]}),
        by_boolean(
            {"1": "-1"}, 1, {"goal": "1", "ceiling 1 0": "1"}, {"goal": "1", "ceiling 1 -2": "1"}
        ),
    ),
    "split that skips an arm": (
        FALLS_LEFT,
        no_descent(
            part({"0": "1", "1": "-1"}, lemma([], {"goal": "1", "ceiling 1 0": "1"}, split=1))
        ),
    ),
    "lemma without a case": minus_abs_is_stationary(lemma([])),
    "negative multipliers": minus_abs_is_stationary(
        lemma([], {"goal": "2", "floor 1 0": "-1", "floor 1 1": "-1"})
    ),
    "zero multiplier on the strict row": minus_abs_is_stationary(lemma([], {"goal": "0"})),
    "ceilings without their literals": minus_abs_is_stationary(
        lemma([], {"goal": "2", "ceiling 1 0": "1", "ceiling 1 1": "1"}), booleans=[1]
    ),
    "sign without its literal": (
        with_abs({"x": -2, "a": 1}),
        no_descent(
            part(
                {"0": "-2", "1": "1"},
                lemma([], {"goal": "2", "floor 1 0": "2", "sign 1": "1"}),
                booleans=[1],
            )
        ),
    ),
    "atom without its literal": (
        LINE,
        no_descent(
            part({"0": "1"}, lemma([], {"goal": "1", "atom 1": "1"}), booleans=[{"0": "-1"}])
        ),
    ),
    "no rows": minus_abs_is_stationary(lemma([], {})),
    "no strict row": minus_abs_is_stationary(
        lemma([1], {"atom -1": "1"}), lemma([], {"atom 1": "1"}), booleans=[{}]
    ),
    "rows that do not cancel": minus_abs_is_stationary(lemma([], {"goal": "1"})),
    # Steps
    "no clause at all": minus_abs_is_stationary(),
    "last clause not empty": falls_right_is_stationary(),
    "hint 0": falls_right_is_stationary("0 0"),
    "hints without a conflict": falls_right_is_stationary("0 2"),
    "hint with two open literals": falls_right_is_stationary("1 0 1 2", "0 1 2"),
}

MALFORMED = {
    "other dimension": edited(BY_LEMMA, "", dimension=2),
    "no evidence": (ABS, certificate("frechet", "unknown", "0", "inf")),
    "direction outside the variables": (LINE, descent({"0": "-1", "5": "1"}, lower_sq="1/2")),
    "hull point outside the variables": edited(
        BY_HULL, "upper", points=[{"0": "1", "5": "1"}, {"0": "-1"}]
    ),
    "face outside the variables": edited(
        edited(BY_LEMMA, "claim", notion="limiting"), "upper", face={"5": "1"}
    ),
    "more hull weights than points": (LINE, hull(["1"], ["0", "1"])),
    "hull point on a kink": (RISES, hull(["0"], ["1"])),
    "summands with an unknown symbol": edited(
        BY_INTERVALS,
        "lower",
        parts=[
            {"goal": {**RISES_GOAL, "7": "1"}, "rate": "1", "proof": None},
            {"goal": {"7": "-1"}, "rate": "0", "proof": None},
        ],
    ),
    "entry after the last case": (RISES, ascent(RISES_GOAL, 1, [None, None])),
    "case split on no node": (RISES, ascent(RISES_GOAL, 1, [7, None, None])),
    "case split twice on one switch": (RISES, ascent(RISES_GOAL, 1, [1, 1, None, None, None])),
    "case closed by a switch without a sign": (RISES, ascent(RISES_GOAL, 1, [{"1": "1"}])),
    "case split before the inner switch": (
        {**NESTED, "output": {"x": 3, "b": 1}},
        ascent({"0": "3", "2": "1"}, 1, [2, None, None]),
    ),
    "node merged twice": (CANCELS, no_descent(merges=[[2, 1, "1"], [2, 1, "1"]])),
    "merge of no node": (CANCELS, no_descent(merges=[[2, 1, "1"], [7, 1, "1"]])),
    "merge of no node with the factor 0": (CANCELS, no_descent(merges=[[2, 1, "1"], [3, 3, "0"]])),
    "merge into a variable": (
        function({"a": 1, "b": -1, "c": 1}, **{name: {"abs": "x"} for name in "abc"}),
        no_descent(merges=[[2, 0, "1"]]),
    ),
    "merge into a merged node": (
        function({"a": 1, "b": -1, "c": 1, "d": -1}, **{name: {"abs": "x"} for name in "abcd"}),
        no_descent(merges=[[2, 1, "1"], [3, 2, "1"], [4, 2, "1"]]),
    ),
    "merge into a later node": (CANCELS, no_descent(merges=[[1, 2, "1"]])),
    "Boolean for no node": edited(BY_LEMMA, PART, booleans=[7]),
    "row of no node": abs_is_stationary({**ABS_ROWS, "floor 7 0": "1"}),
    "row of no atom": abs_is_stationary({**ABS_ROWS, "atom 1": "1"}),
    "third arm of an absolute value": abs_is_stationary(
        {"goal": "2", "floor 1 0": "1", "floor 1 2": "1"}
    ),
    "ceiling of a node without a Boolean": abs_is_stationary({**ABS_ROWS, "ceiling 1 0": "1"}),
    "step without hints": edited(BY_LEMMA, PART, steps=["0"]),
    "step that cites itself": falls_right_is_stationary("0 3"),
    "negative hint": edited(BY_LEMMA, PART, steps=["0 -1"]),
}

UNREADABLE = {
    "part with a type in version 1": edited(BY_RAYS, "", version=1),
    "unknown type of part": edited(BY_RAYS, PART, type="oracle"),
    "not an object": (ABS, []),
    "other format": edited(BY_LEMMA, "", format="sat2stat-witness"),
    "later version": edited(BY_LEMMA, "", version=4),
    "tangent without its parts": edited(BY_SLOPE, "", version=3, lower={"type": "tangent"}),
    "penalty without its parts": edited(BY_LEMMA, "", version=3, upper={"type": "penalty"}),
    "tangent in version 2": edited(BY_SLOPE, "", version=2, lower=TANGENT),
    "unknown verdict": edited(BY_LEMMA, "claim", verdict="minimal"),
    "evidence that is no object": edited(BY_LEMMA, "", lower=[]),
    "unknown type of evidence": edited(BY_LEMMA, "upper", type="oracle"),
    "merge that is no list": (CANCELS, no_descent(merges=[2])),
    "merge with a fourth entry": (CANCELS, no_descent(merges=[[2, 1, "1", "1"]])),
    "rows that are no object": abs_is_stationary([]),
    "row with a number too many": abs_is_stationary(
        {"goal": "2", "floor 1 0 1": "1", "floor 1 1": "1"}
    ),
    "one row under two names": abs_is_stationary({"floor 01 0": "-5", **ABS_ROWS}),
    "one index under two names": (LINE, descent({"00": "5", "0": "-1"})),
    "one index under two names, once with zero": (LINE, descent({"0": "-1", "00": "0"})),
    "index with a sign": (LINE, descent({"+0": "-1"})),
    "index in other digits": (LINE, descent({"\N{ARABIC-INDIC DIGIT ZERO}": "-1"})),
    "index of 5000 digits": (LINE, descent({"0" * 5000: "-1"})),
    "true as an integer": edited(BY_LEMMA, "", dimension=True),
    "literal beyond 32 bits": edited(
        BY_LEMMA, PART, lemmas=[lemma([2**31], ABS_ROWS), lemma([], ABS_ROWS)]
    ),
    "step without its 0": edited(BY_LEMMA, PART, steps=["1"]),
    "step that is no text": edited(BY_LEMMA, PART, steps=[[0, 1]]),
    "step with a word": edited(BY_LEMMA, PART, steps=["0 one"]),
    "step with an underscore": edited(BY_LEMMA, PART, steps=["0 0_1"]),
    "step in other digits": edited(BY_LEMMA, PART, steps=["0 \N{ARABIC-INDIC DIGIT ONE}"]),
    "unreadable lemma after the last": edited(BY_LEMMA, PART, lemmas=[lemma([], ABS_ROWS), 7]),
    **{
        f"unknown key in {place}": edited(pair, path, unless="x > 0")
        for place, pair, path in [
            ("the certificate", BY_LEMMA, ""),
            ("the claim", BY_LEMMA, "claim"),
            ("a subgradient", BY_LEMMA, "upper"),
            ("a proof", BY_LEMMA, "upper proof"),
            ("a part", BY_LEMMA, PART),
            ("rays", BY_RAYS, PART),
            ("boxes", BY_BOXES, PART),
            ("a lemma", BY_LEMMA, f"{PART} lemmas 0"),
            ("a hull", BY_HULL, "upper"),
            ("slopes", BY_SLOPE, "lower"),
            ("secants", BY_CASES, "lower"),
            ("a summand", BY_CASES, "lower parts 0"),
        ]
    },
}
