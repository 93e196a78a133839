"""The testers that come with sat2stat. A new one is a function and one entry in `BUILTIN`.

They are our engines; the *peers*, which are general solvers with the encodings that their own users
would try; and two everyday heuristics, which can be wrong in either direction.
"""

import importlib
import math
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from solvers.backends.bigm import form_range, value_ranges
from solvers.backends.smtlib import smtlib_query
from solvers.engines import ENGINES, load_engine
from solvers.engines.normalise import normalise
from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import LimitError, MissingExtraError, Undecided
from solvers.kernel.forms import Form, plus
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ONE, ZERO, Q, approximate
from stationarity.exact.check.constrained import is_constrained
from stationarity.exact.constrained import posed
from stationarity.problems import Problem
from stationarity.problems.notions import Notion, Verdict, tolerance

_TOLERANCE = 1e-6  # of the heuristics
_YICES = ["yices-smt2", "--mbqi-max-iter=1000000000"]  # only time ends a quantified search
_SCIP_COMMANDS = (
    "set exact enable TRUE",
    "set limits primal -1e-5",  # stop at the first clear descent; a slighter one is the optimum
    "set presolving milp maxrounds 0",  # in SCIP 10.1 it can loop forever on seven variables
    "read query.lp",
    "optimize",
    "quit",
)


def load(name: str) -> Callable[..., Any]:
    """The tester, with all that it needs imported, so that the clock can start."""
    if name in ENGINES:
        importlib.import_module("stationarity.exact.decide")
        load_engine(name)
    elif name == "highs":
        load_engine("milp")
    elif name == "gradient-sampling":
        importlib.import_module("scipy.optimize")
    return BUILTIN[name]


def _engine(name: str, problem: Problem, notion: str, eps: Any) -> Any:
    from stationarity.exact.decide import decide

    return decide(problem, notion=notion, eps=eps, engine=name)


def run_peer(
    name: str,
    problem: Problem,
    timeout: float | None = None,
    *,
    notion: str = "frechet",
    eps: object = 0,
) -> Verdict:
    """A peer's verdict. Without constraints, it gets the model with parallel kinks merged."""
    deadline, question = Deadline(timeout), (Notion.named(notion), tolerance(eps))
    peer = ALL_PEERS[name]
    if question not in ((Notion.FRECHET, ZERO), (Notion.SHARP, ZERO)):
        if is_constrained(problem, question[0]):
            return Verdict.UNKNOWN
        is_encoded = question[0] != Notion.LIMITING or not question[1]
        if name not in _SMT_PEERS or not is_encoded or question[0] not in problem.notions:
            return Verdict.UNKNOWN
        peer = partial(_SMT_PEERS[name], question=question)
    try:
        model, constraints, doubt = posed(problem, question[0], deadline)
        model = model if constraints else normalise(model, deadline)[0]
        verdict = peer(model, deadline, constraints)
    except (OutOfTime, Undecided, LimitError, subprocess.TimeoutExpired):
        return Verdict.UNKNOWN
    return Verdict.UNKNOWN if doubt and verdict == Verdict.NOT_STATIONARY else verdict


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


def _smt(
    command: list[str],
    model: Model,
    deadline: Deadline,
    constraints: Sequence[Form] = (),
    question: tuple[Notion, Q] = (Notion.FRECHET, ZERO),
    **encoding: bool,
) -> Verdict:
    notion, eps = question
    if command[0] == "z3" and notion == Notion.CLARKE and eps:  # its default stalls on one variable
        command = [*command, "tactic.default_tactic=(then qe2 smt)"]
    query = smtlib_query(model, notion, eps, constraints=constraints, **encoding)
    answer = _printed([*command, "query.smt2"], "query.smt2", query, deadline)
    return {"sat": Verdict.NOT_STATIONARY, "unsat": Verdict.STATIONARY}.get(answer, Verdict.UNKNOWN)


def _scip(model: Model, deadline: Deadline, constraints: Sequence[Form] = ()) -> Verdict:
    if not model.output:
        return Verdict.STATIONARY
    command = ["scip", *(word for line in _SCIP_COMMANDS for word in ("-c", line))]
    query = scip_program(model, deadline, constraints)
    return scip_verdict(_printed(command, "query.lp", query, deadline))


def _highs(model: Model, deadline: Deadline, constraints: Sequence[Form] = ()) -> Verdict:
    """Floating point alone, as people use it: nothing is checked."""
    from solvers.engines import milp

    least = milp.minimise(model, deadline, constraints)[0] if model.output else 0
    return Verdict.NOT_STATIONARY if least < -milp.NEGATIVE else Verdict.STATIONARY


