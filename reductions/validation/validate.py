"""Validate reductions on given instances, here or on workers, and save what goes wrong."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from reductions.catalogue import source_named
from reductions.chain import Chain, Choice, chain_of, node_of, reduction_names
from reductions.sources import Source, instance_of
from reductions.sources.rewriting import compacted
from reductions.sources.sat import SAT
from reductions.validation.reproducers import Reproducer, reproducer_of
from reductions.validation.trial import Case, Trial, Validation
from solvers.engines import load_engine
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError, LimitError, located
from solvers.runtime.watchdog import enforce
from solvers.runtime.workers import in_order
from stationarity.files.files import PathLike
from stationarity.files.user_code import loading_within

DEFAULT_REDUCTIONS = "plt,nnt,anft"

Row: TypeAlias = Validation | InputError | MemoryError
"""A result, or why an instance could not be read or validated."""
_Attempt: TypeAlias = tuple[str | None, Row, Reproducer | None]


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
    job = job_of(to, source, engine, timeout, three_sat, scramble, reproducers)
    file = os.fspath(formula) if isinstance(formula, str | os.PathLike) else None
    results = Validations()
    with closing(job.run([(file, instance_of(job.source, formula, k))])) as rows:
        for _, row in rows:
            if isinstance(row, Validation):
                results.append(row)
            elif not (to == "all" and isinstance(row, LimitError)):
                raise row
    return results


def job_of(
    to: Choice | Iterable[Choice] | None,
    source: str | Source | None,
    engine: str,
    timeout: float | None,
    three_sat: bool,
    scramble: int | None,
    reproducers: PathLike | None = None,
) -> "Job":
    """From the options of `validate`. The job's chains all start from one source."""
    with loading_within(timeout, enforce):
        start = None if source is None else source_named(source)
        if to is None and start in (None, SAT):
            to = DEFAULT_REDUCTIONS
        choices = [None] if to is None else reduction_names(to, start)
        chains = [chain_of(choice, start, three_sat, scramble) for choice in choices]
    for chain in chains:
        if node_of(chain.source) != node_of(chains[0].source):
            raise InputError(f"{chains[0].name} and {chain.name} start from different problems")
    return Job(chains, engine, timeout, reproducers)


@dataclass(frozen=True)
class Job:
    """The options of one validation run."""

    chains: list[Chain]
    engine: str
    timeout: float | None
    reproducers: PathLike | None = None

    def __post_init__(self) -> None:
        load_engine(self.engine)
        Deadline(self.timeout)

    @property
    def source(self) -> Source:
        return self.chains[0].source if self.chains else SAT

    def each(self) -> list["Job"]:
        """One job for each chain."""
        return [replace(self, chains=[chain]) for chain in self.chains]

    def options(self) -> list[str]:
        """As `sat2stat validate` takes them."""
        chain = self.chains[0]
        words = ["--engine", self.engine, *(["--three-sat"] if chain.three_sat else [])]
        for option, value in (("--scramble", chain.scramble), ("--timeout", self.timeout)):
            if value is not None:
                words += [option, str(value)]
        return words

    def run(
        self, named: Iterable[tuple[Any, Any]], jobs: int | None = 1, scheduler: str | None = None
    ) -> Generator[tuple[Any, Row], None, None]:
        """Each file's name with its rows, in the same order however many workers share them.

        An error may stand in for an instance that could not be read, and keeps its place.
        """
        if scheduler is None and jobs in (None, 1):  # the chains then share the oracle's work
            attempts = (one for name, given in named for one in self._attempts(name, given))
        else:
            parts = self.each()
            tasks = (
                (part, name, given)
                for name, given in named
                for part in (parts[:1] if isinstance(given, Exception) else parts)
            )
            attempts = in_order(_on_worker, tasks, jobs, scheduler)
        with closing(attempts):
            for name, row, reproducer in attempts:
                if reproducer and self.reproducers is not None and isinstance(row, Validation):
                    yield name, reproducer.saved(row, self.reproducers)
                else:
                    yield name, row

    def _attempts(self, file: str | None, given: Any) -> Iterator[_Attempt]:
        if isinstance(given, InputError | MemoryError):
            yield file, given, None
            return
        try:
            yield from self._trials(file, given)
        except (InputError, MemoryError) as error:
            yield file, error, None

    def _trials(self, file: str | None, given: Any) -> Iterator[_Attempt]:
        source, deadline = self.source, Deadline(self.timeout)
        case = Case(file, given, *(compacted(given) if source == SAT else (given, lambda x: x)))
        with source.ask(case.compact, self.timeout) as oracle:
            for number, chain in enumerate(self.chains):
                if number or source != SAT:  # PySAT's time runs beside that of the first test
                    deadline = Deadline(self.timeout)
                trial, reproducer = Trial(chain, self.engine, self.timeout), None
                try:
                    with located(file or source.instance_noun):
                        row = trial.run(case, oracle, deadline)
                except LimitError as error:
                    yield file, error, None
                    continue
                if (row.faults or row.error) and self.reproducers is not None:
                    row, reproducer = reproducer_of(row, trial, case.compact, self.options())
                yield file, row, reproducer


def _on_worker(task: tuple[Job, str, Any]) -> _Attempt:
    job, name, given = task
    (attempt,) = job._attempts(name, given)
    return attempt
