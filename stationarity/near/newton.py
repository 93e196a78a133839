"""Damped Newton steps on one surface, towards a minimum or towards any stationary point."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import TINY, Floats
from stationarity.functions.node import Node
from stationarity.near.algebra.directional import tangents
from stationarity.near.algebra.systems import system_at
from stationarity.near.surface import State

_MOST_TRIALS = 25  # points on one line
_FLAT_ENOUGH = 0.1  # of the slope at the line's start
_FIRST_GUESS = 1e3  # against negative curvature, the damping starts this far below a safe one
_RISE, _FALL = 4.0, 5.0  # of the damping, after a step that was cut short and after a whole one
_CUT_SHORT, _NEARLY_WHOLE = 0.2, 0.7  # shares of a step that count as these
_BISECTING = 5  # one trial in so many halves the interval, so that it surely shrinks


@dataclass(frozen=True)
class Tether:
    """Adds strength / 2 |y - anchor|^2, without which a search drifts along flat valleys."""

    anchor: Floats
    strength: float

    def value(self, state: State) -> float:
        return state.value + self.strength / 2 * float(np.sum((state.point - self.anchor) ** 2))

    def gradient(self, state: State) -> Floats:
        return state.gradient + self.strength * (state.point - self.anchor)


class Stepper:
    """Keeps the damping from one step to the next. No step is longer than `longest`."""

    def __init__(self, longest: float) -> None:
        self.longest, self.steps = longest, 0
        self.damping = 0.0
        self.is_indefinite = False
        """Whether the last heading needed its damping, against negative curvature."""

    def heading(self, state: State, tether: Tether) -> Floats | None:
        force, system = -tether.gradient(state), system_at(state)
        least = float(np.linalg.norm(force)) / self.longest
        self.steps, self.is_indefinite = self.steps + 1, False
        while math.isfinite(least) and math.isfinite(self.damping):
            step = system.descent(force, tether.strength + self.damping)
            if step is not None and (length := float(np.linalg.norm(step))) <= self.longest:
                return step
            self.is_indefinite |= step is None
            known: float = max(self.damping, tether.strength, TINY)
            if step is None:
                self.damping = max(_RISE * known, least / _FIRST_GUESS)
            else:  # `least` keeps the step short enough if nothing curves downward
                wanted: float = known * max(_RISE, length / self.longest)
                self.damping = min(wanted, max(least, _RISE * self.damping))
        return None

    def descend(self, state: State, tether: Tether, heading: Floats) -> State:
        reached, share = _line_search(state, tether, heading)
        if share > _NEARLY_WHOLE:
            self.damping /= _FALL
        elif share < _CUT_SHORT:
            curvature = -float(np.vdot(tether.gradient(state), heading) / np.vdot(heading, heading))
            self.damping = max(_RISE * self.damping, curvature / _RISE)
        return reached


def _line_search(state: State, tether: Tether, heading: Floats) -> tuple[State, float]:
    """It goes by slopes, since near the end the values differ by less than their rounding."""
    start, first = tether.value(state), float(tether.gradient(state) @ heading)
    ceiling = start + state.rounding
    best, low, high = state, _Probe(0.0, start, first), _Probe(1.0, math.inf, math.inf)
    share = 1.0
    for count in range(_MOST_TRIALS):
        trial = state.surface.at(state.point + share * heading)
        probe = _Probe(share, tether.value(trial), float(tether.gradient(trial) @ heading))
        is_usable = math.isfinite(probe.slope) and math.isfinite(probe.value)
        is_lower = is_usable and probe.value <= ceiling
        is_flat = abs(probe.slope) <= -_FLAT_ENOUGH * first
        falls_to_the_end = count == 0 and probe.slope < 0
        if is_lower and (is_flat or falls_to_the_end):
            return trial, share
        if is_lower and probe.slope < 0:
            best, low = trial, probe
        else:
            high = probe
        share = _between(low, high, count)
    return best, low.share


class _Probe(NamedTuple):
    share: float
    value: float
    slope: float


def _between(low: _Probe, high: _Probe, count: int) -> float:
    """In turn: where the tangents meet, which finds a kink, and where the slope crosses zero."""
    width = high.share - low.share
    if not (math.isfinite(high.value) and 0 < high.slope < math.inf):
        return low.share + width / 3
    meeting = (high.value - low.value - high.slope * width) / (low.slope - high.slope)
    crossing = width * low.slope / (low.slope - high.slope)
    guess = meeting if count % 2 == 0 and 0 < meeting < width else crossing
    return low.share + (width / 2 if (count + 1) % _BISECTING == 0 else guess)


def slope_changes(state: State, step: Floats) -> tuple[dict[Node, Floats], Floats]:
    """How the slopes and the multipliers change along a short step, by its linear model."""
    moves, surface = tangents(state, step), state.surface
    slopes = {k: bend.times(np.asarray(moves[k.arguments[0]])) for k, bend in state.bends.items()}
    return slopes, (state.pressures != 0) * (surface.terrain.rows @ step) / surface.give
