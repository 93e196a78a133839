"""The `validate` and `campaign` commands."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sat2stat import __version__
from sat2stat.cli import console
from sat2stat.cli.console import Batch, say
from sat2stat.cli.formulas import reader
from solvers.kernel.errors import InputError, LimitError, import_extra

if TYPE_CHECKING:
    from reductions.sources import Source
    from reductions.validation.trial import Validation

SAMPLE = Path(__file__).parent.parent / "sample.cnf"
_SECONDS_EACH = 10  # a small formula takes milliseconds
_HEADINGS = ("verdict", "agree", "certificate", "seconds")
_CELLS = "{:<14}  {:<5}  {:<11} {:>7}"


def validate(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="DIMACS files or those of --from, folders, or -."),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="KINDS",
            help="Names or FILE.py:FUNCTION, with commas between; or all. "
            "By default plt,nnt,anft, or with --from the shortest chain.",
        ),
    ] = None,
    source: console.From = None,
    k: console.K = None,
    engine: console.Engine = "search",
    timeout: console.Timeout = None,
    three_sat: console.ThreeSat = False,
    scramble: console.Scramble = None,
    ignore_header: console.IgnoreHeader = False,
    sample: Annotated[bool, typer.Option("--sample", help="Use the bundled formula.")] = False,
    reproducers: Annotated[
        str, typer.Option(metavar="FOLDER", help="Where to save a disagreement.")
    ] = "sat2stat-disagreements",
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Runs at once; default 1, or all that Dask has."),
    ] = None,
    scheduler: console.Scheduler = None,
    as_json: console.Json = False,
    verbose: console.Verbose = False,
) -> None:
    """Reduce instances, test them, check the proofs and compare with an independent oracle."""
    from reductions.validation.trial import Validation
    from reductions.validation.validate import job_of

    if not inputs and not sample:
        raise InputError(
            "name files or folders" if source else "name DIMACS files or folders, or try --sample"
        )
    job = job_of(to, source, engine, timeout, three_sat, scramble, reproducers)
    if sample and job.source.name != "sat":
        raise InputError(f"--sample is a formula, and no instance of {job.source.name}")
    read = reader(job.source, k, ignore_header)
    batch = Batch(as_json)
    paths = {SAMPLE.name: str(SAMPLE)} if sample else {}
    paths |= {name: name for name in batch.expand(inputs or (), job.source.suffixes)}
    table = _Table(paths, [chain.name for chain in job.chains], job.source)
    warned: dict[str, int] = {}
    rows = job.run(_read(job.source, paths, read, warned), jobs, scheduler)
    total = len(paths) * len(job.chains)
    with closing(rows):
        for number in count(1):
            with console.working_on(f"[{min(number, total)}/{total}] validating"):
                name, row = next(rows, ("", None))
            if row is None:
                break
            if isinstance(row, Validation):
                if as_json:
                    console.say_json(row.to_json())
                else:
                    table.add(row)
                _report(row, row.warnings[warned[name] :], batch)
            elif isinstance(row, LimitError) and to == "all" and name in warned:
                console.warn(f"{row}; skipped")
            else:
                batch.refuse(name, row)
                table.refused.add(name)
    table.close()
    batch.finish()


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
    from reductions.validation.validate import job_of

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
        job = job_of(to, source, "search", seconds, three_sat, scramble)
        for chain in job.chains:
            if chain.links[1:]:
                say(console.chain_line(chain.stops))
        for hunt in hunts(run, job, sizes):
            for line in str(hunt).splitlines():
                say(line)
            if hunt.found or hunt.undecided:
                code = console.DISAGREEMENT if hunt.found else console.UNDECIDED
    raise typer.Exit(code)


def _read(
    source: "Source", paths: dict[str, str], read: Callable[[str], object], warned: dict[str, int]
) -> Iterator[tuple[str, object]]:
    """Each file's instance, or why it has none. `warned` counts the warnings of those read."""
    for name, path in paths.items():
        try:
            given = read(path)
        except (InputError, MemoryError) as error:
            yield name, error
        else:
            for warning in source.warnings(given):
                console.warn(f"{name}: {warning}")
            warned[name] = len(source.warnings(given))
            yield name, given


def _report(row: "Validation", warnings: tuple[str, ...], batch: Batch) -> None:
    from reductions.validation.trial import is_undecided

    for warning in warnings:
        console.warn(f"{row.file}: {row.reduction}: {warning}")
    for fault in row.faults:
        console.complain(f"{row.file}: {row.reduction}: {fault}")
    if row.error:
        console.complain(f"{row.file}: {row.reduction} could not run: {row.error}")
        batch.note(console.BAD_INPUT)
    if row.reproducer:
        console.complain(f"the files that reproduce this are in {row.reproducer}")
    if row.faults:
        batch.note(console.DISAGREEMENT)
    elif is_undecided(row):
        batch.note(console.UNDECIDED)


class _Table:
    """Prints each row as it finishes, so that an interrupt loses nothing."""

    def __init__(self, files: Iterable[str], reductions: Iterable[str], source: "Source") -> None:
        self._source = source
        self._width = max(map(len, ["file", *files]))
        self._reduction_width = max(map(len, ["anft-chain", *reductions]))
        self._agreements: Counter[bool | None] = Counter()
        self._valid = 0
        self._chains: set[tuple[str, ...]] = set()
        self.refused: set[str] = set()

    def add(self, row: "Validation") -> None:
        if row.chain[2:] and row.chain not in self._chains:
            self._chains.add(row.chain)
            say(console.chain_line(row.chain))
        if not self._agreements:
            oracle = "PySAT" if self._source.oracle_name == "PySAT" else "oracle"
            self._line("file", "reduction", self._source.size_names, oracle, *_HEADINGS)
        self._agreements[row.agree] += 1
        if row.error:
            self.refused.add(str(row.file))
        self._valid += row.certificate == "valid"
        self._line(
            str(row.file),
            row.reduction,
            row.size.values(),
            "unknown" if row.sat is None else self._source.no_and_yes[row.sat],
            "error" if row.error else row.verdict,
            {True: "yes", False: "NO", None: "-"}[row.agree],
            row.certificate,
            f"{row.seconds['reduce'] + row.seconds['test'] + row.seconds['check']:.2f}",
        )

    def _line(
        self, file: str, reduction: str, size: Iterable[object], answer: str, *cells: object
    ) -> None:
        widths = (max(6, len(name)) for name in self._source.size_names)
        counts = "".join(f" {count:>{width}}" for count, width in zip(size, widths, strict=True))
        names = f"{file:<{self._width}}  {reduction:<{self._reduction_width}}"
        answer = answer.ljust(max(map(len, ["unknown", *self._source.no_and_yes])))
        say(f"{names}{counts}  {answer} {_CELLS.format(*cells)}")

    def close(self) -> None:
        if counts := self._agreements:
            say()
            say(
                f"{counts[True]} agree, {counts[False]} disagree, {counts[None]} unknown; "
                f"{self._valid} of {counts.total()} with a valid certificate"
            )
            if refused := sorted(self.refused):  # in a long run, the errors have scrolled away
                more = f" and {len(refused) - 1} more" if len(refused) > 1 else ""
                say(f"not fully validated, for the errors above: {refused[0]}{more}")
