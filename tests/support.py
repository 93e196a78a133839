"""Oracles and generators that share no code with the engines."""

import itertools
import json
import math
import os
import random
import signal
import sys
from fractions import Fraction
from pathlib import Path

import z3
from hypothesis import strategies as st

import sat2stat
from tests.forked import run_forked

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"
PACKAGES = ("sat2stat", "reductions", "stationarity", "solvers")
ANSWERS = ("name", "frechet_sq", "clarke_sq", "limiting_sq")
COMMAND = [sys.executable, "-m", "sat2stat"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}


def reference_cases(name):
    return json.loads((DATA / "reference" / f"{name}.json").read_text())


def reference_problem(case):
    return sat2stat.AbsLinear(**{key: case[key] for key in case if key not in ANSWERS})


def exact(number):
    return math.inf if number == "inf" else Fraction(number)


def run(*arguments, stdin=""):
    """The command line, in its own process."""
    done = run_forked([*map(str, arguments)], stdin)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def heed_ctrl_c():
    """A `preexec_fn`: a shell starts background jobs, and so their children, deaf to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def models_of(cnf):
    signs = itertools.product((1, -1), repeat=cnf.variables)
    assignments = ([sign * v for v, sign in enumerate(row, 1)] for row in signs)
    return [a for a in assignments if all(set(a) & set(clause) for clause in cnf.clauses)]


@st.composite
def formulas(draw, variables=4, clauses=9, width=5):
    """Small formulas, with empty clauses, repeats, tautologies and unused variables."""
    count = draw(st.integers(1, variables))
    literal = st.integers(-count, count).filter(bool)
    clause = st.lists(literal, min_size=draw(st.sampled_from([0, 1, 1, 1])), max_size=width)
    return sat2stat.Cnf(draw(st.lists(clause, max_size=clauses)), count)


def abs_linear_value(fields, point, absolute=abs):
    magnitudes = []
    for i, row in enumerate(fields["Z"]):
        constant = fields["c"][i] if "c" in fields else 0
        nested = sum(a * b for a, b in zip(fields["L"][i], magnitudes, strict=False))
        direct = sum(a * x for a, x in zip(row, point, strict=True))
        magnitudes.append(absolute(constant + nested + direct))
    return sum(a * x for a, x in zip(fields["a"] + fields["b"], [*point, *magnitudes], strict=True))


def z3_finds_descent(fields, gradient=None):
    """Whether a homogeneous abs-linear function falls below a linear one."""
    point = [z3.Real(f"x{i}") for i in range(len(fields["a"]))]
    value = abs_linear_value(fields, point, lambda z: z3.If(z >= 0, z, -z))
    solver = z3.Solver()
    solver.add(value < sum(z3.RealVal(g) * x for g, x in zip(gradient or (), point, strict=False)))
    return solver.check() == z3.sat


def random_abs_linear(seed, variables=3, switches=7):
    """A nested homogeneous function with many ties; about a third have no descent."""
    rng = random.Random(seed)
    n, s = rng.randint(1, variables), rng.randint(1, switches)
    nesting, tilt = rng.choice([0, 0.3, 0.7]), rng.choice([0, 0, 1])
    return {
        "a": [tilt * rng.randint(-2, 2) for _ in range(n)],
        "b": [rng.choice([-2, -1, 0, 1, 1, 2, 3]) for _ in range(s)],
        "Z": [[rng.randint(-2, 2) for _ in range(n)] for _ in range(s)],
        "L": [
            [rng.randint(-2, 2) if j < i and rng.random() < nesting else 0 for j in range(s)]
            for i in range(s)
        ],
    }


def certified(problem, **options):
    """Test, and check the certificate after a trip through its file."""
    result = sat2stat.test(problem, certificate=True, **options)
    sat2stat.save_certificate(result.certificate, "certificate.json")
    outcome = sat2stat.check_certificate(problem, "certificate.json")
    assert outcome, outcome.reason
    return result
