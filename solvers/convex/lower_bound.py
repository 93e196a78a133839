"""A lower bound on the training objective J, proved in ball arithmetic from a dual point.

By weak duality, every feasible dual point (A, R) bounds the relaxation from below, and the
relaxation lies below J. Training leaves a point that is only nearly feasible. It is repaired here,
and its polar value, which is hard to compute, is replaced by a proved upper bound. Each step can
only lower the result, so it holds however well training went.
"""

import flint
import numpy as np

from solvers.convex import polars
from solvers.convex.polars import (
    Ball,
    BallMatrix,
    enclosure,
    largest_eigenvalue_bound,
    upper_float,
)
from solvers.convex.relaxation import Dual, Relaxation
from solvers.convex.task import Task

_balls = np.frompyfunc(flint.arb, 1, 1)


def lower_bound(relaxation: Relaxation, effort: int = 100) -> float:
    """No network of the transfer, and for ReLU of any width, has a smaller J."""
    task, dual = relaxation.task, relaxation.dual
    gains, residuals = _enclosed_gains(task, dual)
    linear = -(residuals * task.targets).sum()
    quadratic = (residuals * residuals).sum() / 2
    guess = dual.gains(task)
    if task.transfer.name == "relu":
        _, shift = polars.NonnegativeShift(len(guess)).improve(guess, 0.5, effort)
        share = _feasible_share(task, largest_eigenvalue_bound(gains + enclosure(shift)))
        bound = share * linear - share * share * quadratic
    else:
        half = np.eye(len(guess)) / 2
        factor = polars.sdp_factor(guess - half, np.random.default_rng(0), 10 * effort)
        matrix, prices = gains - enclosure(half), polars.sdp_prices(guess - half, factor)
        if task.transfer.name == "sparsemax":
            bound = linear - quadratic - polars.simplex_bound(matrix, prices, task.width)
        else:
            bound = linear - quadratic - task.width * polars.sdp_bound(matrix, prices)
    return max(0.0, -upper_float(-bound))


def _enclosed_gains(task: Task, dual: Dual) -> tuple[BallMatrix, Ball]:
    """G and R for a dual point next to the given one that is exactly feasible."""
    residuals = _balls(dual.residuals)
    residuals = residuals - residuals.sum(axis=1, keepdims=True) / residuals.shape[1]
    mixing = dual.mixing if task.transfer.name == "hard-tanh" else np.maximum(dual.mixing, 0)
    if task.transfer.name != "relu":
        sums = _balls(np.abs(mixing)).sum(axis=0)
        is_simplex = task.transfer.name == "sparsemax"
        mixing = _balls(mixing) / (
            sums if is_simplex else np.array([s.max(flint.arb(1)) for s in sums])
        )
    exact, inputs, errors = enclosure(mixing), enclosure(task.inputs.T), enclosure(residuals)
    missed = inputs - exact * inputs
    total = exact * exact.transpose() + missed * missed.transpose() / flint.arb(task.alpha)
    return (total + errors.transpose() * errors / flint.arb(task.beta)) / 2, residuals


def _feasible_share(task: Task, polar: float) -> Ball:
    """How much of (A, R) may be mixed with (aI, 0) so that the polar value is at most 1/2."""
    if polar <= 0.5:
        return flint.arb(1)
    tall = enclosure(task.inputs if len(task.inputs) < task.inputs.shape[1] else task.inputs.T)
    kappa = flint.arb(largest_eigenvalue_bound(tall * tall.transpose()))
    safe = kappa / (2 * (kappa + task.alpha))
    return (0.5 - safe) / (polar - safe)
