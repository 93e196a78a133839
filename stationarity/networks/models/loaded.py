"""From the graph of layers to a network of any depth, and to its two-layer view if it has one.

Rearranging entries is put off until a window or the output needs it, and equal steps are made
once, so a kink of the model is one kink of the network however often it is used.
"""

import math
import pickle
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models import network_steps as kinds
from stationarity.networks.models.deep import DeepNetwork, positions_in
from stationarity.networks.models.graph import (
    Addition,
    Concatenation,
    Layer,
    Origin,
    Pooling,
    Rectify,
    Scale,
    Select,
    Shift,
    Squash,
    StoredArray,
    Windowed,
    names_of,
)
from stationarity.networks.models.network import Network, finite_array
from stationarity.networks.models.network_steps import PADDING, NetworkStep


@dataclass(frozen=True)
class LoadedModel:
    """A network, what its source does around it, and any X, y and sample_weight in its file."""

    network: Network | DeepNetwork
    data: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    preprocessing: tuple[Layer, ...] = ()
    """What comes before the first linear layer. It belongs to the data."""
    squash: Squash | None = None
    """A final sigmoid or softmax. It belongs to the loss."""
    graph: DeepNetwork | None = None
    """With the model's own arrays, where `network` is a two-layer view of them."""
    entries: Indices | None = None
    """For each entry of that view, its place in the graph's parameters from 1 on, with its sign."""
    folded: Network | None = None
    """Two layers with the same outputs, but whose weights are products of the trained ones."""
    computed: tuple[str, ...] = ()
    """Arrays of the network that are functions of the trained ones."""
    doubtful: tuple[str, ...] = ()
    """Arrays that are held fixed, though they may have been trained."""
    is_squash_optional: bool = False
    """Whether the source gives the value before `squash` as an output too."""
    output_shape: tuple[int, ...] | None = None
    """Of one sample's outputs, if the source is a torch module."""
    sample_shape: tuple[int, ...] = ()
    """The shape of one sample, where the source states it."""

    @classmethod
    def of_chain(
        cls, graph: DeepNetwork, leak: float = 0, is_transposed: bool = False
    ) -> "LoadedModel":
        """From dense layers whose arrays are in order, each bias after its matrix."""
        layers: list[list[Any]] = []
        for name, places in positions_in(graph.arrays).items():
            if name in graph.biases:
                layers[-1][1] = places + 1
            else:
                layers.append([(places.T if is_transposed else places) + 1, None])
        if len(layers) != 2:
            return cls(graph)
        (W, b), (U, c) = layers
        return cls(graph).viewed(Network(W, U, b, c, leak))

    def viewed(self, labels: Network) -> "LoadedModel":
        """As two layers. In place of each weight, `labels` holds its entry of `entries`."""
        graph = self.general
        flat = np.concatenate([[0.0], graph.parameters()])
        places = {name: array.astype(np.intp) for name, array in labels.arrays().items()}
        arrays = {name: np.sign(own) * flat[np.abs(own)] for name, own in places.items()}
        entries = np.concatenate([own.ravel() for own in places.values()])
        return replace(
            self, network=Network(**arrays, leak=labels.leak), graph=graph, entries=entries
        )

    @property
    def general(self) -> DeepNetwork:
        """The network of any depth, in the model's own arrays."""
        if isinstance(self.network, DeepNetwork):
            return self.network
        return self.graph or DeepNetwork.of(self.network)

    def named(self, flat: Floats) -> dict[str, Floats]:
        """Flat parameters of `network`, as the model's own arrays."""
        if self.entries is not None:
            flat = (flat * np.sign(self.entries))[np.argsort(np.abs(self.entries))]
        return self.general.named(flat)

    @property
    def ending(self) -> str | None:
        return None if self.squash is None else self.squash.function

    @property
    def is_two_layers(self) -> bool:
        return isinstance(self.network, Network) or self.folded is not None

    @property
    def inputs(self) -> int:
        if self.preprocessing:
            return self.preprocessing[0].sources[0].width
        return self.network.input_size

    def features(self, X: Floats) -> Floats:
        """The rows that the network takes, from rows or images."""
        if X.ndim > 2:
            given, own = ([n for n in shape if n > 1] for shape in (X.shape[1:], self.sample_shape))
            if min(len(given), len(own)) > 1 and given != own:
                raise InputError(
                    f"X has samples of shape {X.shape[1:]}, but the model takes {self.sample_shape}"
                )
            X = X.reshape(len(X), math.prod(X.shape[1:]))
        if len(X) and X.shape[1] != self.inputs:
            raise InputError(
                f"X has {X.shape[1]} columns, but the network has {self.inputs} inputs"
            )
        if len(X):
            for layer in self.preprocessing:
                X = layer.apply(X)
        return X

    def __call__(self, X: Floats) -> Floats:
        """What the source computes."""
        out = self.network(self.features(X))
        return out if self.squash is None else self.squash.apply(out)


