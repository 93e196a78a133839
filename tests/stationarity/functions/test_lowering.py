"""`at` gives the problems of the first release, also after long loops and pickling."""

import copy
import itertools
import pickle
import random
import subprocess
import sys
from fractions import Fraction

import numpy as np

from sat2stat import relu, variables
from stationarity.functions.tracing import trace
from tests.stationarity.functions.expression_programs import digest
from tests.support import ENVIRONMENT


def test_programs_give_the_problems_of_the_first_release():
    assert digest(range(150)) == "77f2377ff6e44843"  # computed by that release


def test_a_long_loop_needs_no_recursion():
    x = variables(3)
    total = x[0]
    for step in range(1500):
        total = total + abs(x[step % 3] - 1) if step % 100 else np.where(total > 0, total, 0)
    for same in (total, copy.deepcopy(total), pickle.loads(pickle.dumps(total))):
        assert same.at([0, 0, 0]).value() == 1485


def test_a_pickle_keeps_shared_unknowns_and_the_order_of_kinks_in_another_process():
    x = variables(2)
    first, second = abs(x[1]), np.maximum(0, x[0])
    script = (
        "import pickle, sys; x, a, b = pickle.load(sys.stdin.buffer);"
        "print((abs(x[0] - b) + b + a).at().fields())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((x, first, second)), env=ENVIRONMENT
    )
    assert printed.decode().strip() == str((abs(x[0] - second) + second + first).at().fields())


def test_dense_products_are_exact():
    rng = np.random.default_rng(0)
    A, B, point = rng.normal(size=(60, 70)), rng.normal(size=(70, 60)), rng.integers(-9, 9, 60)
    exact = np.vectorize(Fraction, otypes=[object])
    expected = abs(exact(A) @ (exact(B) @ point.astype(object) + 1)).sum()
    x = variables(60)
    for f in (A @ (B @ x + 1), (B @ x + 1) @ A.T):
        assert abs(f).sum().at(point).value() == expected


def test_the_sorting_network_sorts():
    for size in range(1, 10):  # a network that sorts all zeros and ones sorts everything
        weights = (-2) ** np.arange(size)  # neither convex nor concave, so it takes the network
        problem = (np.sort(variables(size)) @ weights).at()
        for bits in itertools.product((0, 1), repeat=size):
            assert problem.value(bits) == np.sort(bits) @ weights


def test_a_where_without_its_jump_is_the_same_function():
    rewritten = 0
    for seed in range(100):

        def f(x, seed=seed):
            rng = random.Random(seed)

            def factor():
                return rng.choice([1, -2, 0.5, np.array([0, 1, -1]), np.array([[1], [4]])])

            a, b = (rng.choice([x, x[0], abs(x), x[::-1], x * x]) for _ in range(2))
            test = factor() * a - rng.choice([0, 1, b])
            other = factor() * b + rng.choice([0, 1])
            above = other + factor() * rng.choice([test, test / 4, a, test + 1, test - b])
            return np.where(rng.choice([test > 0, test >= 0, test < 0]), above, other).sum()

        traced = trace(f, np.ones(3))
        rewritten += all(node.name != "where" for node in traced.nodes)
        for point in np.random.default_rng(seed).integers(-4, 5, (5, 3)) / 2:
            assert traced(point) == f(point), seed
    assert 30 < rewritten < 80


def test_a_short_expression_prints_its_formula_and_a_long_one_its_operations():
    x, y = variables(2)
    assert str(x * relu(y)) == "x0*relu(x1)"
    assert repr(np.log(x) + abs(y - x**2)) == "<expression log(x0) + |x1 - x0^2|>"
    long = relu(np.exp(variables(10**7)))
    assert str(long).endswith("in 10,000,000 variables, built with exp, relu.")
    assert repr(long) == "<expression of shape (10000000,) in 10,000,000 variables>"
