"""Proofs of B-stationarity with 50 biactive pairs, beside HiGHS on the big-M program."""

from statistics import median

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse.csgraph import connected_components

import sat2stat
from benchmarks.support import once, timed, unsatisfiable
from sat2stat.suites.mpec import Mpec, planted_mpec

PAIRS, SEEDS, LIMIT = 50, 3, 10
TOLERANCE = 1e-3  # HiGHS ends near -2e-5 on some that have no descent


def planted(width):
    return lambda seed: planted_mpec(PAIRS, 2 * seed, width)


def clauses(seed):
    """A pair for each variable of an unsatisfiable formula; t is at most each clause's sum."""
    formula = unsatisfiable(PAIRS, SEEDS)[seed]
    *sides, t = np.eye(2 * PAIRS + 1)
    G, H = np.array(sides[:PAIRS]), np.array(sides[PAIRS:])
    rows = [t - sum((G if x > 0 else H)[abs(x) - 1] for x in clause) for clause in formula.clauses]
    return Mpec(sum(sides) - 2 * PAIRS * t, np.array(rows), G, H)


FAMILIES = {"planted-8": planted(8), "3-sat": clauses}
HARDER = {"planted-12": planted(12), "planted-50": planted(50)}


def is_strongly_stationary(mpec):
    """That is, whether there is no descent even if both sides of a pair may grow."""
    rows = np.vstack([mpec.A, -mpec.G, -mpec.H])
    return linprog(mpec.cost, rows, np.zeros(len(rows)), bounds=(-1, 1)).fun > -TOLERANCE


def blocks(mpec):
    touched = (np.vstack([mpec.A, abs(mpec.G) + abs(mpec.H)]) != 0).astype(int)
    return connected_components(touched.T @ touched)[0]


def highs(mpec):
    """The least slope, or None. One binary for each pair; as the set is a cone, M = 1 is exact."""
    pairs, size = mpec.G.shape
    switch, idle = np.eye(pairs), np.zeros((len(mpec.A) + 2 * pairs, pairs))
    cone = np.hstack([np.vstack([mpec.A, -mpec.G, -mpec.H]), idle])
    is_binary = np.arange(size + pairs) >= size
    found = milp(
        np.append(mpec.cost, np.zeros(pairs)),
        integrality=is_binary,
        bounds=Bounds(np.where(is_binary, 0, -np.inf), 1),
        constraints=[
            LinearConstraint(cone, ub=0),
            LinearConstraint(np.hstack([mpec.G, -switch]), ub=0),
            LinearConstraint(np.hstack([mpec.H, switch]), ub=1),
        ],
        options={"time_limit": LIMIT},
    )
    return found.fun if found.success else None


def race(mpec):
    """The seconds to prove, to check, and for HiGHS; inf where time ran out."""
    assert not is_strongly_stationary(mpec)
    assert blocks(mpec) == 1
    problem = mpec.at_origin()
    proving, result = timed(sat2stat.test, problem, certificate=True, timeout=LIMIT)
    peer, least = timed(highs, mpec)
    assert result.verdict != "not-stationary"
    assert least is None or least > -TOLERANCE
    peer = np.inf if least is None else peer
    if result.verdict == "unknown":
        return np.inf, np.inf, peer
    checking, valid = timed(sat2stat.check_certificate, problem, result.certificate)
    assert valid
    return proving, checking, peer


@pytest.mark.parametrize("family", FAMILIES | HARDER)
def test_b_stationarity(benchmark, report, family):
    sat2stat.test(planted_mpec(2, 0).at_origin())  # load the libraries
    mpecs = [*map((FAMILIES | HARDER)[family], range(SEEDS))]
    proving, checking, peer = zip(*once(benchmark, lambda: [*map(race, mpecs)]), strict=True)
    report(prove=median(proving), slowest=max(proving), check=median(checking), highs=median(peer))
    assert family in HARDER or max(proving) < LIMIT
