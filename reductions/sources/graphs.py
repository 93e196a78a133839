"""Graphs, from DIMACS edge files and Gset files, and what the source problems on them share.

networkx is imported where it is used: it is slow to load, and formulas do not need it.
"""

import codecs
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from random import Random
from typing import Any

from reductions.sources import Source
from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import Q, approximate, brief, fraction, rational
from stationarity.files import files
from stationarity.files.files import PathLike

GraphInstance = tuple[Any, Any]
"""A networkx graph, and k."""

_MOST_NODES = 20_000  # as in the largest Gset graph
_EXAMPLES = 1000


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
    return _read(path, approximate, limits.CONVEX_SAMPLES, "weight")


def _read(path: PathLike, convert: Callable[[Q], Any], most_nodes: int, of_node: str) -> Any:
    """`of_node` names the attribute that a line "n U NUMBER" gives."""
    import networkx as nx

    with located(path):
        text = files.read_bytes(path).removeprefix(codecs.BOM_UTF8)
        text = text.replace(b"\xc2\xa0", b" ").replace(b"\x1a", b"")
        if b"\0" in text:
            raise InputError("this is UTF-16 or binary; save it as ASCII or UTF-8")
        graph, declared, is_gset = None, 0, False
        widths: list[int] = []
        for place, line in enumerate(text.splitlines(keepends=True), 1):
            words = line.decode("ascii", "replace").split(None, 5)
            if not words or words[0].startswith(("c", "#", "%")):
                continue
            with located(f"line {place}"):
                match ["e", *words] if is_gset and len(words) == 3 else words:
                    case ["p", "edge" | "edges" | "col", nodes, edges] | [nodes, edges] if (
                        graph is None
                    ):
                        size, declared, is_gset = _count(nodes), _count(edges), len(words) == 2
                        limits.require_within(size, most_nodes, "nodes")
                        graph = nx.empty_graph(range(1, size + 1))
                    case ["e", u, v, *rest] if graph is not None and len(rest) < 2:
                        graph.add_edge(*(ends := (_node(u, graph), _node(v, graph))))
                        _set(
                            graph.edges[ends], "weight", convert(rational([*rest, "1"][0])), "edge"
                        )
                        is_open = not rest and (10 * ends[1] <= len(graph) or 4 in widths[-1:])
                        if is_open and not line.endswith((b"\n", b"\r")):
                            raise InputError("may be cut off; if it is whole, add a line end")
                        widths.append(len(words))
                    case ["n", u, number] if graph is not None:
                        _set(
                            graph.nodes[_node(u, graph)], of_node, convert(rational(number)), "node"
                        )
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


def _set(attributes: dict[str, Any], key: str, value: Any, what: str) -> None:
    if (old := attributes.setdefault(key, value)) != value:
        raise InputError(f"this {what} already has the {key} {approximate(rational(old)):g}")


def _count(word: str) -> int:
    if not (word.isdigit() and len(word) < 18):
        raise InputError(f"{brief(word)} is not a count")
    return int(word)


def random_graph(generator: Random, nodes: int, density: float) -> Any:
    import networkx as nx

    graph = nx.empty_graph(range(1, nodes + 1))
    graph.add_edges_from(pair for pair in combinations(graph, 2) if generator.random() < density)
    return graph


@dataclass(frozen=True)
class GraphSource(Source):
    """A question about a graph and a number k. Its solution is a list of nodes."""

    instance_noun, size_names = "graph", ("nodes", "edges")
    suffixes = ".col", ".clq", ".gset", ".rud", ".mc", ".txt"
    comment = "c"

    @abstractmethod
    def simplified(self, graph: Any, k: Any) -> GraphInstance:
        """The instance in standard form, or else an `InputError`."""

    @abstractmethod
    def example(self, graph: Any, generator: Random) -> GraphInstance:
        """A question about this small graph, usually near the threshold."""

    def read(self, path: PathLike, k: Any = None) -> GraphInstance:
        graph = _read(path, fraction, _MOST_NODES, "colour" if k is None else "weight")
        with located(path):
            return self.simplified(graph, k)

    def checked(self, given: Any) -> GraphInstance:
        import networkx as nx

        graph, k = given
        if not isinstance(graph, nx.Graph) or graph.is_directed():
            raise InputError(f"expected an undirected networkx graph, found {brief(graph)}")
        limits.require_within(len(graph), _MOST_NODES, "nodes")
        return self.simplified(graph, k)

    def size(self, instance: GraphInstance) -> tuple[int, int]:
        return len(instance[0]), instance[0].number_of_edges()

    def text(self, instance: GraphInstance) -> str:
        """The nodes are numbered in the graph's order."""
        import networkx as nx

        graph = nx.convert_node_labels_to_integers(instance[0], 1)
        lines = [f"p edge {len(graph)} {graph.number_of_edges()}", *self.node_lines(instance)]
        for u, v, weight in graph.edges(data="weight", default=1):
            lines.append(f"e {u} {v}" if weight == 1 else f"e {u} {v} {rational(weight)}")
        return "\n".join(lines) + "\n"

    def node_lines(self, instance: GraphInstance) -> list[str]:
        return []

    def warnings(self, instance: GraphInstance) -> tuple[str, ...]:
        if all(weight == 1 for _, weight in instance[0].nodes(data="weight", default=1)):
            return ()
        return (f"{self.name} does not weigh nodes, so the node weights are not used",)

    def solution(self, instance: GraphInstance, decoded: Any) -> list[Any]:
        try:
            chosen = set(decoded)
        except TypeError:
            raise InputError(f"expected nodes, found {brief(decoded)}") from None
        if strangers := chosen - set(instance[0]):
            raise InputError(f"{brief(strangers.pop())} is no node of the graph")
        return [node for node in instance[0] if node in chosen]

    def solution_text(self, solution: list[Any]) -> str:
        return " ".join(map(str, solution)) or "no nodes"

    def examples(self) -> Iterator[GraphInstance]:
        for seed in range(_EXAMPLES):
            generator = Random(f"{self.name} example {seed}")
            nodes = generator.randint(0 if seed > 100 else 2, 6)
            graph = random_graph(generator, nodes, generator.choice((0, 0.3, 0.5, 0.5, 0.8, 1)))
            if nodes and generator.random() < 0.1:
                graph.add_edge(nodes, nodes)
            yield self.example(graph, generator)

    def smaller(self, instance: GraphInstance) -> Iterator[GraphInstance]:
        import networkx as nx

        graph, k = instance
        lower = [k - 1] if k is not None and k >= 1 else []
        for nodes, edges in [*(([v], []) for v in graph), *(([], [e]) for e in graph.edges)]:
            rest = nx.restricted_view(graph, nodes, edges)
            rest = nx.convert_node_labels_to_integers(rest, 1)
            yield from ((rest, other) for other in (k, *lower))
        yield from ((graph, other) for other in lower)
