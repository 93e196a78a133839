"""The robust test: search near a trained network for a witness, and prove it."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from solvers.deadline import Deadline, OutOfTime
from solvers.errors import InputError
from stationarity.checker.refutation import Invalid
from stationarity.checker.witness import enclose
from stationarity.networks.landscape import Landscape
from stationarity.networks.model import Floats, Network, Objective
from stationarity.networks.neural_rounding import paper_candidates
from stationarity.networks.polishing import polish
from stationarity.networks.residual import Candidate, measure
from stationarity.networks.rounding import roundings
from stationarity.networks.witness import Witness
from stationarity.notions import Notion

METHODS = ("polish", "round", "paper")
_DEAD = 1e-3  # neurons below this norm are also tried at zero
_PADDING = 1 + 1e-9  # another machine's balls may be a little wider


class CurvePoint(NamedTuple):
    """The best epsilon found within a delta, in floating point."""

    delta: float
    epsilon: float
    kinks: int
    method: str


@dataclass(frozen=True)
class NetworkResult:
    """Within `delta` of the network lies a point with dist(0, subdifferential) <= `epsilon`.

    That is proved only if `verified` is true. A large epsilon means "not certified", never
    "not stationary".
    """

    objective: str
    gradient_norm: float
    epsilon: float
    delta: float
    kinks: int
    notion: Notion
    verified: bool
    seconds: float
    curve: tuple[CurvePoint, ...] = field(repr=False)
    neuron_residuals: tuple[float, ...] = field(repr=False)
    """The part of epsilon in each neuron's incoming and outgoing weights."""
    neuron_kinks: tuple[int, ...] = field(repr=False)
    witness: Witness | None = field(repr=False)
    notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "witness"}
        epsilon = self.epsilon if math.isfinite(self.epsilon) else "inf"
        return fields | {"epsilon": epsilon, "curve": [point._asdict() for point in self.curve]}


def certify(
    network: Network,
    objective: Objective,
    *,
    delta: float,
    notion: str = "clarke",
    method: str = "polish",
    eps: float | None = None,
    timeout: float | None = None,
    notes: Sequence[str] = (),
) -> NetworkResult:
    """With `eps`, stop at the first witness that good, and prove none that is worse."""
    wanted, deadline, started = Notion.named(notion), Deadline(timeout), time.perf_counter()
    if not (math.isfinite(delta) and delta >= 0):
        raise InputError(f"delta must be 0 or more, not {delta}")
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; use {', '.join(METHODS)}")
    remarks, radius = list(notes), delta / _PADDING**2
    with np.errstate(all="ignore"):
        landscape = Landscape(network, objective)
        state = landscape.evaluate(landscape.start)
        gradient_norm = float(np.linalg.norm(state.gradient))
        if not math.isfinite(gradient_norm):
            raise InputError("the objective's gradient is not finite at these weights")
        found = [measure(landscape, state, "unmoved")]
        try:
            for candidate in _candidates(landscape, found, radius, wanted, method, deadline):
                found.append(candidate)
                if (
                    eps is not None
                    and _fits(candidate, radius, wanted)
                    and candidate.epsilon < eps / 2
                ):
                    break
        except OutOfTime:
            remarks.append(f"the search stopped at the time limit of {timeout:g} s")

    usable = sorted(
        (c for c in found if _fits(c, radius, wanted)), key=lambda c: (c.epsilon, c.delta)
    )
    if usable:  # a hair's gain in epsilon is not worth a longer way
        good_enough = min(1.02 * usable[0].epsilon, max(usable[0].epsilon, eps or math.inf))
        usable.sort(key=lambda c: (max(c.epsilon, good_enough), c.delta))
    best, witness = usable[0] if usable else replace(found[0], epsilon=math.inf), None
    for candidate in [*usable[:4], *(c for c in usable[4:] if c.method != "polishing")]:
        if eps is not None and candidate.epsilon > eps:
            break
        try:
            witness, best = _proved(landscape, candidate, delta, wanted), candidate
            break
        except Invalid as error:
            remarks.append(
                f"a candidate with epsilon {candidate.epsilon:.1e} failed its proof: {error}"
            )
    if not usable:
        remarks.append(
            f"no point found within delta has a {wanted.label} subgradient by the chain rule"
        )
    inner, outer, _ = landscape.split(best.residual)
    return NetworkResult(
        objective=str(objective),
        gradient_norm=gradient_norm,
        epsilon=witness.epsilon if witness else best.epsilon,
        delta=witness.delta if witness else best.delta,
        kinks=sum(map(len, best.kinks)),
        notion=witness.notion if witness else Notion.FRECHET if best.is_convex else Notion.CLARKE,
        verified=witness is not None,
        seconds=round(time.perf_counter() - started, 6),
        curve=_frontier([c for c in usable if c.epsilon >= best.epsilon]),
        neuron_residuals=tuple(np.sqrt((inner**2).sum(axis=1) + (outer**2).sum(axis=0)).tolist()),
        neuron_kinks=tuple(map(len, best.kinks)),
        witness=witness,
        notes=tuple(remarks),
    )


