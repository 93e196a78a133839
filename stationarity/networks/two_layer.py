"""The search for one hidden layer and a smooth loss, whose witness names an exact point.

It measures the given weights, rounds them onto nearby kinks (also with the nearly dead neurons set
to zero), and polishes. The best proposal is handed to the witness checker, which encloses its
subgradient and its distance in ball arithmetic. If a proof fails, the next proposal is tried.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce, interruptible
from stationarity.exact.check.outcome import Invalid
from stationarity.networks.check.witness import Witness, enclose
from stationarity.networks.landscape import Landscape, MeasuredPoint, measure
from stationarity.networks.models.network import Network
from stationarity.networks.neural_rounding import paper_candidates
from stationarity.networks.polishing import Polishing
from stationarity.networks.question import Budget, Question
from stationarity.networks.result import CurvePoint, NetworkResult, frontier, sizes
from stationarity.networks.rounding import FRACTIONAL, roundings
from stationarity.problems.notions import Notion

_ROOM_FOR_PROOF = 0.5  # the search stops at this share of eps, since balls give a larger bound
_WORK_PER_PRODUCT = 2000  # word operations that a weight and a sample may cost between two checks
_MOST_POLISHED_TRIES = 4  # later ones lie on the same path, and would fail in the same way
_PADDING = 1 + 1e-9  # another machine's balls may be a little wider
_NEARLY_AS_GOOD = 1.02  # among epsilons within this factor of the least, the nearest point wins
_DEAD = 1e-3  # neurons below this norm are also tried at zero
_CONVERGED = 1e-12  # of the unit slope: polishing can hardly improve it in doubles
_ROUNDING = 1e-15  # of that slope: about the rounding error of a gradient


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
class Proposals:
    gradient_norm: float
    proposals: list[Proposal]
    """The unmoved point comes first."""
    is_complete: bool
    lowest: Floats | None = None


def search(
    network: Network, question: Question, budget: Budget
) -> tuple[NetworkResult, Floats | None]:
    """The best that was found within delta, without a verdict; and the lowest point seen."""
    objective, wanted = question.objective, question.options.notion
    eps, delta, remarks = question.eps, question.delta, list[str]()
    inner = replace(question, delta=delta / _PADDING**2)
    # Only a time limit is worth a child process, which can be killed inside a native call.
    products = len(objective.X) * (network.W.size + network.U.size)
    work = _WORK_PER_PRODUCT * products if budget.is_limited else 0
    findings = _findings(network, inner, work, budget)
    if not findings.is_complete:
        remarks.append(budget.search_stopped)
    usable = _ranked([p for p in findings.proposals if _is_usable(p, inner)], eps)
    best, witness = (usable or findings.proposals)[0], None
    for rank, proposal in enumerate(usable):
        if proposal.epsilon > eps:
            break
        if rank >= _MOST_POLISHED_TRIES and proposal.method == "polishing":
            continue
        claim = Witness(
            proposal.near, proposal.kinks, proposal.slopes, objective, wanted, math.inf, delta
        )
        try:
            witness, best = _proved(network, claim, work, budget.proof), proposal
            break
        except Invalid as error:
            remarks.append(
                f"a candidate with epsilon {proposal.epsilon:.1e} failed its proof: {error}"
            )
        except OutOfTime:
            remarks.append(budget.proof_stopped)
            break
    if not usable and not math.isnan(findings.gradient_norm):
        remarks.append(
            f"no point found within delta has a {wanted.label} subgradient by the chain rule"
        )
    if witness is not None:
        epsilon, moved, shown = witness.epsilon, witness.delta, witness.notion
    else:
        epsilon, moved = best.epsilon if usable else math.inf, best.delta
        shown = Notion.FRECHET if best.is_convex else Notion.CLARKE
    result = NetworkResult(
        objective=str(objective),
        gradient_norm=findings.gradient_norm,
        epsilon=epsilon,
        delta=moved,
        kinks=len(best.kinks),
        notion=shown,
        asked_eps=eps,
        asked_delta=delta,
        curve=frontier(
            CurvePoint(p.delta, p.epsilon, len(p.kinks), p.method)
            for p in usable
            if p.epsilon >= best.epsilon
        ),
        neuron_residuals=best.neuron_residuals,
        neuron_kinks=tuple(np.bincount(best.kinks[:, 0], minlength=len(network.W)).tolist()),
        witness=witness,
        notes=tuple(remarks),
        layer_residuals=best.layer_residuals,
    )
    return result, findings.lowest


def _is_usable(found: MeasuredPoint | Proposal, question: Question) -> bool:
    has_notion = found.is_convex or question.options.notion == Notion.CLARKE
    return has_notion and found.delta <= question.delta and math.isfinite(found.epsilon)


def _findings(network: Network, question: Question, work: float, budget: Budget) -> Proposals:
    """A search that has to be killed returns nothing, so the unmoved point is measured first."""
    no_kinks = np.zeros((0, 2), np.intp)
    unmeasured = Proposal(network, no_kinks, np.zeros(0), math.inf, 0.0, False, "unmoved", (), {})
    findings = Proposals(math.nan, [unmeasured], is_complete=False)
    method = question.options.method
    stages = [None, method] if budget.is_limited else [method]
    with suppress(OutOfTime):
        for stage in stages:
            run = partial(_propose, network, question, stage, budget.search)
            findings = interruptible(run, work, budget.proof)
            budget.search.check()
    return findings


def _ranked(proposals: list[Proposal], eps: float) -> list[Proposal]:
    """Best first. A hair's gain in epsilon is not worth a longer way."""
    lowest = min((p.epsilon for p in proposals), default=0)
    good_enough = min(_NEARLY_AS_GOOD * lowest, max(lowest, eps))
    return sorted(proposals, key=lambda p: (max(p.epsilon, good_enough), p.delta, p.epsilon))


