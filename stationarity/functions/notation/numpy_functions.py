"""The tables of NumPy's functions that an expression follows, and of those that it refuses.

Each entry has NumPy's own signature, cut short where an option is not understood. So such an
option is refused, and never ignored.
"""

import inspect
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError, Sat2StatError, located
from stationarity.functions.node import (
    Node,
    holds_expression,
    is_zero,
    lift,
    rationals,
)
from stationarity.functions.notation import arithmetic, moves, products, reducing
from stationarity.functions.notation.arithmetic import (
    add,
    divide,
    multiply,
    negative,
    norm,
    power,
    sqrt,
    square,
    subtract,
    unary,
)
from stationarity.functions.operations import OPERATIONS, Smooth

_log, _exp = partial(unary, "log"), partial(unary, "exp")

NO_TRUTH = "an expression has no truth value, order or equality; use maximum or minimum"
NO_ASSIGNMENT = "build a new array instead, as in a = a + b, np.where or np.concatenate"
_ADVICE = {
    "sign heaviside copysign signbit": "write np.abs, or np.where(x > 0, a, b)",
    "round around rint floor ceil trunc fix floor_divide remainder fmod": "it jumps; leave it out",
    "argsort argmax argmin argpartition searchsorted": "use np.sort, np.max or np.min",
    "partition": "it works in place; use np.partition or np.sort",
    "equal not_equal isclose allclose array_equal any all nonzero": NO_TRUTH,
    "isnan isinf isfinite nan_to_num nansum nanmean nanmax nanmin": "leave out the test for NaN",
    "at put copyto place putmask fill_diagonal": "assign by index, as in a[i] = e",
    "svd svdvals eig eigh eigvals eigvalsh cond matrix_rank": (
        "singular values and eigenvalues have no proof rule; norms of order 'fro', 1 and inf work"
    ),
    "solve inv pinv lstsq det slogdet cholesky cho_factor expm": (
        "a matrix of unknowns cannot be factored; invert a constant one first, and use @"
    ),
    "cdist pdist distance_matrix": "write np.linalg.norm(a[:, None] - b, axis=-1)",
    "gamma gammaln lgamma loggamma betaln digamma psi erf erfc ndtr log_ndtr cdf logcdf": (
        "it has no proof rule; keep the unknowns out of its argument"
    ),
    "pdf logpdf pmf logpmf": "write the formula with np.log and np.exp",
    "interp1d": "use np.interp",
    "piecewise": "use np.where or np.select",
}
ADVICE = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def _logaddexp(left: Any, right: Any) -> Node:
    first, second = lift(left), lift(right)
    if is_zero(first) or is_zero(second):
        softplus = Node("softplus", second if is_zero(first) else first)
        return moves.broadcast(softplus, moves.common_shape(first, second))
    return Node("logsumexp", moves.side_by_side([first, second]))


def _log_expit(x: Any) -> Node:
    return negative(unary("softplus", negative(x)))


def _huber(delta: Any, r: Any) -> Node:
    if (width := lift(delta)).name != "constant" or (width.data < 0).any():
        raise InputError("huber needs a constant delta that is not negative")
    above, below = (square(unary("relu", subtract(side, width))) for side in (r, negative(r)))
    return divide(subtract(square(r), add(above, below)), 2)


def _xlogy(x: Any, y: Any) -> Node:
    if (factor := lift(x)).name == "constant" and not factor.data.all():
        y = arithmetic.where(factor, y, 1)  # 0 log y is 0 for every y
    return multiply(factor, _log(y))


