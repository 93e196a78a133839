"""From models of the targets +1 and -1 to classifiers, through the cross-entropy.

The relaxation fits a squared loss, which is a poor guide to labels. Two smooth fits follow it: a
softmax regression on its scores, and an ordinary network that starts from its weights. Both only
serve prediction. The bounds are about J, and use neither.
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
_MIXING_DECAY = 0.1  # keeps the softmax regression finite on separable scores
_MIXING_STEPS = 200  # it is convex and has few weights
_WIDTH = 90  # units of the fine-tuned network: several copies of each atom
_JITTER = 0.3  # of the weights' spread: enough to part the copies, and keep the start's fit
_TUNING_STEPS = 500  # the start already fits, so this is fewer than a baseline gets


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
        decay = _MIXING_DECAY * weights
        return value + float(np.vdot(decay, weights)) / 2, slopes @ scores.T + decay

    found = descend(cost, np.eye(len(task.targets), len(scores)), _MIXING_STEPS)
    mixing, shift = found[:, :-1], found[:, -1:]
    readout = model.readout._replace(
        weights=mixing @ model.readout.weights, bias=mixing @ model.readout.bias + shift
    )
    return replace(model, readout=readout)


def fine_tuned(relaxation: Relaxation, seed: int) -> Feedforward:
    """An ordinary network, trained on the cross-entropy from the relaxation's weights."""
    task, decay = relaxation.task, np.sqrt(relaxation.task.alpha) / 2
    # Jittered copies of each unit part ways in training, and so round off a curved boundary.
    copies = max(1, _WIDTH // len(relaxation.inner))
    first = np.tile(relaxation.inner, (copies, 1)) / np.sqrt(copies)
    first += _JITTER * first.std() * np.random.default_rng(seed).normal(size=first.shape)
    start = relaxation.readout
    start = start._replace(weights=np.tile(start.weights, copies) / np.sqrt(copies))

    def layers(flat: Floats) -> tuple[Floats, Floats, Floats]:
        inner, outer, bias = np.split(flat, [first.size, first.size + start.weights.size])
        return inner.reshape(first.shape), outer.reshape(start.weights.shape), bias[:, None]

    def cost(flat: Floats) -> tuple[float, Floats]:
        inner, outer, bias = layers(flat)
        hidden = task.transfer.apply(inner @ task.inputs)
        value, slopes = _cross_entropy(outer @ hidden + bias, task.targets)
        pull = task.transfer.pull_back(hidden, outer.T @ slopes)
        gradient = np.concatenate([pull @ task.inputs.T, slopes @ hidden.T, slopes.sum(1)], None)
        return value + decay * float(flat @ flat) / 2, gradient + decay * flat

    found = descend(cost, np.concatenate([first, start.weights, start.bias], None), _TUNING_STEPS)
    (inner, outer, bias), value = layers(found), cost(found)[0]
    return Feedforward(inner, start._replace(weights=outer, bias=bias), task.transfer, value)
