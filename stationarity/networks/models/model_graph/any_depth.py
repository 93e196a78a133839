"""From a graph of layers to the steps of a deep network.

Rearranging entries is put off until a window or the output needs it, and equal steps are made
once, so a kink of the model is one kink of the network however often it is used.
"""

import pickle
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models import network_steps as kinds
from stationarity.networks.models.deep import DeepNetwork, positions_in
from stationarity.networks.models.model_graph import layers as read
from stationarity.networks.models.model_graph.constants import Origin, Source
from stationarity.networks.models.model_graph.layers import Layer, names_of
from stationarity.networks.models.model_graph.stored import Stored
from stationarity.networks.models.network import finite_array
from stationarity.networks.models.network_steps import PADDING, Step


def any_depth(output: Layer, notes: Sequence[str]) -> Stored:
    layers = _in_order(output)
    squash = output if isinstance(output, read.Squash) else None
    layers = layers[:-1] if squash else layers
    if hidden := [layer for layer in layers if isinstance(layer, read.Squash)]:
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
    weights = {source.name for layer, source in trained if not isinstance(layer, read.Shift)}
    biases = frozenset(arrays.keys() - weights)
    network = DeepNetwork(arrays, biases, layers[start].width, builder.finished(layers[-1]))
    before, remarks = layers[1 : start + 1], list(notes)
    if any(not isinstance(layer, read.Select) for layer in before):
        remarks.append(f"the data is first passed through {names_of(before)}, held fixed")
    for source in sources:
        if source.name not in source.parts:
            remarks.append(
                f"{source.name} is computed from stored arrays; the variables and any decay are "
                "those of the result, so training may have seen another objective"
            )
        if len({layer.name for layer, used in trained if used is source}) > 1:
            remarks.append(f"{source.name} is used in several places, as one variable")
    return Stored(network, {}, tuple(dict.fromkeys(remarks)), tuple(before), squash)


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


def _require_apart(sources: Sequence[Source]) -> None:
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
        self._steps: list[Step] = []
        self._known: dict[bytes, int] = {}
        self._views = {start: self._whole(0)}

    def add(self, layer: Layer) -> None:
        first, *others = (self._views[source] for source in layer.sources)
        match layer:
            case read.Select():
                view = _View(first.value, first.entries[layer.entries])
            case read.Rectify():
                view = self._rectified(first, layer.leaks)
            case read.Shift():
                view = self._entrywise(kinds.Plus, first, layer.offsets, _trained(layer))
            case read.Scale():
                view = self._entrywise(kinds.Times, first, layer.factors, _trained(layer))
            case read.Windowed():
                view = self._weighed(first, layer)
            case read.Pool():
                view = self._largest(first, layer) if layer.is_max else self._total(first, layer)
            case read.Sum():
                first = self._permuted(first)
                second = _View(others[0].value, others[0].entries[np.argsort(first.entries)])
                step = kinds.Plus((first.value, self._plain(second)))
                view = _View(self._step(step, layer.width), first.entries)
            case read.Join():
                view = self._joined([first, *others])
            case _:
                raise InputError(f"{layer.name} is not supported in a deep network")
        self._views[layer] = view

    def finished(self, output: Layer) -> tuple[Step, ...]:
        """The steps that the output needs."""
        needed = {0, self._plain(self._views[output])}
        for place in range(len(self._steps), 0, -1):
            if place in needed:
                needed.update(self._steps[place - 1].sources)
        numbers = {old: new for new, old in enumerate(sorted(needed))}
        kept = [self._steps[place - 1] for place in numbers if place]
        return tuple(replace(s, sources=tuple(numbers[x] for x in s.sources)) for s in kept)

    def _step(self, step: Step, width: int) -> int:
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
        self, kind: type[Step], view: _View, numbers: Floats, origin: Origin | None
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

    def _weighed(self, view: _View, layer: read.Windowed) -> _View:
        sources, windows = (view.value,), view.at(layer.windows)
        # In the order of the value, a dense layer needs no rearranging at all.
        order = np.argsort(windows[0]) if len(windows) == 1 else np.arange(windows.shape[1])
        step: Step
        if (origin := _trained(layer)) is None:
            step = kinds.Mix(sources, windows[:, order], layer.weights.T[order])
        else:
            factors = origin.factors.T[order] if (origin.factors != 1).any() else None
            step = kinds.Weigh(sources, windows[:, order], self._placed(origin).T[order], factors)
        return self._whole(self._step(step, layer.width))

    def _total(self, view: _View, layer: read.Pool) -> _View:
        windows = view.at(layer.windows)
        if windows.shape[1] == 1:
            view = _View(view.value, windows[:, 0])
        else:
            view = self._whole(self._step(kinds.Total((view.value,), windows), layer.width))
        if (layer.divisors == 1).all():
            return view
        return self._entrywise(kinds.Over, view, layer.divisors, None)

    def _largest(self, view: _View, layer: read.Pool) -> _View:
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
