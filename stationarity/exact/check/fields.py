"""The forms, integers and lists of which a certificate's JSON is made."""

from array import array
from collections.abc import Callable
from typing import Any, TypeVar

from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form
from solvers.kernel.rational import brief, rational
from stationarity.files.arrays import as_list

_INDEX_DIGITS = 11  # more than any model has symbols, and few enough to convert quickly
_INTEGER_BOUND = 2**31  # literals and hints are kept in arrays of 32-bit integers
_Item = TypeVar("_Item")


def form_json(form: Form) -> dict[str, str]:
    return {str(symbol): str(form[symbol]) for symbol in sorted(form)}


def read_form(document: Any) -> Form:
    form = {}
    for key, value in read_pairs(document):
        if not (key.isascii() and key.isdigit() and len(key) <= _INDEX_DIGITS):
            raise InputError(f"{brief(key)} is not an index")
        form[int(key)] = rational(value)
    if len(form) < len(document):
        raise InputError("one index is given twice, in two spellings")
    return form if all(form.values()) else {index: x for index, x in form.items() if x}


def read_pairs(document: Any) -> list[tuple[str, Any]]:
    if not isinstance(document, dict):
        raise InputError(f"expected an object, found {brief(document)}")
    return list(document.items())


def read_integer(value: Any) -> int:
    if type(value) is not int or abs(value) >= _INTEGER_BOUND:
        raise InputError(f"expected a 32-bit integer, found {brief(value)}")
    return value


def read_integers(text: Any) -> "array[int]":
    try:
        if not text.isascii() or "_" in text:  # int() would read these, and other tools not
            raise ValueError
        return array("i", map(int, text.split()))
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError(f"expected a string of 32-bit integers, found {brief(text)}") from None


def read_each(
    document: dict[str, Any], key: str, read: Callable[[Any], _Item]
) -> tuple[_Item, ...]:
    items: list[_Item] = []
    for entry in as_list(document[key], key):
        try:
            items.append(read(entry))
        except InputError as error:
            raise type(error)(f"{key}[{len(items)}]: {error}") from None
    return tuple(items)
