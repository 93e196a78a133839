"""Look for a point of small slope near x, or else for a much better point far from it.

Several searches are tried in turn, the cheap and local ones first. A better point is kept back
until all have failed, since a stationary point may be near as well.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.runtime.watchdog import enforce
from stationarity.exact.check import Invalid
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
_ON_THE_KINKS = 1e-3  # a candidate with a wider gap is not worth a proof
_ORDINARY_EPS = 1e-6  # of the steepness; a smaller eps needs a gap that is smaller in proportion

_WIDEST = 30  # times the first reach
_CLOSE_STEPS, _WIDE_STEPS, _SADDLE_STEPS = 80, 400, 12
_MOST_FAILURES = 3  # of proofs on one path that gain nothing
_MOST_BARRIERS = 50  # that one direction is turned away from


@dataclass(frozen=True)
class Proposal:
    """What a search offers to the checker, for the tolerances `eps` and `delta`."""

    function: Function
    eps: float
    delta: float
    witness: NearWitness | None = None
    shortfall: str = ""
    """Why there is no verdict. The witness then has the least epsilon found within delta."""
    active: dict[int, Mask] = field(default_factory=dict)
    """For each kink's position, the entries of its argument that lie on it."""


class _Near(Exception):
    """It ends the search."""


@dataclass(eq=False)
class Search:
    function: Function
    x: Exact
    constraints: Constraints
    eps: float
    delta: float
    deadline: Deadline

    def __post_init__(self) -> None:
        self.start: Floats = self.x.astype(float)
        self.best: NearProof | None = None
        self.better: NearWitness | None = None
        self.obstacle = ""

    def run(self, lenient: float = 0.0) -> Proposal:
        """`lenient` serves as eps where the slopes cancel, and only rounding keeps kinks apart."""
        try:
            with suppress(_Near), np.errstate(all="ignore"):
                enforce(self._try_all, self.deadline)
        except OutOfTime:
            self.obstacle = "the time limit was reached"
        eps, shortfall = self.eps, ""
        if self.best is None or self._epsilon > eps:
            if self.better is not None:
                return Proposal(self.function, eps, self.delta, self.better)
            shortfall = self.obstacle or _shortfall(self.best)
        if self.best is None:
            return Proposal(self.function, eps, self.delta, None, shortfall)
        witness, bound = self.best.witness, self.best.bound
        if not bound.concave and np.linalg.norm(bound.residual) <= eps < witness.epsilon <= lenient:
            eps, shortfall = lenient, ""
        return Proposal(self.function, eps, self.delta, witness, shortfall, bound.undecided)

    @cached_property
    def problem(self) -> LocalProblem:
        probe = max(_PROBE * self.delta, finest_reach(self.start, self.delta))
        return LocalProblem(self.function, self.constraints, self.start, probe, self.deadline)

    @cached_property
    def prover(self) -> Prover:
        return Prover(self.problem, self.x, self.eps, self.delta)

    @property
    def _epsilon(self) -> float:
        return np.inf if self.best is None else self.best.witness.epsilon

    def _try_all(self) -> None:
        if (unmoved := candidate_of(self.problem.unsmoothed())).residual <= self.eps:
            with self._trying("x itself"):
                self._add(self.prover.near(unmoved))
        for share, steps in (_CLOSE, _CLOSE_STEPS), (_WIDE, _WIDE_STEPS):
            _LOG.info("trying descent, smoothed over %g delta", share)
            if (rest := self._follow(descent_path, share, steps)) is not None:
                self._snap(rest, _SNAPS_AT_REST)
        for share in _CLOSE, 3 * _WIDE:
            _LOG.info("trying Newton steps towards a saddle")
            self._follow(saddle_path, share, _SADDLE_STEPS)
        self._snap(self.start, _SNAPS)
        if self.better is None and switches(self.function):
            with self._trying("descent along the jumps of f"):
                self._along_jumps()

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        _LOG.info("trying %s", what)
        try:
            with suppress(np.linalg.LinAlgError):
                yield
        except Invalid as error:
            _LOG.debug("no proof: %s", error)
            self.obstacle = f"a point was found, but not proved: {error}"

    def _add(self, proof: NearProof) -> None:
        _LOG.debug("proved epsilon %.1e (gamma %.1e)", proof.witness.epsilon, proof.bound.gamma)
        if proof.witness.epsilon < self._epsilon:
            self.best = proof
        if self._epsilon <= self.eps:
            raise _Near

    def _follow(
        self,
        path: Callable[..., Iterator[Candidate]],
        share: float,
        steps: int,
        side: Floats | None = None,
    ) -> Floats | None:
        """Where it comes to rest. It starts at x, or at a point on a chosen side of the kinks."""
        reach = max(share * self.delta, finest_reach(self.start, self.delta))
        force = self.problem.steepness * np.sqrt(len(self.start))
        widest = min(_WIDEST * reach, _WIDE * self.delta)
        schedule = Schedule(widest, steps, force / self.delta / self.delta)
        widest_gap = _ON_THE_KINKS * self.delta * min(1, self.eps / (_ORDINARY_EPS * force))
        smoothing, start = self.problem.smoothing(reach, side), self.start if side is None else side
        rest, failures = None, 0
        with suppress(np.linalg.LinAlgError):
            for candidate in path(smoothing, start, self.delta, schedule):
                if not np.linalg.norm(candidate.point - self.start) < self.delta:
                    self.better = self.better or self.prover.far(candidate.point)
                    continue
                rest = min(rest or candidate, candidate, key=lambda c: c.residual + c.gap)
                if candidate.residual <= self.eps and candidate.gap <= widest_gap:
                    before = self._epsilon
                    with self._trying("a proof"):
                        self._add(self.prover.near(candidate))
                    failures += not self._epsilon < before / 2
                    if failures == _MOST_FAILURES:
                        break
        if rest is not None and not failures and rest.residual < self._epsilon:
            with self._trying("a proof where the path ended"):
                self._add(self.prover.near(rest))
        return None if rest is None else rest.point

    def _snap(self, near: Floats, shares: Sequence[float]) -> None:
        """Ask the exact engine, wherever a concave kink is among the nearest."""
        last = None
        for share in shares:
            smoothing = self.problem.smoothing(share * self.delta)
            state = smoothing.at(near)
            weights = (state.weight(k).flat[own.entries] for k, own in state.hessians.items())
            if smoothing.weights or any((weight <= 0).any() for weight in weights):
                point = centred(smoothing, Balls.of(near))
                if last is None or not np.allclose(point.high, last, 0, _SHARP * self.delta):
                    last = point.high
                    with self._trying("the exact engine on the nearest kinks"):
                        self._ask_engine(point)

    def _ask_engine(self, point: Balls) -> None:
        centre = self.prover.centre(point)
        outcome = self.prover.by_engine(centre)
        if isinstance(outcome, NearProof):
            self._add(outcome)
        elif outcome is not None and self.better is None:
            here, way = centre.balls.high, self.delta * outcome
            self.better = self.prover.far(here + 2 * way)
            self._follow(descent_path, _CLOSE**2, _CLOSE_STEPS, here + _CLOSE * way)

    def _along_jumps(self) -> None:
        """Steepest descent, projected so that it keeps to x's side of each `where` in its way."""
        function, normals = self.function, list[Floats]()
        here = function.values(self.start)
        direction = downhill = -gradient(function, here)
        while len(normals) < _MOST_BARRIERS and 0 < np.linalg.norm(direction) < np.inf:
            point = self.start + 1.1 * self.delta * direction / np.linalg.norm(direction)
            self.better = self.prover.far(point)
            there, known = function.values(point, self.deadline), len(normals)
            for test in (node.arguments[0] for node in switches(function)):
                crossings = np.asarray(1.0 * (there[test] > 0) - (here[test] > 0))
                if crossings.any():
                    normals.append(gradient(function, there, {test: crossings}))
            outward = np.array(normals).T
            if self.better or len(normals) == known or not np.isfinite(outward).all():
                return
            # A little more than the projection, so that rounding does not carry it across.
            direction = downhill - (1 + _PROBE) * outward @ nnls(outward, downhill)[0]


def _shortfall(best: NearProof | None) -> str:
    if best is None:
        return "the search came to rest nowhere within delta, and found no way down that leaves it"
    if best.bound.concave:
        return "the best point lies on a concave kink that the others were not shown to outweigh"
    if np.linalg.norm(best.bound.residual) < best.bound.epsilon / 4:
        return (
            "the best point is not exactly on all its kinks, as happens when they outnumber "
            "the variables and the data are rounded; try a larger eps"
        )
    return "the search could not bring the slope lower; try a larger eps"
