"""The main job: reduce, test, check the certificate, decode the witness, compare with an oracle."""

import copy
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias

from reductions.catalogue import (
    CATALOGUE,
    Choice,
    node_of,
    reduction_named,
    reduction_names,
    require_scrambling,
)
from reductions.instance import Instance, reduce
from reductions.reduction import Reduction, links_of, stops_of
from reductions.sources import Decision, Source, instance_of, k_of, plain
from reductions.sources.registry import source_named
from reductions.sources.sat import SAT
from reductions.validation.gap import side_of
from reductions.validation.reproducers import Reproducer, reproducer_of
from solvers.display import Displayed
from solvers.engines import load_engine
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.memory import lazy_collection
from solvers.kernel.model import Model
from solvers.kernel.rational import rational
from solvers.runtime.watchdog import enforce
from solvers.runtime.workers import in_order
from stationarity.exact.check import check
from stationarity.exact.decide import decide
from stationarity.exact.result import Result
from stationarity.files.files import PathLike
from stationarity.files.user_code import UserCodeError
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict

DEFAULT_REDUCTIONS = "plt,nnt,anft"


@dataclass(frozen=True, repr=False)
class Validation(Displayed):
    """One instance through one reduction. The fields are those of `validate --json`.

    It counts as true exactly if both sides answered and agree, and nothing went wrong. From other
    sources, the JSON has `size`, `answer` and `solution` in place of the fields of formulas.

    Attributes
    ----------
    file : str or None
        The formula's file, if it came from one.
    reduction, variables, clauses
        The reduction's name, and the formula's size.
    sat : bool or None
        PySAT's answer; None if time ran out.
    verdict : Verdict
        The stationarity test's answer.
    agree : bool or None
        Whether the answers match, the witnesses translate and any promised gap is kept;
        None if that stayed open.
    certificate : {"valid", "invalid", "none"}
        What the checker said.
    certified : bool
        Whether that is "valid".
    assignment : tuple of int, or None
        The satisfying assignment decoded from the test's witness.
    warnings, faults : tuple of str
        What was assumed or cut short, and what went wrong.
    seconds : dict
        The time of each stage: "reduce", "test", "check" and "sat".
    reproducer : str or None
        The folder with the files that reproduce a fault or an error.
    error : str or None
        The place and cause of an error in your own code. That is no disagreement.
    chain : tuple of str
        The problems on the way, from the source to "stationarity".
    size : dict
        The instance's counts, by name.
    k : int, str or None
        The source's parameter; a fraction is text.

    Examples
    --------
    >>> from sat2stat import validate
    >>> (row,) = validate([[1, 2], [-1]], "plt")
    >>> row.sat, row.assignment, row.to_json()["certificate"]
    (True, (-1, 2), 'valid')
    """

    file: str | None
    reduction: str
    variables: int
    clauses: int
    sat: bool | None
    verdict: Verdict
    agree: bool | None
    certificate: Literal["valid", "invalid", "none"]
    certified: bool
    assignment: Any
    warnings: tuple[str, ...]
    faults: tuple[str, ...]
    seconds: dict[str, float]
    reproducer: str | None = None
    error: str | None = None
    chain: tuple[str, ...] = (SAT.name, "stationarity")
    size: dict[str, int] = field(default_factory=dict)
    k: Any = None

    @property
    def answer(self) -> bool | None:
        """The oracle's answer; None if time ran out."""
        return self.sat

    @property
    def solution(self) -> Any:
        """The source's own solution, decoded from the test's witness and checked; or None."""
        return self.assignment

    def __bool__(self) -> bool:
        return bool(self.agree) and not self.faults

    def to_json(self) -> dict[str, Any]:
        """The row as `sat2stat validate --json` prints it.

        Returns
        -------
        dict
            Every field, ready for `json.dumps`.

        Examples
        --------
        >>> from sat2stat import validate
        >>> validate([[1]], "plt")[0].to_json()["agree"]
        True
        """
        row = dict(vars(self))
        if self.chain[0] == SAT.name:
            unused = ("size", "k") if self.chain[2:] else ("size", "k", "chain")
            return {key: value for key, value in row.items() if key not in unused}
        row["seconds"] = {("oracle" if s == "sat" else s): t for s, t in self.seconds.items()}
        row["assignment"] = plain(self.assignment)
        del row["variables"], row["clauses"]
        names = {"sat": "answer", "assignment": "solution"}
        return {names.get(key, key): value for key, value in row.items()}


Refusal: TypeAlias = InputError | MemoryError
"""Why an instance could not be read or validated."""
_Attempt: TypeAlias = tuple[Validation | Refusal, Reproducer | None]


