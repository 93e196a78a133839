"""Try a reduction on one instance of its source problem: a formula, or anything with an oracle."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from reductions.catalogue import reduce
from reductions.reduction import (
    Reduction,
    call,
    objection_to,
    problem_of,
    witness_of,
    witnesses_in,
)
from reductions.sources.cnf import Cnf
from reductions.validation.validate import CRASHED, Job
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.rational import brief
from solvers.runtime.watchdog import enforce
from stationarity.exact.check import check
from stationarity.exact.decide import decide
from stationarity.exact.result import Result
from stationarity.files.user_code import UserCodeError, blamed
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict


@dataclass(frozen=True)
class Outcome:
    answer: bool | None
    verdict: Verdict
    faults: tuple[str, ...] = ()

    @property
    def is_decided(self) -> bool:
        return self.answer is not None and self.verdict != Verdict.UNKNOWN

    @property
    def symptom(self) -> tuple[str, ...]:
        """What shrinking keeps: the check that failed, or the place and type of an exception."""
        if not self.faults:
            return ()
        first = self.faults[0]
        return tuple(first.split(": ")[:3] if first.startswith(CRASHED) else first.split()[:2])


@dataclass(frozen=True)
class FormulaTrial:
    """A validation against PySAT."""

    reduction: Reduction
    engine: str
    timeout: float | None
    three_sat: bool = False
    scramble: int | None = None

    def __call__(self, formula: Cnf) -> Outcome:
        job = Job(self.reduction, self.engine, self.timeout, self.three_sat, self.scramble, None)
        (row,) = job.run(formula, None)
        if isinstance(row, LimitError):
            return Outcome(None, Verdict.UNKNOWN)
        return Outcome(row.sat, row.verdict, row.faults)

    def problem(self, formula: Cnf) -> Problem:
        instance = reduce(formula, self.reduction, three_sat=self.three_sat, scramble=self.scramble)
        return instance.problem


@dataclass(frozen=True)
class OracleTrial:
    """A validation against the user's oracle, whose own errors are no fault of the reduction."""

    reduction: Reduction
    engine: str
    timeout: float | None
    oracle: Callable[[Any], object]
    solves: Callable[[Any, Any], object] | None

    def __post_init__(self) -> None:
        reduction = self.reduction
        if reduction.scrambles or reduction.splits_clauses or reduction.tidies_clauses:
            raise InputError(f"{reduction.name} rewrites formulas, so it takes no oracle")
        if (reduction.encode or reduction.decode or self.solves) and not (
            reduction.decode and self.solves
        ):
            raise InputError(
                "with an oracle, witnesses are checked by `decode` and `solves` together"
            )

    def __call__(self, instance: object) -> Outcome:
        try:
            answer = enforce(partial(self._answer, instance), Deadline(self.timeout))
        except OutOfTime:
            return Outcome(None, Verdict.UNKNOWN)
        verdict, faults = Verdict.UNKNOWN, list[str]()
        try:
            deadline = Deadline(self.timeout)
            problem = enforce(partial(self.problem, instance), deadline)
            result = decide(
                problem,
                notion=self.reduction.notion,
                eps=self.reduction.eps,
                engine=self.engine,
                timeout=self.timeout,
                certificate=True,
                deadline=deadline,
            )
            verdict = result.verdict
            says_yes = verdict == self.reduction.satisfiable
            if verdict != Verdict.UNKNOWN and says_yes != answer:
                said = "yes" if answer else "no"
                faults.append(f"the oracle says {said}, but the verdict is {verdict}")
            deadline = Deadline(self.timeout)
            if says_yes and not faults:
                faults += enforce(
                    partial(self._witness_faults, instance, problem, result), deadline
                )
            if result.certificate is not None and verdict != Verdict.UNKNOWN:
                checked = enforce(partial(check, problem, result.certificate, deadline), deadline)
                if not checked:
                    faults.append(f"the certificate is invalid: {checked.reason}")
        except UserCodeError as error:
            faults.append(f"{CRASHED}: {error}")
        except (OutOfTime, LimitError):
            verdict = verdict if faults else Verdict.UNKNOWN
        return Outcome(answer, verdict, tuple(faults))

    def _answer(self, instance: object) -> bool:
        with located(f"the oracle, on {brief(instance)}"):
            with blamed():
                answer = self.oracle(instance)
            if not isinstance(answer, bool | np.bool_):
                raise InputError(f"expected True or False, found {brief(answer)}")
        return bool(answer)

    def problem(self, instance: object) -> Problem:
        return problem_of(self.reduction, instance)

    def _witness_faults(self, instance: object, problem: Problem, result: Result) -> list[str]:
        reduction, witnesses = self.reduction, witnesses_in(self.reduction, result)
        if self.solves is None or not witnesses:
            return []
        for witness in witnesses:
            solution = call(reduction, "decode", instance, witness)
            with blamed():
                if self.solves(instance, solution):
                    break
        else:
            return [f"the decoded witness is no solution: {brief(solution)}"]
        if reduction.encode is not None:
            encoded = witness_of(reduction, instance, solution, problem.dimension)
            if objection := objection_to(reduction, problem.local_model(), encoded):
                return [f"the solution {brief(solution)} does not encode to a witness: {objection}"]
        return []


def problem_if_any(trial: FormulaTrial | OracleTrial, instance: Any) -> Problem | None:
    with suppress(InputError, OutOfTime):
        return enforce(partial(trial.problem, instance), Deadline(trial.timeout))
    return None
