"""The training problem that the relaxation and the baselines share.

J = sum of L(phi, W x) + alpha |W|^2 / 2 + |U Phi + b - Y|^2 / 2 + beta |U|^2 / 2

The hidden values Phi are free, and the matching loss L charges them for differing from f(Wx). That
makes J convex in each block of unknowns. For fixed Phi the best U and b are a ridge regression, so
every trainer solves for them directly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from solvers.convex.transfers import Transfer
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError

_MOST_WIDTH = 1000  # every readout solves a dense system of this order
_MEMORY = 6  # past steps that L-BFGS-B keeps; its own work for each step grows with them
_STALLED = 1e-11  # a relative gain so small that the iteration limit usually ends a run first


class Readout(NamedTuple):
    weights: Floats
    bias: Floats
    residuals: Floats
    cost: float


@dataclass(frozen=True)
class Task:
    inputs: Floats
    """One column for each sample, with the constant feature."""
    targets: Floats
    transfer: Transfer
    alpha: float
    beta: float
    width: int
    """The hidden width. The ReLU relaxation covers every width."""

    def __post_init__(self) -> None:
        if not (0 < self.alpha < math.inf and 0 < self.beta < math.inf):
            raise InputError("alpha and beta must be positive")
        least_width = 2 if self.transfer.name == "sparsemax" else 1
        if not least_width <= self.width <= _MOST_WIDTH:
            raise InputError(f"the width must be from 1 (2 for sparsemax) to {_MOST_WIDTH}")

    def readout(self, hidden: Floats) -> Readout:
        """Ridge regression of the targets on the hidden values, with a free bias."""
        mean, level = hidden.mean(axis=1, keepdims=True), self.targets.mean(axis=1, keepdims=True)
        centred = hidden - mean
        gram = centred @ centred.T + self.beta * np.eye(len(hidden))
        weights = np.linalg.solve(gram, centred @ self.targets.T).T
        residuals = weights @ centred + level - self.targets
        cost = (np.vdot(residuals, residuals) + self.beta * np.vdot(weights, weights)) / 2
        return Readout(weights, level - weights @ mean, residuals, float(cost))

    def objective(self, inner: Floats, hidden: Floats) -> float:
        """J, with the best readout."""
        levels = inner @ self.inputs
        matching = np.vdot(hidden, hidden / 2 - levels) + self.transfer.potential(levels)
        return float(matching + self.alpha * np.vdot(inner, inner) / 2 + self.readout(hidden).cost)


def descend(
    function: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    iterations: int,
    bounds: tuple[Floats, Floats] | None = None,
) -> Floats:
    """L-BFGS-B on an array of any shape."""

    def flat(values: Floats) -> tuple[float, Floats]:
        value, gradient = function(values.reshape(start.shape))
        return value, gradient.ravel()

    box = None if bounds is None else Bounds(bounds[0].ravel(), bounds[1].ravel())
    options = {"maxiter": iterations, "maxcor": _MEMORY, "ftol": _STALLED}
    found = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", bounds=box, options=options)
    return np.asarray(found.x).reshape(start.shape)
