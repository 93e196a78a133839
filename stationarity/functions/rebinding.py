"""A copy of a function in which the names of NumPy's converting functions mean our stand-ins.

The copy has the same code. What it reads from its globals, closure, defaults and imports is rebound
in turn, so helpers, methods and modules are covered at any depth. Nothing that another thread or
module can see is replaced. What is out of reach runs as it is: its conversions then give arrays of
scalar expressions, or are refused.
"""

import builtins
import dis
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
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

from stationarity.functions.notation import stand_ins
from stationarity.functions.notation.runs import DataArray, Untraced, in_gradient
from stationarity.functions.operands import Operand

# These rely on getting real arrays back, or never convert one.
_LEFT_ALONE = ("numpy.", "pandas.", "scipy.sparse.", "sat2stat.", "stationarity.", "solvers.")
_DATA = (int, float, str, type(None), DataArray, np.generic, Operand, Untraced)
_LARGE_MATRIX = 1000  # entries; below this, `dot` is quick even entry by entry
_CONTAINERS = (list, tuple, dict, OrderedDict, defaultdict)
_OF_THE_PROXY = {"__getattribute__", "__getattr__", "__setattr__", "__new__", "__init__", "__del__"}
_OF_THE_CLASS = {"__init_subclass__", "__subclasshook__", "__class_getitem__", "__class__"}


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
        self.builtins = stand_ins.BUILTINS | {
            "__import__": lambda *given, **named: self.rebound(__import__(*given, **named)),
            "float": stand_ins.stand_in_for(float) or float,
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
        if value is stand_ins.Float:
            return value
        if (stand_in := stand_ins.stand_in_for(value)) is not None:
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
            needs_proxy = (
                name in stand_ins.IN_MODULES or name == "pandas" or not _is_left_alone(name)
            )
        elif isinstance(value, type):
            needs_proxy = value in stand_ins.table_classes() or _is_users(value)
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
        if isinstance(names, _Globals) or names is vars(stand_ins):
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
        if isinstance(value, ModuleType) and name in stand_ins.IN_MODULES.get(value.__name__, ()):
            return stand_ins.IN_MODULES[value.__name__][name]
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
