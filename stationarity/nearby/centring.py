"""Put a point onto its kinks to some 30 digits: residuals in balls, corrections in doubles.

A witness pays for the distance from its centre to the kinks with that distance's square root. In
doubles this would end near 1e-8.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from solvers.kernel.balls import Balls, scatter
from stationarity.nearby.matrices import TooLarge, scaled, springs
from stationarity.nearby.surface import State, Surface
from stationarity.nearby.systems import Ridge

_ROUNDS = 6
_EXACT = 1e-26  # of the point's size: a correction this small is the balls' own rounding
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
        if size < 1e-12 * scale and size * 1e-10 <= _EXACT * scale:
            break
    return point


def _correction(surface: Surface, point: Balls) -> np.ndarray:
    terrain, constraints = surface.terrain, surface.terrain.constraints
    values = terrain.function.values(point, terrain.deadline)
    state = surface.at(point.high, {node: value.high for node, value in values.items()})
    held = springs(state)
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
    if not held.rows.nnz:
        return np.zeros(len(point))
    lengths = np.sqrt((held.rows**2).sum(axis=1))
    factors = np.divide(1, lengths, np.zeros(len(lengths)), where=lengths > 0)
    return -Ridge(scaled(factors, held.rows)).least_squares(factors * np.concatenate(offsets))
