"""The checker that is proved in Lean, beside the package's, on the certificates of SATLIB files."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import sat2stat
from benchmarks.formulas import SATLIB
from benchmarks.page import Unavailable
from benchmarks.timing import timed

LEAN = Path(__file__).parents[1] / "lean"


def measure(page):
    paths, rows = sorted(SATLIB.glob("*/*.cnf*")), []
    if not paths or not shutil.which("lake"):
        raise Unavailable("it needs Lean's `lake` on the PATH, and SATLIB's files")
    subprocess.run(["lake", "build"], cwd=LEAN, capture_output=True, check=True)
    for reduction in ("plt", "nnt", "anft"):
        times = [seconds(path, reduction) for path in paths]
        lean, python = map(sum, zip(*times, strict=True))
        rows.append([f"`{reduction}`", lean, python, lean / python, max(a / b for a, b in times)])
        page.aim(f"The checker in Lean on `{reduction}`", lean / python, "x", most=10)
    page.say(f"""Total seconds of [the checker in Lean](lean.md) and of `check_certificate`, on the
        certificates of {len(paths)} public formulas. Both accept them all. Only Lean's time
        includes starting its process.""")
    page.table(["Reduction", "Lean", "Python", "Ratio", "Worst file's ratio"], rows)


def seconds(path, reduction):
    problem = sat2stat.reduce(path, reduction).problem
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "problem.json"), Path(folder, "certificate.json")
        sat2stat.save_problem(problem, files[0])
        sat2stat.save_certificate(sat2stat.test(problem, certificate=True).certificate, files[1])
        python, outcome = timed(sat2stat.check_certificate, *files)
        assert outcome, path
        command = [LEAN / ".lake/build/bin/check", *files]
        return timed(subprocess.check_output, command)[0], python
