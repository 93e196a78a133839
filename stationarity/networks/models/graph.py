"""The graph that every model is read into.

Its layers say what the model computes for one sample. Nothing trained is multiplied out: each use
of a stored array knows which entries it holds.

A model's tensor is a `KnownArray`, or a `Signal` if it depends on the input. A signal says, for
each entry, which sample and which entry z of a layer it depends on, and what it is at z = 1 and at
z = -1. Every spelling of a ReLU is positively homogeneous in z, so those two values settle it, and
no table of spellings is needed. Reshaping only moves the entries about.
"""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from solvers.kernel import limits
from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models.network import finite_array

Rows: TypeAlias = Any
"""Doubles or an expression, with a row for each sample, or one row for all."""
PADDING = -1
"""In place of an entry's number, it stands for zero."""
Role: TypeAlias = Literal["parameter", "initializer", "literal", "fixed"]
"""torch says what is trained. ONNX does not, so there an array's use decides."""
_ROLES: tuple[Role, ...] = ("parameter", "initializer", "literal", "fixed")


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An array that the model stores, or computes from its `parts`."""

    name: str
    array: Any
    role: Role
    parts: frozenset[str]
    rank: float = np.inf
    """Its place in the model's own order."""


@dataclass(frozen=True, eq=False)
class Origin:
    """A tensor as source.flat[places] * factors, where both have its shape."""

    source: StoredArray
    places: Indices
    factors: Floats
    is_trained: bool

    @classmethod
    def of(cls, source: StoredArray) -> "Origin":
        places = np.arange(np.size(source.array)).reshape(np.shape(source.array))
        return cls(source, places, np.broadcast_to(1.0, places.shape), source.role == "parameter")

    def moved(self, move: Callable[[Any], Any]) -> "Origin":
        picks = np.asarray(move(np.arange(self.places.size).reshape(self.places.shape)), np.intp)
        return replace(self, places=self.places.ravel()[picks], factors=self.factors.ravel()[picks])

    def scaled(self, factors: Any) -> "Origin":
        places, product = np.broadcast_arrays(self.places, self.factors * factors)
        return replace(self, places=places, factors=product)


@dataclass(frozen=True, eq=False)
class KnownArray:
    array: Any
    stored_as: frozenset[str] = frozenset()
    origin: Origin | None = None
    is_step: ClassVar[bool] = False

    @classmethod
    def stored(cls, name: str, array: Any, role: Role, rank: float = np.inf) -> "KnownArray":
        names = frozenset([name])
        if np.asarray(array).dtype.kind in "biuOUS" and role != "parameter":
            return cls(array, names)
        return cls(array, names, origin=Origin.of(StoredArray(name, array, role, names, rank)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.array))

    @property
    def numbers(self) -> Floats:
        return finite_array(self.array, ", ".join(sorted(self.stored_as)) or "a constant")

    @property
    def is_trained(self) -> bool:
        return self.origin is not None and self.origin.is_trained

    def moved(self, move: Callable[[Any], Any], array: Any = None) -> "KnownArray":
        """With its entries rearranged. `array` is the result, if that is known."""
        origin = self.origin and self.origin.moved(move)
        return replace(self, array=move(self.array) if array is None else array, origin=origin)

    def scaled(self, factors: Any) -> "KnownArray":
        origin = self.origin and self.origin.scaled(factors)
        return replace(self, array=self.numbers * factors, origin=origin)

    def taken_as_trained(self, *roles: Role) -> "KnownArray":
        if self.origin is None or self.origin.source.role not in roles:
            return self
        return replace(self, origin=replace(self.origin, is_trained=True))


