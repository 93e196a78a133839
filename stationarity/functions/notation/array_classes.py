"""pandas and np.matrix, whose operations mean something else than an array's.

Where one of them meets an expression, the library is asked: the operation is replayed on random
numbers in the real classes. That gives the class, shape and labels of the result, which it keeps
for the next operation. Our reading of that one operation must give the same numbers, or it is
refused. The numbers are not f's own, so no kink of f can hide a difference.
"""

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, partialmethod
from traceback import walk_stack
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.functions.node import (
    Condition,
    Node,
    Operand,
    ancestry,
    holds_expression,
    is_sparse,
    lift,
    operands_in,
)
from stationarity.functions.notation import arithmetic, moves
from stationarity.functions.notation.runs import DataArray, Untraced

_PLAIN = {int, float, str, type(None), np.float64, np.ndarray, DataArray, np.memmap, np.recarray}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow", "matmul", "and", "or")
_REDUCTIONS = "sum mean max min prod median std var cumsum cumprod".split()  # noqa: SIM905
_METHODS = "clip copy astype quantile transpose ravel flatten reshape squeeze".split()  # noqa: SIM905
_NAMED_OPERATORS = {name: getattr(operator, name) for name in ("add", "sub", "mul", "pow")}
_NAMED_OPERATORS["div"] = operator.truediv
_HARMLESS = {"__new__", "__init__", "__doc__", "__array_finalize__", "__repr__", "__str__"}


def calling_module() -> str:
    """The name of the nearest caller's module outside this folder."""
    names = (frame.f_globals.get("__name__") or "" for frame, _ in walk_stack(sys._getframe()))
    return next((name for name in names if not name.startswith(f"{__package__}.")), "")


def has_own_rules(value: Any) -> bool:
    """Whether this is, or lists, an array of a class with its own arithmetic."""
    if (kind := type(value)) in _PLAIN:
        return False
    if isinstance(value, list | tuple):
        return any(map(has_own_rules, value))
    if isinstance(value, Operand):
        return isinstance(value, ClassedExpression)
    if isinstance(value, np.ndarray):
        added = kind.__mro__[: kind.__mro__.index(np.ndarray)]
        names = {name for base in added for name in vars(base)} - _HARMLESS
        return any(hasattr(np.ndarray, name) for name in names)
    if isinstance(value, Untraced):
        return False
    is_array = hasattr(kind, "__array__") and not isinstance(value, np.generic)
    return is_array or hasattr(kind, "getformat")  # a sparse matrix plus an array is an np.matrix


def _is_pandas(value: object, *classes: str) -> bool:
    pandas = sys.modules.get("pandas")
    classes = classes or ("Series", "DataFrame")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, c) for c in classes))


def _filled(like: Any, numbers: Any) -> Any:
    """The numbers, with the class and the labels of `like`."""
    if _is_pandas(like):
        table = sys.modules["pandas"].Series if like.ndim == 1 else sys.modules["pandas"].DataFrame
        return table(numbers, *like.axes, copy=True)
    return (
        np.array(numbers).view(np.matrix) if isinstance(like, np.matrix) else np.array(numbers)[()]
    )


def _refusal(name: str, values: Sequence[Any]) -> InputError:
    if any(isinstance(value, np.matrix) for value in values):
        return InputError(f"{name} is not supported with np.matrix; convert it with np.asarray")
    return InputError(f"{name} is not supported with pandas data; convert them with .to_numpy()")


class _ReplayedArgument:
    """One argument of an operation, in its three forms."""

    def __init__(self, value: Any, model: Any, generator: np.random.Generator) -> None:
        self.real: Any = value
        """In its own class, with random numbers for expressions."""
        self.plain: Any = value
        """As a plain array or expression."""
        self.trial: Any = value
        """As `plain`, but an expression of those random numbers."""
        if type(value) in (list, tuple):
            parts = [_ReplayedArgument(part, model, generator) for part in value]
            for form in ("real", "plain", "trial"):
                setattr(self, form, type(value)(getattr(part, form) for part in parts))
            return
        like = value.like if isinstance(value, ClassedExpression) else value
        is_known = _is_pandas(like, "Series", "DataFrame", "Index") or type(like) is np.matrix
        if has_own_rules(like) and not (is_known or is_sparse(like)):
            kind = "a masked array" if np.ma.isMaskedArray(like) else f"a {type(like).__name__}"
            raise InputError(f"{kind} has its own arithmetic; use a plain array")
        if holds_expression(value):
            self._randomise(value, like, model, generator)
        elif is_known or isinstance(value, np.ndarray):
            self.real = value.copy()  # the operation may write to it
            self.plain = self.trial = np.asarray(value)

    def _randomise(self, value: Any, like: Any, model: Any, generator: np.random.Generator) -> None:
        expression: Any = type(model)
        make = partial(expression, variables=model.variables)
        self.plain = unclassed(value) if isinstance(value, Operand) else make(lift(value))
        numbers = np.array(generator.uniform(0.1, 0.9, self.plain.shape))
        node = Node("reshape", lift(numbers), shape=numbers.shape)  # a constant would be folded
        if isinstance(self.plain.node, Condition):
            numbers, node = np.array(numbers > 0.5), arithmetic.greater(node, 0.5)
        self.real, self.trial = _filled(like, numbers.reshape(like.shape)), make(node)

    def move(self, function: Callable[[Any], Any]) -> None:
        self.plain, self.trial = function(self.plain), function(self.trial)

    def align(self, axis: int, labels: Any) -> None:
        """Put one axis into the order of these labels."""
        if (own := self.real.axes[axis]).equals(labels):
            return
        if not own.is_unique or ((places := own.get_indexer(labels)) < 0).any():
            raise InputError(
                "pandas aligns these data by labels, and some are missing or repeated; "
                "give them the same labels, or convert them with .to_numpy()"
            )
        self.move(lambda array: np.take(array, places, axis))


