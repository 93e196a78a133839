"""Merging and peeling where the integers outgrow int64."""

import pytest
from pysat.solvers import Solver

import sat2stat
from reductions.sources.formulas import random_ksat
from solvers.engines.search.clauses.peel import peel
from solvers.kernel.deadline import NEVER
from solvers.kernel.model import Model
from solvers.kernel.rational import Q
from tests.support import certified


@pytest.mark.parametrize("reduction", ["anft", "anft-chain"])
@pytest.mark.parametrize("seed", range(6))
def test_the_verdict_is_the_formulas(reduction, seed):
    cnf = random_ksat(17, seed)  # a chain's coefficients then outgrow int64
    problem = sat2stat.reduce(cnf, reduction).problem
    with Solver(bootstrap_with=cnf.clauses) as solver:
        assert (certified(problem).verdict == "not-stationary") == solver.solve()


def test_children_whose_sum_outgrows_int64():
    model = Model(1, {1: ({0: Q(2**62)},)}, {0: Q(2**62 + 1), 1: Q(1)})
    goals = peel(model, NEVER)
    children = [goals.factor(e) * goals.form(goals.child.item(e))[0] for e in goals.edges(0)]
    assert children == [2**63 + 1, 1]
