"""Bounds and linear constraints as SciPy spells them, read into rows without rounding or guessing.

SciPy's classes are recognised only if SciPy is loaded already, so that checking loads no solver.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import approximate, brief, rational
from stationarity.files.archive import Array
from stationarity.functions.constraints import CONSTRAINT_KEYS, UNCONSTRAINED, Constraints
from stationarity.functions.operations import Shape

_EXACT_INTEGERS = 2**53


def exact_numbers(value: Any, name: str, absent: float | None = None) -> Array:
    """A copy in doubles, or in rationals if need be. `absent` is the infinity that None means."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().tolist()
    if np.ma.is_masked(value):
        raise InputError(f"{name}: has masked entries")
    try:
        # NumPy would round a long integer that shares a list with a float.
        array = np.asarray(value, object if isinstance(value, list | tuple) else None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: expected an array of real numbers ({error})") from None
    kind, exact = array.dtype.kind, []
    is_short = kind in "biu" and np.abs(array.astype(float)).max(initial=0) < _EXACT_INTEGERS
    if is_short or (kind == "f" and array.dtype.itemsize <= 8):
        doubles = array.astype(float)
    elif kind in "iufO":
        with located(name):
            exact = [_exact_number(entry, absent) for entry in array.reshape(-1)]
        doubles = np.array([*map(approximate, exact)], float).reshape(array.shape)
    else:
        raise InputError(f"{name}: expected real numbers, found {brief(value)}")
    if (is_bad := ~np.isfinite(doubles) & (doubles != absent)).any():
        place = np.argwhere(is_bad)[0].tolist() or ""
        raise InputError(f"{name}{place}: is {doubles[is_bad][0]}, not a finite number")
    if exact and exact != doubles.reshape(-1).tolist():
        exact = [entry if entry == absent else rational(entry) for entry in exact]
        return np.array(exact, object).reshape(array.shape)
    return doubles


def _exact_number(entry: Any, absent: float | None) -> Any:
    if isinstance(entry, np.ndarray) and not entry.shape:
        entry = entry[()]
    if entry is None and absent is not None:
        return absent
    if isinstance(entry, float) or (isinstance(entry, np.floating) and not np.isfinite(entry)):
        return float(entry)
    return rational(entry)


def _doubles(value: Any, name: str, absent: float | None = None) -> Array:
    numbers = exact_numbers(value, name, absent)
    if numbers.dtype == object:
        odd = next((number for number in numbers.flat if approximate(number) != number), None)
        raise InputError(
            f"{name}: a double cannot hold {str(odd)[:40]}; scale the constraint to whole "
            "numbers, or convert it to floats if rounding is meant"
        )
    return numbers


def _sides(lower: Any, upper: Any, shape: Shape) -> tuple[Array, Array]:
    sides, size = [], math.prod(shape)
    for value, name, absent in ((lower, "lower", -math.inf), (upper, "upper", math.inf)):
        side = _doubles(value, name, absent)
        if side.size != 1 and side.shape not in (shape, (size,)):
            raise InputError(f"{name}: expected one number or the shape {shape}, not {side.shape}")
        sides.append(np.broadcast_to(side.reshape(-1), size))
    low, high = sides
    if (low > high).any():
        at = (low > high).argmax()
        raise InputError(f"entry {at}: the lower side {low[at]} is above the upper side {high[at]}")
    return low, high


def bound_rows(lower: Any, upper: Any, shape: Shape) -> Constraints:
    low, high = _sides(lower, upper, shape)
    at = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
    return Constraints(np.arange(len(at)), at, np.ones(len(at)), low[at], high[at])


def matrix_rows(matrix: Any, lower: Any, upper: Any, dimension: int) -> Constraints:
    places: tuple[Array, ...]
    if hasattr(matrix, "tocoo"):
        cells = matrix.tocoo()
        shape, places, entries = cells.shape, (cells.row, cells.col), _doubles(cells.data, "A")
    else:
        dense = np.atleast_2d(_doubles(matrix, "A"))
        shape, places, entries = dense.shape, np.nonzero(dense), dense[dense != 0]
    if len(shape) != 2 or shape[1] != dimension:
        raise InputError(f"A: has the shape {shape}, but x has {dimension:,} entries")
    limits.require_within(shape[0], limits.MATRIX_SIDE, "rows")
    limits.require_within(len(entries), limits.NONZEROS, "nonzeros")
    rows, columns = (place.astype(np.intp) for place in places)
    low, high = _sides(lower, upper, shape[:1])
    return Constraints(rows, columns, entries, low.copy(), high.copy())


def stacked(parts: Sequence[Constraints]) -> Constraints:
    starts = np.cumsum([0, *map(len, parts)])
    rows = [UNCONSTRAINED.rows, *(p.rows + start for p, start in zip(parts, starts, strict=False))]
    rest = ([getattr(p, key) for p in (UNCONSTRAINED, *parts)] for key in CONSTRAINT_KEYS[1:])
    return Constraints(np.concatenate(rows), *map(np.concatenate, rest))


def region_from(bounds: Any, constraints: Any, shape: Shape) -> Constraints | None:
    """All the rows, or None if neither argument is given."""
    if bounds is None and constraints is None:
        return None
    parts = []
    if bounds is not None:
        with located("bounds"):
            parts.append(_bounds(bounds, shape))
    is_list = isinstance(constraints, list | tuple)
    for index, each in enumerate(constraints if is_list else [constraints]):
        if is_list or each is not None:
            with located(f"constraints[{index}]" if is_list else "constraints"):
                parts.append(_constraint(each, shape))
    return stacked(parts)


def is_scipy(value: object, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("scipy.optimize"), name, ()))


