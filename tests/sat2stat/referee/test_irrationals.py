"""The referee's intervals hold the true values, and it linearises as the package does."""

import json
import random
from fractions import Fraction

import flint
import pytest

import sat2stat
from sat2stat.referee import check as referee
from stationarity.problems.problem_file import problem_from_document
from tests.sat2stat.referee.test_checker import spelled


def ball(number):
    return flint.arb(flint.fmpq(*Fraction(number).as_integer_ratio()))


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "sinh", "cosh", "tanh", "arctan"])
def test_intervals_are_right_and_narrow(name):
    with flint.ctx.workprec(2000):
        for text in ["1e-20", "1/3", "-1", "355/113", "-40", "1000"]:
            x = abs(Fraction(text)) if name == "log" else Fraction(text)
            low, high = referee.irrational(name, x * referee.ONE).interval()
            true = getattr(ball(x), name.replace("arc", "a"))()
            assert ball(low) < true < ball(high)
            assert ball(high - low) < (1 + abs(true)) / 10**40


def random_program(rng):
    names, nodes = ["x", "y", "1", "1"], []

    def form():
        return {
            name: rng.choice([-1, 1, 1, "9/4"]) for name in rng.sample(names, rng.randint(1, 2))
        }

    counts = {"product": 2, "quotient": 2, "norm": 2, "max": 2, "min": 3, "where": 3}
    for k in range(rng.randint(1, 4)):
        key = rng.choice(
            [*counts, *counts, *referee.ELEMENTARY, "abs", "relu", "power", "abs_power"]
        )
        if "power" in key:
            given = [form(), rng.choice([2, 3, "3/2", *([1, -1, -2] if key == "power" else [])])]
        else:
            given = [form() for _ in range(counts[key])] if key in counts else form()
        nodes.append({"name": f"t{k}", key: given})
        names += [f"t{k}"] * 2
    fields = {"nodes": nodes, "output": names[-1], "point": [0, rng.choice([0, 0, 1])]}
    return {"kind": "program", "variables": ["x", "y"], **fields}


def test_every_operation_is_linearised_alike():
    rng, accepted = random.Random(0), 0
    for _ in range(400):
        document = random_program(rng)
        try:
            problem = problem_from_document(document)
        except sat2stat.InputError:
            continue  # the referee may know more, such as that a partial derivative is 0
        f, accepted = referee.read_problem(document)[1], accepted + 1
        assert spelled(f) == spelled(problem.local_model()), json.dumps(document)
        assert f.curved == problem.linearised().curved, json.dumps(document)
    assert accepted > 150
