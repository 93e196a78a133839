"""Put a point onto its kinks to some 30 digits: residuals in balls, corrections in doubles.

A witness pays for the distance from its centre to the kinks with that distance's square root. In
doubles this would end near 1e-8.
"""

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls, scatter
from stationarity.functions.function import Values
from stationarity.functions.node import Node, ancestry
from stationarity.near.algebra.entries import TooLarge
from stationarity.near.algebra.springs import springs
from stationarity.near.surface import State, Surface

_ROUNDS = 6  # of corrections, each of which gains some ten digits
_LAST = 1e-16  # of the point's size: after such a correction, only the balls' own rounding is left
_TIP = 1 - 1e-12  # a norm whose slopes have a smaller squared length is held at its tip
_STALLED = 0.2  # corrections that shrink less than this meet kinks that cannot all be reached


def centred(surface: Surface, point: Balls) -> Balls:
    """The nearest point on the kinks and constraints that the surface holds it to."""
    previous, scale = np.inf, np.abs(point.high).max(initial=0)
    for _ in range(_ROUNDS):
        try:
            step = _correction(surface, point)
        except TooLarge:
            break
        if not (size := np.abs(step).max(initial=0)) < _STALLED * previous:
            break
        moved = point + step
        point, previous = Balls(moved.high, moved.low, np.zeros(len(step))), size
        if size < _LAST * scale:
            break
    return point


def _linearised(surface: Surface, point: Balls) -> tuple[State, Values]:
    """All nodes in balls. A kink that holds the point has the value of its linear minorant."""
    function = surface.terrain.function
    values = {**function.balls, function.variables: point.reshape(function.variables.shape)}
    wanted = ancestry(kink.arguments[0] for kink in function.kinks)
    for node in (node for node in wanted if node not in values):
        surface.terrain.deadline.check()
        values[node] = node.operation.value(node, *map(values.get, node.arguments))
        if node in function.kinks and node.name != "sort":
            values[node] = values[node] - _excess(
                surface, node, values[node.arguments[0]], values[node]
            )
    return surface.at(point.high, {node: value.high for node, value in values.items()}), values


def _excess(surface: Surface, kink: Node, z: Balls, value: Balls) -> Floats:
    slopes = surface.smoothed(kink, z.high).slopes
    if kink.name == "max":
        return np.asarray((slopes * (value[..., None] - z).high).sum(axis=-1))
    if kink.name == "norm":
        is_tip = (slopes**2).sum(axis=-1) < _TIP
        return np.asarray(is_tip * (value.high - (slopes * z.high).sum(axis=-1)))
    return np.asarray(value.high - slopes * z.high)


def _correction(surface: Surface, point: Balls) -> Floats:
    constraints = surface.terrain.constraints
    state, values = _linearised(surface, point)
    held = springs(state, lean=True)
    offsets = [
        selector @ values[kink.arguments[0]].high.ravel()
        + selector @ values[kink.arguments[0]].low.ravel()
        for kink, selector in held.selectors.items()
    ]
    if len(pressed := np.flatnonzero(state.pressures)):
        levels = scatter(
            point[constraints.columns] * constraints.entries, constraints.rows, (len(constraints),)
        )
        sides = np.where(state.pressures > 0, constraints.upper, constraints.lower)
        offsets.append((levels[pressed] - sides[pressed]).high)
    if not (held.rows.nnz or held.outers):
        return np.zeros(len(point))
    factors = held.unit_factors()
    return -held.ridge(factors).least_squares(factors * np.concatenate(offsets))
