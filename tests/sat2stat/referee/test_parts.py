"""The referee's rules `rays` and `boxes` are right, and agree exactly with the package's."""

import json
import random
from collections import Counter
from fractions import Fraction
from pathlib import Path

import pytest

import sat2stat
from sat2stat.referee import check as referee
from solvers.kernel.deadline import NEVER
from solvers.kernel.proof import Rays
from stationarity.exact.check.rays import cells_of
from stationarity.problems.problem_file import problem_from_document
from tests.fuzz import edited_certificates as edits
from tests.stationarity.exact.check.forgeries import typed
from tests.support import DATA


def judged(problem, kind, **fields):
    """What both checkers say of one part for the whole function."""
    goal = {str(s): str(c) for s, c in referee.read_problem(problem)[1].output.items()}
    certificate = typed(kind, goal, **fields) | {"dimension": problem["variables"]}
    texts = json.dumps(problem), json.dumps(certificate)
    outcome = edits.referee_outcome(*texts)
    assert outcome == edits.package_outcome(*texts), texts
    return outcome


def test_rays_are_valid_exactly_without_descent():
    rng, seen = random.Random(1), Counter()
    for _ in range(70):
        problem = edits.random_function(rng, rng.randint(1, 4), rng.randint(1, 3))
        result = sat2stat.test(problem_from_document(problem), engine="search:likq+clauses")
        expected = {"stationary": "valid", "not-stationary": "invalid"}[result.verdict]
        norm = max(referee.read_problem(problem)[1].nodes) if "norm" in problem["output"] else None
        model = problem_from_document(problem).local_model()
        for hint in {None, norm}:
            if cells_of(model, Rays(model.output, hint), NEVER).count > 30:
                continue  # too slow for the referee
            assert judged(problem, "rays", norm=hint) == expected, problem
            seen[expected, hint is None] += 1
    assert len(seen) == 4 and min(seen.values()) > 5


def random_tree(rng, n, size, depth):
    if depth and rng.random() < 0.7:
        below = [entry for _ in range(2) for entry in random_tree(rng, n, size, depth - 1)]
        return [rng.randrange(size), *below]
    hinted = [k for k in range(n, size) if rng.random() < 0.2]
    return [" ".join(f"{k} {rng.randint(-1200, 1200)}" for k in hinted)]


def test_boxes_turn_valid_at_the_same_weight_and_are_then_true():
    """Bisect on the weight of sum(abs(x)), until one unit of rounding decides."""
    rng, decided = random.Random(2), 0
    for _ in range(4):
        problem = edits.random_function(rng, n := rng.randint(1, 2), rng.randint(1, 3))
        problem["nodes"] += [{"name": f"a{i}", "abs": f"x{i}"} for i in range(n)]

        def weighted(weight, problem=problem, n=n):
            added = {f"a{i}": str(weight) for i in range(n)}
            return problem | {"output": problem["output"] | added}

        size = n + len(referee.switches_only(referee.read_problem(weighted(1))[1]).nodes)
        scales = [str(Fraction(rng.randint(1, 9), rng.randint(1, 3))) for _ in range(size + 1)]
        tree = [e for _ in range(2 * n) for e in random_tree(rng, n, size - n, 2)]
        low, high = Fraction(0), Fraction(1024)
        for _ in range(32):
            middle = (low + high) / 2
            is_valid = judged(weighted(middle), "boxes", scales=scales, tree=tree) == "valid"
            low, high = (low, middle) if is_valid else (middle, high)
        if high < 1024:
            function = problem_from_document(weighted(high))
            assert sat2stat.test(function, engine="search:likq+clauses").verdict == "stationary"
        decided += 0 < low < high < 1024
    assert decided >= 2


@pytest.mark.parametrize("kind", ["boxes", "rays"])
def test_stored_certificates_of_version_2(kind):
    problem, path = DATA / "stored" / f"{kind}.json", DATA / "stored" / f"certificate-{kind}.json"
    document, certificate = json.loads(path.read_text()), sat2stat.load_certificate(path)
    assert document["version"] == 2 and document["upper"]["proof"]["parts"][0]["type"] == kind
    sat2stat.save_certificate(certificate, "again.json")
    assert json.loads(Path("again.json").read_text()) == document
    assert sat2stat.write_referee_folder(problem, path, "out")
    assert referee.main(["out/problem.json", "out/certificate.json"]) == 0
    assert f"### {kind.title()}" in Path("out/README.md").read_text("utf-8")
