"""The `max-cut` family: planted graphs, and an oracle for the user's own."""

import math
import random
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from solvers.kernel import limits
from stationarity.functions.expression import variables
from stationarity.problems import Problem

Edges = Mapping[tuple[int, int], int]
"""The weight of each edge (u, v), with u < v and vertices from 0."""

SMALLEST = 4
# With these, the planted cut is about as large as a random graph's best, so it does not stand out.
_CYCLES_PER_VERTEX = 1.5
_CYCLE_LENGTHS = (3, 3, 3, 5)
_TRIES = 20  # for each cycle; a small graph soon has no room
_MOST_CELLS = 2**26  # table entries that the exact oracle may add up: under a second
_FLIPS = 100_000
_MOST_WEIGHT = 2**60  # for sums in int64
_LONG_COST = 32  # a table entry that is a Python integer, against one in int64
_MOST_DIGITS = 1000  # of the weights' common denominator; any doubles fit


def cut_problem(vertices: int, edges: Edges, cut: int) -> Problem:
    """(2 cut - 1) max abs(d) - sum w abs(d_u - d_v) has descent iff some cut weighs `cut` or more.

    The sum integrates, over all levels, the weight of the cut between the vertices above the
    level and the rest. So on the cube its largest value is twice the best cut, whatever w's signs.
    """
    d = variables(vertices)
    function = (2 * cut - 1) * abs(d).max()
    if pairs := sorted(edges):
        first, second = map(list, zip(*pairs, strict=True))
        function -= [edges[pair] for pair in pairs] @ abs(d[first] - d[second])
    return function.at()


def max_cut(vertices: int, seed: int) -> Problem:
    """Asks for the best cut for an odd seed, and for one edge more for an even seed."""
    edges, best = planted_graph(vertices, seed)
    return cut_problem(vertices, edges, best if seed % 2 else best + 1)


def planted_graph(vertices: int, seed: int) -> tuple[Edges, int]:
    """A graph and its best cut. It is made of odd cycles that share no edge, and single edges.

    Every cut misses an edge of each cycle, and the planted one misses nothing else. Without the
    single edges every cut would be even, and the parity of the question would answer it.
    """
    generator = random.Random(f"max cut {seed}")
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


def whole_weights(weights: Mapping[tuple[int, int], Fraction]) -> tuple[Edges, int]:
    """The edges that a cut can feel, with their weights times a common denominator; and that."""
    kept = {_edge(u, v): weight for (u, v), weight in weights.items() if u != v and weight}
    scale = 1
    for weight in kept.values():
        scale = math.lcm(scale, weight.denominator)
        digits = math.ceil(math.log10(scale))
        limits.require_within(digits, _MOST_DIGITS, "digits in the weights' common denominator")
    return {pair: int(weight * scale) for pair, weight in kept.items()}, scale


def best_cut(vertices: int, edges: Edges) -> tuple[int, bool]:
    """The weight of some cut, and whether it is proved that none weighs more."""
    excess = sum(map(abs, edges.values())) // _MOST_WEIGHT
    cells = _MOST_CELLS // _LONG_COST if excess else _MOST_CELLS
    if (order := _elimination_order(vertices, edges, cells)) is not None:
        return _eliminate(order, edges, object if excess else np.int64), True
    # Rounded weights guide the search, and the cut that it finds is weighed exactly.
    sides = _tabu_search(vertices, {pair: w // (excess + 1) for pair, w in edges.items()})
    found = sum(weight for (u, v), weight in edges.items() if sides[u] != sides[v])
    return found, found == sum(weight for weight in edges.values() if weight > 0)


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


def _eliminate(order: list[int], edges: Edges, dtype: type) -> int:
    """Dynamic programming. A table has an axis for each vertex in its scope, in this order."""
    rank = {vertex: position for position, vertex in enumerate(order)}
    waiting: list[list[tuple[list[int], np.ndarray]]] = [[] for _ in order]
    for (u, v), weight in edges.items():
        scope = sorted((rank[u], rank[v]))
        waiting[scope[0]].append((scope, np.array([[0, weight], [weight, 0]], dtype)))
    best = 0
    for tables in filter(None, waiting):
        scope = sorted({position for own, _ in tables for position in own})
        total: np.ndarray = np.zeros((), dtype)
        for own, table in tables:
            total = total + table.reshape([2 if position in own else 1 for position in scope])
        tables.clear()
        if scope[1:]:
            waiting[scope[1]].append((scope[1:], total.max(axis=0)))
        else:
            best += int(total.max())
    return best


def _tabu_search(vertices: int, edges: Edges) -> np.ndarray:
    """The sides of a good cut. Move the best vertex that has not moved lately, in integers."""
    generator, weights = random.Random("max cut search"), np.zeros((vertices, vertices), np.int64)
    for (u, v), weight in edges.items():
        weights[u, v] = weights[v, u] = weight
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
        gains += 2 * sides[vertex] * sides * weights[vertex]
        gains[vertex] *= -1
        free_at[vertex] = step + 2 + generator.randrange(2 + vertices // 4)
    return best
