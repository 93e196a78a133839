"""The `mpec` family: a program with complementarity constraints, at a point where all are biactive.

With G = y and H = x + M y, each pair i has 0 <= G_i, 0 <= H_i, G_i H_i = 0, and two rows

    z_i <= a_i G_i + p_i z_j        z_i <= b_i H_i + q_i z_k

To first order the objective is a positive cost on G and H, less the sum of z. On each of the 2^n
branches, the side that is 0 leaves z_i at most a *gain*, p_i or q_i, times another z. Following
these links ends in a cycle, and z can be positive only if the gains of a cycle multiply to 1 or
more. One planted cycle has the product 3/2 for an odd seed and 1/2 for an even one. Every other
gain is 1/4.

The pairs on that cycle are so cheap that raising both sides would pay, so the origin is never
strongly stationary. The other pairs cost more, and a further cycle links all of them.
"""

import random
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats
from stationarity.functions.expression import minimum, variables
from stationarity.problems import Problem

WIDTH = 8
_WEAK = 0.25


class Mpec(NamedTuple):
    """Minimise cost.v + v.v/2 subject to A v <= 0 and min(G v, H v) = 0."""

    cost: Floats
    A: Floats
    G: Floats
    H: Floats

    def at_origin(self) -> Problem:
        v = variables(len(self.cost))
        constraints = [self.A @ v <= 0, minimum(self.G @ v, self.H @ v) == 0]
        return ((v**2).sum() / 2 + v @ self.cost).at(constraints=constraints)


def mpec(pairs: int, seed: int, width: int = WIDTH) -> Problem:
    return planted_mpec(pairs, seed, width).at_origin()


def planted_mpec(pairs: int, seed: int, width: int = WIDTH) -> Mpec:
    """`width` pairs lie on the planted cycle. Every number is a double, exactly."""
    generator = random.Random(f"mpec {seed}")
    x, y, z = np.eye(3 * pairs).reshape(3, pairs, -1)
    sides = y, x + 2 * y - np.roll(y, 1, axis=0) - np.roll(y, -1, axis=0)
    cycle = generator.sample(range(pairs), min(width, pairs))
    planted = dict(zip(cycle, np.roll(cycle, 1), strict=True))
    others = generator.sample(range(pairs), pairs)
    cost, rows = -z.sum(axis=0), []
    for i in range(pairs):
        links = [(_WEAK, (i + 1) % pairs), (_WEAK, others[i])]
        if i in planted:
            links[1] = (0.5 + seed % 2 if i == cycle[0] else 1), planted[i]
        generator.shuffle(links)
        for side, (gain, target) in zip(sides, links, strict=True):
            rows.append(z[i] - generator.randint(5, 9) * side[i] - gain * z[target])
            cost += generator.randint(1, 2) * (1 if i in planted else 32 * len(cycle)) * side[i]
    return Mpec(cost, np.array(rows), *sides)
