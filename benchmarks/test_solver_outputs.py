"""`certify` on the answers of real solvers, and how its time grows with the nonzeros."""

import csv
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import sat2stat
from benchmarks.support import timed

COMMAND = [sys.executable, "-m", "sat2stat"]
FOLDER = Path(__file__).parents[2] / "shared" / "data" / "solver-outputs"
DELTA = 0.01


def judged(row, witness):
    """The command's answer, its seconds from start to exit, and its peak memory in bytes."""
    function, point = (
        f"{FOLDER / 'objectives.py'}:{row['objective']}",
        FOLDER / f"{row['case']}.npz",
    )
    eps = float(row["epsilon"] or 1e-8)
    options = ["--eps", eps, "--delta", DELTA, "--timeout", 60, "--json", "--witness", witness]
    command = [*COMMAND, "certify", function, *map(str, [point, *options])]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    seconds, result = time.perf_counter() - started, json.loads(output)
    is_right = result.get("verdict") == row["verdict"] and result["verified"]
    if is_right and row["verdict"] == "near-stationary":
        is_right = result["epsilon"] <= eps and result["delta"] <= DELTA
    elif is_right:
        is_right = result["epsilon"] >= eps and result["delta"] >= DELTA
    check = [*COMMAND, "check-certificate", function, witness, "--point", point]
    is_right = is_right and not subprocess.run(check, capture_output=True, check=False).returncode
    return is_right, seconds, usage.ru_maxrss * 1024


@pytest.mark.skipif(not FOLDER.is_dir(), reason="the solvers' outputs are not beside this checkout")
def test_solver_outputs(tmp_path):
    with (FOLDER / "cases.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    failed, times = [], []
    for row in rows:
        is_right, seconds, peak = judged(row, tmp_path / f"{row['case']}.npz")
        outcome = row["verdict"] if is_right else "FAILED"
        print(f"{row['case']:32} {outcome:16} {seconds:6.2f} s {peak / 2**20:6.0f} MB")
        times.append(seconds)
        failed += [] if is_right and seconds < 60 and peak < 2e9 else [row["case"]]
    print(f"median {statistics.median(times):.2f} s")
    assert not failed
    assert statistics.median(times) < 3


def sparse_lasso(nonzeros):
    """A Lasso with ten nonzeros in each row, and its minimiser by proximal gradient steps."""
    rng, rows, columns = np.random.default_rng(0), nonzeros // 10, nonzeros // 50
    places = np.repeat(np.arange(rows), 10), rng.integers(columns, size=nonzeros)
    A = sparse.csr_array((rng.normal(size=nonzeros), places), shape=(rows, columns))
    b = A @ (rng.normal(size=columns) * (rng.random(columns) < 0.1)) + 0.1 * rng.normal(size=rows)
    x, step = np.zeros(columns), 1 / sparse.linalg.norm(A, 2) ** 2
    for _ in range(300):
        moved = x - step * (A.T @ (A @ x - b))
        x = np.sign(moved) * np.maximum(np.abs(moved) - 2 * step, 0)
    return (lambda y: np.sum((A @ y - b) ** 2) / 2 + 2 * np.abs(y).sum()), x


def test_ten_times_the_nonzeros():
    times = []
    for nonzeros in (10**4, 10**5, 10**6):  # the first also pays for the imports
        seconds, result = timed(sat2stat.certify, *sparse_lasso(nonzeros), delta=DELTA, timeout=300)
        print(f"{nonzeros:9,} nonzeros: {result.verdict}, {seconds:.2f} s")
        assert result.verdict == "near-stationary"
        times.append(seconds)
    assert times[2] <= 15 * times[1]
