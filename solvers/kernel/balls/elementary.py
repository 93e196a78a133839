"""Functions of balls: maxima, powers and the elementary functions.

A monotone function is bounded by its values at a ball's two ends. An end is a complex number that
holds `high` and `low`. NumPy orders complex numbers by their real parts first, and since `high` is
the rounded sum, that is the exact order of the sums. Values beyond whole powers come from FLINT.
"""

import math
import os
import threading
from collections.abc import Callable
from typing import Any

import flint
import numpy as np

from solvers.kernel.balls import triples
from solvers.kernel.balls.triples import SLACK, Triple, sum_up, two_sum
from solvers.kernel.rational import Q

_BITS = 192  # far beyond two doubles' 106, and beyond the 128 that stored witnesses were made with
_TINY = 2.0**-1000  # covers a remainder that underflows as a double
_NARROW = 2.0**-70  # a radius so small that a few times as much does no harm
_WIDE = 2.0**-12  # below this relative radius, a bound by the derivative is as tight as the ends
_UNDEFINED = math.nan, math.nan, math.nan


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


class _Precision:
    """FLINT has one precision for the process, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self._users, self._before = 0, 0
        self._new_lock()
        if hasattr(os, "register_at_fork"):  # the thread that holds it is not in the child
            os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = flint.ctx.prec
            self._users += 1
            flint.ctx.prec = _BITS

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                flint.ctx.prec = self._before


PRECISION = _Precision()


def from_arb(ball: Any) -> tuple[float, float, float]:
    """Whatever the first two doubles are, the third bounds what they leave."""
    if not ball.is_finite() or not math.isfinite(high := float(ball)):
        return _UNDEFINED
    rest = ball - high
    low = float(rest)
    bound = (rest - low).abs_upper()
    return high, low, 0.0 if bound.is_zero() else float(bound) * SLACK + _TINY


def to_arb(high: float, low: float, radius: float) -> Any:
    return flint.arb(high, radius) + low if math.isfinite(radius) else flint.arb(math.nan)


def from_rational(number: Any) -> tuple[float, float, float]:
    try:
        rest = (number := Q(number)) - Q(high := float(number))
    except (OverflowError, ValueError):
        return _UNDEFINED
    if not rest:
        return high, 0.0, 0.0
    rest -= Q(low := float(rest))
    return high, low, abs(float(rest)) * SLACK + _TINY if rest else 0.0


def gathered(entries: list[tuple[float, float, float]], shape: tuple[int, ...]) -> Triple:
    return triples.normal(*np.array(entries, float).reshape(-1, 3).T.reshape(3, *shape))


def through_arb(function: Callable[[Any], Any], a: Triple) -> Triple:
    entries = list(zip(*(part.ravel().tolist() for part in a), strict=True))
    with PRECISION:
        found = {
            entry: from_arb(function(to_arb(*entry))) if math.isfinite(entry[2]) else _UNDEFINED
            for entry in dict.fromkeys(entries)
        }
    return gathered([found[entry] for entry in entries], a.high.shape)


def _monotone(function: Callable[[Any], Any], a: Triple, *, is_even: bool = False) -> Triple:
    return monotone(lambda part: through_arb(function, part), a, is_even=is_even)


def _positive(a: Triple) -> Triple:
    return triples.defined_if(triples.lower(a) > 0, a)


def _softplus(x: Any) -> Any:
    return x + (-x).exp().log1p() if x > 0 else x.exp().log1p()


def logaddexp(a: Triple, b: Triple) -> Triple:
    def direct(p: Triple, q: Triple) -> Triple:
        is_first = p.high > q.high
        larger, smaller = triples.where(is_first, p, q), triples.where(is_first, q, p)
        return triples.add(larger, through_arb(_softplus, triples.subtract(smaller, larger)))

    if (a.radius + b.radius < _NARROW).all():
        return direct(a, b)
    return hull(*map(direct, corners(a), corners(b)))


def signed_power(a: Triple, exponent: Q) -> Triple:
    def rising(x: Any) -> Any:
        if x.is_zero():
            return x
        if x > 0 or x < 0:
            return x.sgn() * _raised(abs(x), exponent)
        return flint.arb(0, 1) * _raised(x.abs_upper(), exponent)

    return _monotone(rising, a)


def _raised(x: Any, exponent: Q) -> Any:
    if 2 * exponent == 1:
        return x.sqrt()
    return x ** (flint.arb(int(exponent.numerator)) / int(exponent.denominator))


def power(a: Triple, exponent: Q) -> Triple:
    if exponent.denominator != 1:
        return _monotone(lambda x: _raised(x, exponent), _positive(a))
    whole, one = int(exponent), triples.exact(np.float64(1))
    if whole == 0:
        return triples.defined_if(
            np.isfinite(a.radius), one.moved(lambda p: p + np.zeros(a.high.shape))
        )
    if whole == 1:
        return a
    if whole < 0:
        a = triples.defined_if((triples.lower(a) > 0) | (triples.upper(a) < 0), a)

    def by_squaring(base: Triple) -> Triple:
        result = base = triples.divide(one, base) if whole < 0 else base
        for bit in bin(abs(whole))[3:]:
            result = triples.multiply(result, result)
            result = triples.multiply(result, base) if bit == "1" else result
        return result

    return monotone(by_squaring, a, is_even=whole % 2 == 0)


FUNCTIONS: dict[Any, Callable[..., Triple]] = {
    np.exp: lambda a: _monotone(flint.arb.exp, a),
    np.expm1: lambda a: _monotone(flint.arb.expm1, a),
    np.log: lambda a: _monotone(flint.arb.log, _positive(a)),
    np.log1p: lambda a: _monotone(flint.arb.log1p, a),
    np.sqrt: lambda a: _monotone(flint.arb.sqrt, _positive(a)),
    np.sin: lambda a: through_arb(flint.arb.sin, a),
    np.cos: lambda a: through_arb(flint.arb.cos, a),
    np.tan: lambda a: through_arb(flint.arb.tan, a),
    np.arctan: lambda a: _monotone(flint.arb.atan, a),
    np.sinh: lambda a: _monotone(flint.arb.sinh, a),
    np.cosh: lambda a: _monotone(flint.arb.cosh, a, is_even=True),
    np.tanh: lambda a: _monotone(flint.arb.tanh, a),
    np.logaddexp: logaddexp,
}
