"""The peer `scip-exact`."""

import shutil
from fractions import Fraction
from pathlib import Path

import highspy
import pytest

import sat2stat
from sat2stat.bench.builtin import run_peer, scip_program, scip_verdict
from solvers.kernel.deadline import NEVER
from solvers.kernel.errors import MissingExtraError
from tests.support import random_abs_linear, z3_finds_descent

CASES = [random_abs_linear(seed) for seed in range(12)]


def test_the_program_is_negative_exactly_with_descent():
    for fields in CASES:
        model = sat2stat.AbsLinear(**fields).local_model()
        Path("query.lp").write_text(scip_program(model, NEVER))
        highs = highspy.Highs()
        highs.silent()
        assert highs.readModel("query.lp") == highspy.HighsStatus.kOk
        highs.run()
        assert (highs.getObjectiveValue() < -1e-3) == z3_finds_descent(fields)


def test_a_build_without_the_exact_mode_is_refused():
    with pytest.raises(MissingExtraError, match="no exact mode"):
        scip_verdict("SCIP Status : problem is solved [optimal solution found]")


@pytest.mark.skipif(shutil.which("scip") is None, reason="scip is not installed")
def test_verdicts_are_exact():
    for fields in CASES:
        expected = "not-stationary" if z3_finds_descent(fields) else "stationary"
        assert run_peer("scip-exact", sat2stat.AbsLinear(**fields), 10) == expected
    d, tie = sat2stat.variables(2), Fraction(1, 10**12)
    for weight, expected in [(1 - tie, "stationary"), (1 + tie, "not-stationary")]:
        problem = (abs(d).sum() - weight * abs(d.sum())).at()
        assert run_peer("scip-exact", problem, 10) == expected
