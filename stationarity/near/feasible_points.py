"""Move a point that is feasible up to rounding onto one that is feasible exactly.

Rows with one entry are met by clipping. For the others, floating point chooses which rows to hold
tight and which columns to move, and an exact solve moves them. Where that breaks another row, as at
a degenerate vertex, a linear program makes the choice, magnified so that the violation has size 1.
Every point returned has passed an exact test of all rows.
"""

import math
from typing import Any, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse

from solvers.exact.linalg import solve
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.rational import ZERO, Q, approximate
from stationarity.functions.function import Constraints

Array: TypeAlias = NDArray[Any]

_ROUNDS = 8  # each gains seven digits or more, and one or two are the rule
_DENSE_CELLS = 4_000_000  # up to here a pivoted QR chooses well-conditioned columns in a second
_DEPENDENT = 1e-11  # a pivot this much below the first is taken for rounding
_ROOMY = 1e3  # a column with this many violations of room will hardly hit its bound
_TIGHT = 1e-9  # of the violation: what the linear program leaves at a side
_FAR = 1e12  # of the violation: a side that no short step reaches
_INWARD = 2.0**-20  # of the violation: far above the error of a step solved in doubles

as_rationals = np.frompyfunc(lambda value: Q(value) if abs(value) != math.inf else value, 1, 1)
_rounded = np.vectorize(approximate, otypes=[float])


def violation(constraints: Constraints, x: Array) -> float:
    """The most by which a row passes one of its sides. It is 0 only if x is exactly feasible."""
    if not len(constraints):
        return 0.0
    sums = _row_sums(constraints, as_rationals(constraints.entries), as_rationals(x))
    below, above = sums < constraints.lower, sums > constraints.upper
    excess = [*(as_rationals(constraints.lower[below]) - sums[below])]
    excess += [*(sums[above] - as_rationals(constraints.upper[above]))]
    return max(approximate(max(excess)), math.ulp(0.0)) if excess else 0.0


def exactly_feasible(
    constraints: Constraints, point: Array, deadline: Deadline = NEVER
) -> Array | None:
    """Rationals very near `point` that satisfy every row, or None if none were found."""
    point = np.asarray(as_rationals(point))
    if not len(constraints):
        return point
    region = _Region(constraints, len(point), deadline)
    if (region.low > region.high).any():
        return None
    point = region.clipped(point)
    for _ in range(_ROUNDS):
        if (gaps := _Gaps(region, point)).is_feasible:
            return point
        for step in (gaps.stepped_inward, gaps.solved):
            if (moved := step(gaps.is_violated)) is not None and _Gaps(region, moved).is_feasible:
                return moved
        if (planned := gaps.planned()) is None:
            return None
        point, is_tight = planned
        if (gaps := _Gaps(region, point)).is_feasible:
            return point
        moved = gaps.solved(is_tight | gaps.is_violated)
        if moved is not None and _Gaps(region, moved).worst < gaps.worst:
            point = moved
    return point if _Gaps(region, point).is_feasible else None


def _row_sums(rows: Constraints, entries: Array, point: Array) -> Array:
    sums = np.full(len(rows), ZERO, object)
    common = gmpy2.mpz(1)
    if len(entries) > 2 * len(point):  # one denominator spares a long gcd for every entry
        common = gmpy2.lcm(common, *{value.denominator for value in point})
    np.add.at(sums, rows.rows, entries * (point * common)[rows.columns])
    return np.asarray(sums / common)


def _is_double(value: Q) -> bool:
    return approximate(value) == value


