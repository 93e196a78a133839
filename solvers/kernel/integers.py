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
        if narrow.min(initial=0) > -_BOUND:
            return narrow
    if isinstance(values, np.ndarray):
        return values.astype(object, copy=False)
    return np.fromiter(values, object, len(values))


def largest(values: Integers) -> int:
    """The largest absolute value."""
    return max(int(values.max()), -int(values.min())) if len(values) else 0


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
    if len(values) and is_filled.all():
        return np.asarray(operation.reduceat(values, starts[:-1]))
    result = np.full(len(is_filled), empty, values.dtype)
    if len(values):
        result[is_filled] = operation.reduceat(values, starts[:-1][is_filled])
    return result


def sums(values: Integers, starts: Indices) -> Integers:
    """The sum of each run."""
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


def small_lcm(values: Integers) -> int | None:
    """The least common multiple of positive integers, or None if it does not fit int64."""
    multiple = largest(values) or 1
    while multiple < _BOUND:
        if not len(values := values[multiple % values != 0]):
            return multiple
        multiple = int(gmpy2.lcm(multiple, int(values[0])))
    return None


def lcms(values: Integers, starts: Indices) -> Integers:
    """The least common multiple of each run of positive integers; 1 for an empty one."""
    # Each of them divides the multiple of all, so if that fits, they all do.
    if values.dtype != object and small_lcm(values) is not None:
        return reduce_runs(np.lcm, values, starts, 1)
    return integers(reduce_runs(_BIG_LCM, values.astype(object), starts, 1))
