"""The `reductions` command."""

import shutil
from typing import Annotated

import typer

from sat2stat.cli import console
from solvers.kernel.errors import import_extra

_COLUMNS = ("name", "from", "to", "proves", "size", "credit")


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
