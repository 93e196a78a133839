"""`search` on the paper's instances, against CaDiCaL on the formula itself."""

from statistics import median

import pytest

import sat2stat
from benchmarks.support import cadical, once, timed, unsatisfiable


def certify(problem):
    return sat2stat.check_certificate(problem, sat2stat.test(problem, certificate=True).certificate)


@pytest.mark.parametrize("variables", [200, 225, 250])
@pytest.mark.parametrize(("reduction", "target"), [("plt", 1.5), ("nnt", 1.5), ("anft", 2)])
def test_ratio_to_cadical(benchmark, report, reduction, target, variables):
    formulas = unsatisfiable(variables, 5)
    certify(sat2stat.reduce(unsatisfiable(20, 1)[0]).problem)  # load the libraries

    def measure():
        for cnf in formulas:
            problem = sat2stat.reduce(cnf, reduction).problem
            floor, _ = timed(cadical, cnf)
            plain, result = timed(sat2stat.test, problem)
            proved, valid = timed(certify, problem)
            assert result.verdict == "stationary"
            assert valid
            yield floor, plain / floor, proved / floor

    floor, plain, proved = map(median, zip(*once(benchmark, lambda: [*measure()]), strict=True))
    report(cadical_seconds=floor, test_ratio=plain, certified_ratio=proved)
    assert plain <= target
    assert proved <= 2.5
