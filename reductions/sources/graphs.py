"""MAX-CUT and stable set as polar operators, and graph files."""

import codecs
import math
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import Q, approximate, brief, fraction, rational
from stationarity.files import files
from stationarity.files.files import PathLike

_LARGEST_OFFSET = 1e12  # beyond it, doubles blur the optimum that is added to the offset


@dataclass(frozen=True)
class GraphInstance:
    """The polar of `matrix` for `transfer` is `scale` times the graph's optimum, plus `offset`."""

    graph: Any = field(repr=False)
    transfer: str
    matrix: Any = field(repr=False)
    scale: int
    offset: int

    def optimum(self, polar_value: float) -> float:
        return (polar_value - self.offset) / self.scale

    def decode(self, point: Any) -> set[Hashable]:
        """One side of a cut, or a stable set, from any feasible point; a best one from the best."""
        values, nodes = np.array(point, float).ravel(), list(self.graph)
        if len(values) != len(nodes):
            raise InputError(
                f"the point has {len(values)} entries, and the graph {len(nodes)} nodes"
            )
        if self.transfer == "hard-tanh":
            # The form is convex in each coordinate, so moving one to the better end loses nothing.
            for index in np.flatnonzero(np.abs(values) < 1):
                values[index] = 0
                values[index] = 1 if self.matrix[index] @ values >= 0 else -1
            return {node for node, value in zip(nodes, values, strict=True) if value > 0}
        chosen: set[Hashable] = set()
        for index in np.argsort(-values, kind="stable"):
            if chosen.isdisjoint(self.graph[nodes[index]]):
                chosen.add(nodes[index])
        return chosen


def reduce_max_cut(graph: Any) -> GraphInstance:
    """MAX-CUT as a polar operator: the hard-tanh polar of the Laplacian is 4 times the best cut.

    Parameters
    ----------
    graph : networkx.Graph or path
        Edges may have a nonnegative `weight`. A path names a DIMACS edge file.

    Returns
    -------
    GraphInstance
        The `matrix` and `transfer` for `polar`, with `optimum` and `decode` to read its result.

    Raises
    ------
    InputError
        If the graph is directed, empty or too large, or a weight is negative.

    Examples
    --------
    >>> import networkx as nx
    >>> from sat2stat.convex import polar, reduce_max_cut
    >>> instance = reduce_max_cut(nx.cycle_graph(5))
    >>> instance.optimum(polar(instance.matrix, instance.transfer).value)
    4.0
    """
    graph = _checked(graph)
    if (_node_weights(graph) != 1).any():
        warnings.warn("a cut weighs edges, so the node weights are not used", stacklevel=2)
    weights = nx.to_numpy_array(graph)
    np.fill_diagonal(weights, 0)
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError("edge weights must be finite and not negative")
    return GraphInstance(graph, "hard-tanh", np.diag(weights.sum(axis=1)) - weights, 4, 0)


def reduce_stable_set(graph: Any) -> GraphInstance:
    """The ReLU polar of ss' - t Adjacency + tn I is tn + the weight of the best stable set.

    Nodes may have a nonnegative `weight`; s holds the square roots, and t is at least the total.
    A maximiser is a top eigenvector on its support. An edge there would lift that eigenvalue to
    tn + t, which no nonnegative vector on it reaches. So the support is stable.

    Parameters
    ----------
    graph : networkx.Graph or path
        A path names a DIMACS edge file.

    Returns
    -------
    GraphInstance
        The `matrix` and `transfer` for `polar`, with `optimum` and `decode` to read its result.

    Raises
    ------
    InputError
        If the graph is directed, empty or too large, or has a loop or a negative weight.

    Examples
    --------
    >>> import networkx as nx
    >>> from sat2stat.convex import polar, reduce_stable_set
    >>> instance = reduce_stable_set(nx.path_graph(3))
    >>> instance.decode(polar(instance.matrix, instance.transfer).point)
    {0, 2}
    """
    graph = _checked(graph)
    if nx.number_of_selfloops(graph):
        raise InputError("the graph has a loop")
    if any(weight != 1 for *_, weight in graph.edges(data="weight", default=1)):
        warnings.warn("a stable set weighs nodes, so the edge weights are not used", stacklevel=2)
    size, weights = len(graph), _node_weights(graph)
    if not (weights.min() >= 0 and size * weights.sum() <= _LARGEST_OFFSET):
        raise InputError(
            f"node weights must not be negative, nor add up to over {_LARGEST_OFFSET / size:.3g}"
        )
    penalty, adjacent = math.ceil(weights.sum()), nx.to_numpy_array(graph, weight=None) > 0
    matrix = np.sqrt(np.outer(weights, weights)) - penalty * adjacent
    return GraphInstance(graph, "relu", matrix + penalty * size * np.eye(size), 1, penalty * size)


def _node_weights(graph: Any) -> Any:
    try:
        return np.array([float(weight) for _, weight in graph.nodes(data="weight", default=1)])
    except (TypeError, ValueError, OverflowError):
        raise InputError("node weights must be numbers") from None


def _checked(graph: Any) -> Any:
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
