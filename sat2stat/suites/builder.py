"""Turn sources into a suite's entries: build each problem, store it, and find its answer.

An answer is recorded only if the construction or an oracle gives it, or its certificate passes
the checker. A user's own reduction is not trusted, so through it only certificates count.
The answer that a user's family gives is recorded as the user's.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from reductions.catalogue import CATALOGUE, SOURCES
from reductions.chain import chain_of
from reductions.instance import reduce
from reductions.reduction import Reduction
from reductions.sources.sat import SAT
from sat2stat.manifest import Entry, SuiteWriter
from sat2stat.suites.families import Offer
from sat2stat.suites.functions import seconds_left
from sat2stat.suites.options import grid
from sat2stat.suites.sources import (
    Request,
    SuiteSource,
    files_of,
    listed_questions,
    own_question,
    question,
)
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, Sat2StatError, located
from solvers.runtime.watchdog import enforce
from stationarity.exact.check.bounds import check
from stationarity.exact.decide import decide
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict
from stationarity.problems.problem_file import load_problem, problem_text

Files = dict[Any, list[tuple[str, str]]]
"""For each path of a request, its files and their kinds."""


@dataclass(frozen=True)
class SuiteBuilder:
    """Adds sources to an open suite. A source that fails goes to `skipped`."""

    suite: SuiteWriter
    timeout: float | None
    skipped: Callable[[Sat2StatError], None]
    progress: Callable[[Entry], None] | None = None
    seeks_answers: bool = True

    def find_files(self, request: Request) -> Files:
        found = {}
        for name in request.paths():
            with self.skipping(name):
                found[name] = files_of(name, self.suite.folder, request)
        return found

    def add_all(self, request: Request, files: Files) -> None:
        for recipe in request.recipes():
            self.add_all(recipe, {})
        families = request.built({kind for listed in files.values() for _, kind in listed})
        questions = cache(listed_questions)
        for name in request.names:
            if name in families:
                self.add_family(name, request)
            for path, kind in files.get(name, ()):
                sources = []
                with self.skipping(path):
                    sources = request.read(path, kind, questions)
                for source in sources:
                    self._add(source, request)

    def add_family(self, name: str, request: Request) -> None:
        for source in request.members(name):
            self._add(source, request)

    def _add(self, source: SuiteSource, request: Request) -> None:
        """The source's problem, or one for each reduction of its instance."""
        made: Any = None
        reductions = request.reductions_from(source.source) if source.source else [None]
        is_offered = source.asked is not None and source.source is None
        switches = request.disguises if source.source == SAT else {}
        for reduction, disguises in product(reductions, grid(switches)):
            deadline, problem, implied = Deadline(self.timeout or None), None, None
            blank = _reduced(source, reduction, disguises) if source.source else source.entry
            # The user's own code may have changed under its name, so it is always run.
            is_own = is_offered or "own_reduction" in blank.options
            entry = None if is_own else self.suite.made_like(blank)
            if entry is None:
                with (
                    self.skipping(source.label, request.takes_all_reductions),
                    located(source.label),
                ):
                    if made is None:
                        made = enforce(partial(source.build, deadline), deadline)
                    problem, blank, implied = enforce(
                        partial(_instance, made, source, reduction, blank), deadline
                    )
                    write = partial(problem_text, problem, provenance=_question(blank))
                    text = enforce(write, deadline)
                    digest = hashlib.sha256(text.encode()).hexdigest()
                    built = replace(blank, name=digest[:16], sha256=digest)
                    if is_offered:
                        self._require_unchanged(built)
                    entry = built
                if made is None:
                    return  # the build would fail again
                if entry is None:
                    continue
                entry = self.suite.store(entry, text)
                if is_offered:
                    entry = self._with_users_answer(entry, blank, source.label)
            if self.seeks_answers:
                with self.skipping(source.label), located(source.label):
                    if implied is None and self._is_open(entry):
                        implied = _by_oracle(source, made, reduction, deadline)
                        if implied is not None and not is_own:
                            entry = replace(entry, answer=implied.value, known_by="oracle")
                            self.suite.record(entry)
                    entry = self._answered(entry, problem, deadline)
            if implied is not None and entry.answer not in (implied, Verdict.UNKNOWN):
                self.skipped(_contradiction(source, blank, entry, reduction, implied))
            if self.progress is not None:
                self.progress(entry)

    def _require_unchanged(self, entry: Entry) -> None:
        if (known := self.suite.made_like(entry)) and known.sha256 != entry.sha256:
            raise InputError(
                "the suite holds another problem for these arguments, so the function has changed "
                "or draws numbers that its seed does not fix; use another folder"
            )

    def _with_users_answer(self, entry: Entry, offered: Entry, label: str) -> Entry:
        """The user's latest word replaces an earlier one, but never a certified answer."""
        if entry.known_by == "certificate":
            if offered.answer not in (entry.answer, Verdict.UNKNOWN):
                proved = f"a certificate proves it {entry.answer}"
                self.skipped(Sat2StatError(f"{label}: is called {offered.answer}, but {proved}"))
        elif entry.answer != offered.answer:
            entry = replace(entry, answer=offered.answer, known_by=offered.known_by)
            self.suite.record(entry)
        return entry

    @property
    def _seconds(self) -> float:
        return math.inf if self.timeout is None else self.timeout

    def _is_open(self, entry: Entry) -> bool:
        """Whether its answer is unknown, and was not yet sought for so long."""
        sought = self.suite.sought.get(entry.name, 0)
        return entry.answer == Verdict.UNKNOWN and sought < self._seconds

    def _answered(self, entry: Entry, problem: Problem | None, deadline: Deadline) -> Entry:
        if not self._is_open(entry):
            return entry
        try:
            if problem is None:
                path = Path(self.suite.folder, entry.file)
                problem = enforce(partial(load_problem, path), deadline)
            entry = _certified(entry, problem, deadline)
        except OutOfTime:
            pass
        self.suite.record(entry, sought=self._seconds)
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


