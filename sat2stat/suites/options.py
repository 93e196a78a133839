"""The options of `generate` as checked lists of plain values, and as a command line."""

import json
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction
from numbers import Integral, Rational, Real
from typing import Any

import numpy as np

from reductions.reduction import Reduction
from sat2stat import __version__
from sat2stat.manifest import Command, Scalar
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief, fraction
from stationarity.problems.notions import Notion, tolerance

TIMEOUT = 60
SHAPE = ("ratio", "width", "margin")
"""The options that built-in families may have."""
DISGUISES = ("three_sat", "scramble", "dense")
QUESTION = ("notion", "eps")
_TEXTS = (*QUESTION, "to", "floats", "from", "k")  # which the command does not parse
_WORDS = {"yes": True, "true": True, "no": False, "false": False, "none": None}


def listed(name: str, given: Any) -> list[Any]:
    """One value or several, as a list."""
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not values:
        raise InputError(f"{name}: the list is empty")
    # A set of texts has another order in each process.
    return sorted(values, key=str) if isinstance(given, set | frozenset) else values


def checked(name: str, value: Any) -> Any:
    """A value of one of our own options, as a manifest holds it."""
    if name == "notion":
        return Notion.named(str(value)).value
    if name == "eps":
        return str(fraction(tolerance(value)))
    if name in DISGUISES:
        if value not in (None, False, True):
            raise InputError(f"{name}: expected yes or no, not {brief(value)}")
        return bool(value)
    if name in ("sizes", "seeds", "width"):
        if not isinstance(value, Integral):
            raise InputError(f"{name}: expected integers, not {brief(value)}")
    elif not isinstance(value := restored(stored(name, value)), int | float | Fraction):
        raise InputError(f"{name}: expected numbers, not {brief(value)}")
    most = 1 if name == "margin" else sys.float_info.max
    if isinstance(value, bool) or not (name == "seeds" or 0 < value < most):
        bound = " below 1" if name == "margin" else ""
        raise InputError(f"{name}: expected positive numbers{bound}, not {brief(value)}")
    return float(value) if name in ("ratio", "margin") else int(value)


def question(notion: Any, eps: Any) -> dict[str, Any]:
    """The two as a manifest holds them; None stands for the usual one."""
    notion, eps = "frechet" if notion is None else notion, 0 if eps is None else eps
    return {"notion": checked("notion", notion), "eps": checked("eps", eps)}


def stored(name: str, value: Any) -> Scalar:
    """The value as JSON holds it. A fraction becomes a text such as "1/3"."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Rational):
        return f"{value.numerator}/{value.denominator}"
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise InputError(f"{name}: expected finite numbers, texts or truth values, not {brief(value)}")


def restored(value: Scalar) -> Scalar | Fraction:
    is_fraction = isinstance(value, str) and re.fullmatch(r"-?\d+/[1-9]\d*", value)
    return Fraction(str(value)) if is_fraction else value


def parsed(text: str) -> list[Any]:
    """Values with commas between. In JSON's spelling, a text can hold any character."""
    with suppress(ValueError, RecursionError):
        return list(json.loads(f"[{text}]"))
    return [_value(word.strip()) for word in text.split(",")]


def _value(word: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(word)
    return _WORDS.get(word.lower(), word)


def spelled(values: list[Scalar]) -> str:
    """The text that `parsed` reads as these values."""
    plain = ",".join(("no", "yes")[v] if isinstance(v, bool) else str(v) for v in values)
    is_faithful = repr(parsed(plain)) == repr(values)
    return plain if is_faithful else json.dumps(values, separators=(",", ":"))[1:-1]


def command(sources: Iterable[str], given: dict[str, list[Any]], timeout: float | None) -> Command:
    """It names no real folder, so that a suite's bytes do not depend on where it lies."""
    texts = {}
    for name, values in given.items():
        texts[name] = ",".join(map(_word, values)) if name in _TEXTS else spelled(values)
        if name == "seeds" and values and values == [*range(values[0], values[0] + len(values))]:
            texts[name] = str(len(values))
            texts |= {"first_seed": str(values[0])} if values[0] else {}
    if timeout != TIMEOUT:
        texts["timeout"] = str(math.inf if timeout is None else float(timeout))
    words = ["sat2stat", "generate", *(f"./{s}" if s.startswith("-") else s for s in sources)]
    for name, text in texts.items():
        option = f"--{name.replace('_', '-')}"
        words += [f"{option}={text}"] if text.startswith("-") else [option, text]
    return Command(__version__, shlex.join([*words, "-o", "suite"]))


def _word(value: Any) -> str:
    return spelling(value.build) if isinstance(value, Reduction) else str(stored("k", value))


def spelling(function: Callable[..., Any]) -> str:
    """FILE.py:FUNCTION, or <FUNCTION> for one that no command line can name."""
    name, space = getattr(function, "__name__", "function"), getattr(function, "__globals__", {})
    if space.get(name) is function and os.path.isfile(path := space.get("__file__", "")):
        return f"{os.path.relpath(path)}:{name}"
    return f"<{name.strip('<>')}>"
