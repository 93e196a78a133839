"""The convex relaxation as a scikit-learn classifier."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from rich.console import Console
from rich.progress import Progress

from solvers.backends.highs import Floats
from solvers.convex.baselines import train_ffnn, train_local
from solvers.convex.decision import fine_tuned, log_probabilities, unmasked
from solvers.convex.lower_bound import lower_bound
from solvers.convex.relaxation import train_relaxation
from solvers.convex.task import Task
from solvers.convex.transfers import RELU, transfer_named
from solvers.kernel import limits
from solvers.kernel.errors import InputError, import_extra
from stationarity.objectives.network import Network

if not TYPE_CHECKING:
    import_extra("sklearn", "ml")

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

_ALPHAS = (1.0, 0.1, 0.01)
_FOLDS, _SELECTION_SAMPLES = 3, 300
_CLEARLY_BETTER = 0.85  # the projection varies more, so it must win by this factor


class Bounds(NamedTuple):
    """`lower` is proved, and lies below every network's objective. `upper` is the relaxation's."""

    lower: float
    upper: float

    @property
    def gap(self) -> float:
        return (self.upper - self.lower) / self.upper if self.upper else 0.0


class Baseline(NamedTuple):
    objective: float
    predict: Callable[[Any], Any]


class ConvexTwoLayerClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A two-layer network trained through its convex relaxation. Features are standardised.

    Parameters
    ----------
    transfer : "relu", "hard-tanh" or "sparsemax"
    alpha : the decay of the first layer, or "auto" to choose it by cross-validation
    beta : the decay of the second layer
    width : the hidden width for hard tanh, sparsemax and the baselines
    rounds : rounds of conditional gradient; each adds at most one atom
    predictor : "projection" predicts through the relaxation; "network" through an ordinary
        network fine-tuned from it; "auto" takes the projection if alpha is given, or if
        cross-validation finds it clearly better
    """

    def __init__(
        self,
        transfer: str = "relu",
        alpha: float | str = "auto",
        beta: float = 1.0,
        width: int = 10,
        rounds: int = 22,
        predictor: str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.transfer = transfer
        self.alpha = alpha
        self.beta = beta
        self.width = width
        self.rounds = rounds
        self.predictor = predictor
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        what = "training points, and the method is quadratic in memory: train on a subset"
        limits.require_within(len(X), limits.CONVEX_SAMPLES, what)
        if self.predictor not in ("auto", "projection", "network"):
            raise InputError(
                f"predictor must be auto, projection or network, not {self.predictor!r}"
            )
        if self.rounds < 1 or (isinstance(self.alpha, str) and self.alpha != "auto"):
            raise InputError("rounds must be 1 or more, and alpha a positive number or 'auto'")
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("the training data has only one class")
        spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        self.mean_, self.scale_ = X.mean(axis=0), spread * np.sqrt(np.isfinite(spread).sum() or 1)
        targets = (2 * np.eye(len(self.classes_))[:, codes] - 1)[int(len(self.classes_) == 2) :]
        alpha = 1.0 if isinstance(self.alpha, str) else float(self.alpha)
        task = Task(
            self._inputs(X), targets, transfer_named(self.transfer), alpha, self.beta, self.width
        )
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.predictor_ = "network" if self.predictor == "network" else "projection"
        # These matrices are so small that threads cost more than they give.
        with threadpool_limits(1), _bar(self.verbose) as show:
            if self.alpha == "auto":
                task = self._select(task, codes, lambda *step: show("choosing alpha", *step))
            relaxation = train_relaxation(
                task,
                rounds=self.rounds,
                seed=self._seed,
                progress=lambda *step: show("training", *step),
            )
            self._relaxation = unmasked(relaxation, task)
            self._network = fine_tuned(relaxation, self._seed)
        self.alpha_ = task.alpha
        return self

    def _select(self, task: Task, codes: Any, progress: Callable[[int, int], None]) -> Task:
        """Cross-validate short runs on a subsample, by a squared hinge, which is steady."""
        sample = np.random.default_rng(self._seed).permutation(len(codes))[:_SELECTION_SAMPLES]
        sample = sample[np.argsort(codes[sample], kind="stable")]
        losses = np.zeros((2, len(_ALPHAS)))
        for fold in range(_FOLDS):
            held = sample[fold::_FOLDS]
            kept = np.setdiff1d(sample, held)
            for index, alpha in enumerate(_ALPHAS):
                part = replace(
                    task, inputs=task.inputs[:, kept], targets=task.targets[:, kept], alpha=alpha
                )
                rounds = min(self.rounds, 11 + len(task.targets))
                relaxation = train_relaxation(
                    part, rounds=rounds, iterations=50, closing=50, seed=self._seed
                )
                projected = unmasked(relaxation, part)(task.inputs[:, held])
                estimates = [
                    projected if len(projected) == 1 else _expected_targets(projected),
                    _expected_targets(fine_tuned(relaxation, self._seed)(task.inputs[:, held])),
                ]
                for row, estimate in enumerate(estimates):
                    margins = task.targets[:, held] * estimate
                    losses[row, index] += (np.clip(0.5 - margins, 0, 1) ** 2).sum()
                progress(fold * len(_ALPHAS) + index + 1, _FOLDS * len(_ALPHAS))
        if self.predictor == "auto" and _CLEARLY_BETTER * losses[1].min() < losses[0].min():
            self.predictor_ = "network"
        return replace(task, alpha=_ALPHAS[losses[int(self.predictor_ == "network")].argmin()])

    def _inputs(self, X: Floats) -> Floats:
        return np.vstack([((X - self.mean_) / self.scale_).T, np.ones(len(X))])

    def _scores(self, model: Callable[[Floats], Floats], X: Any) -> Floats:
        scores = model(self._inputs(validate_data(self, X, dtype=np.float64, reset=False))).T
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def _labels(self, scores: Floats) -> Any:
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._scores(self._network if self.predictor_ == "network" else self._relaxation, X)

    def predict(self, X: Any) -> Any:
        return self._labels(self.decision_function(X))

    def bounds(self) -> Bounds:
        """The duality gap on the training data. This computes the proof, which takes a moment."""
        check_is_fitted(self)
        with threadpool_limits(1):
            return Bounds(lower_bound(self._relaxation), self._relaxation.upper)

    def baseline(self, name: str, restarts: int = 3) -> Baseline:
        """Train "local" or "ffnn" on the same data with the same alpha, beta and width.

        "projection" and "network" give this classifier's own two predictors. The network's
        objective is a cross-entropy, so it does not compare with the others.
        """
        check_is_fitted(self)
        trainers = {"local": train_local, "ffnn": train_ffnn}
        model: Any = {"projection": self._relaxation, "network": self._network}.get(name)
        if name in trainers:
            with threadpool_limits(1):
                task = self._relaxation.task
                model = unmasked(trainers[name](task, self._seed, restarts), task)
        if model is None:
            raise InputError(f"unknown baseline {name!r}; use local, ffnn, projection or network")
        objective = model.upper if name == "projection" else model.objective
        return Baseline(objective, lambda X: self._labels(self._scores(model, X)))

    def to_network(self) -> Network:
        """The ordinary ReLU network fine-tuned from the relaxation, on the original features."""
        check_is_fitted(self)
        if self._network.transfer.name != RELU.name:
            raise InputError("only the relu transfer gives a ReLU network")
        inner, readout = self._network.inner, self._network.readout
        weights = inner[:, :-1] / self.scale_
        return Network(weights, readout.weights, inner[:, -1] - weights @ self.mean_, readout.bias)


def _expected_targets(logits: Floats) -> Floats:
    return np.asarray(2 * np.exp(log_probabilities(logits))[-len(logits) :] - 1)


@contextmanager
def _bar(is_shown: bool) -> Iterator[Callable[[str, int, int], None]]:
    with Progress(console=Console(stderr=True), transient=True, disable=not is_shown) as progress:
        task = progress.add_task("starting")
        yield lambda text, done, total: progress.update(
            task, description=text, completed=done, total=total
        )
