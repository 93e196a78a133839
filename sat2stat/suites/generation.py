"""Generate suites of instances, byte for byte the same from the same arguments."""

import hashlib
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from reductions.cnf import Cnf
from reductions.dimacs import read_dimacs
from reductions.registry import reduce, reduction_names
from sat2stat.suites.families import FAMILIES, GRADED, Family
from sat2stat.suites.functions import seconds_left
from sat2stat.suites.manifest import Entry
from sat2stat.suites.writer import SuiteWriter, open_suite
from solvers.kernel import limits
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, Sat2StatError, located
from solvers.kernel.watchdog import enforce
from stationarity.checker import check
from stationarity.decide import decide
from stationarity.io import files
from stationarity.io.files import PathLike
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict
from stationarity.problems.problem_file import load_problem, problem_text

_BLANK = Entry("", "", "", 0, None, None, {}, "frechet", "0", "unknown", "not-yet")


@dataclass(frozen=True)
class _Source:
    label: str
    entry: Entry
    build: Callable[[Deadline], Cnf | Problem]
    has_solution: bool | None = None


def generate(
    sources: str | Iterable[PathLike],
    folder: PathLike,
    *,
    sizes: Sequence[int] | None = None,
    seeds: int | Iterable[int] = 2,
    to: str | Iterable[str] = "plt",
    ratio: float | None = None,
    width: int | None = None,
    margin: float | None = None,
    three_sat: bool = False,
    scramble: bool = False,
    dense: bool = False,
    timeout: float | None = 60,
    progress: Callable[[Entry], None] | None = None,
    skipped: Callable[[Sat2StatError], None] | None = None,
) -> list[Entry]:
    """Add instances to the suite in `folder`, and return all its entries.

    What the suite already holds is not made again.

    Parameters
    ----------
    sources : str or iterable
        Names of families, "graded", and DIMACS files or folders.
    folder : path
        The suite's folder, which is made if needed.
    sizes : sequence of int, optional
        The sizes of each family's members; by default the family's own.
    seeds : int or iterable of int
        How many seeds, or which.
    to : str or iterable of str
        The reductions that each formula goes through.
    ratio, width, margin : optional
        For the families that have them: constraints for each variable, the size of a constraint,
        and how near a near tie is.
    three_sat, scramble, dense : bool
        As in `reduce`. A scramble takes the instance's seed.
    timeout : float or None
        Each instance's seconds to be built and, if the construction does not give its answer, to
        get one with a checked certificate. 0 builds without a limit and seeks no answer.
    progress : function, optional
        Called with each finished entry.
    skipped : function, optional
        Called with the error of each source that fails. Without it, running out of time is a
        warning, and bad input is raised after the rest is done.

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
    to = to if isinstance(to, str) else list(to)
    reduction_names(to)
    Deadline(timeout or None)
    given = {"ratio": ratio, "width": width, "margin": margin}
    options = {name: value for name, value in given.items() if value is not None}
    _check_request(names, options, sizes)
    seed_list = list(range(seeds) if isinstance(seeds, int) else seeds)
    disguise = {"three_sat": three_sat, "scramble": scramble or dense, "dense": dense}
    failures: list[Sat2StatError] = []
    with open_suite(folder) as suite:
        run = _Run(suite, timeout, progress or (lambda _: None), skipped or failures.append)
        if "graded" in names:
            for recipe in GRADED:
                own_disguise = {"scramble": recipe.get("scramble", False)}
                for source in run.sources(recipe["sources"], recipe.get("sizes"), seed_list, {}):
                    run.add(source, recipe.get("to", "plt"), own_disguise)
        for source in run.sources([n for n in names if n != "graded"], sizes, seed_list, options):
            run.add(source, to, disguise)
    for failure in failures:
        if not isinstance(failure, InputError):
            warnings.warn(str(failure), stacklevel=2)
    if errors := [failure for failure in failures if isinstance(failure, InputError)]:
        raise type(errors[0])("; ".join(map(str, errors)))
    return list(suite.entries.values())


def _is_known(name: Any) -> bool:
    return name in FAMILIES or name == "graded" or os.path.exists(name)


def _unknown(name: Any) -> InputError:
    hint = files.suggestion(name, [*FAMILIES, "graded"])
    return InputError(f"{name}: is no family and no file{hint}")


def _check_request(names: list[Any], options: dict[str, Any], sizes: Sequence[int] | None) -> None:
    if names and not any(map(_is_known, names)):
        raise _unknown(names[0])
    for option, value in options.items():
        if not any(option in FAMILIES[name].options for name in names if name in FAMILIES):
            raise InputError(f"none of these sources has the option {option}")
        if not 0 < value < (1 if option == "margin" else float("inf")):
            raise InputError(f"{option} is out of range: {value}")
    if sizes is not None and min(sizes, default=0) < 1:
        raise InputError("sizes must be positive")
    for family in (FAMILIES[name] for name in names if name in FAMILIES):
        own = {key: value for key, value in options.items() if key in family.options}
        limits.require_within(largest := max(sizes or family.sizes), limits.VARIABLES, "as a size")
        amount = int(min(family.numbers(largest, **own), 1e31))
        limits.require_within(amount, limits.NONZEROS, "numbers would be created")


@dataclass(frozen=True)
class _Run:
    suite: SuiteWriter
    timeout: float | None
    progress: Callable[[Entry], None]
    skipped: Callable[[Sat2StatError], None]

    def sources(
        self,
        names: list[Any],
        sizes: Sequence[int] | None,
        seeds: list[int],
        options: dict[str, Any],
    ) -> Iterator[_Source]:
        for name in names:
            if name in FAMILIES:
                yield from _members(name, sizes, seeds, options)
                continue
            with self._skipping(name):
                if not _is_known(name):
                    raise _unknown(name)
                for path in files.files_in(name, (".cnf", ".dimacs")):
                    with self._skipping(path):
                        yield _formula_file(path)

    def add(self, source: _Source, to: str | Iterable[str], disguise: dict[str, bool]) -> None:
        """The source's problem, or one for each reduction of its formula."""
        flags = {name: True for name, is_on in disguise.items() if is_on}
        made: Cnf | Problem | None = None
        for reduction in reduction_names(to):
            deadline, problem = Deadline(self.timeout or None), None
            reduced = replace(
                source.entry, reduction=reduction, options=source.entry.options | flags
            )
            entry = self.suite.made_like(source.entry) or self.suite.made_like(reduced)
            if entry is None:
                with self._skipping(source.label, to == "all"), located(source.label):
                    if made is None:
                        made = enforce(partial(source.build, deadline), deadline)
                    problem, blank = enforce(partial(_instance, made, source, reduced), deadline)
                    text = enforce(partial(problem_text, problem, provenance=False), deadline)
                    digest = hashlib.sha256(text.encode()).hexdigest()
                    entry = replace(blank, name=digest[:16], sha256=digest)
                if entry is not None:
                    entry = self.suite.store(entry, text)
            if entry is not None:
                with self._skipping(source.label), located(source.label):
                    entry = self._answered(entry, problem, deadline)
                self.progress(entry)
            if not (isinstance(made, Cnf) or (entry and entry.reduction)):
                return

    def _answered(self, entry: Entry, problem: Problem | None, deadline: Deadline) -> Entry:
        seconds = math.inf if self.timeout is None else self.timeout
        if entry.answer != Verdict.UNKNOWN or seconds <= self.suite.sought.get(entry.name, 0):
            return entry
        try:
            if problem is None:
                path = Path(self.suite.folder, entry.file)
                problem = enforce(partial(load_problem, path), deadline)
            entry = _certified(entry, problem, deadline)
        except OutOfTime:
            pass
        self.suite.record(entry, sought=seconds)
        return entry

    @contextmanager
    def _skipping(self, label: object, may_be_oversized: bool = False) -> Iterator[None]:
        try:
            yield
        except OutOfTime:
            reason = f"it could not be built within the time limit of {self.timeout or 0:g} s"
            self.skipped(OutOfTime(f"{label}: skipped, as {reason}"))
        except MemoryError:
            self.skipped(InputError(f"{label}: out of memory"))
        except InputError as error:
            is_expected = may_be_oversized and isinstance(error, LimitError)
            self.skipped(Sat2StatError(f"{error}; skipped") if is_expected else error)


