"""The robust test for any depth and any loss, whose witness is that of `certify`.

Each point at which the search comes to rest on its kinks is handed to the checker, until one is
good enough. If none is, the best is proved, or else the given weights.
"""

import logging
import math

import numpy as np

from solvers.kernel.deadline import OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce
from stationarity.exact.check.outcome import Invalid
from stationarity.near.paths import Candidate, standing
from stationarity.near.proofs.proving import Proof, Prover
from stationarity.networks.check.deep_witness import DeepWitness
from stationarity.networks.goal import Clock, Goal
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Objective
from stationarity.networks.network_result import CurvePoint, NetworkResult, frontier, sizes
from stationarity.networks.settling import Fall, Settling
from stationarity.problems.notions import Notion

_LOG = logging.getLogger(__name__)
_GOOD_ENOUGH = 1e-9  # without an eps, for each unit of sample weight
_SETTLED = 1e-6  # in those units: a proof this good at a point at rest is not worth another path
_MOST_PROOFS = 8  # each costs several passes in balls
_MOST_WAITING = 2  # candidates that are not good enough, kept in case no better one comes


def certify_any_depth(
    network: DeepNetwork, objective: Objective, goal: Goal, method: str, clock: Clock
) -> tuple[NetworkResult, Fall]:
    why = "one hidden layer and a smooth objective"
    if method != "polish":
        raise InputError(f"the method {method} needs {why}; use polish")
    if goal.notion == Notion.FRECHET:
        raise InputError(f"a Fréchet witness needs {why}; use clarke or limiting")
    if not goal.radius:
        raise InputError(f"delta = 0 needs {why}; give a positive delta")
    with np.errstate(all="ignore"):
        trial = _Trial(Settling(network, objective, goal.radius, clock.search), goal, clock)
        trial.run()
    best, proof = trial.best, trial.proof
    is_verified = proof is not None
    shown = _point(best, trial, "polishing") if best else CurvePoint(0.0, math.inf, 0, "unmoved")
    residual = np.zeros(0) if best is None else best.state.gradient
    if proof is not None:
        shown = shown._replace(epsilon=proof.witness.epsilon, delta=proof.witness.delta)
        residual = proof.bound.residual
    result = NetworkResult(
        objective=objective.described(),
        gradient_norm=trial.gradient_norm,
        epsilon=shown.epsilon,
        delta=shown.delta,
        kinks=shown.kinks,
        notion=Notion.LIMITING,
        verified=is_verified,
        seconds=0.0,
        curve=frontier(trial.curve),
        neuron_residuals=(),
        neuron_kinks=(),
        witness=None if proof is None else DeepWitness(objective, proof.witness),
        notes=tuple(trial.remarks),
        layer_residuals=sizes(network.named(residual)) if len(residual) else {},
    )
    return result, trial.settling.fall


def _point(candidate: Candidate, trial: "_Trial", method: str) -> CurvePoint:
    held = 0
    for kink, slopes in candidate.slopes.items():
        is_between = (np.abs(slopes) < 1) & ((slopes > 0) | (kink.name == "abs"))
        held += int((is_between & (candidate.state.weight(kink) != 0)).sum())
    distance = float(np.linalg.norm(candidate.point - trial.settling.x))
    return CurvePoint(distance, candidate.residual, held, method)


class _Trial:
    def __init__(self, settling: Settling, goal: Goal, clock: Clock) -> None:
        self.settling, self._goal, self._clock = settling, goal, clock
        self._eps = _GOOD_ENOUGH * settling.unit if goal.eps is None else goal.eps
        self.gradient_norm = math.nan
        self.curve: list[CurvePoint] = []
        self.remarks: list[str] = []
        self.best: Candidate | None = None
        """That of the proof; without one, the least slope found."""
        self.proof: Proof | None = None
        self._waiting: list[Candidate] = []
        self._proofs = 0

    def run(self) -> None:
        try:
            enforce(self._search, self._clock.end)
        except OutOfTime:
            self.remarks.append(self._clock.search_stopped)
        try:
            enforce(self._prove_the_best, self._clock.end)
        except OutOfTime:
            self.remarks.append(self._clock.proof_stopped)

    @property
    def _epsilon(self) -> float:
        return math.inf if self.proof is None else self.proof.witness.epsilon

    def _search(self) -> None:
        settling = self.settling
        unmoved = standing(settling.terrain.unsmoothed())
        self.gradient_norm = unmoved.residual
        if not math.isfinite(self.gradient_norm):
            raise InputError("the objective's gradient is not finite at these weights")
        if self._is_enough(unmoved, "unmoved"):
            return
        for candidate in settling.candidates(self.gradient_norm):
            if settling.is_on_kinks(candidate) and self._is_enough(candidate, "polishing"):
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
        is_stalled = (
            self._goal.eps is None and before / 2 < self._epsilon < _SETTLED * self.settling.unit
        )
        return self._epsilon <= self._eps or is_stalled or self._proofs >= _MOST_PROOFS

    def _prove_the_best(self) -> None:
        """With an eps, nothing that is worse gets a proof."""
        for candidate in self._waiting:
            if 2 * candidate.residual < self._epsilon and (
                self._goal.eps is None or candidate.residual < self._eps
            ):
                self._prove(candidate)

    def _prove(self, candidate: Candidate) -> None:
        _LOG.info("proving a slope of %.1e", candidate.residual)
        terrain = self.settling.terrain
        terrain.deadline, self._proofs = self._clock.end, self._proofs + 1
        eps = max(self._eps, 2 * candidate.residual)
        try:
            proof = Prover(terrain, self.settling.x, eps, self._goal.radius).near(candidate)
        except (Invalid, np.linalg.LinAlgError) as error:
            self.remarks.append(
                f"a candidate with epsilon {candidate.residual:.1e} failed its proof: {error}"
            )
            return
        if proof.witness.epsilon < self._epsilon:
            self.best, self.proof = candidate, proof
