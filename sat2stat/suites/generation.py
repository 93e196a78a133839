"""Generate suites of instances, byte for byte the same from the same arguments."""

import hashlib
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reductions.cnf import Cnf
from reductions.registry import REDUCTIONS, reduce, reduction_names
from sat2stat.suites import sources as origins
from sat2stat.suites.families import FAMILIES, RECIPES
from sat2stat.suites.functions import seconds_left
from sat2stat.suites.manifest import MANIFEST, Entry
from sat2stat.suites.sources import Source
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
    _check_request(names, options, sizes)
    _check_hardness(names, sizes, hardness, tester)
    asked = origins.question(notion, eps)
    seed_list = list(range(seeds) if isinstance(seeds, int) else seeds)
    disguise = {"three_sat": three_sat, "scramble": scramble or dense, "dense": dense}
    failures: list[Sat2StatError] = []
    with open_suite(folder) as suite:
        run = _Run(suite, timeout, progress or (lambda _: None), skipped or failures.append)
        paths = run.files(names)
        kinds = {kind for listed in paths.values() for _, kind in listed}
        if asked and "problem" not in kinds:
            raise InputError(f"{' and '.join(asked)}: only for problem files, and there are none")
        add = partial(_Run.add, reductions=reductions, disguise=disguise, is_all=to == "all")

        def build_trial(name: str, scratch: Path, size: int) -> None:
            _check_request([name], {}, [size])
            with open_suite(scratch) as trial:
                builder = _Run(trial, timeout, lambda _: None, _raise, seeks_answers=False)
                for source in origins.members(name, [size], seed_list[:_TIMED_SEEDS], options):
                    add(builder, source)

        for name in filter(_is_recipe, dict.fromkeys(names)):
            run.add_recipe(RECIPES[str(name)], seed_list)
        for name in names:
            if name in paths:
                for source in run.read(paths[name], "max-cut" in names, asked, floats):
                    add(run, source)
            elif name in FAMILIES and hardness is not None and seed_list:
                from sat2stat.suites.hardness import find_size

                with run.skipping(name):
                    build = partial(build_trial, name)
                    trial = find_size(name, hardness, tester or "search", build, run.skipped)
                    if found is not None:
                        found(trial)
                    for source in origins.members(name, [trial.size], seed_list, options):
                        add(run, source)
            elif name in FAMILIES and (name != "max-cut" or sizes or "graph" not in kinds):
                for source in origins.members(name, sizes, seed_list, options):
                    add(run, source)
    for failure in failures:
        if not isinstance(failure, InputError):
            warnings.warn(str(failure), stacklevel=2)
    if errors := [failure for failure in failures if isinstance(failure, InputError)]:
        raise type(errors[0])("; ".join(map(str, errors)))
    return list(suite.entries.values())


def _raise(error: Sat2StatError) -> None:
    raise error


def _is_recipe(name: Any) -> bool:
    """A user's folder of sources may be called challenge too. A suite of that name is none."""
    if name == "challenge" and os.path.exists(name):
        return Path(name, MANIFEST).exists()
    return name in RECIPES


def _is_known(name: Any) -> bool:
    return name in FAMILIES or name in RECIPES or os.path.exists(name)


def _unknown(name: Any) -> InputError:
    hint = files.suggestion(name, [*FAMILIES, *RECIPES])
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
    for name in filter(FAMILIES.__contains__, names):
        family = FAMILIES[name]
        own = {key: value for key, value in options.items() if key in family.options}
        limits.require_within(largest := max(sizes or family.sizes), limits.VARIABLES, "as a size")
        amount = int(min(family.numbers(largest, **own), 1e31))
        limits.require_within(amount, limits.NONZEROS, "numbers would be created")
        for size in sizes or ():
            if not family.makes(size):
                below = next(filter(family.makes, range(size, 0, -1)), None)
                above = next(filter(family.makes, count(size)))
                nearest = f"are {below} and {above}" if below else f"is {above}"
                raise InputError(f"{name} has no size {size}; the nearest {nearest}")


def _check_hardness(
    names: list[Any], sizes: Sequence[int] | None, hardness: float | None, tester: Any
) -> None:
    if hardness is None:
        if tester is not None:
            raise InputError("a tester is only used to measure hardness, and none is given")
    elif not 0 < hardness < math.inf:
        raise InputError(f"hardness must be a positive number of seconds, not {hardness}")
    elif sizes is not None:
        raise InputError("give sizes or hardness, not both")
    elif fixed := [name for name in names if name not in FAMILIES]:
        raise InputError(f"{fixed[0]}: hardness chooses the size of a family, and this is none")


