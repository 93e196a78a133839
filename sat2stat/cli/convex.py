"""The `convex` command."""

import math
import sys
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import InputError, LimitError, located

if TYPE_CHECKING:
    from sat2stat.convex.classifier import ConvexTwoLayerClassifier

_MODELS = {
    "projection": "convex, through its projection",
    "network": "network fine-tuned from it",
    "local": "LOCAL",
    "ffnn": "FFNN",
}


def convex(
    data: Annotated[str, typer.Argument(metavar="DATA", help="Labelled data: CSV or .npz.")],
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Test data; else a split.")
    ] = None,
    target: console.Target = None,
    train_size: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="Train on N random points; default 70%.")
    ] = None,
    transfer: Annotated[str, typer.Option(metavar="relu|hard-tanh|sparsemax")] = "relu",
    alpha: Annotated[
        float | None, typer.Option(metavar="A", help="By default, cross-validated.")
    ] = None,
    beta: Annotated[float, typer.Option(metavar="B")] = 1.0,
    width: Annotated[int, typer.Option(metavar="H", help="Not used by the ReLU relaxation.")] = 10,
    rounds: Annotated[int, typer.Option(metavar="N", min=1)] = 22,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**31)] = 0,
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save a ReLU network as .npz.")
    ] = None,
    separator: console.Separator = None,
    header: console.Header = None,
    drop: console.Drop = None,
    decimal: console.DecimalMark = None,
    as_json: console.Json = False,
) -> None:
    """Train a two-layer classifier through its convex relaxation, with a certified lower bound."""
    import numpy as np

    from sat2stat.convex.classifier import ConvexTwoLayerClassifier
    from solvers.kernel import limits
    from stationarity.networks.models.weights import save_network

    if save is not None:
        console.require_output(save, data, test)
        if transfer != "relu":
            raise InputError("--save writes a ReLU network, so it needs --transfer relu")
    layout = console.table_layout(separator, header, drop, decimal)

    def training_size(rows: int) -> int:
        size = train_size or (rows if test else round(0.7 * rows))
        if min(size, rows) > limits.CONVEX_SAMPLES:
            raise LimitError(
                f"{size:,} training points; the limit is {limits.CONVEX_SAMPLES:,}, "
                "and --train-size takes a sample"
            )
        return size

    X, y = _labelled(data, target, layout | {"check_rows": training_size})
    with located(data):
        size = training_size(len(y))
    if size > len(y) - (test is None):
        raise InputError(f"{data}: has {len(y)} rows, too few to train on {size} and test")
    order = np.random.default_rng(seed).permutation(len(y))
    if test is None:
        test_X, test_y = X[order[size:]], y[order[size:]]
    else:
        test_X, test_y = _labelled(test, target, layout)
    if test_X.shape[1] != X.shape[1]:
        raise InputError(f"{test}: has {test_X.shape[1]} features, but {data} has {X.shape[1]}")
    if unseen := sorted(set(test_y.tolist()) - set(y.tolist())):
        shown = ", ".join(map(ascii, unseen[:5]))
        console.warn(f"{test}: the labels {shown} are not in {data}, so they count as errors")
    X, y, started = X[order[:size]], y[order[:size]], time.perf_counter()
    classifier = ConvexTwoLayerClassifier(
        transfer=transfer,
        alpha="auto" if alpha is None else alpha,
        beta=beta,
        width=width,
        rounds=rounds,
        predictor="auto" if save is None else "network",
        random_state=seed,
        verbose=sys.stderr.isatty(),
    )
    with located(data):
        classifier.fit(X, y)
    with console.working_on("bounds and baselines"):
        row = {"file": data, "train_size": size, "test_size": len(test_y)}
        row |= _measure(classifier, test_X, test_y)
    row["seconds"] = round(time.perf_counter() - started, 3)
    if as_json:
        console.say_json(row)
    else:
        _describe(row)
    if save is not None:
        network = classifier.to_network()
        signs = np.where(y[:, None] == classifier.classes_, 1.0, -1.0)[:, -len(network.U) :]
        save_network(network, save, X=X, y=signs)


def _labelled(path: str, target: str | None, layout: dict[str, Any]) -> tuple[Any, Any]:
    from stationarity.files.tables import load_data
    from stationarity.networks.models.network import finite_array

    arrays = load_data(path, target=target, warn=console.warn, **layout)
    with located(path):
        X, y = finite_array(arrays["X"], "X", 2), arrays["y"]
        if y.shape not in ((len(X),), (len(X), 1)) or not X.size:
            raise InputError(f"expected rows with one label each, not X {X.shape} and y {y.shape}")
        if y.dtype.kind not in "US" and (finite_array(y, "y") % 1).any():
            raise InputError("the labels are not classes; name the right column with --target")
    return X, y.ravel().astype(str) if y.dtype.kind in "US" else y.ravel()


def _measure(classifier: "ConvexTwoLayerClassifier", X: Any, y: Any) -> dict[str, Any]:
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


def _describe(row: dict[str, Any]) -> None:
    say(
        f"{row['transfer']}, alpha = {row['alpha']:g}, beta = {row['beta']:g}; "
        f"{row['train_size']} training and {row['test_size']} test points; {row['seconds']:.1f} s"
    )
    say()
    say("test error")
    for name, label in _MODELS.items():
        mark = "  (chosen)" if name == row["predictor"] else ""
        say(f"  {label:<32}{row['errors'][name]:7.1%}{mark}")
    say()
    say("training objective")
    say(f"  {'certified lower bound':<32}{math.floor(row['lower'] * 1e4) / 1e4:9.4f}")
    say(f"  {_MODELS[row['predictor']]:<32}{row['upper']:9.4f}  (gap {row['gap']:.1%})")
    say(f"  {'LOCAL':<32}{row['local_objective']:9.4f}")
