"""Cliques and stable sets. They share an oracle, and a stable set leads to copositivity.

The reduction from clique is after Froese, Grillo, Hertrich and Stargalla: hard in few variables.
Each node has a whole number as its label, and no two pairs of labels have the same sum. At t = 1,
each x_i earns up to 1 near the label of a node of colour i, and each x_i + x_j near the sum of an
edge's labels. Descent needs all of these to earn over 1/2. Then x_i is within 1/16 of a label, and
the sum of two such labels within 1/4 of an edge's, so it is that edge's: the nodes form a clique.

Without colours, x_i stands for the i-th of the clique's k nodes, in the graph's order.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, product
from random import Random
from typing import Any

from gmpy2 import next_prime

from reductions.catalogue import copositivity
from reductions.reduction import Reduction
from reductions.sources import Decision, require_count
from reductions.sources.graphs import GraphInstance, NodeChoice, random_graph
from solvers.kernel import limits
from solvers.kernel.errors import InputError
from stationarity.functions.expression import Expression, variables

Vertex = tuple[int, int]
"""A colour, and a number within that colour."""

COLOURS = 4
_NODE_RADIUS, _EDGE_RADIUS = Fraction(1, 8), Fraction(1, 4)


class _NodeSet(NodeChoice):
    """Are there k nodes of which any two fit together? Loops and weights play no part."""

    parameter, oracle_name = "the number of nodes", "branch and bound"

    def fitting(self, graph: Any, k: int | None) -> list[int]:
        """For each node, the bits of those that are its neighbours."""
        bit = {node: 1 << position for position, node in enumerate(graph)}
        return [sum(bit[other] for other in graph[node] if other != node) for node in graph]

    def simplified(self, graph: Any, k: Any) -> GraphInstance:
        require_count(k, "nodes")
        return _unweighted(graph), k

    def solve(self, instance: GraphInstance) -> Decision:
        found = _find_clique(self.fitting(*instance), (1 << len(instance[0])) - 1, wanted(instance))
        if found is None:
            return Decision(False)
        nodes = list(instance[0])
        return Decision(True, [nodes[position] for position in sorted(found)])

    def flaw(self, instance: GraphInstance, solution: Any) -> str | None:
        count = len(set(solution))
        return f"has {count} nodes, not {wanted(instance)}" if count < wanted(instance) else None

    def largest(self, graph: Any) -> int:
        return next(k for k in range(len(graph) + 1) if not self.solve((graph, k + 1)).is_yes)

    def example(self, graph: Any, generator: Random) -> GraphInstance:
        return graph, max(self.largest(graph) + generator.choice((-1, 0, 0, 0, 1, 1, 1, 5)), 0)


class StableSet(_NodeSet):
    name, question = "stable-set", "There are k nodes with no edge between any two"
    solution_noun = "stable set"

    def fitting(self, graph: Any, k: int | None) -> list[int]:
        everything = (1 << len(graph)) - 1
        return [everything ^ bits ^ 1 << i for i, bits in enumerate(super().fitting(graph, k))]

    def flaw(self, instance: GraphInstance, solution: Any) -> str | None:
        for u, v in combinations(dict.fromkeys(solution), 2):
            if instance[0].has_edge(u, v):
                return f"has an edge between {u} and {v}"
        return super().flaw(instance, solution)

    def random(self, size: int, seed: int) -> GraphInstance:
        """Asks for the largest stable set for an odd seed, and for one node more otherwise."""
        graph = random_graph(Random(f"stable set {seed}"), size, 1 / 2)
        return graph, self.largest(graph) + 1 - seed % 2


class Clique(_NodeSet):
    """With k, any clique of k nodes will do. Without, it needs a node of every colour."""

    name, question = "clique", "A clique has a node of every colour, or else k nodes"
    solution_noun, needs_parameter = "clique", False

    def simplified(self, graph: Any, k: Any) -> GraphInstance:
        if k is not None:
            return super().simplified(graph, k)
        if plain := [node for node, colour in graph.nodes(data="colour") if colour is None]:
            raise InputError(
                f"node {plain[0]} has no colour; give k (--k), the size of the clique, or give "
                "each node a `colour`, in a file as 'n NODE COLOUR'"
            )
        try:
            colour_classes(graph)
        except TypeError:
            raise InputError("a colour must be hashable, such as a number or a text") from None
        return _unweighted(graph), None

    def _node_lines(self, instance: GraphInstance) -> list[str]:
        graph, k = instance
        classes = colour_classes(graph) if k is None else []
        colour = {node: number for number, own in enumerate(classes, 1) for node in own}
        return [f"n {i} {colour[node]}" for i, node in enumerate(graph, 1) if node in colour]

    def fitting(self, graph: Any, k: int | None) -> list[int]:
        import networkx as nx

        if k is None:
            colour = graph.nodes(data="colour")
            graph = nx.subgraph_view(graph, filter_edge=lambda u, v: colour[u] != colour[v])
        return super().fitting(graph, k)

    def flaw(self, instance: GraphInstance, solution: Any) -> str | None:
        graph, k = instance
        for u, v in combinations(dict.fromkeys(solution), 2):
            if not graph.has_edge(u, v):
                return f"lacks the edge between {u} and {v}"
        for own in colour_classes(graph) if k is None else []:
            if set(own).isdisjoint(solution):
                return f"lacks the colour {graph.nodes[own[0]]['colour']}"
        return super().flaw(instance, solution)

    def random(self, size: int, seed: int, width: int = COLOURS) -> GraphInstance:
        """`size` nodes of each of `width` colours. Only odd seeds have a clique."""
        import networkx as nx

        graph = nx.Graph(seed=seed)
        graph.add_nodes_from((v, {"colour": v[0]}) for v in product(range(width), range(size)))
        graph.add_edges_from(coloured_graph(size, seed, width))
        return graph, None

    def example(self, graph: Any, generator: Random) -> GraphInstance:
        # More than three colours take the engines seconds.
        if generator.random() < 0.3:
            return graph, min(super().example(graph, generator)[1], 3)
        colours = range(generator.choice((1, 2, 2, 3, 3)))
        for node in graph:
            graph.nodes[node]["colour"] = generator.choice(colours)
        return graph, None


SOURCE = Clique()


def _unweighted(graph: Any) -> Any:
    import networkx as nx

    simple = nx.Graph(nx.create_empty_copy(graph))
    simple.add_edges_from(graph.edges())
    return simple


def colour_classes(graph: Any) -> list[list[Any]]:
    classes = defaultdict(list)
    for node, colour in graph.nodes(data="colour"):
        classes[colour].append(node)
    return list(classes.values())


def wanted(instance: GraphInstance) -> int:
    """How many nodes a solution has."""
    graph, k = instance
    return len(colour_classes(graph)) if k is None else int(k)


def _find_clique(around: list[int], among: int, size: int) -> list[int] | None:
    """Sets of nodes are bits. The stack is our own, as a clique may be deeper than Python's."""
    if not size:
        return []
    stack = [(-1, _branches(around, among, size))]
    while stack:
        if (branch := next(stack[-1][1], None)) is None:
            stack.pop()
            continue
        stack.append((branch[0], _branches(around, branch[1], size - len(stack))))
        if len(stack) > size:
            return [node for node, _ in stack[1:]]
    return None