@dataclass(frozen=True)
class _Run:
    suite: SuiteWriter
    timeout: float | None
    progress: Callable[[Entry], None]
    skipped: Callable[[Sat2StatError], None]
    seeks_answers: bool = True

    def files(self, names: list[Any]) -> dict[Any, list[tuple[str, str]]]:
        """For each name that is no family, its files and their kinds."""
        paths = {}
        for name in names:
            if name not in FAMILIES and not _is_recipe(name):
                with self.skipping(name):
                    if not _is_known(name):
                        raise _unknown(name)
                    paths[name] = origins.files_of(
                        name, self.suite.folder, graphs="max-cut" in names
                    )
        return paths

    def read(
        self, paths: list[tuple[str, str]], takes_graphs: bool, asked: dict[str, str], floats: str
    ) -> Iterator[Source]:
        listed_questions = cache(origins.listed_questions)
        for path, kind in paths:
            with self.skipping(path):
                if kind == "formula":
                    yield origins.formula_file(path)
                elif kind == "problem":
                    listed = listed_questions(Path(path).resolve().parent).get(Path(path).name, {})
                    yield origins.problem_file(path, listed | asked, floats)
                elif takes_graphs:
                    yield from origins.graph_file(path)
                else:
                    raise InputError(f"{path}: is a graph; name max-cut as a source with it")

    def add_recipe(self, recipes: list[dict[str, Any]], seeds: list[int]) -> None:
        for recipe in recipes:
            reductions = reduction_names(recipe.get("to", "plt"))
            for name in recipe["sources"]:
                for source in origins.members(name, recipe.get("sizes"), seeds, recipe):
                    self.add(source, reductions, {"scramble": recipe.get("scramble", False)})

    def add(
        self,
        source: Source,
        reductions: Sequence[Any],
        disguise: dict[str, bool],
        is_all: bool = False,
    ) -> None:
        """The source's problem, or one for each reduction of its formula."""
        flags = {name: True for name, is_on in disguise.items() if is_on}
        made: Cnf | Problem | None = None
        for reduction in reductions:
            deadline, problem, implied = Deadline(self.timeout or None), None, None
            is_own = not (isinstance(reduction, str) and reduction in REDUCTIONS)
            options = source.entry.options | flags | ({"own_reduction": True} if is_own else {})
            reduced = replace(source.entry, reduction=str(reduction), options=options)
            # The user's own reduction may have changed under its name, so it is always run.
            entry = self.suite.made_like(source.entry)
            entry = entry or (None if is_own else self.suite.made_like(reduced))
            if entry is None:
                with self.skipping(source.label, is_all), located(source.label):
                    if made is None:
                        made = enforce(partial(source.build, deadline), deadline)
                    problem, blank, implied = enforce(
                        partial(_instance, made, source, reduction, reduced), deadline
                    )
                    text = enforce(partial(problem_text, problem, provenance=False), deadline)
                    digest = hashlib.sha256(text.encode()).hexdigest()
                    entry = replace(blank, name=digest[:16], sha256=digest)
                if entry is not None:
                    entry = self.suite.store(entry, text)
            if entry is not None:
                if self.seeks_answers:
                    with self.skipping(source.label), located(source.label):
                        entry = self._answered(entry, problem, deadline)
                if implied is not None and entry.answer not in (implied, Verdict.UNKNOWN):
                    self.skipped(_contradiction(source, blank, entry))
                self.progress(entry)
            if not (isinstance(made, Cnf) or (made is None and entry and entry.reduction)):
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
    def skipping(self, label: object, may_be_oversized: bool = False) -> Iterator[None]:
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


def _instance(
    made: Cnf | Problem, source: Source, reduction: Any, reduced: Entry
) -> tuple[Problem, Entry, Verdict | None]:
    """`reduced` says what becomes of a formula. Also gives the answer that the source implies."""
    entry, solved = source.entry, Verdict.NOT_STATIONARY
    if isinstance(made, Cnf):
        instance = reduce(
            made,
            reduction,
            three_sat="three_sat" in reduced.options,
            scramble=(entry.seed or 0) if "scramble" in reduced.options else None,
            dense="dense" in reduced.options,
        )
        problem, solved = instance.problem, instance.satisfiable
        entry = replace(
            reduced,
            reduction=instance.reduction,
            notion=instance.notion.value,
            eps=str(instance.eps),
        )
    else:
        problem = made
    if source.has_solution is None:
        return problem, entry, None
    is_stationary = source.has_solution == (solved == Verdict.STATIONARY)
    implied = Verdict.STATIONARY if is_stationary else Verdict.NOT_STATIONARY
    if "own_reduction" not in entry.options:
        entry = replace(entry, answer=implied.value, known_by=source.known_by)
    return problem, entry, implied


def _contradiction(source: Source, made: Entry, answered: Entry) -> Sat2StatError:
    formula = "satisfiable" if source.has_solution else "unsatisfiable"
    return Sat2StatError(
        f"{source.label}: the formula is {formula}, but {made.reduction} makes it a problem that "
        f"is {answered.answer}, by {answered.known_by}; the reduction is wrong"
    )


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