def stored_network(output: Layer, notes: Sequence[str]) -> LoadedModel:
    layers = _in_order(output)
    squash = output if isinstance(output, Squash) else None
    layers = layers[:-1] if squash else layers
    if hidden := [layer for layer in layers if isinstance(layer, Squash)]:
        raise InputError(f"{hidden[0].name} is not the last step; only ReLUs may stand there")
    trained = [(layer, origin.source) for layer in layers if (origin := _trained(layer))]
    if not trained:
        raise InputError("has no linear layer with weights to train")
    sources = sorted(dict.fromkeys(source for _, source in trained), key=lambda s: s.rank)
    _require_apart(sources)
    start = _end_of_preprocessing(layers)
    arrays = {source.name: finite_array(source.array, source.name).copy() for source in sources}
    builder = _Builder(layers[start], positions_in(arrays))
    for layer in layers[start + 1 :]:
        builder.add(layer)
    weights = {source.name for layer, source in trained if not isinstance(layer, Shift)}
    biases = frozenset(arrays.keys() - weights)
    network = DeepNetwork(arrays, biases, layers[start].width, builder.finished(layers[-1]))
    before, remarks = layers[1 : start + 1], list(notes)
    if any(not isinstance(layer, Select) for layer in before):
        remarks.append(f"the data is first passed through {names_of(before)}, held fixed")
    for source in sources:
        if len({layer.name for layer, used in trained if used is source}) > 1:
            remarks.append(f"{source.name} is used in several places, as one variable")
    computed = tuple(source.name for source in sources if source.name not in source.parts)
    notes = tuple(dict.fromkeys(remarks))
    stored = LoadedModel(network, {}, notes, tuple(before), squash, computed=computed)
    return _with_two_layers(stored, layers[start + 1 :])


def _in_order(output: Layer) -> list[Layer]:
    """Sources first, from the input on."""
    ordered: dict[Layer, None] = {}
    waiting = [output]
    while waiting:
        if missing := [source for source in waiting[-1].sources if source not in ordered]:
            waiting += reversed(missing)
        else:
            ordered[waiting.pop()] = None
    return list(ordered)


def _trained(layer: Layer) -> Origin | None:
    origin: Origin | None = getattr(layer, "origin", None)
    return origin if origin is not None and origin.is_trained else None


def _require_apart(sources: Sequence[StoredArray]) -> None:
    for part, count in Counter(part for source in sources for part in source.parts).items():
        if count > 1:
            raise InputError(
                f"several weights are computed from {part}; weights tied in that way are not "
                "supported"
            )


def _end_of_preprocessing(layers: Sequence[Layer]) -> int:
    """The last layer that all of the data passes through before anything trained."""
    uses = Counter(source for layer in layers for source in layer.sources)
    end = 0
    while uses[layers[end]] == 1 and not _trained(layers[end + 1]):
        end += 1
    return end


