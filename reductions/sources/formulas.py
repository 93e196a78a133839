"""Seeded families of formulas."""

import itertools
import random
from collections.abc import Iterable, Iterator

from reductions.sources.cnf import Cnf
from solvers.kernel.errors import InputError


def random_ksat(variables: int, seed: int, ratio: float = 4.26, width: int = 3) -> Cnf:
    """round(ratio * variables) clauses, each of `width` distinct variables with random signs."""
    if not 1 <= width <= variables:
        raise InputError(f"clauses of width {width} need at least as many variables")
    generator = random.Random(f"k-sat {seed}")
    count = round(ratio * variables)
    return Cnf((_random_clause(variables, width, generator) for _ in range(count)), variables)


def _random_clause(variables: int, width: int, generator: random.Random) -> list[int]:
    chosen = generator.sample(range(1, variables + 1), width)
    return [variable * generator.choice((1, -1)) for variable in chosen]


def planted(variables: int, seed: int, ratio: float = 4.26, width: int = 3) -> Cnf:
    """Random clauses that a hidden assignment satisfies. Satisfiable."""
    if not 1 <= width <= variables:
        raise InputError(f"clauses of width {width} need at least as many variables")
    generator = random.Random(f"planted {seed}")
    hidden = set(_random_clause(variables, variables, generator))
    drawn = (_random_clause(variables, width, generator) for _ in itertools.count())
    kept = (clause for clause in drawn if not hidden.isdisjoint(clause))
    return Cnf(itertools.islice(kept, round(ratio * variables)), variables)


def pigeonhole(holes: int) -> Cnf:
    """One pigeon more than holes, each in a hole of its own. Unsatisfiable."""
    return _colouring(holes + 1, itertools.combinations(range(holes + 1), 2), holes)


def colouring(vertices: int, seed: int, ratio: float = 2.3, width: int = 3) -> Cnf:
    """Colour a random graph of ratio * vertices edges with `width` colours."""
    import networkx as nx  # slow to load, and most families need no graph

    graph = nx.gnm_random_graph(vertices, round(ratio * vertices), seed)
    return _colouring(vertices, sorted(graph.edges), width)


def _colouring(vertices: int, edges: Iterable[tuple[int, int]], colours: int) -> Cnf:
    has = [range(vertex * colours + 1, (vertex + 1) * colours + 1) for vertex in range(vertices)]
    apart = (
        (-a, -b) for first, second in edges for a, b in zip(has[first], has[second], strict=True)
    )
    return Cnf(itertools.chain(has, apart))


def tseitin(vertices: int, seed: int) -> Cnf:
    """Parities at the vertices of a random 4-regular graph, an expander, that sum to 1.

    Every edge is counted twice, so this is unsatisfiable.
    """
    import networkx as nx

    if vertices < 5:
        raise InputError("a 4-regular graph needs at least 5 vertices")
    touching: list[list[int]] = [[] for _ in range(vertices)]
    edges = sorted(map(sorted, nx.random_regular_graph(4, vertices, seed).edges))
    for variable, edge in enumerate(edges, 1):
        for vertex in edge:
            touching[vertex].append(variable)
    return Cnf(c for vertex, own in enumerate(touching) for c in _parity(own, vertex == 0))


def xor(variables: int, seed: int, ratio: float = 0.95, width: int = 3) -> Cnf:
    """round(ratio * variables) random parity constraints, each on `width` variables."""
    terms = random_ksat(variables, seed, ratio, width).clauses
    return Cnf((c for t in terms for c in _parity([abs(x) for x in t], t[0] > 0)), variables)


def _parity(variables: list[int], is_odd: bool) -> Iterator[list[int]]:
    for values in itertools.product((0, 1), repeat=len(variables)):
        if sum(values) % 2 != is_odd:
            yield [-v if value else v for v, value in zip(variables, values, strict=True)]


def ordering(elements: int) -> Cnf:
    """A strict partial order in which every element has a smaller one. Unsatisfiable."""
    pairs = itertools.permutations(range(elements), 2)
    less = {pair: variable for variable, pair in enumerate(pairs, 1)}
    clauses = [[less[a, b] for a in range(elements) if a != b] for b in range(elements)]
    clauses += [[-less[a, b], -less[b, a]] for a, b in less if a < b]
    triples = itertools.permutations(range(elements), 3)
    return Cnf(clauses + [[-less[a, b], -less[b, c], less[a, c]] for a, b, c in triples])
