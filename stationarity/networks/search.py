"""The search for a nearly stationary point within delta, and for its proof.

Floating point proposes points, and each that looks good enough is handed to a checker. If none is,
the best are proved at the end, provided that their slope is below eps. With one hidden layer and a
smooth loss the witness names an exact point; any other network gets the witness of `certify`.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce, interruptible
from stationarity.exact.check import Invalid, require
from stationarity.functions.function import Function
from stationarity.near.check import check_near
from stationarity.near.newton import Candidate, candidate_of
from stationarity.near.proving import Prover
from stationarity.near.smoothing import gradient
from stationarity.networks import rounding
from stationarity.networks.check.witness import DeepWitness, Witness, enclose
from stationarity.networks.landscape import Landscape, MeasuredPoint
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Network, Objective
from stationarity.networks.polishing import Polishing
from stationarity.networks.result import CurvePoint, NetworkResult
from stationarity.problems.notions import Notion

_LOG = logging.getLogger(__name__)
_SEARCH_SHARE, _PROOF_SHARE, _DESCENT_SHARE = 0.55, 0.75, 0.85  # of the limit: when each ends
_GRACE_SECONDS = 0.5  # past its share, a proof that still runs is stopped
_WORK_PER_PRODUCT = 2000  # word operations that a weight and a sample may cost between two checks
_MOST_PROOFS = 8  # each costs several passes in balls
_MOST_WAITING = 2  # of each method's points that are not good enough, in case no better one comes
_PADDING = 1 + 1e-9  # another machine's balls may be a little wider


class Budget:
    """The time limit, running from now."""

    def __init__(self, timeout: float | None) -> None:
        self.is_limited = Deadline(timeout).remaining() < math.inf

        def after(share: float, grace: float = 0.0) -> Deadline:
            return Deadline(timeout * share + grace if timeout else timeout)

        self.search, self.proof = after(_SEARCH_SHARE), after(_PROOF_SHARE, _GRACE_SECONDS)
        self.descent, self.end = after(_DESCENT_SHARE), after(1, _GRACE_SECONDS)
        limit = f"the time limit of {timeout or math.inf:g} s"
        self.search_stopped = f"the search stopped at its share of {limit}"
        self.proof_stopped = f"the proof did not fit in {limit}"


@dataclass(frozen=True, eq=False)
class Question:
    """The loss as a `function` of the flat parameters `x`, and what a user asks about it."""

    network: DeepNetwork
    objective: Objective
    function: Function
    x: Floats
    notion: Notion
    method: str
    eps: float
    delta: float
    is_eps_given: bool
    is_delta_given: bool
    budget: Budget


@dataclass(frozen=True)
class _Proposal:
    """A point, which is proved once it has a witness. Its epsilon is inf if it cannot get one."""

    shown: CurvePoint
    notion: Notion
    residual: Floats
    """The subgradient, in the flat parameters."""
    prove: Callable[["_Proposal"], "_Proposal"]
    kinks: Indices | None = None
    """For two layers, the pairs of a neuron and a sample."""
    witness: Witness | DeepWitness | None = None

    @property
    def epsilon(self) -> float:
        return self.shown.epsilon

    def with_witness(self, witness: Witness | DeepWitness) -> "_Proposal":
        shown = self.shown._replace(epsilon=witness.epsilon, delta=witness.delta)
        return replace(self, shown=shown, notion=witness.notion, witness=witness)


def search(network: Network | DeepNetwork, question: Question) -> tuple[NetworkResult, Floats]:
    """The best that was found within delta, without a verdict; and the lowest point seen."""
    objective, budget = question.objective, question.budget
    if isinstance(network, Network) and objective.is_smooth:
        two_layers = _TwoLayers(network, question)
        # Only a time limit is worth a child process, which can be killed inside a native call.
        work = _WORK_PER_PRODUCT * len(objective.X) * len(question.x) * budget.is_limited
        with suppress(OutOfTime):
            return interruptible(two_layers.run, work, budget.end)
        return replace(two_layers.result(), notes=(budget.search_stopped,)), question.x
    why = "one hidden layer and a smooth objective"
    if question.method != "polish":
        raise InputError(f"the method {question.method} needs {why}; use polish")
    if question.notion == Notion.FRECHET:
        raise InputError(f"a Fréchet witness needs {why}; use clarke or limiting")
    if not question.delta:
        raise InputError(f"delta = 0 needs {why}; give a positive delta")
    return _AnyDepth(question).run()


class _Search:
    good_enough: float
    """Of the unit slope: where it stops, if no eps is given."""

    def __init__(self, question: Question, radius: float, objective: str, notion: Notion) -> None:
        self.question, self.budget = question, question.budget
        self.polishing = Polishing(
            question.network, question.function, question.eps, radius, self.budget.search
        )
        self._objective, self._notion = objective, notion
        self.gradient_norm, self.eps = math.nan, question.eps
        self.notes: list[str] = []
        self._curve: list[CurvePoint] = []
        self._waiting: dict[str, list[_Proposal]] = defaultdict(list)
        self._best: _Proposal | None = None
        """That with the best proof; without one, the least slope found."""
        self._proved, self._proofs = math.inf, 0

    def proposals(self) -> Iterator[_Proposal]:
        """The unmoved point comes first."""
        raise NotImplementedError

    def run(self) -> tuple[NetworkResult, Floats]:
        for step, note in (
            (self._search, self.budget.search_stopped),
            (self._prove_the_best, self.budget.proof_stopped),
        ):
            try:
                enforce(step, self.budget.proof)
            except OutOfTime:
                self.notes.append(note)
        return self.result(), self.polishing.lowest

    def _search(self) -> None:
        question, function = self.question, self.question.function
        values = function.values(question.x)
        self.gradient_norm = float(np.linalg.norm(gradient(function, values)))
        if not math.isfinite(self.gradient_norm + values[function.output]):
            raise InputError("the objective or its gradient is not finite at these weights")
        if not question.is_eps_given:
            self.eps = min(self.eps, self.good_enough * self.polishing.unit)
        for proposal in self.proposals():
            self._curve.append(proposal.shown)
            if not (best := self._best) or (not best.witness and proposal.epsilon < best.epsilon):
                self._best = proposal
            if proposal.epsilon > self.eps / 2:  # balls give a larger bound
                waiting = self._waiting[proposal.shown.method]
                waiting[:] = sorted([*waiting, proposal], key=lambda p: p.epsilon)[:_MOST_WAITING]
                continue
            before = self._proved
            self._prove(proposal)
            is_stalled = not question.is_eps_given and before / 2 < self._proved <= question.eps
            if self._proved <= self.eps or is_stalled or self._proofs >= _MOST_PROOFS:
                return

    def _prove_the_best(self) -> None:
        waiting = [proposal for own in self._waiting.values() for proposal in own]
        alike = 2 * min((p.epsilon for p in waiting), default=0)  # of those, the nearest is best
        for proposal in sorted(waiting, key=lambda p: (max(p.epsilon, alike), p.shown.delta)):
            is_better = 2 * proposal.epsilon < self._proved or self._proved > self.question.eps
            if is_better and proposal.epsilon <= self.question.eps:
                self._prove(proposal)

    def _prove(self, proposal: _Proposal) -> None:
        _LOG.info("proving a slope of %.1e", proposal.epsilon)
        self._proofs += 1
        try:
            proved = proposal.prove(proposal)
        except (Invalid, np.linalg.LinAlgError) as error:
            self.notes.append(
                f"a candidate with epsilon {proposal.epsilon:.1e} failed its proof: {error}"
            )
            return
        if proved.epsilon < self._proved:
            self._best, self._proved = proved, proved.epsilon

    def result(self) -> NetworkResult:
        question, best = self.question, self._best
        curve: list[CurvePoint] = []
        for point in sorted(self._curve):
            if point.epsilon < (curve[-1].epsilon if curve else math.inf):
                curve.append(point)
        result = NetworkResult(
            objective=self._objective,
            gradient_norm=self.gradient_norm,
            notion=self._notion,
            asked_eps=question.eps,
            asked_delta=question.delta,
            curve=tuple(curve),
            notes=tuple(self.notes),
        )
        if best is None:
            return result
        if best.epsilon == math.inf:
            note = f"no point found within delta has a {question.notion.label} subgradient"
            result = replace(result, notes=(*result.notes, f"{note} by the chain rule"))
        parts = question.network.named(best.residual)
        if best.kinks is not None:
            neurons = np.column_stack([Network(**parts).inner(), parts["U"].T])
            counts = np.bincount(best.kinks[:, 0], minlength=len(neurons))
            sizes = np.linalg.norm(neurons, axis=1)
            result = replace(
                result, neuron_residuals=tuple(sizes.tolist()), neuron_kinks=tuple(counts.tolist())
            )
        return replace(
            result,
            epsilon=best.epsilon,
            delta=best.shown.delta,
            kinks=best.shown.kinks,
            notion=best.notion,
            witness=best.witness,
            layer_residuals={name: float(np.linalg.norm(part)) for name, part in parts.items()},
        )

    def polished(self, known: float) -> Iterator[Candidate]:
        return self.polishing.candidates(known, is_thorough=self.question.is_delta_given)


class _AnyDepth(_Search):
    good_enough = 1e-9

    def __init__(self, question: Question) -> None:
        super().__init__(question, question.delta, question.objective.described(), Notion.LIMITING)

    def proposals(self) -> Iterator[_Proposal]:
        yield self._proposal(candidate_of(self.polishing.problem.unsmoothed()), "unmoved")
        for candidate in filter(self.polishing.is_on_kinks, self.polished(self.gradient_norm)):
            yield self._proposal(candidate, "polishing")

    def _proposal(self, candidate: Candidate, method: str) -> _Proposal:
        held = 0
        for kink, slopes in candidate.slopes.items():
            is_between = (np.abs(slopes) < 1) & ((slopes > 0) | (kink.name == "abs"))
            held += int((is_between & (candidate.state.weight(kink) != 0)).sum())
        distance = float(np.linalg.norm(candidate.point - self.question.x))
        shown = CurvePoint(distance, candidate.residual, held, method)
        prove = partial(self._witnessed, candidate)
        return _Proposal(shown, Notion.LIMITING, candidate.state.gradient, prove)

    def _witnessed(self, candidate: Candidate, proposal: _Proposal) -> _Proposal:
        question, problem = self.question, self.polishing.problem
        problem.deadline = self.budget.proof
        eps = min(max(self.eps, 2 * candidate.residual), question.eps)
        proof = Prover(problem, question.x, eps, question.delta).near(candidate)
        outcome = check_near(question.function, proof.witness, self.budget.proof)
        require(outcome.valid, outcome.reason)
        proved = proposal.with_witness(DeepWitness(question.objective, proof.witness))
        return replace(proved, residual=proof.bound.residual)


class _TwoLayers(_Search):
    """It rounds the weights onto nearby kinks before it polishes them."""

    good_enough = 1e-13

    def __init__(self, network: Network, question: Question) -> None:
        radius = question.delta / _PADDING**2
        super().__init__(question, radius, str(question.objective), Notion.CLARKE)
        self._network = network

    def proposals(self) -> Iterator[_Proposal]:
        question, radius, deadline = self.question, self.polishing.radius, self.budget.search
        landscape = Landscape(self._network, question.objective)
        yield (unmoved := self._proposal(landscape, landscape.measure(landscape.start), "unmoved"))
        lowest = unmoved.epsilon
        if question.method == "paper":
            rounded = rounding.paper_candidates(landscape, radius, question.notion, deadline)
        else:
            rounded = rounding.roundings(landscape, radius, deadline)
        method = "paper" if question.method == "paper" else "rounding"
        for point in rounded:
            yield (proposal := self._proposal(landscape, point, method))
            lowest = min(lowest, proposal.epsilon)
        if question.method != "polish":
            return
        (kink,) = question.function.kinks
        for found in self.polished(lowest):
            is_held = rounding.is_fractional(found.slopes[kink][landscape.samples])
            is_held &= landscape.by_row(found.state.weight(kink)) > 0
            kinks = [np.flatnonzero(own) for own in is_held.T]
            near = landscape.point_of(Network(**question.network.named(found.point)))
            point = landscape.measure(landscape.projected(near, kinks), kinks)
            yield self._proposal(landscape, point, "polishing")

    def _proposal(self, landscape: Landscape, found: MeasuredPoint, method: str) -> _Proposal:
        question, near = self.question, landscape.network_at(found.point)
        neurons = np.repeat(np.arange(landscape.neurons), list(map(len, found.kinks)))
        kinks = np.column_stack([neurons, landscape.samples[np.concatenate(found.kinks)]])
        has_notion = found.is_convex or question.notion == Notion.CLARKE
        is_usable = has_notion and found.delta <= self.polishing.radius
        epsilon = found.epsilon if is_usable else math.inf
        shown = CurvePoint(found.delta, epsilon, len(kinks), method)
        slopes, objective = np.concatenate(found.slopes), question.objective
        claim = Witness(near, kinks, slopes, objective, question.notion, math.inf, question.delta)
        residual = DeepNetwork.of(landscape.network_at(np.nan_to_num(found.residual))).parameters()
        notion = Notion.FRECHET if found.is_convex else Notion.CLARKE
        return _Proposal(shown, notion, residual, partial(self._witnessed, claim), kinks)

    def _witnessed(self, claim: Witness, proposal: _Proposal) -> _Proposal:
        bounds = enclose(self._network, claim, self.budget.proof)
        require(bounds.delta <= claim.delta, "its exact projection lies beyond delta")
        has_notion = bounds.notion != Notion.CLARKE or claim.notion == Notion.CLARKE
        require(has_notion, "one of its kinks is not shown to be convex")
        epsilon, delta = bounds.epsilon * _PADDING, min(claim.delta, bounds.delta * _PADDING)
        witness = replace(claim, notion=bounds.notion, epsilon=epsilon, delta=delta)
        return proposal.with_witness(witness)
