"""Move a trained network onto its kinks, by the search that `certify` uses.

Weight decay drives some neurons to zero and makes others parallel. Such simpler networks are often
saddles or lie in flat valleys, which plain descent leaves or creeps along. Each is a subspace of
the parameters. A dead neuron has no gradient, and parallel neurons have parallel gradients, so a
point that is stationary within the subspace is stationary outright. No checker relies on that.

A path is followed in each subspace nearby, until one ends at a stationary point. If none does but
eps is within reach, a proximal term holds the most promising one inside delta. It then ends on its
kinks, where the slope can be proved, though it is not zero.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import TINY, Floats, Indices
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from stationarity.functions.function import UNCONSTRAINED, Function
from stationarity.functions.node import Node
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
from stationarity.networks.models import graph
from stationarity.networks.models.deep import DeepNetwork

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

_TOLERANCES = 2.0 ** np.arange(-16, 0.1, 0.5)  # in radii: the most that a neuron is moved
_MOST_MOVE = 0.9  # in radii, of all neurons together
_LEAST_SIZE = 0.01  # in radii
_PARALLEL = 0.02  # the sine of the angle up to which a small neuron follows a longer one
_VOTE_WITHOUT_MERGING = 0.3  # of a tolerance that only zeroes neurons; one that also merges has 1
_VOTES_FOR_ALL = 2.5  # for the network as it is, which every small tolerance gives
_DEAD = -1
_OTHER, _ZERO = -1, -2  # the labels of entries that do not scale, and that suit any scale


# Simpler networks


class Neurons(NamedTuple):
    """One hidden layer, as positions in the flat parameters, with a row for each neuron.

    Scaling a neuron's incoming weights by a > 0 and its outgoing ones by 1 / a changes no output.
    """

    incoming: Indices
    """With the bias."""
    outgoing: Indices


@dataclass(frozen=True, eq=False)
class TiedWeights:
    """Parameter p is factors[p] times the coordinate groups[p]. The coordinates are orthonormal."""

    groups: Indices
    factors: Floats
    dead: int = 0
    merged: int = 0

    @property
    def is_proper(self) -> bool:
        return bool(self.dead or self.merged)

    @property
    def dimension(self) -> int:
        return int(self.groups.max()) + 1

    def coordinates(self, point: Floats) -> Floats:
        return np.asarray(np.bincount(self.groups, self.factors * point), float)

    def point(self, coordinates: Floats) -> Floats:
        return self.factors * coordinates[self.groups]

    def restricted(self, function: Function) -> Function:
        """The same graph on the coordinates, so that its kinks come in the same order."""
        if not self.is_proper:
            return function
        variables = Node("variables", shape=(self.dimension,))
        spread = Node("take", variables, data=self.groups)
        copies = {function.variables: Node("multiply", spread, Node("constant", data=self.factors))}
        for node in function.nodes[1:]:
            arguments = [copies[argument] for argument in node.arguments]
            copies[node] = Node(node.name, *arguments, data=node.data, shape=node.shape)
        return Function(variables, copies[function.output])

    def __str__(self) -> str:
        changes = [f"{self.dead} neurons at zero"] * bool(self.dead)
        changes += [f"{self.merged} merged into parallel ones"] * bool(self.merged)
        return " and ".join(changes) or "all neurons free"


def _size_of(x: Floats, radius: float) -> float:
    """The largest weight, unless all are as good as zero."""
    return max(float(np.abs(x).max()), _LEAST_SIZE * radius) or 1.0


def subspaces(x: Floats, layers: Sequence[Neurons], radius: float) -> list[TiedWeights]:
    """Within the radius, the clearest first: those that the widest range of tolerances gives."""
    found: dict[bytes, TiedWeights] = {}
    votes: dict[bytes, float] = {}
    scale = min(radius, _size_of(x, radius) / 2)  # a wide radius is no reason to zero it all
    for merges, vote in (True, 1.0), (False, _VOTE_WITHOUT_MERGING):
        for tolerance in [0.0, *(scale * _TOLERANCES)]:
            leaders = [_leaders(x, layer, tolerance, merges=merges) for layer in layers]
            if (key := b"".join(own.tobytes() for own in leaders)) not in found:
                subspace = _subspace(x, layers, leaders)
                move = subspace.point(subspace.coordinates(x)) - x
                if np.linalg.norm(move) > _MOST_MOVE * radius:
                    break
                found[key] = subspace
            votes[key] = votes.get(key, 0) + vote if found[key].is_proper else _VOTES_FOR_ALL
    return [found[key] for key in sorted(found, key=lambda key: -votes[key])]


def _vectors(x: Floats, layer: Neurons) -> Floats:
    return np.hstack([x[layer.incoming], x[layer.outgoing]])


def _leaders(x: Floats, layer: Neurons, tolerance: float, *, merges: bool) -> Indices:
    """For each neuron the longer one that it follows, itself, or _DEAD."""
    vectors = _vectors(x, layer)
    lengths = np.linalg.norm(vectors, axis=1)
    leaders = np.where(lengths < tolerance, _DEAD, np.arange(len(lengths)))
    if not merges:
        return leaders
    along = np.maximum(vectors @ (vectors / np.maximum(lengths, TINY)[:, None]).T, 0)
    # A small neuron is near every direction, so it follows one only at a small angle.
    allowed = np.where(leaders == _DEAD, _PARALLEL * lengths, tolerance)
    is_close = lengths[:, None] ** 2 - along**2 < allowed[:, None] ** 2
    is_free = np.ones(len(lengths), bool)
    for neuron in np.argsort(-lengths):
        if is_free[neuron] and lengths[neuron] >= tolerance > 0:
            leaders[is_free & is_close[:, neuron]] = neuron
            is_free &= ~is_close[:, neuron]
            is_free[neuron] = False
    return leaders


def _subspace(x: Floats, layers: Sequence[Neurons], leaders: Sequence[Indices]) -> TiedWeights:
    """A weight between two layers follows the leaders of both its neurons."""
    followed, factors = np.arange(len(x)), np.ones(len(x))
    for layer, own in zip(layers, leaders, strict=True):
        lengths = np.linalg.norm(_vectors(x, layer), axis=1)
        shares = np.where(own == np.arange(len(own)), 1.0, lengths / np.maximum(lengths[own], TINY))
        step, scale = np.arange(len(x)), np.ones(len(x))
        for places in layer.incoming, layer.outgoing:
            step[places], scale[places] = places[own], np.where(own == _DEAD, 0.0, shares)[:, None]
        followed, factors = step[followed], factors * scale[followed]
    groups, is_alive = np.zeros(len(x), np.intp), factors != 0
    groups[is_alive] = np.unique(followed[is_alive], return_inverse=True)[1]
    factors /= np.maximum(np.sqrt(np.bincount(groups, factors**2)), TINY)[groups]
    dead = sum(int((own == _DEAD).sum()) for own in leaders)
    merged = sum(int((own != np.arange(len(own))).sum()) for own in leaders) - dead
    return TiedWeights(groups, factors, dead, merged)


def hidden_layers(network: DeepNetwork) -> list[Neurons]:
    """Those with the scaling symmetry, from the input on."""
    matrices = (layer for layer in network.layers[1:] if isinstance(layer, graph.Windowed))
    return list(filter(None, (_scalable(network, matrix) for matrix in matrices)))


def _scalable(network: DeepNetwork, first: graph.Windowed) -> Neurons | None:
    """The neurons of a layer, if rescaling them changes no output.

    The entries that the layer gives are labelled with their neuron, and the labels are followed to
    the weights that use them. Every layer on the way must be positively homogeneous in each neuron,
    and the parameters must have no other use.
    """
    origins = {layer: graph.trained_origin(layer) for layer in network.layers}
    positions = {layer: network.placed(origin) for layer, origin in origins.items() if origin}
    if first not in positions:
        return None
    count = len(first.weights)
    labels: dict[graph.Layer, Indices] = {first: np.tile(np.arange(count), len(first.windows))}
    incoming, outgoing = [(np.arange(count), positions.pop(first).T)], []
    for layer in network.layers:
        if labels.keys().isdisjoint(layer.sources):
            continue
        own, *others = (labels.get(s, np.full(s.width, _OTHER)) for s in layer.sources)
        match layer:
            case graph.Windowed() if layer in positions:
                if (users := _common(own, layer.windows.T)) is None:
                    return None
                outgoing.append((users[:, None], positions[layer].T))
                positions[layer] = positions[layer][:, users == _OTHER]
            case graph.Shift() if layer in positions and (own != _OTHER).all():
                incoming.append((own, positions.pop(layer)))
                labels[layer] = own
            case graph.Select():
                labels[layer] = own[layer.entries]
            case graph.Pooling() if (pooled := _common(own, layer.windows)) is not None:
                labels[layer] = pooled
            case graph.Concatenation():
                labels[layer] = np.concatenate([own, *others])
            case graph.Rectify() | graph.Scale() | graph.Addition():
                if others and not np.array_equal(own, others[0]):
                    return None
                labels[layer] = own
            case _:
                return None
    is_bent = any(isinstance(x, graph.Rectify) or getattr(x, "is_max", False) for x in labels)
    if network.layers[-1] in labels or not outgoing or not is_bent:
        return None
    rows = _by_neuron(incoming, count), _by_neuron(outgoing, count)
    if rows[0] is None or rows[1] is None:
        return None
    used = np.concatenate([rows[0].ravel(), rows[1].ravel()])
    if len(np.unique(used)) < len(used) or any(np.isin(p, used).any() for p in positions.values()):
        return None
    return Neurons(rows[0], rows[1])


def _common(labels: Indices, groups: Indices) -> Indices | None:
    """The one label of each group of entries."""
    found = np.where(groups == graph.PADDING, _ZERO, labels[groups])
    common: Indices = found.max(axis=1)
    return common if ((found == common[:, None]) | (found == _ZERO)).all() else None


def _by_neuron(parts: list[tuple[Indices, Indices]], count: int) -> Indices | None:
    """From labels and positions that broadcast, to equally long rows of positions."""
    pairs = [np.stack(np.broadcast_arrays(*part)).reshape(2, -1) for part in parts]
    labels, positions = np.concatenate(pairs, axis=1)
    labels, positions = labels[labels >= 0], positions[labels >= 0]
    keys = labels * (positions.max(initial=0) + 1) + positions
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    labels, positions = labels[firsts], positions[firsts]
    sizes = np.bincount(labels, minlength=count)
    if np.ptp(sizes) or not sizes[0]:
        return None
    return np.asarray(positions[np.argsort(labels, kind="stable")].reshape(count, -1))


# Paths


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
        self._size = size = _size_of(x, radius)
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
