"""Four families from other fields, on which no engine is tuned. Do not change them to suit one.

Each is `rest + weight * convex` at a point, and has descent exactly when the weight is below a
threshold. An oracle that shares nothing with our engines finds it, in floating point; the weight
is then put 1% to either side.
"""

import random
from fractions import Fraction
from functools import cache
from itertools import combinations

import numpy as np
import pulp

from sat2stat import maximum, minimum, variables

MARGIN = Fraction(1, 100)
PIECES = 3  # of a tropical factor, and of a maxout unit
CENTRES = 3
TRIMMED = 3


def tropical(dimension, generator):
    """A quotient of two products of tropical trinomials, with the numerator raised to the weight.

    It has no descent when the weight times the numerator's Newton polytope holds the denominator's.
    """
    above, below = (_draw(generator, 5, dimension + 2, PIECES, dimension) for _ in range(2))
    # Each factor's exponents surround 0, so that the numerator is positive.
    above[:, -1] = -above[:, :-1].sum(axis=1)
    ties = [a - b for factor in above for a, b in combinations(factor, 2)]
    lines = _lines(np.array(ties))
    top, bottom = ((side @ lines.T).max(axis=1).sum(axis=0) for side in (above, below))
    d = variables(dimension)
    return -_units(below, d).sum(), _units(above, d).sum(), None, (bottom / top).max()


def k_medians(dimension, generator):
    """Each sample's l1 distance to its nearest centre, on a grid so coarse that many are tied.

    The weight is that of one more sample at each centre. On each orthant around the centres the
    cost is locally concave, so the steepest descent in the l1 norm moves one coordinate.
    """
    samples = _draw(generator, 1, 15 * dimension, dimension)
    centres = np.array(generator.sample(np.unique(samples, axis=0).tolist(), CENTRES))

    def cost(places):
        return abs(samples[:, None] - places).sum(axis=2).min(axis=1).sum()

    # Distances are whole numbers, so the cost is linear for half a step.
    moves = np.eye(centres.size).reshape(-1, *centres.shape) / 2
    threshold = max(2 * (cost(centres) - cost(centres + move)) for move in (*moves, *-moves))
    c = variables(*centres.shape)
    rest = sum(abs(c - sample).sum(axis=1).min() for sample in samples)
    return rest, abs(c - centres).sum(), centres.tolist(), threshold


def maxout(dimension, generator):
    """A network of two maxout layers without biases, plus the weight times max abs(d)."""
    width = dimension + 2
    layers = [_draw(generator, 5, width, PIECES, inputs) for inputs in (dimension, width)]
    output = np.array([(-1) ** unit * generator.randint(1, 5) for unit in range(width)])
    values = d = variables(dimension)
    for layer in layers:
        values = _units(layer, values)
    return output @ values, abs(d).max(), None, -_least_on_cube(layers, output)


def order_statistics(dimension, generator):
    """The weight times the sum of all absolute residuals, less the sum of the largest three.

    This is the null space property of robust regression. Passes of bubble sort find the largest.
    """
    rows = _draw(generator, 9, 3 * dimension, dimension)
    sizes = np.sort(abs(rows @ _lines(rows).T), axis=0)
    threshold = (sizes[-TRIMMED:].sum(axis=0) / sizes.sum(axis=0)).max()
    residuals = abs(rows @ variables(dimension))
    left, largest = list(residuals), []
    for _ in range(TRIMMED):
        carried, *others = left
        left = []
        for other in others:
            left.append(minimum(carried, other))
            carried = maximum(carried, other)
        largest.append(carried)
    return -sum(largest), residuals.sum(), None, threshold


FAMILIES = {
    "tropical": (tropical, (4, 6)),
    "k-medians": (k_medians, (4, 8)),
    "maxout": (maxout, (4, 6)),
    "order-statistics": (order_statistics, (3, 5)),
}
"""Each family's builder, and the dimensions that are reported."""


def member(family, dimension, seed, *, descends):
    rest, convex, point, threshold = _parts(family, dimension, seed)
    assert 0 < threshold < np.inf, "this seed has no threshold"
    weight = Fraction(f"{threshold:.4g}") * (1 - MARGIN if descends else 1 + MARGIN)
    return (rest + weight * convex).at(point)


@cache
def _parts(family, dimension, seed):
    return FAMILIES[family][0](dimension, random.Random(f"{family} {seed}"))


def _draw(generator, largest, *shape):
    entries = [generator.randint(-largest, largest) for _ in range(np.prod(shape))]
    return np.reshape(entries, shape)


def _units(layer, inputs):
    return np.stack([(pieces @ inputs).max() for pieces in layer])


def _lines(normals):
    """Both directions of every line in which some of these hyperplanes meet, by Cramer's rule.

    A convex function with no other kinks is linear between them, so another convex function is
    largest against it on one of them.
    """
    dimension = normals.shape[1]
    systems = normals[np.array(list(combinations(range(len(normals)), dimension - 1)))]
    minors = [(-1) ** i * np.linalg.det(np.delete(systems, i, axis=2)) for i in range(dimension)]
    lines = np.rint(minors).T
    lines = lines[lines.any(axis=1)]
    return np.concatenate([lines, -lines])


def _least_on_cube(layers, output):
    """By a mixed-integer program with a binary for each piece."""
    program = pulp.LpProblem("maxout", pulp.LpMinimize)
    values = [program.add_variable(f"d{i}", -1, 1) for i in range(layers[0].shape[2])]
    reach = np.ones(len(values))
    for depth, layer in enumerate(layers):
        units = [program.add_variable(f"u{depth}_{i}") for i in range(len(layer))]
        for unit, pieces in zip(units, layer, strict=True):
            picks = [program.add_variable(f"{unit}_{i}", 0, 1, "Integer") for i in range(PIECES)]
            program += pulp.lpSum(picks) == 1
            for piece, pick in zip(pieces, picks, strict=True):
                value = pulp.lpDot(piece.tolist(), values)
                program += unit >= value
                program += unit <= value + float((abs(pieces - piece) @ reach).max()) * (1 - pick)
        values, reach = units, (abs(layer) @ reach).max(axis=1)
    program += pulp.lpDot(output.tolist(), values)
    program.solve(pulp.HiGHS(msg=False))
    return pulp.value(program.objective)