def scip_program(model: Model, deadline: Deadline, constraints: Sequence[Form] = ()) -> str:
    """An LP file that minimises the model on the cube by big-M. No number in it is rounded."""
    ranges = value_ranges(model, deadline)
    concave = set(model.concave_nodes([model.output, *constraints]))
    used = sorted({*model.variables()}.union(*map(model.linear_part, constraints)))
    rows = [f"{_whole(form)[0]} <= 0" for form in constraints if form]
    binaries: list[str] = []
    for symbol, node in model.nodes.items():
        deadline.check()
        choices = arms(node)
        gaps = [plus({symbol: ONE}, -ONE, arm) for arm in choices]
        rows += [f"{_whole(gap)[0]} >= 0" for gap in gaps]
        if symbol not in concave:
            continue
        picks = [f"s{symbol}_{index}" for index in range(len(choices))]
        binaries += picks
        rows.append(f"{' + '.join(picks)} = 1")
        for arm, gap, pick in zip(choices, gaps, picks, strict=True):
            terms, scale = _whole(gap)
            slack = math.ceil(scale * (ranges[symbol][1] - form_range(arm, ranges)[0]))
            rows.append(f"{terms} {int(slack):+} {pick} <= {slack}")
    bounds = [
        f"{math.floor(low)} <= x{symbol} <= {math.ceil(high)}"
        for symbol, (low, high) in (dict.fromkeys(used, (-ONE, ONE)) | ranges).items()
    ]
    objective = ["Minimize", _whole(model.output)[0]]
    return "\n".join(
        [*objective, "Subject to", *rows, "Bounds", *bounds, "Binary", *binaries, "End", ""]
    )


def _whole(form: Form) -> tuple[str, int]:
    """A positive multiple of the form, a term on each line; and the factor."""
    scale = math.lcm(*(int(value.denominator) for value in form.values()))
    terms = (f"{'-' if v < 0 else '+'}{abs(v) * scale} x{symbol}" for symbol, v in form.items())
    return "\n".join(terms), scale


def scip_verdict(log: str) -> Verdict:
    if "exact/enable = TRUE" not in log:
        raise MissingExtraError("this scip has no exact mode; install the one from conda-forge")
    if (least := re.search(r"Exact Primal Bound *: *([-+]?\d+(/\d+)?)\s", log)) is None:
        return Verdict.UNKNOWN
    if Q(least[1]) < 0:
        return Verdict.NOT_STATIONARY
    return Verdict.STATIONARY if "[optimal solution found]" in log else Verdict.UNKNOWN


def _heuristic(gradient: Callable[[Model], Floats], problem: Problem, notion: str, eps: Any) -> str:
    """Stationary if the gradient is short. It says nothing under constraints, or of sharpness."""
    if is_constrained(problem, Notion.named(notion)):
        return Verdict.UNKNOWN
    norm = float(np.linalg.norm(gradient(problem.local_model())))
    return Verdict.STATIONARY if norm <= max(eps, _TOLERANCE) else Verdict.NOT_STATIONARY


def _gradient(model: Model) -> Floats:
    """What automatic differentiation returns: abs'(0) = 0, and ties share equally."""
    return _gradients(model, np.zeros((model.dimension, 1)))


def _sampled_gradient(model: Model) -> Floats:
    """The shortest vector in the hull of gradients at 2n + 2 random points nearby."""
    from scipy.optimize import nnls

    used = model.variables()
    count = 2 * len(used) + 2
    points = np.random.default_rng(0).normal(size=(model.dimension, count))
    gradients = _gradients(model, points)[used]
    system = np.vstack([gradients / (np.abs(gradients).max(initial=0) or 1), np.ones(count)])
    weights, _ = nnls(system, np.eye(len(system))[-1], maxiter=100 * count)
    return np.asarray(gradients @ weights / weights.sum())


def _gradients(model: Model, points: Floats) -> Floats:
    """Reverse-mode differentiation, at one point for each column."""
    size = max(model.nodes, default=model.dimension - 1) + 1
    values, adjoints = np.zeros((2, size, points.shape[1]))
    values[: model.dimension] = points
    tape = []
    for symbol, node in model.nodes.items():
        rows = [(list(form), np.array([*map(approximate, form.values())])) for form in node]
        levels = np.array([weights @ values[symbols] for symbols, weights in rows])
        values[symbol] = np.abs(levels[0]) if len(node) == 1 else levels.max(axis=0)
        ties = levels == values[symbol]
        tape.append((symbol, rows, np.sign(levels) if len(node) == 1 else ties / ties.sum(axis=0)))
    for symbol, weight in model.output.items():
        adjoints[symbol] = approximate(weight)
    for symbol, rows, shares in reversed(tape):
        for (symbols, weights), share in zip(rows, shares, strict=True):
            adjoints[symbols] += np.outer(weights, share * adjoints[symbol])
    return np.asarray(adjoints[: model.dimension])


_SMT_PEERS: dict[str, Callable[..., Verdict]] = {
    "yices": partial(_smt, _YICES),
    "yices-or": partial(_smt, _YICES, disjunctions=True),
    "yices-unit": partial(_smt, _YICES, strict=False),
    "z3": partial(_smt, ["z3"]),
    "z3-simplex": partial(_smt, ["z3", "smt.arith.solver=2"]),
    "z3-or": partial(_smt, ["z3", "smt.arith.solver=2"], disjunctions=True, strict=False),
}

PEERS = _SMT_PEERS | {"highs": _highs}
"""The peers that the `bench` extra installs."""

ALL_PEERS = PEERS | {"scip-exact": _scip}

BUILTIN: dict[str, Callable[..., Any]] = {
    **{name: partial(_engine, name) for name in ENGINES},
    **{name: partial(run_peer, name) for name in ALL_PEERS},
    "gradient-norm": partial(_heuristic, _gradient),
    "gradient-sampling": partial(_heuristic, _sampled_gradient),
}
