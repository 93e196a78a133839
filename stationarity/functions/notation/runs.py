"""One run of a traced function's copy, and the two kinds of value that exist only there.

`DataArray` is an array of numbers that notices when it meets an expression. `Untraced` is the
result of what we cannot follow, where that may be part of a gradient that nobody will read.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partialmethod, wraps
from inspect import signature
from itertools import islice
from types import CodeType
from typing import Any, NoReturn, TypeVar

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.files.user_code import current_line
from stationarity.functions.node import CHANGES, OPERATORS, Operand, holds_expression, lift
from stationarity.functions.notation.moves import NO_INDEX
from stationarity.functions.notation.numpy_functions import advice_for

_Array = TypeVar("_Array")
_CHANGING = {"at", "put", "put_along_axis", "copyto", "place", "putmask", "fill_diagonal"}
_CHANGING_METHODS = {"sort", "partition", "fill", "put", "resize"}
_NEVER_VIEWS = """where select dot outer sum mean clip copy solve zeros_like ones_like
concatenate""".split()  # noqa: SIM905


@dataclass
class Run:
    argument: Any
    filled: set[object]
    """The places in the code that make an array in which an expression is stored later."""
    has_gradient: bool = False
    choices: Sequence[bool] = ()
    """The answers to the first `if`s on the unknowns. Later ones are false."""
    questions: list[InputError] = field(default_factory=list)
    """For each such `if`, the refusal in case the value depends on it."""


RUN = ContextVar[Run | None]("RUN", default=None)


class Rerun(BaseException):
    """An array of numbers should have been an expression. No `except Exception` may stop this."""


def allocated(array: Any, *, is_unset: bool = False) -> Any:
    """A new array: an expression if an earlier run stored one in the array that this line made."""
    is_plain = type(array) in (np.ndarray, DataArray) and array.dtype == float and array.ndim
    if (run := RUN.get()) is None or not is_plain:
        return array
    frame, place = sys._getframe(1), []
    while frame.f_back and frame.f_code.co_name != "call_rebound":
        place.append((frame.f_code, _position(frame.f_code, frame.f_lasti)))
        frame = frame.f_back
    if tuple(place) not in run.filled:
        array = array.view(DataArray)
        array.place = tuple(place)
        return array
    is_unset = is_unset or not np.isfinite(array.view(np.ndarray)).any()  # np.full(n, np.nan)
    node = lift(np.zeros(array.shape) if is_unset else array)
    expression = type(run.argument)(node, run.argument.variables)
    return expression._unset() if is_unset else expression


@lru_cache(maxsize=1024)
def _position(code: CodeType, offset: int) -> object:
    """Lines and columns. The offset of a call changes when Python specialises the code."""
    return next(islice(code.co_positions(), offset // 2, None))


class DataArray(np.ndarray[Any, Any]):
    """NumPy's own would split an expression into entries for `dot`, and refuse to store one."""

    place: object = None
    """The calls that made its memory, if `allocated` saw them."""

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, DataArray) and np.may_share_memory(self, source):
            self.place = source.place

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if return_scalar:
            return array[()]
        if context is None or type(array) is not np.ndarray:
            return array if type(array) is DataArray else array.view(DataArray)
        return allocated(array.view(DataArray))  # the new result of an entrywise operation

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int or (index := next(_among(key, Operand | Untraced), None)) is None:
            return super().__getitem__(key)
        error = index._error if isinstance(index, Untraced) else InputError(NO_INDEX)
        if (run := RUN.get()) is None or not run.has_gradient:
            raise error
        return Untraced(_placed(error), [] if isinstance(index, Operand) else [self])

    def dot(self, b: Any, out: Any = None) -> Any:
        return np.dot(self, b, out)

    def copy(self, order: Any = "C") -> Any:
        return allocated(super().copy(order))


def _stored(self: DataArray, name: str, *given: Any) -> Any:
    if _is_symbolic(given) and self.place and (run := RUN.get()) and self.place not in run.filled:
        run.filled.add(self.place)
        raise Rerun
    return getattr(np.ndarray, name)(self, *given)


def _is_symbolic(values: Any) -> bool:
    return holds_expression(values) or next(_among(values, Untraced), None) is not None


def _among(values: Any, kind: Any) -> Iterator[Any]:
    if isinstance(values, kind):
        yield values
    elif isinstance(values, list | tuple):
        for value in values:
            yield from _among(value, kind)