def computed(operation: str, inputs: Sequence[Any], array: Any) -> Origin | None:
    """The origin of a node's result. Fixed factors and masks keep the stored entries in view."""
    origins: list[Origin] = [x.origin for x in inputs if isinstance(x, KnownArray) and x.origin]
    if not origins:
        return None
    role = min((origin.source.role for origin in origins), key=_ROLES.index)
    leading = [origin for origin in origins if origin.source.role == role]
    others = [
        x.array if isinstance(x, KnownArray) else x
        for x in inputs
        if getattr(x, "origin", None) is not leading[0]
    ]
    if len(leading) == 1:
        main = leading[0]
        divides_it = bool(getattr(inputs[0], "origin", None) is main)
        if operation == "neg":
            return main.scaled(-1.0)
        if operation == "mul" and len(others) == 1:
            return main.scaled(np.asarray(others[0], float))
        if operation == "div" and len(others) == 1 and divides_it:
            return main.scaled(1 / np.asarray(others[0], float))
    parts = frozenset[str]().union(*(origin.source.parts for origin in leading))
    rank = min(origin.source.rank for origin in leading)
    return Origin.of(StoredArray(f"f({', '.join(sorted(parts))})", array, role, parts, rank))


Squashing: TypeAlias = Literal["sigmoid", "softmax", "log_softmax"]


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    width: int
    sources: tuple["Layer", ...]

    def apply(self, *inputs: Floats) -> Floats:
        """One row for each sample, in and out."""
        raise NotImplementedError

    def magnitude(self, *inputs: Floats) -> Floats:
        """A bound on the terms that are added up, which is what rounding errors scale with."""
        return self.apply(*inputs)


class Input(Layer):
    pass


@dataclass(frozen=True, eq=False)
class Scale(Layer):
    factors: Floats
    origin: Origin | None = None

    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0] * self.factors

    def magnitude(self, *inputs: Floats) -> Floats:
        return inputs[0] * np.abs(self.factors)


@dataclass(frozen=True, eq=False)
class Shift(Layer):
    offsets: Floats
    origin: Origin | None = None

    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0] + self.offsets

    def magnitude(self, *inputs: Floats) -> Floats:
        return inputs[0] + np.abs(self.offsets)


@dataclass(frozen=True, eq=False)
class Select(Layer):
    entries: Indices

    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0][:, self.entries]


@dataclass(frozen=True, eq=False)
class Rectify(Layer):
    leaks: Floats

    def apply(self, *inputs: Floats) -> Floats:
        return np.where(inputs[0] > 0, inputs[0], self.leaks * inputs[0])


@dataclass(frozen=True, eq=False)
class Windowed(Layer):
    """The weights, channels x entries, applied to each window. A window's channels are together."""

    windows: Indices
    weights: Floats
    origin: Origin | None

    def apply(self, *inputs: Floats) -> Floats:
        return np.asarray(weighed(inputs[0], self.weights.T, self.windows))

    def magnitude(self, *inputs: Floats) -> Floats:
        # The worst case grows so fast with depth that no comparison could fail.
        return np.asarray(np.sqrt(weighed(inputs[0] ** 2, self.weights.T**2, self.windows)))


@dataclass(frozen=True, eq=False)
class Pooling(Layer):
    """The maximum of each window, or its sum over a divisor. Padding takes no part."""

    windows: Indices
    is_max: bool
    divisors: Floats

    def apply(self, *inputs: Floats) -> Floats:
        seen = picked(inputs[0], self.windows)
        if self.is_max:
            return np.asarray(np.where(self.windows == PADDING, -np.inf, seen).max(axis=-1))
        return np.asarray(seen.sum(axis=-1) / self.divisors)


class Concatenation(Layer):
    def apply(self, *inputs: Floats) -> Floats:
        return np.concatenate(inputs, axis=1)


class Addition(Layer):
    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0] + inputs[1]


