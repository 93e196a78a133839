"""`snap`, against published solutions and against points that are planted by their multipliers."""

import random
from fractions import Fraction as F

import numpy as np
import pytest
from scipy.optimize import OptimizeResult, minimize

import sat2stat
from sat2stat import InputError, minimum, snap, variables


def verdict(problem):
    result = sat2stat.test(problem, certificate=True)
    assert sat2stat.check_certificate(problem, result.certificate)
    return result


# Each gives the objective, what is at most 0, what is 0, and the sides of the pairs.
def bard1(x, y, a, b, c):
    balance = 2 * (y - 1) - 1.5 * x + a - 0.5 * b + c
    sides = [3 * x - y - 3, -x + 0.5 * y + 4, -x - y + 7]
    return (x - 5) ** 2 + (2 * y + 1) ** 2, [-x, -y], [balance], sides, [a, b, c]


def scholtes1(x, y, z):
    f = (x + 1) ** 2 + (y - 2.5) ** 2 + (z + 1) ** 2
    return f, [-z], [], [y - np.exp(x) - np.exp(z)], [x]


def scholtes4(a, b, c):
    return a + b - c, [c - 4 * a, c - 4 * b], [], [a], [b]


def stackelberg1(x, y, w):
    return 0.5 * x * x + 0.5 * x * y - 95 * x, [-x, x - 200], [2 * y + 0.5 * x - 100 - w], [y], [w]


def decimals(x, y, w):
    return (x - 0.3) ** 2 + (y - 0.1) ** 2, [], [y - 0.7 * x + 0.1 - w], [y], [w]


def circle(x, y, z):
    return z - x - y, [x * x + y * y - 1], [], [z], [x]


def scholtes_answer(program, x):
    for t in 10.0 ** -np.arange(13):

        def slacks(v, t=t):
            _, below, _, G, H = program(*v)
            return np.r_[-np.array(below), G, H, t - np.multiply(G, H)]

        rows = [{"type": "ineq", "fun": slacks}]
        rows += [{"type": "eq", "fun": lambda v: program(*v)[2]}] * bool(program(*x)[2])
        x = (result := minimize(lambda v: program(*v)[0], x, constraints=rows, tol=1e-12)).x
    return result


def snapped(program, answer, size, **options):
    f, below, zero, G, H = program(*variables(size))
    pairs = [minimum(g, h) == 0 for g, h in zip(G, H, strict=True)]
    rows = [*(g <= 0 for g in below), *(h == 0 for h in zero), *pairs]
    return snap(f, answer, constraints=rows, **options)


@pytest.mark.parametrize(
    ("program", "start", "solution"),
    [
        (bard1, [0] * 5, (1, 0, F(7, 2), 0, 0)),
        (scholtes1, [1, 1, 1], (0, F(5, 2), 0)),
        (scholtes4, [0, 1, 0], (0, 0, 0)),
        (stackelberg1, [0] * 3, (F(280, 3), F(80, 3), 0)),
        (decimals, [0] * 3, (F(44, 149), F(159, 1490), 0)),
    ],
)
def test_a_solvers_result_becomes_the_known_solution(program, start, solution):
    problem = snapped(program, scholtes_answer(program, start), len(start))
    assert problem.point == solution
    assert verdict(problem)
    sat2stat.save_problem(problem, "p.json")
    assert sat2stat.test("p.json")


def test_binary_floats_are_kept_on_request():
    x, y, _ = snapped(decimals, [44 / 149, 159 / 1490, 0], 3, floats="binary").point
    assert y == F(0.7) * x - F(0.1)
    assert x - F(0.3) + F(0.7) * (y - F(0.1)) == 0


@pytest.mark.parametrize("seed", range(20))
def test_a_planted_point_is_found_and_judged_by_its_multipliers(seed):
    """With independent active constraints, B-stationary means no negative biactive multiplier."""
    draw, n = random.Random(seed), 8
    point = np.array([F(draw.randint(-(10**7), 10**7), 9_999_991) for _ in range(n)])
    noise = [[draw.randint(-1, 1) for _ in range(n)] for _ in range(2 * n)]
    rows, root = np.split(np.array(noise), 2) + 9 * np.eye(n, dtype=int)
    weights = [draw.choice([-1, 0, 1, 2, 3]) for _ in range(5)]
    v = variables(n) - point
    sides = rows @ v
    f = ((root @ v) ** 2).sum() / 100 + weights @ sides[:5]
    pairs = [minimum(sides[:2], sides[2:4]) == 0, minimum(sides[4], sides[5] + 1) == 0]
    answer = [float(entry) + draw.uniform(-1e-7, 1e-7) for entry in point]
    problem = snap(f, answer, constraints=pairs)
    assert problem.point == tuple(point)
    result = verdict(problem)
    assert bool(result) == (min(weights[:4]) >= 0)
    if not result:
        along = rows @ np.array(result.direction)
        assert weights @ along[:5] < 0 == along[4] == min(along[0], along[2]) == min(along[1:4:2])


