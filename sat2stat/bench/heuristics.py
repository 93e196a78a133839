"""What people do every day instead of a test. Both can be wrong in either direction.

Neither says anything under constraints, or of a sharp minimum.
"""

import numpy as np
from scipy.optimize import nnls

from solvers.kernel.array_types import Floats
from solvers.kernel.model import Model
from solvers.kernel.rational import approximate
from stationarity.exact.check.constrained import is_constrained
from stationarity.problems import Problem
from stationarity.problems.notions import Notion, Verdict

_TOLERANCE = 1e-6


def gradient_norm(problem: Problem, notion: str, eps: float) -> Verdict:
    """The norm of what automatic differentiation returns: abs'(0) = 0, and ties share equally."""
    if is_constrained(problem, Notion.named(notion)):
        return Verdict.UNKNOWN
    model = problem.local_model()
    gradient = _gradients(model, np.zeros((model.dimension, 1)))
    return _verdict(float(np.linalg.norm(gradient)), eps)


def gradient_sampling(problem: Problem, notion: str, eps: float) -> Verdict:
    """The shortest vector in the hull of gradients at 2n + 2 random points nearby."""
    if is_constrained(problem, Notion.named(notion)):
        return Verdict.UNKNOWN
    model = problem.local_model()
    used = model.variables()
    count = 2 * len(used) + 2
    points = np.random.default_rng(0).normal(size=(model.dimension, count))
    gradients = _gradients(model, points)[used]
    system = np.vstack([gradients / (np.abs(gradients).max(initial=0) or 1), np.ones(count)])
    weights, _ = nnls(system, np.eye(len(system))[-1], maxiter=100 * count)
    return _verdict(float(np.linalg.norm(gradients @ weights / weights.sum())), eps)


def _verdict(norm: float, eps: float) -> Verdict:
    return Verdict.STATIONARY if norm <= max(eps, _TOLERANCE) else Verdict.NOT_STATIONARY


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
