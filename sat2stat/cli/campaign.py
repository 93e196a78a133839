"""The `campaign` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import InputError, import_extra

if TYPE_CHECKING:
    from reductions.sources.cnf import Cnf
    from reductions.trials import FormulaTrial

_SECONDS_EACH = 10  # a small formula takes milliseconds
_MARK = "c a counterexample found by sat2stat campaign\n"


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
        from reductions.catalogue import reduction_named, reduction_names, require_scrambling
        from reductions.trials import FormulaTrial
        from solvers.kernel.deadline import Deadline

        Deadline(timeout)
        seconds = _SECONDS_EACH if timeout is None else timeout
        reductions = [*map(reduction_named, reduction_names(to))]
        for reduction in reductions:
            require_scrambling(reduction, scramble)
        trials = [FormulaTrial(r, "search", seconds, three_sat, scramble) for r in reductions]
        raise typer.Exit(_hunt(trials, Path(output), per_ratio, variables, jobs))
    if timeout is not None or three_sat or scramble is not None:
        raise InputError("--timeout, --three-sat and --scramble need --to")
    import_extra("matplotlib", "bench")
    from sat2stat.validation_campaign import run_validation_campaign

    with console.working_on("starting") as show:
        made, failed = run_validation_campaign(
            Path(output), per_ratio, variables, jobs, lambda done, total: show(f"[{done}/{total}]")
        )
    say(f"{made} validations, {failed} failed; the plot is {Path(output, 'transition.png')}")
    raise typer.Exit(console.DISAGREEMENT if failed else 0)


def _hunt(
    trials: list["FormulaTrial"], folder: Path, per_ratio: int, variables: int, jobs: int | None
) -> int:
    """Stop at the first counterexample; return the exit code."""
    from reductions.probes import probes, smaller_formulas
    from reductions.sources.dimacs import dimacs_text
    from sat2stat.counterexamples import search
    from stationarity.files.output import require_side_file, write_text

    path = folder / "counterexample.cnf"
    require_side_file(path, _MARK.encode())
    folder.mkdir(parents=True, exist_ok=True)
    console.require_output(path)
    formulas, code = probes(per_ratio, variables), 0
    kept: list[Cnf] = []

    def keep(formula: "Cnf") -> None:
        write_text(path, _MARK + dimacs_text(formula))
        kept.append(formula)

    for trial in trials:
        try:
            with console.working_on("starting") as show:
                found = search(
                    trial,
                    formulas,
                    smaller_formulas,
                    jobs,
                    lambda n: show(f"[{n}/{len(formulas)}]"),
                    keep,
                )
        except BaseException:
            if kept:
                say(f"a counterexample, perhaps not minimal, is in {path}")
            raise
        for line in str(found).splitlines():
            say(line)
        if found.found:
            say(f"the formula is in {path}")
            return console.DISAGREEMENT
        if found.undecided:
            code = console.UNDECIDED
    if path.exists():
        console.warn(f"{path} is from an earlier run")
    return code
