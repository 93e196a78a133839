"""The PySAT adapter: solving under a deadline, with Ctrl-C and optional proofs."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from pysat.solvers import Solver

from solvers.deadline import Deadline

SEARCH_SOLVER = "cadical195"


class SatSolver:
    """An incremental solver; use it in a `with` block.

    CaDiCaL cannot be interrupted, so the search runs in slices of conflicts. On the main
    thread PySAT replaces the SIGINT handler by one that jumps out of the solver and leaves the
    signal blocked; on a worker thread it does not, and Ctrl-C arrives at the end of the slice.
    """

    def __init__(self, name: str = SEARCH_SOLVER, *, with_proof: bool = False) -> None:
        self.backend: Any = Solver(name=name, with_proof=with_proof)
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._clauses = 0
        self._refuted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown()
        self.backend.delete()

    def add(self, clause: Sequence[int]) -> None:
        self._clauses += 1
        self._refuted = self._refuted or not clause
        self.backend.add_clause(clause)

    def solve(self, deadline: Deadline) -> list[int] | None:
        """A model, as literals of the variables seen so far; None if there is none."""
        if self._refuted:
            return None
        conflicts = max(500, min(20_000, 40_000_000 // (self._clauses + 1)))
        while True:
            deadline.check()
            started = time.monotonic()
            self.backend.conf_budget(conflicts)
            satisfiable = self._worker.submit(self.backend.solve_limited).result()
            if satisfiable is not None:
                return list(self.backend.get_model() or ()) if satisfiable else None
            if time.monotonic() - started > 0.7:
                conflicts = max(100, conflicts // 2)


def find_model(clauses: Iterable[Sequence[int]], name: str, deadline: Deadline) -> list[int] | None:
    with SatSolver(name) as solver:
        for clause in clauses:
            deadline.check()
            solver.add(clause)
        return solver.solve(deadline)
