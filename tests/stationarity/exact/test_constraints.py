"""B-stationarity and sharp minima, against the branch programs and against known cases."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import sat2stat
from sat2stat import InputError, maximum, minimum
from solvers.engines.farkas import likely_separator
from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import dot, sparse
from solvers.kernel.rational import Q
from tests.support import DATA

x, y, z = v = sat2stat.variables(3)


def verdict(problem, **options):
    """Through the files, and checked."""
    result = sat2stat.test(problem, certificate=True, **options)
    if result.verdict != "unknown":
        sat2stat.save_problem(problem, "p.json")
        sat2stat.save_certificate(result.certificate, "c.json")
        assert sat2stat.check_certificate("p.json", "c.json").reason.startswith(result.verdict)
    assert result.certified == (result.verdict != "unknown") == (result.certificate is not None)
    return result.verdict


def lowest(cost, A, G, H):
    """The least cost over the unit box, branch by branch."""
    rows, values = np.vstack([A, -G, -H]), []
    for sides in itertools.product([False, True], repeat=len(G)):
        zero = np.where(np.array(sides)[:, None], G, H)
        values.append(linprog(cost, rows, 0 * rows[:, 0], zero, 0 * zero[:, 0], (-1, 1)).fun)
    return min(values)


@pytest.mark.parametrize("seed", range(25))
def test_random_mpecs_agree_with_their_branches(seed):
    generator = np.random.default_rng(seed)
    A, G, H = generator.integers(-2, 3, (3, 2, 3))
    cost = generator.integers(-1, 3, 4) @ np.vstack([G, H]) - generator.integers(0, 2, 2) @ A
    scale = 2.0 ** generator.integers(-30, 30)
    problem = (cost @ v).at(constraints=[scale * A @ v <= 0, minimum(G @ v, H @ v) == 0])
    assert (verdict(problem) == "stationary") == (lowest(cost, A, G, H) > -1e-9)
    level = np.vstack([A, cost])
    is_sharp = all(lowest(axis, level, G, H) > -1e-9 for axis in [*np.eye(3), *-np.eye(3)])
    assert verdict(problem, notion="sharp") == ("stationary" if is_sharp else "not-stationary")


@pytest.mark.parametrize(
    ("function", "constraints", "frechet", "sharp"),
    [
        ((x - 1) ** 2 + y**2, [minimum(x, y) == 0], "not-stationary", "not-stationary"),
        (x + y - z, [z <= 4 * x, z <= 4 * y, minimum(x, y) == 0], "stationary", "stationary"),
        (x + y, [v >= 0], "stationary", "not-stationary"),
        (x, [x**2 <= 0], "unknown", "unknown"),
        (x, [y >= x**2, y <= 0, z == 0], "unknown", "unknown"),
        (x, [y >= x**2, y >= 2 * x**2, z == 0, 2 * z == 0], "not-stationary", "not-stationary"),
        (-x, [minimum(x + z**2, y - x**2) == 0], "not-stationary", "not-stationary"),
        (-z, [minimum(x + z**2, y - z**2) == 0], "not-stationary", "not-stationary"),
        (x, [((v - [0, 1, 0]) ** 2).sum() == 1], "not-stationary", "not-stationary"),
        (x, [x**2 <= 1], "not-stationary", "not-stationary"),
        (maximum(x, y, z, -v.sum()) - x**2, [], "stationary", "stationary"),
        (abs(v).sum() - x, [], "stationary", "not-stationary"),
        (abs(v).sum() - x * (1 - 2**-40), [], "stationary", "stationary"),
    ],
)
def test_known_cases(function, constraints, frechet, sharp):
    problem = function.at(constraints=constraints)
    assert (verdict(problem), verdict(problem, notion="sharp")) == (frechet, sharp)


def test_an_unproved_direction_is_in_the_reason():
    result = sat2stat.test(x.at(constraints=[x**2 <= 0]))
    assert result.direction is None
    assert "d = (-1, 0, 0)" in result.notes[0]


@pytest.mark.parametrize("path", sorted((DATA / "stored").glob("problem-*.json")), ids=str)
def test_every_kind_has_a_sharp_test(path):
    problem = sat2stat.load_problem(path)
    if verdict(problem, notion="sharp", eps=0) == "not-stationary":
        direction = sat2stat.test(problem, notion="sharp", eps=0).direction
        assert any(direction)
        assert problem.slope(direction) <= 0
    else:
        assert sat2stat.test(problem, notion="frechet", eps=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"notion": "clarke"}, "no Clarke test under constraints"),
        ({"notion": "limiting"}, "no limiting test under constraints"),
        ({"eps": 1}, "has no eps"),
        ({"distance": True}, "has no distance"),
        ({"notion": "sharp", "eps": 1}, "sharp has no eps"),
    ],
)
def test_other_questions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sat2stat.test(x.at(constraints=[x >= 0]), **options)


def test_no_subdifferential_is_listed():
    for arguments in [(x.at(constraints=[x >= 0]),), (x.at(), "sharp")]:
        with pytest.raises(InputError, match="no subdifferential"):
            sat2stat.subdifferential(*arguments)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (lambda: [x >= 0, v >= [0, 1, 0]], r"infeasible.*constraints\[1\]\[1\]"),
        (lambda: [np.array([0, 0, -1]) == v], r"infeasible.*constraints\[0\]\[2\]"),
        (lambda: [x >= 0, y > -1], r"constraints\[1\]: a strict comparison"),
        (lambda: [-1 <= x <= 1], "chained"),
        (lambda: [x == y == z], "chained"),
        (lambda: [(x >= 0) | (y >= 0)], "joined"),
        (lambda: [x != 1], "!="),
        (lambda: [x], "found an expression"),
        (lambda: [True], "expected a comparison"),
        (lambda: {"type": "eq"}, "expected a list"),
        (lambda: [sat2stat.variables(3) >= 0], "another call"),
    ],
)
def test_bad_constraints_are_refused_by_name(constraints, message):
    with pytest.raises(InputError, match=message):
        x.at(constraints=constraints())


@pytest.mark.parametrize(
    "use",
    [bool, float, np.sum, lambda e: e * y, lambda e: y + e, lambda e: np.where(e, x, y), sum],
)
def test_an_equation_is_no_number(use):
    with pytest.raises(InputError, match="== and != are not supported"):
        use(v == 0)


@pytest.mark.parametrize("seed", range(10))
def test_the_guided_separator_is_exact(seed):
    table = np.random.default_rng(seed).integers(-9, 10, (17, 8)).tolist()
    target, *rows = (sparse(map(Q, row)) for row in table)
    found = likely_separator(rows, target, NEVER)
    assert (found is None) == (cone_membership(rows, target, NEVER).separator is None)
    assert found is None or dot(target, found) > 0 >= max(dot(row, found) for row in rows)


@pytest.mark.parametrize("function", [x, -x])
def test_a_constrained_answer_prints_its_question(function):
    result = sat2stat.test(function.at(constraints=[x >= 0]), certificate=True)
    for shown in (repr(result), repr(result.certificate)):
        assert "B-stationarity" in shown and "Fréchet" not in shown


@pytest.mark.parametrize("steep", [x, y])
def test_another_branch_may_hold_the_tangent(steep):
    """Along one axis the constraint is z**2 <= 0, which has no qualification."""
    constraints = [minimum(x, y) == 0, z**2 <= x + y - steep]
    assert verdict((-x - y - 9 * steep).at(constraints=constraints)) == "not-stationary"