def test_newton_finds_a_rational_point_on_a_curve():
    x, y = variables(2)
    a, b = (F(side, 1001**2 + 1000**2) for side in (2 * 1001 * 1000, 1001**2 - 1000**2))
    problem = snap(-a * x - b * y, [float(a) + 1e-8, float(b) - 1e-7], constraints=x**2 + y**2 <= 1)
    assert problem.point == (a, b)
    assert verdict(problem)


def test_kinks_of_the_objective_are_met_too():
    x, y = variables(2)
    problem = snap(abs(7 * x - 1) + abs(x - 9973 * y), [1 / 7 + 1e-8, 1.43e-5])
    assert problem.point == (F(1, 7), F(1, 7 * 9973))
    assert verdict(problem)


@pytest.mark.parametrize("order", [1, -1])
def test_a_steep_side_does_not_make_its_pair_biactive(order):
    x, y = variables(2)
    pair = minimum(*[1000 * x, y][::order]) == 0
    problem = snap(x + (y - 0.002) ** 2, [1e-12, 0.002], constraints=[pair])
    assert problem.point == (0, F(1, 500))
    assert verdict(problem)


def test_a_degenerate_point_that_rounding_splits_is_refused_by_name():
    def corner(a, b):
        x, y = variables(2)
        rows = [minimum(x - a, y - b) == 0, x + y >= a + b]
        return snap(x + y, [float(a), float(b)], constraints=rows)

    a, b = 2**0.5, 2**0.5 / 64
    assert a + b != F(a) + F(b)
    with pytest.raises(InputError, match=r"miss by \de-1[67]; if that is rounding.*Fractions"):
        corner(a, b)
    assert corner(F(a), F(b)).point == (a, b)


def test_an_answer_far_from_stationary_keeps_its_descent():
    x, y = variables(2)
    problem = snap((x - 1) ** 2 + y, [0.4142135, 1e-9], constraints=[minimum(x, y) == 0])
    assert problem.point == (pytest.approx(0.4142135, abs=1e-5), 0)
    assert verdict(problem).direction[0] > 0


def test_no_descent_comes_from_snapping():
    x, y = variables(2)
    pair = [minimum(x, y) == 0]
    with pytest.raises(InputError, match=r"irrational.*certify on an exact penalty"):
        snapped(circle, scholtes_answer(circle, [0] * 3), 3)
    for f in (x**3 - 6 * x + y, (x**2 - 2) ** 4 + y):
        with pytest.raises(InputError, match="irrational"):
            snap(f, [2**0.5, 0], constraints=pair)
    # The minimum is beside the corner, and not in it.
    for f in ((x - 1e-7) ** 2 + y, x**4 - 4e-21 * x + y):
        with pytest.raises(InputError, match="may come from snapping"):
            snap(f, [1e-7, 0], constraints=pair)
        problem = snap(f, [1e-7, 0], constraints=pair, tolerance=1e-9)
        assert problem.point == (F(1, 10**7), 0)
        assert verdict(problem)
    with pytest.raises(InputError, match="3 tolerances away"):
        snap((x - 1) ** 2 + y, [1 - 3e-5, 0], constraints=pair)


def test_a_descent_is_not_handed_back_unexamined():
    x, y = variables(2)
    with pytest.raises(InputError, match="time ran out"):
        snap((x - 1e-7) ** 2 + y, [1e-7, 0], constraints=[minimum(x, y) == 0], timeout=1e-9)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x, y: snap(x, [1, 1], constraints=[minimum(x, y) == 0]), r"constraints\[0\] by 1;"),
        (lambda x, y: snap(x, [0, 0], constraints=[x >= 1e-9, x <= 0]), "do not meet"),
        (lambda x, y: snap(np.log(x), [-1e-9, 0]), "log is not finite"),
        (lambda x, y: snap(x, [0]), "expected 2 entries"),
        (lambda x, y: snap(x, [0, np.nan]), "nan"),
        (lambda x, y: snap(x, OptimizeResult(x=None)), "holds no point"),
        (lambda x, y: snap(x, [0, 0], tolerance=0), "tolerance: must be above 0"),
        (lambda x, y: snap(sum, [0, 0]), "expected an expression"),
        (lambda x, y: x.at(OptimizeResult(x=[0, 0])), "solver's result, use sat2stat.snap"),
        (lambda x, y: x.at([-1e-9, 0], [x >= 0]), "infeasible.*sat2stat.snap"),
        (lambda x, y: sat2stat.certify(x, [0, 0], constraints=[x >= 0]), "no comparison.*snap"),
        (lambda x, y: sat2stat.certify(x, [0, 0], constraints=x == y), "no comparison.*snap"),
    ],
)
def test_refusals_name_the_cause(use, message):
    with pytest.raises(InputError, match=message):
        use(*variables(2))
