"""The `validate` command."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sat2stat.cli import console
from sat2stat.cli.console import Batch, say
from solvers.kernel.errors import InputError

if TYPE_CHECKING:
    from reductions.validation import Validation

SAMPLE = Path(__file__).parent.parent / "sample.cnf"
_HEADINGS = ("reduction", "vars", "clauses", "PySAT", "verdict", "agree", "certificate", "seconds")
_CELLS = "{:<10} {:>6} {:>7}  {:<7} {:<14}  {:<5}  {:<11} {:>7}"


def validate(
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="CNF...", help="DIMACS files, folders, or -.")
    ] = None,
    to: Annotated[
        str, typer.Option(metavar="KINDS", help="Reductions, with commas between; or all.")
    ] = "plt,nnt,anft",
    engine: console.Engine = "search",
    timeout: console.Timeout = None,
    three_sat: console.ThreeSat = False,
    scramble: console.Scramble = None,
    ignore_header: console.IgnoreHeader = False,
    sample: Annotated[bool, typer.Option("--sample", help="Use the bundled formula.")] = False,
    reproducers: Annotated[
        str, typer.Option(metavar="FOLDER", help="Where to save a disagreement.")
    ] = "sat2stat-disagreements",
    as_json: console.Json = False,
    verbose: console.Verbose = False,
) -> None:
    """Reduce formulas, test them, check the proofs and compare with PySAT."""
    from reductions.dimacs import read_dimacs
    from reductions.validation import Job, Validation

    if not inputs and not sample:
        raise InputError("name DIMACS files or folders, or try --sample")
    job = Job(to, engine, timeout, three_sat, scramble, reproducers)
    batch = Batch(as_json)
    paths = {SAMPLE.name: str(SAMPLE)} if sample else {}
    paths |= {name: name for name in batch.expand(inputs or (), (".cnf", ".dimacs"))}
    table = _Table(max(map(len, paths), default=0))
    for number, (name, path) in enumerate(paths.items(), 1):
        try:
            formula = read_dimacs(path, ignore_header=ignore_header)
            for warning in formula.warnings:
                console.warn(f"{name}: {warning}")
            rows = job.run(formula, name)
            for reduction in job.reductions:
                with console.working_on(f"[{number}/{len(paths)}] {name}: {reduction.name}"):
                    row = next(rows)
                if isinstance(row, Validation):
                    console.say_json(row.to_json()) if as_json else table.add(row)
                    _report(row, row.warnings[len(formula.warnings) :], batch)
                elif job.skips_oversized:
                    console.warn(f"{row}; skipped")
                else:
                    batch.refuse(name, row)
        except (InputError, MemoryError) as error:
            batch.refuse(name, error)
    table.close()
    batch.finish()


def _report(row: "Validation", warnings: tuple[str, ...], batch: Batch) -> None:
    for warning in warnings:
        console.warn(f"{row.file}: {row.reduction}: {warning}")
    for fault in row.faults:
        console.complain(f"{row.file}: {row.reduction}: {fault}")
    if row.reproducer:
        console.complain(f"the files that reproduce this are in {row.reproducer}")
    if row.faults:
        batch.note(console.DISAGREEMENT)
    elif row.agree is None or (row.certificate == "none" and row.seconds["check"]):
        batch.note(console.UNDECIDED)


class _Table:
    """Prints each row as it finishes, so that an interrupt loses nothing."""

    def __init__(self, width: int) -> None:
        self._width = max(width, len("file"))
        self._agreements: Counter[bool | None] = Counter()
        self._valid = 0

    def add(self, row: "Validation") -> None:
        if not self._agreements:
            self._line("file", *_HEADINGS)
        self._agreements[row.agree] += 1
        self._valid += row.certificate == "valid"
        self._line(
            str(row.file),
            row.reduction,
            row.variables,
            row.clauses,
            {True: "SAT", False: "UNSAT", None: "unknown"}[row.sat],
            row.verdict,
            {True: "yes", False: "NO", None: "-"}[row.agree],
            row.certificate,
            f"{row.seconds['reduce'] + row.seconds['test'] + row.seconds['check']:.2f}",
        )

    def _line(self, file: str, *cells: object) -> None:
        say(f"{file:<{self._width}}  {_CELLS.format(*cells)}")

    def close(self) -> None:
        if counts := self._agreements:
            say()
            say(
                f"{counts[True]} agree, {counts[False]} disagree, {counts[None]} unknown; "
                f"{self._valid} of {counts.total()} with a valid certificate"
            )
