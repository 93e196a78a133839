"""Look for a point of small slope near x, or else for a much better point far from it.

Several searches are tried in turn, the cheap and local ones first. A better point is kept back
until all have failed, since a stationary point may be near as well. Only what the checker has
measured is returned.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.runtime.watchdog import enforce
from stationarity.exact.check.outcome import Invalid
from stationarity.functions.function import Constraints, Function
from stationarity.near.check.claims import switches
from stationarity.near.check.witness import Exact, NearWitness
from stationarity.near.newton import (
    Candidate,
    Schedule,
    candidate_of,
    descent_path,
    finest_reach,
    saddle_path,
)
from stationarity.near.proving import NearProof, Prover, centred
from stationarity.near.smoothing import LocalProblem, gradient

_LOG = logging.getLogger(__name__)

# All in shares of delta.
_PROBE = 1e-3  # the moves that measure the kinks' scales
_SHARP = 1e-20  # a reach that smooths nothing
_CLOSE, _WIDE = 1e-4, 3e-2  # first reaches: for a good answer, and for one that is barely near
_SNAPS = (_SHARP, 1e-10, 1e-6, 1e-3, 0.5)  # kinks this near are tried all at once
_SNAPS_AT_REST = (1e-10, 1e-6)  # the same where a path has ended, which is on its kinks already
_SADDLE_REACHES = (_CLOSE, 3 * _WIDE)
_ON_THE_KINKS = 1e-3  # a candidate with a wider gap is not worth a proof
_ORDINARY_EPS = 1e-6  # of the steepness; a smaller eps needs a gap that is smaller in proportion

_WIDEST = 30  # times the first reach
_CLOSE_STEPS, _WIDE_STEPS, _LEVELLING_STEPS = 80, 400, 12
_MOST_FAILURES = 3  # of proofs on one path that gain nothing
_MOST_BARRIERS = 50  # that one direction is turned away from

Attempt = tuple[str, Callable[[], None]]


@dataclass(frozen=True)
class SearchOutcome:
    witness: NearWitness | None
    """Of the verdict; None for "unknown"."""
    best: NearWitness | None
    """For "unknown": the least epsilon that was proved within delta."""
    point: Floats
    active: dict[int, NDArray[np.bool_]]
    """For each kink's position, the entries of its argument that lie on it."""
    reason: str
    is_balanced: bool = False
    """Whether the slopes of `best` cancel to within eps, so that only rounding keeps it above."""


def search_near(
    function: Function,
    x: Exact,
    constraints: Constraints,
    eps: float,
    delta: float,
    deadline: Deadline,
) -> SearchOutcome:
    found, start = _Findings(eps), x.astype(float)

    def search() -> None:
        probe = max(_PROBE * delta, finest_reach(start, delta))
        problem = LocalProblem(function, constraints, start, probe, deadline)
        _Search(Prover(problem, x, eps, delta), found).run()

    try:
        with np.errstate(all="ignore"):
            enforce(search, deadline)
    except OutOfTime:
        found.obstacle = "the time limit was reached"
    return found.outcome(start)


@dataclass
class _Findings:
    eps: float
    best: NearProof | None = None
    better: NearWitness | None = None
    obstacle: str = ""

    @property
    def epsilon(self) -> float:
        return np.inf if self.best is None else self.best.witness.epsilon

    @property
    def is_near(self) -> bool:
        return self.best is not None and self.epsilon <= self.eps

    def add(self, proof: NearProof) -> None:
        _LOG.debug("proved epsilon %.1e (gamma %.1e)", proof.witness.epsilon, proof.bound.gamma)
        if self.best is None or proof.witness.epsilon < self.epsilon:
            self.best = proof

    def outcome(self, start: Floats) -> SearchOutcome:
        if self.better is not None and not self.is_near:
            return SearchOutcome(self.better, None, self.better.point.astype(float), {}, "")
        if self.best is None:
            return SearchOutcome(None, None, start, {}, self.obstacle or _NO_PROGRESS)
        there = self.best.centre.balls.high, self.best.bound.undecided
        if self.is_near:
            return SearchOutcome(self.best.witness, None, *there, "")
        reason, bound = self.obstacle or _shortfall(self.best), self.best.bound
        is_balanced = not bound.concave and bool(np.linalg.norm(bound.residual) <= self.eps)
        return SearchOutcome(None, self.best.witness, *there, reason, is_balanced)


_NO_PROGRESS = "the search came to rest nowhere within delta, and found no way down that leaves it"


def _shortfall(proof: NearProof) -> str:
    bound = proof.bound
    if bound.concave:
        return "the best point lies on a concave kink that the others were not shown to outweigh"
    if np.linalg.norm(bound.residual) < bound.epsilon / 4:
        return (
            "the best point is not exactly on all its kinks, as happens when they outnumber "
            "the variables and the data are rounded; try a larger eps"
        )
    return "the search could not bring the slope lower; try a larger eps"