class _View(NamedTuple):
    """Some entries of one of the network's values."""

    value: int
    entries: Indices

    def at(self, places: Indices) -> Indices:
        return np.where(places == PADDING, PADDING, self.entries[places])


class _Builder:
    def __init__(self, start: Layer, positions: dict[str, Indices]) -> None:
        self._positions, self._widths = positions, [start.width]
        self._steps: list[NetworkStep] = []
        self._known: dict[bytes, int] = {}
        self._views = {start: self._whole(0)}

    def add(self, layer: Layer) -> None:
        first, *others = (self._views[source] for source in layer.sources)
        match layer:
            case Select():
                view = _View(first.value, first.entries[layer.entries])
            case Rectify():
                view = self._rectified(first, layer.leaks)
            case Shift():
                view = self._entrywise(kinds.Plus, first, layer.offsets, _trained(layer))
            case Scale():
                view = self._entrywise(kinds.Times, first, layer.factors, _trained(layer))
            case Windowed():
                view = self._weighed(first, layer)
            case Pooling():
                view = self._largest(first, layer) if layer.is_max else self._total(first, layer)
            case Addition():
                first = self._permuted(first)
                second = _View(others[0].value, others[0].entries[np.argsort(first.entries)])
                step = kinds.Plus((first.value, self._plain(second)))
                view = _View(self._step(step, layer.width), first.entries)
            case Concatenation():
                view = self._joined([first, *others])
            case _:
                raise InputError(f"{layer.name} is not supported in a deep network")
        self._views[layer] = view

    def finished(self, output: Layer) -> tuple[NetworkStep, ...]:
        """The steps that the output needs."""
        needed = {0, self._plain(self._views[output])}
        for place in range(len(self._steps), 0, -1):
            if place in needed:
                needed.update(self._steps[place - 1].sources)
        numbers = {old: new for new, old in enumerate(sorted(needed))}
        kept = [self._steps[place - 1] for place in numbers if place]
        return tuple(replace(s, sources=tuple(numbers[x] for x in s.sources)) for s in kept)

    def _step(self, step: NetworkStep, width: int) -> int:
        fields = [np.ascontiguousarray(field) for field in vars(step).values()]
        key = pickle.dumps([type(step), [(field.shape, field.tobytes()) for field in fields]])
        if key not in self._known:
            self._steps.append(step)
            self._widths.append(width)
        return self._known.setdefault(key, len(self._steps))

    def _whole(self, value: int) -> _View:
        return _View(value, np.arange(self._widths[value]))

    def _plain(self, view: _View) -> int:
        if np.array_equal(view.entries, self._whole(view.value).entries):
            return view.value
        return self._step(kinds.Pick((view.value,), view.entries), len(view.entries))

    def _permuted(self, view: _View) -> _View:
        """The same entries, as a view that holds each entry of its value once."""
        if np.array_equal(np.sort(view.entries), self._whole(view.value).entries):
            return view
        return self._whole(self._plain(view))

    def _rectified(self, view: _View, leaks: Floats) -> _View:
        if np.ptp(leaks):
            value, entries = self._permuted(view)
            slopes = leaks[np.argsort(entries)]
        else:
            used, entries = np.unique(view.entries, return_inverse=True)
            value, slopes = self._plain(_View(view.value, used)), leaks[:1]
        return _View(self._step(kinds.Activate((value,), slopes), self._widths[value]), entries)

    def _entrywise(
        self, kind: type[NetworkStep], view: _View, numbers: Floats, origin: Origin | None
    ) -> _View:
        value, entries = self._permuted(view)
        order, width = np.argsort(entries), len(entries)
        if origin is None:
            other = self._step(kinds.Fixed((), numbers[order]), width)
        else:
            other = self._step(kinds.Learnt((), self._placed(origin)[order]), width)
            if (origin.factors != 1).any():
                factors = self._step(kinds.Fixed((), origin.factors[order]), width)
                other = self._step(kinds.Times((other, factors)), width)
        return _View(self._step(kind((value, other)), width), entries)

    def _placed(self, origin: Origin) -> Any:
        return self._positions[origin.source.name].ravel()[origin.places]

    def _weighed(self, view: _View, layer: Windowed) -> _View:
        sources, windows = (view.value,), view.at(layer.windows)
        # In the order of the value, a dense layer needs no rearranging at all.
        order = np.argsort(windows[0]) if len(windows) == 1 else np.arange(windows.shape[1])
        step: NetworkStep
        if (origin := _trained(layer)) is None:
            step = kinds.Mix(sources, windows[:, order], layer.weights.T[order])
        else:
            factors = origin.factors.T[order] if (origin.factors != 1).any() else None
            step = kinds.Weigh(sources, windows[:, order], self._placed(origin).T[order], factors)
        return self._whole(self._step(step, layer.width))

    def _total(self, view: _View, layer: Pooling) -> _View:
        windows = view.at(layer.windows)
        if windows.shape[1] == 1:
            view = _View(view.value, windows[:, 0])
        else:
            view = self._whole(self._step(kinds.Total((view.value,), windows), layer.width))
        if (layer.divisors == 1).all():
            return view
        return self._entrywise(kinds.Over, view, layer.divisors, None)

    def _largest(self, view: _View, layer: Pooling) -> _View:
        maker = self._steps[view.value - 1] if view.value else None
        if isinstance(maker, kinds.Activate) and len(maker.leaks) == 1 and maker.leaks[0] >= 0:
            # max(relu(a), relu(b)) = relu(max(a, b)), which has no tie where both are negative.
            pooled = self._largest(_View(maker.sources[0], view.entries), layer)
            return self._rectified(pooled, maker.leaks)
        # A window at the border is smaller. Filling it up would make ties that never part.
        is_seen = layer.windows != PADDING
        sizes, parts = is_seen.sum(axis=1), []
        for size in np.unique(sizes).tolist():
            own = sizes == size
            windows = view.entries[layer.windows[own][is_seen[own]]].reshape(-1, size)
            if size == 1:
                parts.append(_View(view.value, windows[:, 0]))
            else:
                step = kinds.Largest((view.value,), windows)
                parts.append(self._whole(self._step(step, len(windows))))
        value, entries = self._joined(parts)
        return _View(value, entries[np.argsort(np.argsort(sizes, kind="stable"))])

    def _joined(self, views: Sequence[_View]) -> _View:
        values = tuple(dict.fromkeys(view.value for view in views))
        *ends, width = np.cumsum([0, *(self._widths[value] for value in values)]).tolist()
        starts = dict(zip(values, ends, strict=True))
        entries = [np.where(e == PADDING, PADDING, e + starts[value]) for value, e in views]
        joined = values[0] if len(values) == 1 else self._step(kinds.Beside(values), width)
        return _View(joined, np.concatenate(entries))


