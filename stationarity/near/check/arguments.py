"""The function, the point and the constraints that a user means.

`certify`, `save_function` and `check_certificate` all read their arguments here, so they cannot
differ on what these mean. No number is rounded, and what has two readings is refused. A witness
counts only if it is for this very function, point and constraints.

Bounds and constraints are spelled as in SciPy. Its classes are recognised only if it is loaded
already, so that checking loads no solver.
"""

import functools
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.limits import checking_memory
from solvers.kernel.model import CONSTANT
from solvers.kernel.rational import ONE, ZERO, approximate, brief, rational
from stationarity.exact.check import Check
from stationarity.files.archive import Array
from stationarity.files.files import PathLike
from stationarity.functions.expression import Expression
from stationarity.functions.function import UNCONSTRAINED, Constraints, Function
from stationarity.functions.function_file import (
    CONSTRAINT_KEYS,
    StoredFunction,
    read_function,
    write_function,
)
from stationarity.functions.lowering import lowered
from stationarity.functions.node import Operand, lift
from stationarity.functions.operations import Shape
from stationarity.functions.tracing import require_same_value, trace, trace_array
from stationarity.near.check.claims import check_near
from stationarity.near.check.witness import NearWitness
from stationarity.problems import Problem

_SHOWN = 4  # entries of a point, rows of constraints, and terms of a row
_EXACT_INTEGERS = 2**53
_STATE_LINEAR = "state it as scipy.optimize.LinearConstraint(A, lower, upper)"


def point_from(x: Any) -> Array:
    if isinstance(x, Mapping):  # as SciPy's OptimizeResult is
        if x.get("x") is None:
            raise InputError("x: this result holds no point x; the solver may have failed")
        x = x["x"]
    if not (point := exact_numbers(x, "x")).size:
        raise InputError("x: has no entries")
    limits.require_within(point.size, limits.VARIABLES, "variables")
    return point


def question_from(
    f: Any, x: Any, bounds: Any, constraints: Any, args: Any, sample: Array | None = None
) -> StoredFunction:
    """A given x replaces a file's, and given constraints join a file's.

    Without any x, a Python function is traced on `sample`.
    """
    if isinstance(f, str | os.PathLike):
        f = read_function(f)
    point, regions = None if x is None else point_from(x), []
    if isinstance(f, StoredFunction):
        point = f.x if point is None else point
        # A file with a point states a whole question, so it also says that there are no others.
        if f.constraints is not None or f.x is not None:
            regions.append(f.constraints or UNCONSTRAINED)
        f = f.function
    function = _function(f, sample if point is None else point, args)
    if point is not None and point.size != function.dimension:
        raise InputError(
            f"x: has {point.size:,} entries, but f has {function.dimension:,} variables"
        )
    shape = function.variables.shape
    if point is not None and min(point.ndim, len(shape)) > 1 and point.shape != shape:
        raise InputError(f"x: has the shape {point.shape}, but the variables of f have {shape}")
    near = sample if point is None else point
    region = region_from(bounds, constraints, shape if point is None else point.shape, near)
    regions += [] if region is None else [region]
    return StoredFunction(function, point, stacked(regions) if regions else None)


def _function(f: Any, point: Array | None, args: Any) -> Function:
    if isinstance(f, Function | Expression):
        if not isinstance(args, tuple) or args:
            raise InputError("args: only a Python function takes further arguments")
        return f if isinstance(f, Function) else Function(f.variables, lift(f))
    if not callable(f):
        found = type(f).__name__
        hint = "; a problem is for test" if isinstance(f, Problem) else ""
        if hasattr(f, "coef_"):
            hint = "; write the model's objective as a NumPy function of its coefficients"
        raise InputError(f"f: expected a function, an expression or a file, found {found}{hint}")
    if point is None:
        raise InputError(
            "x: is needed, as a Python function does not say how many variables it has"
        )
    return trace(_bound(f, args), point.astype(float))


def _bound(f: Callable[..., Any], args: Any) -> Callable[..., Any]:
    args = args if isinstance(args, tuple) else (args,)
    return functools.wraps(f)(lambda y: f(y, *args)) if args else f


def is_python(f: Any) -> bool:
    return callable(f) and not isinstance(f, Function)


