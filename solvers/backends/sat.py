"""The PySAT adapter: solving under a deadline, with Ctrl-C, and hinted refutations from CaDiCaL."""

import ctypes
import os
import threading
import time
from array import array
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import pysolvers
from numpy.typing import NDArray
from pysat.solvers import Solver

from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.integers import Indices
from solvers.kernel.lists import Lists, chunks, gather, joined
from solvers.kernel.proof import Step, Steps

SEARCH_SOLVER = "cadical195"
_SMALL_FORMULA = range(400, 2000)  # clauses
_OPENING_CONFLICTS = 1_500_000  # enough for random 3-SAT of 250 variables
_SLICE = 40_000_000  # conflicts times clauses, which takes well under a second
_FEWEST_CONFLICTS, _MOST_CONFLICTS = 200, 20_000  # in a slice; short ones disturb the search
_SLICE_SECONDS = 0.7  # after a longer slice, the next is halved
_WORK_PER_CONFLICT = 20
_LITERALS_AT_ONCE = 60_000  # as Python's integers, between two looks at the deadline
_POLL_SECONDS = 0.05
_LRAT_OPTIONS = {"CADICAL_LRAT": "1", "CADICAL_FACTOR": "0"}
_ENVIRONMENT = threading.Lock()


class SatSolver:
    """An incremental solver; use it in a `with` block.

    CaDiCaL cannot be interrupted, so the search runs in slices of conflicts. On the main
    thread PySAT replaces the SIGINT handler by one that jumps out of the solver and leaves the
    signal blocked; on a worker thread it does not, and Ctrl-C arrives at the end of the slice.
    """

    def __init__(self, name: str = SEARCH_SOLVER, *, with_proof: bool = False) -> None:
        self.backend: Any = Solver(name=name, with_proof=with_proof)
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._name = name
        self.added: list[Lists | Sequence[int]] = []
        self._clauses = 0
        self._refuted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown()
        self.backend.delete()

    def add(self, clause: Sequence[int]) -> None:
        self._clauses += 1
        self._refuted |= not clause
        self.added.append(clause)
        self.backend.add_clause(clause)

    def add_all(self, clauses: Lists, deadline: Deadline) -> None:
        self._clauses += len(clauses)
        self._refuted = self._refuted or not clauses.lengths.all()
        self.added.append(clauses)
        add = self.backend.solver.add_clause
        for first, stop in chunks(clauses.starts, _LITERALS_AT_ONCE):
            deadline.check()
            for clause in clauses.take(np.arange(first, stop)):
                add(clause)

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

    _has_opened = False

    def search(self, deadline: Deadline) -> Generator[float, None, list[int] | None]:
        is_first, self._has_opened = not self._has_opened, True
        if is_first and self._clauses in _SMALL_FORMULA:
            with Solver(name="minisat22", bootstrap_with=self.clauses()) as opener:
                opener.conf_budget(_OPENING_CONFLICTS)
                if (satisfiable := self._run_whole(opener, deadline)) is not None:
                    return list(opener.get_model()) if satisfiable else None
        return (yield from super().search(deadline))


class ProvingSolver(SatSolver):
    """CaDiCaL, logging LRAT, which only PySAT's private interface gives."""

    def __init__(self) -> None:
        # CaDiCaL fixes the proof format at construction, from the environment alone.
        with _ENVIRONMENT:
            before = {name: os.environ.get(name) for name in _LRAT_OPTIONS}
            os.environ.update(_LRAT_OPTIONS)
            try:
                super().__init__(with_proof=True)
            finally:
                for name, value in before.items():
                    if value is None:
                        del os.environ[name]
                    else:
                        os.environ[name] = value

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown()
        # PySAT closes the proof's file but not its C buffer, which C would write out at exit,
        # into whatever file then has the same descriptor.
        ctypes.CDLL(None if os.name == "posix" else "ucrtbase").fflush(None)
        self.backend.delete()

    def refutation(self, deadline: Deadline) -> Steps:
        """After an unsatisfiable solve: the steps that the empty clause needs, and last itself.

        Hints cite the i-th clause that was added as i, and step j as ~j.
        """
        if self._refuted:  # the empty clause was added, and the solver logs nothing for it
            given = next(index for index, clause in enumerate(self.clauses()) if not clause)
            return Steps.of([Step((), array("i", [given]))])
        try:
            pysolvers.flushpr(self.backend.solver.prfp)
            log = self.backend.solver.prfile
            log.seek(0)
            return needed_steps(log, deadline)
        except (ValueError, OSError):
            raise Undecided(
                "the SAT solver's proof was cut short; is the temporary folder full?"
            ) from None


