"""CaDiCaL's LRAT log, through PySAT's private interface."""

import os

import sat2stat
from reductions.sources.formulas import random_ksat
from solvers.backends import sat
from solvers.kernel.deadline import NEVER
from tests.support import (
    certified,
)


def test_pysat_still_logs_lrat_and_the_environment_is_restored(monkeypatch):
    monkeypatch.setenv("CADICAL_FACTOR", "1")
    with sat.ProvingSolver() as solver:
        for clause in ((1, 2), (1, -2), (-1, 2), (-1, -2)):
            solver.add(clause)
        assert solver.solve(NEVER) is None
        steps = solver.refutation(NEVER)
    assert not steps[-1].clause
    assert {hint for step in steps for hint in step.hints if hint >= 0} == {0, 1, 2, 3}
    assert os.environ["CADICAL_FACTOR"] == "1"
    assert "CADICAL_LRAT" not in os.environ


def test_unsatisfiable_formulas_get_proofs():
    for seed in range(4):
        problem = sat2stat.reduce(random_ksat(50, seed, ratio=6)).problem
        assert certified(problem).verdict == "stationary"
