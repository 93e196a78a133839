"""The `generate` command."""

from collections import Counter
from typing import Annotated

import typer

from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import InputError, Sat2StatError


def generate(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="{families}; a mix ({recipes}); or files and folders of formulas, of problems "
            "or, with max-cut, of DIMACS graphs.",
        ),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="SUITE", help="A new or old suite.")
    ],
    sizes: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="By default, three small ones.")
    ] = None,
    hardness: Annotated[
        float | None, typer.Option(metavar="S", help="Find the size that costs about S seconds.")
    ] = None,
    tester: Annotated[
        str | None, typer.Option(metavar="T", help="Whom it costs, as in bench; default search.")
    ] = None,
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, max=10**6, help="Instances of each size.")
    ] = 2,
    first_seed: Annotated[int, typer.Option(metavar="SEED", min=0)] = 0,
    to: Annotated[
        str,
        typer.Option(metavar="KINDS", help="Reductions for formulas, all, or file.py:function."),
    ] = "plt",
    ratio: Annotated[
        float | None, typer.Option(metavar="R", help="Constraints per variable.")
    ] = None,
    width: Annotated[
        int | None, typer.Option(metavar="K", help="Clause width, or colours.")
    ] = None,
    margin: Annotated[
        float | None, typer.Option(metavar="M", help="Distance from the threshold.")
    ] = None,
    three_sat: console.ThreeSat = False,
    scramble: Annotated[
        bool, typer.Option("--scramble", help="Change variables sparsely.")
    ] = False,
    dense: Annotated[bool, typer.Option("--dense", help="Change variables densely.")] = False,
    notion: Annotated[
        str | None,
        typer.Option(
            metavar="frechet|clarke|limiting", help="For problem files; by default their own."
        ),
    ] = None,
    eps: Annotated[
        str | None, typer.Option(metavar="E", help="For problem files; by default their own.")
    ] = None,
    floats: console.Floats = "decimal",
    timeout: Annotated[
        float, typer.Option(metavar="S", help="Seconds to build and answer each; 0 only builds.")
    ] = 60,
    verbose: console.Verbose = False,
) -> None:
    """Generate a suite of instances with a manifest of their answers. The same command resumes."""
    from sat2stat.suites import generation
    from solvers.kernel.deadline import OutOfTime

    batch = console.Batch(as_json=False)

    def skipped(reason: Sat2StatError) -> None:
        if isinstance(reason, InputError):
            batch.refuse(output, reason)
            return
        console.warn(str(reason))
        if isinstance(reason, OutOfTime):
            batch.note(console.UNDECIDED)

    try:
        numbers = None if sizes is None else [int(size) for size in sizes.split(",")]
    except ValueError:
        raise InputError(f"--sizes: expected integers with commas between, not {sizes!r}") from None
    with console.working_on("generating") as show:
        entries = generation.generate(
            sources,
            output,
            sizes=numbers,
            seeds=range(first_seed, first_seed + seeds),
            to=to,
            ratio=ratio,
            width=width,
            margin=margin,
            three_sat=three_sat,
            scramble=scramble,
            dense=dense,
            notion=notion,
            eps=eps,
            floats=floats,
            hardness=hardness,
            tester=tester,
            timeout=timeout,
            progress=lambda entry: show(f"{entry.family}, size {entry.size}"),
            skipped=skipped,
            found=lambda trial: say(f"{trial}; --sizes {trial.size} makes the same instances"),
        )
    for remark in dict.fromkeys(
        f"{entry.options['source']}: {warning}"
        for entry in entries
        for warning in entry.options.get("warnings", ())
    ):
        console.warn(remark)
    answers = Counter(entry.answer for entry in entries)
    counts = ", ".join(f"{count} {answer}" for answer, count in sorted(answers.items()))
    say(f"{output}: {len(entries)} instances" + (f" ({counts})" if counts else ""))
    batch.finish()
