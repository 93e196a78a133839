"""Choose the classifier's alpha and predictor, by cross-validating short runs on a subsample."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.convex.baselines import fine_tuned
from solvers.convex.decision import log_probabilities, unmasked
from solvers.convex.relaxation import train_relaxation
from solvers.convex.task import Task
from solvers.kernel.array_types import Floats

_ALPHAS = (10.0, 1.0, 0.1, 0.01)  # features are standardised, so one grid serves all data
# Choosing alpha trains once for each alpha and fold, so these runs are small and short.
_FOLDS, _SELECTION_SAMPLES = 3, 300
_SELECTION_ROUNDS = 11  # and one for each output, since more classes need more atoms
_SELECTION_ITERATIONS = 50
_WANTED_MARGIN = 0.5  # the score's hinge; it is capped at 1, so that outliers do not choose alpha
_CLEARLY_BETTER = 0.85  # the projection varies more, so it must win by this factor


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
            part = replace(
                task, inputs=task.inputs[:, kept], targets=task.targets[:, kept], alpha=alpha
            )
            relaxation = train_relaxation(
                part,
                rounds=rounds,
                iterations=_SELECTION_ITERATIONS,
                closing=_SELECTION_ITERATIONS,
                seed=seed,
            )
            network, inputs = fine_tuned(part, relaxation.inner, seed), task.inputs[:, held]
            scores = unmasked(relaxation, part)(inputs), unmasked(network, part)(inputs)
            for row, estimate in enumerate(map(_expected_targets, scores)):
                margins = task.targets[:, held] * estimate
                losses[row, index] += (np.clip(_WANTED_MARGIN - margins, 0, 1) ** 2).sum()
            progress(fold * len(_ALPHAS) + index + 1, _FOLDS * len(_ALPHAS))
    by_projection, by_network = losses
    if predictor == "auto":
        network_wins = _CLEARLY_BETTER * by_network.min() < by_projection.min()
        predictor = "network" if network_wins else "projection"
    return _ALPHAS[(by_network if predictor == "network" else by_projection).argmin()], predictor


def _expected_targets(scores: Floats) -> Floats:
    """One row of scores estimates the targets itself; several rows are logits."""
    return scores if len(scores) == 1 else np.asarray(2 * np.exp(log_probabilities(scores)) - 1)
