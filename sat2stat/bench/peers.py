"""General solvers on the descent question, each with the encodings its own users would try."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from solvers.backends.smtlib import smtlib_query
from solvers.engines.normalise import normalise
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import MissingExtraError, Undecided
from solvers.kernel.model import Model
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict


def run_peer(name: str, problem: Problem, timeout: float | None = None) -> Verdict:
    """A peer's verdict on the Fréchet zero test. It gets the model with parallel kinks merged."""
    deadline = Deadline(timeout)
    try:
        return PEERS[name](normalise(problem.local_model(deadline), deadline)[0], deadline)
    except (OutOfTime, Undecided, subprocess.TimeoutExpired):
        return Verdict.UNKNOWN


def program_of(peer: str) -> str:
    return "z3" if peer.startswith("z3") else "yices-smt2"


def find_program(name: str) -> str:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if (path := shutil.which(name, path=folders)) is None:
        raise MissingExtraError(
            f'this needs {name}; in the sat2stat folder, run: pip install ".[bench]"'
        )
    return path


def _smt(command: list[str], model: Model, deadline: Deadline, **encoding: bool) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        query = Path(folder, "query.smt2")
        query.write_text(smtlib_query(model, **encoding))
        seconds = deadline.remaining()
        answer = subprocess.run(
            [find_program(command[0]), *command[1:], query],
            capture_output=True,
            text=True,
            timeout=seconds if seconds < 1e6 else None,
            check=False,
        ).stdout.strip()
    return {"sat": Verdict.NOT_STATIONARY, "unsat": Verdict.STATIONARY}.get(answer, Verdict.UNKNOWN)


def _highs(model: Model, deadline: Deadline) -> Verdict:
    """Floating point alone, as people use it: nothing is checked."""
    from solvers.engines import milp

    least = milp.minimise(model, deadline)[0] if model.output else 0
    return Verdict.NOT_STATIONARY if least < -milp.NEGATIVE else Verdict.STATIONARY


PEERS: dict[str, Callable[[Model, Deadline], Verdict]] = {
    "yices": partial(_smt, ["yices-smt2"]),
    "yices-or": partial(_smt, ["yices-smt2"], disjunctions=True),
    "yices-unit": partial(_smt, ["yices-smt2"], strict=False),
    "z3": partial(_smt, ["z3"]),
    "z3-simplex": partial(_smt, ["z3", "smt.arith.solver=2"]),
    "z3-or": partial(_smt, ["z3", "smt.arith.solver=2"], disjunctions=True, strict=False),
    "highs": _highs,
}
