"""Read a model node by node, comparing each result with the model's own forward pass.

What is read becomes a network of any depth, with a two-layer view of it if it has that shape.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models.algebra import Algebra
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.graph import (
    PADDING,
    Input,
    Layer,
    LayerValues,
    Pooling,
    Rectify,
    Scale,
    Select,
    Shift,
    Signal,
    Squash,
    Value,
    Windowed,
    as_signal,
    in_order,
    trained_origin,
)
from stationarity.networks.models.network import Network, finite_array

PROBE_CELLS = 2**24  # the declared input is built in full, so it needs a limit
_ROUNDINGS = 1024  # units in the last place of the terms' typical magnitude
_PRECISIONS = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_COARSEST = 0.05  # what is still allowed in half precision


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
    doubt: str | None = None
    """What the source leaves open. Nothing is certified then, and a check says what it assumed."""
    assumed: str = ""
    """How arrays were read that show no architecture."""
    is_squash_optional: bool = False
    """Whether the source gives the value before `squash` as an output too."""
    output_shape: tuple[int, ...] | None = None
    """Of one sample's outputs, if the source is a torch module."""
    sample_shape: tuple[int, ...] = ()
    """The shape of one sample, where the source states it."""

    @property
    def general(self) -> DeepNetwork:
        """The network of any depth, in the model's own arrays."""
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


def unsupported() -> InputError:
    return InputError("is not known to be linear, a ReLU, or max or average pooling")


@contextmanager
def at_node(name: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"{name}: has inputs or attributes that do not fit ({error})") from None


class Probe:
    """A random batch, with samples along `axis`; None for an input that is one sample."""

    def __init__(self, shape: tuple[int, ...], axis: int | None, spread: float = 1) -> None:
        limits.require_within(math.prod(shape), PROBE_CELLS, "entries in the model's input")
        cells = np.arange(math.prod(shape))
        if axis is None:
            self.samples, self.cells = 1, cells.reshape(shape)
        else:
            rest = [size for place, size in enumerate(shape) if place != axis % len(shape)]
            self.samples = shape[axis]
            self.cells = np.moveaxis(cells.reshape(self.samples, *rest), 0, axis)
        # Sixteenths are exact in every floating-point type.
        draws = np.random.default_rng(int(spread)).integers(-48, 49, cells.size)
        self.rows: Floats = (draws * spread / 16).reshape(self.samples, -1)

    def whole(self) -> "Probe":
        """Make it fit for an input of bytes or integers."""
        self.rows = np.abs(np.round(self.rows))
        return self

    @property
    def tensor(self) -> Floats:
        return self.rows.ravel()[self.cells]


class Reading:
    """`precision` is the unit of rounding of the coarsest type that the model has used so far."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.notes, self.precision = probe, list[str](), 2.0**-52
        start = Input("the input", probe.rows.shape[1], ())
        self.input = Signal.of(start, probe.cells)
        self._evaluation = LayerValues(start, probe.rows)

    def meet(self, dtype: str) -> None:
        self.precision = max(self.precision, _PRECISIONS.get(dtype, 0))

    def step(
        self, name: str, rule: Callable[[Algebra], Value], inputs: Sequence[object], theirs: Any
    ) -> Value:
        """Apply a node's rule. `theirs` is what the model itself computed there."""
        with at_node(name):
            do = Algebra(name, self.probe.samples, self.notes)
            ours = rule(do)
            do.require_used(inputs)
            if isinstance(ours, Signal) and not ours.is_step:
                self._compare(*ours.evaluate(self._evaluation), theirs)
        return ours

    def network(self, name: str, output: Value) -> LoadedModel:
        if not isinstance(output, Signal):
            raise InputError(f"{name} does not depend on the input through linear layers")
        with at_node(name):
            output = Algebra(name, self.probe.samples, self.notes).settle(output)
        return _loaded(output.layer, self.notes)

    def confirm(
        self, name: str, stored: LoadedModel, output: Value, probe: Probe, theirs: Any
    ) -> None:
        """Compare the finished network with the model, on a batch that it was not read from."""
        with at_node(name):
            settled = Algebra(name, self.probe.samples, []).settle(as_signal(output))
            start = self.input.layer
            sizes, ours = LayerValues(start, probe.rows)[settled.layer][1], stored(probe.rows)
            self._compare(
                self.laid_out(output, ours), self.laid_out(output, sizes), np.ravel(theirs)
            )

    def laid_out(self, output: Value, rows: Floats) -> Floats:
        """The network's rows, one for each sample, in the flat order of the model's output."""
        cells = Algebra("", self.probe.samples, []).settle(as_signal(output)).cells.ravel()
        if rows.size == cells.size:
            return rows.ravel()[cells]
        return (rows if np.array_equal(cells, np.arange(cells.size)) else rows.T).ravel()

    def _compare(self, ours: Floats, sizes: Floats, theirs: Any) -> None:
        theirs = np.asarray(theirs, float)
        if ours.shape != theirs.shape:
            raise InputError(f"gives the shape {theirs.shape}, where {ours.shape} was understood")
        allowed = min(_ROUNDINGS * self.precision, _COARSEST) * (sizes + self.precision)
        # Where a narrow type overflows, the model says nothing about the function.
        if (wrong := np.isfinite(theirs) & ~(np.abs(ours - theirs) <= allowed)).any():
            raise InputError(
                f"the model's own forward pass gives {theirs[wrong][0]:.7g} on a test input, "
                f"where the linear layers and ReLUs read from it give {ours[wrong][0]:.7g}"
            )


