"""Monotone functions of balls, from their values at the two ends.

An end is a complex number that holds `high` and `low`. NumPy orders complex numbers by their real
parts first, and since `high` is the rounded sum, that is the exact order of the sums.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from solvers.kernel.balls import triples
from solvers.kernel.balls.error_free import sum_up, two_sum
from solvers.kernel.balls.triples import Triple

_WIDE = 2.0**-12  # below this relative radius, a bound by the derivative is as tight as the ends


def ends(a: Triple) -> tuple[Any, Any]:
    """Rounded outwards."""
    found = []
    for low in (-sum_up(-a.low, a.radius), sum_up(a.low, a.radius)):
        end = np.empty(np.shape(low), complex)
        end.real, end.imag = two_sum(a.high, low)
        found.append(end)
    return found[0], found[1]


def _point(end: Any) -> Triple:
    return Triple(end.real, end.imag, end.imag - end.imag)


def _between(start: Any, stop: Any) -> Triple:
    """It is built up from the start, so that a start of 0 stays exact."""
    width = triples.upper(triples.subtract(_point(stop), _point(start)))
    half = np.maximum(0.5 * width, width - 0.5 * width)  # halving a denormal may round down
    middle = triples.add(_point(start), triples.exact(half))
    return Triple(middle.high, middle.low, sum_up(half, middle.radius))


def _is_finite(pair: tuple[Any, Any]) -> Any:
    return np.isfinite(pair[0]) & np.isfinite(pair[1])


def hull(a: Triple, b: Triple) -> Triple:
    p, q = ends(a), ends(b)
    both = _between(np.minimum(p[0], q[0]), np.maximum(p[1], q[1]))
    return triples.defined_if(_is_finite(p) & _is_finite(q), both)


def maximum(a: Triple, b: Triple) -> Triple:
    gap = a.high - b.high
    winner = triples.where(gap > 0, a, b)
    # The factor 2 outweighs the roundings of this test.
    is_open = ~(abs(gap) >= 2 * (a.radius + b.radius + abs(a.low) + abs(b.low)))
    is_open |= ~np.isfinite(gap)
    if not is_open.any():
        return winner
    p, q = ends(triples.picked(a, is_open)), ends(triples.picked(b, is_open))
    larger = _between(np.maximum(p[0], q[0]), np.maximum(p[1], q[1]))
    return triples.patched(
        winner, is_open, triples.defined_if(_is_finite(p) & _is_finite(q), larger)
    )


def minimum(a: Triple, b: Triple) -> Triple:
    return triples.negative(maximum(triples.negative(a), triples.negative(b)))


def absolute(a: Triple) -> Triple:
    sign = np.where(a.high < 0, -1.0, 1.0)
    return maximum(Triple(sign * a.high, sign * a.low, a.radius), triples.exact(np.float64(0)))


def largest(a: Triple, axis: int | None) -> Triple:
    pair = ends(a)
    found = _between(pair[0].max(axis=axis), pair[1].max(axis=axis))
    return triples.defined_if(_is_finite(pair).all(axis=axis), found)


def ordered(a: Triple, axis: int) -> Triple:
    """The k-th smallest entry grows with every entry."""
    pair = ends(a)
    found = _between(np.sort(pair[0], axis=axis), np.sort(pair[1], axis=axis))
    return triples.defined_if(_is_finite(pair).all(axis=axis, keepdims=True), found)


def corners(a: Triple) -> tuple[Triple, Triple]:
    start, stop = ends(a)
    return _point(start), _point(stop)


def monotone(function: Callable[[Triple], Triple], a: Triple, *, is_even: bool = False) -> Triple:
    """Tighten a function that rises or falls on all of each ball, if it is finite at the ends.

    An even one need only do so from 0 on.
    """
    is_wide = a.radius > _WIDE * np.minimum(abs(a.high), 1.0)
    if not is_wide.any():
        return function(a)
    start, stop = ends(triples.picked(a, is_wide))
    if is_even:
        start, stop = np.maximum(np.maximum(start, -stop), 0), np.maximum(-start, stop)
    result = triples.patched(a, is_wide, hull(function(_point(start)), function(_point(stop))))
    return triples.patched(result, ~is_wide, function(triples.picked(a, ~is_wide)))
