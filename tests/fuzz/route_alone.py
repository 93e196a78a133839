"""One route against `enumerate`: `python -m tests.fuzz.route_alone ROUTE COUNT [FIRST_SEED]`.

The functions are small and random, with ties, lines, and scales from 1e-25 to 1e25. Every proof of
the route goes to both checkers.
"""

import random
import sys
from collections import Counter
from fractions import Fraction

import sat2stat
from tests.fuzz.differential import follow, random_recipe, require_both_checkers

SECONDS = 2


def with_ties(rng):
    """The recipes of `differential`, of which half have wild scales."""
    size, steps, output = random_recipe(rng)
    return follow(steps, output, list(sat2stat.variables(size)), sat2stat.maximum)


def balanced(rng, scales=(1,), has_line=False):
    """A weighted norm, plus a function whose descent is about as steep."""
    size = rng.randint(2, 3)
    x = sat2stat.variables(size + has_line)
    values = [rng.choice(scales) * (x[i] - x[size] if has_line else x[i]) for i in range(size)]
    norm = rng.choice([sum, lambda sizes: sat2stat.maximum(*sizes)])([abs(v) for v in values])

    def form():
        return sum(rng.choice([-3, -2, -1, 1, 2, 3]) * value for value in rng.sample(values, 2))

    for _ in range(rng.randint(2, 4)):
        arms, scale = [form() for _ in range(rng.randint(1, 3))], rng.choice(scales)
        node = sat2stat.maximum(*(scale * a for a in arms)) if arms[1:] else abs(scale * arms[0])
        values.append(node / scale / 3)
    return rng.choice(scales) * (Fraction(rng.randint(1, 24), 3) * norm + form() - values[-1])


KINDS = {
    "with ties": with_ties,
    "balanced": balanced,
    "with a line": lambda rng: balanced(rng, has_line=True),
    "badly scaled": lambda rng: balanced(rng, [Fraction(10) ** k for k in (-12, -5, 0, 4, 9)]),
}


def compare(route, seed):
    """The kind of function, and the route's verdict or how it went wrong."""
    kind = [*KINDS][seed % len(KINDS)]
    problem = KINDS[kind](random.Random(seed)).at()
    expected = sat2stat.test(problem, engine="enumerate").verdict
    try:
        found = sat2stat.test(problem, engine=f"search:{route}", timeout=SECONDS, certificate=True)
        if found.verdict == "unknown":
            return kind, f"unknown, but {expected}"
        assert found.verdict == expected
        require_both_checkers(problem, found.certificate)
    except Exception as error:
        return "DISAGREEMENT", f"at seed {seed}: {error!r}"
    return kind, str(expected)


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[2:], "0"][:2])
    counts = Counter(compare(sys.argv[1], seed) for seed in range(first, first + count))
    for (kind, outcome), number in sorted(counts.items()):
        print(f"{number} {kind}: {outcome}")
    sys.exit(any(kind == "DISAGREEMENT" for kind, _ in counts))
