"""Hinted refutations from CaDiCaL. All use of PySAT's private interface is in this file."""

import os
import threading
from array import array
from functools import cache

import pysolvers

from solvers.backends.drup import refute_through_drup
from solvers.backends.lrat_log import needed_steps
from solvers.backends.sat import SatSolver
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.proof import Step, Steps

_LRAT_OPTIONS = {"CADICAL_LRAT": "1", "CADICAL_FACTOR": "0"}
_ENVIRONMENT = threading.Lock()


class ProvingSolver(SatSolver):
    """CaDiCaL, logging LRAT."""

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

    def refutation(self, deadline: Deadline) -> Steps:
        """After an unsatisfiable solve: the steps that the empty clause needs, and last itself.

        Hints cite the i-th clause that was added as i, and step j as ~j.
        """
        if self._refuted:  # the empty clause was added, and the solver logs nothing for it
            given = next(index for index, clause in enumerate(self.clauses()) if not clause)
            return Steps.of([Step((), array("i", [given]))])
        try:
            if lrat_is_available():
                return self.logged_steps(deadline)
            return refute_through_drup(list(self.clauses()), deadline)
        except (ValueError, OSError):
            raise Undecided(
                "the SAT solver's proof was cut short; is the temporary folder full?"
            ) from None

    def logged_steps(self, deadline: Deadline) -> Steps:
        pysolvers.flushpr(self.backend.solver.prfp)
        log = self.backend.solver.prfile
        log.seek(0)
        return needed_steps(log, deadline)


@cache
def lrat_is_available() -> bool:
    """Whether this PySAT logs the LRAT that `logged_steps` expects, on a known example."""
    try:
        with ProvingSolver() as solver:
            for clause in ((1, 2), (1, -2), (-1, 2), (-1, -2)):
                solver.add(clause)
            solver.solve(NEVER)
            steps = solver.logged_steps(NEVER)
    except (AttributeError, TypeError, IndexError, KeyError, ValueError):
        return False
    return not steps[-1].clause and {h for s in steps for h in s.hints if h >= 0} == {0, 1, 2, 3}
