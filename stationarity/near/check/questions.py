"""The function, the point and the constraints that a user means.

`certify`, `save_function` and `check_certificate` read their arguments here, so they cannot differ
on what these mean. Nothing here searches.
"""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import within_memory
from stationarity.files.archive import Array
from stationarity.files.files import PathLike
from stationarity.functions.constraints import UNCONSTRAINED
from stationarity.functions.expression import Expression
from stationarity.functions.function import Function
from stationarity.functions.function_file import StoredFunction, read_function, write_function
from stationarity.functions.operands import lift
from stationarity.functions.tracing import require_same_value, trace
from stationarity.near.check.regions import exact_numbers, region_from, stacked
from stationarity.problems import Problem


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
    region = region_from(bounds, constraints, shape if point is None else point.shape)
    regions += [] if region is None else [region]
    return StoredFunction(function, point, stacked(regions) if regions else None)


def _function(f: Any, point: Array | None, args: Any) -> Function:
    args = args if isinstance(args, tuple) else (args,)
    if isinstance(f, Function | Expression):
        if args:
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


def require_traced_at(f: Any, args: Any, function: Function, point: Array) -> None:
    """If f is Python code, it must agree with its graph at the point."""
    if callable(f) and not isinstance(f, Function):
        require_same_value(_bound(f, args), function, point)


@within_memory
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


@within_memory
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