def _bounds(bounds: Any, shape: Shape) -> Constraints:
    if is_scipy(bounds, "Bounds"):
        return bound_rows(bounds.lb, bounds.ub, shape)
    size, hint = math.prod(shape), "for two arrays, use scipy.optimize.Bounds(lower, upper)"
    try:
        pairs = np.array(bounds, object)
    except ValueError:
        pairs = np.array(None)
    if pairs.shape not in ((2,), (1, 2), (size, 2), (*shape, 2)) or (
        pairs.shape == (2,) and any(map(np.ndim, pairs))
    ):
        raise InputError(f"expected one pair (lower, upper), or {size:,} of them; {hint}")
    if pairs.shape[:1] == (2,) and pairs.shape[1:] in (shape, (size,)):
        _require_pairs(bounds, pairs, hint)
    return bound_rows(pairs[..., 0], pairs[..., 1], shape)


def _require_pairs(bounds: Any, pairs: Array, hint: str) -> None:
    """`minimize` takes a pair for each variable, and `least_squares` takes (lower, upper)."""
    if pairs.tolist() == np.moveaxis(pairs, 0, -1).tolist():
        return
    try:
        lower, upper = _sides(pairs[0], pairs[1], pairs.shape[1:])
    except InputError:
        return
    if not (lower < upper).all():  # `least_squares` fixes no variable
        return
    is_listed = isinstance(bounds, list) and all(isinstance(pair, tuple) for pair in bounds)
    is_for_minimize = is_listed or any(side is None for side in pairs.flat)
    fixes = any(low is not None and low == high for low, high in pairs.reshape(-1, 2))
    if fixes or not is_for_minimize:
        raise InputError(
            "may be two pairs or (lower, upper); give a list of tuples that fixes no variable, "
            f"or {hint}"
        )


def _constraint(given: Any, shape: Shape) -> Constraints:
    if is_scipy(given, "LinearConstraint"):
        return matrix_rows(given.A, given.lb, given.ub, math.prod(shape))
    if is_scipy(given, "Bounds"):
        return bound_rows(given.lb, given.ub, shape)
    if isinstance(given, Constraints) and given.columns.max(initial=0) < math.prod(shape):
        return given
    found = "a constraint in a dict" if isinstance(given, dict) else type(given).__name__
    raise InputError(
        f"{found} is not supported; state linear constraints as "
        "scipy.optimize.LinearConstraint(A, lower, upper)"
    )


def are_same(first: Constraints, second: Constraints) -> bool:
    """Whether both have the same inequalities, in any order."""
    if all(np.array_equal(getattr(first, k), getattr(second, k)) for k in CONSTRAINT_KEYS):
        return True
    return _inequalities(first) == _inequalities(second)


def _inequalities(constraints: Constraints) -> set[tuple[float, tuple[tuple[int, float], ...]]]:
    terms: list[list[tuple[int, float]]] = [[] for _ in range(len(constraints))]
    cells = (getattr(constraints, key).tolist() for key in CONSTRAINT_KEYS[:3])
    for row, column, entry in zip(*cells, strict=True):
        if entry:
            terms[row].append((column, entry))
    return {
        (sign * side, tuple(sorted((column, sign * entry) for column, entry in row)))
        for sign, sides in ((1, constraints.upper), (-1, constraints.lower))
        for row, side in zip(terms, sides.tolist(), strict=True)
        if sign * side != math.inf
    }
