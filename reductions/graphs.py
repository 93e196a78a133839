"""MAX-CUT and stable set as polar operators, and DIMACS edge files."""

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
        text = (
            files.as_utf8(files.read_bytes(path)).replace(b"\xc2\xa0", b" ").replace(b"\x1a", b"")
        )
        graph, declared, seen = None, 0, 0
        for number, line in enumerate(text.splitlines(), 1):
            words = line.decode("ascii", "replace").split(None, 5)
            if not words or words[0].startswith("c"):
                continue
            with located(f"line {number}"):
                if (
                    graph is None
                    and len(words) == 4
                    and words[0] == "p"
                    and words[1] in ("edge", "edges", "col")
                ):
                    size, declared = map(_count, words[2:])
                    limits.require_within(size, limits.CONVEX_SAMPLES, "nodes")
                    graph = nx.empty_graph(range(1, size + 1))
                elif graph is not None and words[0] == "e" and len(words) in (3, 4):
                    ends = [_node(word, graph) for word in words[1:3]]
                    graph.add_edge(*ends)
                    weight = convert(rational(words[3] if words[3:] else "1"))
                    _weigh(graph.edges[ends], weight, "edge")
                    seen += 1
                elif graph is not None and words[0] == "n" and len(words) == 3:
                    _weigh(graph.nodes[_node(words[1], graph)], convert(rational(words[2])), "node")
                else:
                    wanted = "p edge NODES EDGES" if graph is None else "e U V' or 'n U WEIGHT"
                    raise InputError(f"expected '{wanted}', found {brief(' '.join(words))}")
        if graph is None:
            raise InputError("the file is empty, apart from any comments")
        # Some public files count each edge once in each direction.
        if seen < declared != 2 * seen:
            raise InputError(f"the header declares {declared} edges, but there are {seen}")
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
