"""Train the relaxation by generalised conditional gradient, and predict with it.

Written in T = Phi'Phi, the objective is a maximum over dual variables (A, R) of functions that are
affine in T, and so is convex. Each round asks the polar operator for the atom that gains most at
the current dual, moves all atoms together against a smoothed maximum, and updates the dual. The
rounds are inexact and claim nothing; `lower_bound` proves how far from the optimum they ended.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import flint
import numpy as np
from scipy.optimize import Bounds, nnls

from solvers.convex import polars
from solvers.convex.polars import Ball, BallMatrix, enclosure, largest_eigenvalue_bound
from solvers.convex.task import Predictor, Task, descend
from solvers.kernel.array_types import Floats, Mask

# The factor Phi of T = Phi'Phi, as a box-constrained array that L-BFGS-B can move.
#
# The relaxation is convex in T, but its constraints on T are hard to project onto. An atom is a
# row, or a block of rows, of hidden values that the transfer can produce, and every T built from
# atoms is feasible by construction. The polar operator proposes the atom along which the objective
# falls fastest; a poor one slows training but breaks no constraint.

_VANISHED = 1e-4  # an atom this much smaller than the largest only costs time, and is dropped
_SMALL = 0.1  # a new atom enters at this scale, so that it does not undo the others' fit
_FIRST_SCALE = 10  # times the norm of a box vector; the first atom has no others to measure by
_POSITIVE = 1e-9  # the floor of entries that are normalised, which keeps their sums above zero
_SDP_ROUNDS = 100  # a rough atom will do, since the round then moves it

PullBack = Callable[[Floats], Floats]


class ReluAtoms:
    """Rows are any nonnegative vectors."""

    rows_per_atom = 1

    def __init__(self, task: Task) -> None:
        self.values = np.zeros((0, task.inputs.shape[1]))

    def bounds(self) -> tuple[Floats, Floats]:
        return np.zeros_like(self.values), np.full_like(self.values, np.inf)

    def factor(self, values: Floats) -> tuple[Floats, PullBack]:
        return values, lambda gradient: gradient

    def grow(self, gains: Floats, rng: np.random.Generator) -> None:
        """Append the polar's atom, if it lowers the objective."""
        point = polars.relu_point(gains, rng)
        if point @ gains @ point > 0.5 or not len(self.values):
            self.values = np.vstack([self.values, _SMALL * point])

    def survivors(self) -> Mask:
        sizes = np.linalg.norm(self.values, axis=1)
        return np.asarray(sizes >= _VANISHED * sizes.max())


class ScaledAtoms(ReluAtoms):
    """An atom is a box vector, or a block of simplex columns; its scale is its last entry.

    The squared scales are normalised to sum to the width for hard tanh, and to 1 for sparsemax.
    """

    def __init__(self, task: Task) -> None:
        self._is_simplex = task.transfer.name == "sparsemax"
        self._samples = task.inputs.shape[1]
        self._total = 1 if self._is_simplex else task.width
        self.rows_per_atom = task.width if self._is_simplex else 1
        self.values = np.zeros((0, self.rows_per_atom * self._samples + 1))

    def bounds(self) -> tuple[Floats, Floats]:
        low = np.full_like(self.values, _POSITIVE if self._is_simplex else -1)
        high = np.ones_like(self.values)
        low[:, -1], high[:, -1] = _POSITIVE, np.inf
        return low, high

    def factor(self, values: Floats) -> tuple[Floats, PullBack]:
        blocks = values[:, :-1].reshape(len(values), self.rows_per_atom, self._samples)
        sums = blocks.sum(axis=1, keepdims=True) if self._is_simplex else np.ones(1)
        atoms, length = blocks / sums, np.linalg.norm(values[:, -1])
        unit = values[:, -1] / length
        scales = np.sqrt(self._total) * unit[:, None, None]

        def pull_back(gradient: Floats) -> Floats:
            gradient = gradient.reshape(atoms.shape)
            along = (gradient * atoms).sum(axis=1, keepdims=True)
            by_block = scales * (gradient - (along if self._is_simplex else 0)) / sums
            by_unit = np.sqrt(self._total) * along.sum(axis=(1, 2))
            by_scale = (by_unit - unit * (unit @ by_unit)) / length
            return np.column_stack([by_block.reshape(len(values), -1), by_scale])

        return (scales * atoms).reshape(-1, self._samples), pull_back

    def grow(self, gains: Floats, rng: np.random.Generator) -> None:
        matrix = gains - np.eye(self._samples) / 2
        point = polars.box_point(matrix, polars.sdp_factor(matrix, rng, _SDP_ROUNDS), rng)
        if self._is_simplex:
            point = polars.simplex_point(matrix, point, self.rows_per_atom, rng)
            point = np.maximum(point, _POSITIVE)
        others = np.linalg.norm(self.values[:, -1]) or _FIRST_SCALE * np.sqrt(self._samples)
        scale = _SMALL * others
        self.values = np.vstack([self.values, np.append(point, scale)])

    def survivors(self) -> Mask:
        return np.asarray(self.values[:, -1] >= _VANISHED * self.values[:, -1].max())


