"""Generate suites of instances, byte for byte the same from the same arguments.

A `Request` turns each source into members, and a `SuiteBuilder` those into files with answers.
"""

import inspect
import math
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby
from numbers import Integral
from typing import TYPE_CHECKING, Any

from reductions.catalogue import source_named
from reductions.chain import reduction_names
from reductions.sources import Source
from reductions.sources.graphs import GraphSource
from sat2stat.manifest import Entry, SuiteWriter, open_suite
from sat2stat.suites.families import FAMILIES, FORMULAS, Family, own_family
from sat2stat.suites.options import (
    DISGUISES,
    QUESTION,
    SHAPE,
    TIMEOUT,
    checked,
    command,
    listed,
    spelling,
    stored,
)
from sat2stat.suites.sources import Origin, Request, is_recipe
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError, Sat2StatError
from solvers.kernel.rational import brief
from solvers.runtime.watchdog import enforce
from stationarity.files import files
from stationarity.files.files import PathLike
from stationarity.files.user_code import loading_within

if TYPE_CHECKING:
    from sat2stat.suites.hardness import Trial

_TAKERS = {
    "sizes": "families",
    "seeds": "random families",
    "floats": "problem files",
    "from": "files",
    "k": "files that --from names",
    **dict.fromkeys(QUESTION, "problem files and families of functions"),
    **dict.fromkeys(["to", *DISGUISES], f"formula files and the families {', '.join(FORMULAS)}"),
}


