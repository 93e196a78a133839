"""The routes of `search` for functions that come from no formula."""

import numpy as np
import pytest

import sat2stat
from reductions.sources.formulas import random_ksat
from sat2stat.bench.builtin import PEERS, run_peer
from sat2stat.suites.thresholds import dense_layers, zonotope
from solvers.engines.normalise import normalise
from solvers.engines.search import ROUTES
from solvers.engines.search import zonotope as containment
from solvers.kernel.deadline import NEVER
from tests.support import ROOT, certified, random_abs_linear, run, z3_finds_descent


@pytest.mark.parametrize("family", [zonotope, dense_layers])
@pytest.mark.parametrize("margin", [0.02, 0, -0.01])
def test_near_threshold_families_agree_with_yices(family, margin):
    for seed in range(2):
        problem = family(4, seed, margin=margin)
        expected = "stationary" if margin >= 0 else "not-stationary"
        assert certified(problem).verdict == run_peer("yices", problem) == expected


@pytest.mark.parametrize("handicap", [None, "_local_search", "_fit_in_box"])
def test_containment_with_linear_terms_and_low_rank(handicap, monkeypatch):
    if handicap:
        monkeypatch.setattr(containment, "_local_search", lambda table: np.zeros(len(table.back)))
    if handicap == "_fit_in_box":  # claims that every node closes at u = 0
        monkeypatch.setattr(
            containment,
            handicap,
            lambda outer, centres, *_: (
                np.arange(len(centres)),
                np.zeros((len(centres), len(outer))),
            ),
        )
    verdicts, routed = [], 0
    for seed in range(16):
        rng = np.random.default_rng(seed)
        rows = rng.integers(-9, 10, (13, 4)) @ rng.integers(-3, 4, (4, 5))
        rows[-1, 0] += seed % 8 == 0
        problem = sat2stat.AbsLinear(rows[0] * (seed % 2), [4] * 7 + [-1] * 5, rows[1:])
        routed += containment.is_containment(normalise(problem.local_model(), NEVER)[0], NEVER)
        verdicts.append(certified(problem).verdict)
        assert verdicts[-1] == sat2stat.test(problem, engine="enumerate").verdict
    assert routed > 12
    assert 2 < verdicts.count("stationary") < 14


def test_two_layer_lemmas_are_the_clauses():
    result = certified(sat2stat.reduce(random_ksat(12, 0, ratio=7), "two-layer").problem)
    (part,) = result.certificate.upper.proof.parts
    assert max(len(lemma.clause) for lemma in part.lemmas) <= 4


def test_lemma_learning_finds_descent_without_sampling():
    for seed in range(150, 300):
        fields = random_abs_linear(seed, switches=9)
        result = certified(sat2stat.AbsLinear(**fields), engine="search:clauses")
        assert (result.verdict == "not-stationary") == z3_finds_descent(fields)


@pytest.mark.parametrize("peer", PEERS)
def test_peers_encodings_are_right(peer):
    problems = [sat2stat.AbsLinear(**random_abs_linear(seed)) for seed in range(12)]
    for seed, reduction in enumerate(["plt", "max-min", "nnt", "anft", "gap", "two-layer"] * 2):
        problems.append(sat2stat.reduce(random_ksat(3, seed, ratio=3, width=2), reduction).problem)
    for problem in problems:
        assert run_peer(peer, problem) == sat2stat.test(problem).verdict


def test_highs_is_not_made_wrong_by_its_own_tolerance():
    problem = sat2stat.load_problem(ROOT / "instances/problems/3c694f38bc20a4b0.json")
    assert run_peer("highs", problem) == certified(problem).verdict == "stationary"


@pytest.mark.parametrize("budget", [0, 10**6])
def test_verdict_is_the_same_whichever_sat_solver_ends_the_search(budget, monkeypatch):
    monkeypatch.setattr("solvers.backends.sat._OPENING_CONFLICTS", budget)
    problems = [sat2stat.reduce(random_ksat(100, seed)).problem for seed in range(6)]
    verdicts = [sat2stat.test(problem).verdict for problem in problems]
    assert verdicts == [certified(problem).verdict for problem in problems]
    assert len(set(verdicts)) == 2


@pytest.mark.parametrize("route", [route.name for route in ROUTES])
def test_each_route_alone_is_right_or_says_unknown(route):
    problems = [sat2stat.AbsLinear(**random_abs_linear(seed)) for seed in range(40)]
    problems += [zonotope(4, 0, margin=margin) for margin in (0.02, -0.02)]
    d = sat2stat.variables(3)
    problems += [(c * abs(d).max() - abs(np.diff(d)).sum()).at() for c in (3, 4)]
    decided = 0
    for problem in problems:
        result = sat2stat.test(problem, engine=f"search:{route}", certificate=True)
        if result.verdict != "unknown":
            decided += 1
            assert result.verdict == sat2stat.test(problem, engine="enumerate").verdict
            assert sat2stat.check_certificate(problem, result.certificate)
    assert decided >= 2


def test_verbose_names_the_route_and_its_counters():
    for arguments in (["validate", "--sample", "-v"], ["-v", "validate", "--sample"]):
        assert (
            "route clauses: blocks tried 1, goals 214, clauses 213"
            in run(*arguments, "--to", "plt").stderr
        )
    assert not run("validate", "--sample", "--to", "plt").stderr
    assert "unknown route" in run("validate", "--sample", "--engine", "search:x").stderr
