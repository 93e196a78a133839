"""A copy of a function in which the names of NumPy's converting functions mean our stand-ins.

np.asarray(x, float) and np.max([a, b]) never ask their arguments what to do, but convert first, as
do SciPy's softmax and pandas' dot; and Python's max compares. A stand-in for such a function passes
on every call that holds no expression.

The copy has the same code. What it reads from its globals, closure, defaults and imports is rebound
in turn, so helpers, methods and modules are covered at any depth. Nothing that another thread or
module can see is replaced. What is out of reach runs as it is: its conversions then give arrays of
scalar expressions, or are refused. That goes for a name from `from numpy import array`, a
`singledispatch` function, and a class defined inside the function.
"""

import builtins
import dis
import math
import operator
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, partial, update_wrapper
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.functions.node import Node, Operand, holds_expression, lift, operands_in
from stationarity.functions.notation import arithmetic, moves, products, reducing
from stationarity.functions.notation.array_classes import has_own_rules, replayed, unclassed
from stationarity.functions.notation.numpy_functions import FUNCTIONS, UFUNCS, method_of
from stationarity.functions.notation.runs import (
    RUN,
    DataArray,
    Untraced,
    allocated,
    forgiving,
    in_gradient,
)

# These rely on getting real arrays back, or never convert one.
_LEFT_ALONE = ("numpy.", "pandas.", "scipy.sparse.", "sat2stat.", "stationarity.", "solvers.")
_DATA = (int, float, str, type(None), DataArray, np.generic, Operand, Untraced)
_LARGE_MATRIX = 1000  # entries; below this, `dot` is quick even entry by entry
_CONTAINERS = (list, tuple, dict, OrderedDict, defaultdict)
_OF_THE_PROXY = {"__getattribute__", "__getattr__", "__setattr__", "__new__", "__init__", "__del__"}
_OF_THE_CLASS = {"__init_subclass__", "__subclasshook__", "__class_getitem__", "__class__"}
_CONVERTING = """array asarray asanyarray ascontiguousarray max amax min amin sum mean prod ptp var
std sort median""".split()  # noqa: SIM905
_ALLOCATING = """zeros ones full eye identity copy linspace zeros_like ones_like full_like empty
empty_like concatenate stack hstack vstack column_stack vander""".split()  # noqa: SIM905


def call_rebound(f: Callable[..., Any], argument: object) -> Any:
    rebinder = _Rebinder()
    try:
        return rebinder.rebound(f)(argument)
    finally:
        for names in rebinder.namespaces.values():
            names.write_back()


def _is_left_alone(module: object) -> bool:
    name = f"{module}."
    return name.startswith(_LEFT_ALONE) or name.partition(".")[0] in sys.stdlib_module_names


def _is_small(value: object) -> bool:
    """Such an array is no reason to copy a container, which may be changed under another name."""
    return type(value) is np.ndarray and (value.ndim < 2 or value.size < _LARGE_MATRIX)


def _is_users(kind: type) -> bool:
    """Whether its methods may need rebinding. Arrays, errors and enums must stay themselves."""
    is_fixed = hasattr(kind, "__array__") or issubclass(kind, BaseException | Enum | type)
    methods = (m for base in kind.__mro__ for m in _methods(base))
    return not is_fixed and not _is_left_alone(kind.__module__) and any(True for _ in methods)


def _methods(kind: type) -> Iterator[object]:
    kinds = (FunctionType, staticmethod, classmethod, property)
    return (member for member in vars(kind).values() if isinstance(member, kinds))


