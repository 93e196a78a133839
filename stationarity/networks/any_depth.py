"""The search for any depth and any loss, whose witness is that of `certify`.

Each point at which the search comes to rest on its kinks is handed to the checker, until one is
good enough. If none is, the best is proved, provided that its slope is below eps.
"""

import logging
import math

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce
from stationarity.exact.check.outcome import Invalid
from stationarity.near.newton import Candidate, candidate_of
from stationarity.near.proving import NearProof, Prover
from stationarity.networks.check.deep_witness import DeepWitness
from stationarity.networks.polishing import Polishing
from stationarity.networks.question import Budget, Question
from stationarity.networks.result import CurvePoint, NetworkResult, frontier, sizes
from stationarity.problems.notions import Notion

_LOG = logging.getLogger(__name__)
_GOOD_ENOUGH = 1e-9  # of the unit slope, if no eps is given
_MOST_PROOFS = 8  # each costs several passes in balls
_MOST_WAITING = 2  # candidates that are not good enough, kept in case no better one comes


def search(question: Question, budget: Budget) -> tuple[NetworkResult, Floats | None]:
    """The best that was found within delta, without a verdict; and the lowest point seen."""
    method, objective = question.options.method, question.objective
    why = "one hidden layer and a smooth objective"
    if method != "polish":
        raise InputError(f"the method {method} needs {why}; use polish")
    if question.options.notion == Notion.FRECHET:
        raise InputError(f"a Fréchet witness needs {why}; use clarke or limiting")
    if not question.delta:
        raise InputError(f"delta = 0 needs {why}; give a positive delta")
    found = _Search(question, budget)
    found.run()
    best, proof = found.best, found.proof
    shown = _point(best, found, "polishing") if best else CurvePoint(0.0, math.inf, 0, "unmoved")
    residual = np.zeros(0) if best is None else best.state.gradient
    if proof is not None:
        shown = shown._replace(epsilon=proof.witness.epsilon, delta=proof.witness.delta)
        residual = proof.bound.residual
    result = NetworkResult(
        objective=objective.described(),
        gradient_norm=found.gradient_norm,
        epsilon=shown.epsilon,
        delta=shown.delta,
        kinks=shown.kinks,
        notion=Notion.LIMITING,
        asked_eps=question.eps,
        asked_delta=question.delta,
        curve=frontier(found.curve),
        neuron_residuals=(),
        neuron_kinks=(),
        witness=None if proof is None else DeepWitness(objective, proof.witness),
        notes=tuple(found.remarks),
        layer_residuals=sizes(question.network.named(residual)) if len(residual) else {},
    )
    return result, found.polishing.lowest


def _point(candidate: Candidate, found: "_Search", method: str) -> CurvePoint:
    held = 0
    for kink, slopes in candidate.slopes.items():
        is_between = (np.abs(slopes) < 1) & ((slopes > 0) | (kink.name == "abs"))
        held += int((is_between & (candidate.state.weight(kink) != 0)).sum())
    distance = float(np.linalg.norm(candidate.point - found.polishing.x))
    return CurvePoint(distance, candidate.residual, held, method)


class _Search:
    def __init__(self, question: Question, budget: Budget) -> None:
        self.polishing = Polishing(question, question.delta, budget.search)
        self._question, self._budget = question, budget
        self._is_open_ended = question.options.eps is None
        self.gradient_norm = math.nan
        self.curve: list[CurvePoint] = []
        self.remarks: list[str] = []
        self.best: Candidate | None = None
        """That of the proof; without one, the least slope found."""
        self.proof: NearProof | None = None
        self._waiting: list[Candidate] = []
        self._proofs = 0

    def run(self) -> None:
        try:
            enforce(self._search, self._budget.proof)
        except OutOfTime:
            self.remarks.append(self._budget.search_stopped)
        try:
            enforce(self._prove_the_best, self._budget.proof)
        except OutOfTime:
            self.remarks.append(self._budget.proof_stopped)

    @property
    def _eps(self) -> float:
        """Where the search stops."""
        floor = _GOOD_ENOUGH * self.polishing.unit if self._is_open_ended else math.inf
        return min(self._question.eps, floor)

    @property
    def _epsilon(self) -> float:
        return math.inf if self.proof is None else self.proof.witness.epsilon

    def _search(self) -> None:
        polishing = self.polishing
        unmoved = candidate_of(polishing.problem.unsmoothed())
        self.gradient_norm = unmoved.residual
        if not math.isfinite(self.gradient_norm):
            raise InputError("the objective's gradient is not finite at these weights")
        if self._is_enough(unmoved, "unmoved"):
            return
        for candidate in polishing.candidates(self.gradient_norm):
            if polishing.is_on_kinks(candidate) and self._is_enough(candidate, "polishing"):
                return

    def _is_enough(self, candidate: Candidate, method: str) -> bool:
        self.curve.append(_point(candidate, self, method))
        if self.proof is None and (self.best is None or candidate.residual < self.best.residual):
            self.best = candidate
        if candidate.residual > self._eps / 2:
            self._waiting = sorted([*self._waiting, candidate], key=lambda c: c.residual)
            del self._waiting[_MOST_WAITING:]
            return False
        before = self._epsilon
        self._prove(candidate)
        is_stalled = self._is_open_ended and before / 2 < self._epsilon <= self._question.eps
        return self._epsilon <= self._eps or is_stalled or self._proofs >= _MOST_PROOFS

    def _prove_the_best(self) -> None:
        for candidate in self._waiting:
            if 2 * candidate.residual < self._epsilon and candidate.residual < self._question.eps:
                self._prove(candidate)

    def _prove(self, candidate: Candidate) -> None:
        _LOG.info("proving a slope of %.1e", candidate.residual)
        problem = self.polishing.problem
        problem.deadline, self._proofs = self._budget.proof, self._proofs + 1
        eps = min(max(self._eps, 2 * candidate.residual), self._question.eps)
        try:
            proof = Prover(problem, self.polishing.x, eps, self._question.delta).near(candidate)
        except (Invalid, np.linalg.LinAlgError) as error:
            self.remarks.append(
                f"a candidate with epsilon {candidate.residual:.1e} failed its proof: {error}"
            )
            return
        if proof.witness.epsilon < self._epsilon:
            self.best, self.proof = candidate, proof
