"""The `convex` command."""

import math
import sys
import time
from typing import Any

from sat2stat.cli import console
from sat2stat.cli.console import argument, option, say
from solvers.kernel.errors import InputError, located

_MODELS = {
    "projection": "convex, through its projection",
    "network": "network fine-tuned from it",
    "local": "LOCAL",
    "ffnn": "FFNN",
}


def convex(
    data: str = argument("DATA", "Labelled data: CSV or .npz."),
    test: str | None = option("FILE", "Test data; else a split."),
    target: str | None = console.TARGET,
    train_size: int | None = option("N", "Train on N random points; default 70%.", min=2),
    transfer: str = option("relu|hard-tanh|sparsemax", default="relu"),
    alpha: float | None = option("A", "By default, cross-validated."),
    beta: float = option("B", default=1.0),
    width: int = option("H", "Not used by the ReLU relaxation.", default=10),
    rounds: int = option("N", default=22, min=1),
    seed: int = option("N", default=0, min=0, max=2**31),
    save: str | None = option("FILE", "Save a ReLU network as .npz."),
    separator: str | None = console.SEPARATOR,
    header: bool | None = console.HEADER,
    drop: list[str] | None = console.DROP,
    decimal: str | None = console.DECIMAL_MARK,
    as_json: bool = console.JSON,
) -> None:
    """Train a two-layer classifier through its convex relaxation, with a certified lower bound."""
    from sat2stat.convex import experiment
    from sat2stat.convex.classifier import ConvexTwoLayerClassifier

    if save is not None:
        console.require_output(save, data, test)
        if transfer != "relu":
            raise InputError("--save writes a ReLU network, so it needs --transfer relu")
    layout = console.table_layout(separator, header, drop, decimal)
    training, testing = experiment.read_split(
        data, test, train_size, seed, console.warn, target=target, **layout
    )
    started = time.perf_counter()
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
        classifier.fit(*training)
    with console.working_on("bounds and baselines"):
        row = {"file": data, "train_size": len(training.y), "test_size": len(testing.y)}
        row |= experiment.compare(classifier, *testing)
    row["seconds"] = round(time.perf_counter() - started, 3)
    if as_json:
        console.say_json(row)
    else:
        _describe(row)
    if save is not None:
        experiment.save_classifier(classifier, save, *training)


def _describe(row: dict[str, Any]) -> None:
    say(
        f"{row['transfer']}, alpha = {row['alpha']:g}, beta = {row['beta']:g}; "
        f"{row['train_size']} training and {row['test_size']} test points; {row['seconds']:.1f} s"
    )
    say("", "test error")
    for name, label in _MODELS.items():
        mark = "  (chosen)" if name == row["predictor"] else ""
        say(f"  {label:<32}{row['errors'][name]:7.1%}{mark}")
    say("", "training objective")
    say(f"  {'certified lower bound':<32}{math.floor(row['lower'] * 1e4) / 1e4:9.4f}")
    say(f"  {_MODELS[row['predictor']]:<32}{row['upper']:9.4f}  (gap {row['gap']:.1%})")
    say(f"  {'LOCAL':<32}{row['local_objective']:9.4f}")
