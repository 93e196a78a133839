"""The shortcuts that only large models take, forced on small ones."""

from importlib import import_module

import pytest
from pysat.solvers import Solver

import sat2stat
from reductions.sources.formulas import random_ksat
from solvers.engines import normalise
from solvers.kernel.deadline import NEVER
from solvers.kernel.model import Model
from solvers.kernel.rational import Q
from tests.support import certified

peel = import_module("solvers.engines.search.clauses.peel")  # the function hides its module


@pytest.mark.parametrize("reduction", ["anft", "anft-chain"])
@pytest.mark.parametrize("seed", range(6))
def test_same_goals_merges_and_verdict(reduction, seed, monkeypatch):
    cnf = random_ksat(17, seed)  # a chain's coefficients then outgrow int64
    problem = sat2stat.reduce(cnf, reduction).problem

    def peeled():
        model, merges = normalise.normalise(problem.local_model(), NEVER)
        return list(merges), list(peel.peel(model, NEVER).forms)

    expected = peeled()
    monkeypatch.setattr(normalise, "_FEW_NONZEROS", 0)
    monkeypatch.setattr(peel, "_FEW_TERMS", 0)
    assert peeled() == expected
    with Solver(bootstrap_with=cnf.clauses) as solver:
        assert (certified(problem).verdict == "not-stationary") == solver.solve()


def test_children_whose_sum_outgrows_int64(monkeypatch):
    monkeypatch.setattr(peel, "_FEW_TERMS", 0)
    model = Model(1, {1: ({0: Q(2**62)},)}, {0: Q(2**62 + 1), 1: Q(1)})
    goals = peel.peel(model, NEVER)
    children = [goals.factor(e) * goals.form(goals.child.item(e))[0] for e in goals.edges(0)]
    assert children == [2**63 + 1, 1]
