"""What the .npz files of a function and of its witness share: header, exact numbers, constraints.

Every reader here gives native doubles or indices, whatever type the file has, and never rounds.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import approximate, brief, rational
from stationarity.files import files
from stationarity.functions.constraints import Constraints

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]

CONSTRAINT_KEYS = ("rows", "columns", "entries", "lower", "upper")
MOST_AXES = 32  # NumPy broadcasts no more


def header_array(header: Mapping[str, Any]) -> Array:
    return np.array(json.dumps(header))


def header_of(arrays: Arrays) -> dict[str, Any]:
    """Empty for an archive without one."""
    if (text := arrays.get("header")) is None or text.dtype.kind != "U" or text.shape:
        return {}
    with located("header"):
        header = files.parse_json(str(text).encode(errors="replace"), binary_floats=True)
    return header if isinstance(header, dict) else {}


def small(integers: Any) -> Array:
    """Integers that are not negative, in the narrowest type."""
    array = np.asarray(integers, np.int64)
    return array.astype(np.min_scalar_type(array.max(initial=0)))


def text_array(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)


def exact_array(numbers: Array) -> Array:
    """Doubles as they are, and rationals as text."""
    if numbers.dtype != object:
        return numbers.astype(float).reshape(-1)
    words = [str(rational(number)) for number in numbers.flat]
    limits.require_within(max(map(len, words), default=0), limits.DIGITS, "digits in a number")
    return text_array(" ".join(words))


def read_indices(arrays: Arrays, key: str, limit: int, length: int | None = None) -> Array:
    """Integers from 0 to below `limit`."""
    array = _vector(arrays, key, "iu", "integers", length)
    if array.size and not 0 <= int(array.min()) <= int(array.max()) < limit:
        raise InputError(f"{key}: expected integers from 0 to {limit - 1:,}")
    return array.astype(np.intp)


def read_doubles(
    arrays: Arrays, key: str, length: int | None = None, infinity: float | None = None
) -> Array:
    """Finite doubles, or the one `infinity` that is allowed."""
    array = _vector(arrays, key, "f", "doubles", length).astype(float)
    if (is_bad := ~np.isfinite(array) & (array != infinity)).any():
        raise InputError(f"{key}[{is_bad.argmax()}]: is {array[is_bad][0]}, not a finite number")
    return array


def read_text(arrays: Arrays, key: str) -> bytes:
    if arrays[key].dtype != np.uint8 or arrays[key].ndim != 1:
        raise InputError(f"{key}: expected text, as a vector of uint8")
    return arrays[key].tobytes()


def read_rationals(arrays: Arrays, key: str) -> Array:
    text = read_text(arrays, key).decode(errors="replace")
    with located(key):
        words = text.split(maxsplit=limits.NONZEROS)
        limits.require_within(len(words), limits.NONZEROS, "or more rationals")
        numbers = [*map(rational, words)]
        if any(math.isinf(approximate(number)) for number in numbers):
            raise InputError("a number is beyond the range of doubles")
    return np.array(numbers, object)


def read_exact(arrays: Arrays, key: str, length: int) -> Array:
    is_text = arrays[key].dtype == np.uint8
    numbers = read_rationals(arrays, key) if is_text else read_doubles(arrays, key)
    if len(numbers) != length:
        raise InputError(f"{key}: expected {length:,} numbers, found {len(numbers):,}")
    return numbers


def read_shape(shape: object) -> tuple[int, ...]:
    if not isinstance(shape, list) or len(shape) > MOST_AXES:
        raise InputError(f"shape: expected a short list, found {brief(shape)}")
    if not all(type(side) is int and side > 0 for side in shape):
        raise InputError(f"shape: expected positive integers, found {brief(shape)}")
    limits.require_within(math.prod(shape), limits.VARIABLES, "variables")
    return tuple(shape)


def constraint_arrays(constraints: Constraints) -> dict[str, Array]:
    arrays = {key: getattr(constraints, key) for key in CONSTRAINT_KEYS}
    return arrays | {key: small(arrays[key]) for key in ("rows", "columns")}


def read_constraints(arrays: Arrays, dimension: int) -> Constraints:
    files.require_keys(dict(arrays), CONSTRAINT_KEYS, arrays)
    entries, lower = read_doubles(arrays, "entries"), read_doubles(arrays, "lower", None, -math.inf)
    limits.require_within(len(entries), limits.NONZEROS, "nonzeros in the constraints")
    upper = read_doubles(arrays, "upper", len(lower), math.inf)
    if (lower > upper).any():
        raise InputError(f"constraint {(lower > upper).argmax()}: lower is above upper")
    rows = read_indices(arrays, "rows", len(lower), len(entries))
    columns = read_indices(arrays, "columns", dimension, len(entries))
    return Constraints(rows, columns, entries, lower, upper)


def _vector(arrays: Arrays, key: str, kinds: str, what: str, length: int | None) -> Array:
    array = arrays[key]
    if array.dtype.kind not in kinds or array.dtype.itemsize > 8 or array.ndim != 1:
        raise InputError(f"{key}: expected a vector of {what}, found {array.dtype} {array.shape}")
    if length not in (None, len(array)):
        raise InputError(f"{key}: expected {length:,} {what}, found {len(array):,}")
    return array
