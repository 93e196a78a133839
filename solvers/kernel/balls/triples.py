"""The arithmetic of balls on their three arrays: entry by entry, sums, and matrix products.

A triple stands for the numbers within `radius` of `high + low`. Two things always hold: `high` is
that sum rounded, so |low| <= UNIT |high|; and an entry that may be undefined or has overflowed has
a radius that is not finite, which every formula here passes on.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Doubles: TypeAlias = Any
"""An array or a NumPy scalar."""

UNIT = 2.0**-53
"""One rounding errs by at most this share of its result, unless a product underflows."""
SLACK = 1 + 2.0**-48
"""Makes up for 30 roundings in a bound that is built from nonnegative terms."""
FLOOR = 2.0**-400
"""Far above all that underflow can lose, while its square is not yet a slow denormal."""


def two_sum(a: Doubles, b: Doubles) -> tuple[Doubles, Doubles]:
    """Knuth's rounded sum and its exact error, which is NaN after an overflow."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def two_product(a: Doubles, b: Doubles) -> tuple[Doubles, Doubles]:
    """Dekker's rounded product and its error, which is exact if the product is above FLOOR.

    His proof needs factors whose halves and partial products neither underflow nor overflow, so it
    is applied to the fractions, and the exponents are put back afterwards.
    """
    (p, first), (q, second) = np.frexp(a), np.frexp(b)
    (p1, p2), (q1, q2) = _halves(p), _halves(q)
    error = (((p1 * q1 - p * q) + p1 * q2) + p2 * q1) + p2 * q2
    return a * b, np.ldexp(error, first + second)


def _halves(fraction: Doubles) -> tuple[Doubles, Doubles]:
    """Two parts of 26 bits, for a size from 1/2 to 1. Near the shift, doubles are 2^-26 apart."""
    shift = 1.5 * 2.0**26
    first = (fraction + shift) - shift
    return first, fraction - first


def sum_up(a: Doubles, b: Doubles) -> Doubles:
    """The least double that is at least a + b."""
    total, error = two_sum(a, b)
    # Away from 0, neighbouring doubles have neighbouring bit patterns. A sum of 0 is exact.
    step = (error > 0) * np.where(total > 0, 1, -1)
    return np.where(np.isnan(error), np.inf, (total.view(np.int64) + step).view(np.float64))


class Triple(NamedTuple):
    high: Doubles
    low: Doubles
    radius: Doubles

    def moved(self, move: Callable[[Doubles], Doubles]) -> "Triple":
        return Triple(move(self.high), move(self.low), move(self.radius))

    def is_double(self) -> bool:
        return not (self.radius.any() or self.low.any())


def exact(doubles: Doubles) -> Triple:
    return Triple(doubles, np.zeros(doubles.shape), doubles - doubles)


def normal(high: Doubles, low: Doubles, radius: Doubles) -> Triple:
    high, low = two_sum(high, low)
    return Triple(high, low, radius + (low - low))


def defined_if(mask: Any, a: Triple) -> Triple:
    return a if mask.all() else where(mask, a, exact(np.float64("nan")))


def where(mask: Any, a: Triple, b: Triple) -> Triple:
    return Triple(*(np.where(mask, p, q) for p, q in zip(a, b, strict=True)))


def patched(a: Triple, mask: Any, patch: Triple) -> Triple:
    result = a.moved(np.array)
    for part, new in zip(result, patch, strict=True):
        part[mask] = new
    return result


def picked(a: Triple, mask: Any) -> Triple:
    return a.moved(lambda part: np.broadcast_to(part, mask.shape)[mask])


def negative(a: Triple) -> Triple:
    return Triple(-a.high, -a.low, a.radius)


def upper(a: Triple) -> Doubles:
    return sum_up(a.high, sum_up(a.low, a.radius))


def lower(a: Triple) -> Doubles:
    return 0.0 - upper(negative(a))


def add(a: Triple, b: Triple) -> Triple:
    high, error = two_sum(a.high, b.high)
    lows = a.low + b.low
    low, size = error + lows, abs(lows)
    # Two sums round, and a sum errs by no more than either term. Their errors are doubles, so the
    # bounds cannot underflow to less.
    rounding = UNIT * size + np.minimum(UNIT * abs(low), size)
    return normal(high, low, (a.radius + b.radius + rounding) * SLACK)


def subtract(a: Triple, b: Triple) -> Triple:
    return add(a, negative(b))


def multiply(a: Triple, b: Triple) -> Triple:
    high, low = two_product(a.high, b.high)
    size = abs(high)
    if a.is_double() and b.is_double():
        return normal(high, low, FLOOR * ((size < FLOOR) & (a.high != 0) & (b.high != 0)))
    low = low + (a.high * b.low + a.low * b.high)
    is_inexact = (a.low != 0) | (b.low != 0) | (a.radius != 0) | (b.radius != 0) | (size < FLOOR)
    # In units of UNIT^2 |high|, the four roundings err by 1, 1, 2 and 3, and low * low is 1.
    rounding = (9 * UNIT**2) * size + FLOOR
    reach_a, size_b = abs(a.high) + a.radius, abs(b.high)
    is_inexact = is_inexact & (reach_a != 0) & (size_b + b.radius != 0)
    return normal(
        high, low, (reach_a * b.radius + size_b * a.radius + rounding * is_inexact) * SLACK
    )


