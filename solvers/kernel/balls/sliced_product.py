"""The product of two matrices of balls, from a few products of doubles (after Ozaki and others).

Powers of 2 bring all entries below 1. Slice i of a matrix then holds multiples of 2^-(i+1)w of
size at most 2^-iw, and half that for i > 0. The width w is so small that the products of slices
i and j with one sum i + j add up within 53 bits, so BLAS computes them exactly in any order. What
the leading products leave is tiny; it is computed in doubles, with the classical error bound.
No part of a scaled entry lies between 0 and FLOOR, so nothing underflows.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.kernel.balls import triples
from solvers.kernel.balls.triples import SLACK, UNIT, Doubles, Triple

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
    a = triples.scaled(a, -rows[:, None] - columns)
    slices, rests = _slices(a, width, count)
    parts = [*slices, rests[-1]]
    sums = [(size.sum(axis=1), size.sum(axis=0)) for size in map(abs, parts)]
    row_sums, column_sums = map(np.array, zip(*sums, strict=True))
    kept = [part if total.any() else None for part, total in zip(parts, row_sums, strict=True)]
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
    right = triples.scaled(right, left.columns[:, None] - columns)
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
        found = triples.total(list(levels), radius * ((1 + share) * SLACK))
        found = triples.scaled(found, left.rows[rows, None] + columns)
        found = triples.defined_if(left.is_finite[0][rows, None] & is_finite.all(axis=0), found)
        for whole, piece in zip(result, found, strict=True):
            whole[rows] = piece
