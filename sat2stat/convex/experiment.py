"""Train the classifier on a file of labelled data, and compare it with its baselines."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sat2stat.convex.classifier import ConvexTwoLayerClassifier
from solvers.kernel import limits
from solvers.kernel.errors import InputError, LimitError, located
from stationarity.files.tables import load_data
from stationarity.networks.models.network import finite_array
from stationarity.networks.models.weights import save_network

_MODELS = ("projection", "network", "local", "ffnn")


class LabelledData(NamedTuple):
    X: Any
    y: Any


def read_split(
    data: str,
    test: str | None,
    train_size: int | None,
    seed: int,
    warn: Callable[[str], None],
    **reading: Any,
) -> tuple[LabelledData, LabelledData]:
    """Random rows to train on, and the rest or another file to test on."""

    def training_size(rows: int) -> int:
        size = train_size or (rows if test else round(0.7 * rows))
        if min(size, rows) > limits.CONVEX_SAMPLES:
            raise LimitError(
                f"{size:,} training points; the limit is {limits.CONVEX_SAMPLES:,}, "
                "and --train-size takes a sample"
            )
        return size

    X, y = _labelled(data, reading | {"warn": warn, "check_rows": training_size})
    with located(data):
        size = training_size(len(y))
    if size > len(y) - (test is None):
        raise InputError(f"{data}: has {len(y)} rows, too few to train on {size} and test")
    order = np.random.default_rng(seed).permutation(len(y))
    if test is None:
        test_X, test_y = X[order[size:]], y[order[size:]]
    else:
        test_X, test_y = _labelled(test, reading | {"warn": warn})
    if test_X.shape[1] != X.shape[1]:
        raise InputError(f"{test}: has {test_X.shape[1]} features, but {data} has {X.shape[1]}")
    if unseen := sorted(set(test_y.tolist()) - set(y.tolist())):
        shown = ", ".join(map(ascii, unseen[:5]))
        warn(f"{test}: the labels {shown} are not in {data}, so they count as errors")
    return LabelledData(X[order[:size]], y[order[:size]]), LabelledData(test_X, test_y)


def _labelled(path: str, reading: dict[str, Any]) -> tuple[Any, Any]:
    arrays = load_data(path, **reading)
    with located(path):
        X, y = finite_array(arrays["X"], "X", 2), arrays["y"]
        if y.shape not in ((len(X),), (len(X), 1)) or not X.size:
            raise InputError(f"expected rows with one label each, not X {X.shape} and y {y.shape}")
        if y.dtype.kind not in "US" and (finite_array(y, "y") % 1).any():
            raise InputError("the labels are not classes; name the right column with --target")
    return X, y.ravel().astype(str) if y.dtype.kind in "US" else y.ravel()


def compare(classifier: ConvexTwoLayerClassifier, X: Any, y: Any) -> dict[str, Any]:
    """The bounds on the training objective, and each model's error on test data."""
    bounds, models = classifier.bounds(), {name: classifier.baseline(name) for name in _MODELS}
    errors = {name: float((model.predict(X) != y).mean()) for name, model in models.items()}
    return {
        "transfer": classifier.transfer,
        "alpha": classifier.alpha_,
        "beta": classifier.beta,
        "predictor": classifier.predictor_,
        "test_error": errors[classifier.predictor_],
        "lower": bounds.lower,
        "upper": bounds.upper,
        "gap": bounds.gap,
        "local_objective": models["local"].objective,
        "errors": errors,
    }


def save_classifier(classifier: ConvexTwoLayerClassifier, path: str, X: Any, y: Any) -> None:
    """Its network, with the training data and the targets that the network was fitted to."""
    network = classifier.to_network()
    signs = np.where(y[:, None] == classifier.classes_, 1.0, -1.0)[:, -len(network.U) :]
    save_network(network, path, X=X, y=signs)
