"""Train the predictors and their baselines, and choose among them by cross-validation.

J is convex in each of Phi, (U, b) and W, so LOCAL improves them in turn. FFNN ties Phi to f(Wx) and
backpropagates. Either may stop at a local minimum, so each keeps the best of several random starts,
and reports only the objective that it reached.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from solvers.convex.relaxation import Dual, train_relaxation
from solvers.convex.task import Predictor, Task, descend, potential
from solvers.kernel.array_types import Floats

_SWEEPS, _CONVERGED = 500, 1e-5  # alternation crawls at the end, so a small relative gain stops it
_HIDDEN_STEPS, _INNER_STEPS = 10, 15  # a block is solved roughly, since the others move next
_BACKPROPAGATION_STEPS = 1000  # generous, so that the baseline does not lose for lack of them
_TUNED_WIDTH = 90  # several copies of each atom
_JITTER = 0.3  # of the weights' spread: enough to part the copies, and keep the start's fit
_TUNING_STEPS = 300  # the start already fits
_SOFTMAX_DECAY = 0.1  # keeps the softmax regression finite on separable scores
_SOFTMAX_STEPS = 200  # it is convex and has few weights
_ALPHAS = (10.0, 1.0, 0.1, 0.01)  # features are standardised, so one grid serves all data
# Choosing alpha trains once for each alpha and fold, so these runs are small and short.
_FOLDS, _SELECTION_SAMPLES = 3, 300
_SELECTION_ROUNDS = 11  # and one for each output, since more classes need more atoms
_SELECTION_ITERATIONS = 50, 50
_WANTED_MARGIN = 0.5  # the score's hinge; it is capped at 1, so that outliers do not choose alpha
_CLEARLY_BETTER = 0.85  # the projection varies more, so it must win by this factor


def train(task: Task, seed: int, **schedule: Any) -> tuple[dict[str, Predictor], Dual]:
    """The projection, an ordinary network that is trained on J from its weights, and the dual."""
    projection, dual = train_relaxation(task, seed, **schedule)
    if task.transfer.name == "relu":
        # Jittered copies of each unit part ways in training, and so round off a curved boundary.
        copies = max(1, _TUNED_WIDTH // len(projection.inner))
        start = np.tile(projection.inner, (copies, 1)) / np.sqrt(copies)
        start += _JITTER * start.std() * np.random.default_rng(seed).normal(size=start.shape)
        network = _unmasked(_backpropagate(task, start, _TUNING_STEPS), task)
    else:  # only the ReLU bound holds for every width, so start afresh at the task's own
        network = train_baseline("ffnn", task, seed, restarts=1)
    return {"projection": _unmasked(projection, task), "network": network}, dual


def train_baseline(name: str, task: Task, seed: int, restarts: int) -> Predictor:
    run = _alternate if name == "local" else _backpropagate
    shape = task.width, len(task.inputs)
    runs = (run(task, np.random.default_rng(seed + k).normal(size=shape)) for k in range(restarts))
    return _unmasked(min(runs, key=lambda model: model.objective), task)


def _alternate(task: Task, inner: Floats) -> Predictor:
    """Over Phi (projected gradient), U and b (ridge), and W (L-BFGS)."""
    inputs, apply = task.inputs, task.transfer.apply
    hidden = apply(inner @ inputs)
    model = task.predictor(inner, hidden, apply)

    def matching(weights: Floats) -> tuple[float, Floats]:
        levels = weights @ inputs
        values = apply(levels)
        return potential(values, levels) - np.vdot(hidden, levels), (values - hidden) @ inputs.T

    for _ in range(_SWEEPS):
        outer, bias, _, _ = model.readout
        levels, step = model.inner @ inputs, 1 / (1 + np.linalg.norm(outer, 2) ** 2)
        for _ in range(_HIDDEN_STEPS):
            pull = hidden - levels + outer.T @ (outer @ hidden + bias - task.targets)
            hidden = apply(hidden - step * pull)
        inner = descend(matching, model.inner, _INNER_STEPS, decay=task.alpha)
        before, model = model, task.predictor(inner, hidden, apply)
        if before.objective - model.objective < _CONVERGED * model.objective:
            break
    return model


def _backpropagate(task: Task, inner: Floats, steps: int = _BACKPROPAGATION_STEPS) -> Predictor:
    """From given inner weights, with the readout solved at every step."""
    apply = task.transfer.apply

    def cost(weights: Floats) -> tuple[float, Floats]:
        hidden = apply(weights @ task.inputs)
        readout = task.readout(hidden)
        pull = task.transfer.pull_back(hidden, readout.weights.T @ readout.residuals)
        return readout.cost, pull @ task.inputs.T

    inner = descend(cost, inner, steps, decay=task.alpha)
    return task.predictor(inner, apply(inner @ task.inputs), apply)


def _unmasked(model: Predictor, task: Task) -> Predictor:
    """For three classes or more, fold a softmax regression on the scores into the readout.

    Under the squared loss, a class that lies between two others may never have the top score.
    The objective stays that of the model before it.
    """
    if len(task.targets) == 1:
        return model
    scores = np.vstack([model(task.inputs), np.ones(task.inputs.shape[1])])
    indicators = (task.targets + 1) / 2

    def cross_entropy(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(weights @ scores, axis=0)
        return -float(np.vdot(indicators, logs)), (np.exp(logs) - indicators) @ scores.T

    start = np.eye(len(indicators), len(scores))
    found = descend(cross_entropy, start, _SOFTMAX_STEPS, decay=_SOFTMAX_DECAY)
    matrix, shift, old = found[:, :-1], found[:, -1:], model.readout
    readout = old._replace(weights=matrix @ old.weights, bias=matrix @ old.bias + shift)
    return model._replace(readout=readout)


def select(
    task: Task,
    codes: Any,
    predictor: str,
    rounds: int,
    seed: int,
    progress: Callable[[int, int], None],
) -> tuple[float, str]:
    """Alpha, and the predictor in place of "auto". A squared hinge scores, as it is steady."""
    sample = np.random.default_rng(seed).permutation(len(codes))[:_SELECTION_SAMPLES]
    sample = sample[np.argsort(codes[sample], kind="stable")]
    rounds = min(rounds, _SELECTION_ROUNDS + len(task.targets))
    losses = np.zeros((2, len(_ALPHAS)))
    for fold in range(_FOLDS):
        held = sample[fold::_FOLDS]
        kept = np.setdiff1d(sample, held)
        for index, alpha in enumerate(_ALPHAS):
            inputs, targets = task.inputs[:, kept], task.targets[:, kept]
            part = replace(task, inputs=inputs, targets=targets, alpha=alpha)
            models, _ = train(part, seed, rounds=rounds, iterations=_SELECTION_ITERATIONS)
            for row, model in enumerate(models.values()):
                scores = model(task.inputs[:, held])
                # One row of scores estimates the targets itself; several rows are logits.
                estimate = scores if len(scores) == 1 else 2 * softmax(scores, axis=0) - 1
                margins = task.targets[:, held] * estimate
                losses[row, index] += (np.clip(_WANTED_MARGIN - margins, 0, 1) ** 2).sum()
            progress(fold * len(_ALPHAS) + index + 1, _FOLDS * len(_ALPHAS))
    by_projection, by_network = losses
    if predictor == "auto":
        network_wins = _CLEARLY_BETTER * by_network.min() < by_projection.min()
        predictor = "network" if network_wins else "projection"
    return _ALPHAS[(by_network if predictor == "network" else by_projection).argmin()], predictor
