"""Hinted refutations from CaDiCaL. All use of PySAT's private interface is in this file."""

import os
import threading
from array import array
from collections.abc import Sequence
from functools import cache

import numpy as np
import pysolvers
from numpy.typing import NDArray

from solvers.backends.drup import refute_through_drup
from solvers.backends.sat import SatSolver
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.proof import Clause, Step

_LRAT_OPTIONS = {"CADICAL_LRAT": "1", "CADICAL_FACTOR": "0"}
_ENVIRONMENT = threading.Lock()
_CHUNK_BYTES = 1 << 22


class ProvingSolver(SatSolver):
    """CaDiCaL, logging LRAT."""

    def __init__(self) -> None:
        self._inputs: list[Clause] = []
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

    def add(self, clause: Sequence[int]) -> None:
        self._inputs.append(tuple(clause))
        super().add(clause)

    def steps(self, names: Sequence[int], deadline: Deadline) -> list[Step]:
        """After an unsatisfiable solve: steps that end in the empty clause.

        Hints refer to input i as names[i], and to step i as ~i.
        """
        try:
            if lrat_is_available():
                return self.logged_steps(names, deadline)
            return refute_through_drup(dict(zip(names, self._inputs, strict=True)), deadline)
        except (ValueError, StopIteration, OSError):
            raise Undecided(
                "the SAT solver's proof was cut short; is the temporary folder full?"
            ) from None

    def logged_steps(self, names: Sequence[int], deadline: Deadline) -> list[Step]:
        pysolvers.flushpr(self.backend.solver.prfp)
        log = self.backend.solver.prfile
        log.seek(0)
        numbers = _varints(log.read(), deadline)
        return _needed_steps(numbers, names, deadline)


@cache
def lrat_is_available() -> bool:
    """Whether this PySAT logs the LRAT that `logged_steps` expects, on a known example."""
    try:
        with ProvingSolver() as solver:
            for clause in ((1, 2), (1, -2), (-1, 2), (-1, -2)):
                solver.add(clause)
            solver.solve(NEVER)
            steps = solver.logged_steps(range(4), NEVER)
    except (AttributeError, TypeError, IndexError, KeyError, ValueError, StopIteration):
        return False
    return not steps[-1].clause and {h for s in steps for h in s.hints if h >= 0} == {0, 1, 2, 3}


def _varints(log: bytes, deadline: Deadline) -> NDArray[np.int32]:
    """Decode little-endian base-128 numbers, a chunk at a time to bound memory."""
    chunks = []
    start = 0
    while start < len(log):
        deadline.check()
        raw = np.frombuffer(log, np.uint8, min(_CHUNK_BYTES, len(log) - start), start)
        ends = np.flatnonzero(raw < 128)
        lengths = np.diff(ends, prepend=-1)
        numbers = raw[ends].astype(np.int32)
        for back in range(1, int(lengths.max())):
            longer = np.flatnonzero(lengths > back)
            numbers[longer] = numbers[longer] << 7 | raw[ends[longer] - back] & 127
        chunks.append(numbers)
        start += int(ends[-1]) + 1
    return np.concatenate(chunks)


def _needed_steps(
    numbers: NDArray[np.int32], names: Sequence[int], deadline: Deadline
) -> list[Step]:
    """Read records "a id literals 0 hints 0" and "d ids 0"; keep what the empty clause needs."""
    view = memoryview(numbers.data)
    zeros = iter(np.flatnonzero(numbers == 0).tolist())
    records: dict[int, tuple[int, int, int]] = {}
    start = last = 0
    for stop in zeros:
        if view[start] == ord("a"):
            middle, stop = stop, next(zeros)  # noqa: PLW2901
            last = view[start + 1] >> 1
            records[last] = (start + 2, middle, stop)
            if middle == start + 2:
                break
        start = stop + 1
    else:
        raise ValueError("the log holds no empty clause")

    magnitudes = numbers >> 1
    needed = np.zeros(last + len(names) + 1, bool)
    needed[last] = True
    kept = []
    for identifier, (_, middle, stop) in reversed(records.items()):
        if needed[identifier]:
            deadline.check()
            needed[magnitudes[middle + 1 : stop]] = True
            kept.append(identifier)
    kept.reverse()

    # Input clauses take, in order, the ids that no derived clause has.
    is_input = np.ones(len(needed), bool)
    is_input[[0, *records]] = False
    reference = np.zeros(len(needed), np.intc)
    reference[np.flatnonzero(is_input)[: len(names)]] = names
    reference[kept] = ~np.arange(len(kept))
    literals = np.where(numbers & 1, -magnitudes, magnitudes)
    steps = []
    for identifier in kept:
        deadline.check()
        first, middle, stop = records[identifier]
        hints = reference[magnitudes[middle + 1 : stop]]
        steps.append(Step(tuple(literals[first:middle].tolist()), array("i", hints.tobytes())))
    return steps
