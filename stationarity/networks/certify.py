"""The robust test: search near a trained network for a witness, and prove it.

Training stops near kinks, not on them, so the gradient at the weights can be large although a
stationary point is close. A floating-point search proposes such points, and the best is handed to
the witness checker, which encloses its subgradient and its distance in ball arithmetic. Only those
enclosures are reported as verified. If a proof fails, the next proposal is tried.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from solvers.backends.native import interruptible
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.display import Displayed
from solvers.kernel.errors import InputError
from stationarity.checker.refutation import Invalid
from stationarity.checker.witness import enclose
from stationarity.checker.witness_file import Witness
from stationarity.networks.candidates import Findings, Goal, Proposal, search
from stationarity.objectives.network import Network, Objective
from stationarity.problems.notions import Notion

METHODS = ("polish", "round", "paper")
_SEARCH_SHARE = 0.7  # of the time limit; the rest is kept for the proof
_GRACE_SECONDS = 0.5  # past the limit, whatever still runs is stopped
_WORK_PER_PRODUCT = 2000  # word operations that a weight and a sample may cost between two checks
_MOST_POLISHED_TRIES = 4  # later ones lie on the same path, and would fail in the same way
_PADDING = 1 + 1e-9  # another machine's balls may be a little wider
_NEARLY_AS_GOOD = 1.02  # among epsilons within this factor of the least, the nearest point wins


class CurvePoint(NamedTuple):
    """The best epsilon found within a delta, in floating point."""

    delta: float
    epsilon: float
    kinks: int
    method: str


@dataclass(frozen=True, repr=False)
class NetworkResult(Displayed):
    """Within `delta` of the network lies a point with dist(0, subdifferential) <= `epsilon`.

    That is proved only if `verified` is true. A large epsilon means "not certified", never "not
    stationary".

    Attributes
    ----------
    objective : str
        The objective, in words.
    gradient_norm : float
        At the given weights. NaN if the time limit came before the first gradient.
    epsilon, delta : float
        The two bounds.
    kinks : int
        How many pairs of a neuron and a sample lie on a kink at that point.
    notion : Notion
        The subdifferential that `epsilon` is about.
    verified : bool
        Whether ball arithmetic proved both bounds.
    seconds : float
        The time taken.
    curve : tuple of CurvePoint
        The best epsilon found within each delta, in floating point.
    neuron_residuals, neuron_kinks : tuple
        Each neuron's part of `epsilon` and of `kinks`.
    witness : Witness or None
        The proof, for `check_certificate`.
    notes : tuple of str
        What was assumed, and what failed.

    Examples
    --------
    >>> from sat2stat import Network, certify_network
    >>> objective = {"loss": "squared", "loss_reduction": "sum", "weight_decay": 0}
    >>> result = certify_network(Network([[1]], [[1]]), [[1]], [1], **objective)
    >>> result.verified, result.kinks, result.to_json()["gradient_norm"]
    (True, 0, 0.0)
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
        """The result in plain values.

        Returns
        -------
        dict
            Every field but the witness, ready for `json.dumps`.

        Examples
        --------
        >>> from sat2stat import Network, certify_network
        >>> objective = {"loss": "squared", "loss_reduction": "sum", "weight_decay": 0}
        >>> certify_network(Network([[1]], [[1]]), [[1]], [1], **objective).to_json()["verified"]
        True
        """
        fields = {name: value for name, value in vars(self).items() if name != "witness"}
        epsilon = self.epsilon if math.isfinite(self.epsilon) else "inf"
        norm = None if math.isnan(self.gradient_norm) else self.gradient_norm
        curve = [point._asdict() for point in self.curve]
        return fields | {"gradient_norm": norm, "epsilon": epsilon, "curve": curve}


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
    wanted, clock, started = Notion.named(notion), _Clock(timeout), time.perf_counter()
    if not (math.isfinite(delta) and delta >= 0):
        raise InputError(f"delta must be 0 or more, not {delta}")
    if method not in METHODS:
        raise InputError(f"unknown method {method!r}; use {', '.join(METHODS)}")
    remarks, goal = list(notes), Goal(delta / _PADDING**2, wanted, eps)
    # Only a time limit is worth a child process, which can be killed inside a native call.
    products = len(objective.X) * (network.W.size + network.U.size)
    work = _WORK_PER_PRODUCT * products if clock.is_limited else 0
    findings = _findings(network, objective, goal, method, work, clock)
    if not findings.is_complete:
        remarks.append(f"the search stopped at its share of the time limit of {timeout:g} s")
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
            remarks.append(f"the proof did not fit in the time limit of {timeout:g} s")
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
    return NetworkResult(
        objective=str(objective),
        gradient_norm=findings.gradient_norm,
        epsilon=epsilon,
        delta=moved,
        kinks=len(best.kinks),
        notion=shown,
        verified=witness is not None,
        seconds=round(time.perf_counter() - started, 6),
        curve=_frontier([p for p in usable if p.epsilon >= best.epsilon]),
        neuron_residuals=best.neuron_residuals,
        neuron_kinks=tuple(np.bincount(best.kinks[:, 0], minlength=len(network.W)).tolist()),
        witness=witness,
        notes=tuple(remarks),
    )


class _Clock:
    def __init__(self, timeout: float | None) -> None:
        self.is_limited = Deadline(timeout).remaining() < math.inf
        self.search = Deadline(None if timeout is None else timeout * _SEARCH_SHARE)
        self.end = Deadline(timeout + _GRACE_SECONDS if timeout else timeout)


def _findings(
    network: Network, objective: Objective, goal: Goal, method: str, work: float, clock: _Clock
) -> Findings:
    """A search that has to be killed returns nothing, so the unmoved point is measured first."""
    no_kinks = np.zeros((0, 2), np.intp)
    unmeasured = Proposal(network, no_kinks, np.zeros(0), math.inf, 0.0, False, "unmoved", ())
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


def _frontier(proposals: list[Proposal]) -> tuple[CurvePoint, ...]:
    curve: list[CurvePoint] = []
    for p in sorted(proposals, key=lambda p: (p.delta, p.epsilon)):
        if not curve or p.epsilon < curve[-1].epsilon:
            curve.append(CurvePoint(p.delta, p.epsilon, len(p.kinks), p.method))
    return tuple(curve)