def generate(
    sources: Any,
    folder: PathLike,
    *,
    sizes: int | Iterable[int] | None = None,
    seeds: int | Iterable[int] | None = None,
    to: Any = None,
    source: str | Source | None = None,
    k: object = None,
    three_sat: bool | Iterable[bool] = False,
    scramble: bool | Iterable[bool] = False,
    dense: bool | Iterable[bool] = False,
    notion: str | Iterable[str] | None = None,
    eps: object = None,
    floats: str = "decimal",
    hardness: float | None = None,
    tester: Any = None,
    timeout: float | None = TIMEOUT,
    progress: Callable[[Entry], None] | None = None,
    skipped: Callable[[Sat2StatError], None] | None = None,
    found: "Callable[[Trial], None] | None" = None,
    **options: Any,
) -> list[Entry]:
    """Add instances to the suite in `folder`, and return all its entries.

    Every option takes a list too, and an instance is made for each combination. An option applies
    to the sources that take it, and is refused if none does. Nothing is made twice.

    Parameters
    ----------
    sources : str, function or iterable of them
        Names of families, "graded", "challenge", and files or folders of formulas or problems.
        Each source problem, such as "p-matrix" or a `Source` of your own, is a family too. Your own
        family is a function of size and seed, or "file.py:function". It returns an expression or a
        problem, alone or in a pair with its answer.
    folder : path
        The suite's folder, which is made if needed.
    sizes : int or iterable of int, optional
        The sizes of each family's members; by default the family's own.
    seeds : int or iterable of int, optional
        How many seeds, by default 2, or which.
    to : str, function or iterable of them
        The reductions that each formula goes through, as in `reduce`; by default "plt". Through
        one of your own, an answer is known only by a checked certificate.
    source, k : optional
        What the files hold, and its parameter, as in `reduce`. For "max-cut" without `k`, each
        graph is asked for the best cut that is found, and for a larger one.
    three_sat, scramble, dense : bool
        As in `reduce`. A scramble takes the instance's seed.
    notion, eps : optional
        The question to ask of problem files and of families of functions, in place of their own.
    floats : {"decimal", "binary"}
        How to read problem files, as in `load_problem`.
    hardness : float, optional
        In place of `sizes`: use the size of each family that costs `tester` about so many seconds.
    tester : str or function, optional
        One tester, as in `run_campaign`; by default "search".
    timeout : float or None
        Each instance's seconds to be built and, if the construction does not give its answer, to
        get one with a checked certificate. 0 builds without a limit and seeks no answer.
    progress : function, optional
        Called with each finished entry.
    skipped : function, optional
        Called with the error of each source that fails. Without it, running out of time is a
        warning, and bad input is raised after the rest is done.
    found : function, optional
        Called for each family with what `hardness` found: an object with a `size` and `seconds`,
        which prints as a sentence.
    **options
        For the families that have them: `ratio`, the constraints for each variable; `width`, the
        size of a constraint; `margin`, the distance from the threshold of descent; and the further
        keywords of your own family.

    Returns
    -------
    list of Entry
        Each has a `file` within the folder, a `family`, a `size` and an `answer`.

    Raises
    ------
    InputError
        If a source or an option cannot be used.

    Examples
    --------
    >>> from sat2stat import generate
    >>> [(entry.size, entry.answer) for entry in generate("pigeonhole", "suite", sizes=[2])]
    [(2, 'stationary')]
    """
    files.wants_binary_floats(floats)
    Deadline(timeout or None)
    options = {name: v for name, v in sorted(options.items()) if v is not None or name not in SHAPE}
    ours = {"sizes": sizes, "seeds": seeds, "to": to, "from": source, "k": k, "floats": floats}
    ours |= {"three_sat": three_sat, "scramble": scramble, "dense": dense}
    with loading_within(timeout, enforce):
        words, families = _named(sources, options)
        request = _request(words, families, ours | {"notion": notion, "eps": eps}, options)
    _require_hardness(hardness, tester, sizes, [name for name in words if name not in families])
    failures: list[Sat2StatError] = []
    skipped = skipped or failures.append
    origins = _origins(request, words, families, folder, skipped)
    spelled = request.given | ({"to": ["all"]} if to == "all" else {})
    from sat2stat.suites.builder import SuiteBuilder  # only now, as it loads the engines

    with open_suite(folder) as suite:
        _fill_in_defaults(suite)
        builder = SuiteBuilder(suite, timeout, skipped, progress, expects_oversized=to == "all")
        for name, family in families.items():
            builder.require_unchanged(name, family)
        if hardness is None or not request.seeds:
            suite.note(command(words.values(), spelled, timeout))
            for origin in origins:
                builder.add(origin)
        else:
            from sat2stat.suites.hardness import find_size

            for name, family in families.items():
                with builder.skipping(name):
                    trial = find_size(name, family, hardness, tester or "search", request, builder)
                    if found is not None:
                        found(trial)
                    origin = request.family(name, family, sizes=[trial.size])
                    used = {key: values for key, values in spelled.items() if key in origin.takes}
                    suite.note(command([words[name]], {"sizes": [trial.size]} | used, timeout))
                    builder.add(origin)
    for failure in failures:
        if not isinstance(failure, InputError):
            warnings.warn(str(failure), stacklevel=2)
    if errors := [failure for failure in failures if isinstance(failure, InputError)]:
        raise type(errors[0])("; ".join(map(str, errors)))
    return list(suite.entries.values())


def _named(sources: Any, options: dict[str, Any]) -> tuple[dict[Any, str], dict[str, Family]]:
    """By name: each source's word in a command, and those sources that are families."""
    reserved = {*inspect.signature(generate).parameters} - {"options"}
    reserved |= {"output", "first_seed", "verbose", "help", "own_reduction"}
    is_one = isinstance(sources, str | os.PathLike | Source) or callable(sources)
    words: dict[Any, str] = {}
    families = {}
    for source in [sources] if is_one else sources:
        name, is_path = source, isinstance(source, str | os.PathLike)
        if own := own_family(source, options, reserved):
            if (name := own[0]) in families:
                raise InputError(f"two of your families are called {name}")
            families[name] = own[1]
        elif not is_path:
            raise InputError(f"expected a family or a path, not {brief(source)}")
        elif name in FAMILIES:
            families[name] = FAMILIES[name]
        words[name] = os.fspath(source) if is_path else spelling(source)
    return words, families


