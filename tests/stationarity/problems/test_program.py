"""Smooth pieces: the exact chain rule, its refusals, and what carries over to the function."""

import itertools
import json
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.special

import sat2stat
from sat2stat import InputError, Program, maximum, minimum, relu, variables

STEP = Fraction(1, 10**40)


def certified(problem, **question):
    result = sat2stat.test(problem, certificate=True, **question)
    assert sat2stat.check_certificate(problem, result.certificate)
    return result


def reloaded(problem):
    sat2stat.save_problem(problem, "program.json")
    return sat2stat.load_problem("program.json")


def random_function(rng):
    """It runs on fractions as on expressions."""
    steps = [
        lambda a, b: a + b,
        lambda a, b: a - 2 * b,
        lambda a, b: a * b,
        lambda a, b: abs(a - b),
        lambda a, b: abs(a) * (b - 1),
        lambda a, b: a / (1 + abs(b)),
        lambda a, b: a**2 - b**3,
        lambda a, b: a * (2 + b * b) ** -2,
        np.maximum,
        np.minimum,
    ]
    plan = [(rng.choice(steps), rng.randrange(k), rng.randrange(k)) for k in range(3, 11)]

    def function(x):
        values = list(x)
        for step, i, j in plan:
            values.append(step(values[i], values[j]))
        return values[-1] - values[-2] + values[-3]

    return function


@pytest.mark.parametrize("seed", range(60))
def test_slopes_and_verdicts_agree_with_difference_quotients(seed):
    rng = random.Random(seed)
    function, point = random_function(rng), [Fraction(rng.randint(-1, 1)) for _ in range(3)]

    def quotient(direction):
        moved = [p + STEP * d for p, d in zip(point, direction, strict=True)]
        return (function(moved) - function(point)) / STEP

    problem = function(variables(3)).at(point)
    stored, result = reloaded(problem), certified(problem)
    assert stored.local_model() == problem.local_model()
    assert stored.value() == function(point)
    for direction in itertools.product([-2, 0, 1], repeat=3):
        assert abs(stored.slope(direction) - quotient(direction)) < 1e-25
        assert not result or quotient(direction) > -1e-25
    assert result or quotient(result.direction) < -1e-25


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda x: np.exp(x[0]) * np.cos(x[1]) + np.expm1(abs(x[1])), [0, 0]),
        (lambda x: np.sin(x[0]) + 2 * np.tan(x[1]) + np.sinh(abs(x[0])), [0, 0]),
        (lambda x: np.tanh(x[0]) * np.cosh(x[1]), [0, 0]),
        (lambda x: np.log(x[0]) + np.log1p(x[1]) + np.arctan(x[0] * x[1]), [2, 3]),
        (lambda x: np.sqrt(x[0]) * x[1] ** -1.5, [2.25, 4]),
        (lambda x: abs(x[0]) ** 1.5 + abs(x[1]) ** 2.5 + abs(x[1]) ** 3, [0, -4]),
        (lambda x: np.linalg.norm(x) + np.linalg.norm(x[:1] - 3), [3, 4]),
        (lambda x: x[0] * np.linalg.norm(x) + x[1], [0, 0]),
        (lambda x: np.logaddexp(x[0], x[1]) + scipy.special.expit(x[0] - x[1]), [1, 1]),
        (lambda x: (x[:, None] @ x[None, :] @ np.array([[1, 2], [3, -4]])).max(), [1, 2]),
        (lambda x: np.where(x[0] ** 2 > x[1], x[0] ** 2, x[1]), [2, 4]),
        (lambda x: np.where(x[0] > 0, np.log(abs(x[1])), x[0] * x[1]), [-1, 0]),
        # Irrational numbers on which the slope does not depend.
        (lambda x: np.exp(1 + x[0] ** 2) + x[1], [0, 0]),
        (lambda x: np.maximum(np.exp(x[0]) * np.sin(x[0]) ** 3, 2 + x[1] ** 2), [1, 1]),
        (lambda x: x[1] * (1 + np.maximum(np.exp(x[0]) - 3, 0)), [1, 1]),
        (lambda x: abs(np.log(x[0]) - np.log(x[1])), [2, 2]),
    ],
)
def test_elementary_functions_have_numpys_slopes(function, point):
    problem, at = reloaded(function(variables(2)).at(point)), np.array(point, float)
    for direction in itertools.product([-1, 0, 2], repeat=2):
        with np.errstate(divide="ignore"):
            quotient = (function(at + 1e-9 * np.array(direction)) - function(at)) / 1e-9
        assert float(problem.slope(direction)) == pytest.approx(quotient, abs=1e-3)


