"""An expression costs nothing until it is used, and a Python loop costs time in proportion."""

import numpy as np

from benchmarks.support import once, timed
from sat2stat import variables


def test_two_dense_products(benchmark, report):
    A, B = np.random.default_rng(0).normal(size=(2, 200, 200))
    building, f = once(benchmark, lambda: timed(lambda: abs(A @ (B @ variables(200))).sum()))
    lowering, _ = timed(f.at)
    report(build_seconds=building, at_seconds=lowering)
    assert building < 0.5
    assert lowering < 3


def test_a_loop_of_scalar_operations(benchmark, report):
    def problem(size):
        x = variables(size)
        return sum(abs(x[i] - i) for i in range(size)).at()

    short, long = once(benchmark, lambda: [timed(problem, size)[0] for size in (2_500, 25_000)])
    report(seconds=long, ratio=long / short)
    assert long < 20 * short
