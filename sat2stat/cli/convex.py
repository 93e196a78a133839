"""The `convex` command."""

import math
import sys
import time
from typing import Annotated, Any

import typer

from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import InputError, located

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
