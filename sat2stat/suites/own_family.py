"""A family of one's own: a function of size and seed, whose further keywords are its options."""

import inspect
import os
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from reductions.catalogue import source_named
from reductions.sources import Source
from sat2stat.suites.families import FAMILIES, Family, Offer, family_of
from sat2stat.suites.options import restored, stored
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files.user_code import UserCodeError, blamed, script_member
from stationarity.functions.expression import Expression
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict


def own_family(
    source: Any, given: Collection[str], reserved: Collection[str]
) -> tuple[str, Family] | None:
    """The name and family of a function, a `Source` or "file.py:name"; None for anything else.

    `given` names the options that are asked for, and `reserved` those of `generate` itself.
    """
    script, function = None, source
    if isinstance(source, str) and (found := script_member(source, "family")):
        script, name = found
        function = script.member(name)
    elif callable(source):
        name = getattr(getattr(source, "func", source), "__name__", "own").strip("<>")
    elif not isinstance(source, Source):
        return None
    if is_source := isinstance(function, Source):
        name = (source := source_named(source)).name
    with located(name):
        if name in FAMILIES:
            raise InputError("a built-in family has this name; rename yours")
        if is_source:
            return name, family_of(source)
        options, defaults = _keywords(function, given, reserved)

    def build(size: int, seed: int, **chosen: Any) -> Offer:
        keywords = {
            key: restored(value)
            for key, value in chosen.items()
            if key in given  # the others are its defaults
        }
        with script.running() if script else nullcontext(), blamed():
            return _offer(function(size, seed, **keywords))

    return name, Family(build, (2, 4, 8), lambda *_, **__: 0, options, own_defaults=defaults)


def _keywords(
    function: Any, given: Collection[str], reserved: Collection[str]
) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The function's options, and those of their defaults that a manifest can hold."""
    try:
        signature = inspect.signature(function)
        taken = signature.bind_partial(0, 0).arguments
    except (TypeError, ValueError):
        raise InputError("expected a function of size and seed") from None
    options, defaults = [], {}
    for name, parameter in signature.parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            options += [key for key in given if key not in taken]
        elif name not in taken and parameter.kind != parameter.VAR_POSITIONAL:
            if name in reserved:
                raise InputError(f"generate has an option {name} of its own; rename the keyword")
            if parameter.default is parameter.empty and name not in given:
                raise InputError(f"its option {name} has no default, so give it a value")
            options.append(name)
            with suppress(InputError):
                defaults[name] = stored(name, parameter.default)
    return tuple(dict.fromkeys(options)), defaults


def _offer(result: Any) -> Offer:
    made, answer = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if not isinstance(made, Expression | Problem):
        raise UserCodeError(
            f"expected an expression or a problem, alone or with its answer, not {brief(result)}"
        )
    if isinstance(answer, bool | np.bool_):
        answer = Verdict.STATIONARY if answer else Verdict.NOT_STATIONARY
    if answer is not None and not (isinstance(answer, str) and answer in list(Verdict)):
        raise UserCodeError(
            f'expected the answer "stationary", "not-stationary" or None, not {brief(answer)}'
        )
    return Offer(made.at() if isinstance(made, Expression) else made, Verdict(answer or "unknown"))


def spelling(function: Callable[..., Any]) -> str:
    """FILE.py:FUNCTION, or <FUNCTION> for one that no command line can name."""
    name, space = getattr(function, "__name__", "function"), getattr(function, "__globals__", {})
    if space.get(name) is function and os.path.isfile(path := space.get("__file__", "")):
        return f"{os.path.relpath(path)}:{name}"
    return f"<{name.strip('<>')}>"
