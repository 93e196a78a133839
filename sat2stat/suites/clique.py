"""The `clique` family, after Froese, Grillo, Hertrich and Stargalla: hard in few variables."""

import random
from collections import defaultdict
from fractions import Fraction
from itertools import combinations, product

from gmpy2 import next_prime

from solvers.kernel.errors import InputError
from stationarity.functions.expression import Expression, variables
from stationarity.problems import Problem

Vertex = tuple[int, int]
"""A colour, and a number within that colour."""

SMALLEST = 2
COLOURS = 4
_VERTEX_RADIUS, _EDGE_RADIUS = Fraction(1, 8), Fraction(1, 4)


def clique(size: int, seed: int, width: int = COLOURS) -> Problem:
    """Has a graph with `size` vertices of each of `width` colours a clique with every colour?

    At t = 1, each x_i earns up to 1 near the label of a vertex of colour i, and each x_i + x_j
    near the sum of an edge's labels. Descent needs all of these to earn over 1/2. As no two pairs
    of labels have the same sum, the vertices then form a clique.
    """
    edges = coloured_graph(size, seed, width)
    vertices = list(product(range(width), range(size)))
    prime = int(next_prime(len(vertices)))
    # Erdős and Turán's numbers with distinct sums.
    numbers = random.Random(f"clique labels {seed}").sample(range(prime), len(vertices))
    label = {v: 2 * prime * i + i * i % prime for v, i in zip(vertices, numbers, strict=True)}
    centres = defaultdict(list)
    for u, v in edges:
        centres[u[0], v[0]].append(label[u] + label[v])
    *x, t = variables(width + 1)
    function = Fraction(width * (width + 1) - 1, 2) * abs(t)
    for colour in range(width):
        own = [label[colour, number] for number in range(size)]
        function -= _hats(x[colour], t, own, _VERTEX_RADIUS)
    for (i, j), sums in sorted(centres.items()):
        function -= _hats(x[i] + x[j], t, sums, _EDGE_RADIUS)
    return function.at()


def _hats(z: Expression, t: Expression, centres: list[int], radius: Fraction) -> Expression:
    """abs(t) where z/t is a centre, falling to 0 at `radius` from it."""
    left, middle, right = (
        abs(z - t * [centre + shift for centre in sorted(centres)]).sum()
        for shift in (-radius, 0, radius)
    )
    return (left - 2 * middle + right) / (2 * radius)


def coloured_graph(size: int, seed: int, colours: int) -> list[tuple[Vertex, Vertex]]:
    """A planted clique that lacks one edge, among random edges that complete no clique.

    For an odd seed the missing edge takes another's place, so the counts of edges stay the same.
    """
    if colours < 3:
        raise InputError("a clique needs at least 3 colours")
    generator = random.Random(f"clique {seed}")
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
