"""Paths from a start to a point that lies on its kinks, with the slopes that balance it there.

Each stage minimises one surface, takes the slopes that it ends with as the next guess, and narrows
the smoothing. So kinks join and leave as the steps meet them, with no list of active ones to keep.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from solvers.kernel.array_types import Floats
from stationarity.functions.node import Node
from stationarity.near.algebra.systems import system_at
from stationarity.near.newton import Stepper, Tether, slope_changes
from stationarity.near.surface import State, Surface

_LOG = logging.getLogger(__name__)
_NARROWING = 8.0  # of the reach, from one stage to the next
_WIDENING, _CAUTIOUS = 3.0, 2.0  # after a stage that did not settle; and the narrowing after that
_RECOVERY = 1.5  # of the narrowing, with each stage that settles again
_STAGE_STEPS = 15  # a stage that needs more has not settled
_UNDAMPED = 100.0  # times the tether: with more damping, a short step shows nothing
_BALANCED = 0.1  # of the tether's pull: a force this small ends a stage
_SETTLED = 0.02  # of the reach: a whole Newton step this short ends a stage
_FINEST = 1e-9  # reach, relative to the point; below it, rounding drowns the slopes
_LAST_STAGES = 6  # at the finest reach
_LOOSENING = 1e3  # of the tether in each of them, so that a slight slope can still be followed
_FAR = 3.0  # times delta: a path that gets there is not coming back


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

    def surface(self) -> Surface:
        """The one on which it would be at rest."""
        return replace(self.state.surface, guesses=self.slopes, multipliers=self.multipliers)


@dataclass(frozen=True)
class Plan:
    widest: float
    """The reach never grows beyond this."""
    steps: int
    tether: float
    """Its strength for each unit of reach."""
    mooring: Tether | None = None
    """One that stays, in its place. The path then ends on its kinks, but short of stationary."""


def standing(state: State) -> Candidate:
    return candidate_at(state, state.point, state.slopes, state.pressures)


def _after(state: State, step: Floats) -> Candidate:
    """Slopes taken at the new point would carry each kink's rounding, divided by its width."""
    changes, pressed = slope_changes(state, step)
    slopes = {kink: own.slopes + changes[kink] for kink, own in state.kinks.items()}
    return candidate_at(state, state.point + step, slopes, state.pressures + pressed)


def candidate_at(
    state: State, point: Floats, slopes: dict[Node, Floats], pressures: Floats
) -> Candidate:
    surface, terrain = state.surface, state.surface.terrain
    kinks = {kink: own._replace(slopes=slopes[kink]) for kink, own in state.kinks.items()}
    values = terrain.function.values(point)
    there = State(surface, point, values, kinks, pressures, float(values[terrain.function.output]))
    # A sort's slopes have the unit of f, so they are measured against its weights.
    changes = [
        np.abs(slopes[kink] - surface.guesses[kink]).max(initial=0, where=there.weight(kink) != 0)
        / (np.abs(surface.weights.get(kink, 1.0)).max(initial=0) or np.inf)
        for kink in slopes
    ]
    changes += [
        np.abs((pressures - surface.multipliers) * terrain.row_lengths).max(initial=0)
        / terrain.steepness
    ]
    residual = float(np.linalg.norm(there.gradient))
    return Candidate(there, point, slopes, pressures, residual, surface.reach * float(max(changes)))


def finest_reach(point: Floats, delta: float) -> float:
    return _FINEST * max(float(np.abs(point).max(initial=0)), delta)


def descending(surface: Surface, start: Floats, delta: float, plan: Plan) -> Iterator[Candidate]:
    """It ends at the finest reach, after its steps, or far outside delta."""
    terrain, stepper, point = surface.terrain, Stepper(delta), start
    finest, last_stages, narrowing = finest_reach(start, delta), 0, _NARROWING
    while stepper.steps < plan.steps and last_stages < _LAST_STAGES:
        tether = plan.mooring or Tether(
            point, plan.tether * surface.reach / _LOOSENING**last_stages
        )
        state, found, is_settled = _stage(surface.at(point), stepper, tether, delta)
        distance = np.linalg.norm(found.point - terrain.x)
        _LOG.debug(
            "reach %.1e, %d steps, damping %.1e: residual %.1e, gap %.1e, %.2e from x, f = %.12g",
            surface.reach, stepper.steps, stepper.damping, found.residual, found.gap, distance,
            found.state.value,
        )  # fmt: skip
        yield found
        if not distance <= _FAR * delta:
            return
        last_stages += surface.reach <= finest
        # A stage that does not settle meets its kinks one by one, as its smoothing is too narrow.
        reach = surface.reach / narrowing if is_settled else surface.reach * _WIDENING
        narrowing = min(_NARROWING, _RECOVERY * narrowing) if is_settled else _CAUTIOUS
        point, surface = state.point, state.next_surface(max(finest, min(reach, plan.widest)))


def _stage(
    state: State, stepper: Stepper, tether: Tether, delta: float
) -> tuple[State, Candidate, bool]:
    """Where it ends, the best candidate there, and whether it settled."""
    surface, ending = state.surface, []
    is_settled = False
    for _ in range(_STAGE_STEPS):
        if (heading := stepper.heading(state, tether)) is None:
            break
        is_short = np.linalg.norm(heading) < _SETTLED * surface.reach
        if is_short:
            ending = [_after(state, heading)]
            is_settled = stepper.damping < _UNDAMPED * tether.strength or stepper.is_indefinite
            state = surface.at(state.point + heading)
            stepper.damping /= _UNDAMPED
        else:
            ending, state = [], stepper.descend(state, tether, heading)
        pulls = np.linalg.norm(tether.gradient(state)), np.linalg.norm(state.gradient)
        is_settled = is_settled or pulls[0] < _BALANCED * pulls[1]
        if is_settled or np.linalg.norm(state.point - surface.terrain.x) > _FAR * delta:
            break
    return state, min([standing(state), *ending], key=lambda c: c.residual), bool(is_settled)


def levelling(surface: Surface, start: Floats, delta: float, plan: Plan) -> Iterator[Candidate]:
    """Whole Newton steps, which go to a saddle or a maximum as readily as to a minimum."""
    state, finest = surface.at(start), finest_reach(start, delta)
    for _ in range(plan.steps):
        shift = plan.tether * state.surface.reach
        heading = system_at(state).root(-state.gradient, shift)
        if not np.linalg.norm(state.point + heading - surface.terrain.x) < _FAR * delta:
            return
        yield (found := _after(state, heading))
        narrower = state.next_surface(max(finest, state.surface.reach / _NARROWING), found.slopes)
        state = replace(narrower, multipliers=found.multipliers).at(found.point)
