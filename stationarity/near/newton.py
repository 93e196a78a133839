"""Paths of Newton steps to a point that lies on its kinks, with the slopes that balance it there.

This is the proximal method of multipliers. Each stage minimises one smoothing by damped Newton
steps, takes the slopes that it ends with as the next guess, and narrows the smoothing. So kinks
join and leave as the steps meet them, with no list of active ones to keep.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import TINY, Floats
from stationarity.functions.node import Node
from stationarity.near.jacobians import tangents
from stationarity.near.smoothing import Smoothing, State
from stationarity.near.systems import system_at

_LOG = logging.getLogger(__name__)

_MOST_TRIALS = 25  # points on one line
_FLAT_ENOUGH = 0.1  # of the slope at the line's start
_FIRST_GUESS = 1e3  # against negative curvature, the damping starts this far below a safe one
_RISE, _FALL = 4.0, 5.0  # of the damping, after a step that was cut short and after a whole one
_CUT_SHORT, _NEARLY_WHOLE = 0.2, 0.7  # shares of a step that count as these
_BISECTING = 5  # one trial in so many halves the interval, so that it surely shrinks

_NARROWING = 8.0  # of the reach, from one stage to the next
_WIDENING, _CAUTIOUS = 3.0, 2.0  # after a stage that did not settle; and the narrowing after that
_RECOVERY = 1.5  # of the narrowing, with each stage that settles again
_STAGE_STEPS = 15  # a stage that needs more has not settled
_UNDAMPED = 100.0  # times the proximal term: with more damping, a short step shows nothing
_BALANCED = 0.1  # of the proximal term's pull: a force this small ends a stage
_SETTLED = 0.02  # of the reach: a whole Newton step this short ends a stage
_FINEST = 1e-9  # reach, relative to the point; below it, rounding drowns the slopes
_LAST_STAGES = 6  # at the finest reach
_LOOSENING = 1e3  # of the proximal term in each, so that a slight slope can still be followed
_FAR = 3.0  # times delta: a path that gets there is not coming back


# One step


@dataclass(frozen=True)
class ProximalTerm:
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
        """Whether the last direction needed its damping, against negative curvature."""

    def direction(self, state: State, proximal: ProximalTerm) -> Floats | None:
        force, system = -proximal.gradient(state), system_at(state)
        least = float(np.linalg.norm(force)) / self.longest
        self.steps, self.is_indefinite = self.steps + 1, False
        while math.isfinite(least) and math.isfinite(self.damping):
            step = system.descent(force, proximal.strength + self.damping)
            if step is not None and (length := float(np.linalg.norm(step))) <= self.longest:
                return step
            self.is_indefinite |= step is None
            known: float = max(self.damping, proximal.strength, TINY)
            if step is None:
                self.damping = max(_RISE * known, least / _FIRST_GUESS)
            else:  # `least` keeps the step short enough if nothing curves downward
                wanted: float = known * max(_RISE, length / self.longest)
                self.damping = min(wanted, max(least, _RISE * self.damping))
        return None

    def descend(self, state: State, proximal: ProximalTerm, direction: Floats) -> State:
        reached, share = _line_search(state, proximal, direction)
        if share > _NEARLY_WHOLE:
            self.damping /= _FALL
        elif share < _CUT_SHORT:
            curvature = -float(proximal.gradient(state) @ direction / (direction @ direction))
            self.damping = max(_RISE * self.damping, curvature / _RISE)
        return reached


def _line_search(state: State, proximal: ProximalTerm, direction: Floats) -> tuple[State, float]:
    """It goes by slopes, since near the end the values differ by less than their rounding."""
    start, first = proximal.value(state), float(proximal.gradient(state) @ direction)
    ceiling = start + state.rounding
    best, low, high = state, _Probe(0.0, start, first), _Probe(1.0, math.inf, math.inf)
    share = 1.0
    for count in range(_MOST_TRIALS):
        trial = state.smoothing.at(state.point + share * direction)
        probe = _Probe(share, proximal.value(trial), float(proximal.gradient(trial) @ direction))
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
    moves, smoothing = tangents(state, step), state.smoothing
    slopes = {k: own.times(np.asarray(moves[k.arguments[0]])) for k, own in state.hessians.items()}
    return slopes, (state.duals != 0) * (smoothing.problem.rows @ step) / smoothing.row_widths


# Paths


@dataclass(frozen=True, eq=False)
class Candidate:
    """The end of a stage. Nothing about it is proved."""

    state: State
    point: Floats
    slopes: dict[Node, Floats]
    multipliers: Floats
    residual: float
    """The length of the gradient with these slopes."""
    gap: float
    """About how far the point is from the kinks that the slopes count on."""

    def smoothing(self) -> Smoothing:
        """The one on which it would be at rest."""
        return replace(self.state.smoothing, guesses=self.slopes, multipliers=self.multipliers)


@dataclass(frozen=True)
class Schedule:
    widest: float
    """The reach never grows beyond this."""
    steps: int
    proximal: float
    """The strength of the proximal term for each unit of reach."""
    fixed_proximal: ProximalTerm | None = None
    """A term that stays, in its place. The path ends on its kinks, but short of stationary."""


def candidate_of(state: State) -> Candidate:
    return candidate_at(state, state.point, state.slopes, state.duals)


def _after(state: State, step: Floats) -> Candidate:
    """Slopes taken at the new point would carry each kink's rounding, divided by its width."""
    changes, active = slope_changes(state, step)
    slopes = {kink: own.slopes + changes[kink] for kink, own in state.kinks.items()}
    return candidate_at(state, state.point + step, slopes, state.duals + active)


