"""Our versions of the few functions that never ask their arguments what to do.

np.asarray(x, float) and np.max([a, b]) convert first, as do SciPy's softmax and pandas' dot, and
Python's max compares. A stand-in passes on every call that holds no expression. Only a traced
function's copy ever sees one; see `rebinding`.
"""

import math
import operator
import sys
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.functions.node import Node
from stationarity.functions.notation import arithmetic, moves, products, reducing
from stationarity.functions.notation.array_classes import has_own_rules, replayed, unclassed
from stationarity.functions.notation.numpy_functions import FUNCTIONS, UFUNCS, method_of
from stationarity.functions.notation.runs import RUN, DataArray, Untraced, allocated, forgiving
from stationarity.functions.operands import Operand, holds_expression, lift, operands_in

_CONVERTING = """array asarray asanyarray ascontiguousarray max amax min amin sum mean prod ptp var
std sort median""".split()  # noqa: SIM905


def _stand_in(name: str, original: Any, entry: Any) -> Callable[..., Any]:
    def stand_in(*arguments: Any, **options: Any) -> Any:
        if arguments and isinstance(arguments[0], Untraced):
            return arguments[0]
        if (operand := next(operands_in([*arguments, *options.values()]), None)) is None:
            result = original(*arguments, **options)
            is_data = name == "asarray" and type(result) is np.ndarray and result.ndim == 2
            return result.view(DataArray) if is_data and RUN.get() else result
        if has_own_rules([*arguments, *options.values()]):
            return replayed(original, arguments, options, stand_in)
        return unclassed(operand)._applied(name, entry, arguments, options)

    return update_wrapper(forgiving(stand_in), original)


class _Ufunc:
    """np.maximum or np.minimum, which must take lists of expressions without comparing them."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc, name = ufunc, ufunc.__name__
        self._call = _stand_in(name, ufunc, lambda a, b: UFUNCS[name](a, b))  # noqa: PLW0108
        self.reduce = _stand_in(f"{name}.reduce", ufunc.reduce, method_of(name, "reduce"))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        is_heard = any(isinstance(argument, Operand) for argument in arguments)
        return (self._ufunc if is_heard else self._call)(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ufunc, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._ufunc

    def __hash__(self) -> int:
        return hash(self._ufunc)


def _extreme(original: Any, *arguments: Any, **options: Any) -> Any:
    """Python's max or min. Arrays and a key go to Python's own, where comparing is refused."""
    if len(arguments) == 1:
        arguments = (list(arguments[0]),)
    values = arguments[0] if len(arguments) == 1 else list(arguments)
    if untraced := [value for value in values if isinstance(value, Untraced)]:
        return untraced[0]
    is_traced = any(isinstance(value, Operand) for value in values)
    if is_traced and options.get("key") is None and not any(map(np.ndim, values)):
        start = -math.inf if original is max else math.inf  # as a running maximum has
        values = [v for v in values if not (isinstance(v, float) and v == start)]
        return IN_MODULES["numpy"][original.__name__](values)
    return original(*arguments, **options)


def _allocating(original: Any, *, is_unset: bool = False) -> Callable[..., Any]:
    def stand_in(*arguments: Any, **options: Any) -> Any:
        array = original(*arguments, **options)
        is_new = options.get("copy", True) and not any(
            array is given for given in (*arguments, *options.values())
        )
        return allocated(array, is_unset=is_unset) if is_new else array

    return update_wrapper(stand_in, original)


class _FloatClass(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, float)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, float)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other == float  # noqa: E721

    def __hash__(cls) -> int:
        return hash(float)

    def __call__(cls, value: Any = 0.0) -> Any:
        if isinstance(value, Operand):
            return unclassed(value).astype(float).item()
        return value if isinstance(value, Untraced) else float(value)


class Float(float, metaclass=_FloatClass):
    """Python's float, which leaves an expression of one entry as it is."""

    dtype = np.dtype(float)  # NumPy reads this in dtype=float


class _Joining:
    """np.r_, for numbers and arrays."""

    def __getitem__(self, key: Any) -> Any:
        if not holds_expression(key):
            return np.r_[key]
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, str) for part in parts):
            raise InputError("np.r_ with a directive is not supported; use np.concatenate")
        parts = tuple(np.r_[part] if isinstance(part, slice) else part for part in parts)
        return np.concatenate([np.atleast_1d(part) for part in parts])


def _of_numbers(entry: Callable[..., Node]) -> Callable[..., Node]:
    return lambda *numbers: entry(*(moves.reshape(lift(number), ()) for number in numbers))


def _logarithm(x: Node, base: Node | None = None) -> Node:
    return Node("log", x) if base is None else arithmetic.divide(Node("log", x), Node("log", base))


def _cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Node:
    orders = {"euclidean": 2, "sqeuclidean": 2, "cityblock": 1, "chebyshev": math.inf}
    if metric not in orders:
        raise InputError(f"the metric {metric!r} is not supported; write it with np.linalg.norm")
    gaps = arithmetic.subtract(moves.index(XA, slice(None), None), XB)
    distances = reducing.vector_norm(gaps, axis=-1, ord=orders[metric])
    return arithmetic.square(distances) if metric == "sqeuclidean" else distances