def _reduced(source: SuiteSource, reduction: Any, disguises: dict[str, bool]) -> Entry:
    """What an instance's entry becomes through a reduction."""
    flags = [name for name, is_on in disguises.items() if is_on]
    if "dense" in flags:  # a kind of scramble
        flags.insert(-1, "scramble")
    is_ours = reduction is None or (isinstance(reduction, str) and reduction in CATALOGUE)
    if not (is_ours and source.source in SOURCES.values()):
        flags.append("own_reduction")
    entry = replace(source.entry, options=source.entry.options | dict.fromkeys(flags, True))
    asked = _question_of(chain_of(reduction, source.source).last) | (source.asked or {})
    name = None if reduction is None else str(reduction)
    return replace(entry, reduction=name, notion=asked["notion"], eps=asked["eps"])


def _question_of(reduction: Reduction) -> dict[str, str]:
    return question(reduction.notion, reduction.eps)


def _implied(source: SuiteSource, reduction: Any, is_yes: bool | None) -> Verdict | None:
    """The verdict that follows from the source's answer, unless another question is asked."""
    solved: Verdict | str = Verdict.NOT_STATIONARY
    if source.source is not None:
        to = chain_of(reduction, source.source).last
        if not (source.asked or {}).items() <= _question_of(to).items():
            return None
        solved = to.satisfiable
    if is_yes is None:
        return None
    is_stationary = is_yes == (solved == Verdict.STATIONARY)
    return Verdict.STATIONARY if is_stationary else Verdict.NOT_STATIONARY


def _by_oracle(
    source: SuiteSource, made: Any, reduction: Any, deadline: Deadline
) -> Verdict | None:
    """It gets half of the time that is left. Formulas are answered by certificates alone."""
    if source.source in (None, SAT) or _implied(source, reduction, True) is None:
        return None
    assert source.source is not None
    with suppress(OutOfTime):
        if made is None:
            made = enforce(partial(source.build, deadline), deadline)
        left = seconds_left(deadline)
        with source.source.ask(made, left and left / 2) as decision:
            is_yes, solution, _ = decision()
        if is_yes and solution is not None and (flaw := source.source.flaw(made, solution)):
            raise InputError(f"the oracle's {source.source.solution_noun} {flaw}")
        return _implied(source, reduction, is_yes)
    return None


def _instance(
    problem: Any, source: SuiteSource, reduction: Any, entry: Entry
) -> tuple[Problem, Entry, Verdict | None]:
    """Reduce an instance. Also gives the answer that the source implies."""
    if isinstance(problem, Offer):
        meant = own_question(problem.problem)
        asked = meant | (source.asked or {})
        entry = replace(entry, notion=asked["notion"], eps=asked["eps"])
        if asked == meant and problem.answer != Verdict.UNKNOWN:  # it answers no other question
            entry = replace(entry, answer=problem.answer.value, known_by="user")
        return problem.problem, entry, None
    if source.source is not None:
        instance = reduce(
            problem,
            reduction,
            source=source.source,
            three_sat="three_sat" in entry.options,
            scramble=(entry.seed or 0) if "scramble" in entry.options else None,
            dense="dense" in entry.options,
        )
        problem = instance.problem
        entry = replace(entry, reduction=None if reduction is None else instance.reduction)
    implied = _implied(source, reduction, source.has_solution)
    if implied is not None and "own_reduction" not in entry.options:
        entry = replace(entry, answer=implied.value, known_by=source.known_by)
    return problem, entry, implied


def _question(entry: Entry) -> dict[str, str]:
    """All the provenance that a suite's file keeps, as more could tell a tester the answer."""
    is_usual = (entry.notion, entry.eps) == ("frechet", "0")
    return {} if is_usual else {"notion": entry.notion, "eps": entry.eps}


def _contradiction(
    source: SuiteSource, made: Entry, answered: Entry, reduction: Any, implied: Verdict
) -> Sat2StatError:
    is_yes = implied == _implied(source, reduction, True)
    known = f"the answer is {'yes' if is_yes else 'no'}"
    if source.source == SAT:
        known = f"the formula is {'' if is_yes else 'un'}satisfiable"
    return Sat2StatError(
        f"{source.label}: {known}, but {made.reduction or 'its reduction'} makes it a problem that "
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