class _Region:
    """Bounds `low` and `high` on each variable, and the `general` rows, which are the rest."""

    def __init__(self, given: Constraints, dimension: int, deadline: Deadline) -> None:
        self.deadline = deadline
        self.low, self.high = (np.full(dimension, s, object) for s in (-math.inf, math.inf))
        is_used = given.entries != 0
        rows, columns, entries = (a[is_used] for a in (given.rows, given.columns, given.entries))
        is_general = np.bincount(rows, minlength=len(given)) != 1
        single = ~is_general[rows]
        for sides, sign in ((given.lower, 1), (given.upper, -1)):
            for bounds, tighten, way in ((self.low, np.maximum, 1), (self.high, np.minimum, -1)):
                at = single & np.isfinite(sides[rows]) & (np.sign(entries) == sign * way)
                tighten.at(
                    bounds, columns[at], as_rationals(sides[rows[at]]) / as_rationals(entries[at])
                )
        self.general = general = Constraints(
            (np.cumsum(is_general) - 1)[rows[~single]],
            columns[~single],
            entries[~single],
            given.lower[is_general],
            given.upper[is_general],
        )
        self.entries = as_rationals(general.entries)
        self.is_equation = general.lower == general.upper
        self.sizes = np.zeros(len(general))
        np.maximum.at(self.sizes, general.rows, np.abs(general.entries))
        self.sizes[self.sizes == 0] = 1
        self.matrix = sparse.csr_array(
            (general.entries / self.sizes[general.rows], (general.rows, general.columns)),
            shape=(len(general), dimension),
        )
        """Rounded, with each row divided by its size."""

    def clipped(self, point: Array) -> Array:
        """A double stays one, if there is one between its bounds."""
        inside: Array = np.minimum(np.maximum(point, self.low), self.high)
        for j in np.flatnonzero(inside != point):
            if _is_double(point[j]) and not _is_double(inside[j]):
                near = approximate(inside[j])
                for value in (
                    near,
                    math.nextafter(near, math.inf),
                    math.nextafter(near, -math.inf),
                ):
                    if math.isfinite(value) and self.low[j] <= value <= self.high[j]:
                        inside[j] = Q(value)
                        break
        return inside


class _Gaps:
    """What each general row may gain at a point that is within its bounds: `least` to `most`."""

    def __init__(self, region: _Region, point: Array) -> None:
        region.deadline.check()
        self.region, self.point, rows = region, point, region.general
        sums = _row_sums(rows, region.entries, point)
        self.least, self.most = (
            _minus(as_rationals(side), sums) for side in (rows.lower, rows.upper)
        )
        self.is_violated = (self.least > 0) | (self.most < 0)
        self.is_feasible = not self.is_violated.any()
        excess = np.maximum(self.least, -self.most)[self.is_violated]
        self.worst = max(excess / as_rationals(region.sizes[self.is_violated]), default=ZERO)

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

    def stepped_inward(self, is_held: Array) -> Array | None:
        """Inequalities alone need no exact solve: a step just past their sides will do."""
        region, rows = self.region, np.flatnonzero(is_held)
        columns = np.flatnonzero(np.minimum(*self._room()) > _ROOMY)
        if region.is_equation.any() or not 0 < len(rows) * len(columns) <= _DENSE_CELLS:
            return None
        block = region.matrix[rows][:, columns].toarray()
        targets = self._magnified(self._targets(rows), region.sizes[rows])
        if not all(map(_is_double, self.point)):
            step = np.linalg.lstsq(block, targets + np.sign(targets) * _INWARD)[0]
            return self._moved(columns, as_rationals(step) * self.worst)
        start = _rounded(self.point[columns])
        margins = np.abs(block) @ np.spacing(np.abs(start)) + _INWARD * approximate(self.worst)
        targets = targets * approximate(self.worst) + np.sign(targets) * margins
        if not np.isfinite(end := start + np.linalg.lstsq(block, targets)[0]).all():
            return None
        return self._moved(columns, as_rationals(end) - self.point[columns])

    def solved(self, is_held: Array) -> Array | None:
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
        forms: dict[int, dict[int, Q]] = {row: {} for row in rows.tolist()}
        at = np.isin(general.rows, rows) & np.isin(general.columns, columns)
        places = zip(general.rows[at].tolist(), general.columns[at].tolist(), strict=True)
        for (row, column), entry in zip(places, region.entries[at], strict=True):
            if total := forms[row].pop(column, ZERO) + entry:
                forms[row][column] = total
        step = solve(list(forms.values()), list(self._targets(rows)), region.deadline)
        return self._moved(list(step), np.array(list(step.values()), object)) if step else None

    def planned(self) -> tuple[Array, Array] | None:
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
        point = self._moved(np.flatnonzero(step), as_rationals(step[step != 0]) * self.worst)
        point = np.where(step + fall <= _TIGHT, region.low, point)
        point = np.where(rise - step <= _TIGHT, region.high, point)
        gains = region.matrix @ step
        return point, np.minimum(gains - least, most - gains) <= _TIGHT

    def _moved(self, columns: Any, step: Array) -> Array:
        point = self.point.copy()
        point[columns] += step
        return self.region.clipped(point)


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
