"""The default eps and delta, which follow the units of f and of x.

A tolerance that is too large praises a bad answer, so each scale is the least that the problem
suggests. None uses the value of f, to which any constant may be added. Nothing here has to be
right: a result states the numbers that it was proved for.
"""

import itertools
import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.rational import approximate, brief
from stationarity.functions.constraints import Constraints
from stationarity.functions.function import Function, Values
from stationarity.near.surface import gradient

NEAR = 1e-3  # delta, as a share of the length of x
SMALL = 1e-6  # eps, as a share of the slope around x
VERY_SMALL = 1e-10  # the same, so that a steep penalty does not hide the slope of the rest

_DISCOUNT = 1e-2  # of a length that is not x's own, as a bend may be far from any solution
_RATIO, _STEPS_DOWN, _STEPS_UP = 4.0, 20, 70  # of the distances at which f is sampled
_LEAST_LENGTH = 1e-30  # where the samples start if x is 0
_BENT = 1.3  # the factor by which two rates of growth differ where f is no power
_NOISE = 1e-11  # a smaller share of a number may be rounding
_BEYOND_ROUNDING, _UNDERFLOW = 1e4, 1e-290  # times the radius of a ball; and beside it
_FINEST = 2e-7  # of the length of x: an answer may be in single precision
_OF_A_RESIDUAL = 0.1  # a move that changes the typical residual by more is not near
_PROBES = 3


def positive(value: Any, name: str) -> float | None:
    """A tolerance as a user gave it. None asks for the default."""
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not 0 < approximate(value) < math.inf:
        raise InputError(f"{name}: expected a positive, finite number, found {brief(value)}")
    return float(value)


def rounded(tolerance: float) -> float:
    """To the digits that a result prints, so that the printed number repeats the run."""
    return float(f"{tolerance:.3g}")


@np.errstate(all="ignore")
def length_scale(
    function: Function, constraints: Constraints, x: Floats, deadline: Deadline
) -> float:
    """The length of x, unless x is as good as 0 beside the lengths in the problem itself."""
    size, side = math.hypot(*x), _DISCOUNT * _side_distance(constraints)
    if side <= size:
        return size
    # A bound only lowers the scale, since people write 1e9 for no bound.
    bend = _DISCOUNT * _bend_distance(function, size, deadline)
    return max(size, min(side, bend if bend < math.inf else 1.0)) or 1.0


def _side_distance(constraints: Constraints) -> float:
    """From the origin to the nearest side of a constraint that does not pass through it."""
    norms = np.sqrt(np.bincount(constraints.rows, constraints.entries**2, len(constraints)))
    distances = np.abs([constraints.lower, constraints.upper]) / norms
    return float(distances.min(initial=math.inf, where=distances > 0))


def _bend_distance(function: Function, size: float, deadline: Deadline) -> float:
    """How far from the origin some node stops growing like a power, as it does at a kink."""
    zero = np.zeros(function.dimension)
    origin = function.values(zero, deadline)
    if not np.isfinite(origin[function.output]):
        return size
    first = (size or _LEAST_LENGTH) * next(_directions(function.dimension))
    # Most answers lie beyond a bend, which the first walk finds in a few steps.
    for steps in range(2, -_STEPS_DOWN, -1), range(-1, _STEPS_UP):
        rays: dict[int, list[Values]] = {1: [], -1: []}
        for step, (sign, ray) in itertools.product(steps, rays.items()):
            ray[:] = *ray[-2:], function.values(sign * _RATIO**step * first, deadline)
            if len(ray) == 3 and _bends(function, origin, ray):
                points = [zero, *(values[function.variables] for values in ray)]
                exact, *along = (function.values(Balls.of(y), deadline) for y in points)
                if not _bends(function, exact, along):  # it was rounding
                    continue
                return (size or _LEAST_LENGTH) * _RATIO ** (step - steps.step)
    return math.inf


def _bends(function: Function, origin: Values, ray: list[Values]) -> bool:
    """Three samples of a power, at distances in one ratio, are in one ratio too."""
    for node in (node for node in function.nodes if node.varies):
        moves = [values[node] - origin[node] for values in ray]
        if isinstance(origin[node], Balls):
            changes = np.array([np.ravel(move.high) for move in moves])
            noise = np.array([np.ravel(move.radius) for move in moves]) * _BEYOND_ROUNDING
        else:
            changes = np.array([np.ravel(move) for move in moves])
            noise = _NOISE * np.abs(np.ravel(origin[node]))
        is_seen = np.isfinite(changes) & (np.abs(changes) > noise + _UNDERFLOW)
        quotients = (changes[0] / changes[1]) * (changes[2] / changes[1])
        is_power = (quotients > 1 / _BENT) & (quotients < _BENT)
        # A relu that sets in has not changed at all before.
        sets_in = is_seen.any(axis=0) & (changes == 0).any(axis=0)
        if ((is_seen.all(axis=0) & ~is_power) | sets_in).any():
            return True
    return False


@np.errstate(all="ignore")
def slope_scale(function: Function, x: Floats, distance: float, deadline: Deadline) -> float:
    """The least slope at some points this far from x. Flat and undefined places do not count."""
    moves = [sign * distance * way for way in _directions(len(x)) for sign in (1, -1)]
    for points in [x + move for move in moves], [x]:
        norms = [math.hypot(*gradient(function, function.values(y, deadline))) for y in points]
        if usable := [norm for norm in norms if 0 < norm < math.inf]:
            return min(usable)
    return 1.0


@np.errstate(all="ignore")
def delta_at_solution(function: Function, point: Floats, delta: float, deadline: Deadline) -> float:
    """What is near a stationary point, whose length may be due to one entry or to an offset.

    A near point agrees with its typical entry, and leaves its typical residuals about as they are.
    """
    if (size := math.hypot(*point)) <= delta:
        return delta
    entries = np.abs(point[np.abs(point) > _NOISE * size])
    limits = [delta, NEAR * _typical(entries) * math.sqrt(len(entries))]
    step = _FINEST * size
    here = function.values(point, deadline)
    moved = [function.values(point + step * way, deadline) for way in _directions(len(point))]
    for node in function.nodes:
        if node.varies and node.name in ("abs", "relu", "power", "norm"):
            residual = node.arguments[0]
            rates = np.max([np.abs(values[residual] - here[residual]) for values in moved], axis=0)
            distances = np.ravel(np.abs(here[residual]) / rates * step)
            # One entry has no typical size, and those that vanish at the point have none at all.
            if np.count_nonzero(is_usable := distances > step) > max(1, len(distances) / 2):
                limits.append(_OF_A_RESIDUAL * _typical(distances[is_usable]))
    return max(step, min(limits))


def _typical(sizes: Floats) -> float:
    return float(np.quantile(sizes, 0.5, method="lower"))


def _directions(dimension: int) -> Iterator[Floats]:
    """Unit vectors in which no entry is small, and always the same ones."""
    random = np.random.default_rng(0)
    for _ in range(_PROBES):
        way = random.uniform(1, 2, dimension) * random.choice([-1, 1], dimension)
        yield way / np.linalg.norm(way)
