"""Max-cut. For whole weights w and k, take (2k - 1) max abs(d) - sum w abs(d_u - d_v).

The sum integrates, over all levels, the weight of the cut between the nodes above the level and
the rest. So on the cube its largest value is twice the best cut, whatever w's signs, and where
there is descent some level has a cut of more than k - 1/2.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from random import Random
from typing import Any

import numpy as np

from reductions.reduction import Reduction
from reductions.sources import Decision, exact
from reductions.sources.graphs import GraphInstance, NodeChoice
from solvers.kernel import limits
from solvers.kernel.errors import located
from solvers.kernel.rational import rational
from stationarity.files.files import PathLike
from stationarity.functions.expression import Expression, variables

Edges = Mapping[tuple[int, int], int]
"""The weight of each edge (u, v), with u < v and vertices from 0."""

# With these, the planted cut is about as large as a random graph's best, so it does not stand out.
_CYCLES_PER_VERTEX = 1.5
_CYCLE_LENGTHS = (3, 3, 3, 5)
_TRIES = 20  # for each cycle; a small graph soon has no room
_MOST_CELLS = 2**26  # table entries that the exact oracle may add up: under a second
_FLIPS = 100_000
_MOST_WEIGHT = 2**60  # for sums in int64
_LONG_COST = 32  # a table entry that is a Python integer, against one in int64
_MOST_DIGITS = 1000  # of the weights' common denominator; any doubles fit


class MaxCut(NodeChoice):
    """The solution is one side of the cut. The oracle is dynamic programming, or local search."""

    name, question = "max-cut", "A cut has weight k or more"
    parameter, solution_noun = "the weight of the cut", "cut"

    def simplified(self, graph: Any, k: Any) -> GraphInstance:
        import networkx as nx

        simple = nx.Graph()
        simple.add_nodes_from(graph.nodes(data=True))
        for u, v, weight in graph.edges(data="weight", default=1):
            parallel = simple.get_edge_data(u, v, {"weight": 0})["weight"]
            with located(f"the weight of the edge {u}, {v}"):
                simple.add_edge(u, v, weight=parallel + exact(weight))
        return simple, k

    def solve(self, instance: GraphInstance) -> Decision:
        side, weight, is_best = best_cut(instance[0])
        if weight >= instance[1]:
            return Decision(True, side)
        edges, scale = whole_weights(instance[0])
        bound = sum(weight for weight in edges.values() if weight > 0)
        return Decision(False if is_best or instance[1] * scale > bound else None)

    def flaw(self, instance: GraphInstance, solution: Any) -> str | None:
        weight = cut_weight(instance[0], solution)
        return None if weight >= instance[1] else f"weighs {weight}, less than {instance[1]}"

    def at_threshold(self, path: PathLike) -> list[tuple[Any, bool | None, dict[str, Any]]]:
        """Just above the best cut found, and at it."""
        graph, _ = self.read(path, 0)
        with located(path):
            scale = whole_weights(graph)[1]
        _, weight, is_best = best_cut(graph)
        best, options = int(weight * scale), {} if scale == 1 else {"weights_times": scale}
        return [
            ((graph, Fraction(cut, scale)), is_yes, {"cut": cut} | options)
            for cut, is_yes in ((best + 1, False if is_best else None), (best, True))
        ]

    def random(self, size: int, seed: int) -> GraphInstance:
        """Asks for the best cut for an odd seed, and for one edge more for an even seed."""
        import networkx as nx

        edges, best = planted_graph(size, seed)
        graph = nx.empty_graph(size)
        graph.add_edges_from(edges)
        return graph, best if seed % 2 else best + 1

    def example(self, graph: Any, generator: Random) -> GraphInstance:
        kinds: list[list[Any]] = [[1], [1, 2, 5], [-2, -1, 0, 1, 3, Fraction(1, 2)]]
        weights = generator.choice(kinds)
        for edge in graph.edges:
            graph.edges[edge]["weight"] = generator.choice(weights)
        excess = generator.choice((-1, 0, 0, 0, Fraction(1, 3), 1, 1, 9))
        return graph, best_cut(graph)[1] + excess

    def smaller(self, instance: GraphInstance) -> Iterator[GraphInstance]:
        yield from super().smaller(instance)
        graph, k = instance
        for u, v, weight in graph.edges(data="weight", default=1):
            if weight != 1:
                plainer = graph.copy()
                plainer.add_edge(u, v, weight=1)
                yield from ((plainer, other) for other in (k, k - weight + 1))


SOURCE = MaxCut()


def cut_weight(graph: Any, side: Any) -> Any:
    inside, weights = set(side), graph.edges(data="weight", default=1)
    return sum(weight for u, v, weight in weights if (u in inside) != (v in inside))


def planted_graph(vertices: int, seed: int) -> tuple[Edges, int]:
    """A graph and its best cut. It is made of odd cycles that share no edge, and single edges.

    Every cut misses an edge of each cycle, and the planted one misses nothing else. Without the
    single edges every cut would be even, and the parity of the question would answer it.
    """
    generator = Random(f"max cut {seed}")
    order = generator.sample(range(vertices), vertices)
    sides = [order[::2], order[1::2]]
    singles = generator.randint(1, vertices // 2)
    edges = {_edge(*map(generator.choice, sides)) for _ in range(singles)}
    cycles, wanted = 0, round(_CYCLES_PER_VERTEX * vertices)
    for _ in range(_TRIES * wanted):
        generator.shuffle(sides)
        half = generator.choice(_CYCLE_LENGTHS) // 2
        if cycles == wanted or half >= len(sides[0]):
            continue
        walk = [0] * (2 * half + 1)
        walk[::2] = generator.sample(sides[0], half + 1)
        walk[1::2] = generator.sample(sides[1], half)
        if edges.isdisjoint(cycle := {_edge(walk[i - 1], walk[i]) for i in range(len(walk))}):
            edges |= cycle
            cycles += 1
    return dict.fromkeys(sorted(edges), 1), len(edges) - cycles


def _edge(u: int, v: int) -> tuple[int, int]:
    return min(u, v), max(u, v)


def whole_weights(graph: Any) -> tuple[Edges, int]:
    """The edges that a cut can feel, with their weights times a common denominator; and that."""
    place = {node: position for position, node in enumerate(graph)}
    weights = graph.edges(data="weight", default=1)
    kept = {_edge(place[u], place[v]): rational(w) for u, v, w in weights if u != v and w}
    scale = 1
    for weight in kept.values():
        scale = math.lcm(scale, int(weight.denominator))
        digits = math.ceil(math.log10(scale))
        limits.require_within(digits, _MOST_DIGITS, "digits in the weights' common denominator")
    return {pair: int(weight * scale) for pair, weight in kept.items()}, scale


def best_cut(graph: Any) -> tuple[list[Any], Any, bool]:
    """One side of a good cut, its weight, and whether it is proved that none weighs more."""
    edges, scale = whole_weights(graph)
    excess = sum(map(abs, edges.values())) // _MOST_WEIGHT
    cells = _MOST_CELLS // _LONG_COST if excess else _MOST_CELLS
    if (order := _elimination_order(len(graph), edges, cells)) is not None:
        sides = _eliminate(order, edges, object if excess else np.int64)
    else:  # rounded weights guide the search, and the cut that it finds is weighed exactly
        sides = _tabu_search(len(graph), {pair: w // (excess + 1) for pair, w in edges.items()})
    side = [node for node, sign in zip(graph, sides, strict=True) if sign > 0]
    weight, bound = cut_weight(graph, side), sum(w for w in edges.values() if w > 0)
    return side, weight, order is not None or weight * scale == bound


def _elimination_order(vertices: int, edges: Edges, most_cells: int) -> list[int] | None:
    """Fewest neighbours first; None if the tables would be too large."""
    around: dict[int, set[int]] = {vertex: set() for vertex in range(vertices)}
    for u, v in edges:
        around[u].add(v)
        around[v].add(u)
    order, cells = [], 0
    while around:
        order.append(vertex := min(around, key=lambda v: len(around[v])))
        neighbours = around.pop(vertex)
        if (cells := cells + 2 ** (len(neighbours) + 3)) > most_cells:
            return None
        for other in neighbours:
            around[other] = (around[other] | neighbours) - {other, vertex}
    return order


def _eliminate(order: list[int], edges: Edges, dtype: type) -> np.ndarray:
    """The sides of a best cut. A table has an axis for each vertex in its scope, in this order."""
    rank = {vertex: position for position, vertex in enumerate(order)}
    waiting: list[list[tuple[list[int], np.ndarray]]] = [[] for _ in order]
    for (u, v), weight in edges.items():
        scope = sorted((rank[u], rank[v]))
        waiting[scope[0]].append((scope, np.array([[0, weight], [weight, 0]], dtype)))
    choices = []
    for tables in filter(None, waiting):
        scope = sorted({position for own, _ in tables for position in own})
        total: np.ndarray = np.zeros((), dtype)
        for own, table in tables:
            total = total + table.reshape([2 if position in own else 1 for position in scope])
        tables.clear()
        choices.append((scope, total[1] > total[0]))
        if scope[1:]:
            waiting[scope[1]].append((scope[1:], total.max(axis=0)))
    sides = np.zeros(len(order), int)
    for scope, is_better in reversed(choices):
        sides[scope[0]] = np.asarray(is_better)[tuple(sides[scope[1:]])]
    return sides[np.argsort(order)]


def _tabu_search(vertices: int, edges: Edges) -> np.ndarray:
    """The sides of a good cut. Move the best vertex that has not moved lately, in integers."""
    from scipy.sparse import csr_array

    generator, ends = Random("max cut search"), tuple(np.array([*edges]).T)
    weights = csr_array(([*edges.values()], ends), (vertices, vertices), np.int64)
    weights = weights + weights.T
    sides, gains = np.ones(vertices, np.int64), weights.sum(axis=1)
    value, record, free_at = 0, 0, np.zeros(vertices, np.int64)
    best = sides.copy()
    for step in range(_FLIPS):
        is_allowed = (free_at <= step) | (gains > record - value)
        vertex = np.where(is_allowed, gains, -2 * _MOST_WEIGHT).argmax()
        value += int(gains[vertex])
        sides[vertex] *= -1
        if value > record:
            record, best = value, sides.copy()
        row = slice(*weights.indptr[vertex : vertex + 2])
        around = weights.indices[row]
        gains[around] += 2 * sides[vertex] * sides[around] * weights.data[row]
        gains[vertex] *= -1
        free_at[vertex] = step + 2 + generator.randrange(2 + vertices // 4)
    return best


def build(instance: GraphInstance) -> Expression:
    graph, k = instance
    edges, scale = whole_weights(graph)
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
    source=SOURCE,
    encode=encode,
    decode=decode,
    proves="Descent is NP-hard for a maximum norm minus abs terms",
    size="n variables; an abs term for each node and edge",
)