@pytest.mark.parametrize(
    ("function", "point", "cause"),
    [
        (lambda x, _: np.exp(x), [1, 0], r"exp\(1\) is not known to be rational"),
        (lambda x, _: np.sqrt(x), [2, 0], r"sqrt\(2\) is not known to be rational"),
        (lambda x, y: np.log(x) * y, [2, 0], "product has a factor not known"),
        (lambda x, y: maximum(np.exp(x), 2 + y), [1, 0], r"exp\(1\)"),
        (lambda x, y: abs(np.log(x) + np.log(y)), [2, "1/2"], "too near its kink"),
        (lambda x, _: np.sqrt(abs(x)), [0, 0], "sqrt of 0 is not Lipschitz"),
        (lambda x, y: y * abs(x) ** 0.25, [0, 0], "not Lipschitz"),
        (lambda x, _: x**1.5, [0, 0], "power 3/2 of 0 is not defined"),
        (lambda x, _: x**-2, [0, 0], "power -2 of 0 is not defined"),
        (lambda x, _: maximum(np.log(x), 1), [-1, 0], "log of -1 is not defined"),
        (lambda x, y: x / y, [0, 0], "division by 0"),
        (np.hypot, [0, 0], "norm is not piecewise linear to first order"),
        (lambda x, y: np.where(x > 0, y * y, 0), [0, 0], "may jump"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(function, point, cause):
    with pytest.raises(InputError, match=f"{cause}.*sat2stat.certify"):
        function(*variables(2)).at(point)


@pytest.mark.parametrize("notion", ["clarke", "limiting"])
def test_a_lower_bound_needs_equal_sets(notion):
    x, y = variables(2)
    trap = (abs(y - x**2) - abs(y) + y).at([0, 0])
    assert certified(trap).verdict == "not-stationary"
    result = certified(trap, notion=notion, distance=True)
    assert (result.verdict, result.lower_sq, result.upper_sq) == ("unknown", 0, 1)
    assert not result.certified and "may be larger" in result.notes[0]
    assert sat2stat.test(trap, notion=notion).verdict == "unknown"
    assert certified(trap, notion=notion, eps=1).verdict == "stationary"
    with pytest.raises(InputError, match="may be larger"):
        sat2stat.subdifferential(trap, notion)
    assert [0, 1] in sat2stat.subdifferential(trap)

    twin = (x**2 + abs(y) - abs(y) + y).at([0, 0])
    proof = certified(twin, notion=notion)
    assert proof.verdict == "not-stationary" and twin.local_model() == trap.local_model()
    assert "not shown to equal" in sat2stat.check_certificate(trap, proof.certificate).reason


@pytest.mark.parametrize(
    ("function", "verdict"),
    [
        (lambda x, y: abs(y - x**2) - abs(x) + 3 * y, "not-stationary"),
        (lambda x, y: maximum(x, y + x**2, 0) + 3 * y, "not-stationary"),
        (lambda x, y: (1 + x) * (abs(x) + abs(y) - abs(x + y)) + 3 * y, "not-stationary"),
        (lambda x, y: x * (abs(y - x**2) - abs(y)) + abs(x * y) + y, "not-stationary"),
        (lambda x, y: abs(y + 1 - abs(1 + x**2)) - abs(y) + y, "unknown"),
        (lambda x, y: maximum(y, x**2) - relu(y) + y / 2, "unknown"),
        (lambda x, y: abs(maximum(y, y + x**2)) - abs(y) + y, "unknown"),
        (lambda x, y: abs(maximum(x + y, x - y + x**2) - x) + abs(y) + 3 * x, "unknown"),
    ],
)
def test_when_the_sets_are_shown_equal(function, verdict):
    assert sat2stat.test(function(*variables(2)).at(), notion="clarke").verdict == verdict


@pytest.mark.parametrize("n", [2, 5])
def test_chebyshev_rosenbrock(n):
    """Gürbüzbalaban and Overton: with the square inside, all ones is the only stationary point."""
    x = variables(n)
    f = (x[0] - 1) ** 2 / 4 + abs(x[1:] - 2 * x[:-1] ** 2 + 1).sum()
    for start in (1, -1, 0, Fraction(1, 2)):
        valley = list(itertools.accumulate(range(n - 1), lambda t, _: 2 * t * t - 1, initial=start))
        for notion in ("frechet", "limiting", "clarke"):
            result = certified(f.at(valley), notion=notion)
            assert result.verdict == ("stationary" if start == 1 else "not-stationary")


def test_results_say_what_they_do_not_show():
    x, y = variables(2)
    assert "need not be a local minimum" in str(sat2stat.test((x * relu(y)).at()))
    assert not sat2stat.test((x * relu(y)).at([-1, 0])).notes
    form = sat2stat.AbsNormal("adolc", Y=[0, 1], J=[1, -1], Z=[[0, 1], [0, 1]])
    assert "about the abs-normal form" in str(sat2stat.test(form))
    assert "may have a larger Clarke set" in str(sat2stat.test(form, notion="clarke"))


def test_a_kink_that_only_floats_miss_is_noticed():
    x, y = variables(2)
    problem = abs(y - x**2).at([0.1, 0.01])
    with pytest.raises(InputError, match="mean the decimals"):
        sat2stat.test(problem)
    assert "within rounding" in sat2stat.test(problem, floats="binary").notes[0]
    assert sat2stat.test(abs(y - x**2).at(["0.1", "0.01"]))


def _rounded_programs(n):
    """Programs with the numbers n(text). Each is listed with its verdict in decimals."""
    x, y = variables(2)
    pair, tenth, fifth, three = minimum(x, y) == 0, n("0.1"), n("0.2"), n("0.3")
    nodes = [{"name": "s", "linear": {"x0": tenth, "1": n("-0.01")}}]
    return [
        (False, (-y).at([1, 0], [x == 1, minimum(y, tenth * x + fifth * x - three) == 0])),
        (True, ((x - tenth) ** 2 + y).at(["1/10", 0], [pair])),
        (True, (5 * x**2 - x + y).at([tenth, 0], [pair])),
        (True, (y - x).at(["1/10", 0], [x <= tenth, pair])),
        (True, (tenth * x + fifth * x - three * y).at([0, 0], [x == y])),
        (True, ((x - n("1000.1") + 1000) ** 2).at(["1/10", 0])),
        (True, ((x / tenth - 3) ** 2).at(["3/10", 0])),
        (True, ((x - (tenth + fifth)) ** 2).at(["3/10", 0])),
        (True, ((x - n("1/3")) ** 2).at(["1/3", 0])),
        (True, ((x - n("0.123456789012")) ** 2).at(["0.123456789012", 0])),
        (True, (x**tenth - x / 10).at([1, 0])),
        (True, Program(1, [*nodes, {"name": "p", "power": ["s", 2]}], "p", point=["1/10"])),
    ]


def test_a_verdict_that_rounding_changes_is_refused():
    doubles = _rounded_programs(lambda text: float(Fraction(text)))
    for (truth, exact), (_, rounded) in zip(_rounded_programs(Fraction), doubles, strict=True):
        assert bool(certified(exact)) == truth
        assert bool(certified(rounded, floats="binary")) != truth
        with pytest.raises(InputError, match=r'mean the decimals.*floats="binary"'):
            sat2stat.test(rounded)


def test_floats_are_answered_where_they_leave_no_doubt():
    x, y = variables(2)
    pair = [minimum(x, y) == 0]
    assert certified(((x - 0.1) ** 2 + 0.3 * y).at([0.1, 0], pair))
    assert not certified(((x - 0.1) ** 2 + y).at([0, 0], pair))
    # Without constraints, the slope of a piecewise-linear function is that of its doubles.
    assert not certified((0.1 * x + 0.2 * x - 0.3 * x).at())


def test_a_point_that_only_doubles_make_feasible_is_refused():
    x, y = variables(2)
    problem = y.at([3, 3 * Fraction(0.1) + 7], [x == 3, y - 7 == 0.1 * x])
    with pytest.raises(InputError, match=r"decimals.*infeasible"):
        sat2stat.test(problem)
    assert certified(problem, floats="binary")


def test_a_sparse_quadratic_stays_sparse():
    n = 2000
    x, matrix = variables(n), scipy.sparse.diags_array([1.0, 2.0], offsets=[0, 1], shape=(n, n))
    problem = (x @ (matrix @ x)).at(np.arange(n))
    gradient = (matrix + matrix.T) @ np.arange(n)
    assert problem.local_model().output == dict(enumerate(gradient))
    assert problem._graph.nonzeros() <= 4 * n


def test_values_need_no_derivative_but_must_be_rational():
    problem = np.sqrt(variables(1)).at([4])
    assert (problem.value([0]), problem.value(["9/4"])) == (0, Fraction(3, 2))
    with pytest.raises(InputError, match="not known to be rational"):
        problem.value([2])


@pytest.mark.parametrize(
    ("node", "constraints", "message"),
    [
        ({"product": ["x"]}, [], r"nodes\[0\].*needs 2 arguments"),
        ({"power": ["x", "x"]}, [], "must be a number"),
        ({"power": ["x", 0]}, [], "must not be 0"),
        ({"abs_power": ["x", 1]}, [], "above 1"),
        ({"power": ["x", 10**12]}, [], "digits"),
        ({"power": ["x", f"1/{10**30}"]}, [], "not known to be rational"),
        ({"exp": "x"}, [], r"exp\(2\) \(node 'n'\)"),
        ({"log": "x"}, [{"le": "x", "eq": "x"}], r"constraints\[0\].*exactly one"),
        ({"log": "x"}, [{"le": "n", "name": "cap"}], "infeasible.*'cap' by 0.693"),
    ],
)
def test_mistakes_in_a_file_are_explained(node, constraints, message):
    with pytest.raises(InputError, match=message):
        Program(["x"], [{"name": "n", **node}], "n", constraints, [2])


def test_the_time_limit_covers_linearising_a_file(monkeypatch):
    sat2stat.save_problem(Program(["x"], [{"name": "n", "exp": "x"}], "n"), "p.json")

    def endless(*_):
        while True:
            pass

    monkeypatch.setattr("stationarity.problems.linearisation.ChainRule._node", endless)
    assert sat2stat.test("p.json", timeout=0.05).verdict == "unknown"


def test_a_file_with_an_infeasible_point_is_refused():
    fields = {"variables": ["x"], "nodes": [], "output": "x", "constraints": [{"le": "x"}]}
    with pytest.raises(InputError, match="infeasible"):
        Program(**fields, point=[1])
    (moved := Program(**fields)).point = [1]
    with pytest.raises(InputError, match="infeasible"):
        sat2stat.save_problem(moved, "p.json")
    Path("p.json").write_text(json.dumps({"kind": "program", **fields, "point": [1]}))
    for use in (sat2stat.load_problem, sat2stat.test):
        with pytest.raises(InputError, match=r"^p\.json: the point is infeasible"):
            use("p.json")
