"""The `campaign` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import InputError, import_extra

if TYPE_CHECKING:
    from reductions.validation.validate import Job

_SECONDS_EACH = 10  # a small formula takes milliseconds


def campaign(
    output: Annotated[str, typer.Option("--output", "-o", metavar="FOLDER")],
    per_ratio: Annotated[
        int, typer.Option(metavar="N", min=1, max=10**4, help="Formulas at each of 21 ratios.")
    ] = 100,
    variables: Annotated[int, typer.Option(metavar="N", min=3, max=250)] = 15,
    jobs: console.Jobs = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="Hunt for a counterexample to this, or FILE.py:FUNCTION."
        ),
    ] = None,
    timeout: console.Timeout = None,
    three_sat: console.ThreeSat = False,
    scramble: console.Scramble = None,
) -> None:
    """Validate the built-in reductions on many formulas, or hunt for a counterexample to one."""
    if to is not None:
        from reductions.validation.validate import Job

        job = Job(to, "search", _SECONDS_EACH if timeout is None else timeout, three_sat, scramble)
        raise typer.Exit(_hunt(job, Path(output), per_ratio, variables, jobs))
    if timeout is not None or three_sat or scramble is not None:
        raise InputError("--timeout, --three-sat and --scramble need --to")
    import_extra("matplotlib", "bench")
    raise typer.Exit(_transition(Path(output), per_ratio, variables, jobs))


def _hunt(job: "Job", folder: Path, per_ratio: int, variables: int, jobs: int | None) -> int:
    """Stop at the first counterexample; return the exit code."""
    from reductions.sources.sat import probes
    from reductions.validation.campaign import SavedHunts

    hunts = SavedHunts(folder)
    console.require_output(hunts.path)
    formulas, code = probes(per_ratio, variables), 0
    for part in job.each():
        try:
            with console.working_on("starting") as show:
                found = hunts.run(part, formulas, jobs, lambda n, total: show(f"[{n}/{total}]"))
        except BaseException:
            if hunts.has_saved:
                say(f"a counterexample, perhaps not minimal, is in {hunts.path}")
            raise
        for line in str(found).splitlines():
            say(line)
        if found.found:
            say(f"the formula is in {hunts.path}")
            return console.DISAGREEMENT
        if found.undecided:
            code = console.UNDECIDED
    if hunts.path.exists():
        console.warn(f"{hunts.path} is from an earlier run")
    return code


def _transition(folder: Path, per_ratio: int, variables: int, jobs: int | None) -> int:
    """Write transition.csv and its plots; return the exit code."""
    from reductions.validation.campaign import FRECHET, phase_transition
    from sat2stat import plots
    from sat2stat.bench.scores import csv_text
    from stationarity.files import output

    table, *pictures = (folder / f"transition.{suffix}" for suffix in ("csv", "png", "pdf"))
    output.require_side_file(table, b"ratio,PySAT,")
    for picture in pictures:
        output.require_side_file(picture, plots.MARK)
    folder.mkdir(parents=True, exist_ok=True)
    saved = folder / "disagreements"
    with console.working_on("starting") as show:
        found = phase_transition(
            per_ratio, variables, saved, jobs, lambda n, total: show(f"[{n}/{total}]")
        )
    axes = plots.new_axes("clauses per variable", "fraction of the formulas")
    title = f"Random 3-SAT, {variables} variables, {per_ratio} formulas a ratio"
    _draw(axes, FRECHET, found.shares, title)
    with output.together([table, *pictures]):
        output.write_text(table, csv_text(["ratio", "PySAT", *FRECHET], found.shares))
        for picture in pictures:
            plots.save(axes.figure, picture)
    say(f"{found.validations} validations, {found.failed} failed; the plot is {pictures[0]}")
    return console.DISAGREEMENT if found.failed else 0


def _draw(axes: Any, names: list[str], shares: list[list[float]], title: str) -> None:
    ratios, unsatisfiable, *stationary = zip(*shares, strict=True)
    axes.plot(ratios, unsatisfiable, color="lightgrey", linewidth=7, label="UNSAT (PySAT)")
    for index, (name, own) in enumerate(zip(names, stationary, strict=True)):
        style = {"markersize": 14 - 1.8 * index, "fillstyle": "none"}
        axes.plot(ratios, own, "o", label=f"stationary ({name})", **style)
    axes.set_title(title, fontsize=10)
    axes.legend(fontsize=9, labelspacing=0.8)
