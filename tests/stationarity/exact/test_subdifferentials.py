"""Whole subdifferentials, against stored distances, z3, and brute force over a grid."""

import itertools
import math
import random
from fractions import Fraction

import pytest
import z3

import sat2stat
from sat2stat import paper, subdifferential
from solvers.exact.nearest import NearestInHull
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import dot, sparse
from solvers.kernel.rational import rational
from stationarity.exact.sets import Polytope, Subdifferential
from tests.support import exact, reference_cases, reference_problem

NOTIONS = ("frechet", "limiting", "clarke")


def distance_sq(found):
    distances = []
    for polytope in found.polytopes:
        hull = NearestInHull(NEVER)
        for vertex in polytope.vertices:
            hull.add(sparse(map(rational, vertex)))
        distances.append(dot(hull.point, hull.point))
    return min(distances, default=math.inf)


def network(case):
    return sat2stat.TwoLayer(**{key: case[key] for key in "XyuW"})


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("name, build", [("abs_linear", reference_problem), ("two_layer", network)])
def test_the_stored_distances(name, build, notion):
    for case in reference_cases(name):
        found = subdifferential(build(case), notion)
        assert distance_sq(found) == exact(case[f"{notion}_sq"]), case["name"]


def test_the_chain_rule_is_exact_just_under_the_span_qualification():
    for case in reference_cases("two_layer"):
        problem = network(case)
        if problem.dimension > 4:  # comparing larger sets takes many LPs
            continue
        for notion in NOTIONS:
            true, predicted = subdifferential(problem, notion), paper.chain_rule(problem, notion)
            expected = case["sq"] or (notion == "frechet" and not true)
            assert (true == predicted) == expected, (case["name"], notion)
            assert predicted <= true if notion == "frechet" else true <= predicted


def random_function(seed):
    """Nested, repeated and zero switches, as a function of any numbers and their maximum."""
    draw = random.Random(seed)
    size = draw.choice([2, 3])
    nodes = [
        [
            [draw.choice([-1, 0, 0, 1]) for _ in range(size + k)]
            for _ in range(draw.choice([1, 1, 3]))
        ]
        for k in range(draw.randint(2, 4))
    ]
    output = [draw.choice([-1, 0, 1, 1, 2]) for _ in range(size + len(nodes))]

    def function(x, larger):
        values = list(x)
        for node in nodes:
            arms = [sum(c * v for c, v in zip(arm, values, strict=True)) for arm in node]
            values.append(larger(*arms[:2]) if arms[1:] else larger(arms[0], -arms[0]))
            if arms[2:]:
                values[-1] = larger(values[-1], arms[2])
        return sum(c * v for c, v in zip(output, values, strict=True))

    return size, function, function(sat2stat.variables(size), sat2stat.maximum).at([0] * size)


def z3_larger(a, b):
    return z3.If(a > b, a, b)


def product(g, d):
    return sum(a * b for a, b in zip(g, d, strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_membership_against_z3_and_the_distance_algorithms(seed):
    size, function, problem = random_function(seed)
    frechet, limiting, clarke = (subdifferential(problem, notion) for notion in NOTIONS)
    assert frechet <= limiting <= clarke
    corners = sorted({v for polytope in limiting.polytopes for v in polytope.vertices})
    assert set(clarke.polytopes[0].vertices) <= set(corners)
    d, draw = z3.RealVector("d", size), random.Random(seed)
    for _ in range(4):
        pair = zip(draw.choice(corners), draw.choice(corners), strict=True)
        g = [(a + b) / 2 + draw.choice([0, 0, 0, Fraction(1, 3)]) for a, b in pair]
        solver = z3.Solver()
        solver.add(function(d, z3_larger) < product(map(z3.RealVal, g), d))
        assert (g in frechet) == (solver.check() == z3.unsat)
        x = sat2stat.variables(size)
        tilted = (function(x, sat2stat.maximum) - product(g, x)).at([0] * size)
        for notion, found in (("limiting", limiting), ("clarke", clarke)):
            assert (g in found) == (sat2stat.test(tilted, notion=notion).verdict == "stationary")
    for found in (frechet, limiting, clarke):
        for polytope in found.polytopes:
            assert list(polytope.vertices) == sorted(set(polytope.vertices))
            for vertex in polytope.vertices:
                rest = tuple(v for v in polytope.vertices if v != vertex)
                assert not rest or vertex not in Polytope(rest)
        for first, second in itertools.permutations(found.polytopes, 2):
            assert not all(vertex in second for vertex in first.vertices)


@pytest.mark.parametrize("seed", [seed for seed in range(20) if random_function(seed)[0] == 2])
def test_the_limiting_set_is_the_union_of_the_frechet_sets_on_a_grid(seed):
    _, function, problem = random_function(seed)
    f = function(sat2stat.variables(2), sat2stat.maximum)
    grid = [p for p in itertools.product(range(-5, 6), repeat=2) if math.gcd(*p) <= 1]
    parts = {part for point in grid for part in subdifferential(f.at(point)).polytopes}
    assert Subdifferential(tuple(parts), 2) == subdifferential(problem, "limiting")


def union(*polytopes):
    parts = (tuple(tuple(map(Fraction, v)) for v in sorted(own)) for own in polytopes)
    return Subdifferential(tuple(map(Polytope, parts)), 2)


def test_sets_compare_however_they_are_divided():
    square = union([(0, 0), (0, 2), (2, 0), (2, 2)])
    lower = [(0, 0), (0, 2), (2, 0)]
    halves = union(lower, [(0, 2), (2, 0), (2, 2)])
    assert square == halves
    assert hash(square) == hash(halves)
    assert union(lower, [(0, 2), (2, 1), (2, 2)]) < square
    assert union([(0, 0), (1, 1)], [(1, 1), (2, 2)]) == union([(0, 0), (2, 2)])
    assert union([(0, 0)], [(1, 1), (2, 2)]) < union([(0, 0), (2, 2)])
    assert union() < square != "a square"


def test_blocks_unused_variables_and_files(tmp_path):
    x = sat2stat.variables(4)
    problem = (abs(x[0] + abs(x[0])) - abs(x[1]) + 3 * x[3]).at([0] * 4)
    sat2stat.save_problem(problem, tmp_path / "f.json")
    found = subdifferential(tmp_path / "f.json", "limiting")
    assert [p.vertices for p in found.polytopes] == [
        ((0, side, 0, 3), (2, side, 0, 3)) for side in (-1, 1)
    ]
    assert subdifferential(problem).polytopes == ()
    assert subdifferential((0 * x[0]).at([0] * 4)).polytopes[0].vertices == ((0, 0, 0, 0),)
    with pytest.raises(sat2stat.InputError):
        assert [0] in found


def test_refusals():
    x = sat2stat.variables(60)
    with pytest.raises(sat2stat.InputError, match="vertices; the limit"):
        subdifferential(abs(x).sum().at([0] * 60))
    with pytest.raises(sat2stat.InputError, match="variables joined"):
        subdifferential(abs(x).max().at([0] * 60))
    with pytest.raises(sat2stat.Sat2StatError, match="not found within"):
        subdifferential(abs(x[:20] - x[1:21]).sum().at([0] * 60), timeout=0.01)
    with pytest.raises(sat2stat.InputError, match="Fréchet questions only"):
        subdifferential(sat2stat.reduce([[1]], "nnt").problem, "clarke")
    assert len(repr(subdifferential(abs(x[:8]).sum().at([0] * 60)))) < 80
