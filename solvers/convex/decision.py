"""From scores for the targets +1 and -1 to classes.

The squared loss is a poor guide to labels where there are several, so a softmax regression on a
model's scores picks the class. It does not change the model, whose objective stays J.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.special import log_softmax

from solvers.convex.baselines import Feedforward
from solvers.convex.relaxation import Relaxation
from solvers.convex.task import Task, descend
from solvers.kernel.array_types import Floats

Predictor = TypeVar("Predictor", Relaxation, Feedforward)
_SOFTMAX_DECAY = 0.1  # keeps the softmax regression finite on separable scores
_SOFTMAX_STEPS = 200  # it is convex and has few weights


def log_probabilities(logits: Floats) -> Floats:
    """One row for each class. A single row of logits is that of the second of two classes."""
    both = np.vstack([np.zeros_like(logits), logits]) if len(logits) == 1 else logits
    return np.asarray(log_softmax(both, axis=0))


def _cross_entropy(logits: Floats, targets: Floats) -> tuple[float, Floats]:
    signs = np.vstack([-targets, targets]) if len(targets) == 1 else targets
    logs, indicators = log_probabilities(logits), (signs + 1) / 2
    return -float(np.vdot(indicators, logs)), (np.exp(logs) - indicators)[-len(targets) :]


def unmasked(model: Predictor, task: Task) -> Predictor:
    """For three classes or more, fold a softmax regression on the scores into the readout.

    Under the squared loss, a class that lies between two others may never have the top score.
    """
    if len(task.targets) == 1:
        return model
    scores = np.vstack([model(task.inputs), np.ones(task.inputs.shape[1])])

    def cost(weights: Floats) -> tuple[float, Floats]:
        value, slopes = _cross_entropy(weights @ scores, task.targets)
        decay = _SOFTMAX_DECAY * weights
        return value + float(np.vdot(decay, weights)) / 2, slopes @ scores.T + decay

    found = descend(cost, np.eye(len(task.targets), len(scores)), _SOFTMAX_STEPS)
    matrix, shift = found[:, :-1], found[:, -1:]
    readout = model.readout._replace(
        weights=matrix @ model.readout.weights, bias=matrix @ model.readout.bias + shift
    )
    return replace(model, readout=readout)
