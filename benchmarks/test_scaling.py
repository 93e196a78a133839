"""Outside the SAT search, the main job's cost is near linear in the formula."""

import json
import subprocess
import sys

import pytest

import sat2stat
from benchmarks.support import once, timed
from reductions.formulas import random_ksat

# A forked child starts with its parent's peak memory, so a small launcher goes between.
LAUNCHER = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "sat2stat", *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def validate_in_a_process(path):
    """Seconds inside the job, wall seconds, and the process's peak megabytes."""
    command = [sys.executable, "-c", LAUNCHER, "validate", path, "--to", "plt", "--json"]
    wall, output = timed(subprocess.check_output, command)
    row, kilobytes = map(json.loads, output.splitlines())
    assert (row["agree"], row["certificate"]) == (True, "valid")
    return sum(row["seconds"].values()), wall, kilobytes / 1024


@pytest.mark.parametrize("answer", ["sat", "unsat"])
def test_tenfold_formula(benchmark, report, tmp_path, answer):
    core = [] if answer == "sat" else [[1, 2], [1, -2], [-1, 2], [-1, -2]]
    paths = [tmp_path / f"{clauses}.cnf" for clauses in (10**4, 10**5)]
    for path in paths:
        easy = random_ksat(int(path.stem) // 2, 0, ratio=2)
        sat2stat.write_dimacs(sat2stat.Cnf([*easy.clauses, *core]), path)

    def best_of_three():
        return [map(min, *(validate_in_a_process(path) for _ in range(3))) for path in paths]

    small, large = map(list, once(benchmark, best_of_three))
    job, wall, memory = (b / a for a, b in zip(small, large, strict=True))
    report(job_ratio=job, wall_ratio=wall, memory_ratio=memory, seconds=large[1], mb=large[2])
    assert max(job, wall, memory) <= 15
    assert large[2] < 2000