def require_traced_at(f: Any, args: Any, function: Function, point: Array) -> None:
    """If f is Python code, it must agree with its graph at the point."""
    if is_python(f):
        require_same_value(_bound(f, args), function, point)


@checking_memory()
def save_function(
    f: Any,
    path: PathLike,
    *,
    x: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    args: Any = (),
) -> None:
    """Write a function with its data as an .npz file, which holds no code.

    Parameters
    ----------
    f : callable, Expression or StoredFunction
        The function, as `certify` takes it.
    path : path
        The file to write.
    x : array_like or OptimizeResult, optional
        A point to store with it. A Python function needs one.
    bounds, constraints : optional
        What to store with it, as in `certify`.
    args : tuple, optional
        Further arguments of a Python function.

    Raises
    ------
    InputError
        If f cannot be traced, an argument cannot be used, or the file cannot be written.

    Examples
    --------
    >>> import sat2stat
    >>> sat2stat.save_function(lambda x: abs(x - 1).sum(), "f.npz", x=[1.0, 1.0])
    >>> print(sat2stat.certify("f.npz").verdict)
    near-stationary
    """
    write_function(question_from(f, x, bounds, constraints, args), path)


@checking_memory()
def load_function(path: PathLike) -> StoredFunction:
    """Read a function file. Nothing in it is run or unpickled.

    Parameters
    ----------
    path : path
        A file that `save_function` wrote.

    Returns
    -------
    StoredFunction
        The function, with the point and the constraints if the file has them.

    Raises
    ------
    InputError
        If the file is malformed, of an unknown version, or passes a size limit.

    Examples
    --------
    >>> import sat2stat
    >>> sat2stat.save_function(abs(sat2stat.variables(2)).sum(), "f.npz")
    >>> print(sat2stat.certify(sat2stat.load_function("f.npz"), [0, 1]).verdict)
    improvable
    """
    return read_function(path)


# A witness against the user's question


def check_near_witness(
    f: Any,
    witness: NearWitness,
    x: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    args: Any = (),
) -> Check:
    """A witness stores its point and constraints, but overrules nothing known without it."""
    own = point_from(witness.x)
    if np.prod(shape := witness.x_shape) != own.size:
        return Check(False, "the witness's point does not have the shape that it states")
    asked = question_from(f, x, bounds, constraints, args, own := own.reshape(shape))
    if is_python(f) and asked.function.digest != witness.function:
        with suppress(InputError):
            start = (own if asked.x is None else asked.x).astype(float)
            literal = trace(_bound(f, args), start, is_literal=True)
            if literal.digest == witness.function:  # else it may be for the rewritten graph
                asked = replace(asked, function=literal)
    if not (outcome := check_near(asked.function, witness)):
        return outcome
    if asked.x is not None and asked.x.reshape(-1).tolist() != own.reshape(-1).tolist():
        return Check(False, f"the witness is for another point, {_point_text(own)}")
    if asked.constraints is not None and not are_same(asked.constraints, witness.constraints):
        return Check(False, f"the witness is for other constraints: {_text(witness.constraints)}")
    point = witness.point.astype(float).reshape(shape if asked.x is None else asked.x.shape)
    require_traced_at(f, args, asked.function, point)
    parts = [outcome.reason]
    if asked.x is None:
        parts.append(f"x is the witness's own point, {_point_text(own)}")
    if asked.constraints is None and len(witness.constraints):
        parts.append(f"the constraints are the witness's own: {_text(witness.constraints)}")
    return Check(True, "; ".join(parts))


def _point_text(x: Array) -> str:
    shown = ", ".join(repr(float(entry)) for entry in x.flat[:_SHOWN])
    size = f" of shape {x.shape}" if x.size > _SHOWN or x.ndim > 1 else ""
    return f"[{shown}{', ...' * (x.size > _SHOWN)}]{size}"


