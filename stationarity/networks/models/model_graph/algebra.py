"""Tensor operations on signals, turned into layers. Stored factors may be multiplied out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models.model_graph.constants import Constant
from stationarity.networks.models.model_graph.layers import (
    Linear,
    Rectify,
    Scale,
    Select,
    Shift,
    Squash,
    Squashing,
    Sum,
)
from stationarity.networks.models.model_graph.signals import (
    ZERO,
    Signal,
    Value,
    as_signal,
    broadcast,
    einsum_labels,
    is_a_step,
    per_sample,
    share_entries,
)
from stationarity.networks.models.model_graph.windows import Sliding


class Algebra:
    """The operations of the node `name`, on a batch of `samples`. Notes are added to `notes`."""

    def __init__(self, name: str, samples: int, notes: list[str]) -> None:
        self.name, self.samples, self.notes = name, samples, notes

    def require_used(self, inputs: Sequence[object]) -> None:
        """Refuse a parameter that the node's rule lost sight of."""

    def add(self, first: Value, second: Value) -> Value:
        if isinstance(first, Constant):
            if isinstance(second, Constant):
                return replace(first, array=first.numbers + second.numbers, origin=None)
            first, second = second, first
        if isinstance(second, Constant):
            if first.is_step or not (second.stored_as or second.numbers.any()):
                return self._entrywise(np.add, first.is_step, first, second)
            return self._shift(first, second)
        if first.is_step != second.is_step:
            raise InputError("adds a step function, which is not continuous")
        if share_entries(first, second):
            return self._entrywise(np.add, first.is_step, first, second)
        shape = np.broadcast_shapes(first.shape, second.shape)
        left, right = (self.settle(broadcast(term, shape)) for term in (first, second))
        if not np.array_equal(left.cells, right.cells):
            raise InputError("mixes the samples of a batch")
        return Signal.of(Sum(self.name, left.layer.width, (left.layer, right.layer)), left.cells)

    def subtract(self, first: Value, second: Value) -> Value:
        return self.add(first, self.negate(second))

    def negate(self, value: Value) -> Value:
        if isinstance(value, Constant):
            return value.scaled(-1.0)
        return self.multiply(value, Constant(-1.0))

    def multiply(self, first: Value, second: Value) -> Value:
        if isinstance(first, Constant):
            if isinstance(second, Constant):
                if (second.numbers == 1).all():
                    return first
                return replace(first, array=first.numbers * second.numbers, computed_by=self.name)
            first, second = second, first
        if isinstance(second, Signal):
            if not (first.is_step or second.is_step):
                raise InputError("multiplies two values that depend on the input; it is not linear")
            return self._entrywise(np.multiply, first.is_step and second.is_step, first, second)
        spread = math.prod(np.broadcast_shapes(first.shape, second.shape)) > first.cells.size
        first = self.settle(first) if spread and not first.is_step else first
        product = self._entrywise(np.multiply, first.is_step, first, second)
        return replace(product, scaled_by=self.name)

    def divide(self, first: Value, second: Value) -> Value:
        if isinstance(second, Signal) or not second.numbers.all():
            raise InputError("divides by zero or by a value that depends on the input")
        return self.multiply(first, Constant(1 / second.numbers))

    def maximum(self, first: Value, second: Value) -> Value:
        if isinstance(first, Constant):
            first, second = second, first
        if isinstance(second, Constant) and second.numbers.any():
            return self.add(self.maximum(self.subtract(first, second), ZERO), second)
        if (
            isinstance(first, Signal)
            and isinstance(second, Signal)
            and (first.is_step != second.is_step or not share_entries(first, second))
        ):
            raise InputError("compares different units, as max-pooling does; not supported")
        return self._entrywise(np.maximum, is_a_step(first), first, second)

    def minimum(self, first: Value, second: Value) -> Value:
        return self.negate(self.maximum(self.negate(first), self.negate(second)))

    def clip(self, value: Value, low: Value | None, high: Value | None) -> Value:
        """Exporters write the largest float32 for a bound that is absent."""
        for bound, sign, limit in ((low, -1, self.maximum), (high, 1, self.minimum)):
            if isinstance(bound, Constant) and np.all(sign * np.float64(bound.array) >= 3.4e38):
                continue
            value = value if bound is None else limit(value, bound)
        return value

    def absolute(self, value: Value) -> Value:
        return self._entrywise(np.abs, is_a_step(value), value)

    def leaky(self, value: Value, slope: Value) -> Value:
        if isinstance(slope, Signal):
            raise InputError("has a slope that depends on the input")
        if slope.stored_as:
            self.notes.append(f"the slope of {self.name} is held fixed, without weight decay")
        return self._entrywise(
            lambda z, leak: np.where(z > 0, z, leak * z), is_a_step(value), value, slope
        )

    def sign(self, value: Value) -> Value:
        return self._entrywise(np.sign, True, value)

    def compare(self, relation: Callable[..., Any], first: Value, second: Value) -> Value:
        for side in (first, second):
            if isinstance(side, Constant) and side.numbers.any():
                raise InputError("compares with a threshold other than zero")
        if len({side.is_step for side in (first, second) if isinstance(side, Signal)}) > 1:
            raise InputError("compares with a step function, so with a threshold other than zero")
        return self._entrywise(relation, True, first, second)

    def where(self, condition: Value, first: Value, second: Value) -> Value:
        otherwise = self.subtract(Constant(1.0), condition)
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
        if any(isinstance(s, Signal) for s in statistics) or None in statistics[2:]:
            raise InputError("uses the statistics of the batch, which mixes its samples")
        shape = (-1,) + (1,) * (len(value.shape) - 2)
        scale, offset, mean, variance = (
            s.numbers.reshape(shape) if isinstance(s, Constant) else np.array(absent)
            for s, absent in zip(statistics, (1.0, 0.0, 0.0, 1.0), strict=True)
        )
        self.notes.append(
            f"{self.name} is read with its stored statistics; if training used those of each "
            "batch, it saw another objective"
        )
        centred = self.subtract(value, Constant(mean))
        scaled = self.multiply(centred, Constant(scale / np.sqrt(variance + epsilon)))
        return self.add(scaled, Constant(offset))

    def gemm(
        self, first: Value, second: Value, bias: Value | None, alpha: float, beta: float
    ) -> Value:
        product = self.multiply(self.matmul(first, second), Constant(alpha))
        if bias is None or not beta:
            return product
        return self.add(product, self.multiply(bias, Constant(beta)))

    def matmul(self, first: Value, second: Value) -> Value:
        rows = "i" if len(first.shape) > 1 else ""
        columns = "j" if len(second.shape) > 1 else ""
        return self.einsum(f"...{rows}k,...k{columns}->...{rows}{columns}", first, second)

    def einsum(self, equation: str, *operands: Value) -> Value:
        terms, wanted = einsum_labels(equation, [len(operand.shape) for operand in operands])
        if len(operands) == 2 and isinstance(operands[0], Constant):
            operands, terms = operands[::-1], terms[::-1]
        match operands:
            case (Signal() as signal,) if sorted(terms[0]) == sorted(wanted):
                return signal.moved(lambda a: np.einsum(equation, a))
            case (Signal() as signal, Constant() as weights):
                return self._contract(signal, weights, terms[0], terms[1], wanted)
        raise InputError("is not the product of one value and stored weights, so not linear")

    def convolve(
        self, value: Value, kernel: Value, bias: Value | None, sliding: Sliding, groups: int
    ) -> Value:
        """A kernel that covers its whole input is a linear layer."""
        is_plain = not any([*sliding.before, *sliding.after]) and groups == 1
        if (
            not is_plain
            or max(sliding.dilations, default=1) > 1
            or value.shape[1:] != kernel.shape[1:]
        ):
            raise InputError("is a convolution that slides over its input; not supported")
        axes = "uvwxyz"[: len(value.shape) - 2]
        product = self.einsum(f"nc{axes},mc{axes}->nm", value, kernel)
        product = product if bias is None else self.add(product, bias)
        return as_signal(product).moved(lambda a: a.reshape(a.shape + (1,) * len(axes)))

    def total(self, value: Value, axes: Sequence[int] | None, keep: bool) -> Value:
        """A sum over axes is a linear layer, whose weights are the factors before it."""
        signal = self.settle(as_signal(value))
        over = sorted(axis % len(signal.shape) for axis in axes or range(len(signal.shape)))
        groups = self._groups(signal, over)
        layer, count = signal.layer, len(groups) // self.samples
        order = np.argsort(groups[:, 0] // layer.width, kind="stable")
        entries = groups[order[:count]] % layer.width
        factors = np.ones(entries.shape)
        if isinstance(layer, Scale):
            factors, layer = layer.factors[entries], layer.sources[0]
        else:
            self.notes.append(f"the weights of {self.name}, all 1, are treated as variables")
        if isinstance(layer, Select):
            entries, layer = layer.entries[entries], layer.sources[0]
        weights = np.zeros((count, layer.width))
        np.add.at(weights, (np.arange(count)[:, None], entries), factors)
        cells = np.argsort(order).reshape(np.sum(signal.cells, tuple(over), keepdims=keep).shape)
        return Signal.of(Linear(self.name, count, (layer,), weights, frozenset()), cells)

    def squash(self, function: Squashing, value: Value, axis: int = -1) -> Value:
        signal = self.settle(as_signal(value))
        if function != "sigmoid" and len(self._groups(signal, [axis])) != self.samples:
            raise InputError(f"runs along axis {axis}, which is not the outputs of one sample")
        layer = Squash(self.name, signal.layer.width, (signal.layer,), function)
        return Signal.of(layer, signal.cells)

    def settle(self, signal: Signal) -> Signal:
        """The same tensor, as the plain entries of a layer."""
        if signal.is_step:
            raise InputError("takes a step function, which is not continuous")
        order, layer = self._by_sample(signal), signal.layer
        entries, above, below = (
            per_sample(a, order) for a in (signal.cells % layer.width, signal.above, signal.below)
        )
        width, scaled_by = len(entries), signal.scaled_by or self.name
        if not np.array_equal(entries, np.arange(layer.width)):
            layer = Select(self.name, width, (layer,), entries)
        if (above != -below).any():
            if (is_mirrored := np.abs(below) > np.abs(above)).any():
                layer = Scale(scaled_by, width, (layer,), np.where(is_mirrored, -1.0, 1.0))
                above, below = np.where(is_mirrored, [below, above], [above, below])
            leaks = np.full(width, -below[above != 0][0] / above[above != 0][0])
            np.divide(-below, above, out=leaks, where=above != 0)
            layer = Rectify(signal.bent_by or self.name, width, (layer,), leaks + 0.0)
        if (above != 1).any():
            layer = Scale(scaled_by, width, (layer,), above)
        return Signal.of(layer, np.argsort(order.ravel()).reshape(signal.shape))

    def _by_sample(self, signal: Signal) -> Indices:
        """For each sample, its places in the flattened tensor."""
        owners = signal.cells.ravel() // signal.layer.width
        if not owners.size or np.ptp(np.bincount(owners, minlength=self.samples)):
            raise InputError("treats the samples of a batch differently")
        return np.argsort(owners, kind="stable").reshape(self.samples, -1)

    def _groups(self, signal: Signal, axes: Sequence[int]) -> Indices:
        """One row of cells for each slice along the axes, which must lie within a sample."""
        size = math.prod(signal.shape[axis] for axis in axes)
        groups = np.moveaxis(signal.cells, axes, range(-len(axes), 0)).reshape(-1, size)
        if np.ptp(groups // signal.layer.width, axis=1).any():
            raise InputError("runs along an axis that mixes the samples of a batch")
        return groups

    def _shift(self, signal: Signal, offset: Constant) -> Signal:
        signal = self.settle(broadcast(signal, np.broadcast_shapes(signal.shape, offset.shape)))
        values = per_sample(np.broadcast_to(offset.numbers, signal.shape), self._by_sample(signal))
        self._note_if_computed(offset)
        is_shared = math.prod(offset.shape) < len(values)
        layer = Shift(self.name, len(values), (signal.layer,), values, is_shared)
        return Signal.of(layer, signal.cells)

    def _contract(
        self, signal: Signal, weights: Constant, own: str, theirs: str, wanted: str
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
        rows = self._groups(arranged, range(len(kept), len(own)))
        order = [theirs.index(x) for x in others + made + summed]
        matrix = weights.moved(lambda a: np.transpose(a, order).reshape(-1, rows.shape[1]))
        shape = [sizes[x] for x in kept] + [extents[x] for x in made]
        product = self._apply_matrix(arranged, rows, matrix)
        return product.moved(
            lambda a: a.reshape(shape).transpose([(kept + made).index(x) for x in wanted])
        )

    def _apply_matrix(self, signal: Signal, rows: Indices, matrix: Constant) -> Signal:
        """Each row of cells times the transposed matrix."""
        if len(rows) != self.samples:
            raise InputError("applies its weights at several places, as a convolution does")
        self._note_if_computed(matrix)
        count = matrix.shape[0]
        layer = Linear(self.name, count, (signal.layer,), matrix.numbers, matrix.stored_as)
        return Signal.of(layer, rows[:, :1] // rows.shape[1] * count + np.arange(count))

    def _note_if_computed(self, constant: Constant) -> None:
        if constant.computed_by and constant.stored_as:
            self.notes.append(
                f"{constant.computed_by} computes what {self.name} uses from "
                f"{', '.join(sorted(constant.stored_as))}; the variables and any decay are those "
                "of the result, pruned entries included, so training may have seen another "
                "objective"
            )

    def _entrywise(self, function: Callable[..., Any], is_step: bool, *values: Value) -> Signal:
        signals = [value for value in values if isinstance(value, Signal)]
        if not all(share_entries(signals[0], other) for other in signals[1:]):
            raise InputError("combines different units in a way that is neither linear nor a ReLU")
        above, below = (
            np.asarray(function(*sides), float)
            for sides in zip(*map(_at_plus_and_minus_one, values), strict=True)
        )
        cells = np.broadcast_to(signals[0].cells, above.shape)
        bent_by = (signals[0].bent_by or self.name) if (above != -below).any() else ""
        return Signal(signals[0].layer, cells, above, below, is_step, signals[0].scaled_by, bent_by)


def _at_plus_and_minus_one(value: Value) -> tuple[Floats, Floats]:
    return (value.above, value.below) if isinstance(value, Signal) else (value.numbers,) * 2