# The rounds of training.

_EARLY_SMOOTHING = 0.1  # little, so that the dual moves quickly while atoms are being found
_LATE_SMOOTHING, _LATE_GROWTH = 0.5, 10  # then it grows from this, by this factor, and settles
_NNLS_STEPS_PER_SAMPLE, _NNLS_STEPS = 30, 100  # SciPy's default can run out on near-equal columns


class Dual(NamedTuple):
    """The mixing matrix A and the residuals R."""

    mixing: Floats
    residuals: Floats

    def gains(self, task: Task) -> Floats:
        """G = [AA' + (I - A)K(I - A)'/alpha + R'R/beta] / 2, with K = X'X."""
        missed = task.inputs.T - self.mixing @ task.inputs.T
        parts = self.mixing @ self.mixing.T + missed @ missed.T / task.alpha
        return np.asarray(parts + self.residuals.T @ self.residuals / task.beta) / 2


def train_relaxation(
    task: Task,
    seed: int,
    rounds: int,
    iterations: tuple[int, int] = (100, 500),
    progress: Callable[[int, int], None] = lambda _done, _total: None,
) -> tuple[Predictor, Dual]:
    """`iterations` are those of an early and of a late round.

    It predicts by U P(W x) + b, for which the ordinary network U f(W x) + b is no safe substitute.
    Its objective is the relaxation's, and need not lie below J.
    """
    samples = task.inputs.shape[1]
    rng = np.random.default_rng(seed)
    atoms = ReluAtoms(task) if task.transfer.name == "relu" else ScaledAtoms(task)
    left, singular, right = np.linalg.svd(task.inputs, full_matrices=False)
    to_inner = right.T * (singular / (singular**2 + task.alpha)) @ left.T
    smoother = right * (singular / np.sqrt(singular**2 + task.alpha))[:, None]  # H = its Gram
    start = singular[0] ** 2 / (singular[0] ** 2 + task.alpha)
    dual = Dual(start * np.eye(samples), task.targets.mean(axis=1, keepdims=True) - task.targets)
    slack = np.zeros((0, samples))
    for done in range(1, rounds + 1):
        atoms.grow(dual.gains(task), rng)
        fresh = np.zeros((len(atoms.values) * atoms.rows_per_atom - len(slack), samples))
        # The last quarter smooths ever more and solves closely, as the lower bound needs.
        lateness = 4 * done / rounds - 3
        is_late = lateness > 0
        smoothing = _LATE_SMOOTHING * _LATE_GROWTH**lateness if is_late else _EARLY_SMOOTHING
        step = _ProximalStep(task, atoms, smoother, dual.mixing, smoothing)
        slack = step.minimise(np.vstack([slack, fresh]), iterations[is_late])
        hidden = atoms.factor(atoms.values)[0]
        dual = Dual(step.mixing(hidden, slack), task.readout(hidden).residuals)
        kept = atoms.survivors()
        atoms.values, slack = atoms.values[kept], slack[np.repeat(kept, atoms.rows_per_atom)]
        progress(done, rounds)
    hidden = atoms.factor(atoms.values)[0]
    project = partial(_nearest_mixtures, task.transfer.name, hidden)
    return task.predictor((hidden + slack) @ to_inner, hidden, project), dual