# Decode a binary LRAT log, and trim it to the steps that the empty clause needs.
#
# The log holds records "a id literals 0 hints 0" and "d ids 0". Numbers are in base 128 with the
# lowest digit first, and n stands as 2 abs(n), plus 1 if it is negative.

_CHUNK_BYTES = 1 << 18  # the temporaries of one chunk stay in the cache
_ADDITION = ord("a")  # odd, so no hint, which is positive, looks like it
_FEW_HINTS = 12  # up to here a loop beats the fixed cost of an array operation


class _Records(NamedTuple):
    """Additions. Record i has its literals from bounds[i, 0] and its hints from bounds[i, 2],
    each up to the next bound."""

    numbers: NDArray[np.int32]
    identifiers: Indices
    bounds: Indices

    def runs(self, chosen: Indices, column: int) -> tuple[Indices, NDArray[np.int32]]:
        starts, positions = gather(self.bounds.ravel(), 4 * chosen + column)
        return starts, self.numbers[positions]


def needed_steps(log: BinaryIO, deadline: Deadline) -> Steps:
    """Hints cite input i as i and step j as ~j. A log without the empty clause is a ValueError."""
    chunks = list(_additions(log, deadline))
    derived = np.concatenate([chunk.identifiers for chunk in chunks])
    needed = np.zeros(derived.max() + 1, bool)
    needed[derived[-1]] = True
    for chunk in reversed(chunks):
        deadline.check()
        _mark_hints(chunk, needed)

    # Input clauses take, in order, the ids that no derived clause has. No clause has the id 0.
    is_input = np.ones(len(needed), bool)
    is_input[derived] = False
    reference = np.cumsum(is_input) - 2
    kept = derived[needed[derived]]
    reference[kept] = ~np.arange(len(kept))
    clauses, hints = [], []
    while chunks:
        deadline.check()
        chunk = chunks.pop()
        chosen = np.flatnonzero(needed[chunk.identifiers])
        starts, codes = chunk.runs(chosen, 0)
        clauses.append(Lists(starts, np.where(codes & 1, -(codes >> 1), codes >> 1)))
        starts, codes = chunk.runs(chosen, 2)
        hints.append(Lists(starts, reference.take(codes >> 1).astype(np.int32)))
    return Steps(joined(clauses[::-1]), joined(hints[::-1]))


def _mark_hints(chunk: _Records, needed: NDArray[np.bool_]) -> None:
    """Go backwards, a record at a time: the steps form chains too deep for waves."""
    cited = chunk.numbers.astype(np.int64) >> 1
    is_needed, listed = needed.data, cited.data
    columns = chunk.identifiers, chunk.bounds[:, 2], chunk.bounds[:, 3]
    for identifier, first, stop in zip(*(c[::-1].tolist() for c in columns), strict=True):
        if not is_needed[identifier]:
            continue
        if stop - first > _FEW_HINTS:
            needed[cited[first:stop]] = True
        else:
            for hint in listed[first:stop]:
                is_needed[hint] = True


def _additions(log: BinaryIO, deadline: Deadline) -> Iterator[_Records]:
    """The additions up to the first empty clause, in chunks of whole records."""
    rest = b""
    while fresh := log.read(max(_CHUNK_BYTES, len(rest))):
        deadline.check()
        data = rest + fresh
        raw = np.frombuffer(data, np.uint8, data.rfind(0) + 1)
        ends = np.flatnonzero(raw < 128)
        numbers = _numbers(raw, ends)
        stops = np.flatnonzero(numbers == 0)
        firsts = np.append(0, stops + 1)
        heads = np.flatnonzero(numbers[firsts[:-1]] == _ADDITION)
        whole = len(stops)
        if len(heads) and heads[-1] == whole - 1:  # its hints are still to come
            heads, whole = heads[:-1], whole - 1
        rest = data[ends[stops[whole - 1]] + 1 :] if whole else data
        bounds = np.stack([firsts[heads] + 2, stops[heads], firsts[heads + 1], stops[heads + 1]], 1)
        identifiers = numbers[firsts[heads] + 1].astype(np.int64) >> 1
        if len(empty := np.flatnonzero(bounds[:, 0] == bounds[:, 1])):
            yield _Records(numbers, identifiers[: empty[0] + 1], bounds[: empty[0] + 1])
            return
        yield _Records(numbers, identifiers, bounds)
    raise ValueError("the log holds no empty clause")


def _numbers(raw: NDArray[np.uint8], ends: Indices) -> NDArray[np.int32]:
    """The numbers whose highest digits stand at `ends`."""
    lengths = np.diff(ends, prepend=-1)
    numbers = raw[ends].astype(np.int32)
    for back in range(1, int(lengths.max(initial=0))):
        longer = np.flatnonzero(lengths > back)
        numbers[longer] = numbers[longer] << 7 | raw[ends[longer] - back] & 127
    return numbers
