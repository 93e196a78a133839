"""Move a point that is feasible up to rounding onto one that is feasible exactly.

Bounds are met by clipping. For the other rows, floating point chooses which rows to hold
tight and which columns to move, and an exact solve moves them. Where that breaks another row, as at
a degenerate vertex, a linear program makes the choice, magnified so that the violation has size 1.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from solvers.exact.linalg import solve
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.rational import ZERO, approximate
from stationarity.files.archive import Array
from stationarity.functions.function import Constraints
from stationarity.near.check.claims import exact_levels
from stationarity.near.check.kinks import rationals
from stationarity.near.check.linearisation import row_forms

_ROUNDS = 8  # each gains seven digits or more, and one or two are the rule
_DENSE_CELLS = 4_000_000  # up to here a pivoted QR chooses well-conditioned columns in a second
_DEPENDENT = 1e-11  # a pivot this much below the first is taken for rounding
_ROOMY = 1e3  # a column with this many violations of room will hardly hit its bound
_TIGHT = 1e-9  # of the violation: what the linear program leaves at a side
_FAR = 1e12  # of the violation: a side that no short step reaches
_INWARD = 2.0**-20  # of the violation: far above the error of a step solved in doubles

_rounded = np.vectorize(approximate, otypes=[float])


def violation(constraints: Constraints, x: Array) -> float:
    """The most by which a row passes one of its sides. It is 0 only if x is exactly feasible."""
    least, most = _gaps(constraints, x)
    excess = max([0, *least, *-most])
    return max(approximate(excess), math.ulp(0.0)) if excess > 0 else 0.0


def exactly_feasible(
    constraints: Constraints, point: Array, deadline: Deadline = NEVER
) -> Array | None:
    """Rationals very near `point` that satisfy every row, or None if none were found."""
    region = _Region(constraints, len(point), deadline)
    if (region.low > region.high).any():
        return None
    here = _Point(region, rationals(point))
    for _ in range(_ROUNDS):
        if here.is_feasible:
            break
        for step in here.stepped_inward, here.solved:
            if (moved := step(here.is_violated)) is not None and moved.is_feasible:
                return moved.point
        if (planned := here.planned()) is None:
            return None
        here, is_tight = planned
        moved = None if here.is_feasible else here.solved(is_tight | here.is_violated)
        if moved is not None and moved.worst < here.worst:
            here = moved
    return here.point if here.is_feasible else None


def _gaps(rows: Constraints, point: Array) -> tuple[Array, Array]:
    """The least and the most that each row may gain."""
    levels = exact_levels(rows, point, np.ones(len(rows), bool))
    return _minus(rationals(rows.lower), levels), _minus(rationals(rows.upper), levels)


class _Region:
    """Bounds `low` and `high` on each variable, and the `general` rows, which are the rest."""

    def __init__(self, given: Constraints, dimension: int, deadline: Deadline) -> None:
        counts = np.bincount(given.rows, minlength=len(given))
        is_bound = (counts[given.rows] == 1) & (np.abs(given.entries) == 1)
        rows, columns = given.rows[is_bound], given.columns[is_bound]
        ends = given.entries[is_bound] * [given.lower[rows], given.upper[rows]]
        low, high = np.full(dimension, -math.inf), np.full(dimension, math.inf)
        np.maximum.at(low, columns, ends.min(axis=0))
        np.minimum.at(high, columns, ends.max(axis=0))
        self.low, self.high, self.deadline = rationals(low), rationals(high), deadline
        is_general = np.bincount(rows, minlength=len(given)) == 0
        self.general = general = Constraints(
            (np.cumsum(is_general) - 1)[given.rows[~is_bound]],
            given.columns[~is_bound],
            given.entries[~is_bound],
            given.lower[is_general],
            given.upper[is_general],
        )
        self.is_equation = general.lower == general.upper
        self.sizes = np.zeros(len(general))
        np.maximum.at(self.sizes, general.rows, np.abs(general.entries))
        self.sizes[self.sizes == 0] = 1
        self.matrix = sparse.csr_array(
            (general.entries / self.sizes[general.rows], (general.rows, general.columns)),
            shape=(len(general), dimension),
        )
        """Rounded, with each row divided by its size."""


class _Point:
    """It is clipped to the bounds. Each general row may gain from `least` to `most`."""

    def __init__(self, region: _Region, point: Array) -> None:
        region.deadline.check()
        self.region = region
        self.point: Array = np.minimum(np.maximum(point, region.low), region.high)
        self.least, self.most = _gaps(region.general, self.point)
        self.is_violated = (self.least > 0) | (self.most < 0)
        self.is_feasible = not self.is_violated.any()
        excess = np.maximum(self.least, -self.most)[self.is_violated]
        self.worst = max(excess / rationals(region.sizes[self.is_violated]), default=ZERO)

    def _magnified(self, gaps: Array, sizes: Array | float = 1.0) -> Array:
        is_finite = np.abs(gaps) != math.inf
        scaled = np.where(gaps > 0, math.inf, -math.inf)
        scaled[is_finite] = _rounded(gaps[is_finite] / self.worst)
        return scaled / sizes

    def _room(self) -> tuple[Array, Array]:
        """How far each variable may fall and rise, in units of the worst violation."""
        low, high = (_minus(side, self.point) for side in (self.region.low, self.region.high))
        return -self._magnified(low), self._magnified(high)

    def _targets(self, rows: Array) -> Array:
        """What brings each row to its nearer side."""
        least, most = self.least[rows], self.most[rows]
        return np.where(np.abs(least) <= np.abs(most), least, most)

    def stepped_inward(self, is_held: Array) -> "_Point | None":
        """Inequalities alone need no exact solve: a step just past their sides will do."""
        region, rows = self.region, np.flatnonzero(is_held)
        columns = np.flatnonzero(np.minimum(*self._room()) > _ROOMY)
        if region.is_equation.any() or not 0 < len(rows) * len(columns) <= _DENSE_CELLS:
            return None
        block = region.matrix[rows][:, columns].toarray()
        targets = _rounded(self._targets(rows)) / region.sizes[rows]
        # A point of doubles stays one, so that the user can go on from it.
        start = _rounded(self.point[columns])
        is_double = all(_rounded(self.point) == self.point)
        spacing = np.spacing(abs(start)) * is_double
        margins = _INWARD * approximate(self.worst) + abs(block) @ spacing
        step = np.linalg.lstsq(block, targets + np.sign(targets) * margins)[0]
        if not np.isfinite(start + step).all():
            return None
        exact = rationals(start + step) - self.point[columns] if is_double else rationals(step)
        return self._moved(columns, exact)

    def solved(self, is_held: Array) -> "_Point | None":
        """The point with the equations and the held rows exactly at a side."""
        region, general = self.region, self.region.general
        rows = np.flatnonzero(is_held | region.is_equation)
        room = np.minimum(np.minimum(*self._room()), _ROOMY)
        columns = np.intersect1d(np.flatnonzero(room > 0), region.matrix[rows].indices)
        if not len(columns):
            return None
        if len(rows) * len(columns) <= _DENSE_CELLS:
            block = region.matrix[rows][:, columns].toarray()
            chosen = _independent_columns(block * np.maximum(room[columns] / _ROOMY, _TIGHT))
            # Equations come first: an inequality that is left out may hold anyway.
            weights = np.where(region.is_equation[rows], 1.0, 1 / _ROOMY)
            rows = rows[_independent_columns(block[:, chosen].T * weights)]
            columns = columns[chosen]
        moving = replace(general, entries=general.entries * np.isin(general.columns, columns))
        forms = row_forms(moving, np.isin(np.arange(len(general)), rows))
        lefts = [forms.get(row, {}) for row in rows.tolist()]
        step = solve(lefts, list(self._targets(rows)), region.deadline)
        return self._moved(list(step), np.array(list(step.values()), object)) if step else None

    def planned(self) -> "tuple[_Point, Array] | None":
        """The shortest step in the 1-norm, up to rounding, and the rows that it leaves tight."""
        region, (fall, rise) = self.region, self._room()
        least, most = (self._magnified(gaps, region.sizes) for gaps in (self.least, self.most))
        room = np.concatenate([rise, fall])
        found = optimize.milp(
            np.ones(len(room)),
            constraints=optimize.LinearConstraint(
                sparse.hstack([region.matrix, -region.matrix]),
                np.where(least < -_FAR, -math.inf, least),
                np.where(most > _FAR, math.inf, most),
            ),
            bounds=optimize.Bounds(0, np.where(room > _FAR, math.inf, room)),
            options={"time_limit": region.deadline.remaining()},
        )
        region.deadline.check()
        if not found.success:
            return None
        step = np.subtract(*np.split(found.x, 2))
        point = self.point + rationals(step) * self.worst
        point = np.where(step + fall <= _TIGHT, region.low, point)
        point = np.where(rise - step <= _TIGHT, region.high, point)
        gains = region.matrix @ step
        return _Point(region, point), np.minimum(gains - least, most - gains) <= _TIGHT

    def _moved(self, columns: Any, step: Array) -> "_Point":
        point = self.point.copy()
        point[columns] += step
        return _Point(self.region, point)


def _minus(sides: Array, values: Array) -> Array:
    """Exact differences, in which an infinite side stays as it is."""
    gaps, is_finite = sides.copy(), np.abs(sides) != math.inf
    gaps[is_finite] -= values[is_finite]
    return gaps


def _independent_columns(block: Array) -> Array:
    if not block.size:
        return np.zeros(0, np.intp)
    triangle, order = linalg.qr(block, mode="r", pivoting=True)
    pivots = np.abs(np.diag(triangle))
    return np.sort(order[: np.count_nonzero(pivots > _DEPENDENT * pivots[0])])
