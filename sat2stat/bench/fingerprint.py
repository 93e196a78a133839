"""A digest of a Python function that is the same in every process, which its pickle is not."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType
from typing import Any


def fingerprint(function: Any) -> str:
    """Covers its code, its settings, and the functions and constants of its module that it uses."""
    module = getattr(getattr(function, "func", function), "__module__", None)
    parts = "\n".join(_parts(function, module, {}))
    return hashlib.sha256(parts.encode(errors="replace")).hexdigest()[:12]


def _parts(value: Any, module: str | None, seen: dict[int, Any]) -> Iterator[str]:
    if value is None or isinstance(value, Number | str | bytes):
        yield repr(value)
    elif isinstance(value, frozenset):
        yield from sorted(part for item in value for part in _parts(item, module, seen))
    elif id(value) not in seen:
        seen[id(value)] = value  # held, so that its id is not used again
        yield getattr(value, "__name__", type(value).__name__)
        for member in _members(value, module):
            yield from _parts(member, module, seen)


def _members(value: Any, module: str | None) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.items()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if getattr(value, "__module__", "") != module:
        return []
    if not isinstance(value, FunctionType):
        methods = [v for v in vars(type(value)).values() if isinstance(v, FunctionType)]
        return [*getattr(value, "__dict__", {}).items(), *methods]
    members = [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).items()]
    for cell in value.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            members.append(cell.cell_contents)
    return members + [value.__globals__.get(name) for name in value.__code__.co_names]
