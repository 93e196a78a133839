"""Lets an expression through the few functions that never ask their arguments what to do.

np.asarray(x, float) and np.max([a, b]) convert first, as do SciPy's softmax and pandas' dot.
While a function is traced, their names are bound to wrappers. A wrapper passes every call that
holds no expression on untouched, so other threads and nested traces see no difference.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from typing import Any, cast

import numpy as np

from stationarity.functions.notation import products, reducing
from stationarity.functions.notation.numpy_array import NumPyArray
from stationarity.functions.notation.numpy_functions import FUNCTIONS
from stationarity.functions.notation.ufuncs import method_of
from stationarity.functions.operands import operands_in

_NUMPY = """array asarray asanyarray ascontiguousarray max amax min amin sum mean prod ptp var std
sort median""".split()  # noqa: SIM905
_SPECIAL = ("logsumexp", "softmax", "log_softmax")
# These rely on getting a real array back.
_LEFT_ALONE = ("numpy.", "pandas.", "scipy.sparse.", "stationarity.functions.")

_LOCK = threading.Lock()
_ORIGINALS: list[tuple[Any, str, Any]] = []
_TRACES: list[None] = []


def _wrapper(name: str, original: Any, entry: Any) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if not (sys._getframe(1).f_globals.get("__name__") or "").startswith(_LEFT_ALONE):
            for operand in operands_in(arguments):
                return cast(NumPyArray, operand)._applied(name, entry, arguments, options)
        return original(*arguments, **options)

    return update_wrapper(wrapper, original)


class _Ufunc:
    """np.maximum or np.minimum, whose `reduce` takes a list of expressions."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc, name = ufunc, ufunc.__name__
        self.reduce = _wrapper(f"{name}.reduce", ufunc.reduce, method_of(name, "reduce"))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        for operand in operands_in(arguments) if len(arguments) == 2 and not options else ():
            return cast(NumPyArray, operand)._entrywise(self._ufunc.__name__, *arguments)
        return self._ufunc(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ufunc, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._ufunc

    def __hash__(self) -> int:
        return hash(self._ufunc)


def _replacements() -> Iterator[tuple[Any, str, Any]]:
    for name in _NUMPY:
        yield np, name, _wrapper(name, getattr(np, name), FUNCTIONS[name])
    for name in ("maximum", "minimum"):
        yield np, name, _Ufunc(getattr(np, name))
    yield np.linalg, "norm", _wrapper("linalg.norm", np.linalg.norm, reducing.norm)
    for kind in ("DataFrame", "Series"):
        if table := getattr(sys.modules.get("pandas"), kind, None):
            for name in ("dot", "__matmul__"):
                yield table, name, _wrapper("dot", getattr(table, name), products.matmul)
    for name in _SPECIAL:
        if original := getattr(sys.modules.get("scipy.special"), name, None):
            wrapper = _wrapper(name, original, getattr(reducing, name))
            for module in list(sys.modules.values()):  # wherever it was imported to
                if type(module) is type(sys) and vars(module).get(name) is original:
                    yield module, name, wrapper


@contextmanager
def wrapped_libraries() -> Iterator[None]:
    try:
        with _LOCK:
            _TRACES.append(None)
            for module, name, wrapper in list(_replacements()) if len(_TRACES) == 1 else ():
                _ORIGINALS.append((module, name, getattr(module, name)))
                setattr(module, name, wrapper)
        yield
    finally:
        with _LOCK:
            _TRACES.pop()
            while _ORIGINALS and not _TRACES:
                setattr(*_ORIGINALS.pop())
