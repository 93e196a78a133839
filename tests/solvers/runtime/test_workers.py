"""One hard instance on several workers: the same verdict, and one certificate."""

import logging
import multiprocessing

import pytest

import sat2stat
from reductions.sources.formulas import pigeonhole, random_ksat
from sat2stat.referee.check import judge
from solvers.backends import sat
from solvers.engines.search import clauses
from tests.support import certified


@pytest.fixture
def split_at_once(monkeypatch, caplog):
    monkeypatch.setattr(clauses, "_WORK_ALONE", 0)
    caplog.set_level(logging.INFO)
    yield
    assert any("cubes" in record.getMessage() for record in caplog.get_records("call"))


@pytest.mark.usefixtures("split_at_once")
@pytest.mark.parametrize("reduction", ["plt", "max-min", "two-layer"])
def test_cubes_join_into_a_proof_that_both_checkers_accept(reduction):
    verdicts = set()
    for seed, ratio in enumerate([2, 9] if reduction == "two-layer" else [3, 5, 6, 8]):
        formula = random_ksat(4 if reduction == "two-layer" else 14, seed, ratio)
        problem = sat2stat.reduce(formula, reduction).problem
        result = certified(problem, engine="search:clauses", jobs=2)
        assert result.verdict == sat2stat.test(problem).verdict
        if result.verdict not in verdicts:  # once for each verdict, without a proof as well
            assert result.verdict == sat2stat.test(problem, engine="search:clauses", jobs=2).verdict
        sat2stat.save_problem(problem, "problem.json")
        with open("problem.json") as first, open("certificate.json") as second:
            assert judge(first.read(), second.read())[0] == 0
        verdicts.add(result.verdict)
    assert len(verdicts) == 2


@pytest.mark.usefixtures("split_at_once")
def test_on_a_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        problem = sat2stat.reduce(pigeonhole(5)).problem
        result = certified(problem, engine="search:clauses", scheduler=cluster.scheduler_address)
    assert result.verdict == "stationary"


def test_the_time_limit_ends_the_workers(monkeypatch):
    monkeypatch.setattr(sat, "_MOST_CONFLICTS", 200)
    monkeypatch.setattr(clauses, "_WORK_ALONE", 1)
    before = set(multiprocessing.active_children())
    result = sat2stat.test(sat2stat.reduce(pigeonhole(14)).problem, timeout=1, jobs=2)
    assert result.verdict == "unknown"
    assert set(multiprocessing.active_children()) <= before


def test_bad_requests():
    problem = abs(sat2stat.variables(1)).at()
    with pytest.raises(sat2stat.InputError, match="jobs must be"):
        sat2stat.test(problem, jobs=0)
    with pytest.raises(sat2stat.InputError, match="one core"):
        sat2stat.test(problem, jobs=2, engine="milp")
