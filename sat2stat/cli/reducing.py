"""The commands on reductions: `reduce`, `decode`, `reductions`, `validate` and `campaign`."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sat2stat import __version__
from sat2stat.cli import console
from sat2stat.cli.console import Batch, argument, flag, option, output_option, say
from solvers.kernel.errors import InputError, LimitError, import_extra, located

if TYPE_CHECKING:
    from reductions.chain import Chain
    from reductions.instance import Instance
    from reductions.sources import Source
    from reductions.validation.trial import Validation

FORMULA = argument("FILE", "A DIMACS file, one of --from, or -.")
KIND = option("KIND", "{reductions}, or FILE.py:FUNCTION.")
FROM = option("SOURCE", "{sources}, or FILE.py:NAME. By default sat.", name="--from")
K = option("K", "The source's parameter, if it has one.")
THREE_SAT = flag("--three-sat", "First give every clause exactly three literals.")
SCRAMBLE = option("SEED", "Hide the clauses by a change of variables.")
IGNORE_HEADER = flag("--ignore-header", "Read a file with fewer clauses than it declares.")
DENSE = flag("--dense", "Make the scrambling matrix dense.")

SAMPLE = Path(__file__).parent.parent / "sample.cnf"
_SECONDS_EACH = 10  # a small formula takes milliseconds
_HEADINGS = ("verdict", "agree", "certificate", "seconds")
_CELLS = "{:<14}  {:<5}  {:<11} {:>7}"
_COLUMNS = ("name", "from", "to", "proves", "size", "credit")


def reduce(
    cnf: str = FORMULA,
    to: str | None = KIND,
    source: str | None = FROM,
    k: str | None = K,
    output: str = output_option("FILE", "- is standard output.", default="-"),
    three_sat: bool = THREE_SAT,
    scramble: int | None = SCRAMBLE,
    dense: bool = DENSE,
    ignore_header: bool = IGNORE_HEADER,
) -> None:
    """Write the stationarity problem of a formula, a graph, a matrix or numbers."""
    from reductions.chain import chain_of
    from stationarity.problems.problem_file import problem_text, save_problem

    if output != "-":
        console.require_output(
            output, cnf, *((name or "").rpartition(":")[0] for name in (to, source))
        )
    chain = chain_of(to, source, three_sat, scramble, dense)
    instance = _instance(cnf, chain, k, ignore_header)
    if instance.chain[2:]:
        print(_chain_line(instance.chain), file=sys.stderr)
    problem = instance.problem
    problem.provenance = {"source": os.path.basename(cnf), **problem.provenance}
    if output == "-":
        console.write(problem_text(problem))
    else:
        save_problem(problem, output)


def decode(
    cnf: str = FORMULA,
    direction: str = argument(
        "DIRECTION", "A solver's output, a file of numbers or JSON; -; or numbers such as 1,-1,1/2."
    ),
    to: str | None = KIND,
    source: str | None = FROM,
    k: str | None = K,
    three_sat: bool = THREE_SAT,
    scramble: int | None = SCRAMBLE,
    dense: bool = DENSE,
    ignore_header: bool = IGNORE_HEADER,
    floats: str = console.FLOATS,
    as_json: bool = console.JSON,
) -> None:
    """Turn a solver's answer or a descent direction into a checked solution."""
    from reductions.chain import chain_of
    from reductions.instance import InvalidWitness, decode_text
    from reductions.sources import k_of, plain
    from stationarity.exact.solver_output import read_source

    if cnf == direction == "-":
        raise InputError("only one input can be standard input")
    chain = chain_of(to, source, three_sat, scramble, dense)
    instance = _instance(cnf, chain, k, ignore_header)
    try:
        with located(direction[:200]):
            assignment = decode_text(instance, read_source(direction), floats)
    except InvalidWitness as error:
        console.stop(console.DISAGREEMENT, str(error))
    if assignment is None:
        console.complain("the solver gave up or proved nothing, and left no model that decodes")
        console.stop(console.UNDECIDED)
    start, head = chain.source, {"file": cnf, "reduction": to or instance.reduction}
    if not as_json:
        say(*start.solution_text(assignment).splitlines())
    elif start.name == "sat":
        console.say_json({**head, "assignment": assignment})
    else:
        given = {"chain": instance.chain, "k": k_of(start, instance.formula)}
        console.say_json({**head, **given, "solution": plain(assignment)})


