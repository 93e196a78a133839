"""Arrays of balls: intervals that are sure to hold the true values, to about 30 digits.

`Balls` gives the arithmetic of this folder the notation of a NumPy array. The proofs assume IEEE
doubles that round to nearest and underflow gradually, and a matrix product that adds up the
products of entries, in any order. They assume nothing of the C maths library.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import flint
import numpy as np

from solvers.kernel.balls import elementary, triples
from solvers.kernel.balls.triples import SLACK, Doubles, Triple, sum_up
from solvers.kernel.rational import HALF, Q

_BLOCK_CELLS = 2**13  # the dozens of temporary arrays of one operation then stay in the cache


# An overflow or an undefined value shows in the result, so NumPy need not warn of it.
_quiet = np.errstate(all="ignore")


@_quiet
def _entrywise(function: Callable[..., Triple], *operands: Any) -> "Balls":
    given = [Balls.of(operand).triple for operand in operands]
    whole = np.broadcast(*(a.high for a in given))
    if whole.size <= 2 * _BLOCK_CELLS:
        return _balls(function(*given))
    shape, step = whole.shape, max(1, _BLOCK_CELLS * whole.shape[0] // whole.size)
    result = Triple(*(np.empty(shape) for _ in range(3)))
    is_cut = [a.high.ndim == len(shape) and len(a.high) > 1 for a in given]
    for start in range(0, shape[0], step):
        rows = slice(start, start + step)
        block = [
            Triple(*(part[rows] for part in a)) if cut else a
            for a, cut in zip(given, is_cut, strict=True)
        ]
        for part, piece in zip(result, function(*block), strict=True):
            part[rows] = piece
    return _balls(result)


def _operators(function: Callable[..., Triple]) -> tuple[Callable[..., "Balls"], ...]:
    return lambda a, b: _entrywise(function, a, b), lambda a, b: _entrywise(function, b, a)


class Balls:
    """An array of the intervals high + low +- radius. Neither it nor its sources may be changed.

    An operation's result holds its value for all numbers in the arguments. If that may be undefined
    or too large, the result is not finite, and neither is anything computed from it.
    """

    triple: Triple
    _sliced: triples.Sliced | None = None
    _transpose_of: "Balls | None" = None

    @_quiet
    def __init__(self, high: Any, low: Any, radius: Any) -> None:
        high, low, radius = np.broadcast_arrays(
            *(np.asarray(p, float) for p in (high, low, radius))
        )
        radius = np.where(radius >= 0, radius, np.nan)
        self.triple = triples.normal(high, low, radius).moved(np.asarray)

    @staticmethod
    def of(numbers: Any) -> "Balls":
        """Enclose doubles, integers, rationals or FLINT's balls."""
        if isinstance(numbers, Balls):
            return numbers
        # NumPy would round the integers of a list that also holds a double.
        kind = object if isinstance(numbers, list | tuple) else None
        return _balls(_enclosed(np.asarray(numbers, kind)))

    @property
    def high(self) -> Doubles:
        return self.triple.high

    @property
    def low(self) -> Doubles:
        return self.triple.low

    @property
    def radius(self) -> Doubles:
        return self.triple.radius

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.high.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(self.high.size)

    @property
    def T(self) -> "Balls":
        result = _balls(self.triple.moved(np.transpose))
        result._transpose_of = self
        return result

    def __len__(self) -> int:
        return len(self.high)

    def __getitem__(self, index: Any) -> "Balls":
        return _balls(self.triple.moved(lambda part: part[index]))

    def __repr__(self) -> str:
        return f"Balls({self.high!r}, {self.low!r}, {self.radius!r})"

    def reshape(self, *shape: Any) -> "Balls":
        return _balls(self.triple.moved(lambda part: part.reshape(*shape)))

    def is_finite(self) -> Any:
        """Of each entry."""
        return np.isfinite(self.radius)

    @_quiet
    def lower(self) -> Doubles:
        return triples.lower(self.triple)

    @_quiet
    def upper(self) -> Doubles:
        return triples.upper(self.triple)

    @_quiet
    def magnitude(self) -> Doubles:
        outwards = np.where(self.high < 0, -self.low, self.low)
        return triples.upper(Triple(abs(self.high), outwards, self.radius))

    @_quiet
    def widened(self, radius: Any) -> "Balls":
        return Balls(self.high, self.low, sum_up(self.radius, Balls.of(radius).magnitude()))

    def hull(self, other: Any) -> "Balls":
        return _entrywise(elementary.hull, self, other)

    @_quiet
    def norm_bound(self) -> float:
        """A double that is at least the Euclidean norm of all entries."""
        sizes = np.ravel(self.magnitude())
        if not 0 < (largest := float(sizes.max(initial=0.0))) < math.inf:
            return largest
        # The sum is at least 1, so SLACK also covers the shares and squares that underflow.
        squares = Balls.of(np.square(sizes / largest)).sum().upper()
        return math.nextafter(math.sqrt(squares) * SLACK * largest, math.inf)

    @_quiet
    def sum(self, axis: int | None = None) -> "Balls":
        if axis is None:
            return self.reshape(-1).sum(axis=0)
        sums = triples.binned(
            self.triple,
            lambda terms: terms.sum(axis=axis),
            lambda bins: np.expand_dims(bins, axis),
            self.shape[axis],
        )
        return _balls(sums)

    @_quiet
    def max(self, axis: int | None = None) -> "Balls":
        return _balls(elementary.largest(self.triple, axis))

    __add__, __radd__ = _operators(triples.add)
    __sub__, __rsub__ = _operators(triples.subtract)
    __mul__, __rmul__ = _operators(triples.multiply)
    __truediv__, __rtruediv__ = _operators(triples.divide)

    def __neg__(self) -> "Balls":
        return _balls(triples.negative(self.triple))

    def __abs__(self) -> "Balls":
        return _entrywise(elementary.absolute, self)

    def __pow__(self, exponent: Any) -> "Balls":
        return _entrywise(lambda a: elementary.power(a, Q(exponent)), self)

    def __matmul__(self, other: Any) -> "Balls":
        return _matmul(self, other)

    def __rmatmul__(self, other: Any) -> "Balls":
        return _matmul(other, self)

    def _slices(self) -> triples.Sliced:
        if self._transpose_of is not None:
            return self._transpose_of._slices().transposed()
        if self._sliced is None:
            self._sliced = triples.sliced(self.triple)
        return self._sliced

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a ball is not one number; use lower() or upper()")

    __bool__ = __float__ = __array__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc is np.matmul:
            return _matmul(*operands)
        return _entrywise(_UFUNCS[ufunc], *operands) if ufunc in _UFUNCS else NotImplemented

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        known = _ARRAY_FUNCTIONS.get(function)
        return NotImplemented if known is None else known(*arguments, **options)


