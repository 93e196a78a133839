"""Hunt for an instance on which a reduction fails, and shrink it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, tee
from typing import Any, NamedTuple

from reductions.catalogue import Choice, reduction_named
from reductions.reduction import links_of, with_source
from reductions.sources import OracleSource, Source, instance_of, k_of
from reductions.sources.sat import SAT
from reductions.validation.validate import Job, Validation, is_undecided
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from solvers.runtime.watchdog import enforce
from solvers.runtime.workers import in_order
from stationarity.files.user_code import UserCodeError, blamed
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
    reduction = reduction_named(to, source)
    if oracle is not None:
        if source is not None:
            raise InputError("a source has its own oracle; give one of the two")
        if instances is None:
            raise InputError("an oracle needs your own instances")
        reduction = with_source(links_of(reduction)[0], OracleSource(oracle, solves))
        if (reduction.encode or reduction.decode or solves) and not (reduction.decode and solves):
            raise InputError(
                "with an oracle, witnesses are checked by `decode` and `solves` together"
            )
    elif solves is not None:
        raise InputError("`solves` needs an oracle")
    start = reduction.source

    def read(given: object) -> Any:
        with located("without an oracle, instances are formulas" if start == SAT else start.name):
            return instance_of(start, given)

    job = Job(reduction, engine, timeout)
    return search(job, start.examples() if instances is None else map(read, instances), shrink)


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
    (reduction,), tally, source = job.reductions, start or Tally(), job.source
    ours, theirs = tee(islice(instances, tally.tried, None))
    with closing(in_order(partial(_validated_or_error, job), theirs, jobs)) as rows:
        for row in rows:
            instance = next(ours)
            if isinstance(row, InputError):
                keep(instance, False)
                raise _error(job, tally.tried + 1, instance, str(row))
            tally = tally.after(None if row is None else row.sat, row is None or is_undecided(row))
            if row is not None and (row.faults or row.error):
                keep(instance, not row.error)
                break
            progress(tally)
        else:
            if not tally.tried:
                raise InputError("there are no instances to try")
            return Hunt(reduction.name, *tally, _no_and_yes=source.no_and_yes)
    minimal, problem = False, None
    if (smaller := shrink or source.smaller) is not None:
        instance, row, minimal = _shrunk(job, smaller, instance, row, keep)
    if row.error:
        raise _error(job, tally.tried, instance, row.error)
    with suppress(InputError, OutOfTime):
        problem = enforce(partial(job.reduce, instance, reduction), Deadline(job.timeout)).problem
    descends = row.sat == (reduction.satisfiable == Verdict.NOT_STATIONARY)
    expected = Verdict.NOT_STATIONARY if descends else Verdict.STATIONARY
    return Hunt(
        reduction.name,
        *tally,
        faults=row.faults,
        counterexample=instance,
        problem=problem,
        answer=row.sat,
        verdict=row.verdict,
        expected=None if row.sat is None else expected,
        minimal=minimal,
        _counterexample_text=described(job.source, instance),
        _no_and_yes=source.no_and_yes,
    )


def _error(job: Job, number: int, instance: Any, cause: str) -> HuntError:
    text = brief(" / ".join(described(job.source, instance).splitlines()))
    error = HuntError(
        f"{job.reductions[0].name} could not run: {cause} (at instance {number}; on {text})"
    )
    error.instance = instance
    return error


def _validated_or_error(job: Job, instance: object) -> Validation | InputError | None:
    try:
        return _validated(job, instance)
    except InputError as error:  # from the oracle, or a problem that cannot be asked the question
        return error


def _validated(job: Job, instance: object) -> Validation | None:
    """None if the problem would pass a size limit."""
    (row,) = job.run(instance, None)
    return row if isinstance(row, Validation) else None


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
            if smaller is not None and _symptom(smaller) == _symptom(row):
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
