"""From max-cut. For whole weights w and k, take (2k - 1) max abs(d) - sum w abs(d_u - d_v).

The sum integrates, over all levels, the weight of the cut between the nodes above the level and
the rest. So on the cube its largest value is twice the best cut, whatever w's signs, and where
there is descent some level has a cut of more than k - 1/2.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from reductions.reduction import Reduction
from reductions.sources import max_cut
from reductions.sources.graphs import GraphInstance
from stationarity.functions.expression import Expression, variables


def build(instance: GraphInstance) -> Expression:
    graph, k = instance
    edges, scale = max_cut.whole_weights(graph)
    d = variables(max(len(graph), 1))
    function: Expression = (2 * math.ceil(k * scale) - 1) * abs(d).max()
    if pairs := sorted(edges):
        first, second = map(list, zip(*pairs, strict=True))
        function -= [edges[pair] for pair in pairs] @ abs(d[first] - d[second])
    return function


def encode(instance: GraphInstance, side: Any) -> list[int]:
    inside = set(side)
    return [1 if node in inside else -1 for node in instance[0]] or [1]


def decode(instance: GraphInstance, direction: Sequence[Fraction]) -> list[Any]:
    """The best cut that a level gives."""
    graph = instance[0]
    order = sorted(graph, key=dict(zip(graph, direction, strict=False)).__getitem__, reverse=True)
    above, weights = set(), [0]
    for node in order:
        edges = graph.edges(node, data="weight", default=1)
        weights.append(weights[-1] + sum(-w if v in above else w for u, v, w in edges if u != v))
        above.add(node)
    return order[: weights.index(max(weights))]


MAX_CUT = Reduction(
    build,
    name="max-cut",
    source=max_cut.MAX_CUT,
    encode=encode,
    decode=decode,
    proves="Descent is NP-hard for a maximum norm minus abs terms",
    size="n variables; an abs term for each node and edge",
)
