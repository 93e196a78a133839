"""A fitted scikit-learn MLP, and the objective that scikit-learn minimised for it.

That is the weighted mean loss plus `weight_decay` / 2 times the weights' squares, with free biases.
With several outputs it descends the sum of their losses, although it reports the mean.
"""

import importlib
import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.reading import LoadedModel, with_two_layers

_LOSSES = {
    "identity": "squared",
    "logistic": "logistic",
    "softmax": "softmax",
    "exp": "exp(out) - y * out",
}
_ENDINGS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda out: out,
    "logistic": special.expit,
    "softmax": lambda out: special.softmax(out, axis=1),
    "exp": np.exp,
}
_COMPARED_ROWS = 64
_CROSS_FITTING = ("TargetEncoder",)


@dataclass(frozen=True)
class SklearnModel:
    mlp: Any
    transformers: tuple[Any, ...]

    @classmethod
    def of(cls, model: Any) -> "SklearnModel | None":
        """None for a model that is not scikit-learn's."""
        if not any(base.__module__.startswith("sklearn.") for base in type(model).__mro__):
            return None
        transformers: list[Any] = []
        while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
            steps = [step for _, step in getattr(model, "steps", ())] or [model.best_estimator_]
            transformers += [step for step in steps[:-1] if step not in (None, "passthrough")]
            model = steps[-1]
        if not hasattr(model, "hidden_layer_sizes"):
            hint = "; write its objective as a NumPy function of its coefficients, for certify"
            raise InputError(
                f"expected an MLPClassifier or MLPRegressor, not {type(model).__name__}"
                + (hint if hasattr(model, "coef_") else "")
            )
        if not hasattr(model, "coefs_"):
            raise InputError("the model is not fitted")
        if model.activation != "relu" and len(model.coefs_) > 1:
            raise InputError(
                f"the activation is {model.activation}; only relu has kinks to certify"
            )
        return cls(model, tuple(transformers))

    @property
    def stored(self) -> LoadedModel:
        arrays, names = dict[str, Floats](), []
        for depth, layer in enumerate(zip(self.mlp.coefs_, self.mlp.intercepts_, strict=True)):
            names.append((f"coefs_[{depth}]", f"intercepts_[{depth}]"))
            arrays |= dict(zip(names[-1], layer, strict=True))
        return with_two_layers(DeepNetwork.dense(arrays, names, is_transposed=True))

    def criterion(self, loss: object, reduction: str | None) -> tuple[object, str]:
        """The loss and its reduction, with scikit-learn's own for what is unsaid.

        With several outputs it reports their mean loss, but descends their sum.
        """
        loss = loss or _LOSSES[self.mlp.out_activation_]
        return loss, reduction or getattr(loss, "reduction", "mean")

    def features(self, X: Any) -> Any:
        for step in _within(self.transformers):
            if any(cls.__name__ in _CROSS_FITTING for cls in type(step).__mro__):
                raise InputError(
                    f"{type(step).__name__} cross-fits, so training saw other features than it "
                    "gives now; pass the MLP itself, with the features that it was fitted on"
                )
            if hasattr(step, "fit_resample"):
                raise InputError(
                    f"{type(step).__name__} changed the samples for training; pass the MLP itself, "
                    "with the resampled data"
                )
        try:
            for transformer in self.transformers:
                X = transformer.transform(X)
        except ValueError as error:
            raise InputError(f"X: the pipeline refuses it: {error}") from None
        names = list(getattr(self.mlp, "feature_names_in_", ()))
        if not names or not hasattr(X, "columns"):
            return X
        if set(names) != set(X.columns):
            raise InputError(
                f"X has the columns {brief(list(X.columns))}, but the model was fitted on "
                f"{brief(names)}"
            )
        return X[names]

    def require_forward_pass(self, X: Floats) -> None:
        """A subclass, or attributes changed after fitting, may compute something else."""
        rows, is_classifier = X[:_COMPARED_ROWS], hasattr(self.mlp, "classes_")
        with warnings.catch_warnings(action="ignore"):  # about missing feature names
            predict = self.mlp.predict_proba if is_classifier else self.mlp.predict
            theirs = np.reshape(predict(rows), (len(rows), -1))[:, -self.mlp.n_outputs_ :]
        with np.errstate(all="ignore"):
            ours = _ENDINGS[self.mlp.out_activation_](self.stored.network(rows))
        if not np.allclose(ours, theirs, 1e-6, 1e-6 * np.abs(ours).max(), equal_nan=True):
            raise InputError(
                f"{type(self.mlp).__name__}.{predict.__name__} differs from the network that its "
                "coefs_ and intercepts_ describe"
            )

    def targets(self, y: Any) -> Any:
        labels = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
        if not hasattr(self.mlp, "classes_") or labels.shape[1:] not in ((), (1,)):
            return labels
        matches = labels.reshape(-1, 1) == self.mlp.classes_
        if not matches.any(axis=1).all():
            row = int(matches.any(axis=1).argmin())
            raise InputError(f"y[{row}]: the model was not trained on the label {labels[row]!s}")
        return matches[:, -self.mlp.n_outputs_ :]

    def holds_out(self, count: int) -> bool:
        mlp = self.mlp
        return bool(mlp.solver != "lbfgs" and mlp.early_stopping and mlp.t_ != mlp.n_iter_ * count)

    def trained_rows(self, X: Floats, y: Any, weights: Floats | None) -> Indices:
        """Early stopping holds out samples. Its draw is repeated, and confirmed by its score."""
        mlp, rows = self.mlp, np.arange(len(X))
        if not self.holds_out(len(X)):
            return rows
        if isinstance(mlp.random_state, numbers.Integral):
            random = np.random.RandomState(int(mlp.random_state))
            random.uniform(size=sum(array.size for array in mlp.coefs_ + mlp.intercepts_))
            labels = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
            is_binary = hasattr(mlp, "classes_") and mlp.n_outputs_ == 1
            kept, held = importlib.import_module("sklearn.model_selection").train_test_split(
                rows,
                random_state=random,
                test_size=mlp.validation_fraction,
                stratify=self.targets(y) if is_binary else None,
            )
            with warnings.catch_warnings(action="ignore"):  # about missing feature names
                score = mlp.score(X[held], labels[held], None if weights is None else weights[held])
            if mlp.t_ == mlp.n_iter_ * len(kept) and np.isclose(score, mlp.best_validation_score_):
                return np.asarray(kept)
        raise InputError(
            "early_stopping held out a random part of the data, which cannot be told from X and y; "
            "fit with an integer random_state, and give the data that fit was given"
        )

    def batch_weights(self, count: int, weights: Floats | None) -> Floats | None:
        """Each batch is one step, so in fixed batches a sample counts by its share of its own."""
        own = np.ones(count) if weights is None else weights
        totals = self._batch_totals(own)
        if self.mlp.shuffle or not np.ptp(totals):
            return weights
        if not totals.all():
            raise InputError("sample_weight: a whole batch has the weight 0")
        return np.asarray(own / totals[np.arange(count) // self._batch_size(count)])

    def weight_decay(self, weights: Floats) -> float:
        """alpha is divided by the weight of each batch, and for lbfgs the batch is everything."""
        if self._batch_size(len(weights)) >= len(weights):
            return float(self.mlp.alpha / weights.sum())
        if not self.mlp.shuffle and np.ptp(totals := self._batch_totals(weights)):
            return float(self.mlp.alpha * np.mean(1 / totals))
        sizes = self._batch_totals(np.ones(len(weights)))
        return float(self.mlp.alpha * np.mean(1 / sizes) / weights.mean())

    def _batch_size(self, count: int) -> int:
        size = 200 if self.mlp.batch_size == "auto" else int(self.mlp.batch_size)
        return count if self.mlp.solver == "lbfgs" else size

    def _batch_totals(self, weights: Floats) -> Floats:
        return np.add.reduceat(weights, np.arange(0, len(weights), self._batch_size(len(weights))))


def _within(steps: Iterable[Any]) -> Iterator[Any]:
    """The steps, and those inside their pipelines, unions and column transformers."""
    for step in steps:
        yield step
        for attribute in ("steps", "transformers_", "transformer_list"):
            yield from _within(entry[1] for entry in getattr(step, attribute, ()))