def is_undecided(row: Validation) -> bool:
    """Whether a limit stopped the oracle, the test or the check of its certificate."""
    return row.agree is None or (row.certificate == "none" and row.seconds["check"] > 0)


class Validations(list[Validation]):
    def __bool__(self) -> bool:
        """A plain list would be true although it holds a disagreement."""
        return len(self) > 0 and all(self)


def validate(
    formula: Any,
    to: Choice | Iterable[Choice] | None = None,
    *,
    source: str | Source | None = None,
    k: object = None,
    engine: str = "search",
    timeout: float | None = None,
    three_sat: bool = False,
    scramble: int | None = None,
    reproducers: PathLike | None = None,
) -> list[Validation]:
    """Reduce an instance, test the problem, check the certificate, and compare with an oracle.

    Parameters
    ----------
    formula : Cnf, path, list of clauses or PySAT CNF
        A path names a DIMACS file. With `source`, an instance of that problem or its file.
    to : str, function, Reduction, or a list of them
        Reductions, as a list or as in "plt,nnt". "all" leaves out "dc", "mpec", and any that
        would pass a size limit.
        Your own are given as in `reduce`. By default "plt,nnt,anft" for a formula, and otherwise
        the shortest chain.
    source, k
        As in `reduce`.
    engine : str
        As in `test`.
    timeout : float, optional
        Seconds for the oracle (PySAT, for a formula), for each test and for each check.
    three_sat, scramble
        As in `reduce`.
    reproducers : path, optional
        The folder under which a disagreement is saved.

    Returns
    -------
    list of Validation
        One for each reduction. A disagreement, or an exception in your own reduction, is reported
        there, not raised. The list counts as true only if every row does.

    Raises
    ------
    InputError
        If the formula or an option cannot be used, or a named reduction would pass a size limit.

    Examples
    --------
    >>> from sat2stat import validate
    >>> [(row.reduction, row.sat, row.agree) for row in validate([[1], [-1]], "plt,nnt")]
    [('plt', False, True), ('nnt', False, True)]
    """
    job = Job(to, engine, timeout, three_sat, scramble, reproducers, source)
    file = os.fspath(formula) if isinstance(formula, str | os.PathLike) else None
    rows = job.run(instance_of(job.source, formula, k), file)
    results = Validations()
    for row in rows:
        if isinstance(row, Validation):
            results.append(row)
        elif not (job.skips_oversized and isinstance(row, LimitError)):
            raise row
    return results