@dataclass(frozen=True, eq=False)
class Squash(Layer):
    function: Squashing

    def apply(self, *inputs: Floats) -> Floats:
        if self.function == "sigmoid":
            return np.asarray((1 + np.tanh(inputs[0] / 2)) / 2)
        logs: Floats = inputs[0] - np.logaddexp.reduce(inputs[0], axis=1, keepdims=True)
        return logs if self.function == "log_softmax" else np.exp(logs)

    def pull(self, values: Floats, adjoints: Floats) -> Floats:
        """The adjoints of its input, from its values and their adjoints."""
        if self.function == "sigmoid":
            return adjoints * values * (1 - values)
        if self.function == "softmax":
            return np.asarray(values * (adjoints - (adjoints * values).sum(axis=1, keepdims=True)))
        return np.asarray(adjoints - np.exp(values) * adjoints.sum(axis=1, keepdims=True))

    def magnitude(self, *inputs: Floats) -> Floats:
        return np.broadcast_to(1 + 2 * inputs[0].max(axis=1, keepdims=True), inputs[0].shape)


def weighed(rows: Rows, matrix: Any, windows: Indices) -> Rows:
    products = picked(rows, windows).reshape(-1, len(matrix)) @ matrix
    return products.reshape(len(rows), len(windows) * matrix.shape[1])


def picked(rows: Rows, entries: Indices) -> Rows:
    if (entries == PADDING).any():
        rows = np.concatenate([rows, np.zeros((len(rows), 1))], axis=1)
    elif np.array_equal(entries.ravel(), np.arange(rows.shape[1])):
        return rows.reshape(len(rows), *entries.shape)
    return rows[:, entries]


def trained_origin(layer: Layer) -> Origin | None:
    origin: Origin | None = getattr(layer, "origin", None)
    return origin if origin is not None and origin.is_trained else None


def in_order(output: Layer, known: Container[Layer] = ()) -> list[Layer]:
    """The layers that lead to the output, sources first, without those behind `known` ones."""
    ordered: dict[Layer, None] = {}
    waiting = [] if output in known else [output]
    while waiting:
        if missing := [s for s in waiting[-1].sources if s not in ordered and s not in known]:
            waiting += reversed(missing)
        else:
            ordered[waiting.pop()] = None
    return list(ordered)


class LayerValues:
    """The values of layers on some samples, and their magnitudes. Each is computed once."""

    def __init__(self, start: Layer, samples: Floats) -> None:
        self._known = {start: (samples, np.abs(samples))}

    def __getitem__(self, layer: Layer) -> tuple[Floats, Floats]:
        for ready in in_order(layer, self._known):
            values, sizes = zip(*(self._known[s] for s in ready.sources), strict=True)
            result = ready.apply(*values)
            self._known[ready] = result, np.maximum(ready.magnitude(*sizes), np.abs(result))
        return self._known[layer]


@dataclass(frozen=True, eq=False)
class Signal:
    layer: Layer
    cells: Indices
    """sample * layer.width + entry"""
    above: Floats
    below: Floats
    is_step: bool = False
    """Whether it depends on the sign of z alone, instead of growing with |z|."""
    scaled_by: str = ""
    bent_by: str = ""

    @classmethod
    def of(cls, layer: Layer, cells: Indices) -> "Signal":
        above, below = (np.broadcast_to(z, cells.shape) for z in (1.0, -1.0))
        return cls(layer, cells, above, below)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    def moved(self, move: Callable[[Any], Any]) -> "Signal":
        places = np.asarray(move(np.arange(self.cells.size).reshape(self.shape)), np.intp)
        above, below = self.above.ravel()[places], self.below.ravel()[places]
        return replace(self, cells=self.cells.ravel()[places], above=above, below=below)

    def evaluate(self, evaluation: LayerValues) -> tuple[Floats, Floats]:
        """The values, and the magnitudes that their rounding errors scale with."""
        z, size = (array.ravel()[self.cells] for array in evaluation[self.layer])
        values = np.where(z > 0, self.above, self.below) * np.abs(z)
        return values, size * np.maximum(1, np.abs(self.above) + np.abs(self.below))


Value: TypeAlias = Signal | KnownArray
ZERO = KnownArray(0.0)


def as_signal(value: Value) -> Signal:
    if isinstance(value, KnownArray):
        raise InputError("is set by a value that depends on the input")
    return value


def share_entries(first: Signal, second: Signal) -> bool:
    return first.layer is second.layer and bool((first.cells == second.cells).all())


