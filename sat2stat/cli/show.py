"""The `show` command."""

from typing import Annotated

import typer

from sat2stat.cli import console
from solvers.kernel.errors import import_extra, located

_LEAST_DRAWING_SECONDS = 10  # with a short limit, the picture still says what was not found


def show(
    problem: console.Problem,
    latex: console.Latex = False,
    plot: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also draw it: .png, .pdf or .svg.")
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(
            metavar="S", help="For the plot: seconds each for descent, the sets and drawing."
        ),
    ] = 10,
    floats: console.Floats = "decimal",
) -> None:
    """Print a problem's function as a formula, with its kinks at the point."""
    from sat2stat.checking import refuse_near
    from sat2stat.writing import display
    from solvers.kernel.deadline import Deadline, OutOfTime
    from solvers.runtime.watchdog import enforce
    from stationarity.problems.problem_file import load_problem

    Deadline(timeout)
    refuse_near(problem)
    if plot is not None:
        import_extra("matplotlib", "bench")
        from sat2stat import plots
        from sat2stat.pictures.figure import problem_figure

        plots.format_of(plot)
        console.require_output(plot, problem)
    with console.working_on(problem):
        loaded = load_problem(problem, floats=floats)
        text = display.show(loaded, latex=latex)
    for warning in loaded.warnings:
        console.warn(f"{problem}: {warning}")
    console.write(text.rstrip("\n") + "\n")
    if plot is None:
        return
    seconds = 2 * timeout + max(timeout, _LEAST_DRAWING_SECONDS)
    deadline = Deadline(seconds)
    try:
        with console.working_on(plot):
            with located(problem):
                figure = enforce(lambda: problem_figure(loaded, timeout), deadline)
            enforce(lambda: plots.save(figure, plot), deadline)
    except OutOfTime:
        console.warn(f"{plot}: was not drawn within {seconds:g} s; raise --timeout")
        raise typer.Exit(console.UNDECIDED) from None