class Untraced:
    """All that is made of it is untraced too. `sources` are the arrays that it may be a view of."""

    __pandas_priority__ = 6000

    def __init__(self, error: InputError, sources: Sequence[Any] = (), name: str = "") -> None:
        self._error, self._sources, self._name = error, sources, name

    def __bool__(self) -> bool:
        return choice(self._error)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("mask", "dtype"):
            raise AttributeError(name)
        if name in _CHANGING_METHODS:
            self._spoil(self._error)
        return Untraced(self._error, [self], name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return _failed(self._error, self._name, (self, *arguments), options)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _failed(self._error, method, inputs, options)

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        return _failed(self._error, function.__name__, arguments, options)

    def _spoil(self, error: InputError) -> None:
        for source in self._sources:
            _spoil(source, error)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise self._error

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        # SciPy hands `sparse @ x` back to us only if x converts to a single object.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("scipy.sparse."):
            raise self._error
        return np.fromiter([self], object, 1).reshape(())

    __iter__ = __len__ = __float__ = __index__ = tolist = _refuse


def _absorbed(self: Untraced, name: str, *given: Any) -> Untraced:
    return _failed(self._error, name, (self, *given), {})


for _name in CHANGES:
    setattr(DataArray, _name, partialmethod(_stored, _name))
for _name in (*OPERATORS, *CHANGES):
    setattr(Untraced, _name, partialmethod(_absorbed, _name))


def _failed(error: InputError, name: str, arguments: Any, options: Any) -> Untraced:
    """Whatever the call may have changed can no longer be read."""
    first = [*arguments, *options.values()][:1]
    with suppress(AttributeError, TypeError, ValueError):  # `out` may be given by position
        options = {**signature(getattr(np, name)).bind(*arguments, **options).arguments, **options}
    is_changing = name in _CHANGING or name in CHANGES or options.get("copy") is False
    for array in _among([first * is_changing, options.get("out")], np.ndarray | Operand | Untraced):
        _spoil(array, error)
    is_new = name in (*OPERATORS, "__call__", *_NEVER_VIEWS)
    if name == "__getitem__":
        is_new = isinstance(arguments[1], Operand)  # a mask gives a copy
    sources = [] if is_new else [*_among(first, np.ndarray | Operand | Untraced)]
    return Untraced(error, sources)


class PlacedError(InputError):
    """A refusal that is raised later than it arose, so it starts with the user's line of then."""


def _placed(error: InputError) -> InputError:
    return error if isinstance(error, PlacedError) else PlacedError(f"{current_line()}{error}")


def _spoil(array: Any, error: InputError) -> None:
    if not hasattr(type(array), "_spoil"):
        raise error
    array._spoil(error)


def forgiving(function: Callable[..., Any], name: str = "") -> Any:
    """In a function with a gradient, a refusal waits until the value turns out to need it."""

    @wraps(function)
    def forgiven(*arguments: Any, **options: Any) -> Any:
        if (run := RUN.get()) is None or not run.has_gradient:
            return function(*arguments, **options)
        token = RUN.set(None)  # our own code must see refusals
        try:
            return function(*arguments, **options)
        except InputError as error:
            error = _placed(error)
            if name == "__array_ufunc__":
                return _failed(error, arguments[2], arguments[3:], options)
            if name == "__array_function__":
                return _failed(error, arguments[1].__name__, *arguments[3:])
            return _failed(error, "put" if name in _CHANGING_METHODS else name, arguments, options)
        finally:
            RUN.reset(token)

    return forgiven


def in_gradient(function: Callable[..., Any]) -> Any:
    """A function of SciPy or `math`, which may fail on an expression in any way."""
    if (run := RUN.get()) is None or not run.has_gradient:
        return function

    def refusing(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except (InputError, TypeError, ValueError, AttributeError, LookupError):
            may_change = any(key.startswith(("overwrite", "out")) for key in options)
            if may_change or not _is_symbolic([*arguments, *options.values()]):
                raise
            name = function.__name__
            refusal = InputError(f"{name} cannot be traced: {advice_for(name)}")
            return Untraced(_placed(refusal))

    return wraps(function)(refusing)


def forgives(kind: type[_Array]) -> type[_Array]:
    for name in (*OPERATORS, *CHANGES, "__array_ufunc__", "__array_function__"):
        if hasattr(kind, name):
            setattr(kind, name, forgiving(getattr(kind, name), name))
    return kind


def choice(error: InputError) -> bool:
    """The answer to an `if` on the unknowns. The tracer tries every combination of answers."""
    if (run := RUN.get()) is None or not run.has_gradient:
        raise error
    run.questions.append(_placed(error))
    return len(run.questions) <= len(run.choices) and run.choices[len(run.questions) - 1]