def candidate_at(
    state: State, point: Floats, slopes: dict[Node, Floats], duals: Floats
) -> Candidate:
    smoothing, problem = state.smoothing, state.smoothing.problem
    kinks = {kink: own._replace(slopes=slopes[kink]) for kink, own in state.kinks.items()}
    values = problem.function.values(point)
    there = State(smoothing, point, values, kinks, duals, float(values[problem.function.output]))
    # A sort's slopes have the unit of f, so they are measured against its weights.
    changes = [
        np.abs(slopes[kink] - smoothing.guesses[kink]).max(initial=0, where=there.weight(kink) != 0)
        / (np.abs(smoothing.weights.get(kink, 1.0)).max(initial=0) or np.inf)
        for kink in slopes
    ]
    forces = np.abs(duals - smoothing.multipliers) * problem.row_lengths
    changes.append(forces.max(initial=0) / problem.steepness)
    residual = float(np.linalg.norm(there.gradient))
    return Candidate(there, point, slopes, duals, residual, smoothing.reach * float(max(changes)))


def finest_reach(point: Floats, delta: float) -> float:
    return _FINEST * max(float(np.abs(point).max(initial=0)), delta)


def descent_path(
    smoothing: Smoothing, start: Floats, delta: float, schedule: Schedule
) -> Iterator[Candidate]:
    """It ends at the finest reach, after its steps, or far outside delta."""
    problem, stepper, point = smoothing.problem, Stepper(delta), start
    finest, last_stages, narrowing = finest_reach(start, delta), 0, _NARROWING
    while stepper.steps < schedule.steps and last_stages < _LAST_STAGES:
        proximal = schedule.fixed_proximal or ProximalTerm(
            point, schedule.proximal * smoothing.reach / _LOOSENING**last_stages
        )
        state, found, is_settled = _stage(smoothing.at(point), stepper, proximal, delta)
        distance = np.linalg.norm(found.point - problem.x)
        _LOG.debug(
            "reach %.1e, %d steps, damping %.1e: residual %.1e, gap %.1e, %.2e from x, f = %.12g",
            smoothing.reach, stepper.steps, stepper.damping, found.residual, found.gap, distance,
            found.state.value,
        )  # fmt: skip
        yield found
        if not distance <= _FAR * delta:
            return
        last_stages += smoothing.reach <= finest
        # A stage that does not settle meets its kinks one by one, as its smoothing is too narrow.
        reach = smoothing.reach / narrowing if is_settled else smoothing.reach * _WIDENING
        narrowing = min(_NARROWING, _RECOVERY * narrowing) if is_settled else _CAUTIOUS
        point = state.point
        smoothing = state.next_smoothing(max(finest, min(reach, schedule.widest)))


def _stage(
    state: State, stepper: Stepper, proximal: ProximalTerm, delta: float
) -> tuple[State, Candidate, bool]:
    """Where it ends, the best candidate there, and whether it settled."""
    smoothing, ending = state.smoothing, []
    is_settled = False
    for _ in range(_STAGE_STEPS):
        if (direction := stepper.direction(state, proximal)) is None:
            break
        is_short = np.linalg.norm(direction) < _SETTLED * smoothing.reach
        if is_short:
            ending = [_after(state, direction)]
            is_settled = stepper.damping < _UNDAMPED * proximal.strength or stepper.is_indefinite
            state = smoothing.at(state.point + direction)
            stepper.damping /= _UNDAMPED
        else:
            ending, state = [], stepper.descend(state, proximal, direction)
        pulls = np.linalg.norm(proximal.gradient(state)), np.linalg.norm(state.gradient)
        is_settled = is_settled or pulls[0] < _BALANCED * pulls[1]
        if is_settled or np.linalg.norm(state.point - smoothing.problem.x) > _FAR * delta:
            break
    return state, min([candidate_of(state), *ending], key=lambda c: c.residual), bool(is_settled)


def saddle_path(
    smoothing: Smoothing, start: Floats, delta: float, schedule: Schedule
) -> Iterator[Candidate]:
    """Whole Newton steps, which go to a saddle or a maximum as readily as to a minimum."""
    state, finest = smoothing.at(start), finest_reach(start, delta)
    for _ in range(schedule.steps):
        shift = schedule.proximal * state.smoothing.reach
        direction = system_at(state).root(-state.gradient, shift)
        if not np.linalg.norm(state.point + direction - smoothing.problem.x) < _FAR * delta:
            return
        yield (found := _after(state, direction))
        reach = max(finest, state.smoothing.reach / _NARROWING)
        narrower = state.next_smoothing(reach, found.slopes)
        state = replace(narrower, multipliers=found.multipliers).at(found.point)