# The entrywise functions of NumPy and scipy.special. A smooth operation is one under its own name.
UFUNCS: dict[str, Callable[..., Node]] = {
    **{name: partial(unary, name) for name, o in OPERATIONS.items() if isinstance(o, Smooth)},
    **dict.fromkeys(["absolute", "fabs"], partial(unary, "abs")),
    **dict.fromkeys(["positive", "conjugate"], lift),
    **dict.fromkeys(["power", "float_power"], power),
    **dict.fromkeys(["maximum", "fmax"], arithmetic.maximum),
    **dict.fromkeys(["minimum", "fmin"], arithmetic.minimum),
    **dict.fromkeys(["bitwise_and", "logical_and"], arithmetic.both),
    **dict.fromkeys(["bitwise_or", "logical_or"], arithmetic.either),
    **dict.fromkeys(["invert", "logical_not"], arithmetic.opposite),
    "greater": arithmetic.greater,
    "less": lambda a, b: arithmetic.greater(b, a),
    "less_equal": arithmetic.at_most,
    "greater_equal": lambda a, b: arithmetic.at_most(b, a),
    "negative": negative,
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "divide": divide,
    "matmul": products.matmul,
    "sqrt": sqrt,
    "square": square,
    "reciprocal": partial(divide, 1),
    "hypot": lambda a, b: norm(moves.side_by_side([lift(a), lift(b)])),
    "exp2": lambda x: _exp(multiply(x, _log(2))),
    "log2": lambda x: divide(_log(x), _log(2)),
    "log10": lambda x: divide(_log(x), _log(10)),
    "arcsin": lambda x: unary("arctan", divide(x, sqrt(subtract(1, square(x))))),
    "arccos": lambda x: multiply(2, unary("arctan", sqrt(divide(subtract(1, x), add(1, x))))),
    "arcsinh": lambda x: _log(add(x, sqrt(add(square(x), 1)))),
    "arccosh": lambda x: _log(add(x, sqrt(subtract(square(x), 1)))),
    "arctanh": lambda x: divide(subtract(unary("log1p", x), unary("log1p", negative(x))), 2),
    "logaddexp": _logaddexp,
    "expit": lambda x: _exp(_log_expit(x)),
    "log_expit": _log_expit,
    "logit": lambda x: subtract(_log(x), unary("log1p", negative(x))),
    "huber": _huber,
    "xlogy": _xlogy,
    "entr": lambda x: negative(_xlogy(x, x)),
    "rel_entr": lambda x, y: _xlogy(x, divide(x, y)),
    "kl_div": lambda x, y: add(_xlogy(x, divide(x, y)), subtract(y, x)),
}

_REDUCTIONS: dict[str, Callable[..., Node]] = {
    "add": reducing.total,
    "multiply": reducing.product,
    "maximum": reducing.largest,
    "minimum": reducing.least,
    "logaddexp": reducing.logsumexp,
}


