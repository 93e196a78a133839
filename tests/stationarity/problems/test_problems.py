import json
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import sat2stat
from tests.support import DATA, abs_linear_value, random_abs_linear

STEP = Fraction(1, 10**12)


def dot(row, point):
    return sum(a * x for a, x in zip(row, point, strict=True))


def sample(kind, seed):
    """A problem at a point with many ties, and its function written from the definition."""
    rng = random.Random(seed)

    def small(count):
        return [Fraction(rng.randint(-2, 2), rng.choice([1, 1, 2])) for _ in range(count)]

    rows, point = [small(2) for _ in range(5)], small(2)
    groups = [rng.sample(range(5), rng.randint(1, 3)) for _ in range(3)]
    if kind == "plt":
        return sat2stat.Plt(rows, groups, point), lambda x: max(
            -sum(max(dot(rows[j], x), 0) for j in group) for group in groups
        )
    if kind == "max-min":
        b = [rng.randint(0, 1) - dot(row, point) for row in rows]
        return sat2stat.MaxMin(rows, groups, b, point), lambda x: max(
            min(dot(rows[j], x) + b[j] for j in group) for group in groups
        )
    if kind == "nnt":
        return sat2stat.Nnt(rows, groups, small(5), point), lambda x: max(
            sum(x[j] * max(dot(rows[j], x[5:]), 0) for j in group) for group in groups
        )
    fields = random_abs_linear(seed)
    fields["c"] = small(len(fields["b"]))
    problem = sat2stat.AbsLinear(**fields, point=small(len(fields["a"])))
    return problem, lambda x: abs_linear_value(fields, x)


@pytest.mark.parametrize("kind", ["abs-linear", "plt", "max-min", "nnt"])
def test_localisation_matches_difference_quotients(kind):
    for seed in range(80):
        original, function = sample(kind, seed)
        sat2stat.save_problem(original, "problem.json")
        problem, rng = sat2stat.load_problem("problem.json"), random.Random(seed)
        point = [Fraction(str(value)) for value in problem.point]
        assert problem.value() == function(point)
        for _ in range(5):
            direction = [rng.randint(-3, 3) for _ in point]

            def quotient(step, direction=direction, point=point, function=function):
                moved = [x + step * d for x, d in zip(point, direction, strict=True)]
                return (function(moved) - function(point)) / step

            # Richardson's step removes the quadratic term of nnt exactly.
            assert problem.slope(direction) == 2 * quotient(STEP) - quotient(2 * STEP)


def load(text, **options):
    Path("p.json").write_text(text if isinstance(text, str) else json.dumps(text))
    return sat2stat.load_problem("p.json", **options)


def test_decimals_mean_what_they_spell():
    text = '{"kind": "abs-linear", "a": [0], "b": [1], "Z": [[3]], "c": [-0.3], "point": [1e-1]}'
    assert sat2stat.test(load(text)).verdict == "stationary"
    assert sat2stat.test(load(text, floats="binary")).verdict == "not-stationary"
    assert sat2stat.AbsLinear([0.1], [], []).value([1]) == Fraction(0.1)


def test_numpy_scipy_and_long_integers():
    rows = np.array([[1, 0], [-0.5, 2]], np.float32)
    for matrix in (rows, scipy.sparse.csr_array(rows)):
        assert sat2stat.Plt(matrix, np.array([[0, 1]])).value(np.array([1, 1])) == Fraction(-5, 2)
    long = load('{"kind": "abs-linear", "a": [1' + "0" * 5000 + '], "b": [], "Z": []}')
    assert long.value([1]) == 10**5000
    assert sat2stat.test(long).to_json()["direction"] == ["-1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pont": [1]}, "unknown key 'pont'; did you mean 'point'"),
        ({"version": 2}, "version 2"),
        ({"kind": "abslinear"}, "did you mean 'abs-linear'"),
        ({"a": ["1/0"]}, r"a\[0\]: '1/0' divides by zero"),
        ({"a": [True]}, r"a\[0\]: True"),
        ({"a": [float("nan")]}, r"a\[0\]: nan is not a finite"),
        ({"a": ["1e999999999"]}, "exponent; the limit"),
        ({"Z": [[1, 2]]}, "Z: expected 1 columns, found 2"),
        ({"Z": [None]}, r"Z\[0\]: expected a list"),
        ({"L": [[1]]}, "strictly lower triangular"),
        ({"Z": {"shape": [10**12, 1], "entries": []}}, "rows or columns; the limit"),
        ({"Z": {"shape": [1, 1], "entries": [[0, -1, 1]]}}, r"entries\[0\]: expected an index"),
        ({"Z": {"shape": [1, 1], "entries": [[0, 0, 1], [0, 0, 1]]}}, "given twice"),
    ],
)
def test_bad_fields_are_named(change, message):
    with pytest.raises(sat2stat.InputError, match=f"^p.json: .*{message}"):
        load({"kind": "abs-linear", "a": [0], "b": [1], "Z": [[1]]} | change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ('{"kind": "plt",\n}', "line [12], column"),
        ("[" * 100_000, "nested too deeply"),
        ('{"kind": "plt", "kind": "nnt"}', "appears twice"),
        ('{"kind": "plt", "Y": [[1]]}', "'groups' is missing"),
        ('{"kind": "plt", "Y": [[1]], "groups": [[1]]}', "index from 0 to 0"),
        ('{"kind": "max-min", "A": [[1]], "groups": [[]]}', "at least one piece"),
    ],
    ids=range(7),
)
def test_bad_files_are_named(text, message):
    with pytest.raises(sat2stat.InputError, match=f"^p.json: .*{message}"):
        load(text)


def test_switch_values_may_differ_from_the_constants_by_rounding_alone():
    with pytest.raises(sat2stat.InputError, match=r"z\[0\]: is 0, but .* 5"):
        sat2stat.load_problem(DATA / "faults" / "absnormal_far_z.json")
    fields = {"J": [0], "Y": [1], "Z": [[3]], "point": [0.1], "z": [0]}
    assert sat2stat.test(sat2stat.AbsNormal("cppad", c=[-0.3], **fields)).verdict == "stationary"
    with pytest.raises(sat2stat.InputError, match="more than rounding"):
        sat2stat.AbsNormal("cppad", c=[-0.3 + 1e-9], **fields)
    with pytest.raises(sat2stat.InputError, match="more than rounding"):
        sat2stat.AbsNormal("adolc", Y=[0], J=[1], Z=[[1]], cz=[1e-30], z=[0])
