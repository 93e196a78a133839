"""MAX-CUT and stable set as polar operators."""

import math
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from reductions.sources.graphs import read_graph
from solvers.kernel import limits
from solvers.kernel.errors import InputError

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
    graph = _as_graph(graph)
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
    graph = _as_graph(graph)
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


def _as_graph(graph: Any) -> Any:
    graph = graph if isinstance(graph, nx.Graph) else read_graph(graph)
    if graph.is_directed() or not len(graph):
        raise InputError("expected an undirected graph with at least one node")
    limits.require_within(len(graph), limits.CONVEX_SAMPLES, "nodes")
    return graph


def _node_weights(graph: Any) -> Any:
    try:
        return np.array([float(weight) for _, weight in graph.nodes(data="weight", default=1)])
    except (TypeError, ValueError, OverflowError):
        raise InputError("node weights must be numbers") from None