def _fits(candidate: Candidate, radius: float, notion: Notion) -> bool:
    is_usable = candidate.is_convex or notion == Notion.CLARKE
    return is_usable and candidate.delta <= radius and math.isfinite(candidate.epsilon)


def _candidates(
    landscape: Landscape,
    found: list[Candidate],
    radius: float,
    notion: Notion,
    method: str,
    deadline: Deadline,
) -> Iterator[Candidate]:
    """The caller appends each candidate to `found`, which starts with the unmoved point."""
    if method == "paper":
        yield from paper_candidates(landscape, radius, notion, deadline)
        return
    starts: list[Candidate] = []
    for point in _with_and_without_dead_neurons(landscape, radius):
        first, state = len(found), landscape.evaluate(point)
        yield measure(landscape, state, "snapping" if starts else "unmoved")
        left = math.sqrt(max(0, radius**2 - found[-1].delta ** 2))
        with suppress(np.linalg.LinAlgError):
            yield from roundings(landscape, state, left, deadline)
        starts.append(min(found[first:], key=lambda c: (c.delta > radius, c.epsilon)))
    for start in reversed(starts) if method == "polish" else ():
        if min(c.epsilon for c in found if c is found[0] or _fits(c, radius, notion)) > 1e-12:
            with suppress(np.linalg.LinAlgError):
                yield from polish(landscape, start, radius, deadline)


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


def _proved(landscape: Landscape, candidate: Candidate, delta: float, wanted: Notion) -> Witness:
    pairs = [
        (k, sample) for k, own in enumerate(candidate.kinks) for sample in landscape.samples[own]
    ]
    witness = Witness(
        near=landscape.network_at(candidate.point),
        kinks=np.array(pairs, np.intp).reshape(-1, 2),
        slopes=np.concatenate(candidate.slopes),
        objective=landscape.objective,
        notion=wanted,
        epsilon=math.inf,
        delta=delta,
    )
    bounds = enclose(landscape.network, witness)
    if bounds.delta > delta:
        raise Invalid("its exact projection lies beyond delta")
    if bounds.notion == Notion.CLARKE != wanted:
        raise Invalid("one of its kinks is not shown to be convex")
    claimed = min(delta, bounds.delta * _PADDING)
    return replace(witness, notion=bounds.notion, epsilon=bounds.epsilon * _PADDING, delta=claimed)


def _frontier(candidates: list[Candidate]) -> tuple[CurvePoint, ...]:
    curve: list[CurvePoint] = []
    for c in sorted(candidates, key=lambda c: (c.delta, c.epsilon)):
        if not curve or c.epsilon < curve[-1].epsilon:
            curve.append(CurvePoint(c.delta, c.epsilon, sum(map(len, c.kinks)), c.method))
    return tuple(curve)