def _branches(around: list[int], among: int, size: int) -> Iterator[tuple[int, int]]:
    """A clique of this size has a node outside any size - 1 stable sets, so try only those."""
    rest = among
    for _ in range(size - 1):
        if not (free := rest):
            return
        while free:
            node = free.bit_length() - 1
            rest ^= 1 << node
            free &= rest & ~around[node]
    while rest:
        node = rest.bit_length() - 1
        rest ^= 1 << node
        among ^= 1 << node
        yield node, among & around[node]


def coloured_graph(size: int, seed: int, colours: int) -> list[tuple[Vertex, Vertex]]:
    """A planted clique that lacks one edge, among random edges that complete no clique.

    For an odd seed the missing edge takes another's place, so the counts of edges stay the same.
    """
    if colours < 3:
        raise InputError("a clique needs at least 3 colours")
    generator = Random(f"clique {seed}")
    planted = list(combinations([(c, generator.randrange(size)) for c in range(colours)], 2))
    missing = generator.choice(planted)
    first, second = ((c, (n + generator.randrange(1, size)) % size) for c, n in missing)
    edges, around = set[tuple[Vertex, Vertex]](), [0] * (colours * size)

    def place(vertex: Vertex) -> int:
        return vertex[0] * size + vertex[1]

    def join(u: Vertex, v: Vertex) -> None:
        edges.add((u, v))
        around[place(u)] |= 1 << place(v)
        around[place(v)] |= 1 << place(u)

    for edge in planted:
        join(*((first, second) if edge == missing else edge))
    # Twice the density at which a random graph expects one clique, so that near misses abound.
    wanted = round(size**2 * min(1 / 2, 2 * size ** (-2 / (colours - 1))))
    counts = dict.fromkeys(combinations(range(colours), 2), 1)
    candidates = list(product(counts, range(size), range(size)))
    generator.shuffle(candidates)
    for (i, j), m, n in candidates:
        u, v = (i, m), (j, n)
        if counts[i, j] >= wanted or (u, v) in edges:
            continue
        if _find_clique(around, around[place(u)] & around[place(v)], colours - 2) is None:
            join(u, v)
            counts[i, j] += 1
    return sorted(edges - {(first, second)} | {missing} if seed % 2 else edges)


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
        return colour_classes(graph)
    nodes = list(graph)
    return [nodes[i : len(nodes) - k + i + 1] for i in range(k)] if k <= len(nodes) else [[]]


