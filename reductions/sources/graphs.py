"""Graphs, from DIMACS edge files and Gset files."""

import codecs
from collections.abc import Callable
from typing import Any

import networkx as nx

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import Q, approximate, brief, fraction, rational
from stationarity.files import files
from stationarity.files.files import PathLike


def as_graph(graph: Any) -> Any:
    graph = graph if isinstance(graph, nx.Graph) else read_graph(graph)
    if graph.is_directed() or not len(graph):
        raise InputError("expected an undirected graph with at least one node")
    limits.require_within(len(graph), limits.CONVEX_SAMPLES, "nodes")
    return graph


def read_graph(path: PathLike) -> Any:
    """A DIMACS edge file: "p edge NODES EDGES", then "e U V", "e U V WEIGHT" or "n U WEIGHT".

    A Gset file is read too: "NODES EDGES", then "U V WEIGHT".

    Parameters
    ----------
    path : path
        The file, compressed or not.

    Returns
    -------
    networkx.Graph
        Its nodes are numbered from 1.

    Raises
    ------
    InputError
        If the file is malformed or truncated. The message gives the cause.

    Examples
    --------
    >>> from sat2stat.convex import read_graph
    >>> with open("path.col", "w") as file:
    ...     for line in ("p edge 3 2", "e 1 2", "e 2 3"):
    ...         print(line, file=file)
    >>> list(read_graph("path.col").edges)
    [(1, 2), (2, 3)]
    """
    return _read(path, approximate)


def read_exact_graph(path: PathLike) -> Any:
    """As `read_graph`, but the weights are fractions."""
    return _read(path, fraction)


def _read(path: PathLike, convert: Callable[[Q], Any]) -> Any:
    with located(path):
        text = files.read_bytes(path).removeprefix(codecs.BOM_UTF8)
        text = text.replace(b"\xc2\xa0", b" ").replace(b"\x1a", b"")
        if b"\0" in text:
            raise InputError("this is UTF-16 or binary; save it as ASCII or UTF-8")
        graph, declared, is_gset = None, 0, False
        widths: list[int] = []
        for number, line in enumerate(text.splitlines(keepends=True), 1):
            words = line.decode("ascii", "replace").split(None, 5)
            if not words or words[0].startswith(("c", "#", "%")):
                continue
            with located(f"line {number}"):
                match ["e", *words] if is_gset and len(words) == 3 else words:
                    case ["p", "edge" | "edges" | "col", nodes, edges] | [nodes, edges] if (
                        graph is None
                    ):
                        size, declared, is_gset = _count(nodes), _count(edges), len(words) == 2
                        limits.require_within(size, limits.CONVEX_SAMPLES, "nodes")
                        graph = nx.empty_graph(range(1, size + 1))
                    case ["e", u, v, *rest] if graph is not None and len(rest) < 2:
                        graph.add_edge(*(ends := (_node(u, graph), _node(v, graph))))
                        _weigh(graph.edges[ends], convert(rational([*rest, "1"][0])), "edge")
                        is_open = not rest and (10 * ends[1] <= len(graph) or 4 in widths[-1:])
                        if is_open and not line.endswith((b"\n", b"\r")):
                            raise InputError("may be cut off; if it is whole, add a line end")
                        widths.append(len(words))
                    case ["n", u, weight] if graph is not None:
                        _weigh(graph.nodes[_node(u, graph)], convert(rational(weight)), "node")
                    case _:
                        wanted = "U V WEIGHT" if is_gset else "e U V' or 'n U WEIGHT"
                        wanted = "p edge NODES EDGES" if graph is None else wanted
                        raise InputError(f"expected '{wanted}', found {brief(' '.join(words))}")
        if graph is None:
            raise InputError("the file is empty, apart from any comments")
        # A file that lists each edge in both directions may count either the lines or the edges.
        if declared != len(widths) and (is_gset or declared > graph.number_of_edges()):
            raise InputError(
                f"the header declares {declared} edges, but there are {graph.number_of_edges()}, "
                "so the file may be cut off; if it is whole, correct the header"
            )
        return graph


def _node(word: str, graph: Any) -> int:
    if (node := _count(word)) not in graph:
        raise InputError(f"nodes are numbered from 1 to {len(graph)}")
    return node


def _weigh(attributes: dict[str, Any], weight: Any, what: str) -> None:
    if attributes.setdefault("weight", weight) != weight:
        raise InputError(
            f"this {what} already has the weight {approximate(rational(attributes['weight'])):g}"
        )


def _count(word: str) -> int:
    if not (word.isdigit() and len(word) < 18):
        raise InputError(f"{brief(word)} is not a count")
    return int(word)
