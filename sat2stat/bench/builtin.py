"""The testers that come with sat2stat. A new one is a function and one entry in `BUILTIN`.

Beside our engines and the peers stand two heuristics, which people use every day instead of a
test. Both can be wrong in either direction.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sat2stat.bench.peers import ALL_PEERS, run_peer
from solvers.engines import ENGINES, load_engine
from solvers.kernel.array_types import Floats
from solvers.kernel.model import Model
from solvers.kernel.rational import approximate
from stationarity.exact.check.constrained import is_constrained
from stationarity.problems import Problem
from stationarity.problems.notions import Notion, Verdict

_TOLERANCE = 1e-6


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


BUILTIN: dict[str, Callable[..., Any]] = {
    **{name: partial(_engine, name) for name in ENGINES},
    **{name: partial(run_peer, name) for name in ALL_PEERS},
    "gradient-norm": partial(_heuristic, _gradient),
    "gradient-sampling": partial(_heuristic, _sampled_gradient),
}