def scaled(a: Triple, exponents: Any) -> Triple:
    """a 2^exponents. Only a part that ends below FLOOR can have lost bits."""
    high, low, radius = a.moved(lambda part: np.ldexp(part, exponents))
    is_tiny = (abs(high) < FLOOR) & (a.high != 0)
    is_tiny |= ((abs(low) < FLOOR) & (a.low != 0)) | ((radius < FLOOR) & (a.radius != 0))
    if not is_tiny.any():
        return Triple(high, low, radius + (high - high))
    # Dropping them leaves no part between 0 and FLOOR, which the matrix product relies on.
    high, low = high * (abs(high) >= FLOOR), low * (abs(low) >= FLOOR)
    return Triple(
        high, low, np.where(is_tiny, (radius + 2 * FLOOR) * SLACK, radius) + (high - high)
    )


def divide(a: Triple, b: Triple) -> Triple:
    """For any guess q, x / y - q = (x - q y) / y."""
    exponents = -np.frexp(b.high)[1]  # with b near 1, FLOOR is as small in the quotient
    a, b = scaled(a, exponents), scaled(b, exponents)
    first = a.high / b.high
    product, error = two_product(first, b.high)
    second = ((a.high - product) - error + a.low - first * b.low) / b.high
    guess = normal(first, second, 0.0)
    miss = subtract(a, multiply(guess, b))
    least = np.maximum(lower(b), -upper(b))
    # As least <= 1, this quotient loses nothing to underflow.
    radius = (abs(miss.high) + miss.radius) * SLACK / least * SLACK
    return defined_if(least > 0, Triple(guess.high, guess.low, radius))


def total(terms: Sequence[Doubles], radius: Doubles) -> Triple:
    """The sum of a few arrays of doubles, the largest first."""
    high, low = two_sum(terms[0], terms[1])
    for term in terms[2:]:
        high, error = two_sum(high, term)
        low, lost = two_sum(low, error)
        radius = radius + abs(lost)
    return normal(high, low, radius * SLACK)


def binned(
    a: Triple,
    add_up: Callable[[Doubles], Doubles],
    spread: Callable[[Doubles], Doubles],
    count: Any,
) -> Triple:
    """Sums of `count` terms. `add_up` adds each bin in doubles; `spread` gives each term its bin's.

    Let s be 4 times a bin's sum of sizes. Then q = (x + s) - s and x - q are exact, |q| <= 2 |x|,
    and q is a multiple of the spacing of the doubles at 0.7 s. So is every partial sum of the q,
    which stays below 0.7 s and is therefore exact. This is Rump, Ogita and Oishi's extraction.
    """

    def extracted(parts: list[Doubles]) -> tuple[Doubles, list[Doubles]]:
        scale = spread(4.0 * add_up(sum(map(abs, parts))))
        leading = [(part + scale) - scale for part in parts]
        return add_up(sum(leading)), [p - q for p, q in zip(parts, leading, strict=True)]

    first, rests = extracted([a.high])
    second, rests = extracted([*rests, a.low] if a.low.any() else rests)
    rest = sum(rests)
    share = 2 * UNIT * (count + 1)  # of the sum of sizes: twice what `count` roundings can lose
    radius = add_up(a.radius) * (1 + share) + add_up(abs(rest)) * share
    return total([first, second, add_up(rest)], radius)


# The product of two matrices of balls, from a few products of doubles (after Ozaki and others).
#
# Powers of 2 bring all entries below 1. Slice i of a matrix then holds multiples of 2^-(i+1)w of
# size at most 2^-iw, and half that for i > 0. The width w is so small that the products of slices
# i and j with one sum i + j add up within 53 bits, so BLAS computes them exactly in any order. What
# the leading products leave is tiny; it is computed in doubles, with the classical error bound.
# No part of a scaled entry lies between 0 and FLOOR, so nothing underflows.

_EXACT_BITS = 38  # of a sum's largest term, beyond the 53 that the rest gets: 27 digits in all
_BLOCK_CELLS = 2**17  # of the temporary arrays, which then stay in the processor's cache
_NO_SCALE = -5000  # below the exponent of any product of two doubles


@dataclass(frozen=True)
class Sliced:
    """A matrix as 2^rows (sum of the parts +- radius) 2^columns. It serves its transpose too."""

    rows: Any
    columns: Any
    width: int
    parts: list[Doubles | None]
    """The slices, then the rest, which is rounded once. None stands for zeros."""
    size: Doubles
    radius: Doubles | None
    row_sums: Doubles
    """Of each part's sizes."""
    column_sums: Doubles
    is_finite: tuple[Any, Any]
    """Of each row and of each column."""

    def transposed(self) -> "Sliced":
        parts = [None if part is None else part.T for part in self.parts]
        radius = None if self.radius is None else self.radius.T
        sums, is_finite = (self.column_sums, self.row_sums), self.is_finite[::-1]
        return Sliced(
            self.columns, self.rows, self.width, parts, self.size.T, radius, *sums, is_finite
        )


