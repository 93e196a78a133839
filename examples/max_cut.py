"""Validate a reduction from max-cut: does some cut of this graph have at least k edges?"""

import itertools
import random

import sat2stat


def max_cut(instance):
    """At a vector of signs, each edge of the cut takes 2 off 2k - 1."""
    vertices, edges, k = instance
    d = sat2stat.variables(vertices)
    return (2 * k - 1) * abs(d).max() - sum(abs(d[u] - d[v]) for u, v in edges)


def oracle(instance):
    vertices, edges, k = instance
    sides = itertools.product((0, 1), repeat=vertices)
    return any(sum(side[u] != side[v] for u, v in edges) >= k for side in sides)


def shrink(instance):
    vertices, edges, k = instance
    for i in range(len(edges)):
        for smaller in range(max(k - 1, 1), k + 1):
            yield vertices, edges[:i] + edges[i + 1 :], smaller


def instances(count):
    rng = random.Random(0)
    for _ in range(count):
        vertices = rng.randint(2, 5)
        edges = [e for e in itertools.combinations(range(vertices), 2) if rng.random() < 0.7]
        yield vertices, edges, rng.randint(1, len(edges) + 1)


if __name__ == "__main__":
    result = sat2stat.hunt(max_cut, instances(40), oracle, shrink=shrink)
    print(result)
    raise SystemExit(result.found)
