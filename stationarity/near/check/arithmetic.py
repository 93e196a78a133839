"""What the rules share: checks of a witness's arrays, and sums that are rounded the safe way."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices, Mask
from solvers.kernel.balls import Balls, scatter, signed_power
from solvers.kernel.rational import HALF, Q, rational
from stationarity.exact.check.outcome import require
from stationarity.near.check.witness import Exact


def require_doubles(array: Any, shape: tuple[int, ...], what: str) -> None:
    require(is_array(array, shape, "d"), f"{what} must be doubles of shape {shape}")
    require(bool(np.isfinite(array).all()), f"{what} must be finite")


def is_array(array: Any, shape: tuple[int, ...], codes: str) -> bool:
    """`codes` are NumPy's letters for types. A subclass, such as a masked array, is refused."""
    is_plain = type(array) in (np.ndarray, np.float64)
    return is_plain and array.shape == shape and array.dtype.char in codes


def enclosed(point: Exact, dimension: int, what: str) -> Balls:
    """A point of doubles or of rationals, once it is known to be one."""
    if not is_array(point, (dimension,), "O"):
        require_doubles(point, (dimension,), what)
        return Balls.of(point)
    require(set(map(type, point)) <= {Q, Fraction, int}, f"{what} must be exact numbers")
    return Balls.of(rationals(point))


def rationals(array: Exact) -> Exact:
    return np.array([rational(value) for value in array.tolist()], object)


def is_size(number: Any) -> bool:
    """Whether this is a finite number, not negative, that a double holds exactly."""
    is_double = isinstance(number, float) or (type(number) is int and abs(number) < 2**53)
    return is_double and 0 <= number < math.inf


def is_finite(balls: Balls) -> bool:
    return bool(balls.is_finite().all())


def length(rows: Balls) -> Balls:
    """The Euclidean norm along the last axis."""
    return Balls.of(signed_power((rows**2).sum(axis=-1), HALF))


def between(lower: Floats, upper: Floats) -> Balls:
    return Balls.of(lower).hull(Balls.of(upper))


def chosen(mask: Mask, first: Any, second: Any) -> Balls:
    return Balls.of(np.where(mask, first, second))


def placed(terms: Balls, places: Indices, shape: tuple[int, ...]) -> Balls:
    """Each term is added to its flat place in an array of zeros."""
    return Balls.of(scatter(terms, places, shape))


def above(balls: Balls) -> float:
    """A double that the sum of all entries does not exceed."""
    return float(balls.sum().upper())


def total(*terms: float) -> float:
    return above(Balls.of(np.array(terms, float)))
