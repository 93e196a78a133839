"""The main job: reduce, test, check the certificate, decode the witness, compare with PySAT."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from reductions.cnf import Assignment, Cnf
from reductions.dimacs import dimacs_text, read_dimacs, write_dimacs
from reductions.reduction import Instance
from reductions.registry import reduce, reduction_names
from solvers.deadline import Deadline, OutOfTime
from solvers.engines import load_engine
from solvers.errors import InputError, LimitError, located
from solvers.memory import lazy_collection
from solvers.sat import find_model
from stationarity import files
from stationarity.certificate_file import save_certificate
from stationarity.checker import check
from stationarity.decide import decide
from stationarity.files import PathLike
from stationarity.notions import Verdict
from stationarity.problem_file import save_problem
from stationarity.result import Result

REFEREE = "glucose4"
"""Not the solver inside `search`, so that one solver's fault cannot confirm itself."""

DEFAULT_REDUCTIONS = "plt,nnt,anft"


@dataclass(frozen=True)
class Validation:
    """One formula through one reduction. The fields are those of `validate --json`."""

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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def validate(
    formula: Cnf | PathLike,
    to: str | Iterable[str] = DEFAULT_REDUCTIONS,
    *,
    engine: str = "search",
    timeout: float | None = None,
    three_sat: bool = False,
    scramble: int | None = None,
    reproducers: PathLike | None = None,
) -> list[Validation]:
    """Validate reductions on a formula or a DIMACS file; one result for each reduction.

    `timeout` applies to PySAT, to each test and to each check. A disagreement is saved under
    the folder `reproducers`, if one is given. With `to="all"`, a reduction that would pass a
    size limit is left out.
    """
    job = Job(to, engine, timeout, three_sat, scramble, reproducers)
    if isinstance(formula, Cnf):
        rows = job.run(formula, None)
    else:
        rows = job.run(read_dimacs(formula), os.fspath(formula))
    results = []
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
        to: str | Iterable[str],
        engine: str,
        timeout: float | None,
        three_sat: bool,
        scramble: int | None,
        reproducers: PathLike | None,
    ) -> None:
        self.reductions = reduction_names(to)
        self.skips_oversized = to == "all"
        load_engine(engine)
        Deadline(timeout)
        self._engine, self._timeout = engine, timeout
        self._three_sat, self._scramble = three_sat, scramble
        self._reproducers = reproducers

    def run(self, formula: Cnf, file: str | None) -> Iterator[Validation | LimitError]:
        """Each reduction's result as it finishes, or the limit that stopped it."""
        seconds: dict[str, float] = {}
        sat, model = None, None
        with _timed(seconds, "sat"), suppress(OutOfTime):
            model = find_model(formula.clauses, REFEREE, Deadline(self._timeout))
            sat = model is not None
        for name in self.reductions:
            try:
                with located(file or "formula"):
                    row = self._one(formula, file, name, sat, model, seconds["sat"])
            except LimitError as error:
                yield error
            else:
                yield row

    @lazy_collection()
    def _one(
        self,
        formula: Cnf,
        file: str | None,
        name: str,
        sat: bool | None,
        model: list[int] | None,
        sat_seconds: float,
    ) -> Validation:
        seconds = {"reduce": 0.0, "test": 0.0, "check": 0.0, "sat": sat_seconds}
        with _timed(seconds, "reduce"):
            instance = reduce(formula, name, three_sat=self._three_sat, scramble=self._scramble)
        with _timed(seconds, "test"):
            result = decide(
                instance.problem,
                notion=instance.notion,
                eps=instance.eps,
                engine=self._engine,
                timeout=self._timeout,
                certificate=True,
            )
        warnings = [*formula.warnings, *result.notes]
        if sat is None:
            warnings.append("PySAT reached the time limit")
        assignment, faults = _compare(instance, result, sat, model)
        decided = sat is not None and result.verdict != Verdict.UNKNOWN
        agree = not faults if decided else None

        status: Literal["valid", "invalid", "none"] = "none"
        if result.certificate is not None and result.verdict != Verdict.UNKNOWN:
            try:
                with _timed(seconds, "check"):
                    outcome = check(instance.problem, result.certificate, Deadline(self._timeout))
                status = "valid" if outcome else "invalid"
                faults += [] if outcome else [f"the certificate is invalid: {outcome.reason}"]
            except OutOfTime:
                warnings.append("the certificate check reached the time limit")
        row = Validation(
            file=file,
            reduction=name,
            variables=formula.variables,
            clauses=len(formula.clauses),
            sat=sat,
            verdict=result.verdict,
            agree=agree,
            certificate=status,
            certified=status == "valid",
            assignment=assignment,
            warnings=tuple(warnings),
            faults=tuple(faults),
            seconds=seconds,
        )
        if not faults or self._reproducers is None:
            return row
        try:
            return replace(
                row, reproducer=self._save(Path(self._reproducers), instance, result, row)
            )
        except (OSError, InputError) as error:
            return replace(row, warnings=(*warnings, f"the reproducer was not saved: {error}"))

    def _save(self, parent: Path, instance: Instance, result: Result, row: Validation) -> str:
        command = f"sat2stat validate formula.cnf --to {row.reduction} --engine {self._engine}"
        command += " --three-sat" if self._three_sat else ""
        command += "" if self._scramble is None else f" --scramble {self._scramble}"
        digest = hashlib.sha256((command + dimacs_text(instance.formula)).encode()).hexdigest()
        stem = re.sub(r"[^\w-]", "_", Path(row.file or "formula").name.partition(".")[0])[:60]
        folder = parent / f"{stem}-{row.reduction}-{digest[:8]}"
        folder.mkdir(parents=True, exist_ok=True)
        write_dimacs(instance.formula, folder / "formula.cnf")
        save_problem(instance.problem, folder / "problem.json")
        if result.certificate is not None:
            save_certificate(result.certificate, folder / "certificate.json")
        report = {"version": 1, "command": command, **row.to_json(), "test": result.to_json()}
        files.write_text(folder / "report.json", json.dumps(report, indent=1) + "\n")
        return str(folder)


def _compare(
    instance: Instance, result: Result, sat: bool | None, model: list[int] | None
) -> tuple[Assignment | None, list[str]]:
    """The decoded assignment, and every way in which the reduction's three maps fail."""
    assignment, faults = None, []
    claims_sat = result.verdict == instance.satisfiable
    if sat is not None and result.verdict != Verdict.UNKNOWN and claims_sat != sat:
        faults.append(
            f"PySAT says {'SAT' if sat else 'UNSAT'}, but the verdict is {result.verdict}"
        )
    if claims_sat:
        try:
            assignment = instance.decode(result.direction or [point for _, point in result.pieces])
        except InputError as error:
            faults.append(f"the engine's witness does not decode: {error}")
    if model is not None:
        try:
            instance.decode(instance.encode(model))
        except InputError as error:
            faults.append(f"PySAT's assignment does not encode to a witness: {error}")
    return assignment, faults


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        seconds[stage] = round(time.perf_counter() - started, 6)
