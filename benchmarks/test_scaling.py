"""The whole `validate` process on up to a million easy clauses: its time and its memory."""

import json
import subprocess
import sys

import numpy as np
import pytest

import sat2stat
from benchmarks.support import once, timed

# A forked child starts with its parent's peak memory, so a small launcher goes between.
LAUNCHER = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "sat2stat", *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
PYSAT = """import sys
from pysat.formula import CNF
from pysat.solvers import Solver
Solver(name="cadical195", bootstrap_with=CNF(from_file=sys.argv[1]).clauses).solve()"""


def easy_formula(folder, clauses, answer):
    """Random 3-SAT far below the threshold; for "unsat", with a small contradiction added."""
    generator, path = np.random.default_rng(0), folder / f"{clauses}.cnf"
    literals = generator.integers(1, clauses // 2, (clauses, 3))
    literals *= generator.choice([-1, 1], literals.shape)
    core = [] if answer == "sat" else [[1, 2], [1, -2], [-1, 2], [-1, -2]]
    sat2stat.write_dimacs(sat2stat.Cnf([*literals.tolist(), *core]), path)
    return path


def validate_in_a_process(path, reduction):
    """Wall seconds, and the process's peak megabytes."""
    command = [sys.executable, "-c", LAUNCHER, "validate", path, "--to", reduction, "--json"]
    wall, output = timed(subprocess.check_output, command)
    row, kilobytes = map(json.loads, output.splitlines())
    assert (row["agree"], row["certificate"]) == (True, "valid")
    return wall, kilobytes / 1024


@pytest.mark.parametrize("answer", ["sat", "unsat"])
def test_a_million_clauses(benchmark, report, tmp_path, answer):
    path = easy_formula(tmp_path, 10**6, answer)
    floor, _ = timed(subprocess.check_call, [sys.executable, "-c", PYSAT, path])
    seconds, megabytes = once(benchmark, lambda: validate_in_a_process(path, "plt"))
    report(ratio=seconds / floor, seconds=seconds, mb=megabytes)
    assert seconds <= 4 * floor
    assert megabytes < 2000


@pytest.mark.parametrize("answer", ["sat", "unsat"])
def test_tenfold_anft(benchmark, report, tmp_path, answer):
    paths = [easy_formula(tmp_path, clauses, answer) for clauses in (10**4, 10**5)]
    small, large = once(benchmark, lambda: [validate_in_a_process(p, "anft") for p in paths])
    report(ratio=large[0] / small[0], seconds=large[0], mb=large[1])
    assert large[0] <= 15 * small[0]
    assert large[1] < 2000
