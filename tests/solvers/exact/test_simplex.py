"""The exact simplex method."""

import random

from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import combination, dot, sparse
from solvers.kernel.rational import Q


def test_simplex_gives_evidence_either_way():
    rng, inside = random.Random(0), 0
    for _ in range(300):
        target, *generators = (sparse(Q(rng.randint(-1, 1)) for _ in range(5)) for _ in range(10))
        weights, separator = cone_membership(generators, target, NEVER)
        if weights is None:
            assert dot(target, separator) > 0 >= max(dot(g, separator) for g in generators)
        else:
            inside += 1
            assert combination((w, generators[i]) for i, w in weights.items()) == target
            assert all(weight > 0 for weight in weights.values())
    assert 30 < inside < 270
