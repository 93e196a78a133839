"""The `certify` command."""

from sat2stat.cli import console
from sat2stat.cli.console import argument, option, say
from solvers.kernel.errors import InputError


def certify(
    function: str = argument("FUNCTION", "A function file, or FILE.py:NAME."),
    point: str | None = argument(
        "[POINT]",
        ".npy, .npz, JSON or a table; by default the point in the function file.",
        default=None,
    ),
    eps: float | None = option("E", "The slope that is small; by default it follows f."),
    delta: float | None = option("D", "The distance that is near; by default it follows x."),
    data: str | None = option("FILE", "More named arrays: parameters and constraints."),
    lower: str | None = console.LOWER,
    upper: str | None = console.UPPER,
    timeout: float | None = console.TIMEOUT,
    witness: str | None = option("FILE", "Save the witness."),
    separator: str | None = console.SEPARATOR,
    header: bool | None = console.HEADER,
    drop: list[str] | None = console.DROP,
    decimal: str | None = console.DECIMAL_MARK,
    as_json: bool = console.JSON,
    verbose: bool = console.VERBOSE,
) -> None:
    """Judge a solver's answer: prove that it is near-stationary, or that it can be improved.

    Further arrays in POINT go to the function's parameters by name. The arrays lower, upper,
    bounds, A_ub, b_ub, A_eq and b_eq are constraints.
    """
    from sat2stat.presentation.results import near_summary
    from solvers.kernel.deadline import Deadline
    from solvers.runtime.watchdog import enforce
    from stationarity.files.user_code import loading_within, script_of
    from stationarity.near import certify as near
    from stationarity.near.check.argument_files import arguments_in
    from stationarity.near.tolerances import positive

    positive(eps, "--eps")
    positive(delta, "--delta")
    Deadline(timeout)
    if witness is not None:
        console.require_output(witness, script_of(function) or function, point, data, lower, upper)
    layout = console.table_layout(separator, header, drop, decimal)
    try:
        given = arguments_in(function, point, data, lower, upper, layout, console.warn)
        with console.searching(function), loading_within(timeout, enforce), given as (f, x, region):
            result = near.certify(f, x, eps, delta, constraints=region, timeout=timeout)
    except (InputError, MemoryError) as error:
        console.stop(console.refusal(function, error, as_json))
    if as_json:
        console.say_json({"file": function, **result.to_json()})
    else:
        title, rows = near_summary(result)
        say(f"{point or function}: {title}", *(f"  {label}: {text}" for label, text in rows))
    for note in result.notes:
        console.warn(note)
    console.save_proof(result.witness, witness)
    console.stop(0 if result.verified else console.UNDECIDED)