def replayed(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    reading: Callable[..., Any] | None = None,
) -> Any:
    """The function of these arguments. `reading` does the same to plain ones, if it does not."""
    values, name = [*arguments, *options.values()], function.__name__.strip("_")
    model, generator = unclassed(next(operands_in(values))), np.random.default_rng(0)
    given = [_ReplayedArgument(value, model, generator) for value in values]
    reals = [argument.real for argument in given]

    def call(which: Callable[..., Any], form: str) -> Any:
        forms, count = [getattr(argument, form) for argument in given], len(arguments)
        return which(*forms[:count], **dict(zip(options, forms[count:], strict=True)))

    if any(isinstance(real, np.matrix) for real in reals):
        if function is np.multiply and type(reals[0]) in (np.ndarray, DataArray):
            raise InputError("* is ambiguous with np.matrix; use @, or a plain array")
        if function is operator.mul and all(map(np.ndim, reals)):
            reading = operator.matmul
    with np.errstate(all="ignore"):
        try:
            real = call(function, "real")
        except (TypeError, ValueError) as error:
            classes = " and ".join(type(r).__name__ for r in reals if hasattr(r, "shape"))
            raise InputError(f"{name} of {classes} fails on numbers too: {error}") from None
        _line_up(function, given, real)
        result, trial = (call(reading or function, form) for form in ("plain", "trial"))
        if not holds_expression(result):
            return real  # a shape or a size
        if not isinstance(result, Operand) or not _agree(trial.node, real):
            raise _refusal(name, reals)
    return _classed(result, real)


def _line_up(function: Callable[..., Any], given: list[_ReplayedArgument], result: Any) -> None:
    """Move the arguments' entries to where the library takes them to be."""
    is_entrywise = isinstance(function, np.ufunc) or function in _OPERATORS
    tables = [argument for argument in given if _is_pandas(argument.real)]
    if function in (operator.matmul, operator.imatmul, np.matmul):
        if len(tables) == 2:
            tables[1].align(0, tables[0].real.axes[-1])
    elif is_entrywise and _is_pandas(result):
        for table in tables:
            for axis in range(-table.real.ndim, 0):
                table.align(axis, result.axes[axis])
    elif _is_pandas(result):
        axes = [[list(axis) for axis in table.real.axes] for table in tables]
        if any(other != axes[0] for other in axes):
            raise _refusal(f"{function.__name__} with different labels", [])
    if not is_entrywise and len(given) > 1:
        for argument in given:
            if isinstance(real := argument.real, np.matrix) and argument.plain.ndim < 2:
                argument.move(operator.methodcaller("reshape", real.shape))


def _agree(node: Node, real: Any) -> bool:
    values: dict[Node, Any] = {}
    for step in ancestry([node]):
        if step.name == "constant":
            values[step] = step.data.astype(float, copy=False)
        else:
            values[step] = step.value(values)
    ours, theirs = np.ravel(values[node]), np.asarray(real, float).ravel()
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return ours.size == theirs.size and np.allclose(ours, theirs, 0, 1e-9 * scale, equal_nan=True)


def _classed(plain: Any, like: Any) -> Any:
    """A matrix of one row stays a vector in the graph, whose nodes stored witnesses cite."""
    is_matrix, shape = isinstance(like, np.matrix), np.shape(like)
    if plain.shape != shape and not (is_matrix and (1, *plain.shape) == shape):
        plain = plain.reshape(shape)
    return ClassedExpression(plain, like) if is_matrix or _is_pandas(like) else plain


