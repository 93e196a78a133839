"""Options as grids of plain values, and their spelling on the command line."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import product
from numbers import Integral, Rational, Real
from typing import Any

import numpy as np

from sat2stat.manifest import Scalar
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief

_WORDS = {"yes": True, "true": True, "no": False, "false": False, "none": None}


def listed(name: str, given: Any) -> list[Any]:
    """One value or several, as a list."""
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not values:
        raise InputError(f"{name}: the list is empty")
    # A set of texts has another order in each process.
    return sorted(values, key=str) if isinstance(given, set | frozenset) else values


def grid(axes: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def stored(name: str, value: Any) -> Scalar:
    """The value as JSON holds it. A fraction becomes a text such as "1/3"."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Rational):
        return f"{value.numerator}/{value.denominator}"
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise InputError(f"{name}: expected finite numbers, texts or truth values, not {brief(value)}")


def restored(value: Scalar) -> Scalar | Fraction:
    is_fraction = isinstance(value, str) and re.fullmatch(r"-?\d+/[1-9]\d*", value)
    return Fraction(str(value)) if is_fraction else value


def parsed(text: str) -> list[Any]:
    """Values with commas between. In JSON's spelling, a text can hold any character."""
    with suppress(ValueError, RecursionError):
        return list(json.loads(f"[{text}]"))
    return [_value(word.strip()) for word in text.split(",")]


def _value(word: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(word)
    return _WORDS.get(word.lower(), word)


def spelled(values: list[Scalar]) -> str:
    """The text that `parsed` reads as these values."""
    plain = ",".join(map(str, values))
    is_faithful = repr(parsed(plain)) == repr(values)
    return plain if is_faithful else json.dumps(values, separators=(",", ":"))[1:-1]
