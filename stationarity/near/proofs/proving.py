"""Turn a candidate into a witness: choose its centre and radius, and let the checker measure it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from solvers.kernel.array_types import TINY, Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline, OutOfTime
from stationarity.exact.check.outcome import Invalid
from stationarity.functions.constraints import Constraints
from stationarity.functions.function import Function
from stationarity.near.algebra.systems import system_at
from stationarity.near.check.claims import improvement
from stationarity.near.check.evidence import Exact, Nearness, NearWitness
from stationarity.near.check.jumps import require_no_jump
from stationarity.near.check.slope import Centre, SlopeBound, distance_bound
from stationarity.near.newton import slope_changes
from stationarity.near.paths import Candidate
from stationarity.near.proofs.centring import centred
from stationarity.near.proofs.feasible_points import as_rationals, exactly_feasible
from stationarity.near.proofs.freezing import frozen_proof
from stationarity.near.surface import Terrain

PADDING = 1 + 1e-6  # another machine's balls may be a little wider
_RADII = 1e-14, 1e-11, 1e-8, 1e-5  # of the point; the first that holds the kinks is tuned
_TUNINGS = 3  # of one radius; each costs a pass in balls
_MOST_SHRINKING, _MOST_GROWTH = 1e-8, 1e4  # of the radius in one tuning
_NOISE = 1e-16  # of gamma: a smaller part of it is rounding
_AMPLE = 1e3  # an epsilon so many times below eps is not tuned
_SHARPENINGS = 2  # Newton steps beyond doubles
_DAMPING = 1e-3  # of a shift that would keep such a step short whatever the curvature
_ROUNDING = 1e-12  # of the point: a longer step is a matter for the search
_ENGINE_SECONDS = 20.0  # for one frozen model, as deciding it is NP-hard
_WORTH_TUNING = 3  # the factor by which epsilon must promise to fall


@dataclass(frozen=True, eq=False)
class Proof:
    """A near-stationary witness that the checker has measured, whatever its epsilon."""

    witness: NearWitness
    bound: SlopeBound
    centre: Centre


@dataclass(frozen=True, eq=False)
class Prover:
    terrain: Terrain
    x: Exact
    eps: float
    delta: float

    def centre(self, point: Balls) -> Centre:
        terrain = self.terrain
        exact: Exact = point.high
        if point.low.any():
            exact = np.asarray(as_rationals(point.high) + as_rationals(point.low))
        if len(terrain.constraints):
            if (feasible := exactly_feasible(terrain.constraints, exact, terrain.deadline)) is None:
                raise Invalid("no exactly feasible point was found beside it")
            exact = feasible
        return Centre(terrain.function, terrain.constraints, exact, terrain.deadline)

    def near(self, candidate: Candidate) -> Proof:
        proof = self._measured(candidate, Balls.of(candidate.point))
        for _ in range(_SHARPENINGS):
            if proof.witness.epsilon <= self.eps or proof.bound.concave:
                break
            if (sharper := self._sharpened(candidate, proof)) is None:
                break
            candidate, point = sharper
            proof = min(proof, self._measured(candidate, point), key=lambda p: p.witness.epsilon)
        return proof

    def _measured(self, candidate: Candidate, point: Balls) -> Proof:
        centre = self.centre(centred(candidate.surface(), point))
        return self.around(centre, self._slopes(candidate), candidate.multipliers)

    def _sharpened(self, candidate: Candidate, proof: Proof) -> tuple[Candidate, Balls] | None:
        """A Newton step on the checker's residual, for a function too steep for any double."""
        point, residual = proof.centre.balls, proof.bound.residual
        if np.linalg.norm(residual) < proof.bound.epsilon / _WORTH_TUNING:
            return None
        known = {node: value.high for node, value in proof.centre.values.items()}
        state = candidate.surface().at(point.high, known)
        longest = _ROUNDING * max(float(np.linalg.norm(point.high)), self.delta)
        shift = _DAMPING * float(np.linalg.norm(residual)) / longest
        step = system_at(state).descent(-residual, shift)
        if step is None or not np.linalg.norm(step) < longest:
            return None
        slopes, multipliers = slope_changes(state, step)
        slopes = {kink: candidate.slopes[kink] + change for kink, change in slopes.items()}
        moved = replace(candidate, slopes=slopes, multipliers=candidate.multipliers + multipliers)
        return moved, point + step

    def _slopes(self, candidate: Candidate) -> dict[int, Floats]:
        state, slopes = candidate.state, {}
        for kink, position in self.terrain.function.kinks.items():
            slopes[position] = np.array(candidate.slopes[kink], float)
            if kink.name == "sort":
                sharp = state.adjoint(kink) - state.surface.weights[kink]
                slopes[position] += state.pull(kink, sharp)
        return slopes

    def around(self, centre: Centre, slopes: dict[int, Floats], multipliers: Floats) -> Proof:
        """With the best radius that was tried."""
        constraints = self.terrain.constraints
        has_side = np.isfinite(np.where(multipliers > 0, constraints.upper, constraints.lower))
        multipliers = np.where(has_side, multipliers, 0.0)
        tried = dict(self._bounds(centre, slopes, multipliers, self._room(centre)))
        radius = min(tried, key=lambda r: tried[r].epsilon)
        return self._proof(centre, radius, tried[radius], slopes=slopes, multipliers=multipliers)

    def frozen(self, centre: Centre) -> Proof | Floats | None:
        """By the exact engine, where convex kinks outweigh concave ones; or a way down."""
        direction, deadline, proofs = None, self.terrain.deadline, list[Proof]()
        for radius in self._radii(centre, self._room(centre)):
            patience = Deadline(min(deadline.remaining(), _ENGINE_SECONDS) or 1e-9)
            try:
                found = frozen_proof(centre, radius, np.zeros(0), self.eps, patience)
            except OutOfTime:
                deadline.check()
                break
            if found.certificate is not None:
                bound = centre.bound(radius, {}, found.multipliers, found.certificate)
                evidence = {"multipliers": found.multipliers, "frozen": found.certificate}
                proofs.append(self._proof(centre, radius, bound, **evidence))
                if proofs[-1].witness.epsilon <= self.eps:
                    break
            elif (direction := found.direction) is None:
                break
        return min(proofs, key=lambda p: p.witness.epsilon) if proofs else direction

    def _room(self, centre: Centre) -> float:
        room = (self.delta / PADDING - distance_bound(self.x, centre.point, 0.0)) / 2
        if not room > 0:
            raise Invalid("it lies beyond delta")
        return room

    def _radii(self, centre: Centre, room: float) -> list[float]:
        scale = max(float(np.abs(centre.balls.high).max(initial=0)), self.delta)
        return sorted({min(share * scale, room) for share in _RADII})

    def _proof(self, centre: Centre, radius: float, bound: SlopeBound, **evidence: Any) -> Proof:
        require_no_jump(centre.function, Balls.of(self.x), centre.balls, centre.deadline)
        witness = NearWitness(
            Nearness.NEAR_STATIONARY,
            self.terrain.function.digest,
            self.x,
            centre.point,
            bound.epsilon * PADDING,
            min(self.delta, distance_bound(self.x, centre.point, radius) * PADDING),
            self.terrain.constraints,
            radius,
            **evidence,
        )
        return Proof(witness, bound, centre)

    def _bounds(
        self, centre: Centre, slopes: dict[int, Floats], multipliers: Floats, room: float
    ) -> Iterator[tuple[float, SlopeBound]]:
        """Epsilon is about residual + L r + eta / r, once the box holds all the kinks in use."""
        has_one = False
        for first in self._radii(centre, room):
            radius = first
            for _ in range(_TUNINGS):
                try:
                    bound = centre.bound(radius, slopes, multipliers)
                except Invalid:
                    if has_one:
                        return
                    raise
                has_one = True
                yield radius, bound
                residual = float(np.linalg.norm(bound.residual))
                if (better := self._tuned(radius, bound, room)) is None:
                    break
                radius = better
            if residual <= self.eps or bound.epsilon <= self.eps:
                return

    def _tuned(self, radius: float, bound: SlopeBound, room: float) -> float | None:
        """The radius that balances L r and eta / r, if it is worth another pass."""
        residual = float(np.linalg.norm(bound.residual))
        rate = max(bound.gamma - residual, _NOISE * bound.gamma, TINY) / radius
        balanced = math.sqrt(bound.eta / rate)
        better = min(max(balanced, _MOST_SHRINKING * radius), _MOST_GROWTH * radius, room)
        promise = residual + rate * better + bound.eta / better
        gains_little = promise * _WORTH_TUNING > bound.epsilon
        reaches_eps = bound.epsilon > self.eps >= promise
        if (gains_little and not reaches_eps) or bound.epsilon < self.eps / _AMPLE:
            return None
        return better

    def far(self, point: Floats) -> NearWitness | None:
        """The witness that the point improves on x, if it does."""
        terrain = self.terrain
        try:
            exact = self.centre(Balls.of(point)).point
        except Invalid:
            return None
        asked = self.eps, self.delta
        return improvement_witness(
            terrain.function, terrain.constraints, self.x, exact, asked, terrain.deadline
        )


def improvement_witness(
    function: Function,
    constraints: Constraints,
    x: Exact,
    point: Exact,
    asked: tuple[float, float],
    deadline: Deadline,
) -> NearWitness | None:
    """If the feasible point improves on x by the eps and delta that were asked."""
    eps, delta = asked
    try:
        rate, distance = improvement(function, constraints, x, point, deadline)
        if not (0 < rate < math.inf and rate >= eps and distance >= delta):
            return None
        require_no_jump(function, Balls.of(x), Balls.of(point), deadline)
    except Invalid:
        return None
    claim = max(eps, rate / PADDING), max(delta, distance / PADDING)
    return NearWitness(Nearness.IMPROVABLE, function.digest, x, point, *claim, constraints)
