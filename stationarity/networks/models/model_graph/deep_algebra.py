"""The operations on signals for a network of any depth.

Nothing that was trained is multiplied out: each use of a stored array becomes a layer that knows
which entries it holds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models.model_graph.algebra import Algebra
from stationarity.networks.models.model_graph.constants import Constant, Origin, Source
from stationarity.networks.models.model_graph.layers import (
    Join,
    Pool,
    Scale,
    Select,
    Shift,
    Windowed,
)
from stationarity.networks.models.model_graph.signals import (
    ZERO,
    Signal,
    Value,
    as_signal,
    broadcast,
    per_sample,
    share_entries,
)
from stationarity.networks.models.model_graph.windows import Sliding, patches
from stationarity.networks.models.network_steps import PADDING

_MIXES = "runs along an axis that mixes the samples of a batch"


class DeepAlgebra(Algebra):
    def __init__(self, name: str, samples: int, notes: list[str]) -> None:
        super().__init__(name, samples, notes)
        self._used: set[Source] = set()

    def require_used(self, inputs: Sequence[object]) -> None:
        """A parameter that a rule took for a plain number would be missing from the gradient."""
        for given in inputs:
            origin = given.origin if isinstance(given, Constant) else None
            if origin and origin.is_trained and origin.source not in self._used:
                raise InputError(
                    f"uses the parameter {origin.source.name} as neither a weight, a bias nor a "
                    "factor; not supported"
                )

    def multiply(self, first: Value, second: Value) -> Value:
        if isinstance(first, Constant) and isinstance(second, Signal):
            first, second = second, first
        if isinstance(second, Signal) or (isinstance(first, Signal) and not second.is_trained):
            self._note_if_fixed(second)
            return super().multiply(first, second)
        if isinstance(first, Constant):
            first, second = (second, first) if second.is_trained else (first, second)
            if second.is_trained:
                raise InputError("multiplies two parameters; not supported")
            return first.scaled(second.numbers)
        signal, factors, origin = self._for_each_entry(first, second)
        return Signal.of(
            Scale(self.name, len(factors), (signal.layer,), factors, origin), signal.cells
        )

    def divide(self, first: Value, second: Value) -> Value:
        self._note_if_fixed(second)
        return super().divide(first, second)

    def maximum(self, first: Value, second: Value) -> Value:
        if isinstance(first, Signal) and isinstance(second, Signal):
            shape = np.broadcast_shapes(first.shape, second.shape)
            first, second = broadcast(first, shape), broadcast(second, shape)
            if not share_entries(first, second):
                pair = [side.moved(lambda a: a[..., None]) for side in (first, second)]
                return self.reduce("max", self.concatenate(pair, -1), [-1], False)
        return super().maximum(first, second)

    def leaky(self, value: Value, slope: Value) -> Value:
        if isinstance(slope, Constant):
            slope = slope.taken_as_trained("initializer")
        if isinstance(slope, Signal) or not slope.is_trained:
            return super().leaky(value, slope)
        above = self.settle(as_signal(self.maximum(value, ZERO)))
        return self.add(above, self.multiply(self.subtract(value, above), slope))

    def normalise(self, value: Value, statistics: Sequence[Value | None], epsilon: float) -> Value:
        scale, offset, *running = statistics
        value = super().normalise(value, [None, None, *running], epsilon)
        shape = (-1,) + (1,) * (len(value.shape) - 2)
        for given, apply in ((scale, self.multiply), (offset, self.add)):
            if given is not None:
                trained = _stored(given).taken_as_trained("initializer")
                value = apply(value, trained.moved(lambda a: np.reshape(a, shape)))
        return value

    def gemm(
        self, first: Value, second: Value, bias: Value | None, alpha: float, beta: float
    ) -> Value:
        if isinstance(bias, Constant):
            bias = bias.taken_as_trained("initializer", "literal")
        return super().gemm(first, second, bias, alpha, beta)

    def convolve(
        self, value: Value, kernel: Value, bias: Value | None, sliding: Sliding, groups: int
    ) -> Value:
        signal, weights = self.settle(as_signal(value)), _stored(kernel)
        seen = patches(signal.cells, sliding.tables(signal.shape[2:]))
        owners = self._owners(signal, range(1, len(signal.shape)))
        parts = []
        for windows, channels in zip(
            np.split(seen, groups, axis=1),
            np.split(np.arange(weights.shape[0]), groups),
            strict=True,
        ):
            rows = np.moveaxis(windows, 1, -2)
            rows = rows.reshape(*rows.shape[:-2], -1)
            own = weights.moved(lambda a, kept=channels: a[kept].reshape(len(kept), -1))  # type: ignore[misc]
            product = self._weigh(signal, rows, owners[:, 0], own)
            parts.append(product.moved(lambda a: np.moveaxis(a, -1, 1)))
        result = self.concatenate(parts, 1)
        if bias is None:
            return result
        offsets = _stored(bias).taken_as_trained("initializer", "literal")
        shape = (-1,) + (1,) * (len(signal.shape) - 2)
        return self.add(result, offsets.moved(lambda a: np.reshape(a, shape)))

    def pool(self, how: str, value: Value, tables: Sequence[Indices], divisors: Any = 1) -> Signal:
        """The "max", or the "sum" over `divisors`, of windows along the last axes."""
        signal = self.settle(as_signal(value))
        rank = len(signal.shape)
        owners = self._owners(signal, range(rank - len(tables), rank))
        return self._pooled(how, signal, patches(signal.cells, tables), owners, divisors)

    def reduce(self, how: str, value: Value, axes: Sequence[int] | None, keep: bool) -> Signal:
        """The "max", "sum" or "mean" along axes."""
        signal = self.settle(as_signal(value))
        over = sorted(axis % len(signal.shape) for axis in axes or range(len(signal.shape)))
        owners, groups = self._owners(signal, over), self._groups(signal, over)
        divisor = groups.shape[1] if how == "mean" else 1
        result = self._pooled(how, signal, groups.reshape(*owners.shape, -1), owners, divisor)
        return result if keep else result.moved(lambda a: a.squeeze(tuple(over)))

    def total(self, value: Value, axes: Sequence[int] | None, keep: bool) -> Value:
        return self.reduce("sum", value, axes, keep)

    def pad(self, value: Value, move: Callable[[Any], Any]) -> Signal:
        """`move` rearranges entries and fills in zeros. Samples lie along the first axis."""
        signal = self.settle(as_signal(value))
        owners = self._owners(signal, range(1, len(signal.shape)))
        cells = np.asarray(move(signal.cells - PADDING), np.intp) + PADDING
        if len(cells) != len(owners):
            raise InputError(_MIXES)
        return self._pooled("sum", signal, cells[..., None], owners, 1)

    def concatenate(self, values: Sequence[Value], axis: int) -> Signal:
        if not all(isinstance(value, Signal) for value in values):
            raise InputError("joins constants to values that depend on the input; not supported")
        if len(values) == 1:
            return as_signal(values[0])
        parts = [self.settle(as_signal(value)) for value in values]
        starts = np.cumsum([0, *(part.layer.width for part in parts)]).tolist()
        width = starts.pop()
        cells = [
            part.cells // part.layer.width * width + part.cells % part.layer.width + start
            for part, start in zip(parts, starts, strict=True)
        ]
        layer = Join(self.name, width, tuple(part.layer for part in parts))
        return Signal.of(layer, np.concatenate(cells, axis))

    def _shift(self, signal: Signal, offset: Constant) -> Signal:
        signal, offsets, origin = self._for_each_entry(signal, offset)
        if origin is not None and not origin.is_trained:
            before = signal.layer.sources[0] if isinstance(signal.layer, Select) else signal.layer
            is_bias = isinstance(before, Windowed) and math.prod(offset.shape) == len(
                before.weights
            )
            if is_bias and origin.source.role != "fixed" and offset.shape:
                origin = replace(origin, is_trained=True)
            else:
                self._note_if_fixed(offset)
        layer = Shift(self.name, len(offsets), (signal.layer,), offsets, False, origin)
        return Signal.of(layer, signal.cells)

    def _apply_matrix(self, signal: Signal, rows: Indices, matrix: Constant) -> Signal:
        return self._weigh(signal, rows, rows[:, 0] // signal.layer.width, matrix)

    def _weigh(self, signal: Signal, rows: Indices, owners: Indices, matrix: Constant) -> Signal:
        windows, places = self._alike(signal, rows, owners)
        matrix = matrix.taken_as_trained("initializer", "literal")
        count, origin = matrix.shape[0], self._use(matrix)
        if matrix.shape[1] != windows.shape[1]:
            raise InputError("has weights that do not fit its input")
        width, sources = len(windows) * count, (signal.layer,)
        layer = Windowed(self.name, width, sources, windows, matrix.numbers, origin)
        return Signal.of(layer, places[..., None] * count + np.arange(count))

    def _pooled(
        self, how: str, signal: Signal, rows: Indices, owners: Indices, divisors: Any
    ) -> Signal:
        windows, places = self._alike(signal, rows, owners)
        if how == "max" and (windows == PADDING).all(axis=1).any():
            raise InputError("takes the maximum of padding alone")
        order = np.argsort(places.ravel()).reshape(self.samples, -1)
        shares = per_sample(np.broadcast_to(np.asarray(divisors, float), places.shape), order)
        layer = Pool(self.name, len(windows), (signal.layer,), windows, how == "max", shares)
        return Signal.of(layer, places)

    def _alike(self, signal: Signal, rows: Indices, owners: Indices) -> tuple[Indices, Indices]:
        """The windows that every sample has, and for each row sample * windows + its window."""
        owners = np.broadcast_to(owners, rows.shape[:-1]).ravel()
        cells, width = rows.reshape(len(owners), -1), signal.layer.width
        if ((cells != PADDING) & (cells // width != owners[:, None])).any():
            raise InputError(_MIXES)
        if np.ptp(np.bincount(owners, minlength=self.samples)):
            raise InputError("treats the samples of a batch differently")
        order = np.argsort(owners, kind="stable")
        entries = np.where(cells == PADDING, PADDING, cells % width)[order]
        windows = per_sample(entries, np.arange(entries.size).reshape(self.samples, -1))
        return windows.reshape(-1, cells.shape[1]), np.argsort(order).reshape(rows.shape[:-1])

    def _owners(self, signal: Signal, axes: Sequence[int]) -> Indices:
        """The one sample of each slice along the axes, which are kept."""
        owners = signal.cells // signal.layer.width
        if np.ptp(owners, axis=tuple(axes)).any():
            raise InputError(_MIXES)
        return np.asarray(owners.max(axis=tuple(axes), keepdims=True))

    def _for_each_entry(
        self, signal: Signal, constant: Constant
    ) -> tuple[Signal, Floats, Origin | None]:
        signal = self.settle(broadcast(signal, np.broadcast_shapes(signal.shape, constant.shape)))
        order = self._by_sample(signal)
        spread = constant.moved(lambda a: per_sample(np.broadcast_to(a, signal.shape), order))
        return signal, spread.numbers, self._use(spread)

    def _use(self, constant: Constant) -> Origin | None:
        if constant.origin is not None:
            self._used.add(constant.origin.source)
        return constant.origin

    def _note_if_fixed(self, value: Value) -> None:
        origin = value.origin if isinstance(value, Constant) else None
        if origin and origin.source.role == "initializer" and not origin.is_trained:
            self.notes.append(
                f"{origin.source.name} is held fixed in {self.name}; the file does not say "
                "whether it was trained"
            )


def _stored(value: Value) -> Constant:
    if isinstance(value, Signal):
        raise InputError("has weights that depend on the input, so it is not linear")
    return value