def unclassed(value: Any) -> Any:
    return value.plain if isinstance(value, ClassedExpression) else value


class _Indexer:
    """The library moves the entries' positions, so its rules of indexing are ours."""

    def __init__(self, array: "ClassedExpression", accessor: str = "") -> None:
        self.array, self.accessor = array, accessor

    def __getitem__(self, key: Any) -> Any:
        plain, like = self.array.plain, self.array.like
        if holds_expression(key):
            return plain[key]  # which refuses it
        positions = _filled(like, moves.positions(like.shape))
        places = (getattr(positions, self.accessor) if self.accessor else positions)[key]
        return _classed(plain._view(moves.take(lift(plain), places), stays_array=False), places)


class ClassedExpression(Operand):
    """An expression that on numbers is a Series, DataFrame or np.matrix such as `like`."""

    __pandas_priority__ = 5000  # above a DataFrame's, so that pandas leaves operators to us

    def __init__(self, plain: Any, like: Any) -> None:
        self.plain, self.like, self.variables = plain, like, plain.variables

    @property
    def node(self) -> Node:  # type: ignore[override]
        node: Node = self.plain.node
        return node

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "ndim", "size", "index", "columns"):
            return getattr(self.like, name)
        if name in ("loc", "iloc"):
            return _Indexer(self, name)
        if name in (*_REDUCTIONS, *_METHODS):
            return partial(self._method, name)
        if name in _NAMED_OPERATORS and _is_pandas(self.like):
            return partial(_NAMED_OPERATORS[name], self)
        if name in ("values", "A", "A1"):
            return self.plain.reshape(-1 if name == "A1" else self.like.shape)
        if name == "T":
            return self._method("transpose")
        methods = {
            "at": self.plain.at,
            "abs": partial(abs, self),
            "dot": partial(operator.matmul, self),
            "item": self.plain.item,
            "to_numpy": lambda: self.values,
        }
        if name not in methods:
            raise _NoAttribute(str(_refusal(f".{name}", [self.like])))
        return methods[name]

    def _method(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        def method(array: Any, *given: Any, **named: Any) -> Any:
            return getattr(array, name)(*given, **named)

        def reading(array: Any, *given: Any, **named: Any) -> Any:
            if _is_pandas(self.like):
                named = {{"lower": "min", "upper": "max"}.get(k, k): v for k, v in named.items()}
                if name in _REDUCTIONS and not given and self.like.ndim == 2:
                    named.setdefault("axis", 0)
                if name in ("std", "var"):
                    named.setdefault("ddof", 1)
            if name in ("median", "quantile"):
                return getattr(np, name)(array, *given, **named)
            return method(array, *given, **named)

        method.__name__ = name
        return replayed(method, (self, *arguments), options, reading)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        caller = calling_module()
        if caller.startswith("pandas."):
            raise InputError(
                "pandas cannot hold or take an expression here; keep it under a name of its own, "
                "not in a column, or convert the data with .to_numpy()"
            )
        if isinstance(self.like, np.matrix) and not caller.startswith("scipy.sparse."):
            raise _refusal("this call", [self.like])
        return self.plain.__array__(dtype, copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return replayed(ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        return replayed(function, arguments, options)

    def __getitem__(self, key: Any) -> Any:
        return _Indexer(self)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        raise _refusal("assignment", [self.like])

    def __len__(self) -> int:
        return len(self.like)

    def __iter__(self) -> Iterator[Any]:
        if _is_pandas(self.like):
            yield from self.plain if self.like.ndim == 1 else self.like.columns
        else:
            yield from (self[row] for row in range(len(self)))


class _NoAttribute(InputError, AttributeError):
    """A refusal that `hasattr` understands."""


def _applied(
    array: ClassedExpression, function: Any, *other: Any, is_reflected: bool = False
) -> Any:
    return replayed(function, (*other, array) if is_reflected else (array, *other), {})


def _as_plain(array: ClassedExpression, name: str, *arguments: Any) -> Any:
    return getattr(array.plain, name)(*arguments)


_OPERATORS = {
    getattr(operator, name): name
    for name in (
        *(f"__{form}{name}__" for name in _ARITHMETIC for form in ("", "i")),
        *(f"__{name}__" for name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge")),
    )
}
for _function, _name in _OPERATORS.items():
    setattr(ClassedExpression, _name, partialmethod(_applied, _function))
for _name in _ARITHMETIC:
    _method = partialmethod(_applied, getattr(operator, f"__{_name}__"), is_reflected=True)
    setattr(ClassedExpression, f"__r{_name}__", _method)
for _name in ("__bool__", "__float__", "__eq__", "__ne__", "__contains__"):
    setattr(ClassedExpression, _name, partialmethod(_as_plain, _name))  # all are refused
