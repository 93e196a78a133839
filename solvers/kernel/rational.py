"""Exact numbers: reading, printing, and crossing to and from floating point."""

import math
import numbers
import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING

from solvers.kernel import limits
from solvers.kernel.errors import InputError

# gmpy2's rationals are ten times faster than Fraction. They have its interface but no stubs.
if TYPE_CHECKING:
    Q = Fraction
else:
    from gmpy2 import mpq as Q

ZERO, HALF, ONE = Q(0), Q(1, 2), Q(1)

_RATIO = re.compile(r"([-+]?\d+)(?:\s*/\s*(\d+))?", re.ASCII)
_DECIMAL = re.compile(r"([-+]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([-+]?\d+))?", re.ASCII)


def rational(value: object) -> Q:
    """Text means what it spells ("0.1" is 1/10); a float means its binary value."""
    if type(value) is Q:
        return value
    if type(value) is int:
        return Q(value)
    if isinstance(value, str | Decimal):
        return _parse(str(value))
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        return Q(int(value.numerator), int(value.denominator))
    if isinstance(value, numbers.Real) and hasattr(value, "as_integer_ratio"):
        if isinstance(value, bool) or not math.isfinite(value):
            raise InputError(f"{value} is not a finite number")
        return Q(*value.as_integer_ratio())
    raise InputError(f"expected a number, found {brief(value)}")


@lru_cache(maxsize=4096)
def _parse(text: str) -> Q:
    limits.require_within(len(text), limits.DIGITS, "digits in a number")
    if match := _RATIO.fullmatch(text.strip()):
        denominator = Q(match[2] or 1)
        if not denominator:
            raise InputError(f"{brief(text)} divides by zero")
        return Q(match[1].removeprefix("+")) / denominator
    if match := _DECIMAL.fullmatch(text.strip()):
        sign, whole, decimals, power = match.groups("")
        exponent = int(Q(power.removeprefix("+") or 0))
        limits.require_within(abs(exponent), limits.EXPONENT, "as the size of an exponent")
        magnitude = Q(whole + decimals) * Q(10) ** (exponent - len(decimals))
        return -magnitude if sign == "-" else magnitude
    raise InputError(f'{brief(text)} is not a number (write 3, 0.25 or "-7/2")')


def brief(value: object) -> str:
    """A value as an error message may quote it."""
    try:
        text = "null" if value is None else repr(value)
    except ValueError:  # an integer too long to print
        return "a very long number"
    return text if len(text) <= 40 else text[:37] + "..."


def bit_size(value: Q) -> int:
    """About the bits that multiplying by a value adds to a fraction; 0 for 1 and -1."""
    return value.numerator.bit_length() + value.denominator.bit_length() - 2


def fraction(value: Q) -> Fraction:
    above, below = int(value.numerator), int(value.denominator)
    return Fraction(above) if below == 1 else Fraction(above, below)


def spell(value: Q | float) -> str:
    """An exact number as files hold it: "3", "-7/2" or "inf"."""
    return "inf" if value == math.inf else str(rational(value))


def approximate(value: Q | float) -> float:
    """The nearest double, or an infinity where there is none."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
