"""Turn members into a suite's entries: build each problem, store it, and find its answer.

An answer is recorded only if the construction or an oracle gives it, or its certificate passes
the checker. A user's own reduction is not trusted, so through it only certificates count.
The answer that a user's family gives is recorded as the user's.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from reductions.catalogue import CATALOGUE, SOURCES
from reductions.chain import chain_of
from reductions.instance import reduce
from reductions.sources.sat import SAT
from sat2stat.manifest import Entry, SuiteWriter
from sat2stat.suites.families import Family, Offer
from sat2stat.suites.options import question
from sat2stat.suites.sources import Member, Origin, build_entry
from sat2stat.suites.thresholds import seconds_left
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, Sat2StatError, located
from solvers.runtime.watchdog import enforce
from stationarity.exact.check.bounds import check
from stationarity.exact.decide import decide
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict
from stationarity.problems.problem_file import load_problem, problem_text

_CHANGED = "the function has changed, or draws numbers that its seed does not fix"


class _Task:
    """One instance on its way into a suite: a member, through one reduction if it needs any."""

    def __init__(self, member: Member, reduction: Any, disguises: dict[str, bool]) -> None:
        self.member, self.reduction, self.is_yes = member, reduction, member.has_solution
        self.made: Any = None
        """What the member built, which the next task takes over."""
        self.problem: Problem | None = None
        flags = [name for name, is_on in disguises.items() if is_on]
        if "dense" in flags:  # a kind of scramble
            flags.insert(-1, "scramble")
        is_ours = reduction is None or (isinstance(reduction, str) and reduction in CATALOGUE)
        self.is_trusted = is_ours and member.source in (None, *SOURCES.values())
        flags += [] if self.is_trusted else ["own_reduction"]
        options = member.entry.options | dict.fromkeys(flags, True)
        name = None if reduction is None else str(reduction)
        self.entry = replace(member.entry, options=options, reduction=name)
        if member.source is None:
            self._ask(None, None)
        else:
            last = chain_of(reduction, member.source).last
            self._ask(last.notion, last.eps, last.satisfiable)

    def _ask(self, notion: Any, eps: Any, if_yes: str = Verdict.NOT_STATIONARY) -> None:
        """A solution means `if_yes` for the problem's own question, and nothing for another."""
        own = question(notion, eps)
        asked = own | self.member.asked
        self.entry = replace(self.entry, notion=asked["notion"], eps=asked["eps"])
        self._if_yes = if_yes if asked == own else None

    @property
    def implied(self) -> Verdict:
        """The verdict that follows from the member's answer."""
        if self.is_yes is None or self._if_yes is None:
            return Verdict.UNKNOWN
        is_stationary = self.is_yes == (self._if_yes == Verdict.STATIONARY)
        return Verdict.STATIONARY if is_stationary else Verdict.NOT_STATIONARY

    def build(self, deadline: Deadline) -> str:
        """Complete the entry, and give the problem's text."""
        member, entry = self.member, self.entry
        problem = self.made = member.build(deadline) if self.made is None else self.made
        if isinstance(problem, Offer):
            problem, self.is_yes = problem
        if member.source is None:
            with located("provenance"):
                self._ask(problem.provenance.get("notion"), problem.provenance.get("eps"))
        else:
            instance = reduce(
                problem,
                self.reduction,
                source=member.source,
                three_sat="three_sat" in entry.options,
                scramble=(entry.seed or 0) if "scramble" in entry.options else None,
                dense="dense" in entry.options,
            )
            problem = instance.problem
            self.entry = replace(entry, reduction=entry.reduction and instance.reduction)
        if self.is_trusted and self.implied != Verdict.UNKNOWN:
            self.entry = replace(self.entry, answer=self.implied.value, known_by=member.known_by)
        # The file keeps no other provenance, as that could tell a tester the answer.
        asked = question(self.entry.notion, self.entry.eps)
        text = problem_text(problem, provenance={} if asked == question(None, None) else asked)
        digest = hashlib.sha256(text.encode()).hexdigest()
        self.problem, self.entry = problem, replace(self.entry, name=digest[:16], sha256=digest)
        return text

    def ask_oracle(self, deadline: Deadline) -> bool:
        """It gets half of the time that is left. Formulas are answered by certificates alone."""
        source = self.member.source
        if source is None or source == SAT or self.is_yes is not None or self._if_yes is None:
            return False
        with suppress(OutOfTime):
            if self.made is None:
                self.made = enforce(partial(self.member.build, deadline), deadline)
            left = seconds_left(deadline)
            with source.ask(self.made, left and left / 2) as decision:
                is_yes, solution, _ = decision()
            if is_yes and solution is not None and (flaw := source.flaw(self.made, solution)):
                raise InputError(f"the oracle's {source.solution_noun} {flaw}")
            self.is_yes = is_yes
        return self.is_yes is not None

    def contradiction(self, entry: Entry) -> str:
        if self.member.known_by == "user":
            return f"is called {self.implied}, but a certificate proves it {entry.answer}"
        known = f"the answer is {'yes' if self.is_yes else 'no'}"
        if self.member.source == SAT:
            known = f"the formula is {'' if self.is_yes else 'un'}satisfiable"
        return (
            f"{known}, but {self.entry.reduction or 'its reduction'} makes it a problem that is "
            f"{entry.answer}, by {entry.known_by}; the reduction is wrong"
        )