def _balls(triple: Triple) -> Balls:
    result = object.__new__(Balls)
    result.triple = triple.moved(np.asarray)
    return result


@_quiet
def _enclosed(numbers: Any) -> Triple:
    kind = numbers.dtype.kind
    if kind not in "fiubO" or numbers.dtype.itemsize > 8:
        raise TypeError(f"balls cannot enclose numbers of type {numbers.dtype}")
    if kind != "O":
        doubles = numbers.astype(float, copy=False)
        if kind == "f" or (abs(doubles) < 2.0**53).all():
            return triples.exact(doubles)
    with elementary.PRECISION:
        entries = [
            elementary.from_arb(x) if isinstance(x, flint.arb) else elementary.from_rational(x)
            for x in numbers.ravel().tolist()
        ]
    return elementary.gathered(entries, numbers.shape)


@_quiet
def _matmul(first: Any, second: Any) -> Balls:
    a, b = Balls.of(first), Balls.of(second)
    if not (0 < a.ndim < 3 and 0 < b.ndim < 3 and a.shape[-1] == b.shape[0]):
        raise ValueError(f"the shapes {a.shape} and {b.shape} cannot be multiplied")
    shape = a.shape[:-1] + b.shape[1:]
    a, b = a if a.ndim == 2 else a[None], b if b.ndim == 2 else b[:, None]
    # The larger matrix keeps its slices: it is the data, which meets many vectors.
    if a.size >= b.size:
        return _balls(triples.product(a._slices(), b.triple)).reshape(shape)
    return _balls(triples.product(b.T._slices(), a.T.triple)).T.reshape(shape)


def chosen(mask: Any, a: Any, b: Any) -> Balls:
    return _balls(triples.where(np.asarray(mask), Balls.of(a).triple, Balls.of(b).triple))


def _concatenate(arrays: Any, axis: int | None = 0) -> Balls:
    parts = zip(*(Balls.of(array).triple for array in arrays), strict=True)
    return _balls(Triple(*(np.concatenate(part, axis=axis) for part in parts)))


_UFUNCS: dict[Any, Callable[..., Triple]] = {
    np.add: triples.add,
    np.subtract: triples.subtract,
    np.multiply: triples.multiply,
    np.divide: triples.divide,
    np.negative: triples.negative,
    np.absolute: elementary.absolute,
    np.maximum: elementary.maximum,
    np.minimum: elementary.minimum,
    **elementary.FUNCTIONS,
}
_ARRAY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: chosen,
    np.concatenate: _concatenate,
    np.broadcast_to: lambda a, shape: _balls(a.triple.moved(lambda p: np.broadcast_to(p, shape))),
    np.sort: _quiet(lambda a, axis=-1: _balls(elementary.ordered(a.triple, axis))),
    np.shape: lambda a: a.shape,
}


@_quiet
def scatter(values: Any, positions: Any, shape: tuple[int, ...]) -> Any:
    """Add each of the doubles or balls to its row-major position in an array of zeros."""
    flat, size = np.ravel(positions), math.prod(shape)

    def add_up(terms: Doubles) -> Doubles:
        return np.bincount(flat, terms, size).astype(float, copy=False)

    def spread_out(part: Doubles) -> Doubles:
        return np.broadcast_to(part, np.shape(positions)).ravel()

    if not isinstance(values, Balls):
        return add_up(spread_out(values)).reshape(shape)
    terms, counts = values.triple.moved(spread_out), np.bincount(flat, minlength=size)
    if counts.max(initial=0) <= 1:
        return _balls(terms.moved(add_up)).reshape(shape)
    return _balls(triples.binned(terms, add_up, lambda bins: bins[flat], counts)).reshape(shape)


def signed_power(values: Any, exponent: Any) -> Any:
    """sign(x) |x|^exponent of doubles or balls, for a positive exponent."""
    if not exponent > 0:
        raise ValueError("a signed power needs a positive exponent")
    if not isinstance(values, Balls):
        return np.sign(values) * np.abs(values) ** float(exponent)
    return _entrywise(lambda a: elementary.signed_power(a, Q(exponent)), values)


# For proofs. `above` and `total` round up, so that an error term can only come out too large.


def length(rows: Balls) -> Balls:
    """The Euclidean norm along the last axis."""
    return Balls.of(signed_power((rows**2).sum(axis=-1), HALF))


def placed(terms: Balls, places: Any, shape: tuple[int, ...]) -> Balls:
    """`scatter`, for balls alone."""
    return Balls.of(scatter(terms, places, shape))


def above(balls: Balls) -> float:
    """A double that the sum of all entries does not exceed."""
    return float(balls.sum().upper())


def total(*terms: float) -> float:
    return above(Balls.of(np.array(terms, float)))
