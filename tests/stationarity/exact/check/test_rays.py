"""The rule `rays` and its route, against `enumerate` and against forged parts."""

import random
from itertools import product

import pytest

import sat2stat
from solvers.engines import Descent
from solvers.engines.search import find_descent
from solvers.engines.search.rays import ROUTE
from solvers.kernel import rays as enumeration
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.rational import Q
from solvers.kernel.rays import Cells, convex_pieces
from stationarity.exact.check import rays
from stationarity.exact.check.bounds import check
from stationarity.exact.check.certificate_file import certificate_from_document
from stationarity.exact.check.refutation import check_proof
from stationarity.problems.problem_file import problem_from_document
from tests import guards
from tests.stationarity.exact.check.forged_rays import (
    BY_NORM,
    FALSE,
    HONEST,
    MALFORMED,
    TOO_LARGE,
    UNREADABLE,
    by_rays,
    cube,
    names,
)


def accepts(pair):
    return check(problem_from_document(pair[0]), certificate_from_document(pair[1]))


def outcome(pair):
    return guards.outcome(accepts, pair, refusals=sat2stat.InputError)


def has_descent(problem):
    return sat2stat.test(problem, engine="enumerate").verdict == "not-stationary"


def test_honest_parts_are_valid_and_forged_ones_are_not():
    for name, pair in (HONEST | FALSE).items():
        assert has_descent(problem_from_document(pair[0])) == (name in FALSE), name
        assert bool(accepts(pair)) == (name in HONEST), name
    for name, pair in (MALFORMED | TOO_LARGE | UNREADABLE).items():
        assert outcome(pair) == "rejected", name


@pytest.mark.parametrize("guard", guards.guards_of(rays), ids=str)
def test_each_guard_alone_stops_a_forgery(monkeypatch, guard):
    monkeypatch.setattr(rays, "MOST_VECTORS", 100)
    many = by_rays({"n": 1}, "n", names(7), n=cube(*names(7)))
    pairs = [*(FALSE | MALFORMED | UNREADABLE).values(), many, TOO_LARGE["variables"]]
    with guard.removed():
        assert any(outcome(pair) != "rejected" for pair in pairs)


def random_problem(seed):
    """Walls, maxima, norms and nested nodes; often degenerate, and with numbers of any size."""
    rng = random.Random(seed)
    variables, size = names(rng.randint(1, 4)), rng.choice([1, 1, 2, 300, 10**6, 10**20])

    def form():
        return {x: Q(rng.randint(-size, size), rng.choice([1, 1, 3])) for x in variables}

    def spelled(terms, sign=1):
        return {name: str(sign * value) for name, value in terms.items()}

    nodes = {f"a{k}": {"abs": spelled(form())} for k in range(rng.randint(2, 5))}
    output = {name: rng.choice([-1, 1, 2, 3]) for name in nodes}
    if seed % 2:
        forms = [form() for _ in range(rng.randint(2, 4))]
        nodes["n"] = {"max": [spelled(f, sign) for f in forms for sign in (1, -1)]}
    if seed % 3 == 0:
        nodes["m"] = {"max": [spelled(form()) for _ in range(rng.randint(3, 4))]}
    if seed % 5 == 0:
        nodes["t"] = {"max": [{"a0": rng.choice([1, -1])}, {"a1": 1}, spelled(form())]}
    output |= {name: rng.choice([-1, 2, 3]) for name in nodes if name not in output}
    output["a0"] = Q(-1) - Q(rng.randint(0, 1), 10**30)
    return problem_from_document(by_rays(spelled(output), None, variables, **nodes)[0])


@pytest.mark.parametrize("batch_entries", [1, 2**19])
def test_the_route_agrees_with_enumeration(monkeypatch, batch_entries):
    monkeypatch.setattr(enumeration, "_BATCH_ENTRIES", batch_entries)
    descents = []
    for seed in range(30) if batch_entries == 1 else range(30, 150):
        problem = random_problem(seed)
        model = problem.local_model()
        found = find_descent(model, Deadline(60), prove=True, routes=[ROUTE])
        descents.append(isinstance(found, Descent))
        assert descents[-1] == has_descent(problem), seed
        if descents[-1]:
            assert model(found.direction) < 0
        else:
            check_proof(model, found.proof, NEVER)
    assert 0.15 < sum(descents) / len(descents) < 0.85


@pytest.mark.parametrize("batch_entries", [1, 100, 2**19])
def test_every_vertex_of_a_cut_cube_is_generated(monkeypatch, batch_entries):
    monkeypatch.setattr(enumeration, "_BATCH_ENTRIES", batch_entries)
    pair = by_rays({"a": 1, "n": 1}, "n", names(5), a={"abs": "x0"}, n=cube(*names(5)))
    model = problem_from_document(pair[0]).local_model()
    cells = Cells.of(model, convex_pieces(model, NEVER), 6, NEVER)
    generators = enumeration.Generators(model, cells)
    points = [p for batch in generators.batches(NEVER) if batch.signs for p in batch.points().T]
    found = {tuple(sign * point / abs(point).max()) for point in points for sign in (1, -1)}
    assert found == set(product((-1, 0, 1), *[(-1, 1)] * 4))


def test_a_small_proof_is_explained_by_its_rays():
    text = sat2stat.explain(
        problem_from_document(BY_NORM[0]), certificate_from_document(BY_NORM[1])
    )
    assert "= 0 at (1, 1)" in text
    assert "= 2 at (1, -1)" in text