@dataclass(frozen=True)
class SuiteBuilder:
    """Adds to an open suite. What fails goes to `skipped`."""

    suite: SuiteWriter
    timeout: float | None
    skipped: Callable[[Sat2StatError], None]
    progress: Callable[[Entry], None] | None = None
    seeks_answers: bool = True
    expects_oversized: bool = False
    """Whether a reduction that would pass a limit is left out with only a warning."""

    def require_unchanged(self, name: str, family: Family) -> None:
        """Rebuild a user's smallest instance, since a request may share none with the suite."""
        known = [e for e in self.suite.entries.values() if e.family == name and e.seed is not None]
        if family.known_by == "user" and known:
            old, deadline = min(known, key=lambda e: e.size), Deadline(self.timeout or None)
            build, asked = partial(build_entry, family, old), question(old.notion, old.eps)
            task = _Task(Member(name, old, build, asked=asked), None, {})
            with located(f"{name} of size {old.size}, seed {old.seed}"):
                try:
                    enforce(partial(task.build, deadline), deadline)
                except OutOfTime:
                    self.skipped(OutOfTime(f"{name}: time ran out to check that it is unchanged"))
                if task.entry.sha256 != old.sha256:
                    raise InputError(f"{_CHANGED}; use another folder")

    def add(self, origin: Origin) -> None:
        members: Iterator[Member] = iter(())
        with self.skipping(origin.name):
            members = origin.members()
        for member in members:
            made = None
            for reduction, disguises in member.variants:
                task = _Task(member, reduction, disguises)
                task.made, deadline = made, Deadline(self.timeout or None)
                if (entry := self._stored(task, deadline)) is not None:
                    self._finish(entry, task, deadline)
                elif task.made is None:
                    break  # the member's build would fail again
                made = task.made

    def _stored(self, task: _Task, deadline: Deadline) -> Entry | None:
        """A user's code may have changed under its name, so it is always run."""
        label, is_offer, text = task.member.label, task.member.known_by == "user", None
        if task.is_trusted and not is_offer and (entry := self.suite.made_like(task.entry)):
            return entry
        with self.skipping(label, self.expects_oversized), located(label):
            built = enforce(partial(task.build, deadline), deadline)
            known = self.suite.made_like(task.entry) if is_offer else None
            if known and known.sha256 != task.entry.sha256:
                raise InputError(f"{_CHANGED}; use another folder")
            text = built
        if text is None:
            return None
        entry, new = self.suite.store(task.entry, text), task.entry
        if is_offer and entry.known_by != "certificate" and entry.answer != new.answer:
            # The user's latest word replaces an earlier one, but never a certified answer.
            return self.suite.record(replace(entry, answer=new.answer, known_by=new.known_by))
        return entry

    def _finish(self, entry: Entry, task: _Task, deadline: Deadline) -> None:
        """Seek the answer, unless it was already sought for so long."""
        label, seconds = task.member.label, math.inf if self.timeout is None else self.timeout
        is_open = entry.answer == Verdict.UNKNOWN and self.suite.sought.get(entry.name, 0) < seconds
        if is_open and self.seeks_answers:
            with self.skipping(label), located(label):
                if task.ask_oracle(deadline) and task.is_trusted:
                    entry = replace(entry, answer=task.implied.value, known_by="oracle")
                else:
                    with suppress(OutOfTime):
                        entry = _certified(entry, task.problem, self.suite.folder, deadline)
                self.suite.record(entry, sought=seconds)
        if {entry.answer, task.implied} == {Verdict.STATIONARY, Verdict.NOT_STATIONARY}:
            self.skipped(Sat2StatError(f"{label}: {task.contradiction(entry)}"))
        if self.progress is not None:
            self.progress(entry)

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


def _certified(entry: Entry, problem: Problem | None, folder: Any, deadline: Deadline) -> Entry:
    if problem is None:
        problem = enforce(partial(load_problem, Path(folder, entry.file)), deadline)
    limit = seconds_left(deadline)
    result = decide(problem, notion=entry.notion, eps=entry.eps, timeout=limit, certificate=True)
    if not result.certified or result.certificate is None:
        return entry
    if not (outcome := enforce(partial(check, problem, result.certificate, deadline), deadline)):
        raise Sat2StatError(f"{entry.file}: our own certificate fails: {outcome.reason}")
    return replace(entry, answer=result.verdict.value, known_by="certificate")