def _with_two_layers(stored: LoadedModel, chain: Sequence[Layer]) -> LoadedModel:
    """Take the two-layer view, of which more can be proved, where the layers have that shape."""
    kinks = [layer for layer in chain if isinstance(layer, Rectify)]
    if len(kinks) != 1 or any(b.sources != (a,) for a, b in pairwise(chain)):
        return stored
    leaks, middle = kinks[0].leaks, chain.index(kinks[0])
    before, after = list(chain[:middle]), list(chain[middle + 1 :])
    if before and isinstance(before[-1], Select) and before[-1].width > before[-1].sources[0].width:
        after.insert(0, before.pop())  # copies of a neuron are still one neuron
    runs = [_dense(before), _dense(after)]
    if np.ptp(leaks) > 1e-15 or not 0 <= leaks[0] < 1 or not all(runs):
        return stored
    positions = positions_in(stored.general.arrays)

    def network(numbers: Callable[[Layer], Layer]) -> Network:
        (W, b), (U, c) = (_multiplied_out([numbers(layer) for layer in run]) for run in runs)
        return Network(W, U, b, c, float(leaks[0]))

    def labelled(layer: Layer) -> Layer:
        if (origin := _trained(layer)) is None:
            return layer
        labels: Any = (positions[origin.source.name].ravel()[origin.places] + 1) * origin.factors
        return replace(layer, **{"offsets" if isinstance(layer, Shift) else "weights": labels})

    if not stored.computed and all(map(_is_plain, runs)):
        labels = network(labelled)
        used = np.sort(np.abs(DeepNetwork.of(labels).parameters()))
        is_each_once = np.array_equal(used, np.arange(len(stored.general.parameters())) + 1)
        return stored.viewed(labels) if is_each_once else stored
    return replace(stored, folded=network(lambda layer: layer))