def broadcast(signal: Signal, shape: tuple[int, ...]) -> Signal:
    return signal if signal.shape == shape else signal.moved(lambda a: np.broadcast_to(a, shape))


def per_sample(array: Any, order: Indices) -> Any:
    rows = array.ravel()[order]
    if (rows != rows[0]).any():
        raise InputError("treats the samples of a batch differently")
    return rows[0]


def einsum_labels(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """An einsum's labels for each operand and for the result, with digits for an ellipsis."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    spans = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    digits = "0123456789"[: max(spans)]
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    spelled = [
        term.replace("...", digits[len(digits) - span :])
        for term, span in zip(terms, spans, strict=True)
    ]
    return spelled, output.replace("...", digits)


@dataclass(frozen=True)
class Sliding:
    """Each has one number for each axis, or one for all, or none for the default."""

    kernel: Sequence[int]
    strides: Sequence[int] = ()
    before: Sequence[int] = ()
    after: Sequence[int] = ()
    dilations: Sequence[int] = ()
    rounds_up: bool = False

    def tables(self, sizes: Sequence[int], *, with_padding: bool = False) -> list[Indices]:
        """For each axis, outputs x the indices seen. `with_padding` counts the padding as seen."""
        given = (self.kernel, self.strides, self.before, self.after, self.dilations)
        settings = [
            np.broadcast_to(numbers if len(numbers) else default, len(sizes)).tolist()
            for numbers, default in zip(given, (1, 1, 0, 0, 1), strict=True)
        ]
        tables = []
        for size, kernel, stride, before, after, dilation in zip(sizes, *settings, strict=True):
            room = size + before + after - (kernel - 1) * dilation - 1
            if min(kernel, stride, dilation) < 1 or min(before, after) < 0:
                raise InputError("has a size, stride, dilation or padding out of range")
            count = (-(-room // stride) if self.rounds_up else room // stride) + 1
            if self.rounds_up and (count - 1) * stride >= size + before:
                count -= 1  # no window starts beyond the image
            if count < 1:
                raise InputError("has a window that is larger than its input")
            limits.require_within(count * kernel, limits.DENSE_CELLS, "entries in the windows")
            seen = np.arange(count)[:, None] * stride + np.arange(kernel) * dilation
            low, length = (0, size + before + after) if with_padding else (before, size)
            tables.append(np.where((seen >= low) & (seen < low + length), seen - low, PADDING))
        return tables


def adaptive(sizes: Sequence[int], counts: Sequence[int]) -> list[Indices]:
    """The tables of a pooling that is given by the size of its result."""
    tables = []
    for size, count in zip(sizes, counts, strict=True):
        outputs = np.arange(count)[:, None]
        starts, ends = outputs * size // count, -(-(outputs + 1) * size // count)
        seen = starts + np.arange((ends - starts).max())
        tables.append(np.where(seen < ends, seen, PADDING))
    return tables


def patches(cells: Indices, tables: Sequence[Indices]) -> Indices:
    """The last axes of `cells` are replaced by those of the outputs, and one for each window."""
    rank, first = len(tables), cells.ndim - len(tables)
    size = math.prod(cells.shape[:first]) * math.prod(table.size for table in tables)
    limits.require_within(size, limits.DENSE_CELLS, "entries in the windows")
    padded = np.pad(cells, [(0, 0)] * first + [(0, 1)] * rank, constant_values=PADDING)
    grids = [
        np.expand_dims(table, [a for a in range(2 * rank) if a not in (axis, rank + axis)])
        for axis, table in enumerate(tables)
    ]
    found: Indices = padded[(..., *grids)]  # type: ignore[arg-type]
    return found.reshape(*found.shape[: cells.ndim], -1)


def counts_seen(tables: Sequence[Indices]) -> Indices:
    """The number of entries in each window."""
    grids = np.ix_(*((table != PADDING).sum(axis=1) for table in tables))
    return np.asarray(math.prod(grids), np.intp)
