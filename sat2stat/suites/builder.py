"""Turn sources into a suite's entries: build each problem, store it, and find its answer.

An answer is recorded only if the construction or an oracle gives it, or its certificate passes
the checker. A user's own reduction is not trusted, so through it only certificates count.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from reductions.catalogue import REDUCTIONS, reduction_names
from reductions.instance import reduce
from reductions.sources.cnf import Cnf
from sat2stat.manifest import Entry
from sat2stat.suites import sources as origins
from sat2stat.suites.families import FAMILIES
from sat2stat.suites.functions import seconds_left
from sat2stat.suites.request import is_recipe, require_known
from sat2stat.suites.sources import Source
from sat2stat.suites.writer import SuiteWriter
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, Sat2StatError, located
from solvers.runtime.watchdog import enforce
from stationarity.exact.check import check
from stationarity.exact.decide import decide
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict
from stationarity.problems.problem_file import load_problem, problem_text


@dataclass(frozen=True)
class SuiteBuilder:
    """Adds sources to an open suite. A source that fails goes to `skipped`."""

    suite: SuiteWriter
    timeout: float | None
    progress: Callable[[Entry], None]
    skipped: Callable[[Sat2StatError], None]
    seeks_answers: bool = True

    def files(self, names: list[Any]) -> dict[Any, list[tuple[str, str]]]:
        """For each name that is no family, its files and their kinds."""
        paths = {}
        for name in names:
            if name not in FAMILIES and not is_recipe(name):
                with self.skipping(name):
                    require_known(name)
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
                    write = partial(problem_text, problem, provenance=_question(blank))
                    text = enforce(write, deadline)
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
            is_stored_formula = made is None and entry is not None and entry.reduction
            if not (isinstance(made, Cnf) or is_stored_formula):
                return  # a problem takes no reduction, and a failed build would fail again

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


def _question(entry: Entry) -> dict[str, str]:
    """All the provenance that a suite's file keeps, as more could tell a tester the answer."""
    is_usual = (entry.notion, entry.eps) == ("frechet", "0")
    return {} if is_usual else {"notion": entry.notion, "eps": entry.eps}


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