class _Rebinder:
    def __init__(self) -> None:
        self.namespaces: dict[int, _Globals] = {}
        self._known: dict[int, tuple[Any, Any]] = {}  # with the original, so that its id stays
        self.builtins = {
            "max": partial(_extreme, max),
            "min": partial(_extreme, min),
            "__import__": lambda *given, **named: self.rebound(__import__(*given, **named)),
            "float": _stand_in_for(float) or float,
            "super": self._super,
            "type": _proxy_class(type)(type, self),  # so that type(a) is A, for two proxies
        }

    def rebound(self, value: Any) -> Any:
        """The value itself, unless something in it is rebound."""
        if issubclass(type(value), (*_DATA, _Proxy)):
            return value
        if id(value) not in self._known:
            self._known[id(value)] = value, value  # for a container that holds itself
            copy = self._copy(value)
            self._known[id(value)], self._known[id(copy)] = (value, copy), (copy, copy)
        return self._known[id(value)][1]

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if value is _Float:
            return value
        if (stand_in := _stand_in_for(value)) is not None:
            return stand_in
        if kind is FunctionType:
            is_scipy = f"{value.__module__}".startswith("scipy.") and value.__name__[0] != "_"
            return in_gradient(self._function(value)) if is_scipy else self._function(value)
        if kind is BuiltinMethodType and value.__module__ == "math":
            return in_gradient(value)
        if kind is MethodType:
            return MethodType(self.rebound(value.__func__), self.rebound(value.__self__))
        if kind is BuiltinMethodType and type(value.__self__) is np.ndarray:
            return getattr(self.rebound(value.__self__), value.__name__)
        if kind is partial:
            parts = self.rebound((value.func, value.args, tuple(value.keywords.items())))
            return partial(parts[0], *parts[1], **dict(parts[2]))
        if kind in _CONTAINERS or (hasattr(kind, "_make") and isinstance(value, tuple)):
            value = self._container(value)
        if isinstance(value, ModuleType):
            name = value.__name__
            needs_proxy = name in _IN_MODULES or name == "pandas" or not _is_left_alone(name)
        elif isinstance(value, type):
            needs_proxy = value in table_classes() or _is_users(value)
        else:
            is_cache = hasattr(kind, "cache_info")  # what it returns may need rebinding
            needs_proxy = kind is SimpleNamespace or is_cache or _is_users(kind)
        return _proxy_class(kind)(value, self) if needs_proxy else value

    def _container(self, value: Any) -> Any:
        old = list(value.values() if isinstance(value, dict) else value)
        new = [v if _is_small(v) and not isinstance(value, tuple) else self.rebound(v) for v in old]
        if all(a is b for a, b in zip(old, new, strict=True)):
            return value
        if isinstance(value, dict):
            copy = value.copy()
            copy.update(zip(value, new, strict=True))
            return copy
        return getattr(value, "_make", type(value))(new)

    def _function(self, f: FunctionType) -> FunctionType:
        """A library's function keeps its globals, but as a decorator it may enclose a user's."""
        names = f.__globals__
        if isinstance(names, _Globals) or names is globals():
            return f
        if not _is_left_alone(names.get("__name__")):
            if id(names) not in self.namespaces:
                self.namespaces[id(names)] = _Globals(names, self)
            names = self.namespaces[id(names)]
            names.expect(f.__code__)
        elif not f.__closure__:
            return f
        cells = tuple(map(self._cell, f.__closure__ or ()))
        copy = FunctionType(f.__code__, names, f.__name__, self.rebound(f.__defaults__), cells)
        copy.__kwdefaults__, copy.__dict__ = self.rebound(f.__kwdefaults__), f.__dict__
        self._known[id(f)] = f, copy  # before its cells are filled, as it may enclose itself
        for old, new in zip(f.__closure__ or (), cells, strict=True):
            if new is not old:
                new.cell_contents = self.rebound(old.cell_contents)
        return copy

    def _cell(self, cell: CellType) -> CellType:
        """One empty copy for all who share it. Data keep their cell, so `nonlocal` reaches it."""
        if id(cell) not in self._known:
            try:
                value = cell.cell_contents
            except ValueError:  # not assigned yet
                return cell
            is_kept = type(value) is not FunctionType and self.rebound(value) is value
            self._known.setdefault(id(cell), (cell, cell if is_kept else CellType()))
        found: CellType = self._known[id(cell)][1]
        return found

    def _super(self, *arguments: Any) -> Any:
        if not arguments:
            frame = sys._getframe(1)
            arguments = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        return _Proxy(super(*map(_original, arguments)), self)


class _Globals(dict[str, Any]):
    """A module's names. Python reads them through `__getitem__`, but assigns past it."""

    def __init__(self, real: dict[str, Any], rebinder: _Rebinder) -> None:
        super().__init__(real, __builtins__=vars(builtins) | rebinder.builtins)
        self._real, self._rebinder, self._assigned = real, rebinder, set[str]()

    def expect(self, code: CodeType) -> None:
        """The names that the code assigns are left out, so one that is present is new."""
        for step in dis.get_instructions(code):
            if step.opname == "STORE_GLOBAL" and step.argval not in self._assigned:
                self._assigned.add(step.argval)
                self.pop(step.argval, None)
            elif isinstance(step.argval, CodeType):
                self.expect(step.argval)

    def write_back(self) -> None:
        for name in self._assigned & self.keys():
            self._real[name] = _original(self.pop(name))

    def __getitem__(self, name: str) -> Any:
        self.write_back()
        return self._rebinder.rebound(self._real[name])


