"""The training problem that the relaxation and the baselines share.

J = sum of L(phi, W x) + alpha |W|^2 / 2 + |U Phi + b - Y|^2 / 2 + beta |U|^2 / 2

The hidden values Phi are free, and the matching loss L charges them for differing from f(Wx). That
makes J convex in each block of unknowns. For fixed Phi the best U and b are a ridge regression, so
every trainer solves for them directly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError

# Transfers f, as projections onto a convex set C, and their matching losses.
#
# The projection onto C is the gradient of a convex potential F, whose conjugate F* is |phi|^2 / 2
# on C. By the Fenchel-Young inequality, F*(phi) - phi.z + F(z) is never negative, and is zero only
# at phi = f(z). So this loss can stand in for the constraint phi = f(z), and it is convex in each
# of its arguments.


def onto_simplex(columns: Floats) -> Floats:
    ordered = -np.sort(-columns, axis=0)
    shifts = (np.cumsum(ordered, axis=0) - 1) / np.arange(1, len(columns) + 1)[:, None]
    return np.asarray(np.maximum(columns - shifts.max(axis=0), 0))


def onto_l1_ball(columns: Floats) -> Floats:
    sizes = np.abs(columns)
    return np.where(sizes.sum(axis=0) <= 1, columns, np.sign(columns) * onto_simplex(sizes))


def potential(values: Floats, levels: Floats) -> float:
    """F(z) = z.f(z) - |f(z)|^2 / 2, summed over the columns, given f(z). Its gradient is f."""
    return float(np.vdot(values, levels - values / 2))


class Transfer(NamedTuple):
    name: str
    apply: Callable[[Floats], Floats]
    onto_domain: Callable[[Floats], Floats]
    """Projects columns onto D, the mixtures of training points that stay in C."""

    def pull_back(self, values: Floats, gradient: Floats) -> Floats:
        """The chain rule through f, given its values."""
        is_free = np.abs(values) < 1 if self.name == "hard-tanh" else values > 0
        if self.name == "sparsemax":
            gradient = gradient - (gradient * is_free).sum(axis=0) / is_free.sum(axis=0)
        return gradient * is_free


_onto_orthant = partial(np.maximum, 0)
TRANSFERS = {
    "relu": Transfer("relu", _onto_orthant, _onto_orthant),
    "hard-tanh": Transfer("hard-tanh", partial(np.clip, a_min=-1, a_max=1), onto_l1_ball),
    "sparsemax": Transfer("sparsemax", onto_simplex, onto_simplex),
}


def transfer_named(name: str) -> Transfer:
    if (key := str(name).replace("_", "-").replace("hardtanh", "hard-tanh")) not in TRANSFERS:
        hint = "; sparsemax is the approximation of softmax" if name == "softmax" else ""
        raise InputError(f"unknown transfer {name!r}; use {', '.join(TRANSFERS)}{hint}")
    return TRANSFERS[key]


def matching_loss(hidden: object, levels: object, transfer: str = "relu") -> float:
    """L(phi, z) = F*(phi) - phi.z + F(z) for one sample: zero only at phi = f(z), inf off C.

    For "softmax" it is the Kullback-Leibler divergence of phi from softmax(z).

    Parameters
    ----------
    hidden, levels : array_like
        phi and z, of the same length.
    transfer : {"relu", "hard-tanh", "sparsemax", "softmax"}
        f, whose range is C and whose potential is F.

    Returns
    -------
    float
        The loss, 0 or more.

    Raises
    ------
    InputError
        If the lengths differ, or the transfer is unknown.

    Examples
    --------
    >>> from sat2stat.convex import matching_loss
    >>> matching_loss([2, 0], [2, -1]), matching_loss([1, 0], [2, -1])
    (0.0, 0.5)
    """
    phi, z = (np.asarray(values, float).reshape(-1, 1) for values in (hidden, levels))
    if phi.shape != z.shape:
        raise InputError(f"hidden has {len(phi)} entries and levels has {len(z)}")
    chosen = transfer_named("sparsemax" if transfer == "softmax" else transfer)
    if not np.allclose(chosen.apply(phi), phi, rtol=0, atol=1e-9):
        return np.inf
    if transfer == "softmax":
        used = phi > 0
        return float(phi[used] @ (np.log(phi[used]) - z[used] + np.logaddexp.reduce(z.ravel())))
    return float(np.vdot(phi, phi) / 2 - np.vdot(phi, z) + potential(chosen.apply(z), z))


# The objective J, and the local method that every trainer uses.

_MOST_WIDTH = 1000  # every readout solves a dense system of this order
_MEMORY = 6  # past steps that L-BFGS-B keeps; its own work for each step grows with them
_STALLED = 1e-11  # a relative gain so small that the iteration limit usually ends a run first


class Readout(NamedTuple):
    weights: Floats
    bias: Floats
    residuals: Floats
    cost: float


class Predictor(NamedTuple):
    """x -> U activation(W x) + b, and the objective that its training reached, in floats."""

    inner: Floats
    activation: Callable[[Floats], Floats]
    readout: Readout
    objective: float

    def __call__(self, inputs: Floats) -> Floats:
        return self.readout.weights @ self.activation(self.inner @ inputs) + self.readout.bias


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

    def predictor(
        self, inner: Floats, hidden: Floats, activation: Callable[[Floats], Floats]
    ) -> Predictor:
        """With the best readout. The activation is a projection; if it is f, the objective is J."""
        levels, readout = inner @ self.inputs, self.readout(hidden)
        matching = np.vdot(hidden, hidden / 2 - levels) + potential(activation(levels), levels)
        objective = matching + self.alpha * np.vdot(inner, inner) / 2 + readout.cost
        return Predictor(inner, activation, readout, float(objective))


def descend(
    function: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    iterations: int,
    *,
    decay: float = 0,
    bounds: Bounds | None = None,
) -> Floats:
    """L-BFGS-B on an array x of any shape, for the function plus decay |x|^2 / 2."""

    def flat(values: Floats) -> tuple[float, Floats]:
        value, gradient = function(values.reshape(start.shape))
        return value + decay * float(values @ values) / 2, gradient.ravel() + decay * values

    options = {"maxiter": iterations, "maxcor": _MEMORY, "ftol": _STALLED}
    found = minimize(
        flat, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return np.asarray(found.x).reshape(start.shape)