def _dense(run: Sequence[Layer]) -> list[Layer]:
    """An affine run with trained matrices on whole vectors; empty if the run is anything else."""
    layers: list[Layer] = []
    for layer in run:
        matrix = layer if isinstance(layer, Windowed) else None
        if isinstance(layer, Pooling) and len(layers) > 1:
            matrix = _as_matrix(layers[-2], layers.pop(), layer)
        if matrix is None:
            if not isinstance(layer, Select | Scale | Shift):
                return []
            layers.append(layer)
            continue
        if len(matrix.windows) > 1 or PADDING in matrix.windows or not _trained(matrix):
            return []
        entries = matrix.windows[0]
        if not np.array_equal(entries, np.arange(matrix.sources[0].width)):
            layers.append(Select(matrix.name, len(entries), matrix.sources, entries))
        layers.append(replace(matrix, windows=np.arange(len(entries))[None]))
    return layers if any(isinstance(layer, Windowed) for layer in layers) else []


def _as_matrix(spread: Layer, scale: Layer, pool: Pooling) -> Windowed | None:
    """A matrix product that is spelled (x[:, None] * W).sum(-1)."""
    origin = _trained(scale)
    if not (origin and isinstance(scale, Scale) and isinstance(spread, Select)):
        return None
    if pool.is_max or (pool.divisors != 1).any() or PADDING in pool.windows:
        return None
    if np.ptp(spread.entries[pool.windows], axis=0).any():
        return None
    weights, origin = scale.factors[pool.windows], origin.moved(lambda a: a[pool.windows])
    return Windowed(pool.name, pool.width, (spread,), pool.windows[:1], weights, origin)


def _is_plain(run: Sequence[Layer]) -> bool:
    """A trained matrix and bias. Reordering, or changing signs, changes no norm or distance."""
    kinds_met = []
    for layer in run:
        origin = _trained(layer)
        if isinstance(layer, Scale) and (origin or (np.abs(layer.factors) != 1).any()):
            return False
        if isinstance(layer, Windowed | Shift):
            if origin is None or (np.abs(origin.factors) != 1).any():
                return False
            kinds_met.append(type(layer))
    return kinds_met in ([Windowed], [Windowed, Shift])


def _multiplied_out(run: Sequence[Layer]) -> tuple[Floats, Floats | None]:
    start, main = next((i, layer) for i, layer in enumerate(run) if isinstance(layer, Windowed))
    weights, offsets = main.weights, list[Floats]()
    for layer in reversed(run[:start]):
        if isinstance(layer, Shift):
            offsets.append(weights @ layer.offsets)
        elif isinstance(layer, Select):
            columns = np.zeros((layer.sources[0].width, len(weights)))
            np.add.at(columns, layer.entries, weights.T)
            weights = columns.T
        else:
            weights = layer.apply(weights)
    for layer in run[start + 1 :]:
        if isinstance(layer, Shift):
            offsets.append(layer.offsets)
        else:
            weights = layer.apply(weights.T).T
            offsets = [layer.apply(np.sum(offsets, axis=0)[None])[0]] if offsets else []
    return weights, np.sum(offsets, axis=0) if offsets else None
