"""A fitted scikit-learn MLP, and the objective that scikit-learn minimised for it."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Network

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


def is_sklearn_model(model: object) -> bool:
    return any(cls.__module__.startswith("sklearn.") for cls in type(model).__mro__)


@dataclass(frozen=True)
class SklearnModel:
    mlp: Any
    transformers: tuple[Any, ...]

    @classmethod
    def unwrap(cls, model: Any) -> "SklearnModel":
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
    def network(self) -> Network | DeepNetwork:
        coefs, intercepts = self.mlp.coefs_, self.mlp.intercepts_
        if len(coefs) == 2:
            return Network(coefs[0].T, coefs[1].T, *intercepts)
        weights = {f"coefs_[{depth}]": matrix.T for depth, matrix in enumerate(coefs)}
        biases = {f"intercepts_[{depth}]": bias for depth, bias in enumerate(intercepts)}
        return DeepNetwork.dense(weights, biases).transposed(list(weights))

    @property
    def loss(self) -> str:
        """With several outputs scikit-learn reports their mean loss, but descends their sum."""
        return _LOSSES[self.mlp.out_activation_]

    def criterion(self, loss: object, reduction: str | None) -> tuple[object, str]:
        """The loss and its reduction, with scikit-learn's own for what is unsaid."""
        loss = loss or self.loss
        return loss, reduction or getattr(loss, "reduction", "mean")

    def features(self, X: Any) -> Any:
        try:
            for transformer in self.transformers:
                if hasattr(transformer, "fit_resample"):
                    raise InputError(
                        f"{type(transformer).__name__} changed the samples for training; pass "
                        "the MLP itself, with the resampled data"
                    )
                X = transformer.transform(X)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"X: the pipeline refuses it: {error}") from None
        return X

    def require_forward_pass(self, X: Floats) -> None:
        """A subclass, or attributes changed after fitting, may compute something else."""
        rows, is_classifier = X[:_COMPARED_ROWS], hasattr(self.mlp, "classes_")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the feature names that an array lacks
            predict = self.mlp.predict_proba if is_classifier else self.mlp.predict
            theirs = np.reshape(predict(rows), (len(rows), -1))[:, -self.mlp.n_outputs_ :]
        with np.errstate(all="ignore"):
            ours = _ENDINGS[self.mlp.out_activation_](self.network(rows))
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

    def weight_decay(self, weights: Floats) -> float:
        """alpha is divided by the weight of each batch, and for lbfgs the batch is everything."""
        count = len(weights)
        size = 200 if self.mlp.batch_size == "auto" else self.mlp.batch_size
        if self.mlp.solver == "lbfgs" or size >= count:
            return float(self.mlp.alpha / weights.sum())
        batches = np.diff([*range(0, count, size), count])
        return float(self.mlp.alpha * np.mean(1 / batches) / weights.mean())

    def notes(self) -> list[str]:
        notes = [
            f"{type(step).__name__} gave training other features than it gives now, since its "
            "fit_transform cross-fits; so the model was trained on a different objective"
            for step in _within(self.transformers)
            if any(cls.__name__ in _CROSS_FITTING for cls in type(step).__mro__)
        ]
        if self.mlp.solver == "lbfgs":
            return notes
        notes += [
            f"{self.mlp.solver} divides alpha by the batch size; the decay is its mean effect"
        ]
        if self.mlp.early_stopping:
            notes.append(
                "early_stopping held out a random part of the data, so the model was trained "
                "on a different objective unless X and y are the training part alone"
            )
        return notes


def _within(steps: Iterable[Any]) -> Iterator[Any]:
    """The steps, and those inside their pipelines, unions and column transformers."""
    for step in steps:
        yield step
        for attribute in ("steps", "transformers_", "transformer_list"):
            yield from _within(entry[1] for entry in getattr(step, attribute, ()))