def _formula_file(path: str) -> _Source:
    formula = read_dimacs(path)
    origin = {"source": Path(path).name, "warnings": list(formula.warnings)}
    group = Path(path).resolve().parent.name
    entry = replace(_BLANK, family=group, size=formula.variables, options=origin)
    return _Source(path, entry, lambda _: formula)


def _members(
    name: str, sizes: Sequence[int] | None, seeds: list[int], options: dict[str, Any]
) -> Iterator[_Source]:
    family = FAMILIES[name]
    own = {key: value for key, value in options.items() if key in family.options}
    for size in sizes or family.sizes:
        for seed in seeds if family.is_seeded else [0]:
            entry = replace(_BLANK, family=name, size=size, seed=seed, options=own)
            label = f"{name} of size {size}, seed {seed}"
            yield _Source(label, entry, partial(_build, family, entry), family.has_solution(seed))


def _build(family: Family, entry: Entry, deadline: Deadline) -> Cnf | Problem:
    limit = {"deadline": deadline} if family.searches else {}
    return family.build(entry.size, entry.seed, **entry.options, **limit)


def _instance(made: Cnf | Problem, source: _Source, reduced: Entry) -> tuple[Problem, Entry]:
    """`reduced` says what becomes of a formula."""
    entry, solved = source.entry, Verdict.NOT_STATIONARY
    if isinstance(made, Cnf):
        instance = reduce(
            made,
            str(reduced.reduction),
            three_sat="three_sat" in reduced.options,
            scramble=(entry.seed or 0) if "scramble" in reduced.options else None,
            dense="dense" in reduced.options,
        )
        problem, solved = instance.problem, instance.satisfiable
        entry = replace(reduced, notion=instance.notion.value, eps=str(instance.eps))
    else:
        problem = made
    if source.has_solution is not None:
        is_stationary = source.has_solution == (solved == Verdict.STATIONARY)
        answer = Verdict.STATIONARY if is_stationary else Verdict.NOT_STATIONARY
        entry = replace(entry, answer=answer.value, known_by="construction")
    return problem, entry


def _certified(entry: Entry, problem: Problem, deadline: Deadline) -> Entry:
    result = decide(
        problem,
        notion=entry.notion,
        eps=entry.eps,
        timeout=seconds_left(deadline),
        certificate=True,
    )
    if not result.certified or result.certificate is None:
        return entry
    if not (outcome := enforce(partial(check, problem, result.certificate, deadline), deadline)):
        raise Sat2StatError(f"{entry.file}: our own certificate fails: {outcome.reason}")
    return replace(entry, answer=result.verdict.value, known_by="certificate")
