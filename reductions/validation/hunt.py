"""Hunt for an instance on which a reduction fails, and shrink it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, tee
from typing import Any, NamedTuple

import numpy as np

from reductions.chain import Choice, chain_of, with_source
from reductions.instance import reduced
from reductions.sources import Decision, Source, instance_of, k_of
from reductions.sources.sat import SAT
from reductions.validation.trial import Validation, is_undecided
from reductions.validation.validate import Job, Row
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.rational import brief
from solvers.runtime.watchdog import enforce
from solvers.runtime.workers import in_order
from stationarity.files.user_code import UserCodeError, blamed, loading_within
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict

_SHRINK_SECONDS = 30  # also ends a user's `shrink` that goes round in circles
_SHOWN_LINES = 30


class Tally(NamedTuple):
    """How far a hunt has come."""

    tried: int = 0
    undecided: int = 0
    yes: int = 0
    no: int = 0

    def after(self, answer: bool | None, is_open: bool) -> "Tally":
        yes, no = self.yes + (answer is True), self.no + (answer is False)
        return Tally(self.tried + 1, self.undecided + is_open, yes, no)


class HuntError(UserCodeError):
    """The user's code could not run on `instance`, which says nothing about the reduction."""

    instance: Any = None


@dataclass(frozen=True, repr=False)
class Hunt:
    """What `hunt` found. Printing it shows any counterexample with its function and both answers.

    Attributes
    ----------
    reduction : str
        The reduction's name.
    tried, undecided : int
        How many instances were tried, and how many of them met a limit before an answer.
    yes, no : int
        How many of those tried had each answer, by the oracle.
    found : bool
        Whether one failed.
    faults : tuple of str
        What went wrong on the counterexample.
    counterexample : Cnf, your own instance, or None
        The failing instance, after shrinking.
    problem : Problem or None
        What it reduces to.
    answer : bool or None
        PySAT's or the oracle's answer on it.
    verdict, expected : Verdict or None
        The test's verdict, and the one that `answer` calls for.
    minimal : bool
        Whether shrinking went on until no smaller instance failed in the same way.

    Examples
    --------
    >>> from sat2stat import hunt
    >>> print(hunt("plt", [[[1], [-1]], [[1, 2]]]))
    plt: no counterexample in 2 instances (1 SAT, 1 UNSAT)
    """

    reduction: str
    tried: int
    undecided: int
    yes: int
    no: int
    faults: tuple[str, ...] = ()
    counterexample: Any = None
    problem: Problem | None = None
    answer: bool | None = None
    verdict: Verdict | None = None
    expected: Verdict | None = None
    minimal: bool = False
    _counterexample_text: str = ""
    _no_and_yes: tuple[str, str] = ("no", "yes")

    @property
    def found(self) -> bool:
        """Whether an instance failed."""
        return bool(self.faults)

    def __bool__(self) -> bool:
        raise TypeError("true could mean that a hunt passed or that it found a fault; read .found")

    def __repr__(self) -> str:
        no, yes = self._no_and_yes
        counts = f"{self.yes} {yes}, {self.no} {no}"
        if not self.found:
            text = f"{self.reduction}: no counterexample in {self.tried} instances ({counts})"
            text += f"; {self.undecided} undecided within the limits" if self.undecided else ""
            return text + ("" if self.yes and self.no else "; this does not test both answers")
        shown = self._counterexample_text.splitlines()
        shown[_SHOWN_LINES:] = ["..."] if shown[_SHOWN_LINES:] else []
        size = "minimal" if self.minimal else "perhaps not minimal"
        lines = [f"{self.reduction}: a counterexample at instance {self.tried}, {size}", ""]
        lines += [*shown, ""]
        if self.problem is not None:
            lines += [str(self.problem).rstrip(), ""]
        if self.answer is not None:
            said = self._no_and_yes[self.answer]
            lines.append(f"answer:  {said}, so the verdict should be {self.expected}")
        lines.append(f"verdict: {'none' if self.problem is None else self.verdict}")
        lines += [f"fault:   {fault}" for fault in self.faults]
        return "\n".join([*lines, f"tried:   {counts}"])


