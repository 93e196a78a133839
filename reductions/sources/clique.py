"""Cliques and stable sets as source problems. Their oracle is a branch and bound."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from random import Random
from typing import Any

from reductions.sources import Decision
from reductions.sources.graphs import GraphInstance, GraphSource, random_graph, read_exact_graph
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief, rational
from stationarity.files.files import PathLike

Vertex = tuple[int, int]
"""A colour, and a number within that colour."""

COLOURS = 4


class _NodeSet(GraphSource):
    """Are there k nodes of which any two fit together? Loops and weights play no part."""

    parameter, oracle_name = "the number of nodes", "branch and bound"

    def fitting(self, graph: Any, k: int | None) -> list[int]:
        """For each node, the bits of those that are its neighbours."""
        bit = {node: 1 << position for position, node in enumerate(graph)}
        return [sum(bit[other] for other in graph[node] if other != node) for node in graph]

    def checked(self, graph: Any, k: Any) -> GraphInstance:
        if k is None:
            raise InputError(f"{self.name} needs k, {self.parameter}")
        with located("k"):
            if (count := rational(k)) < 0 or count.denominator != 1:
                raise InputError(f"expected a number of nodes, 0 or more, not {count}")
        return _unweighted(graph), int(count)

    def solve(self, instance: GraphInstance) -> Decision:
        found = _find_clique(self.fitting(*instance), wanted(instance))
        if found is None:
            return Decision(False)
        nodes = list(instance[0])
        return Decision(True, [nodes[position] for position in sorted(found)])

    def flaw(self, instance: GraphInstance, solution: Any) -> str | None:
        if strangers := [node for node in solution if node not in instance[0]]:
            return f"has {brief(strangers[0])}, which is no node"
        count = len(set(solution))
        return f"has {count} nodes, not {wanted(instance)}" if count < wanted(instance) else None

    def largest(self, graph: Any) -> int:
        return next(k for k in range(len(graph) + 1) if not self.solve((graph, k + 1)).is_yes)

    def example(self, graph: Any, generator: Random) -> GraphInstance:
        return graph, max(self.largest(graph) + generator.choice((-1, 0, 0, 0, 1, 1, 1, 5)), 0)


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Clique(_NodeSet):
    """With k, any clique of k nodes will do. Without, it needs a node of every colour."""

    name, question = "clique", "A clique has a node of every colour, or else k nodes"
    solution_noun, needs_parameter = "clique", False

    def checked(self, graph: Any, k: Any) -> GraphInstance:
        if k is not None:
            return super().checked(graph, k)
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

    def read(self, path: PathLike, k: Any = None) -> GraphInstance:
        graph = read_exact_graph(path)
        if k is None:
            for _, attributes in graph.nodes(data=True):
                attributes["colour"] = attributes.pop("weight", None)
        with located(path):
            return self.checked(graph, k)

    def node_lines(self, instance: GraphInstance) -> list[str]:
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


STABLE_SET, CLIQUE = StableSet(), Clique()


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


def _find_clique(around: list[int], size: int) -> list[int] | None:
    """Sets of nodes are bits. The stack is our own, as a clique may be deeper than Python's."""
    if not size:
        return []
    stack = [(-1, _branches(around, (1 << len(around)) - 1, size))]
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
    edges = {(first, second) if edge == missing else edge for edge in planted}
    around: dict[Vertex, set[Vertex]] = defaultdict(set)
    for u, v in edges:
        around[u].add(v)
        around[v].add(u)
    # Twice the density at which a random graph expects one clique, so that near misses abound.
    wanted = round(size**2 * min(1 / 2, 2 * size ** (-2 / (colours - 1))))
    counts = dict.fromkeys(combinations(range(colours), 2), 1)
    candidates = list(product(counts, range(size), range(size)))
    generator.shuffle(candidates)
    for (i, j), m, n in candidates:
        u, v = (i, m), (j, n)
        if counts[i, j] >= wanted or (u, v) in edges:
            continue
        if not _has_clique(around, around[u] & around[v], set(range(colours)) - {i, j}):
            edges.add((u, v))
            around[u].add(v)
            around[v].add(u)
            counts[i, j] += 1
    return sorted(edges - {(first, second)} | {missing} if seed % 2 else edges)


def _has_clique(around: dict[Vertex, set[Vertex]], among: set[Vertex], colours: set[int]) -> bool:
    if not colours:
        return True
    colour = min(colours)
    return any(
        _has_clique(around, among & around[vertex], colours - {colour})
        for vertex in among
        if vertex[0] == colour
    )
