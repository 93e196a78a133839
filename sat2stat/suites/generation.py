"""Generate suites of instances, byte for byte the same from the same arguments.

A `Request` names sources, and a `SuiteBuilder` turns each into problem files with their answers.
"""

import math
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from reductions.catalogue import reduction_names
from sat2stat.manifest import Entry, open_suite
from sat2stat.suites.families import FAMILIES
from sat2stat.suites.sources import Request, question
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError, Sat2StatError
from stationarity.files import files
from stationarity.files.files import PathLike

if TYPE_CHECKING:
    from sat2stat.suites.hardness import Trial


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
    options = {"ratio": ratio, "width": width, "margin": margin}
    disguises = {"three_sat": three_sat, "scramble": scramble, "dense": dense}
    request = Request(
        names=[sources] if isinstance(sources, str | os.PathLike) else list(sources),
        sizes=None if sizes is None else [*map(operator.index, sizes)],
        seeds=[*map(operator.index, range(seeds) if isinstance(seeds, int) else seeds)],
        options={name: value for name, value in options.items() if value is not None},
        reductions=reduction_names(to),
        disguises=[name for name, is_on in disguises.items() if is_on],
        question=question(notion, eps),
        floats=floats,
        takes_all_reductions=to == "all",
    )
    files.wants_binary_floats(floats)
    Deadline(timeout or None)
    request.require_valid()
    _require_hardness(request, hardness, tester)
    from sat2stat.suites.builder import SuiteBuilder  # only now, as it loads the engines

    failures: list[Sat2StatError] = []
    with open_suite(folder) as suite:
        builder = SuiteBuilder(suite, timeout, skipped or failures.append, progress)
        paths = builder.find_files(request)
        request.require_used({kind for listed in paths.values() for _, kind in listed})
        if hardness is None or not request.seeds:
            builder.add_all(request, paths)
        else:
            from sat2stat.suites.hardness import size_for

            for name in request.names:
                with builder.skipping(name):
                    trial = size_for(name, hardness, tester or "search", request, builder)
                    if found is not None:
                        found(trial)
                    builder.add_family(name, replace(request, sizes=[trial.size]))
    for failure in failures:
        if not isinstance(failure, InputError):
            warnings.warn(str(failure), stacklevel=2)
    if errors := [failure for failure in failures if isinstance(failure, InputError)]:
        raise type(errors[0])("; ".join(map(str, errors)))
    return list(suite.entries.values())


def _require_hardness(request: Request, hardness: float | None, tester: Any) -> None:
    if hardness is None:
        if tester is not None:
            raise InputError("a tester is only used to measure hardness, and none is given")
    elif not 0 < hardness < math.inf:
        raise InputError(f"hardness must be a positive number of seconds, not {hardness}")
    elif request.sizes is not None:
        raise InputError("give sizes or hardness, not both")
    elif fixed := [name for name in request.names if name not in FAMILIES]:
        raise InputError(f"{fixed[0]}: hardness chooses the size of a family, and this is none")