def _request(
    words: dict[Any, str], families: dict[str, Family], ours: Any, options: dict[str, Any]
) -> Request:
    """`ours` are the options that `generate` itself has, and `options` those of families."""
    given: dict[str, list[Any]] = {}
    for name in ("sizes", "seeds", *DISGUISES, *QUESTION):
        if (values := ours[name]) is not None:
            is_count = name == "seeds" and isinstance(values, Integral)
            values = range(values) if is_count else listed(name, values)
            given[name] = list(dict.fromkeys(checked(name, value) for value in values))
    given = {name: own for name, own in given.items() if name not in DISGUISES or any(own)}
    built_in = {key for name in families if name in FAMILIES for key in FAMILIES[name].options}
    for name, values in options.items():
        convert = checked if name in built_in else stored
        given[name] = [convert(name, value) for value in listed(name, values)]
    starts = [families[name].source if name in families else None for name in words]
    start = starts[0] if starts and starts.count(starts[0]) == len(starts) else None
    of_files: Source | None = next((s for s in starts if isinstance(s, GraphSource)), None)
    if (source := ours["from"]) is not None:
        start = of_files = source_named(source)
        given["from"] = [source if isinstance(source, str) else f"<{source.name}>"]
    if ours["to"] is not None:
        given["to"] = reduction_names(ours["to"], start)
    if ours["k"] is not None:
        given["k"] = listed("k", ours["k"])
    if ours["floats"] != "decimal":
        given["floats"] = [ours["floats"]]
    return Request(given, start, of_files)


def _origins(
    request: Request,
    names: Iterable[Any],
    families: dict[str, Family],
    folder: PathLike,
    skipped: Callable[[Sat2StatError], None],
) -> list[Origin]:
    """An option applies to the sources that take it, and is refused if there are none."""
    origins: list[Origin] = []
    failures = []
    for name in names:
        if name in families:
            origins.append(request.family(name, families[name]))
        elif is_recipe(name):
            origins.append(request.recipe(name))
        else:
            try:
                origins += request.files(name, folder)
            except InputError as error:
                failures.append(error)
    if failures and not origins and not any(map(os.path.exists, names)):
        raise failures[0]
    if "sizes" not in request.given and any(o.source and "k" in o.takes for o in origins):
        # A family only says what its files hold.
        idle = [name for name, family in families.items() if family.source == request.of_files]
        origins = [origin for origin in origins if origin.name not in idle]
    _require_taken(request, origins)
    for failure in failures:
        skipped(failure)
    # Each of the others concerns only some kind of source, so none is missed by the rest.
    shaping = [key for key in request.given if key not in ("sizes", "seeds", "floats", "from", "k")]
    for name, own in groupby(origins, lambda origin: origin.name):
        takes = {key for origin in own for key in origin.takes}
        if lacking := [key for key in shaping if key not in takes]:
            skipped(Sat2StatError(f"{name} is made without {' and '.join(lacking)}"))
    return origins


def _require_taken(request: Request, origins: list[Origin]) -> None:
    taken = {key for origin in origins for key in origin.takes}
    for key, values in request.given.items():
        if key in taken or (key == "seeds" and values == [0]):  # every family has seed 0
            continue
        if key in _TAKERS:
            raise InputError(f"{key}: only for {_TAKERS[key]}, and there are none")
        hint = files.suggestion(key, offered) if (offered := sorted(taken - {*_TAKERS})) else ""
        raise InputError(f"none of these sources has the option {key}{hint}")
    sources = {id(origin.source): origin.source for origin in origins}.values()
    for to in request.given.get("to", []):
        if not any(to in request.reductions_from(source) for source in sources):
            raise InputError(f"to: {to} starts from none of these sources")


def _fill_in_defaults(suite: SuiteWriter) -> None:
    """A manifest of version 1 has only the options that were given."""
    for entry in list(suite.entries.values()):
        if entry.seed is not None and entry.family in FAMILIES:
            options = FAMILIES[entry.family].defaults | entry.options
            if options != entry.options:
                suite.record(replace(entry, options=options), suite.sought.get(entry.name, 0))


def _require_hardness(hardness: float | None, tester: Any, sizes: Any, others: list[Any]) -> None:
    if hardness is None:
        if tester is not None:
            raise InputError("a tester is only used to measure hardness, and none is given")
    elif not 0 < hardness < math.inf:
        raise InputError(f"hardness must be a positive number of seconds, not {hardness}")
    elif sizes is not None:
        raise InputError("give sizes or hardness, not both")
    elif others:
        raise InputError(f"{others[0]}: hardness chooses the size of a family, and this is none")
