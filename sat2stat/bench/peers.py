"""General solvers on the descent question, each with the encodings its own users would try."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sat2stat.bench import exact_scip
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
        return ALL_PEERS[name](normalise(problem.local_model(deadline), deadline)[0], deadline)
    except (OutOfTime, Undecided, subprocess.TimeoutExpired):
        return Verdict.UNKNOWN


def program_of(peer: str) -> str:
    solver = peer.partition("-")[0]
    return "yices-smt2" if solver == "yices" else solver


def find_program(name: str) -> str:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if (path := shutil.which(name, path=folders)) is None:
        if name == "scip":
            raise MissingExtraError("this needs scip; run: conda install -c conda-forge scip")
        raise MissingExtraError(f'this needs {name}; run: pip install "sat2stat[bench]"')
    return path


def _printed(command: list[str], file: str, query: str, deadline: Deadline) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, file).write_text(query)
        seconds = deadline.remaining()
        return subprocess.run(
            [os.path.abspath(find_program(command[0])), *command[1:]],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=seconds if seconds < 1e6 else None,
            check=False,
        ).stdout.strip()


def _smt(command: list[str], model: Model, deadline: Deadline, **encoding: bool) -> Verdict:
    query = smtlib_query(model, **encoding)
    answer = _printed([*command, "query.smt2"], "query.smt2", query, deadline)
    return {"sat": Verdict.NOT_STATIONARY, "unsat": Verdict.STATIONARY}.get(answer, Verdict.UNKNOWN)


def _scip(model: Model, deadline: Deadline) -> Verdict:
    if not model.output:
        return Verdict.STATIONARY
    command = ["scip", *(word for line in exact_scip.COMMANDS for word in ("-c", line))]
    query = exact_scip.whole_program(model, deadline)
    return exact_scip.verdict_in(_printed(command, "query.lp", query, deadline))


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
"""The peers that the `bench` extra installs."""

ALL_PEERS = PEERS | {"scip-exact": _scip}
