"""The floating-point search near a trained network, which proposes witnesses.

It measures the given weights, rounds them onto nearby kinks (also with the nearly dead neurons set
to zero), and polishes the best roundings. Nothing here has to be right: a proposal counts only once
`certify.py` has had it proved, so a poor search can cost a certificate but cannot give a false one.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.watchdog import enforce
from stationarity.networks.landscape import Landscape
from stationarity.networks.neural_rounding import paper_candidates
from stationarity.networks.polishing import polish
from stationarity.networks.residual import Candidate, measure
from stationarity.networks.rounding import roundings
from stationarity.objectives.network import Floats, Indices, Network, Objective
from stationarity.problems.notions import Notion

_DEAD = 1e-3  # neurons below this norm are also tried at zero
_CONVERGED = 1e-12  # an epsilon that polishing cannot improve in doubles
_ROOM_FOR_PROOF = 0.5  # the search stops at this share of eps, since balls give a larger bound


@dataclass(frozen=True)
class Proposal:
    """A candidate in the terms of a witness."""

    near: Network
    kinks: Indices
    slopes: Floats
    epsilon: float
    delta: float
    is_convex: bool
    method: str
    neuron_residuals: tuple[float, ...]


@dataclass(frozen=True)
class Findings:
    gradient_norm: float
    proposals: list[Proposal]
    """The unmoved point comes first."""
    is_complete: bool


@dataclass(frozen=True)
class Goal:
    radius: float
    notion: Notion
    eps: float | None

    def admits(self, found: Candidate | Proposal) -> bool:
        is_usable = found.is_convex or self.notion == Notion.CLARKE
        return is_usable and found.delta <= self.radius and math.isfinite(found.epsilon)

    def is_met_by(self, found: Candidate) -> bool:
        return (
            self.eps is not None
            and self.admits(found)
            and found.epsilon < _ROOM_FOR_PROOF * self.eps
        )


def search(
    network: Network, objective: Objective, goal: Goal, method: str | None, deadline: Deadline
) -> Findings:
    """Without a method, only the unmoved point is measured."""
    with np.errstate(all="ignore"):
        landscape = Landscape(network, objective)
        state = landscape.evaluate(landscape.start)
        gradient_norm = float(np.linalg.norm(state.gradient))
        if not math.isfinite(gradient_norm):
            raise InputError("the objective's gradient is not finite at these weights")
        unmoved = measure(landscape, state, "unmoved")
        found, is_complete = [unmoved], False
        del state

        def collect() -> None:
            if method == "paper":
                candidates = paper_candidates(landscape, goal.radius, goal.notion, deadline)
            else:
                candidates = _candidates(landscape, unmoved, goal, method == "polish", deadline)
            for candidate in candidates:
                found.append(candidate)
                if goal.is_met_by(candidate):
                    return

        with suppress(OutOfTime):
            if method is not None:
                enforce(collect, deadline)
                is_complete = True
        kept = [unmoved, *filter(goal.admits, found[1:])]
        return Findings(gradient_norm, [_proposal(landscape, c) for c in kept], is_complete)


def _candidates(
    landscape: Landscape, unmoved: Candidate, goal: Goal, polishes: bool, deadline: Deadline
) -> Iterator[Candidate]:
    starts, lowest = list[Candidate](), unmoved.epsilon
    for point in _with_and_without_dead_neurons(landscape, goal.radius):
        deadline.check()
        state = landscape.evaluate(point)
        own = [measure(landscape, state, "snapping") if starts else unmoved]
        yield own[0]
        left = math.sqrt(max(0, goal.radius**2 - own[0].delta ** 2))
        with suppress(np.linalg.LinAlgError):
            for candidate in roundings(landscape, state, left, deadline):
                own.append(candidate)
                yield candidate
        lowest = min([lowest, *(c.epsilon for c in own if goal.admits(c))])
        starts.append(min(own, key=lambda c: (c.delta > goal.radius, c.epsilon)))
    if not polishes:
        return
    for start in reversed(starts):
        if lowest <= _CONVERGED:
            return
        with suppress(np.linalg.LinAlgError):
            for candidate in polish(landscape, start, goal.radius, deadline):
                if goal.admits(candidate):
                    lowest = min(lowest, candidate.epsilon)
                yield candidate


def _with_and_without_dead_neurons(landscape: Landscape, radius: float) -> Iterator[Floats]:
    yield landscape.start
    point = landscape.start.copy()
    inner, outer, _ = landscape.split(point)
    squares = (inner**2).sum(axis=1) + (outer**2).sum(axis=0)
    order = np.argsort(squares)
    is_dead = (squares[order] < _DEAD**2) | ~inner[order].any(axis=1)
    dead = order[is_dead][np.cumsum(squares[order][is_dead]) <= radius**2]
    if squares[dead].any():
        inner[dead] = outer[:, dead] = 0
        yield point


def _proposal(landscape: Landscape, candidate: Candidate) -> Proposal:
    neurons = np.repeat(np.arange(landscape.neurons), list(map(len, candidate.kinks)))
    inner, outer, _ = landscape.split(candidate.residual)
    return Proposal(
        landscape.network_at(candidate.point),
        np.column_stack([neurons, landscape.samples[np.concatenate(candidate.kinks)]]),
        np.concatenate(candidate.slopes),
        candidate.epsilon,
        candidate.delta,
        candidate.is_convex,
        candidate.method,
        tuple(np.sqrt((inner**2).sum(axis=1) + (outer**2).sum(axis=0)).tolist()),
    )
