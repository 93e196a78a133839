"""Tensor operations, turned into layers. One that mixes samples, or is curved, is refused."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models import graph
from stationarity.networks.models.graph import (
    PADDING,
    ZERO,
    KnownArray,
    Signal,
    Value,
    as_signal,
)

_MIXES = "runs along an axis that mixes the samples of a batch"
EVALUATION = "to judge the evaluation objective instead, call eval() on the model first"


class Algebra:
    """The operations of the node `name`, on a batch of `samples`. Notes are added to `notes`."""

    def __init__(self, name: str, samples: int, notes: list[str]) -> None:
        self.name, self.samples, self.notes = name, samples, notes
        self._used: set[graph.StoredArray] = set()

    def require_used(self, inputs: Sequence[object]) -> None:
        """A parameter that a rule took for a plain number would be missing from the gradient."""
        for given in inputs:
            origin = given.origin if isinstance(given, KnownArray) else None
            if origin and origin.is_trained and origin.source not in self._used:
                raise InputError(
                    f"uses the parameter {origin.source.name} as neither a weight, a bias nor a "
                    "factor; not supported"
                )

    def add(self, first: Value, second: Value) -> Value:
        if isinstance(first, KnownArray):
            if isinstance(second, KnownArray):
                return replace(first, array=first.numbers + second.numbers, origin=None)
            first, second = second, first
        if isinstance(second, KnownArray):
            if first.is_step or not (second.stored_as or second.numbers.any()):
                return self._entrywise(np.add, first.is_step, first, second)
            return self._shift(first, second)
        if first.is_step != second.is_step:
            raise InputError("adds a step function, which is not continuous")
        if graph.share_entries(first, second):
            return self._entrywise(np.add, first.is_step, first, second)
        shape = np.broadcast_shapes(first.shape, second.shape)
        left, right = (self.settle(graph.broadcast(term, shape)) for term in (first, second))
        if not np.array_equal(left.cells, right.cells):
            raise InputError("mixes the samples of a batch")
        return Signal.of(
            graph.Addition(self.name, left.layer.width, (left.layer, right.layer)), left.cells
        )

    def subtract(self, first: Value, second: Value) -> Value:
        return self.add(first, self.negate(second))

    def negate(self, value: Value) -> Value:
        if isinstance(value, KnownArray):
            return value.scaled(-1.0)
        return self.multiply(value, KnownArray(-1.0))

    def multiply(self, first: Value, second: Value) -> Value:
        if isinstance(first, KnownArray):
            if isinstance(second, KnownArray):
                first, second = (second, first) if second.is_trained else (first, second)
                if second.is_trained:
                    raise InputError("multiplies two parameters; not supported")
                return first.scaled(second.numbers)
            first, second = second, first
        spread = math.prod(np.broadcast_shapes(first.shape, second.shape)) > first.cells.size
        if isinstance(second, KnownArray) and spread and np.squeeze(second.array).ndim > 1:
            second = second.taken_as_trained("initializer")  # a matrix, whose sum is still to come
        if isinstance(second, KnownArray) and second.is_trained:
            signal, factors, origin = self._for_each_entry(first, second)
            layer = graph.Scale(self.name, len(factors), (signal.layer,), factors, origin)
            return Signal.of(layer, signal.cells)
        if isinstance(second, Signal):
            if not (first.is_step or second.is_step):
                raise InputError("multiplies two values that depend on the input; it is not linear")
            return self._entrywise(np.multiply, first.is_step and second.is_step, first, second)
        first = self.settle(first) if spread and not first.is_step else first
        product = self._entrywise(np.multiply, first.is_step, first, second)
        return replace(product, scaled_by=self.name)

    def divide(self, first: Value, second: Value) -> Value:
        if isinstance(second, Signal) or not second.numbers.all():
            raise InputError("divides by zero or by a value that depends on the input")
        return self.multiply(first, KnownArray(1 / second.numbers))

    def maximum(self, first: Value, second: Value) -> Value:
        if isinstance(first, KnownArray):
            first, second = second, first
        if isinstance(second, KnownArray) and second.numbers.any():
            return self.add(self.maximum(self.subtract(first, second), ZERO), second)
        if isinstance(first, Signal) and isinstance(second, Signal):
            shape = np.broadcast_shapes(first.shape, second.shape)
            first, second = graph.broadcast(first, shape), graph.broadcast(second, shape)
            if first.is_step != second.is_step or not graph.share_entries(first, second):
                pair = [side.moved(lambda a: a[..., None]) for side in (first, second)]
                return self.reduce("max", self.concatenate(pair, -1), [-1], False)
        return self._entrywise(np.maximum, first.is_step, first, second)

    def minimum(self, first: Value, second: Value) -> Value:
        return self.negate(self.maximum(self.negate(first), self.negate(second)))

    def clip(self, value: Value, low: Value | None, high: Value | None) -> Value:
        """Exporters write the largest float32 for a bound that is absent."""
        for bound, sign, limit in ((low, -1, self.maximum), (high, 1, self.minimum)):
            if isinstance(bound, KnownArray) and np.all(sign * np.float64(bound.array) >= 3.4e38):
                continue
            value = value if bound is None else limit(value, bound)
        return value

    def absolute(self, value: Value) -> Value:
        return self._entrywise(np.abs, value.is_step, value)

    def leaky(self, value: Value, slope: Value) -> Value:
        if isinstance(slope, Signal):
            raise InputError("has a slope that depends on the input")
        if (slope := slope.taken_as_trained("initializer")).is_trained:
            above = self.settle(as_signal(self.maximum(value, ZERO)))
            return self.add(above, self.multiply(self.subtract(value, above), slope))
        return self._entrywise(
            lambda z, leak: np.where(z > 0, z, leak * z), value.is_step, value, slope
        )

    def sign(self, value: Value) -> Value:
        return self._entrywise(np.sign, True, value)

    def compare(self, relation: Callable[..., Any], first: Value, second: Value) -> Value:
        for side in (first, second):
            if isinstance(side, KnownArray) and side.numbers.any():
                raise InputError("compares with a threshold other than zero")
        if len({side.is_step for side in (first, second) if isinstance(side, Signal)}) > 1:
            raise InputError("compares with a step function, so with a threshold other than zero")
        return self._entrywise(relation, True, first, second)

    def where(self, condition: Value, first: Value, second: Value) -> Value:
        otherwise = self.subtract(KnownArray(1.0), condition)
        kept = [
            self.multiply(mask, branch)
            for mask, branch in ((condition, first), (otherwise, second))
            if isinstance(branch, Signal) or branch.numbers.any()
        ]
        if len(kept) == 2:
            return self.add(*kept)
        return kept[0] if kept else ZERO

    def cast(self, value: Value, before: str, after: str) -> Value:
        """Single and double precision both stand for the real numbers."""
        if isinstance(value, Signal) and after not in (before, "float32", "float64"):
            is_raw_data = not value.layer.sources and "float" in after
            is_mask = value.is_step and np.isin([value.above, value.below], (0, 1)).all()
            if not (is_raw_data or is_mask):
                raise InputError(f"rounds its input to {after}")
        return value

    def normalise(self, value: Value, statistics: Sequence[Value | None], epsilon: float) -> Value:
        """Batch normalisation by a stored scale, offset, mean and variance."""
        scale, offset, mean, variance = statistics
        if not (isinstance(mean, KnownArray) and isinstance(variance, KnownArray)):
            raise InputError(
                f"uses the statistics of the batch, which mixes its samples; {EVALUATION}"
            )
        self.notes.append(f"{self.name} uses its stored statistics, as in evaluation")
        shape = (-1,) + (1,) * (len(value.shape) - 2)
        value = self.subtract(value, KnownArray(mean.numbers.reshape(shape)))
        factors: Any = 1.0
        if scale is not None and not _stored(scale).taken_as_trained("initializer").is_trained:
            factors, scale = _stored(scale).numbers, None  # witnesses hold data rounded this way
        factors = factors / np.sqrt(variance.numbers + epsilon)
        value = self.multiply(value, KnownArray(factors.reshape(shape)))
        for given, apply in ((scale, self.multiply), (offset, self.add)):
            if given is not None:
                trained = _stored(given).taken_as_trained("initializer")
                value = apply(value, trained.moved(lambda a: np.reshape(a, shape)))
        return value

    def gemm(
        self, first: Value, second: Value, bias: Value | None, alpha: float, beta: float
    ) -> Value:
        if isinstance(bias, KnownArray):
            bias = bias.taken_as_trained("initializer", "literal")
        product = self.multiply(self.matmul(first, second), KnownArray(alpha))
        if bias is None or not beta:
            return product
        return self.add(product, self.multiply(bias, KnownArray(beta)))

    def matmul(self, first: Value, second: Value) -> Value:
        rows = "i" if len(first.shape) > 1 else ""
        columns = "j" if len(second.shape) > 1 else ""
        return self.einsum(f"...{rows}k,...k{columns}->...{rows}{columns}", first, second)

    def einsum(self, equation: str, *operands: Value) -> Value:
        terms, wanted = graph.einsum_labels(equation, [len(operand.shape) for operand in operands])
        if len(operands) == 2 and isinstance(operands[0], KnownArray):
            operands, terms = operands[::-1], terms[::-1]
        match operands:
            case (Signal() as signal,) if sorted(terms[0]) == sorted(wanted):
                return signal.moved(lambda a: np.einsum(equation, a))
            case (Signal() as signal, KnownArray() as weights):
                return self._contract(signal, weights, terms[0], terms[1], wanted)
        raise InputError("is not the product of one value and stored weights, so not linear")

    def convolve(
        self, value: Value, kernel: Value, bias: Value | None, sliding: graph.Sliding, groups: int
    ) -> Value:
        signal, weights = self.settle(as_signal(value)), _stored(kernel)
        seen = graph.patches(signal.cells, sliding.tables(signal.shape[2:]))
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
        return self._pooled(how, signal, graph.patches(signal.cells, tables), owners, divisors)

    def reduce(self, how: str, value: Value, axes: Sequence[int] | None, keep: bool) -> Signal:
        """The "max", "sum" or "mean" along axes."""
        signal = self.settle(as_signal(value))
        over = sorted(axis % len(signal.shape) for axis in axes or range(len(signal.shape)))
        owners, groups = self._owners(signal, over), _groups(signal, over)
        divisor = groups.shape[1] if how == "mean" else 1
        result = self._pooled(how, signal, groups.reshape(*owners.shape, -1), owners, divisor)
        return result if keep else result.moved(lambda a: a.squeeze(tuple(over)))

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
        layer = graph.Concatenation(self.name, width, tuple(part.layer for part in parts))
        return Signal.of(layer, np.concatenate(cells, axis))

    def squash(self, function: graph.Squashing, value: Value, axis: int = -1) -> Value:
        signal = self.settle(as_signal(value))
        if function != "sigmoid" and self._owners(signal, [axis]).size != self.samples:
            raise InputError(f"runs along axis {axis}, which is not the outputs of one sample")
        layer = graph.Squash(self.name, signal.layer.width, (signal.layer,), function)
        return Signal.of(layer, signal.cells)

    def settle(self, signal: Signal) -> Signal:
        """The same tensor, as the plain entries of a layer."""
        if signal.is_step:
            raise InputError("takes a step function, which is not continuous")
        order, layer = self._by_sample(signal.cells // signal.layer.width), signal.layer
        entries, above, below = (
            graph.per_sample(a, order)
            for a in (signal.cells % layer.width, signal.above, signal.below)
        )
        width, scaled_by = len(entries), signal.scaled_by or self.name
        if not np.array_equal(entries, np.arange(layer.width)):
            layer = graph.Select(self.name, width, (layer,), entries)
        if (above != -below).any():
            if (is_mirrored := np.abs(below) > np.abs(above)).any():
                layer = graph.Scale(scaled_by, width, (layer,), np.where(is_mirrored, -1.0, 1.0))
                above, below = np.where(is_mirrored, [below, above], [above, below])
            leaks = np.full(width, -below[above != 0][0] / above[above != 0][0])
            np.divide(-below, above, out=leaks, where=above != 0)
            layer = graph.Rectify(signal.bent_by or self.name, width, (layer,), leaks + 0.0)
        if (above != 1).any():
            layer = graph.Scale(scaled_by, width, (layer,), above)
        return Signal.of(layer, np.argsort(order.ravel()).reshape(signal.shape))

    def _by_sample(self, owners: Indices) -> Indices:
        """For each sample, the flat places that it owns."""
        if not owners.size or np.ptp(np.bincount(owners.ravel(), minlength=self.samples)):
            raise InputError("treats the samples of a batch differently")
        return np.argsort(owners, axis=None, kind="stable").reshape(self.samples, -1)

    def _shift(self, signal: Signal, offset: KnownArray) -> Signal:
        signal, offsets, origin = self._for_each_entry(signal, offset)
        if origin is not None and not origin.is_trained:
            before = (
                signal.layer.sources[0] if isinstance(signal.layer, graph.Select) else signal.layer
            )
            channels = len(before.weights) if isinstance(before, graph.Windowed) else 0
            is_bias = offset.shape and math.prod(offset.shape) == channels
            if is_bias and origin.source.role != "fixed":
                origin = replace(origin, is_trained=True)
        layer = graph.Shift(self.name, len(offsets), (signal.layer,), offsets, origin)
        return Signal.of(layer, signal.cells)

    def _contract(
        self, signal: Signal, weights: KnownArray, own: str, theirs: str, wanted: str
    ) -> Signal:
        sizes = dict(zip(own, signal.shape, strict=True))
        summed = [label for label in own if label not in wanted]
        kept = [label for label in own if label in wanted]
        made = [label for label in theirs if label in wanted and label not in own]
        others = [label for label in theirs if label not in (*summed, *made)]
        extents = dict(zip(theirs, weights.shape, strict=True))
        if (
            len(sizes) < len(own)
            or len(extents) < len(theirs)
            or any(extents.get(label) != sizes[label] for label in summed)
            or any(extents[label] > 1 for label in others)
        ):
            raise InputError("is not one matrix product for each sample")
        arranged = signal.moved(lambda a: a.transpose([own.index(x) for x in kept + summed]))
        arranged = self.settle(arranged)
        rows = _groups(arranged, range(len(kept), len(own)))
        order = [theirs.index(x) for x in others + made + summed]
        matrix = weights.moved(lambda a: np.transpose(a, order).reshape(-1, rows.shape[1]))
        shape = [sizes[x] for x in kept] + [extents[x] for x in made]
        product = self._weigh(arranged, rows, rows[:, 0] // arranged.layer.width, matrix)
        return product.moved(
            lambda a: a.reshape(shape).transpose([(kept + made).index(x) for x in wanted])
        )

    def _weigh(self, signal: Signal, rows: Indices, owners: Indices, matrix: KnownArray) -> Signal:
        windows, places = self._alike(signal, rows, owners)
        matrix = matrix.taken_as_trained("initializer", "literal")
        count, origin = matrix.shape[0], self._use(matrix)
        if matrix.shape[1] != windows.shape[1]:
            raise InputError("has weights that do not fit its input")
        width, sources = len(windows) * count, (signal.layer,)
        layer = graph.Windowed(self.name, width, sources, windows, matrix.numbers, origin)
        return Signal.of(layer, places[..., None] * count + np.arange(count))

    def _pooled(
        self, how: str, signal: Signal, rows: Indices, owners: Indices, divisors: Any
    ) -> Signal:
        windows, places = self._alike(signal, rows, owners)
        if how == "max" and (windows == PADDING).all(axis=1).any():
            raise InputError("takes the maximum of padding alone")
        order = np.argsort(places.ravel()).reshape(self.samples, -1)
        shares = graph.per_sample(np.broadcast_to(np.asarray(divisors, float), places.shape), order)
        layer = graph.Pooling(
            self.name, len(windows), (signal.layer,), windows, how == "max", shares
        )
        return Signal.of(layer, places)

    def _alike(self, signal: Signal, rows: Indices, owners: Indices) -> tuple[Indices, Indices]:
        """The windows that every sample has, and for each row sample * windows + its window."""
        owners = np.broadcast_to(owners, rows.shape[:-1]).ravel()
        cells, width = rows.reshape(len(owners), -1), signal.layer.width
        if ((cells != PADDING) & (cells // width != owners[:, None])).any():
            raise InputError(_MIXES)
        order = self._by_sample(owners).ravel()
        entries = np.where(cells == PADDING, PADDING, cells % width)[order]
        windows = graph.per_sample(entries, np.arange(entries.size).reshape(self.samples, -1))
        return windows.reshape(-1, cells.shape[1]), np.argsort(order).reshape(rows.shape[:-1])

    def _owners(self, signal: Signal, axes: Sequence[int]) -> Indices:
        """The one sample of each slice along the axes, which are kept."""
        owners = signal.cells // signal.layer.width
        if np.ptp(owners, axis=tuple(axes)).any():
            raise InputError(_MIXES)
        return np.asarray(owners.max(axis=tuple(axes), keepdims=True))

    def _for_each_entry(
        self, signal: Signal, constant: KnownArray
    ) -> tuple[Signal, Floats, graph.Origin | None]:
        signal = self.settle(
            graph.broadcast(signal, np.broadcast_shapes(signal.shape, constant.shape))
        )
        order = self._by_sample(signal.cells // signal.layer.width)
        spread = constant.moved(lambda a: graph.per_sample(np.broadcast_to(a, signal.shape), order))
        return signal, spread.numbers, self._use(spread)

    def _use(self, constant: KnownArray) -> graph.Origin | None:
        if constant.origin is not None:
            self._used.add(constant.origin.source)
        return constant.origin

    def _entrywise(self, function: Callable[..., Any], is_step: bool, *values: Value) -> Signal:
        signals = [value for value in values if isinstance(value, Signal)]
        if not all(graph.share_entries(signals[0], other) for other in signals[1:]):
            raise InputError("combines different units in a way that is neither linear nor a ReLU")
        above, below = (
            np.asarray(function(*sides), float)
            for sides in zip(*map(_at_plus_and_minus_one, values), strict=True)
        )
        cells = np.broadcast_to(signals[0].cells, above.shape)
        bent_by = (signals[0].bent_by or self.name) if (above != -below).any() else ""
        return Signal(signals[0].layer, cells, above, below, is_step, signals[0].scaled_by, bent_by)


def _groups(signal: Signal, axes: Sequence[int]) -> Indices:
    """One row of cells for each slice along the axes."""
    size = math.prod(signal.shape[axis] for axis in axes)
    return np.moveaxis(signal.cells, axes, range(-len(axes), 0)).reshape(-1, size)


def _at_plus_and_minus_one(value: Value) -> tuple[Floats, Floats]:
    return (value.above, value.below) if isinstance(value, Signal) else (value.numbers,) * 2


def _stored(value: Value) -> KnownArray:
    if isinstance(value, Signal):
        raise InputError("has weights that depend on the input, so it is not linear")
    return value
