"""Local training: the baselines LOCAL and FFNN, and the network fine-tuned from the relaxation.

J is convex in each of Phi, (U, b) and W, so LOCAL improves them in turn. FFNN ties Phi to f(Wx) and
backpropagates. Either may stop at a local minimum, so each keeps the best of several random starts,
and reports only the objective that it reached.
"""

from dataclasses import dataclass

import numpy as np

from solvers.convex.task import RELU, Readout, Task, Transfer, descend
from solvers.kernel.array_types import Floats

_SWEEPS, _CONVERGED = 500, 1e-5  # alternation crawls at the end, so a small relative gain stops it
_HIDDEN_STEPS, _INNER_STEPS = 10, 15  # a block is solved roughly, since the others move next
_BACKPROPAGATION_STEPS = 1000  # generous, so that the baseline does not lose for lack of them
_TUNED_WIDTH = 90  # several copies of each atom
_JITTER = 0.3  # of the weights' spread: enough to part the copies, and keep the start's fit
_TUNING_STEPS = 300  # the start already fits


@dataclass(frozen=True)
class Feedforward:
    """x -> U f(W x) + b, and the objective that its training reached."""

    inner: Floats
    readout: Readout
    transfer: Transfer
    objective: float

    def __call__(self, inputs: Floats) -> Floats:
        return self.readout.weights @ self.transfer.apply(self.inner @ inputs) + self.readout.bias


def _random_start(task: Task, seed: int) -> Floats:
    return np.random.default_rng(seed).normal(size=(task.width, len(task.inputs)))


def train_local(task: Task, seed: int = 0, restarts: int = 3) -> Feedforward:
    """Alternate over Phi (projected gradient), U and b (ridge), and W (L-BFGS)."""
    runs = (_alternate(task, _random_start(task, seed + run)) for run in range(restarts))
    return min(runs, key=lambda run: run.objective)


def _alternate(task: Task, inner: Floats) -> Feedforward:
    inputs, transfer = task.inputs, task.transfer
    hidden, value = transfer.apply(inner @ inputs), np.inf

    def in_inner(weights: Floats) -> tuple[float, Floats]:
        levels = weights @ inputs
        cost = (
            transfer.potential(levels)
            - np.vdot(hidden, levels)
            + task.alpha * np.vdot(weights, weights) / 2
        )
        return float(cost), (transfer.apply(levels) - hidden) @ inputs.T + task.alpha * weights

    for _ in range(_SWEEPS):
        outer, bias, _, _ = task.readout(hidden)
        levels, step = inner @ inputs, 1 / (1 + np.linalg.norm(outer, 2) ** 2)
        for _ in range(_HIDDEN_STEPS):
            pull = hidden - levels + outer.T @ (outer @ hidden + bias - task.targets)
            hidden = transfer.apply(hidden - step * pull)
        inner = descend(in_inner, inner, _INNER_STEPS)
        before, value = value, task.objective(inner, hidden)
        if before - value < _CONVERGED * value:
            break
    return Feedforward(inner, task.readout(hidden), transfer, value)


def train_ffnn(task: Task, seed: int = 0, restarts: int = 3) -> Feedforward:
    runs = (_backpropagate(task, _random_start(task, seed + run)) for run in range(restarts))
    return min(runs, key=lambda run: run.objective)


def fine_tuned(task: Task, inner: Floats, seed: int) -> Feedforward:
    """An ordinary network that is trained on J from the relaxation's weights, so `lower` bounds it.

    Only the ReLU bound holds for every width. The other transfers start afresh, at their own.
    """
    if task.transfer.name != RELU.name:
        return train_ffnn(task, seed, restarts=1)
    # Jittered copies of each unit part ways in training, and so round off a curved boundary.
    copies = max(1, _TUNED_WIDTH // len(inner))
    start = np.tile(inner, (copies, 1)) / np.sqrt(copies)
    start += _JITTER * start.std() * np.random.default_rng(seed).normal(size=start.shape)
    return _backpropagate(task, start, _TUNING_STEPS)


def _backpropagate(task: Task, inner: Floats, steps: int = _BACKPROPAGATION_STEPS) -> Feedforward:
    """Backpropagation from given inner weights, with the readout solved at every step."""

    def cost(weights: Floats) -> tuple[float, Floats]:
        hidden = task.transfer.apply(weights @ task.inputs)
        readout = task.readout(hidden)
        pull = task.transfer.pull_back(hidden, readout.weights.T @ readout.residuals)
        decay = task.alpha * weights
        return readout.cost + float(np.vdot(decay, weights)) / 2, pull @ task.inputs.T + decay

    inner = descend(cost, inner, steps)
    readout = task.readout(task.transfer.apply(inner @ task.inputs))
    return Feedforward(inner, readout, task.transfer, cost(inner)[0])
