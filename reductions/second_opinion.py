"""The second opinion in a validation: a SAT solver on the formula, and where ours differs."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from reductions.assignments import Assignment
from reductions.catalogue import REDUCTIONS
from reductions.instance import Instance
from reductions.reduction import objection_to, witnesses_in
from reductions.sources.cnf import Cnf
from solvers.backends.sat import SatSolver
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.kernel.rational import rational
from stationarity.exact.result import Result
from stationarity.problems.notions import Verdict

SOLVER = "glucose4"
"""Not the solver inside `search`, so that one solver's fault cannot confirm itself."""


class Answer(NamedTuple):
    """`sat` is None if time ran out."""

    sat: bool | None
    model: list[int] | None
    seconds: float


class SecondOpinion:
    """Solves in the background, so that its time limit runs beside that of the first test."""

    def __init__(self, formula: Cnf, timeout: float | None) -> None:
        self._deadline = Deadline(timeout)
        self._started = time.perf_counter()
        # Memory that another thread allocates is not reused by this one, so the clauses go in here.
        self._solver = SatSolver(SOLVER)
        with suppress(OutOfTime):
            self._solver.add_all(formula.lists, self._deadline)
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._running = self._thread.submit(self._solve)

    def answer(self) -> Answer:
        return self._running.result()

    def close(self) -> None:
        self._deadline.expire()
        self._thread.shutdown()

    def _solve(self) -> Answer:
        sat, model = None, None
        with self._solver, suppress(OutOfTime):
            self._deadline.check()  # if time is up, some clauses may be missing
            model = self._solver.solve(self._deadline)
            sat = model is not None
        return Answer(sat, model, round(time.perf_counter() - self._started, 6))


def compare(
    instance: Instance, result: Result, answer: Answer, warnings: list[str]
) -> tuple[Assignment | None, list[str]]:
    """The decoded assignment, and every way in which the reduction's three maps fail."""
    assignment, faults = None, []
    sat, model, _ = answer
    claims_sat = result.verdict == instance.satisfiable
    if sat is not None and result.verdict != Verdict.UNKNOWN and claims_sat != sat:
        faults.append(
            f"PySAT says {'SAT' if sat else 'UNSAT'}, but the verdict is {result.verdict}"
        )
    reduction = instance._reduction
    if claims_sat and reduction.decode is not None:
        try:
            if witnesses := witnesses_in(reduction, result):
                assignment = instance.decode(witnesses)
            elif reduction.name in REDUCTIONS:
                raise InputError("the test gave none")
            else:
                warnings.append("the test gave no witness to decode")
        except InputError as error:
            faults.append(f"the engine's witness does not decode: {error}")
    if model is not None and reduction.encode is not None:
        try:
            witness = instance.encode(model)
            if reduction.decode is not None:
                instance.decode(witness)
            elif objection := objection_to(
                reduction, instance.problem.local_model(), tuple(map(rational, witness))
            ):
                raise InputError(objection)
        except InputError as error:
            faults.append(f"PySAT's assignment does not encode to a witness: {error}")
    return assignment, faults
