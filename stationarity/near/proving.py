"""Turn a candidate into a witness: choose its centre and radius, by the checker's own measure.

A witness pays for the distance from its centre to the kinks with that distance's square root. In
doubles this would end near 1e-8. So the centre is put onto its kinks to some 30 digits, with
residuals in balls and corrections in doubles.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from solvers.engines import Descent, load_engine
from solvers.kernel.array_types import TINY, Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import LimitError, Undecided
from solvers.kernel.forms import Form, dot
from solvers.kernel.model import Model
from solvers.kernel.rational import ZERO, Q, rational
from stationarity.exact.check import Invalid, require
from stationarity.exact.check.certificate import Certificate, Claim, Subgradient
from stationarity.functions.function import Constraints, Function, Values
from stationarity.functions.node import Node, ancestry
from stationarity.near.check.claims import (
    Centre,
    SlopeBound,
    distance_bound,
    improvement,
    levels_at,
    require_no_jump,
    switches,
)
from stationarity.near.check.kinks import rationals
from stationarity.near.check.linearisation import Linearisation
from stationarity.near.check.witness import Exact, Nearness, NearWitness
from stationarity.near.feasible_points import exactly_feasible
from stationarity.near.jacobians import TooLarge
from stationarity.near.newton import Candidate, slope_changes
from stationarity.near.smoothing import LocalProblem, Smoothing, State, order, row_norms, touching
from stationarity.near.systems import Ridge, active_set, system_at
from stationarity.problems.notions import Notion, Verdict

PADDING = 1 + 1e-6  # another machine's balls may be a little wider
_RADII = 1e-14, 1e-11, 1e-8, 1e-5  # of the point; the first that holds the kinks is tuned
_TUNINGS = 3  # of one radius; each costs a pass in balls
_MOST_SHRINKING, _MOST_GROWTH = 1e-8, 1e4  # of the radius in one tuning
_NOISE = 1e-16  # of gamma: a smaller part of it is rounding
_AMPLE = 1e3  # an epsilon so many times below eps is not tuned
_SHARPENINGS = 2  # Newton steps beyond doubles
_DAMPING = 1e-3  # of a shift that would keep such a step short whatever the curvature
_ROUNDING = 1e-12  # of the point: a longer step is a matter for the search
_ENGINE_SECONDS = 20.0  # for one piecewise linearisation, as deciding it is NP-hard
_BESIDE, _CLEAR = 1e-16, 1e-3  # of the point: a step off a seam; and of that step: the radius
_WORTH_TUNING = 3  # the factor by which epsilon must promise to fall

_ROUNDS = 6  # of corrections, each of which gains some ten digits
_LAST = 1e-16  # of the point's size: after such a correction, only the balls' own rounding is left
_TIP = 1 - 1e-12  # a norm whose slopes have a smaller squared length is held at its tip
_STALLED = 0.2  # corrections that shrink less than this meet kinks that cannot all be reached


_PENALTIES = 2.0**6, 2.0**16, 2.0**30  # times f's steepness; a sharp corner needs more
_SHARE = 0.25  # of eps for each of the cushion, the free gradient and the slack; the rest is error
_OUTWARD = 1e-12  # a unit direction that leaves a unit row by less is feasible but for rounding


@dataclass(frozen=True, eq=False)
class NearProof:
    """A near-stationary witness that the checker has measured, whatever its epsilon."""

    witness: NearWitness
    bound: SlopeBound
    centre: Centre


@dataclass(frozen=True, eq=False)
class Prover:
    problem: LocalProblem
    x: Exact
    eps: float
    delta: float

    def centre(self, point: Balls) -> Centre:
        problem = self.problem
        exact: Exact = point.high
        if point.low.any():
            exact = np.asarray(rationals(point.high) + rationals(point.low))
        if len(problem.constraints):
            if (feasible := exactly_feasible(problem.constraints, exact, problem.deadline)) is None:
                raise Invalid("no exactly feasible point was found beside it")
            exact = feasible
        return Centre(problem.function, problem.constraints, exact, problem.deadline)

    def near(self, candidate: Candidate) -> NearProof:
        proof = self._measured(candidate, Balls.of(candidate.point))
        for _ in range(_SHARPENINGS):
            if proof.witness.epsilon <= self.eps or proof.bound.concave:
                break
            if (sharper := self._sharpened(candidate, proof)) is None:
                break
            candidate, point = sharper
            proof = min(proof, self._measured(candidate, point), key=lambda p: p.witness.epsilon)
        return proof

    def _measured(self, candidate: Candidate, point: Balls) -> NearProof:
        smoothing = candidate.smoothing()
        centre = self.centre(centred(smoothing, point))
        try:
            return self._around(centre, candidate, self._room(centre))
        except Invalid:
            if not switches(self.problem.function):
                raise
        # Where the branches of a `where` meet smoothly, a point just beside the seam is as good.
        step = _BESIDE * max(float(np.abs(point.high).max(initial=0)), self.delta)
        way = np.random.default_rng(0).normal(size=len(point))
        centre = self.centre(centred(smoothing, centre.balls + step * way, idle=False))
        return self._around(centre, candidate, min(self._room(centre), _CLEAR * step / len(way)))

    def _sharpened(self, candidate: Candidate, proof: NearProof) -> tuple[Candidate, Balls] | None:
        """A Newton step on the checker's residual, for a function too steep for any double."""
        point, residual = proof.centre.balls, proof.bound.residual
        if np.linalg.norm(residual) < proof.bound.epsilon / _WORTH_TUNING:
            return None
        known = {node: value.high for node, value in proof.centre.values.items()}
        state = candidate.smoothing().at(point.high, known)
        longest = _ROUNDING * max(float(np.linalg.norm(point.high)), self.delta)
        shift = _DAMPING * float(np.linalg.norm(residual)) / longest
        step = system_at(state).descent(-residual, shift)
        if step is None or not np.linalg.norm(step) < longest:
            return None
        slopes, multipliers = slope_changes(state, step)
        slopes = {kink: candidate.slopes[kink] + change for kink, change in slopes.items()}
        moved = replace(candidate, slopes=slopes, multipliers=candidate.multipliers + multipliers)
        return moved, point + step

    def _around(self, centre: Centre, candidate: Candidate, room: float) -> NearProof:
        """With the best radius that was tried."""
        state, constraints, slopes = candidate.state, self.problem.constraints, {}
        for kink, position in self.problem.function.kinks.items():
            slopes[position] = np.array(candidate.slopes[kink], float)
            if kink.name == "sort":
                sharp = state.adjoint(kink) - state.smoothing.weights[kink]
                slopes[position] += state.pull(kink, sharp)
        sides = np.where(candidate.multipliers > 0, constraints.upper, constraints.lower)
        multipliers = np.where(np.isfinite(sides), candidate.multipliers, 0.0)
        tried = self._bounds(centre, slopes, multipliers, room)
        radius, bound = min(tried, key=lambda pair: pair[1].epsilon)
        return self._proof(centre, radius, bound, slopes=slopes, multipliers=multipliers)

    def by_engine(self, centre: Centre) -> NearProof | Floats | None:
        """By the exact engine, where convex kinks outweigh concave ones; or a way down."""
        direction, deadline, proofs = None, self.problem.deadline, list[NearProof]()
        for radius in self._radii(centre, self._room(centre)):
            patience = Deadline(min(deadline.remaining(), _ENGINE_SECONDS) or 1e-9)
            try:
                found = linearised_proof(centre, radius, self.eps, patience)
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
        require(room > 0, "it lies beyond delta")
        return room

    def _radii(self, centre: Centre, room: float) -> list[float]:
        scale = max(float(np.abs(centre.balls.high).max(initial=0)), self.delta)
        return sorted({min(share * scale, room) for share in _RADII})

    def _proof(
        self, centre: Centre, radius: float, bound: SlopeBound, **evidence: Any
    ) -> NearProof:
        require_no_jump(centre.function, Balls.of(self.x), centre.balls, centre.deadline)
        distance = distance_bound(self.x, centre.point, radius)
        require(distance <= self.delta, "it lies beyond delta")
        witness = NearWitness(
            Nearness.NEAR_STATIONARY,
            self.problem.function.digest,
            self.x,
            centre.point,
            bound.epsilon * PADDING,
            min(self.delta, distance * PADDING),
            self.problem.constraints,
            radius,
            **evidence,
        )
        return NearProof(witness, bound, centre)

    def _bounds(
        self, centre: Centre, slopes: dict[int, Floats], multipliers: Floats, room: float
    ) -> list[tuple[float, SlopeBound]]:
        """Epsilon is about residual + L r + eta / r, once the box holds all the kinks in use."""
        tried = list[tuple[float, SlopeBound]]()
        try:
            for radius in self._radii(centre, room):
                for _ in range(_TUNINGS):
                    tried.append((radius, bound := centre.bound(radius, slopes, multipliers)))
                    if not (radius := self._tuned(radius, bound, room)):
                        break
                if min(float(np.linalg.norm(bound.residual)), bound.epsilon) <= self.eps:
                    break
        except Invalid:
            if not tried:
                raise
        return tried

    def _tuned(self, radius: float, bound: SlopeBound, room: float) -> float:
        """The radius that balances L r and eta / r; 0 if it is not worth another pass."""
        residual = float(np.linalg.norm(bound.residual))
        rate = max(bound.gamma - residual, _NOISE * bound.gamma) / radius + TINY
        balanced = math.sqrt(bound.eta / rate)
        better = min(max(balanced, _MOST_SHRINKING * radius), _MOST_GROWTH * radius, room)
        promise = residual + rate * better + bound.eta / better
        gains_little = promise * _WORTH_TUNING > bound.epsilon
        reaches_eps = bound.epsilon > self.eps >= promise
        is_ample = bound.epsilon < self.eps / _AMPLE
        return 0.0 if is_ample or (gains_little and not reaches_eps) else better

    def far(self, point: Floats) -> NearWitness | None:
        """The witness that the point improves on x, if it does."""
        problem = self.problem
        try:
            exact = self.centre(Balls.of(point)).point
        except Invalid:
            return None
        asked = self.eps, self.delta
        return improvement_witness(
            problem.function, problem.constraints, self.x, exact, asked, problem.deadline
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
        if not (rate > 0 and eps <= rate < math.inf and delta <= distance):
            return None
        require_no_jump(function, Balls.of(x), Balls.of(point), deadline)
    except Invalid:
        return None
    claim = max(eps, rate / PADDING), max(delta, distance / PADDING)
    return NearWitness(Nearness.IMPROVABLE, function.digest, x, point, *claim, constraints)


# Onto the kinks


def centred(smoothing: Smoothing, point: Balls, *, idle: bool = True) -> Balls:
    """The nearest point on the kinks and constraints that the smoothing holds it to.

    `idle` says whether kinks count on which f does not depend there.
    """
    previous, scale = np.inf, np.abs(point.high).max(initial=0)
    for _ in range(_ROUNDS):
        try:
            step = _correction(smoothing, point, idle)
        except TooLarge:
            break
        if not (size := np.abs(step).max(initial=0)) < _STALLED * previous:
            break
        moved = point + step
        point, previous = Balls(moved.high, moved.low, np.zeros(len(step))), size
        if size < _LAST * scale:
            break
    return point


def _linearised(smoothing: Smoothing, point: Balls) -> tuple[State, Values]:
    """All nodes in balls. A kink that holds the point has the value of its linear minorant."""
    function = smoothing.problem.function
    values = {**function.balls, function.variables: point.reshape(function.variables.shape)}
    wanted = ancestry(kink.arguments[0] for kink in function.kinks)
    for node in (node for node in wanted if node not in values):
        smoothing.problem.deadline.check()
        values[node] = node.operation.value(node, *map(values.get, node.arguments))
        if node in function.kinks and node.name not in ("sort", "sharp_power"):
            values[node] -= _excess(smoothing, node, values[node.arguments[0]], values[node])
    return smoothing.at(point.high, {node: value.high for node, value in values.items()}), values


def _excess(smoothing: Smoothing, kink: Node, z: Balls, value: Balls) -> Floats:
    slopes = smoothing.smoothed(kink, z.high).slopes
    if kink.name == "max":
        return np.asarray((slopes * (value[..., None] - z).high).sum(axis=-1))
    if kink.name in ("norm", "p_norm"):
        p = order(kink)
        is_tip = (np.abs(slopes) ** (p / (p - 1))).sum(axis=-1) < _TIP
        return np.asarray(is_tip * (value.high - (slopes * z.high).sum(axis=-1)))
    return np.asarray(value.high - slopes * z.high)


def _correction(smoothing: Smoothing, point: Balls, idle: bool) -> Floats:
    constraints = smoothing.problem.constraints
    state, values = _linearised(smoothing, point)
    held = active_set(state, lean=True)
    offsets = []
    for kink, selector in held.selectors.items():
        z = values[kink.arguments[0]]
        if kink.name == "sharp_power":
            z = z - touching(smoothing.guesses[kink], order(kink))
        offsets.append(selector @ z.high.ravel() + selector @ z.low.ravel())
    if len(active := np.flatnonzero(state.duals)):
        levels = levels_at(constraints, point)
        sides = np.where(state.duals > 0, constraints.upper, constraints.lower)
        offsets.append((levels[active] - sides[active]).high)
    if held.rows.is_zero:
        return np.zeros(len(point))
    factors = held.rows.unit_factors() * (idle or held.stiffness > 0)
    return -Ridge(held.rows.scaled(factors)).least_squares()(factors * np.concatenate(offsets))


# Where single kinks prove nothing, the exact engine is asked about the piecewise linearisation


class EngineOutcome(NamedTuple):
    certificate: Certificate | None
    """Give it to `Centre.bound`, with the same radius and these multipliers."""
    multipliers: Floats
    direction: Floats | None = None
    """A unit vector along which the model descends."""


@np.errstate(all="ignore")
def linearised_proof(
    centre: Centre, radius: float, eps: float, deadline: Deadline
) -> EngineOutcome:
    """A proof that the model hardly descends, or a direction in which it does."""
    try:
        linearisation = Linearisation(centre.box(radius), centre.values)
        for penalty in _PENALTIES:
            weight = penalty * (linearisation.change.steepness or 1.0)
            penalties = _penalties(centre, weight, _SHARE * eps * radius)
            outcome = _decide(linearisation, centre, penalties, _SHARE * eps, deadline)
            if outcome.direction is None or not _leaves(centre, penalties, outcome.direction):
                break
    except (Invalid, Undecided, LimitError):
        return EngineOutcome(None, np.zeros(0))
    return outcome


def _decide(
    linearisation: Linearisation,
    centre: Centre,
    penalties: Floats,
    allowed: float,
    deadline: Deadline,
) -> EngineOutcome:
    """The cushion ties all blocks of the model together, so the first try goes without it."""
    for cushion in ZERO, rational(allowed):
        model = linearisation.model(centre.constraints, penalties, cushion)
        kinked = set(Model(model.dimension, model.nodes, {}).variables())
        free = {s: v for s, v in model.linear_part(model.output).items() if s not in kinked}
        if (size := dot(free, free)) > rational(allowed) ** 2:
            return EngineOutcome(None, penalties, -_unit(free, model.dimension))
        answer = load_engine("search")(model.tilted(free), deadline, prove=True)
        if not isinstance(answer, Descent):
            assert answer.proof is not None
            verdict = Verdict.from_bounds(ZERO, size, cushion)
            claim = Claim(Notion.FRECHET, cushion, verdict, ZERO, size)
            proof = Certificate(claim, model.dimension, upper=Subgradient(free, answer.proof))
            return EngineOutcome(proof, penalties)
        direction = {s: v for s, v in answer.direction.items() if s in kinked}
        if model(direction) < -rational(allowed) * _largest(direction):
            break
    return EngineOutcome(None, penalties, _unit(direction, model.dimension))


def _penalties(centre: Centre, weight: float, allowed: float) -> Floats:
    """Signed weights on the rows with the least slack, as many as add at most `allowed` to eta."""
    constraints = centre.constraints
    levels = levels_at(constraints, centre.balls)
    to_lower, to_upper = (
        np.where(np.isfinite(side), np.abs((levels - np.nan_to_num(side)).high), np.inf)
        for side in (constraints.lower, constraints.upper)
    )
    signs = np.where(to_upper <= to_lower, 1.0, -1.0)
    weights = 2.0 ** np.ceil(np.log2(weight / row_norms(constraints)))
    costs = weights * np.where(signs > 0, to_upper, to_lower)
    order = np.argsort(costs)
    chosen = order[np.cumsum(costs[order]) <= allowed]
    penalties = np.zeros(len(constraints))
    penalties[chosen] = (signs * weights)[chosen]
    return penalties


def _leaves(centre: Centre, penalties: Floats, direction: Floats) -> bool:
    constraints = centre.constraints
    terms = constraints.entries * direction[constraints.columns]
    rates = np.bincount(constraints.rows, terms, len(constraints)) * np.sign(penalties)
    rates = np.where(constraints.lower == constraints.upper, np.abs(rates), rates)
    return bool((rates > _OUTWARD * row_norms(constraints)).any())


def _largest(form: Form) -> Q:
    return max(map(abs, form.values()))


def _unit(form: Form, dimension: int) -> Floats:
    vector, largest = np.zeros(dimension), _largest(form)
    vector[list(form)] = [float(value / largest) for value in form.values()]
    return np.asarray(vector / np.linalg.norm(vector))