class Job:
    """The options of one validation run, checked once."""

    def __init__(
        self,
        to: Choice | Iterable[Choice] | None,
        engine: str,
        timeout: float | None,
        three_sat: bool = False,
        scramble: int | None = None,
        reproducers: PathLike | None = None,
        source: str | Source | None = None,
    ) -> None:
        start = None if source is None else source_named(source)
        if to is None and start in (None, SAT):
            to = DEFAULT_REDUCTIONS
        choices = [None] if to is None else reduction_names(to, start)
        self.reductions = [reduction_named(choice, start) for choice in choices]
        for reduction in self.reductions:
            if node_of(reduction.source) != node_of(self.source):
                first = self.reductions[0].name
                raise InputError(f"{first} and {reduction.name} start from different problems")
            require_scrambling(reduction, scramble)
        # Found here, as a worker gets copies. A user's function may be called "plt" too.
        self._built_in = {
            r.name for r in self.reductions if any(x is CATALOGUE.get(r.name) for x in links_of(r))
        }
        self.skips_oversized = to == "all"
        load_engine(engine)
        Deadline(timeout)
        self._engine, self.timeout = engine, timeout
        self._three_sat, self._scramble = three_sat, scramble
        self._reproducers = reproducers

    @property
    def source(self) -> Source:
        return self.reductions[0].source if self.reductions else SAT

    def each(self) -> list["Job"]:
        """One job for each reduction."""
        parts = [copy.copy(self) for _ in self.reductions]
        for part, reduction in zip(parts, self.reductions, strict=True):
            part.reductions = [reduction]
        return parts

    def reduce(self, given: Any, reduction: Reduction) -> Instance:
        return reduce(given, reduction, three_sat=self._three_sat, scramble=self._scramble)

    def run(self, given: Any, file: str | None) -> Iterator[Validation | Refusal]:
        """Each reduction's result as it finishes, or the size limit that stopped it."""
        for attempt in self._attempts(given, file):
            yield self._saved(*attempt)

    def run_all(
        self, named: Iterable[tuple[str, Any]], jobs: int | None, scheduler: str | None
    ) -> Generator[tuple[str, Validation | Refusal], None, None]:
        """Each name with its rows, in the same order however many workers share them.

        A refusal may stand in for an instance that could not be read, and keeps its place.
        """
        if scheduler is None and jobs in (None, 1):  # the reductions then share the oracle's work
            for name, given in named:
                for attempt in self._attempts_or_refusal(given, name):
                    yield name, self._saved(*attempt)
            return
        parts = self.each()
        tasks = (
            (part, name, given)
            for name, given in named
            for part in (parts[:1] if isinstance(given, Exception) else parts)
        )
        with closing(in_order(Job._on_worker, tasks, jobs, scheduler)) as results:
            for name, attempt in results:
                yield name, self._saved(*attempt)

    @staticmethod
    def _on_worker(task: tuple["Job", str, Any]) -> tuple[str, _Attempt]:
        job, name, given = task
        (attempt,) = job._attempts_or_refusal(given, name)
        return name, attempt

    def _attempts_or_refusal(self, given: Any, file: str) -> Iterator[_Attempt]:
        if isinstance(given, InputError | MemoryError):
            yield given, None
            return
        try:
            yield from self._attempts(given, file)
        except (InputError, MemoryError) as error:
            yield error, None

    def _attempts(self, given: Any, file: str | None) -> Iterator[_Attempt]:
        compacted = self.source.compacted(given)
        deadline = Deadline(self.timeout)  # for reducing and testing; the check gets its own
        with self.source.ask(compacted[0], self.timeout) as oracle:
            if not self.source.asks_in_background:  # it has had its own time
                deadline = Deadline(self.timeout)
            for reduction in self.reductions:
                try:
                    with located(file or self.source.instance_noun):
                        attempt = self._one(given, compacted, file, reduction, oracle, deadline)
                except LimitError as error:
                    attempt = error, None
                yield attempt
                deadline = Deadline(self.timeout)

    @lazy_collection()
    def _one(
        self,
        given: Any,
        compacted: tuple[Any, Callable[[Any], Any]],
        file: str | None,
        reduction: Reduction,
        oracle: Callable[[], Decision],
        deadline: Deadline,
    ) -> _Attempt:
        source, (compact, expand) = self.source, compacted
        seconds = {"reduce": 0.0, "test": 0.0, "check": 0.0}
        warnings, faults = list(source.warnings(given)), list[str]()
        verdict, assignment, agree = Verdict.UNKNOWN, None, None
        status: Literal["valid", "invalid", "none"] = "none"
        stage = "the reduction"
        instance = result = crash = None
        try:
            with _timed(seconds, "reduce"):
                instance = enforce(partial(self.reduce, compact, reduction), deadline)
            with _timed(seconds, "test"):
                result = self._test(instance, deadline)
            verdict = result.verdict
            warnings += result.notes
            stage = "decoding"
            decision = oracle()
            if verdict != Verdict.UNKNOWN:
                deadline = Deadline(self.timeout)
            instance = replace(instance, problem=_with_kept_model(instance.problem))
            assignment, faults = enforce(
                partial(_compare, instance, result, decision, warnings), deadline
            )
            if faults or (decision.is_yes is not None and verdict != Verdict.UNKNOWN):
                agree = not faults
            results, is_covered = [result], True
            if agree and reduction.gap is not None:
                stage, agree, side = "the gap's test", None, side_of(reduction.gap, verdict)
                with _timed(seconds, "test"):
                    sharp = side.sharpened(result, partial(self._test, instance, deadline))
                deadline, is_covered = Deadline(self.timeout), side.is_certified(sharp)
                if sharp is not result:
                    results.append(result := sharp)
                    warnings += [note for note in sharp.notes if note not in warnings]
                if (agree := side.is_kept(sharp)) is None:
                    warnings.append("the gap was neither proved nor refuted")
                elif not agree:
                    faults.append(side.fault(sharp, source.no_and_yes[bool(decision.is_yes)]))
            certificates = [each.certificate for each in results if each.certificate is not None]
            if certificates and verdict != Verdict.UNKNOWN:
                stage = "the certificate check"
                with _timed(seconds, "check"):
                    outcomes = [
                        enforce(partial(check, instance.problem, each, deadline), deadline)
                        for each in certificates
                    ]
                faults += [f"the certificate is invalid: {o.reason}" for o in outcomes if not o]
                status = "invalid" if not all(outcomes) else "valid" if is_covered else "none"
        except UserCodeError as error:
            crash = str(error).removeprefix(reduction.name + ": ")
        except OutOfTime:
            warnings.append(f"{stage} reached the time limit")
        sat, _, seconds["sat"] = oracle()
        if sat is None:
            warnings.append(f"{source.oracle_name} reached the time limit")
        variables, clauses = source.size(given)
        row = Validation(
            file=file,
            reduction=reduction.name,
            variables=variables,
            clauses=clauses,
            sat=sat,
            verdict=verdict,
            agree=agree,
            certificate=status,
            certified=status == "valid",
            assignment=None if assignment is None else expand(assignment),
            warnings=tuple(warnings),
            faults=tuple(faults),
            seconds=seconds,
            error=crash,
            chain=tuple(stops_of(reduction)),
            size=dict(zip(source.size_names, (variables, clauses), strict=False)),
            k=k_of(source, given),
        )
        if not (faults or crash) or self._reproducers is None:
            return row, None
        is_built_in, options = reduction.name in self._built_in, self.options()
        try:
            return row, reproducer_of(
                row.to_json(), reduction, is_built_in, options, compact, instance, result
            )
        except (OSError, InputError) as error:
            return _unsaved(row, error), None

    def _saved(
        self, row: Validation | Refusal, reproducer: Reproducer | None
    ) -> Validation | Refusal:
        if isinstance(row, Exception) or reproducer is None or self._reproducers is None:
            return row
        try:
            return replace(row, reproducer=reproducer.save(self._reproducers))
        except (OSError, InputError) as error:
            return _unsaved(row, error)

    def _test(self, instance: Instance, deadline: Deadline, **question: Any) -> Result:
        return decide(
            instance.problem,
            notion=instance.notion,
            engine=self._engine,
            timeout=self.timeout,
            certificate=True,
            deadline=deadline,
            **{"eps": instance.eps, **question},
        )

    def options(self) -> list[str]:
        """As `sat2stat validate` takes them."""
        words = ["--engine", self._engine, *(["--three-sat"] if self._three_sat else [])]
        for option, value in (("--scramble", self._scramble), ("--timeout", self.timeout)):
            if value is not None:
                words += [option, str(value)]
        return words


