"""The main job: reduce, test, check the certificate, decode the witness, compare with PySAT."""

import copy
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from reductions.catalogue import (
    REDUCTIONS,
    Choice,
    reduce,
    reduction_named,
    reduction_names,
    require_scrambling,
)
from reductions.instance import Instance
from reductions.reduction import Reduction
from reductions.reproducers import save_reproducer
from reductions.second_opinion import SecondOpinion, compare
from reductions.sources.cnf import Assignment, Cnf, Compaction
from reductions.sources.dimacs import as_cnf
from solvers.display import Displayed
from solvers.engines import load_engine
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.memory import lazy_collection
from solvers.kernel.model import Model
from solvers.runtime.watchdog import enforce
from stationarity.exact.check import check
from stationarity.exact.decide import decide
from stationarity.exact.result import Result
from stationarity.files.files import PathLike
from stationarity.files.user_code import UserCodeError
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict

DEFAULT_REDUCTIONS = "plt,nnt,anft"
CRASHED = "the reduction failed"


@dataclass(frozen=True, repr=False)
class Validation(Displayed):
    """One formula through one reduction. The fields are those of `validate --json`.

    It counts as true exactly if both sides answered and agree, and nothing went wrong.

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
        Whether the answers match and the witnesses translate; None if an answer is missing.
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
        The folder with the files that reproduce a fault.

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
    assignment: Assignment | None
    warnings: tuple[str, ...]
    faults: tuple[str, ...]
    """What went wrong, if the two sides disagree or the certificate is invalid."""
    seconds: dict[str, float]
    reproducer: str | None = None
    """The folder with the files that reproduce a fault."""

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
        return dict(vars(self))


class Validations(list[Validation]):
    def __bool__(self) -> bool:
        """A plain list would be true although it holds a disagreement."""
        return len(self) > 0 and all(self)


def validate(
    formula: Cnf | PathLike | Iterable[Iterable[int]],
    to: Choice | Iterable[Choice] = DEFAULT_REDUCTIONS,
    *,
    engine: str = "search",
    timeout: float | None = None,
    three_sat: bool = False,
    scramble: int | None = None,
    reproducers: PathLike | None = None,
) -> list[Validation]:
    """Reduce a formula, test the problem, check the certificate, and compare with PySAT.

    Parameters
    ----------
    formula : Cnf, path, list of clauses or PySAT CNF
        A path names a DIMACS file.
    to : str, function, Reduction, or a list of them
        Reductions, as a list or as in "plt,nnt". "all" leaves out any that would pass a size limit.
        Your own are given as in `reduce`.
    engine : str
        As in `test`.
    timeout : float, optional
        Seconds for PySAT, for each test and for each check.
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
    job = Job(to, engine, timeout, three_sat, scramble, reproducers)
    file = os.fspath(formula) if isinstance(formula, str | os.PathLike) else None
    rows = job.run(as_cnf(formula), file)
    results = Validations()
    for row in rows:
        if isinstance(row, Validation):
            results.append(row)
        elif not job.skips_oversized:
            raise row
    return results


