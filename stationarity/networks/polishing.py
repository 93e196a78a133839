"""Move a trained network onto its kinks, by the search that `certify` uses.

A path is followed in each of the simpler networks nearby, until one ends at a stationary point. If
none does but eps is within reach, a proximal term holds the most promising one inside delta. It
then ends on its kinks, where the slope can be proved, though it is not zero.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from stationarity.functions.function import UNCONSTRAINED, Function
from stationarity.near.newton import (
    Candidate,
    ProximalTerm,
    Schedule,
    candidate_at,
    descent_path,
    finest_reach,
)
from stationarity.near.smoothing import LocalProblem, Smoothing, State
from stationarity.near.tolerances import slope_scale
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.simplifying import TiedWeights, hidden_layers, size_of, subspaces

_LOG = logging.getLogger(__name__)

_FIRST_REACH, _WIDEST_REACH = 1e-4, 3e-3  # of the largest weight: about the spacing of the kinks
_FIRST_SHARE, _WIDEST_SHARE = 1e-2, 1e-1  # of the radius, if that is less
_STEPS = 120  # on one path
_SMALL = 1000  # parameters, up to which many paths are affordable
_PATHS_IF_SMALL, _PATHS_IF_LARGE = 10, 3
_STEEP = 0.2  # of the known slope: a path that leaves the radius this steeply is far from its end
_DEPARTURES = 2  # the default radius is small, so other paths would leave it as these did
_WORTH_PROXIMAL = 1.5  # of the known slope; a stage that has not settled overstates its own
_EXPLORING = 0.7  # of the time; the rest is kept for proximal steps
_AT_REST = 1e-11  # of the unit slope: what only rounding sustains
_GIVEN_UP = 2.0  # a slope beyond the radius counts as so many times steeper
_PROXIMAL_TERMS = 12  # that are tried in all
_MOVES, _LONG_MOVES = 7, 3  # the last ones may each use all the room that is left
_BOUNDARY = 0.99  # of the radius: where a proximal path should end
_PROXIMAL_WIDENING = 3.0  # of the reach; wider smoothing would lead the path elsewhere
_STIFFENING = 2.0  # of a proximal term under which the path left; twice if it did not settle
_ON_KINKS = 1e-3  # a gap this far below the slope, each in its unit, costs the proof nothing
_WITHIN_REACH = 30.0  # times eps: from a larger slope, proximal steps do not get there
_DISTURBED = 10.0  # times the gradient: smoothing that adds this much hides what is there
_NARROWING, _MUCH_CLOSER = 8.0, 128.0  # kinks so much closer lie well within a narrowed reach
_CROWD, _CROWDED_SHARE = 10, 1 / 8  # chance would put a share of 1 / 128 that close


class _Place(NamedTuple):
    subspace: TiedWeights
    candidate: Candidate
    distance: float


class Polishing:
    def __init__(
        self,
        network: DeepNetwork,
        function: Function,
        eps: float,
        radius: float,
        deadline: Deadline,
    ) -> None:
        self.function, self.radius, self._eps, self._deadline = function, radius, eps, deadline
        self.x = x = network.parameters()
        self._size = size = size_of(x, radius)
        self._layers = hidden_layers(network)
        finest = finest_reach(x, radius)
        self._reach = max(finest, min(_FIRST_REACH * size, _FIRST_SHARE * radius))
        self._widest = max(finest, min(_WIDEST_REACH * size, _WIDEST_SHARE * radius))
        self._value = float(function(x))
        self._promising: _Place | None = None
        self._departures = 0
        """How many paths went on downhill beyond the radius."""
        self.lowest, self._lowest_value = x, self._value
        """The point with the least loss on all paths."""

    @cached_property
    def unit(self) -> float:
        """The slope far from the weights, which sets the scale of all others."""
        far = max(self._size, float(np.linalg.norm(self.x)))
        return slope_scale(self.function, self.x, far, NEVER)

    @property
    def _plan(self) -> Schedule:
        return Schedule(self._widest, _STEPS, self.unit / self._size**2)

    @property
    def _at_rest(self) -> float:
        return min(_AT_REST * self.unit, self._eps / 2)

    @cached_property
    def problem(self) -> LocalProblem:
        return LocalProblem(self.function, UNCONSTRAINED, self.x, self._reach, self._deadline)

    @property
    def _least(self) -> float:
        """Of the slopes on all paths."""
        return np.inf if self._promising is None else self._promising.candidate.residual

    def is_on_kinks(self, candidate: Candidate) -> bool:
        return candidate.gap <= max(
            _ON_KINKS * self._size * candidate.residual / self.unit,
            2 * finest_reach(self.x, self.radius),
        )

    def candidates(self, known: float, *, is_thorough: bool) -> Iterator[Candidate]:
        """The end of each stage within the radius. The caller stops when it has enough.

        `known` is a slope that the caller can already prove.
        """
        if not self.radius:
            return
        exploring = Deadline(max(self._deadline.remaining() * _EXPLORING, 1e-9))
        count = _PATHS_IF_SMALL if len(self.x) <= _SMALL else _PATHS_IF_LARGE
        with suppress(OutOfTime):
            for subspace in subspaces(self.x, self._layers, self.radius)[:count]:
                _LOG.info("descending with %s", subspace)
                start = subspace.coordinates(self.x)
                function = subspace.restricted(self.function)
                problem = LocalProblem(function, UNCONSTRAINED, start, self._reach, exploring)
                yield from self._follow(subspace, self._first_smoothing(problem), start, self._plan)
                is_steep = self._departures and self._least > _STEEP * known
                if is_steep or (self._departures >= _DEPARTURES and not is_thorough):
                    break
        self._deadline.check()
        if self._least < min(_WORTH_PROXIMAL * known, _WITHIN_REACH * self._eps):
            yield from self._proximal_path()

    def _first_smoothing(self, problem: LocalProblem) -> Smoothing:
        if len(self.x) <= _SMALL:
            return problem.smoothing(self._reach)
        return _undisturbed(problem, self._reach, finest_reach(self.x, self.radius))

    def _proximal_path(self) -> Iterator[Candidate]:
        """Move towards the boundary by the proximal point method, and end on the kinks.

        The slope falls along a move, so a proximal term that just balances its first slope at the
        boundary keeps it inside. Short moves lower the slope more than one long one does.
        """
        if self._promising is None or self._least <= self._at_rest:
            return
        subspace, here, distance = self._promising
        problem = here.state.smoothing.problem
        problem.deadline = self._deadline
        point, smoothing, slope = here.point, here.state.smoothing, here.residual
        moves = _MOVES if distance >= self.radius else 1
        if distance >= self.radius:  # the path left, so start again
            point, smoothing = subspace.coordinates(self.x), problem.smoothing(self._reach)
        widest = min(self._widest, _PROXIMAL_WIDENING * smoothing.reach)
        _LOG.info("settling on the kinks at a slope near %.1e", slope)
        for _ in range(_PROXIMAL_TERMS):
            room = _BOUNDARY * self.radius - self._distance(subspace, point)
            length = max(room / max(1, moves - _LONG_MOVES), (1 - _BOUNDARY) * self.radius / 2)
            moves = moves if room > (1 - _BOUNDARY) * self.radius else 1
            plan = replace(
                self._plan, widest=widest, fixed_proximal=ProximalTerm(point, slope / length)
            )
            for found in descent_path(smoothing, point, self.radius / 2, plan):
                if not self._distance(subspace, found.point) < self.radius:
                    slope = max(_STIFFENING * slope, found.residual)
                    break
                yield self._lifted(subspace, found)
                if moves > 1:
                    point, smoothing, slope = found.point, found.smoothing(), found.residual
                    moves -= 1
                    break
                if self.is_on_kinks(found):
                    return
            else:
                slope *= _STIFFENING**2

    def _distance(self, subspace: TiedWeights, coordinates: Floats) -> float:
        return float(np.linalg.norm(subspace.point(coordinates) - self.x))

    def _follow(
        self, subspace: TiedWeights, smoothing: Smoothing, start: Floats, plan: Schedule
    ) -> Iterator[Candidate]:
        least = np.inf
        with suppress(np.linalg.LinAlgError):
            for candidate in descent_path(smoothing, start, self.radius / 2, plan):
                distance = self._distance(subspace, candidate.point)
                _LOG.info("slope %.1e at distance %.1e", candidate.residual, distance)
                self._observe(_Place(subspace, candidate, distance))
                if not distance < self.radius:
                    return
                yield self._lifted(subspace, candidate)
                is_stalled = least / 2 < candidate.residual < self._at_rest
                if is_stalled and self.is_on_kinks(candidate):
                    return
                least = min(least, candidate.residual)

    def _observe(self, place: _Place) -> None:
        subspace, candidate, distance = place
        self._departures += distance >= self.radius and candidate.state.value < self._value
        if candidate.state.value < self._lowest_value:
            self.lowest, self._lowest_value = subspace.point(candidate.point), candidate.state.value
        places = [place] if self._promising is None else [self._promising, place]
        self._promising = min(places, key=self._promise)

    def _promise(self, place: _Place) -> float:
        """A place beyond the radius has to be given up, so it must be much better to count."""
        return place.candidate.residual * (1 if place.distance < self.radius else _GIVEN_UP)

    def _lifted(self, subspace: TiedWeights, candidate: Candidate) -> Candidate:
        """In all parameters. The kinks of a dead neuron hold nothing, and get no slope."""
        own, point = candidate.state, subspace.point(candidate.point)
        slopes = {}
        for kink, twin in zip(self.function.kinks, candidate.slopes, strict=True):
            is_idle = (own.weight(twin) == 0) & (kink.name == "relu")
            slopes[kink] = np.where(
                is_idle, own.values[twin.arguments[0]] > 0, candidate.slopes[twin]
            )
        smoothing = Smoothing(self.problem, own.smoothing.reach, slopes, {}, np.zeros(0))
        lifted = candidate_at(smoothing.at(point), point, slopes, np.zeros(0))
        return replace(lifted, gap=candidate.gap)


def _undisturbed(problem: LocalProblem, reach: float, finest: float) -> Smoothing:
    """On the sides where the point is, if its kinks bear no force; else just around its kinks.

    Smoothing moves every kink within its reach. A large network has thousands there by chance, and
    undoing that takes most of a path's steps, and may lead it to a stationary point farther off.
    """
    x = problem.x
    slope = np.linalg.norm(problem.unsmoothed().gradient)
    state = problem.smoothing(reach).at(x)
    if np.linalg.norm(state.gradient) > _DISTURBED * slope:
        return problem.smoothing(reach, x)
    while reach > _NARROWING * finest:
        close = _rounded(problem.smoothing(reach / _MUCH_CLOSER).at(x))
        if close < max(_CROWD, _CROWDED_SHARE * _rounded(state)):
            break
        reach /= _NARROWING
        state = problem.smoothing(reach).at(x)
    return state.smoothing


def _rounded(state: State) -> int:
    """Without the kinks that nothing depends on."""
    weights = (state.weight(kink).flat[own.entries] for kink, own in state.hessians.items())
    return sum(map(np.count_nonzero, weights))
