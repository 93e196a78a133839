"""`certify` on the answers of real solvers, and how its time grows with the nonzeros."""

import csv
import json
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from scipy import sparse

import sat2stat
from benchmarks.page import Unavailable, shown
from benchmarks.timing import timed, timed_command

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "solver-outputs"
DELTA = 0.01


def measure(page):
    if not FOLDER.is_dir():
        raise Unavailable("the solvers' outputs are not beside this checkout")
    with (FOLDER / "cases.csv").open() as stream, tempfile.TemporaryDirectory() as folder:
        runs = [judged(row, Path(folder, f"{row['case']}.npz")) for row in csv.DictReader(stream)]
    proved, seconds, megabytes = zip(*runs, strict=True)
    times = []
    for nonzeros in (10**4, 10**5, 10**6):  # the first also pays for the imports
        spent, result = timed(sat2stat.certify, *sparse_lasso(nonzeros), delta=DELTA, timeout=300)
        assert result.verdict == "near-stationary"
        times.append(spent)
    page.say(f"""Of {len(runs)} answers of SciPy, scikit-learn and others, with up to 1,000
        variables, `certify` proves the right verdict for {sum(proved)}, at delta {DELTA} and mostly
        eps 1e-8. The whole command takes a median of {shown(median(seconds))} s and at most
        {shown(max(megabytes))} MB. A sparse Lasso takes {shown(times[1])} s with 100,000 nonzeros,
        and {shown(times[2])} s with a million.""")
    page.aim("Solvers' answers judged", sum(proved), least=len(runs))
    page.aim("The median time of `certify`", median(seconds), " s", most=3)
    page.aim("A Lasso with ten times the nonzeros", times[2] / times[1], "x", most=15)


def judged(row, witness):
    """Whether the right verdict was proved, the command's seconds, and its peak megabytes."""
    function = f"{FOLDER / 'objectives.py'}:{row['objective']}"
    point, eps = FOLDER / f"{row['case']}.npz", float(row["epsilon"] or 1e-8)
    options = ["--eps", eps, "--delta", DELTA, "--timeout", 60, "--json", "--witness", witness]
    seconds, output, megabytes = timed_command("certify", function, point, *options)
    result = json.loads(output)
    if result["verified"]:
        assert result["verdict"] == row["verdict"], "a wrong verdict"
        if row["verdict"] == "near-stationary":
            assert result["epsilon"] <= eps and result["delta"] <= DELTA
        else:
            assert result["epsilon"] >= eps and result["delta"] >= DELTA
        _, output, _ = timed_command("check-certificate", function, witness, "--point", point)
        assert output.startswith("valid"), output
    return result["verified"], seconds, megabytes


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
