"""Simpler networks beside a trained one: small neurons set to zero, parallel ones made one.

Weight decay drives a network towards these, and they are often saddles or lie in flat valleys,
which plain descent leaves or creeps along. Each is a linear subspace of the parameters. A dead
neuron has no gradient, and parallel neurons have parallel gradients, so a point that is stationary
within the subspace is stationary outright. The checker does not rely on that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from solvers.kernel.array_types import TINY, Floats, Indices
from stationarity.functions.function import Function
from stationarity.functions.node import Node
from stationarity.networks.models.deep import Neurons

_TOLERANCES = 2.0 ** np.arange(-16, 0.1, 0.5)  # in radii: the most that a neuron is moved
_MOST_MOVE = 0.9  # in radii, of all neurons together
_LEAST_SIZE = 0.01  # in radii
_PARALLEL = 0.02  # the sine of the angle up to which a small neuron follows a longer one
_VOTE_WITHOUT_MERGING = 0.3  # of a tolerance that only zeroes neurons; one that also merges has 1
_VOTES_FOR_ALL = 2.5  # for the network as it is, which every small tolerance gives
_DEAD = -1


@dataclass(frozen=True, eq=False)
class Subspace:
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


def size_of(x: Floats, radius: float) -> float:
    """The largest weight, unless all are as good as zero."""
    return max(float(np.abs(x).max()), _LEAST_SIZE * radius) or 1.0


def subspaces(x: Floats, layers: Sequence[Neurons], radius: float) -> list[Subspace]:
    """Within the radius, the clearest first: those that the widest range of tolerances gives."""
    found: dict[bytes, Subspace] = {}
    votes: dict[bytes, float] = {}
    scale = min(radius, size_of(x, radius) / 2)  # a wide radius is no reason to zero it all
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


def _subspace(x: Floats, layers: Sequence[Neurons], leaders: Sequence[Indices]) -> Subspace:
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
    return Subspace(groups, factors, dead, merged)