def hunt(
    to: Choice | None = None,
    instances: Iterable[Any] | None = None,
    oracle: Callable[[Any], object] | None = None,
    *,
    source: str | Source | None = None,
    shrink: Callable[[Any], Iterable[Any]] | None = None,
    solves: Callable[[Any, Any], object] | None = None,
    engine: str = "search",
    timeout: float | None = 10,
) -> Hunt:
    """Validate a reduction on one instance after another, and shrink the first that fails.

    Parameters
    ----------
    to : str, function or Reduction, optional
        The reduction, as in `reduce`.
    instances : iterable, optional
        Of the source, or with an oracle anything. By default the source's examples: for SAT,
        tiny, awkward and random formulas.
    oracle : function, optional
        Takes an instance and returns True for yes and False for no. By default the source's.
    source : str or Source, optional
        As in `reduce`.
    shrink : function, optional
        Takes an instance and yields smaller ones. By default the source's.
    solves : function, optional
        With an oracle: takes an instance and what the reduction's `decode` returned, and says
        whether that is a solution. The reduction's `encode` is then tried on it.
    engine : str
        As in `test`.
    timeout : float, optional
        Seconds for each reduction with its test, and again for its check.

    Returns
    -------
    Hunt
        The counterexample, if any.

    Raises
    ------
    InputError
        If an argument cannot be used, there are no instances, or your code raises an exception.
        For one in the reduction or the oracle, the error's `instance` is what it was given.

    Examples
    --------
    abs(x) - n x descends when n > 1, so it is no reduction from "is n positive?".

    >>> from sat2stat import hunt, variables
    >>> x = variables(1)
    >>> hunt(lambda n: abs(x) - n * x, range(5), lambda n: n > 0).counterexample
    1
    """
    with loading_within(timeout, enforce):
        chain = chain_of(to, source)
    if oracle is not None:
        if source is not None:
            raise InputError("a source has its own oracle; give one of the two")
        if instances is None:
            raise InputError("an oracle needs your own instances")
        link = with_source(chain.links[0], _OracleSource(oracle, solves))
        if (link.encode or link.decode or solves) and not (link.decode and solves):
            raise InputError(
                "with an oracle, witnesses are checked by `decode` and `solves` together"
            )
        chain = replace(chain, links=(link, *chain.links[1:]))
        return search(Job([chain], engine, timeout), instances, shrink)
    if solves is not None:
        raise InputError("`solves` needs an oracle")
    start = chain.source

    def read(given: object) -> Any:
        with located("without an oracle, instances are formulas" if start == SAT else start.name):
            return instance_of(start, given)

    instances = start.examples() if instances is None else map(read, instances)
    smaller = None if shrink is None else lambda instance: map(read, shrink(instance))
    return search(Job([chain], engine, timeout), instances, smaller)


@dataclass(frozen=True)
class _OracleSource(Source):
    """The source problem that the functions given to `hunt` define."""

    oracle: Callable[[Any], object]
    solves: Callable[[Any, Any], object] | None

    def solve(self, instance: Any) -> Decision:
        with located(f"the oracle, on {brief(instance)}"):
            with blamed():
                answer = self.oracle(instance)
            if not isinstance(answer, bool | np.bool_):
                raise InputError(f"expected True or False, found {brief(answer)}")
        return Decision(bool(answer))

    def flaw(self, instance: Any, solution: Any) -> str | None:
        assert self.solves is not None  # `hunt` takes no witness maps without it
        with blamed():
            return None if self.solves(instance, solution) else f"is wrong: {brief(solution)}"


def described(source: Source, instance: Any) -> str:
    """All of an instance, for people."""
    k = k_of(source, instance)
    return ("" if k is None else f"k = {k}\n") + source.text(instance)