def sliced(a: Triple) -> Sliced:
    bits = max(*a.high.shape, 2).bit_length()
    width = (52 - bits) // 2  # one bit is spare for adding up to 6 products of slices
    count = max(3, math.ceil((_EXACT_BITS + bits) / width))
    if count > 6:
        raise MemoryError("a matrix is too long for exact products")
    a, is_finite = _finite_part(a)
    exponents = _exponents(a)
    columns = _largest(exponents, axis=0)
    rows = _largest(exponents - columns, axis=1)
    a = scaled(a, -rows[:, None] - columns)
    slices, rests = _slices(a, width, count)
    parts = [*slices, rests[-1]]
    sums = [(size.sum(axis=1), size.sum(axis=0)) for size in map(abs, parts)]
    row_sums, column_sums = map(np.array, zip(*sums, strict=True))
    kept = [part if sizes.any() else None for part, sizes in zip(parts, row_sums, strict=True)]
    radius = a.radius if a.radius.any() else None
    return Sliced(
        rows, columns, width, kept, abs(a.high), radius, row_sums, column_sums,
        (is_finite.all(axis=1), is_finite.all(axis=0)),
    )  # fmt: skip


def _finite_part(a: Triple) -> tuple[Triple, Any]:
    """BLAS need not pass a NaN on, so it never sees one."""
    is_finite = np.isfinite(abs(a.high) + a.radius)
    return a if is_finite.all() else a.moved(lambda part: np.where(is_finite, part, 0.0)), is_finite


def _exponents(a: Triple) -> Any:
    fractions, exponents = np.frexp(abs(a.high) + a.radius)
    exponents[fractions == 0] = 3 * _NO_SCALE
    return exponents


def _largest(exponents: Any, axis: int) -> Any:
    return exponents.max(axis=axis, initial=_NO_SCALE)


def _slices(a: Triple, width: int, count: int) -> tuple[list[Doubles], list[Doubles]]:
    """The slices, and what the first 0, 1, 2, ... of them leave of the midpoint, rounded once."""
    slices, rests = [], [a.high]
    for index in range(1, count + 1):
        shift = 1.5 * 2.0 ** (52 - index * width)  # near it, doubles are 2^-(index width) apart
        slices.append((rests[-1] + shift) - shift)
        rests.append(rests[-1] - slices[-1])
    return slices, [a.high, *(rest + a.low for rest in rests[1:])] if a.low.any() else rests


def product(left: Sliced, right: Triple) -> Triple:
    (height, inner), length = left.size.shape, right.high.shape[1]
    result = Triple(*(np.empty((height, length)) for _ in range(3)))
    step = max(64, _BLOCK_CELLS // max(inner, 1))  # BLAS is slow on fewer columns
    for start in range(0, length, step):
        block = slice(start, start + step)
        _fill(Triple(*(p[:, block] for p in result)), left, Triple(*(p[:, block] for p in right)))
    return result


def _fill(result: Triple, left: Sliced, right: Triple) -> None:
    (height, inner), count = left.size.shape, len(left.parts) - 1
    right, is_finite = _finite_part(right)
    columns = _largest(_exponents(right) + left.columns[:, None], axis=0)
    right = scaled(right, left.columns[:, None] - columns)
    slices, rests = _slices(right, left.width, count)
    rests.reverse()  # part i of the left has yet to meet rests[i]
    size, peaks = abs(right.high), np.array([abs(r).max(axis=0, initial=0.0) for r in rests])
    is_used, has_radius = [piece.any() for piece in slices], right.radius.any()
    # Twice the classical bound, for a sum of `inner` terms and the few roundings around it.
    share = 2 * UNIT * (inner + count + 4)
    step = max(64, _BLOCK_CELLS // 8 // size.shape[1])
    for start in range(0, height, step):
        rows = slice(start, start + step)
        levels = np.zeros((count + 1, *result.high[rows].shape))
        for i, part in enumerate(left.parts):
            if part is not None:
                for j in range(count - i):
                    if is_used[j]:
                        levels[i + j] += part[rows] @ slices[j]
                if peaks[i].any():
                    levels[count] += part[rows] @ rests[i]
        # Two bounds on the sizes of the rounded terms. A slice is at most twice its entry, and a
        # rest at most once.
        terms = np.minimum(
            left.row_sums[:, rows].T @ peaks, (2 * count + 2) * (left.size[rows] @ size)
        )
        radius = share * terms
        if has_radius:
            radius += left.size[rows] @ right.radius
        if left.radius is not None:
            radius += left.radius[rows] @ (size + right.radius)
        found = total(list(levels), radius * ((1 + share) * SLACK))
        found = scaled(found, left.rows[rows, None] + columns)
        found = defined_if(left.is_finite[0][rows, None] & is_finite.all(axis=0), found)
        for whole, piece in zip(result, found, strict=True):
            whole[rows] = piece
