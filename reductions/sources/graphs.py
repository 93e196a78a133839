"""Graphs, from files of edges, and what the source problems on them share.

networkx is imported where it is used: it is slow to load, and formulas do not need it.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from random import Random
from typing import Any

from reductions.sources import Source, exact
from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import Q, approximate, brief, rational
from stationarity.files import files
from stationarity.files.files import PathLike

GraphInstance = tuple[Any, Any]
"""A networkx graph, and k."""

_MOST_NODES = 20_000  # as in the largest Gset graph
_EXAMPLES = 1000
_NETWORKX_EDGE = re.compile(rb"(?m)^(\d+ \d+ )\{(?:'weight': ([^\s,}]+))?\}")


def read_graph(path: PathLike) -> Any:
    """A DIMACS edge file: "p edge NODES EDGES", then "e U V", "e U V WEIGHT" or "n U WEIGHT".

    Gset files, PACE files and edge lists are read too.

    Parameters
    ----------
    path : path
        The file, compressed or not.

    Returns
    -------
    networkx.Graph
        Its nodes are numbered as in the file.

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
        text, is_list = _NETWORKX_EDGE.subn(lambda edge: edge[1] + (edge[2] or b"1"), text)
        lines = (line.decode("ascii", "replace") for line in text.splitlines())
        rows = {place: words for place, line in enumerate(lines, 1) if (words := _words(line))}
        nodes, declared = _take_header(rows, bool(is_list))
        limits.require_within(len(nodes), most_nodes, "nodes")
        graph, widths = nx.empty_graph(nodes), list[int]()
        first = next(iter(rows.values()), ["e"])
        is_bare = declared is None or first[0].isdigit()
        wanted = "U V" + " WEIGHT" * (len(first) > 2) if is_bare else "e U V' or 'n U WEIGHT"
        unended = 0 if declared is None else len((text + b".").splitlines())
        for place, words in rows.items():
            with located(f"line {place}"):
                match ["e", *words] if is_bare and words[0] != "n" else words:
                    case ["e", u, v, *rest] if len(rest) < 2 and (
                        not is_bare or len(words) == len(first)
                    ):
                        graph.add_edge(*(ends := (_node(u, graph), _node(v, graph))))
                        _set(
                            graph.edges[ends], "weight", convert(rational([*rest, "1"][0])), "edge"
                        )
                        is_open = not rest and (10 * ends[1] <= len(graph) or 4 in widths[-1:])
                        if is_open and place == unended:
                            raise InputError("may be cut off; if it is whole, add a line end")
                        widths.append(len(words))
                    case ["n", u, number]:
                        _set(
                            graph.nodes[_node(u, graph)], of_node, convert(rational(number)), "node"
                        )
                    case _:
                        raise InputError(f"expected '{wanted}', found {brief(' '.join(words))}")
        # A file that lists each edge in both directions may count either the lines or the edges.
        if declared not in (None, len(widths)) and (is_bare or declared > graph.number_of_edges()):
            raise InputError(
                f"the header declares {declared} edges, but there are {graph.number_of_edges()}, "
                "so the file may be cut off; if it is whole, correct the header"
            )
        return graph


def _words(line: str) -> list[str]:
    if line.startswith("%%MatrixMarket"):
        raise InputError("this is a Matrix Market file; save the graph as DIMACS or an edge list")
    if line.lstrip().startswith(("c", "#", "%")):
        return []
    if (cell := re.match(r"\s*+[^\s,;]*+\s*+([,;])", line)) is None:
        return line.split(None, 5)
    cells = line.rstrip(cell[1] + " ")
    return [word.strip(' \t"') for word in cells.split(cell[1], 5)] if cells else []