def _compare(
    instance: Instance, result: Result, decision: Decision, warnings: list[str]
) -> tuple[Any, list[str]]:
    """The decoded solution, and every way in which the reduction's three maps fail."""
    reduction, source = instance._reduction, instance._reduction.source
    decoded, faults = None, []
    is_yes, claims_yes = decision.is_yes, result.verdict == instance.satisfiable
    if is_yes is not None and result.verdict != Verdict.UNKNOWN and claims_yes != is_yes:
        said = source.no_and_yes[is_yes]
        faults.append(f"{source.oracle_name} says {said}, but the verdict is {result.verdict}")
    if claims_yes and reduction.decode is not None:
        if result.verdict == Verdict.STATIONARY:
            witnesses = [point for _, point in result.pieces]  # one of them should decode
        else:
            witnesses = [] if result.direction is None else [result.direction]
        try:
            if witnesses:
                decoded = instance.decode(witnesses)
            elif reduction.name in CATALOGUE:
                raise InputError("the test gave none")
            else:
                warnings.append("the test gave no witness to decode")
        except InputError as error:
            if isinstance(error, UserCodeError) and not faults:
                raise
            faults.append(f"the engine's witness does not decode: {error}")
    solution, whose = decision.solution, f"{source.oracle_name}'s"
    if solution is None and is_yes:
        solution, whose = decoded, "the decoded"
    if solution is not None and reduction.encode is not None:
        try:
            witness = instance.encode(solution)
            if reduction.decode is not None:
                instance.decode(witness)
            elif objection := instance._objection(tuple(map(rational, witness))):
                raise InputError(objection)
        except InputError as error:
            if isinstance(error, UserCodeError) and not faults:
                raise
            faults.append(f"{whose} {source.solution_noun} does not encode to a witness: {error}")
    return decoded, faults


def _unsaved(row: Validation, error: Exception) -> Validation:
    return replace(row, warnings=(*row.warnings, f"the reproducer was not saved: {error}"))


def _with_kept_model(problem: Problem) -> Problem:
    """A copy that builds its local model once, for decoding and checking. No engine gets it."""
    kept: list[Model] = []

    def local_model(deadline: Deadline = NEVER) -> Model:
        if not kept:
            kept.append(problem.local_model(deadline))
        return kept[0]

    twin = copy.copy(problem)
    vars(twin)["local_model"] = local_model
    return twin


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        seconds[stage] = round(seconds[stage] + time.perf_counter() - started, 6)