def search(
    job: Job,
    instances: Iterable[Any],
    shrink: Callable[[Any], Iterable[Any]] | None = None,
    jobs: int | None = 1,
    progress: Callable[[Tally], None] = lambda _: None,
    keep: Callable[[Any, bool], None] = lambda *_: None,
    start: Tally | None = None,
) -> Hunt:
    """The first failure of the job's one reduction, in the instances' order for any `jobs`.

    `keep` gets the failing instance at once, and then each smaller one, with whether it is a
    counterexample or only met an error. The instances that `start` counts are skipped.
    """
    (chain,), tally, source = job.chains, start or Tally(), job.source
    ours, theirs = tee(islice(instances, tally.tried, None))
    with closing(in_order(partial(_validated, job), theirs, jobs)) as rows:
        for row in rows:
            instance = next(ours)
            if isinstance(row, LimitError):
                tally = tally.after(None, True)
            elif isinstance(row, MemoryError):
                raise row
            elif isinstance(row, InputError):  # from the oracle, or a question that has no sense
                keep(instance, False)
                raise _error(job, tally.tried + 1, instance, str(row))
            else:
                tally = tally.after(row.sat, is_undecided(row))
                if row.faults or row.error:
                    break
            progress(tally)
        else:
            if not tally.tried:
                raise InputError("there are no instances to try")
            return Hunt(chain.name, *tally, _no_and_yes=source.no_and_yes)
    keep(instance, not row.error)
    minimal, problem = False, None
    if (smaller := shrink or source.smaller) is not None:
        instance, row, minimal = _shrunk(job, smaller, instance, row, keep)
    if row.error:
        raise _error(job, tally.tried, instance, row.error)
    with suppress(InputError, OutOfTime):
        problem = enforce(partial(reduced, instance, chain), Deadline(job.timeout)).problem
    descends = row.sat == (chain.last.satisfiable == Verdict.NOT_STATIONARY)
    expected = Verdict.NOT_STATIONARY if descends else Verdict.STATIONARY
    return Hunt(
        chain.name,
        *tally,
        faults=row.faults,
        counterexample=instance,
        problem=problem,
        answer=row.sat,
        verdict=row.verdict,
        expected=None if row.sat is None else expected,
        minimal=minimal,
        _counterexample_text=described(source, instance),
        _no_and_yes=source.no_and_yes,
    )


def _error(job: Job, number: int, instance: Any, cause: str) -> HuntError:
    text = brief(" / ".join(described(job.source, instance).splitlines()))
    place = f"at instance {number}; on {text}"
    error = HuntError(f"{job.chains[0].name} could not run: {cause} ({place})")
    error.instance = instance
    return error


def _validated(job: Job, instance: object) -> Row:
    ((_, row),) = job.run([(None, instance)])
    return row


def _symptom(row: Validation) -> list[str]:
    """What shrinking keeps: the check that failed, or the place and type of an exception."""
    if row.error:
        return ["error", *row.error.split(": ")[:2]]
    return row.faults[0].split()[:2] if row.faults else []


def _shrunk(
    job: Job,
    shrink: Callable[[Any], Iterable[Any]],
    instance: Any,
    row: Validation,
    keep: Callable[[Any, bool], None],
) -> tuple[Any, Validation, bool]:
    """Move to a smaller instance with the same symptom, while there is one and time remains."""
    deadline = Deadline(_SHRINK_SECONDS)
    candidates, end = _candidates(shrink, instance), object()
    try:
        while (candidate := enforce(partial(next, candidates, end), deadline)) is not end:
            deadline.check()
            smaller = _validated(job, candidate)
            if not isinstance(smaller, Validation | LimitError):
                raise smaller
            if isinstance(smaller, Validation) and _symptom(smaller) == _symptom(row):
                instance, row, candidates = candidate, smaller, _candidates(shrink, candidate)
                keep(instance, not row.error)
    except OutOfTime:
        return instance, row, False
    except BaseException as error:  # Ctrl-C, or a fault in `shrink` or the oracle
        text = described(job.source, instance)
        error.add_note(f"The failing instance so far ({row.error or row.faults[0]}):\n{text}")
        raise
    return instance, row, True


def _candidates(shrink: Callable[[Any], Iterable[Any]], instance: Any) -> Iterator[Any]:
    with located("shrink"), blamed():
        yield from shrink(instance)