def _take_header(rows: dict[int, list[str]], is_list: bool) -> tuple[range, int | None]:
    """The nodes, and how many edges are declared: None in an edge list."""
    if not rows:
        raise InputError("the file is empty, apart from any comments")
    first, *later = rows.values()
    is_gset = len(first) == 2 and first[0].isdigit() and later and len(later[0]) == 3
    named = {int(word) for row in later for word in row[:2] if word.isdigit() and len(word) < 18}
    with located(f"line {(place := min(rows))}"):
        match ["p", "edge", *first] if is_gset else [word.lower() for word in first]:
            case ["p", "edge" | "edges" | "col" | "tw" | "td" | "ds" | "cep", nodes, edges]:
                del rows[place]
                return range(1, _count(nodes) + 1), _count(edges)
            case ["source", "target"] | ["source", "target", "weight"]:
                del rows[place]
                if not later or len(later[0]) != len(first):
                    raise InputError(f"expected edges in {len(first)} columns below it")
            case [a, b, *rest] if a.isdigit() and len(rest) < 2:
                u, v = _count(a), _count(b)
                # One count that fits is enough, as a file may be cut off or its header wrong.
                may_count = max(named, default=0) <= u or (u > 1 and len(later) in (u, v, 2 * v))
                if not is_list and (may_count or len(first) == len(rows) == 3):
                    other = "a matrix's row or a header" if rest else "the counts NODES EDGES"
                    raise InputError(
                        f"{brief(' '.join(first))} may be an edge or {other}; put a line "
                        f"'source target{' weight' * len(rest)}' above an edge list, or make line "
                        f"{place} 'p edge NODES EDGES' with one edge on each further line"
                    )
                named |= {u, v}
            case _:
                wanted = "'p edge NODES EDGES' or an edge 'U V' between numbered nodes"
                raise InputError(f"expected {wanted}, found {brief(' '.join(first))}")
    span = range(0 if 0 in named else 1, max(named, default=0) + 1)
    if (gap := next((node for node in span if node not in named), None)) is not None:
        raise InputError(
            f"no edge has node {gap}, which may be isolated or absent; number the nodes without "
            "gaps, or from 1 under a line 'p edge NODES EDGES'"
        )
    return span, None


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
    """A `Source` on undirected graphs, for which you write only `solve` and `flaw`.

    An instance is a pair: a networkx graph, and k. With `parameter = None`, k is None. It reads
    and writes graph files and shrinks a failure. Its examples have 0 to 6 nodes, numbered from 1,
    and a few have a loop.

    Examples
    --------
    >>> import itertools, networkx as nx
    >>> from sat2stat import Decision, GraphSource
    >>> class Dominating(GraphSource):
    ...     def solve(self, instance):
    ...         graph, k = instance
    ...         sets = itertools.combinations(graph, min(k, len(graph)))
    ...         found = next((s for s in sets if not self.flaw(instance, s)), None)
    ...         return Decision(found is not None, found)
    ...
    ...     def flaw(self, instance, nodes):
    ...         graph, k = instance
    ...         return None if len(nodes) <= k and nx.is_dominating_set(graph, nodes) else "fails"
    >>> Dominating().solve((nx.path_graph(3), 1)).solution
    (1,)
    """

    name, instance_noun, size_names = "", "graph", ("nodes", "edges")
    parameter = "the number in its question"
    suffixes = ".col", ".clq", ".gset", ".rud", ".mc", ".gr", ".edgelist", ".txt"
    comment = "c"

    def simplified(self, graph: Any, k: Any) -> GraphInstance:
        """The graph and k in standard form, or else an `InputError`."""
        return graph, k

    def example(self, graph: Any, generator: Random) -> GraphInstance:
        """An instance on this small graph. The generator draws k, up to the number of nodes."""
        return graph, generator.randint(0, len(graph)) if self.parameter else None

    def read(self, path: PathLike, k: Any = None) -> GraphInstance:
        of_node = "colour" if self.parameter and k is None else "weight"
        graph = _read(path, exact, _MOST_NODES, of_node)
        with located(path):
            return self.simplified(graph, k)

    def checked(self, given: Any) -> GraphInstance:
        import networkx as nx

        graph, k = given if isinstance(given, tuple) else (given, None)
        if not isinstance(graph, nx.Graph) or graph.is_directed():
            raise InputError(f"expected an undirected networkx graph, found {brief(graph)}")
        limits.require_within(len(graph), _MOST_NODES, "nodes")
        return self.simplified(graph, k)

    def size(self, instance: GraphInstance) -> tuple[int, int]:
        return len(instance[0]), instance[0].number_of_edges()

    def text(self, instance: GraphInstance) -> str:
        import networkx as nx

        graph = nx.convert_node_labels_to_integers(instance[0], 1)
        keys = {key for *_, data in (*graph.nodes.data(), *graph.edges.data()) for key in data}
        if not self._is_ours and (type(graph) is not nx.Graph or keys - {"weight"}):
            return super().text(instance)  # DIMACS would drop what the question may depend on
        lines = [f"p edge {len(graph)} {graph.number_of_edges()}", *self._node_lines(instance)]
        for u, v, weight in graph.edges(data="weight", default=1):
            lines.append(f"e {u} {v}" if weight == 1 else f"e {u} {v} {rational(weight)}")
        return "\n".join(lines) + "\n"

    def _node_lines(self, instance: GraphInstance) -> list[str]:
        weights = enumerate(dict(instance[0].nodes(data="weight")).values(), 1)
        return [f"n {i} {rational(weight)}" for i, weight in weights if weight is not None]

    def examples(self) -> Iterator[GraphInstance]:
        for seed in range(_EXAMPLES):
            generator = Random(f"{self.name} example {seed}")
            nodes = generator.randint(0 if seed > 100 else 2, 6)
            graph = random_graph(generator, nodes, generator.choice((0, 0.3, 0.5, 0.5, 0.8, 1)))
            if nodes and generator.random() < 0.1:
                graph.add_edge(nodes, nodes)
            yield self.example(graph, generator)

    def smaller(self, instance: GraphInstance) -> Iterator[GraphInstance]:
        """The instance without a node or an edge, or with k lower by 1."""
        import networkx as nx

        graph, k = instance
        lower = [k - 1] if k is not None and k >= 1 else []
        for nodes, edges in [*(([v], []) for v in graph), *(([], [e]) for e in graph.edges)]:
            rest = nx.restricted_view(graph, nodes, edges)
            rest = nx.convert_node_labels_to_integers(rest, 1)
            yield from ((rest, other) for other in (k, *lower))
        yield from ((graph, other) for other in lower)


class NodeChoice(GraphSource):
    """A solution is a set of nodes, which have no weights."""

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
