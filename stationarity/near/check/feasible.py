"""Linear constraints at a point: exact feasibility, and what multipliers add to a bound.

A multiplier m > 0 on a row with a.y <= u gives f(y) >= f(y) + m a.(y - c) - m (u - a.c) at every
feasible y. So m a joins the gradient, and m times the slack joins eta. The lower side is alike.
"""

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.rational import ZERO, Q, rational
from stationarity.exact.check.outcome import require
from stationarity.functions.constraints import Constraints
from stationarity.near.check.evidence import Exact
from stationarity.near.check.primitives import above, is_array, placed, rationals, require_doubles


def require_feasible(constraints: Constraints, point: Exact, centre: Balls) -> None:
    """`centre` encloses the point. Balls decide most rows, and rationals the others."""
    _require_well_formed(constraints, len(point))
    if not len(constraints):
        return
    levels = levels_at(constraints, centre)
    is_clear = (constraints.lower < levels.lower()) & (levels.upper() < constraints.upper)
    exact: dict[int, Q] = dict.fromkeys(np.flatnonzero(~is_clear).tolist(), ZERO)
    cells = ~is_clear[constraints.rows]
    terms = rationals(constraints.entries[cells]) * rationals(point[constraints.columns[cells]])
    for row, term in zip(constraints.rows[cells].tolist(), terms, strict=True):
        exact[row] += term
    for row, level in exact.items():
        lower, upper = (_side(s[row]) for s in (constraints.lower, constraints.upper))
        require(lower <= level <= upper, f"the point violates constraint {row}")


def levels_at(constraints: Constraints, centre: Balls) -> Balls:
    terms = centre[constraints.columns] * constraints.entries
    return placed(terms, constraints.rows, (len(constraints),))


def slack_cost(constraints: Constraints, centre: Balls, multipliers: Floats) -> float:
    """What the multipliers add to eta."""
    require_doubles(multipliers, (len(constraints),), "the multipliers")
    used = multipliers != 0
    sides = np.where(multipliers > 0, constraints.upper, constraints.lower)[used]
    require(bool(np.isfinite(sides).all()), "a multiplier is on a side that its constraint lacks")
    return above((Balls.of(sides) - levels_at(constraints, centre)[used]) * multipliers[used])


def normal(constraints: Constraints, multipliers: Floats, dimension: int) -> Balls:
    """What the multipliers add to the gradient."""
    terms = Balls.of(constraints.entries) * multipliers[constraints.rows]
    return placed(terms, constraints.columns, (dimension,))


def _side(side: float) -> Q | float:
    return rational(float(side)) if np.isfinite(side) else float(side)


def _require_well_formed(constraints: Constraints, dimension: int) -> None:
    require(isinstance(constraints, Constraints), "the constraints are of the wrong type")
    cells, count = np.size(constraints.entries), np.size(constraints.lower)
    require_doubles(constraints.entries, (cells,), "the entries of the constraints")
    for sides in constraints.lower, constraints.upper:
        require(is_array(sides, (count,), "d"), "each constraint needs two doubles as its sides")
    for places, limit in (constraints.rows, count), (constraints.columns, dimension):
        require(is_array(places, (cells,), "ilq"), "each constraint entry needs a row and a column")
        is_inside = (places >= 0) & (places < limit)
        require(bool(is_inside.all()), "a constraint entry lies outside the matrix")