class _Proxy:
    """A module, class or object whose attributes are rebound when read. Changes reach it."""

    __slots__ = ("__dict__", "parts")

    def __init__(self, value: Any, rebinder: _Rebinder) -> None:
        if type(names := getattr(value, "__dict__", None)) is dict:
            object.__setattr__(self, "__dict__", names)  # a frozen dataclass writes there directly
        object.__setattr__(self, "parts", (value, rebinder))

    def __getattribute__(self, name: str) -> Any:
        value, rebinder = object.__getattribute__(self, "parts")
        if name == "__mro_entries__" and isinstance(value, type):  # it is being subclassed
            return lambda _: (value,)
        if name in ("__class__", "__dict__"):
            return getattr(value, name)
        if isinstance(value, ModuleType) and name in _IN_MODULES.get(value.__name__, ()):
            return _IN_MODULES[value.__name__][name]
        if type(member := getattr(type(value), name, None)) is property:
            return rebinder.rebound(member.fget)(self)
        return rebinder.rebound(getattr(value, name))

    def __setattr__(self, name: str, attribute: Any) -> None:
        setattr(_original(self), name, _original(attribute))


def _original(value: Any) -> Any:
    return object.__getattribute__(value, "parts")[0] if issubclass(type(value), _Proxy) else value


def _proxy_class(kind: type) -> type[_Proxy]:
    """Python looks for operators on the class, so it needs those of the original's."""
    names = {name for name in dir(kind) if name.startswith("__")} - _OF_THE_PROXY - _OF_THE_CLASS
    members = {name: _special(name) for name in names if callable(getattr(kind, name, None))}
    if fields := getattr(kind, "__dataclass_fields__", None):
        members["__dataclass_fields__"] = fields
    if issubclass(kind, type):
        members["__call__"] = _construct
    return type(kind.__name__, (_Proxy,), members)


def _special(name: str) -> Callable[..., Any]:
    def method(self: _Proxy, *arguments: Any, **options: Any) -> Any:
        value, rebinder = object.__getattribute__(self, "parts")
        member = next(vars(base)[name] for base in type(value).__mro__ if name in vars(base))
        if isinstance(member, FunctionType) and not isinstance(value, type):
            return rebinder.rebound(member)(self, *arguments, **options)
        with suppress(AttributeError):
            member = member.__get__(value, type(value))
        return rebinder.rebound(member(*map(_original, arguments), **options))

    return method


def _construct(self: _Proxy, *arguments: Any, **options: Any) -> Any:
    kind, rebinder = object.__getattribute__(self, "parts")
    if kind is type:
        return rebinder.rebound(type(*map(_original, arguments), **options))
    is_usual = type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__
    is_usual &= not getattr(kind, "__slots__", ())
    if not (is_usual and _is_users(kind) and isinstance(kind.__init__, FunctionType)):
        return rebinder.rebound(kind(*arguments, **options))
    instance = rebinder.rebound(object.__new__(kind))
    instance.__init__(*arguments, **options)
    return instance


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
        return _IN_MODULES["numpy"][original.__name__](values)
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


class _Float(float, metaclass=_FloatClass):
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


def _fsum(numbers: Any) -> Any:
    terms = list(numbers)
    return sum(terms) if holds_expression(terms) else math.fsum(terms)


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

_IN_MODULES: dict[str, dict[str, Any]] = {
    "numpy": {name: _stand_in(name, getattr(np, name), FUNCTIONS[name]) for name in _CONVERTING}
    | {"maximum": _Ufunc(np.maximum), "minimum": _Ufunc(np.minimum)},
    "numpy.linalg": {"norm": _stand_in("linalg.norm", np.linalg.norm, reducing.norm)},
    "math": {},
}
_IN_MODULES["numpy"]["array"] = _allocating(_IN_MODULES["numpy"]["array"])
_BY_IDENTITY: dict[int, Any] = {
    id(getattr(np, name)): _allocating(getattr(np, name), is_unset="empty" in name)
    for name in _ALLOCATING
} | {id(float): _Float, id(np.r_): _Joining(), id(math.fsum): _fsum}


def _stand_in_for(value: Any) -> Any:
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
