"""The PySAT adapter: solving under a deadline, with Ctrl-C and optional proofs."""

import ctypes
import os
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import pairwise
from typing import Any, Self

from pysat.solvers import Solver

from solvers.kernel.deadline import Deadline
from solvers.kernel.lists import Lists

SEARCH_SOLVER = "cadical195"
_SMALL_FORMULA = range(400, 2000)  # clauses
_OPENING_CONFLICTS = 1_500_000  # enough for random 3-SAT of 250 variables
_SLICE = 40_000_000  # conflicts times clauses, which takes well under a second
_FEWEST_CONFLICTS, _MOST_CONFLICTS = 200, 20_000  # in a slice; short ones disturb the search
_SLICE_SECONDS = 0.7  # after a longer slice, the next is halved
_WORK_PER_CONFLICT = 20
_CLAUSES_AT_ONCE = 20_000  # as Python lists, between two looks at the deadline
_POLL_SECONDS = 0.05


class SatSolver:
    """An incremental solver; use it in a `with` block.

    CaDiCaL cannot be interrupted, so the search runs in slices of conflicts. On the main
    thread PySAT replaces the SIGINT handler by one that jumps out of the solver and leaves the
    signal blocked; on a worker thread it does not, and Ctrl-C arrives at the end of the slice.
    """

    def __init__(self, name: str = SEARCH_SOLVER, *, with_proof: bool = False) -> None:
        self.backend: Any = Solver(name=name, with_proof=with_proof)
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._has_proof = with_proof
        self._name = name
        self.added: list[Lists | Sequence[int]] = []
        self._clauses = 0
        self._refuted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown()
        if self._has_proof:
            # PySAT closes the proof's file but not its C buffer, which C would write out at exit,
            # into whatever file then has the same descriptor.
            ctypes.CDLL(None if os.name == "posix" else "ucrtbase").fflush(None)
        self.backend.delete()

    def add(self, clause: Sequence[int]) -> None:
        self._clauses += 1
        self._refuted = self._refuted or not clause
        self.added.append(clause)
        self.backend.add_clause(clause)

    def add_all(self, clauses: Lists, deadline: Deadline) -> None:
        self._clauses += len(clauses)
        self._refuted = self._refuted or not clauses.lengths.all()
        self.added.append(clauses)
        add = self.backend.solver.add_clause
        for first in range(0, len(clauses), _CLAUSES_AT_ONCE):
            deadline.check()
            starts = clauses.starts[first : first + _CLAUSES_AT_ONCE + 1]
            literals = clauses.items[starts[0] : starts[-1]].tolist()
            for start, stop in pairwise((starts - starts[0]).tolist()):
                add(literals[start:stop])

    def clauses(self) -> Iterator[Sequence[int]]:
        """All that were added, in order."""
        for entry in self.added:
            yield from entry if isinstance(entry, Lists) else [entry]

    def solve(self, deadline: Deadline) -> list[int] | None:
        """A model, as literals of the variables seen so far; None if there is none."""
        slices = self.search(deadline)
        while True:
            try:
                next(slices)
            except StopIteration as end:
                model: list[int] | None = end.value
                return model

    def search(self, deadline: Deadline) -> Generator[float, None, list[int] | None]:
        """The same, with a pause after each slice; it yields the work done."""
        if self._refuted:
            return None
        if self._name != SEARCH_SOLVER:
            satisfiable = self._run_whole(self.backend, deadline)
            return list(self.backend.get_model() or ()) if satisfiable else None
        conflicts = max(_FEWEST_CONFLICTS, min(_MOST_CONFLICTS, _SLICE // (self._clauses + 1)))
        while True:
            deadline.check()
            started = time.monotonic()
            self.backend.conf_budget(conflicts)
            satisfiable = self._worker.submit(self.backend.solve_limited).result()
            if satisfiable is not None:
                return list(self.backend.get_model() or ()) if satisfiable else None
            is_slow = time.monotonic() - started > _SLICE_SECONDS
            yield conflicts * _WORK_PER_CONFLICT
            conflicts = max(_FEWEST_CONFLICTS, conflicts // 2) if is_slow else conflicts

    def _run_whole(self, solver: Any, deadline: Deadline) -> bool | None:
        """MiniSat and Glucose are interrupted: slices slow one, and the other overruns them."""
        running: Future[bool | None] = self._worker.submit(solver.solve_limited, [], True)
        try:
            while not wait([running], _POLL_SECONDS).done:
                deadline.check()
        finally:
            if not running.done():
                solver.interrupt()
                wait([running])
        return running.result()


class QuickSolver(SatSolver):
    """CaDiCaL, with MiniSat going first on a small formula, where it is often twice as fast.

    MiniSat logs no proof, so this serves only when no certificate is wanted.
    """

    def __init__(self) -> None:
        super().__init__()
        self._has_opened = False

    def search(self, deadline: Deadline) -> Generator[float, None, list[int] | None]:
        is_first, self._has_opened = not self._has_opened, True
        if is_first and self._clauses in _SMALL_FORMULA:
            with Solver(name="minisat22", bootstrap_with=self.clauses()) as opener:
                opener.conf_budget(_OPENING_CONFLICTS)
                if (satisfiable := self._run_whole(opener, deadline)) is not None:
                    return list(opener.get_model()) if satisfiable else None
        return (yield from super().search(deadline))
