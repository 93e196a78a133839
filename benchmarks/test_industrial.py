"""Large, easy formulas, where the SAT search hides none of our overhead.

The files are SATLIB's `bf`, `bmc`, `logistics` and `blocksworld`, in folders of those names under
$SATLIB, or else beside the checkout.
"""

import os
import time
from pathlib import Path
from statistics import median

import pytest

import sat2stat
from benchmarks.support import cadical, once

FOLDER = Path(os.environ.get("SATLIB") or Path(__file__).parents[2] / "shared/data/cnf")
FILES = [
    path
    for family in ("bf", "bmc", "logistics", "blocksworld")
    for path in sorted(FOLDER.glob(f"{family}/*.cnf*"))
]


def timed(function, *arguments):
    """CPU seconds, which a busy machine disturbs less than the clock."""
    started = time.process_time()
    value = function(*arguments)
    return time.process_time() - started, value


def decide(cnf, reduction):
    return sat2stat.test(sat2stat.reduce(cnf, reduction).problem).verdict == "not-stationary"


def certify(cnf, reduction):
    problem = sat2stat.reduce(cnf, reduction).problem
    result = sat2stat.test(problem, certificate=True)
    assert sat2stat.check_certificate(problem, result.certificate)
    return result.verdict == "not-stationary"


@pytest.mark.skipif(not FILES, reason="the SATLIB files are not here")
@pytest.mark.parametrize(
    ("reduction", "targets"), [("plt", (5, 15)), ("nnt", (5, 15)), ("anft", (25, 30))]
)
def test_ratio_to_cadical(benchmark, report, reduction, targets):
    def ratios(path):
        cnf = sat2stat.read_dimacs(path)
        rounds = [
            [timed(cadical, cnf), timed(decide, cnf, reduction), timed(certify, cnf, reduction)]
            for _ in range(5)
        ]
        assert len({answer for runs in rounds for _, answer in runs}) == 1
        floor, plain, proved = (min(runs)[0] for runs in zip(*rounds, strict=True))
        return plain / floor, proved / floor

    plain, proved = zip(*once(benchmark, lambda: [*map(ratios, FILES)]), strict=True)
    report(test_ratio=median(plain), certified_ratio=median(proved), worst=max(proved))
    assert median(plain) <= targets[0]
    assert median(proved) <= targets[1]
