"""The `generate` command."""

from collections import Counter
from typing import Any

from sat2stat.cli import console
from sat2stat.cli.console import argument, option, output_option, say
from solvers.kernel.errors import InputError, Sat2StatError

SWITCH = "[no,yes]"
"""The metavar of an option that means yes when it stands alone."""
_PYTHON_ONLY = ("sources", "source", "folder", "progress", "skipped", "found")


def generate(
    sources: list[str] = argument(
        "SOURCE...",
        "{families}; a mix ({recipes}); files and folders of formulas, of problems or "
        "of what --from names; or FILE.py:FUNCTION, a family of your own, whose "
        "keywords are options too.",
    ),
    output: str = output_option("SUITE", "A new or old suite."),
    sizes: str | None = option("N,N,...", "By default, three small ones."),
    hardness: float | None = option("S", "Find the size that costs about S seconds."),
    tester: str | None = option("T", "Whom it costs, as in bench; default search."),
    seeds: str | None = option("N", "How many seeds, by default 2; or a list."),
    first_seed: int = option("SEED", default=0, min=0),
    to: str | None = option("KINDS", "Reductions (default plt), all, or file.py:function."),
    source: str | None = option("PROBLEM", "What the files hold; see `reductions`.", name="--from"),
    k: str | None = option("K,K,...", "That problem's parameter."),
    ratio: str | None = option("R,R,...", "Constraints per variable."),
    width: str | None = option("K,K,...", "Clause width, colours, or cheap pairs."),
    margin: str | None = option("M,M,...", "Distance from the threshold."),
    three_sat: str | None = option(SWITCH, "Split long clauses first."),
    scramble: str | None = option(SWITCH, "Change variables sparsely."),
    dense: str | None = option(SWITCH, "Change variables densely."),
    notion: str | None = option(
        "frechet|clarke|limiting|sharp", "For problem files and families of functions."
    ),
    eps: str | None = option("E,E,...", "Likewise."),
    floats: str = console.FLOATS,
    timeout: float = option("S", "Seconds to build and answer each; 0 only builds.", default=60),
    verbose: bool = console.VERBOSE,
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
