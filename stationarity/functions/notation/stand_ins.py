"""Our versions of the few functions that never ask their arguments what to do.

np.asarray(x, float) and np.max([a, b]) convert first, as do SciPy's softmax and pandas' dot, and
Python's max compares. A stand-in passes on every call that holds no expression. Only a traced
function's copy ever sees one; see `rebinding`.
"""

import operator
import sys
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from typing import Any

import numpy as np

from stationarity.functions.notation import products, reducing
from stationarity.functions.notation.array_classes import has_own_rules, replayed, unclassed
from stationarity.functions.notation.numpy_functions import FUNCTIONS, UFUNCS, method_of
from stationarity.functions.operands import Operand, holds_expression, operands_in

_CONVERTING = """array asarray asanyarray ascontiguousarray max amax min amin sum mean prod ptp var
std sort median""".split()  # noqa: SIM905


def _stand_in(name: str, original: Any, entry: Any) -> Callable[..., Any]:
    def stand_in(*arguments: Any, **options: Any) -> Any:
        if (operand := next(operands_in([*arguments, *options.values()]), None)) is None:
            return original(*arguments, **options)
        if has_own_rules([*arguments, *options.values()]):
            return replayed(original, arguments, options, stand_in)
        return unclassed(operand)._applied(name, entry, arguments, options)

    return update_wrapper(stand_in, original)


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
    is_traced = any(isinstance(value, Operand) for value in values)
    if is_traced and options.get("key") is None and not any(map(np.ndim, values)):
        return IN_MODULES["numpy"][original.__name__](values)
    return original(*arguments, **options)


BUILTINS: dict[str, Any] = {"max": partial(_extreme, max), "min": partial(_extreme, min)}
IN_MODULES: dict[str, dict[str, Any]] = {
    "numpy": {name: _stand_in(name, getattr(np, name), FUNCTIONS[name]) for name in _CONVERTING}
    | {"maximum": _Ufunc(np.maximum), "minimum": _Ufunc(np.minimum)},
    "numpy.linalg": {"norm": _stand_in("linalg.norm", np.linalg.norm, reducing.norm)},
}


def stand_in_for(value: Any) -> Any:
    """For a function of scipy.special or a table of pandas, under whatever name; else None."""
    for name in ("logsumexp", "softmax", "log_softmax") if callable(value) else ():
        if value is getattr(sys.modules.get("scipy.special"), name, None):
            return _stand_in(name, value, getattr(reducing, name))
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