class _Search:
    def __init__(self, prover: Prover, found: _Findings) -> None:
        self.prover, self.found, self.problem = prover, found, prover.problem
        self.eps, self.delta, self.start = prover.eps, prover.delta, prover.problem.x
        self.rest: Floats | None = None
        """Where the latest path came to rest."""

    def run(self) -> None:
        for name, attempt in self._attempts():
            _LOG.info("trying %s", name)
            self._guarded(attempt)
            if self.found.is_near:
                return

    def _attempts(self) -> Iterator[Attempt]:
        unmoved = candidate_of(
            self.problem.smoothing(_SHARP * self.delta, self.start).at(self.start)
        )
        if unmoved.residual <= self.eps:
            yield "x itself", partial(self._prove, unmoved)
        for share, steps in (_CLOSE, _CLOSE_STEPS), (_WIDE, _WIDE_STEPS):
            yield (
                f"descent, smoothed over {share:g} delta",
                partial(self._go, descent_path, share, steps),
            )
            if self.rest is not None:
                yield from self._exact_attempts(self.rest, _SNAPS_AT_REST)
        for share in _SADDLE_REACHES:
            yield (
                "Newton steps towards a saddle",
                partial(self._go, saddle_path, share, _LEVELLING_STEPS),
            )
        yield from self._exact_attempts(self.start, _SNAPS)
        if self.found.better is None and switches(self.problem.function):
            yield "descent along the jumps of f", self._along_jumps

    def _exact_attempts(self, near: Floats, shares: Sequence[float]) -> Iterator[Attempt]:
        """The exact engine, wherever a concave kink is among the nearest."""
        last = None
        for share in shares:
            smoothing = self.problem.smoothing(share * self.delta)
            state = smoothing.at(near)
            sizes = [
                state.weight(kink).flat[curvature.entries]
                for kink, curvature in state.hessians.items()
            ]
            if smoothing.weights or any((size <= 0).any() for size in sizes):
                point = centred(smoothing, Balls.of(near))
                if last is None or not np.allclose(point.high, last, 0, _SHARP * self.delta):
                    last = point.high
                    yield "the exact engine on the nearest kinks", partial(self._ask_engine, point)

    def _guarded(self, attempt: Callable[[], None]) -> None:
        try:
            with suppress(np.linalg.LinAlgError):
                attempt()
        except Invalid as error:
            _LOG.debug("no proof: %s", error)
            self.found.obstacle = f"a point was found, but not proved: {error}"

    def _go(
        self,
        path: Callable[..., Iterator[Candidate]],
        share: float,
        steps: int,
        start: Floats | None = None,
    ) -> None:
        """From x, or from a start whose sides of the kinks are taken as the first guess."""
        reach = max(share * self.delta, finest_reach(self.start, self.delta))
        force = self.problem.steepness * np.sqrt(len(self.start))
        schedule = Schedule(min(_WIDEST * reach, _WIDE * self.delta), steps, force / self.delta**2)
        widest_gap = _ON_THE_KINKS * self.delta * min(1, self.eps / (_ORDINARY_EPS * force))
        untried, failures = list[Candidate](), 0
        smoothing = self.problem.smoothing(reach, start)
        for candidate in path(
            smoothing, self.start if start is None else start, self.delta, schedule
        ):
            if not np.linalg.norm(candidate.point - self.start) < self.delta:
                self.found.better = self.found.better or self.prover.far(candidate.point)
                continue
            untried = [min([*untried, candidate], key=lambda c: c.residual + c.gap)]
            self.rest = untried[0].point
            if candidate.residual <= self.eps and candidate.gap <= widest_gap:
                before = self.found.epsilon
                self._guarded(partial(self._prove, candidate))
                failures += not self.found.epsilon < before / 2
                if self.found.is_near or failures == _MOST_FAILURES:
                    return
        if untried and not failures and untried[0].residual < self.found.epsilon:
            self._prove(untried[0])

    def _along_jumps(self) -> None:
        """Steepest descent, projected so that it keeps to x's side of each `where` in its way."""
        function, normals = self.problem.function, list[Floats]()
        here = function.values(self.start)
        direction = downhill = -gradient(function, here)
        while len(normals) < _MOST_BARRIERS and 0 < np.linalg.norm(direction) < np.inf:
            point = self.start + 1.1 * self.delta * direction / np.linalg.norm(direction)
            if (better := self.prover.far(point)) is not None:
                self.found.better = better
                return
            there, known = function.values(point, self.problem.deadline), len(normals)
            for test in (node.arguments[0] for node in switches(function)):
                crossings = np.asarray(1.0 * (there[test] > 0) - (here[test] > 0))
                if crossings.any():
                    normals.append(gradient(function, there, {test: crossings}))
            if len(normals) == known or not np.isfinite(outward := np.array(normals).T).all():
                return
            # A little more than the projection, so that rounding does not carry it across.
            direction = downhill - (1 + _PROBE) * outward @ nnls(outward, downhill)[0]

    def _prove(self, candidate: Candidate) -> None:
        self.found.add(self.prover.near(candidate))

    def _ask_engine(self, point: Balls) -> None:
        centre = self.prover.centre(point)
        outcome = self.prover.by_engine(centre)
        if isinstance(outcome, NearProof):
            self.found.add(outcome)
        elif outcome is not None and self.found.better is None:
            here = centre.balls.high
            self.found.better = self.prover.far(here + 2 * self.delta * outcome)
            self._go(descent_path, _CLOSE**2, _CLOSE_STEPS, here + _CLOSE * self.delta * outcome)