def method_of(name: str, method: str) -> Callable[..., Node] | None:
    """As in np.add.reduce. Unlike np.sum, these work along the first axis by default."""

    def reduce(array: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Node:
        return _REDUCTIONS[name](array, axis, keepdims=keepdims)

    def accumulate(array: Any, axis: int = 0, dtype: Any = None) -> Node:
        return reducing.running(UFUNCS[name], array, axis)

    def outer(a: Any, b: Any) -> Node:
        right = lift(b)
        return UFUNCS[name](moves.index(a, ..., *[None] * len(right.shape)), right)

    if method == "outer":
        return outer if name in UFUNCS else None
    return {"reduce": reduce, "accumulate": accumulate}.get(method) if name in _REDUCTIONS else None


def advice_for(name: str) -> str:
    general = "write it with the operations that docs/certify.md lists"
    return ADVICE.get(name.rpartition(".")[2], general)


def refusal(name: str, prefix: str = "numpy.") -> InputError:
    return InputError(f"{prefix}{name} of an expression is not supported: {advice_for(name)}")


def call(name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    """Call an entry of a table, after checking the options that many entries share."""
    with located(f"numpy.{name} of an expression"):
        if options.get("out") is not None:
            _require_plain({"out": options["out"]})
        try:
            _require_plain(_signature(function).bind(*arguments, **options).arguments)
            return function(*arguments, **options)
        except (Sat2StatError, np.exceptions.AxisError):
            raise
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None


_signature = lru_cache(maxsize=256)(inspect.signature)


def _require_plain(options: dict[str, Any]) -> None:
    if options.get("out") is not None:
        raise InputError(f"out= and changes in place are not supported; {NO_ASSIGNMENT}")
    if (dtype := options.get("dtype")) is not None and np.dtype(dtype) not in (float, object):
        raise InputError(f"converting to {np.dtype(dtype)} would round; keep dtype=float")


def _moving(function: Callable[..., Any], *, fills: bool = False) -> Callable[..., Any]:
    """The entry for a function that moves the entries of one array, and may fill in zeros."""

    def entry(a: Any, /, *arguments: Any, **options: Any) -> Any:
        given = [*arguments, *options.values()]
        if holds_expression(given):
            raise InputError("only its first argument may depend on the unknowns")
        if any(isinstance(option, str) and option.upper() in ("A", "K") for option in given):
            raise InputError("an order that depends on the memory's layout; use 'C' or 'F'")
        if any(isinstance(option, np.ndarray) for option in arguments[2:]):  # as in np.take
            _require_plain({"out": True})
        if fills:
            return moves.joined(lambda parts: function(parts[1], *arguments, **options), [0, a])
        return moves.moved(function, a, *arguments, **options)

    return entry


def _joining(function: Callable[..., Any]) -> Callable[..., Node]:
    def entry(
        arrays: Any, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: Any = None
    ) -> Node:
        """`casting` only says which conversions are allowed, and none is made."""
        options = {"axis": axis} if function in (np.concatenate, np.stack) else {}
        return moves.joined(lambda parts: function(parts, **options), list(arrays))

    return entry


def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Node:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise InputError(f"the mode {mode!r} is not supported; use np.concatenate")

    def padded(parts: list[Any]) -> Any:
        options = {"constant_values": parts[1]} if mode == "constant" else {}
        return np.pad(parts[0], pad_width, mode, **options)  # type: ignore[call-overload]

    return moves.joined(padded, [array, constant_values])


def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Node:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise InputError("a bound is given twice")
    node = _bounded(lift(a), min if a_min is None else a_min, -math.inf)
    return _bounded(node, max if a_max is None else a_max, math.inf)


def _bounded(node: Node, bound: Any, absent: float) -> Node:
    if bound is None:
        return node
    finite, is_free = arithmetic.bound(bound, absent)
    limited = (arithmetic.maximum if absent < 0 else arithmetic.minimum)(node, finite)
    if not np.any(is_free):
        return limited
    if np.all(is_free):
        return moves.broadcast(node, limited.shape)
    return arithmetic.where(is_free, node, limited)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Node:
    result = lift(default)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = arithmetic.where(condition, choice, result)
    return result


def _array(
    a: Any, dtype: Any = None, *, copy: Any = None, order: Any = None, ndmin: int = 0
) -> Node:
    node = lift(a, may_be_condition=True)
    node = node if dtype is None else arithmetic.as_number(node)
    return moves.index(node, *[None] * (ndmin - len(node.shape))) if ndmin else node


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Node:
    return moves.broadcast(lift(fill_value), np.shape(a))


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    return Node("sum", moves.moved(np.diagonal, a, offset, axis1, axis2))


def _append(arr: Any, values: Any, axis: int | None = None) -> Node:
    return moves.joined(lambda parts: np.append(parts[0], parts[1], axis), [arr, values])


def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Node:
    return moves.joined(lambda parts: np.insert(parts[0], obj, parts[1], axis), [arr, values])


def _polyval(p: Any, x: Any) -> Node:
    coefficients, node = lift(p), lift(x)
    result = moves.broadcast(lift(0), node.shape)
    for place in range(len(moves.positions(coefficients.shape))):
        result = arithmetic.add(arithmetic.multiply(result, node), moves.index(coefficients, place))
    return result


def _interp(x: Any, xp: Any, fp: Any) -> Node:
    """The first value, plus a relu at each knot for the change of slope there."""
    knots, values = lift(xp), lift(fp)
    if len(knots.shape) != 1 or knots.shape != values.shape or not knots.size:
        raise InputError("xp and fp must be vectors of one length")
    if knots.name != "constant" or not np.all((widths := np.diff(rationals(knots))) > 0):
        raise InputError("xp must be constants that increase strictly")
    if values.name == "constant":
        bends = lift(np.diff([0, *np.diff(rationals(values)) / widths, 0]))
    else:
        bends = reducing.diff(divide(reducing.diff(values), widths), prepend=0, append=0)
    ramps = unary("relu", subtract(moves.index(x, ..., None), knots))
    return add(moves.index(values, 0), products.dot(ramps, bends))


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Node:
    rows = moves.moved(np.moveaxis, y, axis, -1)
    if x is not None:
        if len((points := lift(x)).shape) not in (1, len(rows.shape)):
            raise InputError("x must be a vector, or have the axes of y")
        dx = reducing.diff(moves.moved(np.moveaxis, x, axis if points.shape[1:] else 0, -1))
    elif lift(dx).shape:
        raise InputError("dx must be one number; give the points as x")
    heights = add(moves.index(rows, ..., slice(1, None)), moves.index(rows, ..., slice(-1)))
    return divide(Node("sum", multiply(dx, heights)), 2)


_MOVING = """reshape ravel transpose matrix_transpose swapaxes moveaxis squeeze expand_dims flip
fliplr flipud roll rot90 tile repeat take take_along_axis delete diagonal broadcast_to split
array_split hsplit vsplit""".split()  # noqa: SIM905

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _moving(getattr(np, name)) for name in _MOVING},
    **{name: _moving(getattr(np, name), fills=True) for name in ("diag", "tril", "triu")},
    **{name: _joining(getattr(np, name)) for name in ("concatenate", "stack", "column_stack")},
    **{name: _joining(getattr(np, name)) for name in ("hstack", "vstack", "dstack")},
    **dict.fromkeys(["array", "asarray", "asanyarray", "ascontiguousarray", "astype"], _array),
    **dict.fromkeys(["max", "amax"], reducing.largest),
    **dict.fromkeys(["min", "amin"], reducing.least),
    "atleast_1d": lambda a: moves.moved(np.atleast_1d, a),
    "atleast_2d": lambda a: moves.moved(np.atleast_2d, a),
    "copy": lambda a, order="C": _array(a),
    "real": lambda val: lift(val),  # noqa: PLW0108
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
    "zeros_like": lambda a, dtype=None: _full_like(a, 0),
    "empty_like": lambda prototype, dtype=None: _full_like(prototype, 0),
    "ones_like": lambda a, dtype=None: _full_like(a, 1),
    "full_like": _full_like,
    "append": _append,
    "insert": _insert,
    "pad": _pad,
    "clip": _clip,
    "where": arithmetic.where,
    "select": _select,
    "sum": reducing.total,
    "mean": reducing.mean,
    "average": reducing.average,
    "prod": reducing.product,
    "ptp": reducing.ptp,
    "var": reducing.variance,
    "std": reducing.deviation,
    "cumsum": partial(reducing.running, UFUNCS["add"]),
    "cumprod": partial(reducing.running, UFUNCS["multiply"]),
    "diff": reducing.diff,
    "sort": reducing.sort,
    "median": reducing.median,
    "quantile": reducing.quantile,
    "percentile": reducing.percentile,
    "linalg.norm": reducing.norm,
    "linalg.vector_norm": reducing.vector_norm,
    "dot": products.dot,
    "vdot": lambda a, b: products.dot(moves.flat(lift(a)), moves.flat(lift(b))),
    "inner": products.inner,
    "outer": products.outer,
    "tensordot": products.tensordot,
    "kron": products.kron,
    "convolve": products.convolve,
    "correlate": products.correlate,
    "einsum": products.einsum,
    "trace": _trace,
    "polyval": _polyval,
    "interp": _interp,
    "trapezoid": _trapezoid,
}
