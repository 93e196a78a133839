"""A seeded differential run across the engines, routes alone, both checkers, z3 and PySAT.

Usage: python -m tests.fuzz.differential COUNT [FIRST_SEED]
"""

import multiprocessing
import random
import sys
import tempfile
from collections import Counter
from fractions import Fraction
from functools import reduce
from pathlib import Path

import z3

import sat2stat
from reductions.catalogue import REDUCTIONS
from sat2stat.referee import check as referee
from solvers.engines.search import ROUTES
from stationarity.problems.problem_file import problem_text

REFEREED_RAYS = 3  # steps; beyond them one proof can have a million rays, too many for check.py
ROUTES_PER_CASE = 3  # each alone; most routes do not apply to most functions


def random_formula(rng):
    count = rng.randint(1, 6)
    widths = rng.choice([[0, 1, 2, 2, 3, 3, 3], [2, 3], [1, 2, 5], [2]])
    clauses = [
        [rng.choice((1, -1)) * rng.randint(1, count) for _ in range(rng.choice(widths))]
        for _ in range(rng.randint(0, 4 * count))
    ]
    return sat2stat.Cnf(clauses, count)


def formula_case(rng):
    cnf, name = random_formula(rng), rng.choice(list(REDUCTIONS))
    is_tiny = len(cnf.clauses) <= 4 and cnf.literals <= 9 and name != "clarke"
    (row,) = sat2stat.validate(
        cnf,
        name,
        engine="enumerate" if is_tiny and rng.random() < 0.5 else "search",
        three_sat=not is_tiny and rng.random() < 0.3,
        scramble=rng.choice([None, rng.randrange(100)]),
    )
    assert row.agree, row
    assert row.certified, row
    if rng.random() < 0.2:
        assert proved(sat2stat.reduce(cnf).problem).verdict == (
            "not-stationary" if row.sat else "stationary"
        )
    return f"formula {row.verdict}"


def random_recipe(rng):
    """Operations on earlier values, with ties, repeats, zeros and wild scales."""
    size = rng.randint(1, 4)
    scales = rng.choice(
        [[1], [1], [1, 1, 1 + Fraction(1, 10**30)], [1, 1, 10**25, Fraction(1, 10**25)]]
    )

    def mix(count, density):
        numbers = [rng.randint(-2, 2) * rng.choice(scales) for _ in range(count)]
        return [number if rng.random() < density else 0 for number in numbers]

    steps = []
    for position in range(rng.randint(1, 6)):
        operation = rng.choice(["abs", "abs", "relu", "max", "min"])
        count = 1 if operation in ("abs", "relu") else rng.randint(2, 3)
        steps.append((operation, [mix(size, 0.7) + mix(position, 0.3) for _ in range(count)]))
    weights = [
        rng.choice([-1, 1, 1, 2, 3]) * (-1 if op == "min" else 1) * rng.choice(scales)
        for op, _ in steps
    ]
    return size, steps, mix(size, rng.choice([0, 0, 1])) + weights


def follow(steps, output, values, larger):
    def linear(weights):
        return sum(weight * value for weight, value in zip(weights, values, strict=True))

    for operation, rows in steps:
        forms = [linear(row) for row in rows]
        forms += {"abs": [-forms[0]], "relu": [0 * forms[0]]}.get(operation, [])
        sign = -1 if operation == "min" else 1
        values = [*values, sign * larger(*(sign * form for form in forms))]
    return linear(output)


def z3_finds_descent(size, steps, output, gradient=()):
    point = [z3.Real(f"x{index}") for index in range(size)]
    value = follow(
        steps, output, point, lambda *forms: reduce(lambda a, b: z3.If(a >= b, a, b), forms)
    )
    solver = z3.SolverFor("QF_LRA")
    solver.add(value < sum(g * x for g, x in zip(gradient, point, strict=False)))
    answer = solver.check()
    assert answer != z3.unknown
    return answer == z3.sat


def require_both_checkers(problem, certificate):
    assert sat2stat.check_certificate(problem, certificate)
    with tempfile.TemporaryDirectory() as folder:
        sat2stat.save_certificate(certificate, path := Path(folder, "certificate.json"))
        code, message = referee.judge(problem_text(problem), path.read_text())
    assert code == referee.VALID, message


def proved(problem, **options):
    result = sat2stat.test(problem, certificate=True, **options)
    require_both_checkers(problem, result.certificate)
    return result


def function_case(rng):
    size, steps, output = random_recipe(rng)
    problem = follow(steps, output, list(sat2stat.variables(size)), sat2stat.maximum).at()
    problem = problem.abs_linear() if rng.random() < 0.3 else problem
    expected = "not-stationary" if z3_finds_descent(size, steps, output) else "stationary"
    for engine in ("search", "enumerate"):
        result = proved(problem, engine=engine)
        assert result.verdict == expected, engine
        assert result.direction is None or follow(steps, output, result.direction, max) < 0
    for route in rng.sample(ROUTES, ROUTES_PER_CASE):
        alone = sat2stat.test(problem, engine=f"search:{route.name}", timeout=1, certificate=True)
        assert alone.verdict in (expected, "unknown"), route.name
        if alone.verdict == "unknown":
            continue
        if route.name == "rays" and len(steps) > REFEREED_RAYS:
            assert sat2stat.check_certificate(problem, alone.certificate)
        else:
            require_both_checkers(problem, alone.certificate)
    if rng.random() < 0.2:
        assert sat2stat.test(problem, engine="milp").verdict in (expected, "unknown"), "milp"
    if len(steps) <= 4 and rng.random() < 0.3:
        notions = ("clarke", "limiting", "frechet")
        found = [proved(problem, notion=notion, distance=True) for notion in notions]
        assert found[0].distance_sq <= found[1].distance_sq <= found[2].distance_sq
        gradient = found[2].subgradient
        assert gradient is None or not z3_finds_descent(size, steps, output, gradient)
    return f"function {expected}"


def run_case(seed):
    try:
        return (formula_case if seed % 2 else function_case)(random.Random(seed))
    except Exception as error:
        return f"DISAGREEMENT at seed {seed}: {error!r}"


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], "0"][:2])
    with multiprocessing.Pool() as pool:
        counts = Counter(pool.imap_unordered(run_case, range(first, first + count), 25))
    for outcome, number in sorted(counts.items()):
        print(number, outcome)
    sys.exit(any(outcome.startswith("DISAGREEMENT") for outcome in counts))
