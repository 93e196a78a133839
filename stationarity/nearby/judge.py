"""Look for a point of small slope near x, or else for a much better point far from it.

Several searches are tried in turn, the cheap and local ones first. A better point is kept back
until all have failed, since a stationary point may be near as well. Only what the checker has
measured is returned.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.watchdog import enforce
from stationarity.checker.near.evidence import Exact, NearWitness
from stationarity.checker.outcome import Invalid
from stationarity.expressions.constraints import Constraints
from stationarity.expressions.function import Function
from stationarity.nearby.paths import Candidate, Plan, descending, finest_reach, levelling, standing
from stationarity.nearby.proving import Proof, Prover
from stationarity.nearby.surface import Terrain
from stationarity.objectives.network import Floats

_LOG = logging.getLogger(__name__)
_PROBE = 1e-3  # of delta: the moves that measure the kinks' scales


@dataclass(frozen=True)
class Judgement:
    witness: NearWitness | None
    """Of the verdict; None for "unknown"."""
    best: NearWitness | None
    """For "unknown": the least epsilon that was proved within delta."""
    point: Floats
    active: dict[int, NDArray[np.bool_]]
    """For each kink's position, the entries of its argument that lie on it."""
    reason: str


def judge(
    function: Function,
    x: Exact,
    constraints: Constraints,
    eps: float,
    delta: float,
    deadline: Deadline,
) -> Judgement:
    trial, reason = _Trial(function, x, constraints, eps, delta, deadline), ""
    try:
        with np.errstate(all="ignore"):
            enforce(trial.run, deadline)
    except OutOfTime:
        reason = "the time limit was reached"
    return trial.judgement(reason)


class _Trial:
    def __init__(
        self,
        function: Function,
        x: Exact,
        constraints: Constraints,
        eps: float,
        delta: float,
        deadline: Deadline,
    ) -> None:
        self.eps, self.delta, self.start = eps, delta, x.astype(float)
        self._arguments = function, x, constraints, deadline
        self.best: Proof | None = None
        self.better: NearWitness | None = None
        self.failure = ""

    def run(self) -> None:
        function, x, constraints, deadline = self._arguments
        probe = max(_PROBE * self.delta, finest_reach(self.start, self.delta))
        self.terrain = Terrain(function, constraints, self.start, probe, deadline)
        self.prover = Prover(self.terrain, x, self.eps, self.delta)
        for name, path in self._paths():
            _LOG.info("searching: %s", name)
            with suppress(np.linalg.LinAlgError):
                self._follow(path)
            if self._is_near():
                return

    def _paths(self) -> Iterator[tuple[str, Iterator[Candidate]]]:
        terrain, start = self.terrain, self.start
        unmoved = standing(terrain.surface(1e-20 * self.delta, takes_sides=True).at(start))
        if unmoved.residual <= self.eps:
            yield "at x itself", iter([unmoved])
        yield "descent along the nearest kinks", self._path(descending, 1e-4, 80)
        yield "descent with all kinks within delta smoothed", self._path(descending, 3e-2, 400)
        for share in (1e-4, 1e-1):
            yield "Newton steps towards a saddle", self._path(levelling, share, 12)

    def _path(
        self, kind: Callable[..., Iterator[Candidate]], share: float, steps: int
    ) -> Iterator[Candidate]:
        """`share` of delta is the first reach."""
        reach = max(share * self.delta, finest_reach(self.start, self.delta))
        force = self.terrain.steepness * np.sqrt(len(self.start))
        plan = Plan(min(30 * reach, self.delta / 30), steps, force / self.delta**2)
        return kind(self.terrain.surface(reach), self.start, self.delta, plan)

    def _follow(self, path: Iterator[Candidate]) -> None:
        untried: Candidate | None = None
        for candidate in path:
            distance = np.linalg.norm(candidate.point - self.start)
            if distance >= self.delta:
                self.better = self.better or self.prover.far(candidate.point)
            elif candidate.residual <= self.eps and candidate.gap <= min(
                self.eps, 1e-3 * self.delta
            ):
                self._try(candidate)
                if self._is_near():
                    return
            elif untried is None or _promise(candidate) < _promise(untried):
                untried = candidate
        if untried is not None and (
            self.best is None or untried.residual < self.best.witness.epsilon
        ):
            self._try(untried)

    def _try(self, candidate: Candidate) -> None:
        try:
            proof = self.prover.near(candidate)
        except Invalid as error:
            self.failure = str(error)
            _LOG.debug("no proof: %s", error)
            return
        _LOG.debug("proved epsilon %.1e: %s", proof.witness.epsilon, proof.bound[:2])
        if self.best is None or proof.witness.epsilon < self.best.witness.epsilon:
            self.best = proof

    def _is_near(self) -> bool:
        return self.best is not None and self.best.witness.epsilon <= self.eps

    def judgement(self, reason: str) -> Judgement:
        if self.best is not None and self._is_near():
            return Judgement(
                self.best.witness, None, self.best.centre.balls.high, self.best.bound.undecided, ""
            )
        if self.better is not None:
            return Judgement(self.better, None, self.better.point.astype(float), {}, "")
        if self.best is None:
            return Judgement(None, None, self.start, {}, reason or self.failure)
        return Judgement(
            None,
            self.best.witness,
            self.best.centre.balls.high,
            self.best.bound.undecided,
            reason or self.failure,
        )


def _promise(candidate: Candidate) -> float:
    return candidate.residual + candidate.gap