def _proved(network: Network, claim: Witness, work: float, deadline: Deadline) -> Witness:
    bounds = interruptible(partial(enclose, network, claim, deadline), work, deadline)
    if bounds.delta > claim.delta:
        raise Invalid("its exact projection lies beyond delta")
    if bounds.notion == Notion.CLARKE and claim.notion != Notion.CLARKE:
        raise Invalid("one of its kinks is not shown to be convex")
    delta = min(claim.delta, bounds.delta * _PADDING)
    return replace(claim, notion=bounds.notion, epsilon=bounds.epsilon * _PADDING, delta=delta)


def _propose(
    network: Network, question: Question, method: str | None, deadline: Deadline
) -> Proposals:
    """Without a method, only the unmoved point is measured."""
    with np.errstate(all="ignore"):
        landscape = Landscape(network, question.objective)
        state = landscape.evaluate(landscape.start)
        gradient_norm = float(np.linalg.norm(state.gradient))
        if not math.isfinite(gradient_norm):
            raise InputError("the objective's gradient is not finite at these weights")
        unmoved = measure(landscape, state, "unmoved")
        found, is_complete = [unmoved], False
        del state

        polishing = Polishing(question, question.delta, deadline) if method == "polish" else None
        enough = _ROOM_FOR_PROOF * (question.options.eps or 0)

        def collect() -> None:
            if method == "paper":
                notion = question.options.notion
                candidates = paper_candidates(landscape, question.delta, notion, deadline)
            else:
                candidates = _candidates(landscape, unmoved, question, polishing, deadline)
            for candidate in candidates:
                found.append(candidate)
                if _is_usable(candidate, question) and candidate.epsilon < enough:
                    return

        with suppress(OutOfTime):
            if method is not None:
                enforce(collect, deadline)
                is_complete = True
        kept = [unmoved, *(c for c in found[1:] if _is_usable(c, question))]
        proposals = [_proposal(landscape, c) for c in kept]
        return Proposals(
            gradient_norm, proposals, is_complete, polishing.lowest if polishing else None
        )


def _candidates(
    landscape: Landscape,
    unmoved: MeasuredPoint,
    question: Question,
    polishing: Polishing | None,
    deadline: Deadline,
) -> Iterator[MeasuredPoint]:
    lowest = unmoved.epsilon
    for rank, point in enumerate(_with_and_without_dead_neurons(landscape, question.delta)):
        deadline.check()
        state = landscape.evaluate(point)
        own = [measure(landscape, state, "snapping") if rank else unmoved]
        yield own[0]
        left = math.sqrt(max(0, question.delta**2 - own[0].delta ** 2))
        with suppress(np.linalg.LinAlgError):
            for candidate in roundings(landscape, state, left, deadline):
                own.append(candidate)
                yield candidate
        lowest = min([lowest, *(c.epsilon for c in own if _is_usable(c, question))])
    if polishing is None or lowest <= min(
        _CONVERGED * polishing.unit, _ROOM_FOR_PROOF * question.eps
    ):
        return
    unit = polishing.unit
    for candidate in _polished(landscape, question, polishing, lowest):
        yield candidate
        if _is_usable(candidate, question):
            is_stalled = lowest / 2 < candidate.epsilon and lowest <= _CONVERGED * unit
            lowest = min(lowest, candidate.epsilon)
            if lowest < question.eps and (is_stalled or lowest <= _ROUNDING * unit):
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


def _proposal(landscape: Landscape, candidate: MeasuredPoint) -> Proposal:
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


def _polished(
    landscape: Landscape, question: Question, polishing: Polishing, known: float
) -> Iterator[MeasuredPoint]:
    """Each point of the shared search, projected onto the kinks that hold it."""
    (kink,) = polishing.function.kinks
    for found in polishing.candidates(known):
        slopes = found.slopes[kink][landscape.samples]
        is_held = (slopes > FRACTIONAL) & (slopes < 1 - FRACTIONAL)
        is_held &= landscape.by_row(found.state.weight(kink)) > 0
        kinks = [np.flatnonzero(own) for own in is_held.T]
        point = landscape.point_of(Network(**question.network.named(found.point)))
        yield measure(
            landscape, landscape.evaluate(landscape.projected(point, kinks), kinks), "polishing"
        )