def reductions(
    source: str | None = option(
        "SOURCE", "Only the chain from this, or FILE.py:NAME.", name="--from"
    ),
    plot: str | None = option("FILE", "Draw their graph: .png, .pdf or .svg."),
    as_json: bool = console.JSON,
) -> None:
    """List the reductions: what each proves, its size, and whose result it is."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from reductions.catalogue import CATALOGUE
    from reductions.chain import chain_of, graph_of, node_of

    listed = [r for r in CATALOGUE.values() if source in (None, r.source.name)]
    if source not in (None, "sat"):
        listed = list(chain_of(None, source).links)
    if plot is not None:
        console.require_output(plot)
        import_extra("matplotlib", "bench")
        from sat2stat import plots

        plots.save(plots.reduction_graph(graph_of(listed)), plot)
    rows = [
        (r.name, r.source.name, node_of(r.target)[0], r.proves, r.size, r.credit) for r in listed
    ]
    if as_json:
        for row in rows:
            console.say_json(dict(zip(_COLUMNS, row, strict=True)))
        return
    columns = (Column(name, no_wrap=name in _COLUMNS[:3], overflow="fold") for name in _COLUMNS)
    table = Table(*columns, box=box.ASCII2, show_edge=False, show_lines=True, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(console.printable(cell)) for cell in row))
    screen = Console(width=max(100, shutil.get_terminal_size((120, 0)).columns), color_system=None)
    with screen.capture() as shown:
        screen.print(table)
    say(*map(str.rstrip, shown.get().splitlines()))


def _reader(source: "Source", k: str | None, ignore_header: bool) -> Callable[[str], Any]:
    """Reads an instance's file, and prints its warnings. The options are checked at once."""
    from reductions.sources import checked_k
    from reductions.sources.dimacs import read_dimacs

    value = checked_k(source, k)
    if ignore_header and source.name != "sat":
        raise InputError("--ignore-header is for formulas")

    def read(path: str) -> Any:
        given = read_dimacs(path, ignore_header=True) if ignore_header else source.read(path, value)
        for warning in source.warnings(given):
            console.warn(f"{path}: {warning}")
        return given

    return read


def _instance(file: str, chain: "Chain", k: str | None, ignore_header: bool) -> "Instance":
    from reductions.instance import reduced

    given = _reader(chain.source, k, ignore_header)(file)
    with located(file):
        return reduced(given, chain)


def _chain_line(stops: Iterable[str]) -> str:
    return console.printable("chain: " + " -> ".join(stops))


def validate(
    inputs: list[str] | None = argument(
        "FILE...", "DIMACS files or those of --from, folders, or -.", default=None
    ),
    to: str | None = option(
        "KINDS",
        "Names or FILE.py:FUNCTION, with commas between; or all. "
        "By default plt,nnt,anft, or with --from the shortest chain.",
    ),
    source: str | None = FROM,
    k: str | None = K,
    engine: str = console.ENGINE,
    timeout: float | None = console.TIMEOUT,
    three_sat: bool = THREE_SAT,
    scramble: int | None = SCRAMBLE,
    ignore_header: bool = IGNORE_HEADER,
    sample: bool = flag("--sample", "Use the bundled formula."),
    reproducers: str = option(
        "FOLDER", "Where to save a disagreement.", default="sat2stat-disagreements"
    ),
    jobs: int | None = option("N", "Runs at once; default 1, or all that Dask has.", min=1),
    scheduler: str | None = console.SCHEDULER,
    as_json: bool = console.JSON,
    verbose: bool = console.VERBOSE,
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
    read = _reader(job.source, k, ignore_header)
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
    output: str = output_option("FOLDER"),
    per_ratio: int | None = option("N", "Formulas at each of 21 ratios (100).", min=1, max=10**4),
    variables: int | None = option("N", "Of a random formula (15).", min=3, max=250),
    jobs: int | None = console.JOBS,
    to: str | None = option("KIND", "Hunt for a counterexample to this, or FILE.py:FUNCTION."),
    source: str | None = FROM,
    timeout: float | None = console.TIMEOUT,
    three_sat: bool = THREE_SAT,
    scramble: int | None = SCRAMBLE,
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
            console.stop(console.DISAGREEMENT if found.failed else 0)
        seconds = _SECONDS_EACH if timeout is None else timeout
        job = job_of(to, source, "search", seconds, three_sat, scramble)
        say(*(_chain_line(chain.stops) for chain in job.chains if chain.links[1:]))
        for hunt in hunts(run, job, sizes):
            say(*str(hunt).splitlines())
            if hunt.found or hunt.undecided:
                code = console.DISAGREEMENT if hunt.found else console.UNDECIDED
    console.stop(code)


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
            say(_chain_line(row.chain))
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
            say("")
            say(
                f"{counts[True]} agree, {counts[False]} disagree, {counts[None]} unknown; "
                f"{self._valid} of {counts.total()} with a valid certificate"
            )
            if refused := sorted(self.refused):  # in a long run, the errors have scrolled away
                more = f" and {len(refused) - 1} more" if len(refused) > 1 else ""
                say(f"not fully validated, for the errors above: {refused[0]}{more}")
