"""Second-order descent from a near-stationary point, with a proof that it ends lower.

Only the lower value is proved, in balls. That it is reached by negative curvature from the point
itself is measured in doubles, by three tests:

- The fall is quadratic over several doublings of the step. A leftover slope falls linearly.
- It is so where the slope gained far exceeds the leftover gradient. Beside a flat valley of minima
  the curvature is negative too, but only in proportion to that gradient.
- Nothing rises at shorter steps, as it would before a lower basin behind a barrier.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.runtime.watchdog import enforce
from stationarity.exact.check.outcome import Invalid
from stationarity.functions.constraints import UNCONSTRAINED
from stationarity.functions.function import Function
from stationarity.near.algebra.entries import TooLarge
from stationarity.near.check.box import enclose
from stationarity.near.saddles.curvature import Direction, downward
from stationarity.near.saddles.lagrangian import Lagrangian
from stationarity.near.surface import Terrain

# In shares of the point's scale.
_PROBE = 1e-4  # the moves that measure the kinks' scales
_SHORTEST = 1e-8  # step at which values are compared
_FINEST = 1e-12  # step at which slopes are compared

_MARGIN = 10.0  # of the first step's fall over rounding, and of its slope over the leftover
_DOUBLINGS = 3
_QUADRATIC = 1.4  # fall / step^2 varies by less; a linear or cubic fall would vary by 8
_STRIDE = 4.0  # between the longer steps, which only look for a lower point to give
_REFINEMENT = 16.0  # between the shorter steps, which look for a barrier
_CONDITION = 1e3  # beside a saddle, a rise can be so much steeper than the leftover gradient


@dataclass(frozen=True, eq=False)
class Saddle:
    point: Floats
    """A lower point, reached along a direction of negative curvature."""
    drop: float
    """Proved: f is lower there by at least this than anywhere within the spread."""
    curvature: float
    """Measured: the second derivative of f on the way there, at its start. It is negative."""


def second_order_descent(
    function: Function,
    point: Floats,
    slopes: Mapping[int, Floats] | None,
    spread: float,
    deadline: Deadline = NEVER,
) -> Saddle | None:
    """None means only that none was found, in the time given.

    `slopes` are a witness's, by the kinks' positions; those that are missing are estimated. The
    drop holds against the whole box point +- spread. There are no constraints.
    """

    def search() -> Saddle | None:
        scale = float(np.abs(point).max(initial=1))
        terrain = Terrain(function, UNCONSTRAINED, point, _PROBE * scale, deadline)
        lagrangian = Lagrangian(terrain, slopes or {}, scale, spread)
        for direction in downward(lagrangian):
            if (descent := _descent(lagrangian, direction)) is None:
                continue
            lower, curvature = descent
            if (drop := _proved_drop(function, point, spread, lower, deadline)) > 0:
                return Saddle(lower, drop, curvature)
        return None

    with suppress(OutOfTime, TooLarge, np.linalg.LinAlgError), np.errstate(all="ignore"):
        return enforce(search, deadline)
    return None


def _descent(lagrangian: Lagrangian, direction: Direction) -> tuple[Floats, float] | None:
    """The lowest point met along the direction and the curvature, if it passes the three tests."""
    function, deadline = lagrangian.terrain.function, lagrangian.terrain.deadline
    first = _first_step(lagrangian, direction)
    if not first * 2**_DOUBLINGS <= lagrangian.scale:
        return None

    def value(point: Floats) -> float:
        return float(function.values(point, deadline)[function.output])

    top, curvatures = value(lagrangian.point), []
    for step in first * 2.0 ** np.arange(_DOUBLINGS + 1):
        lowest = value(point := lagrangian.followed(step * direction.unit))
        curvatures.append(float(2 * (lowest - top) / step**2))
        is_real = top - lowest > lagrangian.state.rounding
        if not (is_real and min(curvatures) >= _QUADRATIC * max(curvatures)):
            return None
    if _rises_before(lagrangian, direction.unit, first):
        return None
    while (step := step * _STRIDE) <= lagrangian.scale:
        farther = lagrangian.followed(step * direction.unit)
        if not -math.inf < (reached := value(farther)) < lowest:
            break
        point, lowest = farther, reached
    return point, 2 * curvatures[1] - curvatures[0]  # a leftover slope cancels


def _first_step(lagrangian: Lagrangian, direction: Direction) -> float:
    """The shortest at which the curvature stands out from rounding and the leftover gradient."""
    leftover = float(np.linalg.norm(lagrangian.along.project(lagrangian.state.gradient)))
    return max(
        _MARGIN * leftover / -direction.curvature,
        math.sqrt(2 * _MARGIN * lagrangian.state.rounding / -direction.curvature),
        _SHORTEST * lagrangian.scale,
        direction.shortest,
    )


def _rises_before(lagrangian: Lagrangian, unit: Floats, step: float) -> bool:
    """It goes by slopes, since at such steps the values differ by less than their rounding."""
    allowed = _CONDITION * float(np.abs(lagrangian.leftover) @ np.abs(unit))
    while (step := step / _REFINEMENT) >= _FINEST * lagrangian.scale:
        if not lagrangian.gradient(step * unit) @ unit <= allowed:
            return True
    return False


def _proved_drop(
    function: Function, point: Floats, spread: float, lower: Floats, deadline: Deadline
) -> float:
    try:
        before = enclose(function, Balls.of(point).widened(spread), "at the point", deadline)
        after = enclose(function, Balls.of(lower), "at the lower point", deadline)
    except Invalid:
        return -math.inf
    return float((before[function.output] - after[function.output]).lower())