@dataclass(frozen=True)
class _ProximalStep:
    """One round's inner problem: the objective, its maximum over A smoothed around a centre."""

    task: Task
    atoms: ReluAtoms
    smoother: Floats
    centre: Floats
    smoothing: float

    def mixing(self, hidden: Floats, slack: Floats) -> Floats:
        moved = hidden.T @ (slack / self.smoothing)
        moved += self.centre
        return self.task.transfer.onto_domain(moved)

    def minimise(self, slack: Floats, iterations: int) -> Floats:
        """Move the atoms and Z together; reweighting fixed atoms converges far too slowly."""
        shape, count = self.atoms.values.shape, self.atoms.values.size

        def cost(flat: Floats) -> tuple[float, Floats]:
            hidden, pull_back = self.atoms.factor(flat[:count].reshape(shape))
            free = flat[count:].reshape(slack.shape)
            reduced = (hidden + free) @ self.smoother.T
            smoothed = reduced @ self.smoother
            mixing, readout = self.mixing(hidden, free), self.task.readout(hidden)
            mixed = hidden @ mixing
            by_hidden = hidden - smoothed + free @ mixing.T + readout.weights.T @ readout.residuals
            mixing -= self.centre
            squares = np.vdot(hidden, hidden) + np.vdot(free, free) - np.vdot(reduced, reduced)
            value = (squares - self.smoothing * np.vdot(mixing, mixing)) / 2 + np.vdot(mixed, free)
            gradient = np.append(pull_back(by_hidden), free - smoothed + mixed)
            return float(value + readout.cost), gradient

        low, high = self.atoms.bounds()
        open_ended = np.full(slack.size, np.inf)
        box = Bounds(np.append(low, -open_ended), np.append(high, open_ended))
        found = descend(cost, np.append(self.atoms.values, slack), iterations, bounds=box)
        self.atoms.values = found[:count].reshape(shape)
        return found[count:].reshape(slack.shape)


def _nearest_mixtures(transfer: str, hidden: Floats, levels: Floats) -> Floats:
    """P: project each column onto the admissible mixtures of the training points' hidden values."""
    steps = _NNLS_STEPS_PER_SAMPLE * hidden.shape[1] + _NNLS_STEPS
    if transfer == "relu":
        columns = [hidden @ nnls(hidden, level, maxiter=steps)[0] for level in levels.T]
    else:
        corners = hidden if transfer == "sparsemax" else np.hstack([hidden, -hidden])
        target, columns = np.eye(len(hidden) + 1)[-1], []
        for level in levels.T:
            offsets = corners - level[:, None]
            system = np.vstack([offsets / (np.abs(offsets).max() or 1), np.ones(corners.shape[1])])
            weights = nnls(system, target, maxiter=steps)[0]
            columns.append(corners @ weights / weights.sum())
    return np.array(columns).reshape(-1, len(hidden)).T


# A lower bound on the training objective J, proved in ball arithmetic from a dual point.
#
# By weak duality, every feasible dual point (A, R) bounds the relaxation from below, and the
# relaxation lies below J. Training leaves a point that is only nearly feasible. It is repaired
# here, and its polar value, which is hard to compute, is replaced by a proved upper bound. Each
# step can only lower the result, so it holds however well training went.

_ADMM_STEPS, _CLOSE_SDP_ROUNDS = 100, 1000  # more only tighten the bound
_balls = np.frompyfunc(flint.arb, 1, 1)


def lower_bound(task: Task, dual: Dual) -> float:
    """No network of the transfer, and for ReLU of any width, has a smaller J."""
    gains, residuals = _enclosed_gains(task, dual)
    linear = -(residuals * task.targets).sum()
    quadratic = (residuals * residuals).sum() / 2
    guess = dual.gains(task)
    if task.transfer.name == "relu":
        shift = polars.nonnegative_shift(guess, 0.5, _ADMM_STEPS)
        share = _feasible_share(task, largest_eigenvalue_bound(gains + enclosure(shift)))
        bound = share * linear - share * share * quadratic
    else:
        half = np.eye(len(guess)) / 2
        factor = polars.sdp_factor(guess - half, np.random.default_rng(0), _CLOSE_SDP_ROUNDS)
        matrix, prices = gains - enclosure(half), polars.sdp_prices(guess - half, factor)
        if task.transfer.name == "sparsemax":
            bound = linear - quadratic - polars.simplex_bound(matrix, prices, task.width)
        else:
            bound = linear - quadratic - task.width * polars.sdp_bound(matrix, prices)
    return max(0.0, -polars.upper_float(-bound))


def _enclosed_gains(task: Task, dual: Dual) -> tuple[BallMatrix, Ball]:
    """G and R for a dual point next to the given one that is exactly feasible."""
    residuals = _balls(dual.residuals)
    residuals = residuals - residuals.sum(axis=1, keepdims=True) / residuals.shape[1]
    mixing = dual.mixing if task.transfer.name == "hard-tanh" else np.maximum(dual.mixing, 0)
    if task.transfer.name != "relu":
        sums = _balls(np.abs(mixing)).sum(axis=0)
        if task.transfer.name == "hard-tanh":
            sums = np.array([total.max(flint.arb(1)) for total in sums])
        mixing = _balls(mixing) / sums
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
