"""The robust test for one hidden layer and a smooth loss, whose witness names an exact point.

A floating-point search proposes points on kinks, and the best is handed to the witness checker,
which encloses its subgradient and its distance in ball arithmetic. If a proof fails, the next
proposal is tried.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.runtime.native import interruptible
from stationarity.exact.check.outcome import Invalid
from stationarity.networks.candidates import Findings, Proposal, search
from stationarity.networks.check.witness import enclose
from stationarity.networks.check.witness_file import Witness
from stationarity.networks.goal import Clock, Goal
from stationarity.networks.models.network import Network, Objective
from stationarity.networks.network_result import CurvePoint, NetworkResult, frontier
from stationarity.networks.settling import Fall
from stationarity.problems.notions import Notion

_WORK_PER_PRODUCT = 2000  # word operations that a weight and a sample may cost between two checks
_MOST_POLISHED_TRIES = 4  # later ones lie on the same path, and would fail in the same way
_PADDING = 1 + 1e-9  # another machine's balls may be a little wider
_NEARLY_AS_GOOD = 1.02  # among epsilons within this factor of the least, the nearest point wins


def certify_shallow(
    network: Network, objective: Objective, goal: Goal, method: str, clock: Clock
) -> tuple[NetworkResult, Fall]:
    delta, wanted, eps = goal.radius, goal.notion, goal.eps
    remarks, goal = list[str](), replace(goal, radius=delta / _PADDING**2)
    # Only a time limit is worth a child process, which can be killed inside a native call.
    products = len(objective.X) * (network.W.size + network.U.size)
    work = _WORK_PER_PRODUCT * products if clock.is_limited else 0
    findings = _findings(network, objective, goal, method, work, clock)
    if not findings.is_complete:
        remarks.append(clock.search_stopped)
    usable = _ranked(list(filter(goal.admits, findings.proposals)), eps)
    best, witness = (usable or findings.proposals)[0], None
    for rank, proposal in enumerate(usable):
        if eps is not None and proposal.epsilon > eps:
            break
        if rank >= _MOST_POLISHED_TRIES and proposal.method == "polishing":
            continue
        claim = Witness(
            proposal.near, proposal.kinks, proposal.slopes, objective, wanted, math.inf, delta
        )
        try:
            witness, best = _proved(network, claim, work, clock.end), proposal
            break
        except Invalid as error:
            remarks.append(
                f"a candidate with epsilon {proposal.epsilon:.1e} failed its proof: {error}"
            )
        except OutOfTime:
            remarks.append(clock.proof_stopped)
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
        verified=witness is not None,
        seconds=0.0,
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
    return result, findings.fall


def _findings(
    network: Network, objective: Objective, goal: Goal, method: str, work: float, clock: Clock
) -> Findings:
    """A search that has to be killed returns nothing, so the unmoved point is measured first."""
    no_kinks = np.zeros((0, 2), np.intp)
    unmeasured = Proposal(network, no_kinks, np.zeros(0), math.inf, 0.0, False, "unmoved", (), {})
    findings = Findings(math.nan, [unmeasured], is_complete=False)
    stages = [None, method] if clock.is_limited else [method]
    with suppress(OutOfTime):
        for stage in stages:
            run = partial(search, network, objective, goal, stage, clock.search)
            findings = interruptible(run, work, clock.end)
            clock.search.check()
    return findings


def _ranked(proposals: list[Proposal], eps: float | None) -> list[Proposal]:
    """Best first. A hair's gain in epsilon is not worth a longer way."""
    lowest = min((p.epsilon for p in proposals), default=0)
    good_enough = min(_NEARLY_AS_GOOD * lowest, max(lowest, eps or math.inf))
    return sorted(proposals, key=lambda p: (max(p.epsilon, good_enough), p.delta, p.epsilon))


def _proved(network: Network, claim: Witness, work: float, deadline: Deadline) -> Witness:
    bounds = interruptible(partial(enclose, network, claim, deadline), work, deadline)
    if bounds.delta > claim.delta:
        raise Invalid("its exact projection lies beyond delta")
    if bounds.notion == Notion.CLARKE and claim.notion != Notion.CLARKE:
        raise Invalid("one of its kinks is not shown to be convex")
    delta = min(claim.delta, bounds.delta * _PADDING)
    return replace(claim, notion=bounds.notion, epsilon=bounds.epsilon * _PADDING, delta=delta)
