"""From stable set to copositivity, after Motzkin and Straus: (k - 1) M - J.

Here M is the identity plus the adjacency matrix, and J is all ones. The indicator of k stable nodes
has the value -k. Conversely, x'Mx is linear along e_u - e_v for an edge uv, so the weight of one
end can move to the other without raising it. That ends on a stable set S, where x'Mx is at least
(sum x)^2 / |S|. If the value is still negative, then |S| > k - 1.
"""

from collections.abc import Sequence
from typing import Any

from reductions.reduction import Reduction
from reductions.sources import clique
from reductions.sources.copositivity import COPOSITIVITY
from reductions.sources.graphs import GraphInstance
from solvers.kernel import limits


def build(instance: GraphInstance) -> list[list[int]]:
    graph, k = instance
    limits.require_within(len(graph) ** 2, limits.NONZEROS, "numbers would be created")
    rows = [[(k - 1) * (u == v or graph.has_edge(u, v)) - 1 for v in graph] for u in graph]
    return rows or [[1 if k else -1]]


def encode(instance: GraphInstance, nodes: Any) -> list[int]:
    """For k = 0 the set may be empty, but then any x will do."""
    chosen = set(nodes)
    return [int(node in chosen or not chosen) for node in instance[0]] or [1]


def decode(instance: GraphInstance, vector: Sequence[Any]) -> list[Any]:
    graph, k = instance
    x = dict(zip(graph, vector, strict=False))

    def load(node: Any) -> Any:
        return sum(x[other] for other in {node, *graph[node]})

    for u, v in graph.edges:
        if u != v and x[u] and x[v]:
            kept, emptied = sorted((u, v), key=load)
            x[kept], x[emptied] = x[u] + x[v], 0
    return [node for node in graph if x[node]][:k]


STABLE_SET = Reduction(
    build,
    name="stable-set",
    source=clique.STABLE_SET,
    target=COPOSITIVITY,
    encode=encode,
    decode=decode,
    proves="Copositivity is co-NP-hard",
    size="An n by n matrix",
    credit="Motzkin and Straus",
)
