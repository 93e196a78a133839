"""Generate suites of instances, byte for byte the same from the same arguments."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reductions.catalogue import reduction_names
from sat2stat.manifest import Entry
from sat2stat.suites.families import FAMILIES, RECIPES
from sat2stat.suites.request import check_hardness, check_request, check_used, is_recipe
from sat2stat.suites.writer import open_suite
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError, Sat2StatError
from stationarity.files import files
from stationarity.files.files import PathLike

if TYPE_CHECKING:
    from sat2stat.suites.hardness import Trial

_TIMED_SEEDS = 2  # one of each answer, where a family has both


def generate(
    sources: str | Iterable[PathLike],
    folder: PathLike,
    *,
    sizes: Sequence[int] | None = None,
    seeds: int | Iterable[int] = 2,
    to: Any = "plt",
    ratio: float | None = None,
    width: int | None = None,
    margin: float | None = None,
    three_sat: bool = False,
    scramble: bool = False,
    dense: bool = False,
    notion: str | None = None,
    eps: object = None,
    floats: str = "decimal",
    hardness: float | None = None,
    tester: Any = None,
    timeout: float | None = 60,
    progress: Callable[[Entry], None] | None = None,
    skipped: Callable[[Sat2StatError], None] | None = None,
    found: "Callable[[Trial], None] | None" = None,
) -> list[Entry]:
    """Add instances to the suite in `folder`, and return all its entries.

    What the suite already holds is not made again.

    Parameters
    ----------
    sources : str or iterable
        Names of families, "graded", "challenge", and files or folders of formulas or problems.
        DIMACS graphs go with "max-cut", which then makes graphs of its own only if `sizes` are
        given.
    folder : path
        The suite's folder, which is made if needed.
    sizes : sequence of int, optional
        The sizes of each family's members; by default the family's own.
    seeds : int or iterable of int
        How many seeds, or which.
    to : str, function or iterable of them
        The reductions that each formula goes through, as in `reduce`. Through one of your own, an
        answer is known only by a checked certificate.
    ratio, width, margin : optional
        For the families that have them: constraints for each variable, the size of a constraint,
        and how near a near tie is.
    three_sat, scramble, dense : bool
        As in `reduce`. A scramble takes the instance's seed.
    notion, eps : optional
        The question to ask of problem files, in place of the one that they record.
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
    names = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    reductions = reduction_names(to)
    files.wants_binary_floats(floats)
    Deadline(timeout or None)
    given = {"ratio": ratio, "width": width, "margin": margin}
    options = {name: value for name, value in given.items() if value is not None}
    check_request(names, options, sizes)
    check_hardness(names, sizes, hardness, tester)
    from sat2stat.suites import sources as origins  # only now, as these load the engines
    from sat2stat.suites.builder import SuiteBuilder

    asked = origins.question(notion, eps)
    seed_list = list(range(seeds) if isinstance(seeds, int) else seeds)
    disguise = {"three_sat": three_sat, "scramble": scramble or dense, "dense": dense}
    changed = {"to": reductions != ["plt"], **disguise, "scramble": scramble}
    shaping = [name for name, is_given in changed.items() if is_given]
    failures: list[Sat2StatError] = []
    with open_suite(folder) as suite:
        builder = SuiteBuilder(
            suite, timeout, progress or (lambda _: None), skipped or failures.append
        )
        paths = builder.files(names)
        kinds = {kind for listed in paths.values() for _, kind in listed}
        check_used(names, kinds, list(asked), shaping)
        add = partial(
            SuiteBuilder.add, reductions=reductions, disguise=disguise, is_all=to == "all"
        )

        def build_trial(name: str, scratch: Path, size: int) -> None:
            check_request([name], {}, [size])
            with open_suite(scratch) as trial:
                quiet = SuiteBuilder(trial, timeout, lambda _: None, _raise, seeks_answers=False)
                for source in origins.members(name, [size], seed_list[:_TIMED_SEEDS], options):
                    add(quiet, source)

        for name in filter(is_recipe, dict.fromkeys(names)):
            builder.add_recipe(RECIPES[str(name)], seed_list)
        for name in names:
            if name in paths:
                for source in builder.read(paths[name], "max-cut" in names, asked, floats):
                    add(builder, source)
            elif name in FAMILIES and hardness is not None and seed_list:
                from sat2stat.suites.hardness import find_size

                with builder.skipping(name):
                    build = partial(build_trial, name)
                    trial = find_size(name, hardness, tester or "search", build, builder.skipped)
                    if found is not None:
                        found(trial)
                    for source in origins.members(name, [trial.size], seed_list, options):
                        add(builder, source)
            elif name in FAMILIES and (name != "max-cut" or sizes or "graph" not in kinds):
                for source in origins.members(name, sizes, seed_list, options):
                    add(builder, source)
    for failure in failures:
        if not isinstance(failure, InputError):
            warnings.warn(str(failure), stacklevel=2)
    if errors := [failure for failure in failures if isinstance(failure, InputError)]:
        raise type(errors[0])("; ".join(map(str, errors)))
    return list(suite.entries.values())


def _raise(error: Sat2StatError) -> None:
    raise error
