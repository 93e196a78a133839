"""Simpler networks beside a trained one: small neurons set to zero, parallel ones made one.

Weight decay drives a network towards these, and they are often saddles or lie in flat valleys,
which plain descent leaves or creeps along. Each is a linear subspace of the parameters. A dead
neuron has no gradient, and parallel neurons have parallel gradients, so a point that is stationary
within the subspace is stationary outright. The checker does not rely on that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import TINY, Floats, Indices
from stationarity.functions.function import Function
from stationarity.functions.node import Node
from stationarity.networks.models import graph
from stationarity.networks.models.deep import DeepNetwork

_TOLERANCES = 2.0 ** np.arange(-16, 0.1, 0.5)  # in radii: the most that a neuron is moved
_MOST_MOVE = 0.9  # in radii, of all neurons together
_LEAST_SIZE = 0.01  # in radii
_PARALLEL = 0.02  # the sine of the angle up to which a small neuron follows a longer one
_VOTE_WITHOUT_MERGING = 0.3  # of a tolerance that only zeroes neurons; one that also merges has 1
_VOTES_FOR_ALL = 2.5  # for the network as it is, which every small tolerance gives
_DEAD = -1
_OTHER, _ZERO = -1, -2  # the labels of entries that do not scale, and that suit any scale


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


def size_of(x: Floats, radius: float) -> float:
    """The largest weight, unless all are as good as zero."""
    return max(float(np.abs(x).max()), _LEAST_SIZE * radius) or 1.0


def subspaces(x: Floats, layers: Sequence[Neurons], radius: float) -> list[TiedWeights]:
    """Within the radius, the clearest first: those that the widest range of tolerances gives."""
    found: dict[bytes, TiedWeights] = {}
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
