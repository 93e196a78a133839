"""The floating-point search near a trained network, which proposes witnesses.

It measures the given weights, rounds them onto nearby kinks (also with the nearly dead neurons set
to zero), and polishes. Nothing here has to be right: a proposal counts only once
`certify.py` has had it proved, so a poor search can cost a certificate but cannot give a false one.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce
from stationarity.networks.goal import Goal
from stationarity.networks.landscape import Landscape
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Network, Objective
from stationarity.networks.network_result import sizes
from stationarity.networks.neural_rounding import paper_candidates
from stationarity.networks.polishing import polish
from stationarity.networks.residual import Candidate, measure
from stationarity.networks.rounding import roundings
from stationarity.networks.settling import Fall, Settling

_DEAD = 1e-3  # neurons below this norm are also tried at zero
_CONVERGED = 1e-12  # an epsilon that polishing can hardly improve in doubles
_ROUNDING = 1e-15  # about the rounding error of a gradient, for each unit of sample weight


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
    layer_residuals: dict[str, float]


@dataclass(frozen=True)
class Findings:
    gradient_norm: float
    proposals: list[Proposal]
    """The unmoved point comes first."""
    is_complete: bool
    fall: Fall = field(default_factory=Fall)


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

        settlings: list[Settling] = []

        def settling() -> Settling:
            settlings.append(Settling(DeepNetwork.of(network), objective, goal.radius, deadline))
            return settlings[0]

        def collect() -> None:
            if method == "paper":
                candidates = paper_candidates(landscape, goal.radius, goal.notion, deadline)
            else:
                candidates = _candidates(
                    landscape, unmoved, goal, settling if method == "polish" else None, deadline
                )
            for candidate in candidates:
                found.append(candidate)
                if goal.is_met_by(candidate):
                    return

        with suppress(OutOfTime):
            if method is not None:
                enforce(collect, deadline)
                is_complete = True
        kept = [unmoved, *filter(goal.admits, found[1:])]
        proposals = [_proposal(landscape, c) for c in kept]
        return Findings(
            gradient_norm, proposals, is_complete, settlings[0].fall if settlings else Fall()
        )


def _candidates(
    landscape: Landscape,
    unmoved: Candidate,
    goal: Goal,
    settling: Callable[[], Settling] | None,
    deadline: Deadline,
) -> Iterator[Candidate]:
    lowest = unmoved.epsilon
    for rank, point in enumerate(_with_and_without_dead_neurons(landscape, goal.radius)):
        deadline.check()
        state = landscape.evaluate(point)
        own = [measure(landscape, state, "snapping") if rank else unmoved]
        yield own[0]
        left = math.sqrt(max(0, goal.radius**2 - own[0].delta ** 2))
        with suppress(np.linalg.LinAlgError):
            for candidate in roundings(landscape, state, left, deadline):
                own.append(candidate)
                yield candidate
        lowest = min([lowest, *(c.epsilon for c in own if goal.admits(c))])
    if settling is None or lowest <= _CONVERGED:
        return
    unit = landscape.objective.total_weight
    for candidate in polish(landscape, settling(), lowest):
        yield candidate
        if goal.admits(candidate):
            is_stalled = lowest / 2 < candidate.epsilon and lowest <= _CONVERGED * unit
            lowest = min(lowest, candidate.epsilon)
            if is_stalled or lowest <= _ROUNDING * unit:
                return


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
        sizes(landscape.network_at(np.nan_to_num(candidate.residual)).arrays()),
    )
