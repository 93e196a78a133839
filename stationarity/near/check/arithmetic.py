"""Small operations on balls that the rules share.

Each result encloses the true value. `above` and `total` leave balls for a double, and round up, so
that an eta or a gamma can only come out too large.
"""

from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices, Mask
from solvers.kernel.balls import Balls, scatter, signed_power
from solvers.kernel.rational import HALF, rational
from stationarity.near.check.witness import Exact


def rationals(array: Exact) -> Exact:
    return np.array([rational(value) for value in array.tolist()], object)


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
