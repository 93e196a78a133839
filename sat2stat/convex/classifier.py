"""The convex relaxation as a scikit-learn classifier."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from rich.console import Console
from rich.progress import Progress

from solvers.convex.relaxation import lower_bound
from solvers.convex.task import Predictor, Task, transfer_named
from solvers.convex.training import select, train, train_baseline
from solvers.kernel import limits
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError, import_extra
from stationarity.networks.models.network import Network

if not TYPE_CHECKING:
    import_extra("sklearn", "ml")

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits


class Bounds(NamedTuple):
    """`lower` is proved to lie below every network's objective. `upper` is the predictor's own."""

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
    transfer : {"relu", "hard-tanh", "sparsemax"}
        The hidden layer's function.
    alpha : float or "auto"
        The decay of the first layer; "auto" chooses it by cross-validation.
    beta : float
        The decay of the second layer.
    width : int
        The hidden width for hard tanh, sparsemax and the baselines.
    rounds : int
        Rounds of conditional gradient; each adds at most one atom.
    predictor : {"auto", "projection", "network"}
        "projection" predicts through the relaxation, and "network" through an ordinary network
        fine-tuned from it on the same objective. "auto" takes the projection if alpha is given, or
        if cross-validation finds it clearly better.
    random_state : int, RandomState or None
        Seeds the training.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray
        The labels that `fit` saw.
    alpha_, predictor_
        The decay and the predictor that it chose.

    References
    ----------
    Ganapathiraman, Shi, Zhang and Yu, "Inductive Two-Layer Modeling with Parametric Bregman
    Transfer" (2018).

    Examples
    --------
    >>> from sat2stat import ConvexTwoLayerClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> classifier = ConvexTwoLayerClassifier(alpha=0.1, rounds=6).fit(X, y)
    >>> classifier.predict(X).tolist()
    [0, 1, 1, 0]
    >>> classifier.bounds().lower <= classifier.baseline("local", restarts=1).objective
    True
    >>> classifier.to_network().W.shape[1]
    2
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
        """Train the relaxation on rows X with labels y, and fine-tune an ordinary network from it.

        Returns this classifier. Raises ValueError if the data or a setting cannot be used, or
        there are too many samples.

        Examples
        --------
        >>> from sat2stat import ConvexTwoLayerClassifier
        >>> fitted = ConvexTwoLayerClassifier(alpha=0.1, rounds=2).fit([[0], [1]], [0, 1])
        >>> fitted.classes_.tolist()
        [0, 1]
        """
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
        targets = 2 * np.eye(len(self.classes_))[:, codes] - 1
        if len(self.classes_) == 2:
            targets = targets[1:]  # the first row is only the second's negative
        alpha = 1.0 if isinstance(self.alpha, str) else float(self.alpha)
        transfer = transfer_named(self.transfer)
        task = Task(self._inputs(X), targets, transfer, alpha, self.beta, self.width)
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.predictor_ = "network" if self.predictor == "network" else "projection"
        # These matrices are so small that threads cost more than they give.
        with threadpool_limits(1), _bar(self.verbose) as show:
            if self.alpha == "auto":
                progress = partial(show, "choosing alpha")
                alpha, self.predictor_ = select(
                    task, codes, self.predictor, self.rounds, self._seed, progress
                )
                task = replace(task, alpha=alpha)
            progress = partial(show, "training")
            trained = train(task, self._seed, rounds=self.rounds, progress=progress)
        self._models, self._dual = trained
        self._task, self.alpha_ = task, task.alpha
        return self

    def _inputs(self, X: Floats) -> Floats:
        return np.vstack([((X - self.mean_) / self.scale_).T, np.ones(len(X))])

    def _scores(self, model: Predictor, X: Any) -> Floats:
        scores = model(self._inputs(validate_data(self, X, dtype=np.float64, reset=False))).T
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def _labels(self, scores: Floats) -> Any:
        best = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[best]

    def decision_function(self, X: Any) -> Floats:
        """A score for each row of X and class. With two classes, one: positive for the second.

        Examples
        --------
        >>> from sat2stat import ConvexTwoLayerClassifier
        >>> fitted = ConvexTwoLayerClassifier(alpha=0.1, rounds=2).fit([[0], [1]], [0, 1])
        >>> (fitted.decision_function([[0], [1]]) > 0).tolist()
        [False, True]
        """
        check_is_fitted(self)
        return self._scores(self._models[self.predictor_], X)

    def predict(self, X: Any) -> Any:
        """The class with the top score, for each row of X.

        Examples
        --------
        >>> from sat2stat import ConvexTwoLayerClassifier
        >>> fitted = ConvexTwoLayerClassifier(alpha=0.1, rounds=2).fit([[0], [1]], [0, 1])
        >>> fitted.predict([[0], [1]]).tolist()
        [0, 1]
        """
        return self._labels(self.decision_function(X))

    def bounds(self) -> Bounds:
        """How far the model that predicts may be from the best. The proof takes a moment.

        `lower` is proved to lie below every network's objective, `upper` is the training objective
        of the model in `predictor_`, and `gap` is their relative difference.

        Examples
        --------
        >>> from sat2stat import ConvexTwoLayerClassifier
        >>> fitted = ConvexTwoLayerClassifier(alpha=0.1, rounds=2).fit([[0], [1]], [0, 1])
        >>> 0 < fitted.bounds().lower <= fitted.baseline("local").objective
        True
        """
        check_is_fitted(self)
        with threadpool_limits(1):
            return Bounds(
                lower_bound(self._task, self._dual), self._models[self.predictor_].objective
            )

    def baseline(self, name: str, restarts: int = 3) -> Baseline:
        """Train another model on the same data, with the same alpha, beta and width.

        `name` is "local" or "ffnn", for the best of `restarts` random starts; "projection" and
        "network" give this classifier's own predictors. The result has the `objective` reached,
        and a function `predict`.

        Examples
        --------
        >>> from sat2stat import ConvexTwoLayerClassifier
        >>> fitted = ConvexTwoLayerClassifier(alpha=0.1, rounds=2).fit([[0], [1]], [0, 1])
        >>> fitted.baseline("ffnn").predict([[0], [1]]).tolist()
        [0, 1]
        """
        check_is_fitted(self)
        if name in ("local", "ffnn"):
            with threadpool_limits(1):
                model = train_baseline(name, self._task, self._seed, restarts)
        elif name in self._models:
            model = self._models[name]
        else:
            raise InputError(f"unknown baseline {name!r}; use local, ffnn, projection or network")
        return Baseline(model.objective, lambda X: self._labels(self._scores(model, X)))

    def to_network(self) -> Network:
        """The ordinary ReLU network fine-tuned from the relaxation, on the original features.

        Its outputs are scores, as in `decision_function`. It is the model that predicts if
        `predictor_` is "network". Raises InputError if the transfer is not "relu".

        Examples
        --------
        >>> from sat2stat import ConvexTwoLayerClassifier
        >>> fitted = ConvexTwoLayerClassifier(alpha=0.1, rounds=2).fit([[0], [1]], [0, 1])
        >>> (fitted.to_network()([[0], [1]]) > 0).tolist()
        [[False], [True]]
        """
        check_is_fitted(self)
        if self._task.transfer.name != "relu":
            raise InputError("only the relu transfer gives a ReLU network")
        inner, _, readout, _ = self._models["network"]
        weights = inner[:, :-1] / self.scale_
        return Network(weights, readout.weights, inner[:, -1] - weights @ self.mean_, readout.bias)


@contextmanager
def _bar(is_shown: bool) -> Iterator[Callable[[str, int, int], None]]:
    with Progress(console=Console(stderr=True), transient=True, disable=not is_shown) as progress:
        task = progress.add_task("starting")
        yield lambda text, done, total: progress.update(
            task, description=text, completed=done, total=total
        )
