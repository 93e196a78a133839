"""The `network` command."""

import os
from typing import TYPE_CHECKING, Any

from sat2stat.cli import console
from sat2stat.cli.console import REQUIRED, argument, option, say
from solvers.kernel.errors import InputError, import_extra, located

if TYPE_CHECKING:
    from stationarity.networks.result import NetworkResult

_SHOWN_POINTS, _SHOWN_ARRAYS, _SHOWN_NEURONS = 8, 8, 5


def network(
    model: str = argument("MODEL", ".npz, safetensors or ONNX."),
    loss: str = option(
        "L",
        "squared, mse, logistic, softmax, l1, huber[:T], smooth_l1[:T], hinge, "
        "multi_margin, or a formula in out and y.",
        default=REQUIRED,
    ),
    loss_reduction: str = option("mean|sum", "Over the samples.", default=REQUIRED),
    weight_decay: float = option(
        "LAMBDA", "The penalty is LAMBDA/2 times the squared norm.", default=REQUIRED
    ),
    data: str | None = console.DATA,
    target: str | None = console.TARGET,
    sample_weight: str | None = console.SAMPLE_WEIGHT,
    decay_biases: bool | None = console.DECAY_BIASES,
    l1_penalty: float = option("MU", "Adds MU times the weights' absolute values.", default=0.0),
    leak: float | None = console.LEAK,
    delta: float | None = option(
        "D", "The distance that is near; by default it follows the model."
    ),
    eps: float | None = option("E", "The slope that is small; by default it follows the loss."),
    notion: str = option("clarke|frechet", "The least to prove.", default="clarke"),
    method: str = option("polish|round|paper", "The search.", default="polish"),
    timeout: float | None = option("S", "Seconds for the search and the proof."),
    witness: str | None = option("FILE", "Save the witness."),
    better_weights: str | None = option("FILE", "If improvable, save the better weights (.npz)."),
    descent_steps: int = option("N", "Gradients to spend on lowering the loss.", default=500),
    saddle_point: str | None = option(
        "FILE", "At a saddle, save weights with a lower loss (.npz)."
    ),
    plot: str | None = option("FILE", "Plot epsilon against delta (.png, .pdf, .svg)."),
    separator: str | None = console.SEPARATOR,
    header: bool | None = console.HEADER,
    drop: list[str] | None = console.DROP,
    decimal: str | None = console.DECIMAL_MARK,
    as_json: bool = console.JSON,
    verbose: bool = console.VERBOSE,
) -> None:
    """Judge a trained ReLU network: prove that it is near-stationary, or improvable."""
    from stationarity.networks.certify import certify_network
    from stationarity.networks.models.training import read_model

    outputs = {"witness": witness, "better-weights": better_weights, "saddle-point": saddle_point}
    _require_outputs(outputs | {"plot": plot}, model, data)
    if plot is not None:
        import_extra("matplotlib", "bench")
        from sat2stat import plots

        plots.format_of(plot)
    layout = console.table_layout(separator, header, drop, decimal)
    try:
        loaded = read_model(model, leak)
        arrays = training_data(data, target, sample_weight, loaded.inputs, layout)
        with console.searching(model), located(model if data is None else f"{model} with {data}"):
            result = certify_network(
                loaded,
                **arrays,
                loss=loss,
                loss_reduction=loss_reduction,
                weight_decay=weight_decay,
                decay_biases=decay_biases,
                l1_penalty=l1_penalty,
                delta=delta,
                eps=eps,
                notion=notion,
                method=method,
                timeout=timeout,
                descent_steps=descent_steps,
            )
    except InputError as error:
        console.stop(console.refusal(model, error, as_json))
    console.say_json({"file": model, **result.to_json()}) if as_json else _describe(result)
    if result.point is not None and better_weights is None and not as_json:
        say("", "Save the better weights with --better-weights FILE.npz.")
    for note in result.notes:
        console.warn(note)
    leaks = loaded.general.leaks
    _save(result, leaks[0] if len(leaks) == 1 else 0, witness, better_weights, saddle_point, plot)
    console.stop(console.UNDECIDED if result.witness is None else 0)


def _save(
    result: "NetworkResult",
    leak: float,
    witness: str | None,
    better_weights: str | None,
    saddle_point: str | None,
    plot: str | None,
) -> None:
    import numpy as np

    from stationarity.files.archive import write_arrays
    from stationarity.files.output import together

    with together(filter(None, (witness, better_weights, saddle_point, plot))):
        console.save_proof(result.witness, witness)
        leaks = {"leak": np.array(leak)} if leak else {}
        for path, weights, lack in (
            (better_weights, result.point, f"the verdict is {result.verdict}"),
            (saddle_point, result.saddle_point, "no saddle was found"),
        ):
            if path is not None and weights is not None:
                write_arrays(path, weights | leaks)
            elif path is not None:
                console.warn(f"{lack}, so {path} was not written")
        if plot is not None:
            from sat2stat import plots

            plots.save(plots.robustness_curve(result), plot)


def _require_outputs(outputs: dict[str, str | None], *inputs: str | None) -> None:
    options: dict[str, str] = {}
    for name, path in outputs.items():
        if path:
            console.require_output(path, *inputs)
            if (first := options.setdefault(os.path.realpath(path), name)) != name:
                raise InputError(f"{path}: is named by both --{first} and --{name}")


def training_data(
    data: str | None,
    target: str | None,
    weight: str | None,
    features: int | None,
    layout: dict[str, Any],
) -> dict[str, Any]:
    from stationarity.files.tables import load_data

    if data is not None:
        return load_data(
            data, target=target, weight=weight, features=features, warn=console.warn, **layout
        )
    if target is not None or weight is not None:
        raise InputError("--target and --sample-weight name columns of --data")
    for name, value in layout.items():
        if value is not None:
            raise InputError(f"--{name} describes the table of --data")
    return {}


def _describe(result: "NetworkResult") -> None:
    from sat2stat.presentation.results import network_summary

    title, rows = network_summary(result)
    for label, text in [("verdict", title), ("objective", result.objective), *rows]:
        say(f"{label:<14} {text}")
    if result.point is not None:
        return
    for table in _curve(result), _layers(result), _neurons(result):
        if len(table) > 1:
            say("", *table)


def _curve(result: "NetworkResult") -> list[str]:
    last = len(result.curve) - 1
    shown = {round(i * last / (_SHOWN_POINTS - 1)) for i in range(_SHOWN_POINTS)}
    return ["   delta   epsilon  kinks  found by"] + [
        f"{point.delta:8.1e}  {point.epsilon:8.1e}  {point.kinks:5}  {point.method}"
        for index, point in enumerate(result.curve)
        if index in shown
    ]


def _layers(result: "NetworkResult") -> list[str]:
    ranked = sorted(result.layer_residuals.items(), key=lambda pair: -pair[1])
    return ["residual  array"] + [f"{size:8.1e}  {name}" for name, size in ranked[:_SHOWN_ARRAYS]]


def _neurons(result: "NetworkResult") -> list[str]:
    ranked = sorted(enumerate(result.neuron_residuals), key=lambda pair: -pair[1])
    return ["  neuron  residual  kinks"] + [
        f"{neuron:8}  {residual:8.1e}  {result.neuron_kinks[neuron]:5}"
        for neuron, residual in ranked[:_SHOWN_NEURONS]
    ]