def _loaded(output: Layer, notes: Sequence[str]) -> LoadedModel:
    layers = in_order(output)
    squash = output if isinstance(output, Squash) else None
    layers = layers[:-1] if squash else layers
    if hidden := [layer for layer in layers if isinstance(layer, Squash)]:
        raise InputError(f"{hidden[0].name} is not the last step; only ReLUs may stand there")
    trained = [(layer, origin.source) for layer in layers if (origin := trained_origin(layer))]
    if not trained:
        raise InputError("has no linear layer with weights to train")
    sources = sorted(dict.fromkeys(source for _, source in trained), key=lambda s: s.rank)
    for part, count in Counter(part for source in sources for part in source.parts).items():
        if count > 1:
            raise InputError(
                f"several weights are computed from {part}; weights tied in that way are not "
                "supported"
            )
    # The network starts at the last layer that all data passes through before anything trained.
    uses, start = Counter(source for layer in layers for source in layer.sources), 0
    while uses[layers[start]] == 1 and not trained_origin(layers[start + 1]):
        start += 1
    before, remarks = tuple(layers[1 : start + 1]), list(notes)
    if any(not isinstance(layer, Select) for layer in before):
        names = list(dict.fromkeys(layer.name for layer in before))[:6]
        remarks.append(f"the data is first passed through {', '.join(names)}, held fixed")
    for source in sources:
        if len({layer.name for layer, used in trained if used is source}) > 1:
            remarks.append(f"{source.name} is used in several places, as one variable")
    arrays = {source.name: finite_array(source.array, source.name).copy() for source in sources}
    computed = tuple(source.name for source in sources if source.name not in source.parts)
    stored = with_two_layers(DeepNetwork(arrays, layers[start:]), computed)
    return replace(stored, notes=tuple(dict.fromkeys(remarks)), preprocessing=before, squash=squash)


def with_two_layers(graph: DeepNetwork, computed: tuple[str, ...] = ()) -> LoadedModel:
    """Take the two-layer view, of which more can be proved, where the layers have that shape."""
    stored, chain = LoadedModel(graph, computed=computed), graph.layers[1:]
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

    def network(numbers: Callable[[Layer], Layer]) -> Network:
        (W, b), (U, c) = (_multiplied_out([numbers(layer) for layer in run]) for run in runs)
        return Network(W, U, b, c, float(leaks[0]))

    def labelled(layer: Layer) -> Layer:
        """In place of each weight, its entry of `entries`."""
        if (origin := trained_origin(layer)) is None:
            return layer
        labels: Any = (graph.placed(origin) + 1) * origin.factors
        return replace(layer, **{"offsets" if isinstance(layer, Shift) else "weights": labels})

    view = network(lambda layer: layer)
    if computed or not all(map(_is_plain, runs)):
        return replace(stored, folded=view)
    entries = DeepNetwork.of(network(labelled)).parameters().astype(np.intp)
    is_each_once = np.array_equal(np.sort(np.abs(entries)), np.arange(graph.parameters().size) + 1)
    return LoadedModel(view, graph=graph, entries=entries) if is_each_once else stored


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
        if len(matrix.windows) > 1 or PADDING in matrix.windows or not trained_origin(matrix):
            return []
        entries = matrix.windows[0]
        if not np.array_equal(entries, np.arange(matrix.sources[0].width)):
            layers.append(Select(matrix.name, len(entries), matrix.sources, entries))
        layers.append(replace(matrix, windows=np.arange(len(entries))[None]))
    return layers if any(isinstance(layer, Windowed) for layer in layers) else []


def _as_matrix(spread: Layer, scale: Layer, pool: Pooling) -> Windowed | None:
    """A matrix product that is spelled (x[:, None] * W).sum(-1)."""
    origin = trained_origin(scale)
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
        origin = trained_origin(layer)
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
