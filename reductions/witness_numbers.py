"""Long witnesses, between users' fractions and ours. Each distinct value is converted once."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from itertools import starmap

from solvers.kernel.rational import ZERO, Q, fraction
from stationarity.files.arrays import Vector, as_list, vector


def exact_vector(value: object, name: str, length: int) -> Vector:
    entries: Sequence[Fraction] = as_list(value, name)
    if len(entries) != length or set(map(type, entries)) != {Fraction}:
        return vector(entries, name, length)
    convert = cache(lambda above, below: Q(above, below) or ZERO)
    return tuple(starmap(convert, map(Fraction.as_integer_ratio, entries)))


def as_fractions(values: Iterable[Q]) -> tuple[Fraction, ...]:
    return tuple(map(cache(fraction), values))
