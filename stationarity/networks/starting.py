"""The first surface of a path, for weights that may be very near a stationary point already.

Smoothing moves every kink within its reach. A large network has thousands there by chance, and
undoing that takes most of the path's steps, and may lead it to a stationary point farther off.
"""

import numpy as np

from stationarity.near.surface import State, Surface, Terrain

_DISTURBED = 10.0  # times the gradient: smoothing that adds this much hides what is there
_NARROWING, _MUCH_CLOSER = 8.0, 128.0  # kinks so much closer lie well within a narrowed reach
_CROWD, _CROWDED_SHARE = 10, 1 / 8  # chance would put a share of 1 / 128 that close


def first_surface(terrain: Terrain, reach: float, finest: float) -> Surface:
    """On the sides where the point is, if its kinks bear no force; else just around its kinks."""
    x = terrain.x
    slope = np.linalg.norm(terrain.unsmoothed().gradient)
    state = terrain.surface(reach).at(x)
    if np.linalg.norm(state.gradient) > _DISTURBED * slope:
        return terrain.surface(reach, x)
    while reach > _NARROWING * finest:
        close = _rounded(terrain.surface(reach / _MUCH_CLOSER).at(x))
        if close < max(_CROWD, _CROWDED_SHARE * _rounded(state)):
            break
        reach /= _NARROWING
        state = terrain.surface(reach).at(x)
    return state.surface


def _rounded(state: State) -> int:
    """Without the kinks that nothing depends on."""
    weights = (state.weight(kink).flat[bend.entries] for kink, bend in state.bends.items())
    return sum(map(np.count_nonzero, weights))
