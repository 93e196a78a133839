"""MAX-CUT and stable set as polar operators, and DIMACS edge files."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np

from solvers import limits
from solvers.errors import InputError, located
from solvers.rational import approximate, brief, rational
from stationarity import files
from stationarity.files import PathLike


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
    """box(Laplacian) = 4 maxcut. Edges may have a nonnegative `weight`."""
    graph = _checked(graph)
    weights = nx.to_numpy_array(graph)
    np.fill_diagonal(weights, 0)
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError("edge weights must be finite and not negative")
    return GraphInstance(graph, "hard-tanh", np.diag(weights.sum(axis=1)) - weights, 4, 0)


def reduce_stable_set(graph: Any) -> GraphInstance:
    """By Motzkin-Straus, the ReLU polar of 11' - t Adjacency + t^2 I is t^2 + stability."""
    graph = _checked(graph)
    if nx.number_of_selfloops(graph):
        raise InputError("the graph has a loop")
    size, adjacent = len(graph), nx.to_numpy_array(graph, weight=None) > 0
    return GraphInstance(graph, "relu", 1 - size * adjacent + size**2 * np.eye(size), 1, size**2)


def _checked(graph: Any) -> Any:
    graph = graph if isinstance(graph, nx.Graph) else read_graph(graph)
    if graph.is_directed() or not len(graph):
        raise InputError("expected an undirected graph with at least one node")
    limits.require_within(len(graph), limits.CONVEX_SAMPLES, "nodes")
    return graph


def read_graph(path: PathLike) -> Any:
    """A DIMACS edge file: "p edge NODES EDGES", then lines "e U V" or "e U V WEIGHT"."""
    with located(path):
        text = (
            files.as_utf8(files.read_bytes(path)).replace(b"\xc2\xa0", b" ").replace(b"\x1a", b"")
        )
        graph, declared, seen = None, 0, 0
        for number, line in enumerate(text.splitlines(), 1):
            words = line.decode("ascii", "replace").split(None, 5)
            if not words or words[0].startswith("c") or words[0] == "n":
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
                    ends = list(map(_count, words[1:3]))
                    if not all(end in graph for end in ends):
                        raise InputError(f"nodes are numbered from 1 to {len(graph)}")
                    graph.add_edge(
                        *ends, weight=approximate(rational(words[3])) if words[3:] else 1
                    )
                    seen += 1
                else:
                    wanted = "p edge NODES EDGES" if graph is None else "e U V"
                    raise InputError(f"expected '{wanted}', found {brief(' '.join(words))}")
        if graph is None:
            raise InputError("the file is empty, apart from any comments")
        # Some public files count each edge once in each direction.
        if seen < declared != 2 * seen:
            raise InputError(f"the header declares {declared} edges, but there are {seen}")
        return graph


def _count(word: str) -> int:
    if not (word.isdigit() and len(word) < 18):
        raise InputError(f"{brief(word)} is not a count")
    return int(word)
