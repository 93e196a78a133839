"""Proofs of B-stationarity with 50 biactive pairs, beside HiGHS on the big-M program."""

from statistics import median

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse.csgraph import connected_components

from benchmarks.formulas import unsatisfiable
from benchmarks.race import Race, certified_verdict
from benchmarks.timing import timed, timed_apart
from sat2stat.suites.planted import Mpec, planted_mpec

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


FAMILIES = {
    "8 pairs to branch on": planted(8),
    "12 pairs to branch on": planted(12),
    "a pair for each variable of a 3-SAT formula": clauses,
}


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
    assert not is_strongly_stationary(mpec)
    assert blocks(mpec) == 1
    ours, verdict = timed_apart(LIMIT, certified_verdict, mpec.at_origin())
    theirs, least = timed(highs, mpec)
    assert verdict != "not-stationary", "a wrong verdict"
    assert least is None or least > -TOLERANCE
    return ours if verdict else np.inf, np.inf if least is None else theirs


def measure(page):
    rows = []
    for name, build in FAMILIES.items():
        ours, theirs = zip(*(race(build(seed)) for seed in range(SEEDS)), strict=True)
        medians = Race(median(ours), median(theirs), LIMIT)
        rows.append([name, medians])
        page.aim(f"The slowest MPEC with {name}", max(ours), " s", most=LIMIT)
    page.say(f"""Proofs of [B-stationarity](mpec.md) at points with {PAIRS} linked, biactive pairs
        and no strong stationarity, against HiGHS with one binary for each pair. The figures are
        medians of {SEEDS} instances, with a limit of {LIMIT} s. The cost follows the number of
        pairs on which a proof must branch.""")
    page.table(["Instances", "Seconds"], rows)
    if lost := [name for name, medians in rows if medians.is_lost]:
        page.losses.append(f"HiGHS is faster on MPECs with {' and with '.join(lost)}.")
