"""The checker that is proved in Lean, beside the package's, on the certificates of SATLIB formulas.

Both start from the two files. Lean's CPU time includes starting its process. The package's leaves
out starting Python and importing, which on most of these files would take longer than the check.
"""

import resource
import subprocess
from statistics import median

import pytest

import sat2stat
from benchmarks.support import once
from benchmarks.test_industrial import FOLDER, timed
from tests.lean.conftest import lean_bin  # noqa: F401

FILES = sorted(FOLDER.glob("*/*.cnf*"))


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@pytest.mark.skipif(not FILES, reason="the SATLIB files are not here")
@pytest.mark.parametrize("reduction", ["plt", "nnt", "anft"])
def test_ratio_to_python(benchmark, report, lean_bin, tmp_path, reduction):  # noqa: F811
    files = tmp_path / "problem.json", tmp_path / "certificate.json"

    def seconds(path):
        problem = sat2stat.reduce(path, reduction).problem
        sat2stat.save_problem(problem, files[0])
        sat2stat.save_certificate(sat2stat.test(problem, certificate=True).certificate, files[1])
        python, outcome = timed(sat2stat.check_certificate, *files)
        assert outcome, path
        started = children_seconds()
        subprocess.run([lean_bin / "check", *files], capture_output=True, check=True)
        return children_seconds() - started, python

    times = once(benchmark, lambda: [seconds(path) for path in FILES])
    lean, python = map(sum, zip(*times, strict=True))
    ratios = [ours / theirs for ours, theirs in times]
    report(files=len(times), lean=lean, python=python, median=median(ratios), worst=max(ratios))
    assert lean <= 10 * python
