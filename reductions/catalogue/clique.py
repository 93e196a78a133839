"""From clique, after Froese, Grillo, Hertrich and Stargalla: hard in few variables.

Each node has a whole number as its label, and no two pairs of labels have the same sum. At t = 1,
each x_i earns up to 1 near the label of a node of colour i, and each x_i + x_j near the sum of an
edge's labels. Descent needs all of these to earn over 1/2. Then x_i is within 1/16 of a label, and
the sum of two such labels within 1/4 of an edge's, so it is that edge's: the nodes form a clique.

Without colours, x_i stands for the i-th of the clique's k nodes, in the graph's order.
"""

import random
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from typing import Any

from gmpy2 import next_prime

from reductions.reduction import Reduction
from reductions.sources import clique
from reductions.sources.graphs import GraphInstance
from solvers.kernel import limits
from stationarity.functions.expression import Expression, variables

_NODE_RADIUS, _EDGE_RADIUS = Fraction(1, 8), Fraction(1, 4)


def build(instance: GraphInstance) -> Expression:
    graph, classes, label = instance[0], _classes(instance), _labels(instance[0])
    width, copies = len(classes), 1 if instance[1] is None else len(classes) ** 2 // 2
    amount = 9 * copies * graph.number_of_edges() + width**2
    limits.require_within(amount, limits.NONZEROS, "numbers would be created")
    *x, t = variables(width + 1)
    function = Fraction(width * (width + 1) - 1, 2) * abs(t)
    for i, own in enumerate(classes):
        if own:
            function -= _hats(x[i], t, {label[node] for node in own}, _NODE_RADIUS)
    for i, j in combinations(range(width), 2):
        others = set(classes[j])
        edges = ((u, v) for u in classes[i] for v in graph[u] if v in others and u != v)
        if sums := {label[u] + label[v] for u, v in edges}:
            function -= _hats(x[i] + x[j], t, sums, _EDGE_RADIUS)
    return function


def _classes(instance: GraphInstance) -> list[list[Any]]:
    """The nodes that each x_i may stand for."""
    graph, k = instance
    if k is None:
        return clique.colour_classes(graph)
    nodes = list(graph)
    return [nodes[i : len(nodes) - k + i + 1] for i in range(k)] if k <= len(nodes) else [[]]


def _labels(graph: Any) -> dict[Any, int]:
    """Erdős and Turán's numbers with distinct sums. A random graph's seed shuffles them."""
    prime = int(next_prime(len(graph)))
    generator = random.Random(f"clique labels {graph.graph.get('seed', 0)}")
    numbers = generator.sample(range(prime), len(graph))
    return {v: 2 * prime * i + i * i % prime for v, i in zip(graph, numbers, strict=True)}


def _hats(z: Expression, t: Expression, centres: set[int], radius: Fraction) -> Expression:
    """abs(t) where z/t is a centre, falling to 0 at `radius` from it."""
    left, middle, right = (
        abs(z - t * [centre + shift for centre in sorted(centres)]).sum()
        for shift in (-radius, 0, radius)
    )
    return (left - 2 * middle + right) / (2 * radius)


def encode(instance: GraphInstance, nodes: Any) -> list[int]:
    label, left, point = _labels(instance[0]), set(nodes), []
    for own in _classes(instance):
        left.remove(node := next(node for node in own if node in left))
        point.append(label[node])
    return [*point, 1]


def decode(instance: GraphInstance, direction: Sequence[Fraction]) -> list[Any]:
    node = {label: node for node, label in _labels(instance[0]).items()}
    *x, t = direction
    return [node[label] for value in x if t and (label := round(value / t)) in node]


CLIQUE = Reduction(
    build,
    name="clique",
    source=clique.CLIQUE,
    encode=encode,
    decode=decode,
    proves="Descent in k + 1 variables is as hard as finding a clique of k nodes",
    size="k + 1 variables; 3 abs terms for each coloured node and edge",
    credit="Froese, Grillo, Hertrich and Stargalla",
)
