"""The forms, integers, lists and steps of which a certificate's JSON is made."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form
from solvers.kernel.lists import Lists, chunks, joined, starts_of
from solvers.kernel.proof import Steps
from solvers.kernel.rational import brief, rational
from stationarity.files.arrays import as_list

_INDEX_DIGITS = 11  # more than any model has symbols, and few enough to convert quickly
_INTEGER_BOUND = 2**31  # literals and hints are kept in arrays of 32-bit integers
_FEW_STEPS = 30  # below this, a loop beats the fixed cost of arrays
_CHUNK = 1 << 18  # characters at once
_DIGITS = 9  # so many always fit 32 bits
_SPACE, _NEWLINE, _MINUS = b" \n-"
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


def regular_steps(lines: Sequence[Any]) -> Steps | None:
    """The steps, if there are many and all are spelt as `writing.step_lines` spells them."""
    if len(lines) < _FEW_STEPS or set(map(type, lines)) != {str}:
        return None
    clauses, hints = [], []
    for first, stop in chunks(starts_of([len(line) for line in lines]), _CHUNK):
        text = "\n".join([*lines[first:stop], ""]).encode(errors="replace")
        if (read := _numbers(text)) is None or len(read) != stop - first:
            return None
        zeros = np.append(np.flatnonzero(read.items == 0), len(read.items))
        middles = zeros[zeros.searchsorted(read.starts[:-1])]
        if (middles >= read.starts[1:]).any():
            return None
        bounds = np.stack([read.starts[:-1], middles, middles + 1, read.starts[1:]], 1).ravel()
        runs = Lists(bounds, read.items)
        clauses.append(runs.take(np.arange(0, len(bounds), 4)))
        hints.append(runs.take(np.arange(2, len(bounds), 4)))
    return Steps(joined(clauses), joined(hints))


def _numbers(text: bytes) -> Lists | None:
    """The numbers of each line, if all are short and single spaces part them."""
    if text.translate(None, b" \n-0123456789"):
        return None
    raw = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(raw <= _SPACE)
    firsts = np.append(0, ends[:-1] + 1)
    is_negative = raw[firsts] == _MINUS
    digits = ends - firsts - is_negative
    if digits.min() < 1 or digits.max() > _DIGITS or is_negative.sum() != text.count(b"-"):
        return None
    starts = np.append(0, np.flatnonzero(raw[ends] == _NEWLINE) + 1)
    return Lists(starts, np.fromstring(text, np.int64, sep=" "))
