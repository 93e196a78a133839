"""The `reduce`, `decode` and `reductions` commands."""

import os
import shutil
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sat2stat.cli import console
from solvers.kernel.errors import InputError, import_extra, located

if TYPE_CHECKING:
    from reductions.chain import Chain
    from reductions.instance import Instance
    from reductions.sources import Source

Formula = Annotated[str, typer.Argument(metavar="FILE", help="A DIMACS file, one of --from, or -.")]
Kind = Annotated[
    str | None, typer.Option(metavar="KIND", help="{reductions}, or FILE.py:FUNCTION.")
]
Dense = Annotated[bool, typer.Option("--dense", help="Make the scrambling matrix dense.")]
_COLUMNS = ("name", "from", "to", "proves", "size", "credit")


def reduce(
    cnf: Formula,
    to: Kind = None,
    source: console.From = None,
    k: console.K = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="- is standard output.")
    ] = "-",
    three_sat: console.ThreeSat = False,
    scramble: console.Scramble = None,
    dense: Dense = False,
    ignore_header: console.IgnoreHeader = False,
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
        print(console.chain_line(instance.chain), file=sys.stderr)
    problem = instance.problem
    problem.provenance = {"source": os.path.basename(cnf), **problem.provenance}
    if output == "-":
        console.write(problem_text(problem))
    else:
        save_problem(problem, output)


def decode(
    cnf: Formula,
    direction: Annotated[
        str,
        typer.Argument(
            metavar="DIRECTION",
            help="A solver's output, a file of numbers or JSON; -; or numbers such as 1,-1,1/2.",
        ),
    ],
    to: Kind = None,
    source: console.From = None,
    k: console.K = None,
    three_sat: console.ThreeSat = False,
    scramble: console.Scramble = None,
    dense: Dense = False,
    ignore_header: console.IgnoreHeader = False,
    floats: console.Floats = "decimal",
    as_json: console.Json = False,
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
        console.complain(str(error))
        raise typer.Exit(console.DISAGREEMENT) from None
    if assignment is None:
        console.complain("the solver gave up or proved nothing, and left no model that decodes")
        raise typer.Exit(console.UNDECIDED)
    start, head = chain.source, {"file": cnf, "reduction": to or instance.reduction}
    if not as_json:
        for line in start.solution_text(assignment).splitlines():
            console.say(line)
    elif start.name == "sat":
        console.say_json({**head, "assignment": assignment})
    else:
        given = {"chain": instance.chain, "k": k_of(start, instance.formula)}
        console.say_json({**head, **given, "solution": plain(assignment)})


def reductions(
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="SOURCE", help="Only the chain from this, or FILE.py:NAME."),
    ] = None,
    plot: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw their graph: .png, .pdf or .svg.")
    ] = None,
    as_json: console.Json = False,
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
    for line in shown.get().splitlines():
        console.say(line.rstrip())


def reader(source: "Source", k: str | None, ignore_header: bool) -> Callable[[str], Any]:
    """Reads an instance's file. The options are checked at once."""
    from reductions.sources import checked_k
    from reductions.sources.dimacs import read_dimacs

    value = checked_k(source, k)
    if ignore_header and source.name != "sat":
        raise InputError("--ignore-header is for formulas")

    def read(path: str) -> Any:
        return read_dimacs(path, ignore_header=True) if ignore_header else source.read(path, value)

    return read


def _instance(file: str, chain: "Chain", k: str | None, ignore_header: bool) -> "Instance":
    from reductions.instance import reduced

    given = reader(chain.source, k, ignore_header)(file)
    for warning in chain.source.warnings(given):
        console.warn(f"{file}: {warning}")
    with located(file):
        return reduced(given, chain)
