"""The Motzkin-Straus matrix which shows that johnson8-2-4 has no clique of five."""

from itertools import combinations

import numpy as np

import sat2stat
from benchmarks.support import once, timed

LIMIT = 10


def motzkin_straus(k):
    """The vertices are the pairs among eight things, and disjoint ones are adjacent."""
    pairs = [*map(set, combinations(range(8), 2))]
    return (k - 1) * np.array([[int(bool(a & b)) for b in pairs] for a in pairs]) - 1


def test_johnson_8_2_4(benchmark, report):
    assert not sat2stat.test(sat2stat.reduce(motzkin_straus(4), source="copositivity").problem)
    problem = sat2stat.reduce(motzkin_straus(5), source="copositivity").problem
    proving, result = once(
        benchmark, lambda: timed(sat2stat.test, problem, certificate=True, timeout=6 * LIMIT)
    )
    assert result.verdict == "stationary"
    checking, valid = timed(sat2stat.check_certificate, problem, result.certificate)
    report(prove=proving, check=checking)
    assert valid
    assert proving + checking < LIMIT
