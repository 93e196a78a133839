"""The `campaign` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import import_extra

if TYPE_CHECKING:
    pass


def campaign(
    output: Annotated[str, typer.Option("--output", "-o", metavar="FOLDER")],
    per_ratio: Annotated[
        int, typer.Option(metavar="N", min=1, max=10**4, help="Formulas at each of 21 ratios.")
    ] = 100,
    variables: Annotated[int, typer.Option(metavar="N", min=3, max=250)] = 15,
    jobs: console.Jobs = None,
) -> None:
    """Validate the reductions on all two-variable formulas and across the phase transition."""
    import_extra("matplotlib", "bench")
    from sat2stat.validation_campaign import run_validation_campaign

    with console.working_on("starting") as show:
        made, failed = run_validation_campaign(
            Path(output), per_ratio, variables, jobs, lambda done, total: show(f"[{done}/{total}]")
        )
    say(f"{made} validations, {failed} failed; the plot is {Path(output, 'transition.png')}")
    raise typer.Exit(console.DISAGREEMENT if failed else 0)
