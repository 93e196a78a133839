"""The `generate` command."""

from collections import Counter
from typing import Annotated, Any

import typer

from sat2stat.cli import console
from sat2stat.cli.console import say
from solvers.kernel.errors import InputError, Sat2StatError

SWITCH = "[no,yes]"
"""The metavar of an option that means yes when it stands alone."""
_PYTHON_ONLY = ("sources", "source", "folder", "progress", "skipped", "found")


def _switch(help_text: str) -> Any:
    return typer.Option(metavar=SWITCH, help=help_text)


def generate(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="{families}; a mix ({recipes}); files and folders of formulas, of problems or "
            "of what --from names; or FILE.py:FUNCTION, a family of your own, whose "
            "keywords are options too.",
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
        str | None, typer.Option(metavar="N", help="How many seeds, by default 2; or a list.")
    ] = None,
    first_seed: Annotated[int, typer.Option(metavar="SEED", min=0)] = 0,
    to: Annotated[
        str | None,
        typer.Option(metavar="KINDS", help="Reductions (default plt), all, or file.py:function."),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="PROBLEM", help="What the files hold; see `reductions`."),
    ] = None,
    k: Annotated[
        str | None, typer.Option("--k", metavar="K,K,...", help="That problem's parameter.")
    ] = None,
    ratio: Annotated[
        str | None, typer.Option(metavar="R,R,...", help="Constraints per variable.")
    ] = None,
    width: Annotated[
        str | None, typer.Option(metavar="K,K,...", help="Clause width, colours, or cheap pairs.")
    ] = None,
    margin: Annotated[
        str | None, typer.Option(metavar="M,M,...", help="Distance from the threshold.")
    ] = None,
    three_sat: Annotated[str | None, _switch("Split long clauses first.")] = None,
    scramble: Annotated[str | None, _switch("Change variables sparsely.")] = None,
    dense: Annotated[str | None, _switch("Change variables densely.")] = None,
    notion: Annotated[
        str | None,
        typer.Option(
            metavar="frechet|clarke|limiting|sharp",
            help="For problem files and families of functions.",
        ),
    ] = None,
    eps: Annotated[str | None, typer.Option(metavar="E,E,...", help="Likewise.")] = None,
    floats: console.Floats = "decimal",
    timeout: Annotated[
        float, typer.Option(metavar="S", help="Seconds to build and answer each; 0 only builds.")
    ] = 60,
    verbose: console.Verbose = False,
) -> None:
    """Generate a suite of instances with a manifest of their answers. The same command resumes.

    Options take lists, as in --ratio 3,4.26,6. An instance is made for each combination.
    """
    from sat2stat.suites import generation
    from sat2stat.suites.options import parsed
    from solvers.kernel.deadline import OutOfTime

    batch = console.Batch(as_json=False)

    def skipped(reason: Sat2StatError) -> None:
        if isinstance(reason, InputError):
            batch.refuse(output, reason)
            return
        console.warn(str(reason))
        if isinstance(reason, OutOfTime):
            batch.note(console.UNDECIDED)

    sources, texts = _with_own_options(sources)
    texts |= {"sizes": sizes, "ratio": ratio, "width": width, "margin": margin}
    texts |= {"three_sat": three_sat, "scramble": scramble, "dense": dense}
    options: dict[str, Any] = {key: parsed(text) for key, text in texts.items() if text is not None}
    with console.working_on("generating") as show:
        entries = generation.generate(
            sources,
            output,
            seeds=_seeds(None if seeds is None else parsed(seeds), first_seed),
            to=to,
            source=source,
            k=None if k is None else k.split(","),
            notion=None if notion is None else notion.split(","),
            eps=None if eps is None else eps.split(","),
            floats=floats,
            hardness=hardness,
            tester=tester,
            timeout=timeout,
            progress=lambda entry: show(f"{entry.family}, size {entry.size}"),
            skipped=skipped,
            found=lambda trial: say(f"{trial}; --sizes {trial.size} makes the same instances"),
            **options,
        )
    for remark in dict.fromkeys(
        f"{entry.options['source']}: {warning}"
        for entry in entries
        if entry.seed is None
        for warning in entry.options.get("warnings", ())
    ):
        console.warn(remark)
    answers = Counter(entry.answer for entry in entries)
    counts = ", ".join(f"{count} {answer}" for answer, count in sorted(answers.items()))
    say(f"{output}: {len(entries)} instances" + (f" ({counts})" if counts else ""))
    batch.finish()


def _with_own_options(words: list[str]) -> tuple[list[str], dict[str, str | None]]:
    """The options that the parser does not know arrive among the sources."""
    sources, rest = [], iter(words)
    options: dict[str, str | None] = {}
    for word in rest:
        if not word.startswith("--"):
            sources.append(word)
            continue
        name, is_joined, text = word[2:].partition("=")
        if name in _PYTHON_ONLY:
            raise InputError(f"none of these sources has the option {name}")
        if not is_joined and (text := next(rest, "--")).startswith("--"):
            raise InputError(f"{word}: no such option, or it lacks its value")
        if (name := name.replace("-", "_")) in options:
            raise InputError(f"{word}: is given twice; put commas between its values")
        options[name] = text
    if not sources:
        raise InputError("name a family or a file")
    return sources, options


def _seeds(given: list[Any] | None, first: int) -> Any:
    if given is None:
        return range(first, first + 2) if first else None
    if len(given) > 1:
        if first:
            raise InputError("--first-seed goes with a number of seeds, not with a list")
        return given
    if not (given and isinstance(given[0], int) and 1 <= given[0] <= 10**6):
        raise InputError("--seeds: expected a number from 1 to 1000000, or a list of seeds")
    return range(first, first + given[0])
