"""Validate a reduction from partition: can these numbers be split into two equal sums?"""

import itertools
import random

import numpy as np

import sat2stat


def build(numbers):
    """Negative only near a vector of signs whose signed sum is zero."""
    d = sat2stat.variables(len(numbers))
    size = abs(d).max()
    return abs(np.array(numbers) @ d) + max(numbers) * (size - abs(d)).sum() - size / 2


def solves(numbers, signs):
    return np.dot(numbers, signs) == 0


def oracle(numbers):
    return any(solves(numbers, s) for s in itertools.product((1, -1), repeat=len(numbers)))


def shrink(numbers):
    for i, number in enumerate(numbers):
        if len(numbers) > 1:
            yield numbers[:i] + numbers[i + 1 :]
        if number > 1:
            yield [*numbers[:i], number - 1, *numbers[i + 1 :]]


reduction = sat2stat.Reduction(
    build,
    name="partition",
    encode=lambda numbers, signs: signs,
    decode=lambda numbers, d: [1 if value > 0 else -1 for value in d],
)

if __name__ == "__main__":
    rng = random.Random(0)
    instances = [rng.choices(range(1, 9), k=rng.randint(1, 5)) for _ in range(40)]
    result = sat2stat.hunt(reduction, instances, oracle, shrink=shrink, solves=solves)
    print(result)
    raise SystemExit(result.found)
