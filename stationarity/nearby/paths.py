"""Paths from a start to a point that lies on its kinks, with the slopes that balance it there.

Each stage minimises one surface, takes the slopes that it ends with as the next guess, and narrows
the smoothing. So kinks join and leave as the steps meet them, with no list of active ones to keep.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stationarity.expressions.node import Node
from stationarity.nearby.newton import Stepper, Tether, slopes_after
from stationarity.nearby.surface import State, Surface
from stationarity.nearby.systems import system_at
from stationarity.objectives.network import Floats

_LOG = logging.getLogger(__name__)
_NARROWING = 8.0  # of the reach, from one stage to the next
_STAGE_STEPS = 25
_SETTLED = 0.02  # of the reach: a whole Newton step this short ends a stage
_FINEST = 1e-9  # reach, relative to the point; below it, rounding drowns the slopes
_LAST_STAGES = 6  # at the finest reach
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


@dataclass(frozen=True)
class Plan:
    reach: float
    """At the first stage."""
    steps: int
    tether: float
    """Its first strength. It weakens with the reach."""


def standing(state: State) -> Candidate:
    slopes = {kink: smoothed.slopes for kink, smoothed in state.kinks.items()}
    return _candidate(state, state.point, slopes, state.pressures)


def _candidate(
    state: State, point: Floats, slopes: dict[Node, Floats], pressures: Floats
) -> Candidate:
    surface, terrain = state.surface, state.surface.terrain
    kinks = {kink: own._replace(slopes=slopes[kink]) for kink, own in state.kinks.items()}
    values = terrain.function.values(point)
    there = State(surface, point, values, kinks, pressures, float(values[terrain.function.output]))
    changes = [np.abs(slopes[kink] - surface.guesses[kink]).max(initial=0) for kink in slopes]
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
    finest, last_stages = finest_reach(start, delta), 0
    while stepper.steps < plan.steps and last_stages < _LAST_STAGES:
        tether = Tether(point, plan.tether * surface.reach / plan.reach)
        state, ending = surface.at(point), None
        for _ in range(_STAGE_STEPS):
            if (heading := stepper.heading(state, tether)) is None:
                return
            reached, share = stepper.descend(state, tether, heading)
            left = np.linalg.norm(tether.gradient(reached)), np.linalg.norm(reached.gradient)
            is_short = (
                np.linalg.norm(heading) < _SETTLED * surface.reach
                and stepper.damping < 1e3 * tether.strength
            )
            if is_short or not share:
                ending = _candidate(state, state.point + heading, *slopes_after(state, heading))
            state = reached
            is_far = np.linalg.norm(state.point - terrain.x) > _FAR * delta
            if ending is not None or is_far or left[0] < 0.1 * left[1]:
                break
        is_settled = ending is not None or left[0] < 0.5 * left[1]
        found = min([standing(state), *([ending] if ending else [])], key=lambda c: c.residual)
        _LOG.debug(
            "reach %.1e, %d steps, damping %.1e: residual %.1e, gap %.1e, %.2e from x, f = %.12g",
            surface.reach, stepper.steps, stepper.damping, found.residual, found.gap,
            np.linalg.norm(found.point - terrain.x), found.state.value,
        )  # fmt: skip
        yield found
        if is_far:
            return
        last_stages += surface.reach <= finest
        point = state.point
        surface = state.next_surface(
            max(finest, surface.reach / (_NARROWING if is_settled else 1.5))
        )


def levelling(surface: Surface, start: Floats, delta: float, plan: Plan) -> Iterator[Candidate]:
    """Whole Newton steps, which go to a saddle or a maximum as readily as to a minimum."""
    state, finest = surface.at(start), finest_reach(start, delta)
    for _ in range(plan.steps):
        shift = plan.tether * state.surface.reach / plan.reach
        heading = system_at(state).root(-state.gradient, shift)
        if not np.linalg.norm(state.point + heading - surface.terrain.x) < _FAR * delta:
            return
        slopes, multipliers = slopes_after(state, heading)
        yield _candidate(state, state.point + heading, slopes, multipliers)
        narrower = state.next_surface(max(finest, state.surface.reach / _NARROWING), slopes)
        state = replace(narrower, multipliers=multipliers).at(state.point + heading)
