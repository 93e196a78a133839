"""Arrays of exact integers of any size.

An array is int64 where a bound proves that nothing overflows, and holds big integers as objects
otherwise. Each operation here works out that bound first, so its callers are the same code at any
size of number. An int64 array never holds -2**63, so `abs` and negation are always safe.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]

_BOUND = 2**63
# NumPy's own versions for objects use Python's integers, whose gcd is quadratic.
_BIG_GCD = np.frompyfunc(gmpy2.gcd, 2, 1)
_BIG_LCM = np.frompyfunc(gmpy2.lcm, 2, 1)


def integers(values: Sequence[Any] | Integers) -> Integers:
    """Python's or GMP's integers as int64 if they all fit, and as they are if not."""
    with suppress(OverflowError):
        narrow = (
            values.astype(np.int64, copy=False)
            if isinstance(values, np.ndarray)
            else np.fromiter(values, np.int64, len(values))
        )
        if extremes(narrow)[0] > -_BOUND:
            return narrow
    if isinstance(values, np.ndarray):
        return values.astype(object, copy=False)
    return np.fromiter(values, object, len(values))


def extremes(values: Integers) -> tuple[int, int]:
    """The least and the greatest of the values and 0."""
    # On short arrays, finding the places takes a fraction of the time of `max` and `min`.
    if not values.size:
        return 0, 0
    low, high = int(values.item(values.argmin())), int(values.item(values.argmax()))
    return low if low < 0 else 0, high if high > 0 else 0


def largest(values: Integers) -> int:
    """The largest absolute value."""
    low, high = extremes(values)
    return high if high > -low else -low


def times(first: Integers, second: Integers) -> Integers:
    """The product, entry by entry; an array of one entry multiplies all of the other."""
    is_narrow = first.dtype != object and second.dtype != object
    if is_narrow and largest(first) * largest(second) >= _BOUND:
        first = first.astype(object)
    product: Integers = first * second
    return product


def reduce_runs(operation: Any, values: NDArray[Any], starts: Indices, empty: Any) -> NDArray[Any]:
    """A ufunc folded over each values[starts[i]:starts[i + 1]]; `empty` where that is empty."""
    is_filled = starts[1:] > starts[:-1]
    if len(values) and np.count_nonzero(is_filled) == len(is_filled):
        return np.asarray(operation.reduceat(values, starts[:-1]))
    result = np.full(len(is_filled), empty, values.dtype)
    if len(values):
        result[is_filled] = operation.reduceat(values, starts[:-1][is_filled])
    return result


def sums(values: Integers, starts: Indices) -> Integers:
    """The sum of each run."""
    if values.dtype != object and largest(values) * len(values) < _BOUND:
        before = np.zeros(len(values) + 1, np.int64)
        np.add.accumulate(values, out=before[1:])  # far quicker than `reduceat` on short runs
        before = before[starts]
        return before[1:] - before[:-1]
    longest = int((starts[1:] - starts[:-1]).max(initial=0))
    if values.dtype != object and largest(values) * longest >= _BOUND:
        values = values.astype(object)
    return reduce_runs(np.add, values, starts, 0)


def gcd(first: Integers, second: Integers) -> Integers:
    is_narrow = first.dtype != object and second.dtype != object
    return np.gcd(first, second) if is_narrow else np.asarray(_BIG_GCD(first, second))


def gcds(values: Integers, starts: Indices) -> Integers:
    """The greatest common divisor of each run; 0 for an empty one."""
    return abs(reduce_runs(_BIG_GCD if values.dtype == object else np.gcd, values, starts, 0))


def common_divisors(values: Integers, starts: Indices, positive: Integers) -> Integers:
    """The greatest common divisor of each run and its entry of `positive`."""
    if object in (values.dtype, positive.dtype) or (positive & (positive - 1)).any():
        return gcd(gcds(values, starts), positive)
    bits = reduce_runs(np.bitwise_or, values, starts, 0) | positive
    return np.asarray(bits & -bits)  # with a power of two, it is the lowest bit that any has


def small_lcm(values: Integers) -> int | None:
    """The least common multiple of positive integers, or None if it does not fit int64."""
    multiple = largest(values) or 1
    while multiple < _BOUND:
        if multiple == 1 or not len(values := values[multiple % values != 0]):
            return multiple
        multiple = int(gmpy2.lcm(multiple, int(values[0])))
    return None


def lcms(values: Integers, starts: Indices) -> Integers:
    """The least common multiple of each run of positive integers; 1 for an empty one."""
    # Each of them divides the multiple of all, so if that fits, they all do.
    if values.dtype != object and small_lcm(values) is not None:
        return reduce_runs(np.lcm, values, starts, 1)
    return integers(reduce_runs(_BIG_LCM, values.astype(object), starts, 1))
