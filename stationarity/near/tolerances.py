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

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.rational import approximate, brief
from stationarity.functions.function import Constraints, Function, Values
from stationarity.near.smoothing import gradient, row_norms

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
_GAP = 1e3  # entries further apart than this factor, with none between, may differ in unit
_OF_A_WELL, _DOUBLINGS = 1e-2, 7  # a near point lies this deep in the well of its solution
_STILL_GROWS = 1.1  # the least factor by which f changes more at twice the distance, in a well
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
    origin, way = np.zeros(len(x)), next(_directions(len(x)))
    bend = _DISCOUNT * _bend_distance(function, origin, way, size, deadline)
    return max(size, min(side, bend if bend < math.inf else 1.0)) or 1.0


def _side_distance(constraints: Constraints) -> float:
    """From the origin to the nearest side of a constraint that does not pass through it."""
    distances = np.abs([constraints.lower, constraints.upper]) / row_norms(constraints)
    return float(distances.min(initial=math.inf, where=distances > 0))


def _bend_distance(
    function: Function, start: Floats, way: Floats, size: float, deadline: Deadline
) -> float:
    """How far along the line some node stops growing like a power, as it does at a kink.

    Infinite only if f was seen to be a power throughout. What cannot be seen leaves x its own size.
    """
    origin = function.values(start, deadline)
    if not all(np.isfinite(origin[node]).all() for node in function.nodes if node.varies):
        return size
    first, changes = (size or _LEAST_LENGTH) * way, []
    # Most answers lie beyond a bend, which the first walk finds in a few steps.
    for steps in range(2, -_STEPS_DOWN, -1), range(-1, _STEPS_UP):
        rays: dict[int, list[Values]] = {1: [], -1: []}
        for step, (sign, ray) in itertools.product(steps, rays.items()):
            ray[:] = *ray[-2:], function.values(start + sign * _RATIO**step * first, deadline)
            changes.append(abs(float(ray[-1][function.output] - origin[function.output])))
            if len(ray) == 3 and _bends(function, origin, ray):
                points = [start, *(values[function.variables] for values in ray)]
                exact, *along = (function.values(Balls.of(y), deadline) for y in points)
                if _bends(function, exact, along):  # else it was rounding
                    return (size or _LEAST_LENGTH) * _RATIO ** (step - steps.step)
    # A slow bend, as from one power to a similar one, shows only over the whole walk.
    walks = np.split(np.reshape(changes, (-1, 2)), [_STEPS_DOWN + 2])
    sizes = np.concatenate([walks[0][:3:-1], walks[1]])
    is_seen = sizes > abs(float(origin[function.output])) * _NOISE + _UNDERFLOW
    growth = np.where(is_seen & (sizes < math.inf), sizes, math.nan)
    rates = growth[1:] / growth[:-1]
    is_power = ~(np.fmax.reduce(rates) > np.fmin.reduce(rates) * (1 + NEAR))
    return math.inf if is_power.all() and not np.isnan(sizes).all() else size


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
def delta_at_solution(
    function: Function, x: Floats, point: Floats, delta: float, is_inside: bool, deadline: Deadline
) -> float:
    """What is near the stationary point found for x. `is_inside` says that x is feasible."""
    limits = [delta, _OF_A_WELL * _well_width(function, x, point, is_inside, deadline)]
    if math.hypot(*point) > delta:
        limits.append(_typical_delta(function, point, deadline))
        limits.extend(_small_entries_deltas(function, x, point, deadline))
    return rounded(min(limits))


def _well_width(
    function: Function, x: Floats, point: Floats, is_inside: bool, deadline: Deadline
) -> float:
    """How far from the point, on the ray through x, f levels off or turns, if it soon does.

    Balls keep the changes of f apart from rounding, and from a large constant in it.
    """
    if (distance := math.hypot(*(x - point))) <= _NOISE * math.hypot(*point):
        return math.inf

    def value(times: float) -> Any:
        return function.values(Balls.of(point + times * (x - point)), deadline)[function.output]

    bottom = value(0)
    last = value(1) - bottom
    sign = np.sign(last.high)
    if sign < 0 and not is_inside:  # f may well fall beyond a constraint, and then turn
        return math.inf
    for doubling in range(_DOUBLINGS):
        change = value(2.0 ** (doubling + 1)) - bottom
        least = sign * last.high - last.radius
        if least > 0 and sign * change.high + change.radius < _STILL_GROWS * least:
            return float(distance * 2**doubling)
        last = change
    return math.inf


def _small_entries_deltas(
    function: Function, x: Floats, point: Floats, deadline: Deadline
) -> Iterator[float]:
    """Entries far smaller than the rest have a unit of their own, if f feels them far more.

    It is their length. Those that vanish have none. Theirs is found as for an x near 0, unless f
    bends by a mix of them and the largest entries, which then give them a scale.
    """

    def way(entries: Indices) -> Floats:
        return np.bincount(entries, next(_directions(len(entries))), len(point)).astype(float)

    def change(move: Floats) -> Any:
        return function.values(Balls.of(point) + move, deadline)[function.output] - here

    def stands_out(own: Floats, other: Floats) -> bool:
        felt = [np.fmax(abs(change(move).high), abs(change(-move).high)) for move in (own, other)]
        return bool(felt[0] > math.sqrt(_GAP) * felt[1])

    here = function.values(Balls.of(point), deadline)[function.output]
    order = np.argsort(np.abs(point))
    zeros, order = np.split(order, [np.count_nonzero(abs(point) <= _NOISE * math.hypot(*point))])
    sizes = np.abs(point[order])
    *groups, largest = np.split(order, np.flatnonzero(sizes[1:] > _GAP * sizes[:-1]) + 1)
    for group in groups:
        size = math.hypot(*point[group])
        is_off = math.hypot(*(x - point)[group]) > NEAR * size
        if is_off and stands_out(size * way(group), size * way(largest)):
            yield NEAR * size
    if not len(zeros := zeros[x[zeros] != 0]):
        return
    # Over a short way any kink stands out from a smooth minimum, so these moves go far.
    own, other = sizes[-1] * way(zeros), sizes[-1] * way(largest)
    if stands_out(own, other):
        error, mixed = math.hypot(*x[zeros]), change(own + other) - change(own) - change(other)
        bend = _bend_distance(function, point * (own == 0), way(zeros), error, deadline)
        limit = NEAR * _DISCOUNT * (bend if bend < math.inf else 1.0)
        if limit < error and (bend == math.inf or abs(mixed.high) <= mixed.radius):
            yield limit


def _typical_delta(function: Function, point: Floats, deadline: Deadline) -> float:
    """A near point agrees with the typical entry, and leaves the typical residuals as they are."""
    size = math.hypot(*point)
    entries = np.abs(point[np.abs(point) > _NOISE * size])
    limits = [NEAR * _typical(entries) * math.sqrt(len(entries))]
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
