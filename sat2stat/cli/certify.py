"""The `certify` command."""

from typing import Annotated

import typer

from sat2stat.cli import console
from sat2stat.cli.console import Batch, say
from solvers.kernel.errors import InputError


def certify(
    function: Annotated[
        str, typer.Argument(metavar="FUNCTION", help="A function file, or FILE.py:NAME.")
    ],
    point: Annotated[
        str | None,
        typer.Argument(
            metavar="[POINT]",
            help=".npy, .npz, JSON or a table; by default the point in the function file.",
        ),
    ] = None,
    eps: Annotated[
        float | None,
        typer.Option(metavar="E", help="The slope that is small; by default it follows f."),
    ] = None,
    delta: Annotated[
        float | None,
        typer.Option(metavar="D", help="The distance that is near; by default it follows x."),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="More named arrays: parameters and constraints."),
    ] = None,
    lower: console.Lower = None,
    upper: console.Upper = None,
    timeout: console.Timeout = None,
    witness: Annotated[str | None, typer.Option(metavar="FILE", help="Save the witness.")] = None,
    separator: console.Separator = None,
    header: console.Header = None,
    drop: console.Drop = None,
    decimal: console.DecimalMark = None,
    as_json: console.Json = False,
    verbose: console.Verbose = False,
) -> None:
    """Judge a solver's answer: prove that it is near-stationary, or that it can be improved.

    Further arrays in POINT go to the function's parameters by name. The arrays lower, upper,
    bounds, A_ub, b_ub, A_eq and b_eq are constraints.
    """
    from sat2stat.checking import save_certificate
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
    batch = Batch(as_json)
    layout = console.table_layout(separator, header, drop, decimal)
    try:
        given = arguments_in(function, point, data, lower, upper, layout, console.warn)
        with console.searching(function), loading_within(timeout, enforce), given as (f, x, region):
            result = near.certify(f, x, eps, delta, constraints=region, timeout=timeout)
    except (InputError, MemoryError) as error:
        batch.refuse(function, error)
        batch.finish()
    if as_json:
        console.say_json({"file": function, **result.to_json()})
    else:
        title, rows = near_summary(result)
        say(f"{point or function}: {title}")
        for label, text in rows:
            say(f"  {label}: {text}")
    for note in result.notes:
        console.warn(note)
    if witness is not None and result.witness is not None:
        save_certificate(result.witness, witness)
    elif witness is not None:
        console.warn(f"no verdict was proved, so {witness} was not written")
    if not result.verified:
        batch.note(console.UNDECIDED)
    batch.finish()