def _labels(graph: Any) -> dict[Any, int]:
    """Erdős and Turán's numbers with distinct sums. A random graph's seed shuffles them."""
    prime = int(next_prime(len(graph)))
    generator = Random(f"clique labels {graph.graph.get('seed', 0)}")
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
    source=SOURCE,
    encode=encode,
    decode=decode,
    proves="Descent in k + 1 variables is as hard as finding a clique of k nodes",
    size="k + 1 variables; 3 abs terms for each coloured node and edge",
    credit="Froese, Grillo, Hertrich and Stargalla",
)


def _motzkin_straus(instance: GraphInstance) -> list[list[int]]:
    """(k - 1) M - J, where M is the identity plus the adjacency matrix, and J is all ones.

    The indicator of k stable nodes has the value -k. Conversely, x'Mx is linear along e_u - e_v
    for an edge uv, so the weight of one end can move to the other without raising it. That ends on
    a stable set S, where x'Mx is at least (sum x)^2 / |S|. If the value is still negative, then
    |S| > k - 1.
    """
    graph, k = instance
    limits.require_within(len(graph) ** 2, limits.NONZEROS, "numbers would be created")
    rows = [[(k - 1) * (u == v or graph.has_edge(u, v)) - 1 for v in graph] for u in graph]
    return rows or [[1 if k else -1]]


def _indicator(instance: GraphInstance, nodes: Any) -> list[int]:
    """For k = 0 the set may be empty, but then any x will do."""
    chosen = set(nodes)
    return [int(node in chosen or not chosen) for node in instance[0]] or [1]


def _stable_support(instance: GraphInstance, vector: Sequence[Any]) -> list[Any]:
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
    _motzkin_straus,
    name="stable-set",
    source=StableSet(),
    target=copositivity.SOURCE,
    encode=_indicator,
    decode=_stable_support,
    proves="Copositivity is co-NP-hard",
    size="An n by n matrix",
    credit="Motzkin and Straus",
)
