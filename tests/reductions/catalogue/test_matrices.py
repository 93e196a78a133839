"""The reductions from matrices, and their oracles against the definitions."""

import itertools
from dataclasses import replace
from fractions import Fraction
from functools import cache
from random import Random

import numpy as np
import pytest
import z3
from scipy.linalg import circulant

import sat2stat
from reductions.catalogue import CATALOGUE
from reductions.sources import matrices as m


def nudged(rows):
    return m.as_matrix(np.array(rows, object).reshape(len(rows), len(rows)) + np.eye(len(rows)))


BUGS = {
    "copositivity": nudged,
    "p-matrix": nudged,
    "interval-matrix": lambda pair: (pair[0], tuple(zip(*pair[1], strict=True))),
    "null-space": lambda pair: (pair[0], pair[1] + 1),
}
examples = cache(lambda name: CATALOGUE[name].source.examples())


@pytest.mark.parametrize("name", BUGS)
def test_agrees_with_the_oracle(name):
    found = sat2stat.hunt(name, examples(name)[:40])
    assert (found.found, found.undecided) == (False, 0), found
    assert {CATALOGUE[name].source.solve(x).is_yes for x in examples(name)[:40]} == {True, False}


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_found_and_shrunk(name):
    honest = CATALOGUE[name]
    broken = replace(honest, build=lambda instance: honest.build(BUGS[name](instance)))
    found = sat2stat.hunt(broken, [x for x in examples(name) if honest.source.size(x)[1] == 3])
    assert found.minimal
    assert honest.source.size(found.counterexample)[0] <= 2


def definition(name, instance, d):
    """What a nonzero d must satisfy."""
    A = instance if name in ("copositivity", "p-matrix") else instance[0]

    def times(rows, x):
        return [z3.Sum([z3.RealVal(a) * b for a, b in zip(row, x, strict=True)]) for row in rows]

    pairs, sizes = list(zip(d, times(A, d), strict=False)), [*map(z3.Abs, d)]
    if name == "copositivity":
        return [z3.Or(x == 0, z3.And(x > 0, y < 0)) for x, y in pairs]
    if name == "p-matrix":
        return [z3.Or(z3.And(x >= 0, y <= 0), z3.And(x <= 0, y >= 0)) for x, y in pairs]
    if name == "interval-matrix":
        return [z3.Abs(y) <= r for (_, y), r in zip(pairs, times(instance[1], sizes), strict=True)]
    subsets = itertools.combinations(sizes, min(instance[1], len(d)))
    halves = [2 * z3.Sum([z3.RealVal(0), *subset]) >= z3.Sum(sizes) for subset in subsets]
    return [*(y == 0 for y in times(A, d)), z3.Or(halves)]


@pytest.mark.parametrize("name", BUGS)
def test_the_oracle_agrees_with_z3(name):
    source = CATALOGUE[name].source
    for instance in examples(name)[100:150]:
        d, solver = z3.RealVector("d", source.size(instance)[1]), z3.Solver()
        solver.add(z3.Or([x != 0 for x in d]), *definition(name, instance, d))
        assert source.solve(instance).is_yes == (solver.check() == z3.sat), instance


@pytest.mark.parametrize("row", [[1, -1, 1, 1, -1], [1, -1, 1, 0, 0, 1, -1]])
def test_horn_and_hoffman_pereira_are_copositive_and_only_just(row):
    (proved,) = sat2stat.validate(circulant(row), "copositivity")
    assert (proved.verdict, proved.agree, proved.certificate) == ("stationary", True, "valid")
    lower = circulant(row) - Fraction(1, 10**9) * np.eye(len(row), dtype=object)
    instance = sat2stat.reduce(lower, "copositivity")
    x = np.array(instance.decode(sat2stat.test(instance.problem).direction))
    assert x @ lower @ x < 0 <= x.min()


def test_any_vector_with_a_negative_value_encodes():
    rng, tried = Random(0), 0
    for A in examples("copositivity")[:300]:
        x = [Fraction(rng.randint(0, 4)) for _ in A]
        if m.inner(x, m.product(A, x)) < 0:
            instance, tried = sat2stat.reduce(A, "copositivity"), tried + 1
            assert instance.problem.slope(instance.encode(x)) < 0
    assert tried > 10


@pytest.mark.parametrize(
    ("name", "instance", "wrong", "flaw"),
    [
        ("copositivity", [[1, 2], [2, 1]], [1, -1], "negative entry"),
        ("copositivity", [[1, -1], [-1, 1]], [1, 1], ">= 0"),
        ("p-matrix", [[0]], [], "positive"),
        ("interval-matrix", ([[2]], [[1]]), [[0]], "leaves the interval"),
        ("interval-matrix", ([[1]], [[1]]), [[1]], "not singular"),
        ("null-space", ([[1, 1]], 1), ([0, 0], [0]), "is zero"),
        ("null-space", ([[1, 1]], 1), ([1, 1], [0]), "Ad != 0"),
        ("null-space", ([[1, 1]], 1), ([1, -1], [0, 1]), "more than 1"),
        ("null-space", ([[1, 2]], 1), ([2, -1], [1]), "less than half"),
    ],
)
def test_a_wrong_solution_is_refused(name, instance, wrong, flaw):
    source = CATALOGUE[name].source
    assert flaw in source.flaw(source.instance(instance), wrong)