def _text(constraints: Constraints) -> str:
    rows = []
    for row in range(min(len(constraints), _SHOWN)):
        cells = np.flatnonzero(constraints.rows == row)
        terms = [
            f"{constraints.entries[i]}*x[{constraints.columns[i]}]".removeprefix("1.0*")
            for i in cells[:_SHOWN]
        ]
        level = " + ".join(terms + ["..."] * (len(cells) > _SHOWN)) or "0"
        low, high = constraints.lower[row], constraints.upper[row]
        between = f"{low} <= " * bool(low > -np.inf) + level + f" <= {high}" * bool(high < np.inf)
        rows.append(f"{level} = {low}" if low == high else between)
    if len(constraints) > _SHOWN:
        rows.append(f"and {len(constraints) - _SHOWN:,} more")
    return ", ".join(rows) or "none"


# Numbers, bounds and linear constraints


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


def region_from(
    bounds: Any, constraints: Any, shape: Shape, near: Array | None = None
) -> Constraints | None:
    """All the rows, or None if neither argument is given. Python code is traced at `near`."""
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
                parts.append(_constraint(each, shape, near))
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


def _constraint(given: Any, shape: Shape, near: Array | None) -> Constraints:
    if is_scipy(given, "LinearConstraint"):
        return matrix_rows(given.A, given.lb, given.ub, math.prod(shape))
    if is_scipy(given, "Bounds"):
        return bound_rows(given.lb, given.ub, shape)
    if isinstance(given, Constraints) and given.columns.max(initial=0) < math.prod(shape):
        return given
    x = np.ones(shape) if near is None else near.astype(float).reshape(shape)
    if is_scipy(given, "NonlinearConstraint"):
        return _traced_rows(given.fun, given.lb, given.ub, x)
    if isinstance(given, Operand):
        raise InputError(
            "certify takes no comparison of expressions, only SciPy's bounds and linear "
            "constraints; for these, as in an MPEC, use test(snap(f, x, constraints=...))"
        )
    if not isinstance(given, dict):
        raise InputError(f"{type(given).__name__} is not supported; {_STATE_LINEAR}")
    if unknown := given.keys() - {"type", "fun", "jac", "args"}:
        raise InputError(f"the key {brief(unknown.pop())} is none of type, fun, jac and args")
    if (kind := str(given.get("type")).lower()) not in ("eq", "ineq") or "fun" not in given:
        raise InputError("a dict needs the 'type' 'eq' or 'ineq', and a function as 'fun'")
    if not np.iterable(args := given.get("args", ())):
        raise InputError(f"'args' must be a tuple, as in ({brief(args)},)")
    return _traced_rows(_bound(given["fun"], tuple(args)), 0, 0 if kind == "eq" else math.inf, x)


def _traced_rows(f: Any, lower: Any, upper: Any, x: Array) -> Constraints:
    """lower <= f <= upper, for Python code that turns out to be linear."""
    node = trace_array(f, x)
    try:
        forms = lowered(node, x.size)[1].tolist()
    except LimitError:
        raise
    except InputError:
        forms = None
    if forms is None or any(max(form, default=CONSTANT) >= x.size for form in forms):
        raise InputError(
            "its function is not linear, and only linear constraints are supported; "
            "write abs(e) <= c as two of them, or add a penalty to f"
        )
    rows = []
    for form, *sides in zip(forms, *_sides(lower, upper, node.shape), strict=True):
        columns = sorted(form.keys() - {CONSTANT})
        shift = form.get(CONSTANT, ZERO)
        ends = [rational(side) - shift for side in sides if math.isfinite(side)]
        row = _in_doubles([*(form[column] for column in columns), *ends])
        entries, moved = np.array(row[: len(columns)]), iter(row[len(columns) :])
        low, high = (np.array([next(moved) if math.isfinite(s) else s]) for s in sides)
        at = np.array(columns, np.intp)
        rows.append(Constraints(np.zeros_like(at), at, entries, low, high))
    return stacked(rows)


def _in_doubles(row: list[Any]) -> list[float]:
    """A positive multiple of a constraint's numbers that doubles hold exactly."""
    common = math.lcm(*(int(number.denominator) for number in row))
    odd = common // (common & -common)
    for scale in (odd, *(ONE / abs(number) for number in (*row[:1], *row[-1:]) if number)):
        if all(approximate(scale * number) == scale * number for number in row):
            return [approximate(scale * number) for number in row]
    raise InputError(f"doubles cannot hold its coefficients without rounding; {_STATE_LINEAR}")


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
