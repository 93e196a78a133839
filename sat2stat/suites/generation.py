"""Generate suites of instances, byte for byte the same from the same arguments.

A `Request` names sources, and a `SuiteBuilder` turns each into problem files with their answers.
"""

import inspect
import math
import operator
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from numbers import Integral
from typing import TYPE_CHECKING, Any

from reductions.catalogue import source_named
from reductions.chain import reduction_names
from reductions.sources import Source
from sat2stat import __version__
from sat2stat.manifest import Command, Entry, SuiteWriter, open_suite
from sat2stat.suites.families import FAMILIES, Family
from sat2stat.suites.options import listed, restored, spelled, stored
from sat2stat.suites.own_family import own_family, spelling
from sat2stat.suites.sources import Request, question
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError, Sat2StatError
from solvers.kernel.rational import brief
from stationarity.files import files
from stationarity.files.files import PathLike

if TYPE_CHECKING:
    from sat2stat.suites.hardness import Trial

_TIMEOUT = 60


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
    timeout: float | None = _TIMEOUT,
    progress: Callable[[Entry], None] | None = None,
    skipped: Callable[[Sat2StatError], None] | None = None,
    found: "Callable[[Trial], None] | None" = None,
    **options: Any,
) -> list[Entry]:
    """Add instances to the suite in `folder`, and return all its entries.

    Every option takes a list too, and an instance is made for each combination. What the suite
    already holds is not made again.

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
    is_one = isinstance(sources, str | os.PathLike | Source) or callable(sources)
    sources = [sources] if is_one else sources
    axes = {
        name: [stored(name, value) for value in listed(name, values)]
        for name, values in options.items()
        if values is not None or name not in ("ratio", "width", "margin")
    }
    names, words, own = _named(sources, axes)
    built_in = {key for name in names if name in FAMILIES for key in FAMILIES[name].options}
    for name in axes:
        if name in built_in:
            axes[name] = [_built_in_option(name, restored(value)) for value in axes[name]]
    asked = {"notion": notion, "eps": eps}
    start = held = None if source is None else source_named(source)
    starts = [family.source if family else None for family in map((FAMILIES | own).get, names)]
    if held is None and starts and starts.count(starts[0]) == len(starts):
        start = starts[0]
    request = Request(
        names=names,
        sizes=None if sizes is None else _integers("sizes", listed("sizes", sizes)),
        seeds=_seeds(2 if seeds is None else seeds),
        options=axes,
        reductions=[] if to is None else reduction_names(to, start),
        disguises=_switches(three_sat=three_sat, scramble=scramble, dense=dense),
        question={
            name: [question(**dict.fromkeys(asked) | {name: v})[name] for v in listed(name, values)]
            for name, values in asked.items()
            if values is not None
        },
        floats=floats,
        takes_all_reductions=to == "all",
        own=own,
        source=held,
        k=listed("k", k),
        start=start,
    )
    files.wants_binary_floats(floats)
    Deadline(timeout or None)
    request.require_valid()
    _require_hardness(request, hardness, tester)
    given = _given(request, has_seeds=seeds is not None, has_to=to is not None)
    if source is not None:
        given["from"] = source if isinstance(source, str) else f"<{source.name}>"
    if k is not None:
        given["k"] = ",".join(str(stored("k", value)) for value in request.k)
    from sat2stat.suites.builder import SuiteBuilder  # only now, as it loads the engines

    failures: list[Sat2StatError] = []
    with open_suite(folder) as suite:
        builder = SuiteBuilder(suite, timeout, skipped or failures.append, progress)
        paths = builder.find_files(request)
        kinds = {kind for found_files in paths.values() for _, kind in found_files}
        # Every family has seed 0, so asking for it alone is never in vain.
        request.require_used(kinds, given.keys() - (["seeds"] if request.seeds == [0] else []))
        _fill_in_defaults(suite)
        for name in request.built(kinds):
            if lacking := request.lacking(name, given):
                builder.skipped(Sat2StatError(f"{name} is made without {' and '.join(lacking)}"))
        if hardness is None or not request.seeds:
            suite.note(_command(words, given, timeout))
            builder.add_all(request, paths)
        else:
            from sat2stat.suites.hardness import size_for

            for name, word in zip(names, words, strict=True):
                with builder.skipping(name):
                    trial = size_for(name, hardness, tester or "search", request, builder)
                    if found is not None:
                        found(trial)
                    idle = request.lacking(name, given)
                    idle += [] if request.families[name].is_seeded else ["seeds", "first_seed"]
                    used = {key: value for key, value in given.items() if key not in idle}
                    suite.note(_command([word], {"sizes": str(trial.size)} | used, timeout))
                    builder.add_family(name, replace(request, sizes=[trial.size]))
    for failure in failures:
        if not isinstance(failure, InputError):
            warnings.warn(str(failure), stacklevel=2)
    if errors := [failure for failure in failures if isinstance(failure, InputError)]:
        raise type(errors[0])("; ".join(map(str, errors)))
    return list(suite.entries.values())


def _named(
    sources: Iterable[Any], options: dict[str, Any]
) -> tuple[list[Any], list[str], dict[str, Family]]:
    """Each source's name and its word in a command, and the user's own families."""
    reserved = {*inspect.signature(generate).parameters} - {"options"}
    reserved |= {"output", "first_seed", "verbose", "help", "own_reduction"}
    names, words, own = [], [], {}
    for source in sources:
        name = source
        if found := own_family(source, options, reserved):
            name, family = found
            if name in own:
                raise InputError(f"two of your families are called {name}")
            own[name] = family
        elif not isinstance(source, str | os.PathLike):
            raise InputError(f"expected a family or a path, not {brief(source)}")
        names.append(name)
        is_path = isinstance(source, str | os.PathLike)
        words.append(os.fspath(source) if is_path else spelling(source))
    return names, words, own


def _integers(name: str, values: Iterable[Any]) -> list[int]:
    try:
        return list(dict.fromkeys(map(operator.index, values)))
    except TypeError:
        raise InputError(f"{name}: expected integers, not {brief(values)}") from None


def _seeds(seeds: Any) -> list[int]:
    return _integers("seeds", range(seeds) if isinstance(seeds, Integral) else seeds)


def _built_in_option(name: str, value: Any) -> float:
    if name == "width":
        (value,) = _integers(name, [value])
    if isinstance(value, bool) or not isinstance(value, int | float | Fraction):
        raise InputError(f"{name}: expected numbers, not {brief(value)}")
    if not 0 < value < (1 if name == "margin" else sys.float_info.max):
        raise InputError(f"{name} is out of range: {value}")
    return int(value) if name == "width" else float(value)


def _switches(**switches: Any) -> dict[str, list[bool]]:
    """Those that are ever on."""
    axes = {name: listed(name, given) for name, given in switches.items()}
    for name, values in axes.items():
        if any(value not in (None, False, True) for value in values):
            raise InputError(f"{name}: expected yes or no, not {brief(values)}")
    return {name: [*map(bool, values)] for name, values in axes.items() if any(values)}


def _given(request: Request, *, has_seeds: bool, has_to: bool) -> dict[str, str]:
    """The options that were given, spelled for the command line."""
    given = {"sizes": spelled([*request.sizes])} if request.sizes else {}
    if has_seeds:
        first, count = min(request.seeds, default=0), len(request.seeds)
        if request.seeds != [*range(first, first + count)]:
            given["seeds"] = spelled([*request.seeds])
        else:
            given |= {"seeds": str(count)} | ({"first_seed": str(first)} if first else {})
    if has_to:
        names = (to if isinstance(to, str) else spelling(to.build) for to in request.reductions)
        given["to"] = "all" if request.takes_all_reductions else ",".join(names)
    given |= {name: spelled(values) for name, values in request.options.items()}
    for name, values in request.disguises.items():
        given[name] = ",".join("yes" if is_on else "no" for is_on in values)
    given |= {name: ",".join(values) for name, values in request.question.items()}
    return given | ({} if request.floats == "decimal" else {"floats": request.floats})


def _command(sources: list[str], given: dict[str, str], timeout: float | None) -> Command:
    """It names no real folder, so that a suite's bytes do not depend on where it lies."""
    if timeout != _TIMEOUT:
        given = given | {"timeout": str(math.inf if timeout is None else float(timeout))}
    words = ["sat2stat", "generate", *(f"./{s}" if s.startswith("-") else s for s in sources)]
    for name, text in given.items():
        option = f"--{name.replace('_', '-')}"
        words += [f"{option}={text}"] if text.startswith("-") else [option, text]
    return Command(__version__, shlex.join([*words, "-o", "suite"]))


def _fill_in_defaults(suite: SuiteWriter) -> None:
    """A manifest of version 1 has only the options that were given."""
    for entry in list(suite.entries.values()):
        if entry.seed is not None and entry.family in FAMILIES:
            options = FAMILIES[entry.family].defaults | entry.options
            if options != entry.options:
                suite.record(replace(entry, options=options), suite.sought.get(entry.name, 0))


def _require_hardness(request: Request, hardness: float | None, tester: Any) -> None:
    if hardness is None:
        if tester is not None:
            raise InputError("a tester is only used to measure hardness, and none is given")
    elif not 0 < hardness < math.inf:
        raise InputError(f"hardness must be a positive number of seconds, not {hardness}")
    elif request.sizes is not None:
        raise InputError("give sizes or hardness, not both")
    elif fixed := [name for name in request.names if name not in request.families]:
        raise InputError(f"{fixed[0]}: hardness chooses the size of a family, and this is none")