class Job:
    """The options of one validation run, checked once."""

    def __init__(
        self,
        to: Choice | Iterable[Choice],
        engine: str,
        timeout: float | None,
        three_sat: bool,
        scramble: int | None,
        reproducers: PathLike | None,
    ) -> None:
        self.reductions = [reduction_named(choice) for choice in reduction_names(to)]
        for reduction in self.reductions:
            require_scrambling(reduction, scramble)
        # Found here, as a worker gets copies. A user's function may be called "plt" too.
        self._built_in = {r.name for r in self.reductions if r is REDUCTIONS.get(r.name)}
        self.skips_oversized = to == "all"
        load_engine(engine)
        Deadline(timeout)
        self._engine, self._timeout = engine, timeout
        self._three_sat, self._scramble = three_sat, scramble
        self.reproducers = reproducers

    def run(self, formula: Cnf, file: str | None) -> Iterator[Validation | LimitError]:
        """Each reduction's result as it finishes, or the limit that stopped it."""
        compaction = Compaction(formula)
        deadline = Deadline(self._timeout)  # for reducing and testing; the check gets its own
        with closing(SecondOpinion(compaction.formula, self._timeout)) as opinion:
            for reduction in self.reductions:
                try:
                    with located(file or "formula"):
                        row = self._one(formula, compaction, file, reduction, opinion, deadline)
                except LimitError as error:
                    yield error
                else:
                    yield row
                deadline = Deadline(self._timeout)

    @lazy_collection()
    def _one(
        self,
        formula: Cnf,
        compaction: Compaction,
        file: str | None,
        reduction: Reduction,
        opinion: SecondOpinion,
        deadline: Deadline,
    ) -> Validation:
        seconds = {"reduce": 0.0, "test": 0.0, "check": 0.0}
        warnings, faults = list(formula.warnings), list[str]()
        verdict, assignment, agree = Verdict.UNKNOWN, None, None
        status: Literal["valid", "invalid", "none"] = "none"
        stage = "the reduction"
        instance = result = None
        try:
            with _timed(seconds, "reduce"):
                options: dict[str, Any] = {"three_sat": self._three_sat, "scramble": self._scramble}
                instance = enforce(
                    partial(reduce, compaction.formula, reduction, **options), deadline
                )
            with _timed(seconds, "test"):
                result = self._test(instance, deadline)
            verdict = result.verdict
            warnings += result.notes
            stage = "decoding"
            answer = opinion.answer()
            if verdict != Verdict.UNKNOWN:
                deadline = Deadline(self._timeout)
            instance = replace(instance, problem=_with_kept_model(instance.problem))
            assignment, faults = enforce(
                partial(compare, instance, result, answer, warnings), deadline
            )
            if faults or (answer.sat is not None and verdict != Verdict.UNKNOWN):
                agree = not faults
            if (certificate := result.certificate) is not None and verdict != Verdict.UNKNOWN:
                stage = "the certificate check"
                with _timed(seconds, "check"):
                    outcome = enforce(
                        partial(check, instance.problem, certificate, deadline), deadline
                    )
                status = "valid" if outcome else "invalid"
                if not outcome:
                    faults.append(f"the certificate is invalid: {outcome.reason}")
        except UserCodeError as error:
            agree = False
            faults.append(f"{CRASHED}: {str(error).removeprefix(reduction.name + ': ')}")
        except OutOfTime:
            warnings.append(f"{stage} reached the time limit")
        sat, _, seconds["sat"] = opinion.answer()
        if sat is None:
            warnings.append("PySAT reached the time limit")
        row = Validation(
            file=file,
            reduction=reduction.name,
            variables=formula.variables,
            clauses=len(formula.lists),
            sat=sat,
            verdict=verdict,
            agree=agree,
            certificate=status,
            certified=status == "valid",
            assignment=None if assignment is None else compaction.expand(assignment),
            warnings=tuple(warnings),
            faults=tuple(faults),
            seconds=seconds,
        )
        if not faults or self.reproducers is None:
            return row
        try:
            own = None if reduction.name in self._built_in else reduction
            saved = save_reproducer(
                self.reproducers,
                row.to_json(),
                own,
                self._options(),
                compaction.formula,
                instance,
                result,
            )
            return replace(row, reproducer=saved)
        except (OSError, InputError) as error:
            return replace(row, warnings=(*warnings, f"the reproducer was not saved: {error}"))

    def _test(self, instance: Instance, deadline: Deadline) -> Result:
        return decide(
            instance.problem,
            notion=instance.notion,
            eps=instance.eps,
            engine=self._engine,
            timeout=self._timeout,
            certificate=True,
            deadline=deadline,
        )

    def _options(self) -> list[str]:
        """As `sat2stat validate` takes them."""
        words = ["--engine", self._engine, *(["--three-sat"] if self._three_sat else [])]
        for option, value in (("--scramble", self._scramble), ("--timeout", self._timeout)):
            if value is not None:
                words += [option, str(value)]
        return words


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
        seconds[stage] = round(time.perf_counter() - started, 6)
