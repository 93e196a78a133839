"""Limits hold whatever a step does: in Python, in a native call, in time and in memory."""

import functools
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import sat2stat
from reductions.sources.formulas import pigeonhole, random_ksat
from solvers.exact.linalg import rank
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.rational import Q
from solvers.runtime import watchdog
from solvers.runtime.watchdog import enforce
from stationarity.exact.decide import decide
from tests.support import DATA, ENVIRONMENT, certified


def python(script, cap=resource.RLIM_INFINITY):
    return subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
        check=True,
        timeout=240,
    ).stdout


def spin():
    while True:
        pass


def test_a_step_that_never_looks_at_its_deadline_is_stopped_and_nothing_after_it():
    with pytest.raises(OutOfTime):
        enforce(lambda: enforce(spin), Deadline(0.01))
    assert enforce(lambda: time.sleep(0.7) or "done") == "done"


def test_big_numbers_raise_memory_error_before_gmp_aborts():
    script = """
import gmpy2
from solvers.runtime.watchdog import enforce
try:
    enforce(lambda: [gmpy2.mpz(n) << 10**4 for n in range(10**7)])
except MemoryError:
    print("stopped")"""
    assert python(script, 600 * 2**20) == "stopped\n"


def test_a_check_notices_the_end_of_memory_without_the_watchdog():
    script = """
import sys, sat2stat
size = 5_000  # switches, each with a value of a megabyte
proof = sat2stat.load_certificate(%r)
wide = [0] * (proof.dimension - 1)
point = [1 << 8 * 10**6, *wide]
problem = sat2stat.AbsLinear([0, *wide], [1] * size, [[3, *wide]] * size, point=point)
try:
    sat2stat.check_certificate(problem, proof)
except MemoryError:
    print("solvers.runtime.watchdog" in sys.modules)"""
    assert python(script % str(DATA / "stored/certificate-refuted.json"), 2**30) == "False\n"


def test_a_native_call_is_killed_at_the_deadline_and_its_abort_is_survived():
    with pytest.raises(OutOfTime):
        watchdog.interruptible(spin, 1e99, Deadline(0.05))
    with pytest.raises(MemoryError):
        watchdog.interruptible(lambda: os._exit(1), 1e99, NEVER)
    with pytest.raises(ZeroDivisionError):
        watchdog.interruptible(lambda: 1 / 0, 1e99, NEVER)


def test_answers_are_the_same_when_every_native_call_forks(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(24, 10))
    problem = sat2stat.AbsLinear([0] * 10, [5] * 20 + [-1] * 4, rows)
    here = certified(problem)
    monkeypatch.setattr(watchdog, "_QUICK_WORK", 0)
    assert certified(problem).certificate == here.certificate


def test_rank_that_falls_modulo_the_prime():
    rows = [{j: Q(1 + (i == j) * (2**61 - 1)) for j in range(12)} for i in range(12)]
    assert (rank(rows), rank(rows[:5] * 2)) == (12, 5)


@pytest.mark.parametrize("question", [{"distance": True}, {"notion": "limiting"}])
def test_dense_doubles_give_up_at_the_limit(question):
    rows = np.random.default_rng(0).normal(size=(200, 100))
    problem = sat2stat.AbsLinear([1] * 100, [1, -1] * 100, rows)
    assert "time limit" in sat2stat.test(problem, timeout=0.3, **question).notes[0]


def test_reports_get_no_extra_time_after_a_long_overrun():
    deadline = Deadline(1)
    deadline._end -= 10
    result = decide(abs(sat2stat.variables(1)).at(), timeout=1, deadline=deadline)
    assert result.details["likq"] is None and "LIKQ report was skipped" in result.notes[-1]


def test_the_likq_report_is_skipped_where_it_would_cost_too_much():
    result = sat2stat.test(functools.reduce(sat2stat.maximum, sat2stat.variables(1500)).at())
    assert (result.verdict, result.details["likq"]) == ("not-stationary", None)
    assert "LIKQ report was skipped" in result.notes[0]


def test_the_referee_is_interrupted():
    (row,) = sat2stat.validate(pigeonhole(14), "plt", timeout=0.3)
    assert (row.sat, row.verdict, row.agree) == (None, "unknown", None)


def test_cost_follows_the_variables_in_use():
    script = """
import sat2stat
rows = sat2stat.validate(sat2stat.Cnf([[5], [-5, 10**7]]), "all")
print(sum(row.agree and row.certified for row in rows), *rows[0].assignment[3:6])
print(rows[-1].assignment[-1])
wide = sat2stat.Plt({"shape": [1, 3 * 10**7], "entries": [[0, 7, 1]]}, [[0]])
del rows
print(sat2stat.test(wide).direction[7])"""
    assert python(script, 2 * 10**9).split() == ["8", "-4", "5", "-6", "10000000", "1"]


@pytest.mark.parametrize("operation", ["abs", "relu", "linear"])
def test_nested_coefficients_have_a_limit(operation):
    nodes = [{"name": f"x{i + 1}", operation: {f"x{i}": "1e1000"}} for i in range(3000)]
    with pytest.raises(sat2stat.InputError, match=r"digits.*limit"):
        sat2stat.Graph(1, nodes, "x3000")


def test_nested_abs_linear_and_long_chains_have_a_limit():
    nesting = {"shape": [3000, 3000], "entries": [[i + 1, i, "1e1000"] for i in range(2999)]}
    with pytest.raises(sat2stat.InputError, match=r"digits.*limit"):
        sat2stat.AbsLinear([1], [1] * 3000, [[1]] * 3000, nesting)
    with pytest.raises(sat2stat.InputError, match="use anft; the limit"):
        sat2stat.reduce(random_ksat(352, 0), "anft-chain")


def test_no_proof_bytes_reach_a_later_file():
    script = """
import os, sat2stat
from reductions.sources.formulas import planted
sat2stat.test(sat2stat.reduce(planted(60, 0)).problem, certificate=True)
for number in range(8):
    os.open(f"later-{number}", os.O_CREAT | os.O_WRONLY)"""
    python(script)
    assert [path.read_bytes() for path in Path().glob("later-*")] == [b""] * 8
