"""The second opinion in a validation: a SAT solver on the formula itself."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from reductions.cnf import Cnf
from solvers.backends.sat import SatSolver
from solvers.kernel.deadline import Deadline, OutOfTime

SOLVER = "glucose4"
"""Not the solver inside `search`, so that one solver's fault cannot confirm itself."""


class Answer(NamedTuple):
    """`sat` is None if time ran out."""

    sat: bool | None
    model: list[int] | None
    seconds: float


class Referee:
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
