"""Sums and products of doubles with their exact rounding errors, and the bounds' constants."""

from typing import Any, TypeAlias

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
    """Dekker's rounded product and its error, which is exact if the product is above FLOOR."""
    (a1, a2), (b1, b2), product = _halves(a), _halves(b), a * b
    return product, (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2


def _halves(a: Doubles) -> tuple[Doubles, Doubles]:
    """Two parts of 26 bits. Rounding the bit pattern spares the overflow of Veltkamp's product."""
    first = ((a.view(np.int64) + np.int64(2**26)) & np.int64(-(2**27))).view(np.float64)
    return first, a - first


def sum_up(a: Doubles, b: Doubles) -> Doubles:
    """The least double that is at least a + b."""
    total, error = two_sum(a, b)
    # Away from 0, neighbouring doubles have neighbouring bit patterns. A sum of 0 is exact.
    step = (error > 0) * np.where(total > 0, 1, -1)
    return np.where(np.isnan(error), np.inf, (total.view(np.int64) + step).view(np.float64))