def _rosen(x: Any) -> Node:
    head, tail = moves.index(x, slice(-1)), moves.index(x, slice(1, None))
    valley = arithmetic.square(arithmetic.subtract(tail, arithmetic.square(head)))
    pull = arithmetic.square(arithmetic.subtract(1, head))
    return reducing.total(arithmetic.add(arithmetic.multiply(100, valley), pull), 0)


def _normal_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Node:
    squares = arithmetic.square(arithmetic.divide(arithmetic.subtract(x, loc), scale))
    level = arithmetic.add(arithmetic.unary("log", scale), math.log(math.sqrt(2 * math.pi)))
    return arithmetic.subtract(arithmetic.divide(squares, -2), level)


_MATH: dict[str, Callable[..., Node]] = {
    **{name: entry for name, entry in UFUNCS.items() if hasattr(math, name)},
    **{f"a{name[3:]}": entry for name, entry in UFUNCS.items() if name.startswith("arc")},
    "pow": arithmetic.power,
    "log": _logarithm,
    "hypot": lambda *sides: reducing.norm(sides),
}
_LIBRARIES: dict[str, dict[str, Callable[..., Node]]] = {
    "scipy.special": {n: getattr(reducing, n) for n in ("logsumexp", "softmax", "log_softmax")},
    "scipy.integrate": {"trapezoid": FUNCTIONS["trapezoid"]},
    "scipy.optimize": {"rosen": _rosen},
    "scipy.spatial.distance": {"cdist": _cdist},
    "math": {name: _of_numbers(entry) for name, entry in _MATH.items()}
    | {"dist": lambda p, q: reducing.norm(arithmetic.subtract(p, q))},
}
_ALLOCATING = """zeros ones full eye identity copy linspace zeros_like ones_like full_like empty
empty_like concatenate stack hstack vstack column_stack vander""".split()  # noqa: SIM905

BUILTINS: dict[str, Any] = {"max": partial(_extreme, max), "min": partial(_extreme, min)}
IN_MODULES: dict[str, dict[str, Any]] = {
    "numpy": {name: _stand_in(name, getattr(np, name), FUNCTIONS[name]) for name in _CONVERTING}
    | {"maximum": _Ufunc(np.maximum), "minimum": _Ufunc(np.minimum)},
    "numpy.linalg": {"norm": _stand_in("linalg.norm", np.linalg.norm, reducing.norm)},
    "math": {},
}
IN_MODULES["numpy"]["array"] = _allocating(IN_MODULES["numpy"]["array"])
_BY_IDENTITY: dict[int, Any] = {
    id(getattr(np, name)): _allocating(getattr(np, name), is_unset="empty" in name)
    for name in _ALLOCATING
} | {id(float): Float, id(np.r_): _Joining(), id(math.fsum): lambda terms: _fsum(list(terms))}


def _fsum(terms: list[Any]) -> Any:
    return sum(terms) if holds_expression(terms) else math.fsum(terms)


def stand_in_for(value: Any) -> Any:
    """For a library's function, an array or a table of pandas, under whatever name; else None."""
    if RUN.get() is not None:
        if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.ndim:
            return value.view(DataArray)
        if id(value) in _BY_IDENTITY:
            return _BY_IDENTITY[id(value)]
    for module, entries in _LIBRARIES.items() if callable(value) else ():
        for name, entry in entries.items():
            if value is getattr(sys.modules.get(module), name, None):
                return _stand_in(name, value, entry)
    normal = getattr(sys.modules.get("scipy.stats"), "norm", None)
    if type(value) is MethodType and value.__self__ is normal and value.__name__ == "logpdf":
        return _stand_in("logpdf", value, _normal_logpdf)
    if type(value) in (classes := table_classes()):
        return classes[type(value)](value, copy=False)
    return None


def table_classes() -> dict[type, Any]:
    """For Series and DataFrame, subclasses whose product takes an expression whole."""
    return _table_classes(pandas) if (pandas := sys.modules.get("pandas")) else {}


@cache
def _table_classes(pandas: Any) -> dict[type, Any]:
    def subclass(base: Any) -> type:
        def dot(self: Any, other: Any) -> Any:
            if holds_expression([self, other]):
                return replayed(operator.matmul, (self, other), {}, whole)
            return base.dot(self, other)

        members = {
            "dot": dot,
            "__matmul__": dot,
            "_constructor": property(lambda _: classes[base]),
            "_constructor_sliced": property(lambda _: classes[pandas.Series]),
            "_constructor_expanddim": property(lambda _: classes[pandas.DataFrame]),
        }
        return type(base.__name__, (base,), members)

    whole = _stand_in("dot", np.matmul, products.matmul)
    classes = {base: subclass(base) for base in (pandas.Series, pandas.DataFrame)}
    return classes
