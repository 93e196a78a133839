"""The `campaign` command."""

from pathlib import Path
from typing import Annotated

import typer

from sat2stat import __version__
from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import InputError, import_extra

_SECONDS_EACH = 10  # a small formula takes milliseconds


def campaign(
    output: Annotated[str, typer.Option("--output", "-o", metavar="FOLDER")],
    per_ratio: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10**4, help="Formulas at each of 21 ratios (100)."),
    ] = None,
    variables: Annotated[
        int | None, typer.Option(metavar="N", min=3, max=250, help="Of a random formula (15).")
    ] = None,
    jobs: console.Jobs = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="Hunt for a counterexample to this, or FILE.py:FUNCTION."
        ),
    ] = None,
    source: console.From = None,
    timeout: console.Timeout = None,
    three_sat: console.ThreeSat = False,
    scramble: console.Scramble = None,
) -> None:
    """Validate the built-in reductions on many formulas, or hunt for a counterexample to one."""
    from reductions.validation.campaign import Campaign, hunts
    from reductions.validation.validate import Job, chains_of

    is_hunt = to is not None or source not in (None, "sat")
    if not is_hunt and (timeout is not None or three_sat or scramble is not None):
        raise InputError("--timeout, --three-sat and --scramble need --to")
    given = {"per_ratio": per_ratio, "variables": variables}
    sizes, code = {name: size for name, size in given.items() if size is not None}, 0
    with console.working_on("starting") as show:
        run = Campaign(Path(output), __version__, jobs, say, lambda n, of: show(f"[{n}/{of}]"))
        if not is_hunt:
            import_extra("matplotlib", "bench")
            from sat2stat.bench.transition import plot_transition

            found, picture = plot_transition(run, **sizes)
            say(f"{found.yes + found.no} formulas ({found.yes} SAT, {found.no} UNSAT)")
            say(f"{found.validations} validations, {found.failed} failed; the plot is {picture}")
            raise typer.Exit(console.DISAGREEMENT if found.failed else 0)
        seconds = _SECONDS_EACH if timeout is None else timeout
        job = Job(chains_of(to, source, three_sat, scramble), "search", seconds)
        for chain in job.chains:
            if chain.links[1:]:
                say(console.chain_line(chain.stops))
        for hunt in hunts(run, job, sizes):
            for line in str(hunt).splitlines():
                say(line)
            if hunt.found or hunt.undecided:
                code = console.DISAGREEMENT if hunt.found else console.UNDECIDED
    raise typer.Exit(code)
