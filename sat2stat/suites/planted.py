"""Families of functions whose answers are planted: odd seeds have descent, and even ones none."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from random import Random
from typing import NamedTuple

import numpy as np
from gmpy2 import is_prime, legendre
from numpy.typing import NDArray

from reductions.catalogue import partition
from sat2stat.suites.thresholds import random_rows
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.functions.expression import minimum, variables
from stationarity.problems import AbsLinear, Graph, Problem, TwoLayer

Integers = NDArray[np.int64]

_ORDER_TWO = np.array([[1, 1], [1, -1]], np.int64)
_REGULAR = 1 - 2 * np.eye(4, dtype=np.int64)  # its row sums are equal, so (1, 1, 1, 1) is best
_MOST_FLIPS = 20_000
_MOST_WORK = 10**9  # matrix entries that one search may visit: a few seconds
_LARGEST_ENTRY = 99
_COLUMNS_PER_ROW = 10  # about where a random system stops having solutions
_PRIMES = (53, 59, 61, 67, 71, 73, 79, 83, 89, 97)
_SUPPORT = 7  # so many residues still have a fair chance that no signed sum of them is 0
_REDRAWS = 200  # for each entry, before a row is given up
_WEAK = 0.25


def nesterov(dimension: int, seed: int) -> AbsLinear:
    """Nesterov's Chebyshev-Rosenbrock function abs(x_1 - 1)/4 + sum abs(x_(i+1) - 2 abs(x_i) + 1).

    An even seed tests its only local minimiser (1, ..., 1). An odd seed tests one of its many
    other Clarke stationary points, where the descent is exponentially shallow.
    """
    generator, x = Random(f"nesterov {seed}"), variables(dimension)
    point = [Fraction(1)] * dimension
    if seed % 2:
        zero = generator.randrange(dimension - 1) if dimension > 1 else 0
        point[zero] = Fraction(0)
        for index in range(zero + 1, dimension):
            point[index] = 2 * abs(point[index - 1]) - 1
        for index in reversed(range(zero)):
            point[index] = generator.choice((1, -1)) * (point[index + 1] + 1) / 2
    return _abs_linear((abs(x[0] - 1) / 4 + abs(x[1:] - 2 * abs(x[:-1]) + 1).sum()).at(point))


def near_tie(dimension: int, seed: int) -> AbsLinear:
    """sum abs(z) - (1 + e) abs(sum z), for z = A d and an e that doubles cannot add to 1.

    e is negative for an even seed, which leaves no descent, and positive for an odd one.
    """
    generator = Random(f"near tie {seed}")
    z = random_rows(generator, dimension, dimension) @ variables(dimension)
    excess = Fraction(1 if seed % 2 else -1, 10 ** generator.randint(18, 40))
    return _abs_linear((abs(z).sum() - (1 + excess) * abs(z.sum())).at())


def planted_network(
    dimension: int, seed: int, kinks: int = 0, sq: bool = True, stationary: bool = True
) -> TwoLayer:
    """A two-neuron network on integer data, with `kinks` (default dimension // 2) a neuron.

    The point is a Fréchet stationary one unless `stationary` is false. Without `sq`, each neuron
    also has a concave kink in the span of its convex ones, weak enough to leave it stationary.
    """
    kinks = kinks or dimension // 2
    if not 0 < kinks < dimension or (kinks < 2 and not sq):
        raise InputError("a neuron needs fewer kinks than dimensions, and two or more without SQ")
    generator = Random(f"planted network {seed}")
    first = np.array([generator.randint(1, 3) for _ in range(dimension)], object)
    # The neurons are opposite, so each sample is active in one of them or a kink of both.
    rows = random_rows(generator, kinks, dimension - 1).astype(object)
    rows = np.column_stack([rows * first[-1], -rows @ first[:-1]])
    X, residuals = list(rows), [Fraction(8)] * kinks
    if not sq:
        X.append(rows[0] + rows[1])
        residuals.append(Fraction(-1))
    for side in (1, -1):
        drawn = random_rows(generator, 2 * dimension, dimension).astype(object)
        active = [row if side * (row @ first) > 0 else -row for row in drawn if row @ first]
        own = [Fraction(generator.randint(1, 3)) for _ in active]
        # One more sample brings the neuron's smooth part to minus a mix of its kinks.
        mix = np.array([generator.randint(3, 5) for _ in rows], object) @ rows
        X += [*active, np.array(own, object) @ np.array(active) + mix]
        residuals += [*own, Fraction(-1)]
    if not stationary:
        residuals[-1] += Fraction(1, 1000)
    labels = [abs(row @ first) - residual for row, residual in zip(X, residuals, strict=True)]
    return TwoLayer(X, labels, [1, 1], [first, -first])


def hadamard(order: int, seed: int) -> Problem:
    """t max abs(d) - sum abs(H d), for a shuffled Hadamard matrix H.

    The sum is convex, so on the cube it is largest at a sign vector. There is descent exactly when
    that largest value, which is a multiple of 4, is over t. t is 2 under the best value found for
    an odd seed, and 2 over a bound for an even one.
    """
    generator = Random(f"hadamard {seed}")
    matrix, best = _tightest(order)
    t = _value(matrix, best) - 2 if seed % 2 else upper_bound(order) + 2
    for _ in ("rows", "columns"):
        signs = np.array([[generator.choice((1, -1))] for _ in range(order)])
        matrix = (signs * matrix[generator.sample(range(order), order)]).T
    d = variables(order)
    rows: list[list[int]] = matrix.tolist()
    return (t * abs(d).max() - abs(rows @ d).sum()).at()


def is_order(order: int) -> bool:
    """Whether Paley's two constructions over a prime field, and doubling, give this order."""
    if order < 4 or order % 4:
        return False
    is_second_kind = order % 8 == 4 and is_prime(order // 2 - 1)
    return bool(is_prime(order - 1) or is_second_kind or is_order(order // 2))


def upper_bound(order: int) -> int:
    """No sign vector s has a larger sum abs(H s). It sharpens Cauchy-Schwarz's order^(3/2).

    Two rows differ in order/2 places, so the numbers y = abs(H s) are all 0 or all 2 modulo 4.
    For any a in their class, (y - a)(y - a - 4) >= 0. Add these up, with sum y^2 = order^2.
    """

    def bound(residue: int) -> int:
        steps = range(residue, math.isqrt(order) + 4, 4)
        return min(order * (order + a * (a + 4)) // (2 * a + 4) for a in steps)

    return max(bound(0), bound(2)) // 4 * 4


@lru_cache(maxsize=8)
def _tightest(order: int) -> tuple[Integers, Integers]:
    """The matrix, with a sign vector, that comes nearest to the bound."""
    found = []
    for matrix, start in _constructions(order):
        found.append((matrix, _tabu_search(matrix, start)))
        if _value(*found[-1]) == upper_bound(order):
            break
    return max(found, key=lambda pair: _value(*pair))


def _constructions(order: int) -> Iterator[tuple[Integers, Integers]]:
    """Hadamard matrices, each with a sign vector to search from: a best one, for a power of 4."""
    ones = np.ones(order, np.int64)
    if order == 4:
        yield _REGULAR, ones
    if is_order(order // 4):
        matrix, best = _tightest(order // 4)
        yield np.kron(_REGULAR, matrix).astype(np.int64), np.tile(best, 4)
    elif is_order(order // 2):
        yield np.kron(_ORDER_TWO, _tightest(order // 2)[0]).astype(np.int64), ones
    if is_prime(order - 1):
        yield _conference(order - 1) + np.diag(ones), ones
    if order % 8 == 4 and is_prime(order // 2 - 1):
        diagonal = np.kron(np.eye(order // 2, dtype=np.int64), [[1, -1], [-1, -1]])
        yield np.kron(_conference(order // 2 - 1), _ORDER_TWO) + diagonal, ones


def _conference(prime: int) -> Integers:
    """Paley's matrix of quadratic characters, with its border."""
    character = np.array([legendre(x, prime) for x in range(prime)], np.int64)
    matrix = np.zeros((prime + 1, prime + 1), np.int64)
    matrix[0, 1:], matrix[1:, 0] = 1, character[-1]
    matrix[1:, 1:] = character[np.subtract.outer(np.arange(prime), np.arange(prime))]
    return matrix


def _value(matrix: Integers, signs: Integers) -> int:
    return int(np.abs(matrix @ signs).sum())


def _tabu_search(matrix: Integers, start: Integers) -> Integers:
    """Flip the best sign that has not been flipped lately. Integers keep it reproducible."""
    order, generator = len(matrix), Random("hadamard search")
    signs, image, bound = start.copy(), matrix @ start, upper_bound(order)
    best, record, free_at = start, np.abs(image).sum(), np.zeros(order, np.int64)
    moves = (2 * matrix * signs).T.astype(np.int32, order="C")
    image = image.astype(np.int32)
    for step in range(min(_MOST_FLIPS, _MOST_WORK // order**2)):
        if record == bound:
            break
        values = np.abs(image - moves).sum(axis=1)
        flip = np.where((free_at <= step) | (values > record), values, -1).argmax()
        image -= moves[flip]
        moves[flip] *= -1
        signs[flip] *= -1
        free_at[flip] = step + 2 + generator.randrange(2 + math.isqrt(order))
        if values[flip] > record:
            best, record = signs.copy(), values[flip]
    return best


def market_split(columns: int, seed: int) -> Problem:
    """Is C s = 0 for some vector s of signs?"""
    return partition.market_split(split_matrix(columns, seed)).at()


def split_matrix(columns: int, seed: int) -> list[list[int]]:
    """Planted signs solve every row for an odd seed, and miss one row by 2 for an even seed.

    Modulo a prime, a secret combination of the rows has few nonzero residues. For an even seed no
    signed sum of those is 0, so nothing solves the system. Both kinds have such a combination,
    and even row sums, so that neither tells them apart.
    """
    generator, miss = Random(f"market split {seed}"), 0 if seed % 2 else 2
    height = max(2, round(columns / _COLUMNS_PER_ROW))  # one row alone could hide nothing
    entries = range(-_LARGEST_ENTRY, _LARGEST_ENTRY + 1)
    while True:
        signs = [generator.choice((1, -1)) for _ in range(columns)]
        prime = generator.choice(_PRIMES)
        residues = _residues(generator, signs, prime, miss)
        rows: list[list[int]] = []
        while len(rows) < height - 1:
            if row := _row(generator, [entries] * columns, signs, 0):
                rows.append(row)
                factor = generator.randrange(1, prime)
                residues = [r + factor * entry for r, entry in zip(residues, row, strict=True)]
        classes = [entries[(r + _LARGEST_ENTRY) % prime :: prime] for r in residues]
        if last := _row(generator, classes, signs, miss):
            return generator.sample([*rows, last], height)


def _residues(generator: Random, signs: list[int], prime: int, miss: int) -> list[int]:
    """A sparse w with w.signs = miss modulo the prime. Unless that is 0, no signs give 0."""
    while True:
        first, *others = generator.sample(range(len(signs)), min(_SUPPORT, len(signs)))
        residues = [0] * len(signs)
        for place in others:
            residues[place] = generator.randrange(1, prime)
        residues[first] = signs[first] * (miss - int(np.dot(residues, signs))) % prime
        sums = {residues[first]}
        for place in others:
            sums = {(total + sign * residues[place]) % prime for total in sums for sign in (1, -1)}
        if residues[first] and (0 in sums) == (miss == 0):
            return residues


def _row(
    generator: Random, choices: list[range], signs: list[int], target: int
) -> list[int] | None:
    """Random entries, drawn again one at a time until row.signs = target."""
    row = [generator.choice(allowed) for allowed in choices]
    excess = int(np.dot(row, signs)) - target
    for _ in range(_REDRAWS * len(row)):
        if not excess:
            return row
        place = generator.randrange(len(row))
        entry = generator.choice(choices[place])
        if abs(changed := excess + signs[place] * (entry - row[place])) <= abs(excess):
            row[place], excess = entry, changed
    return None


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


def mpec(pairs: int, seed: int, width: int = 8) -> Problem:
    return planted_mpec(pairs, seed, width).at_origin()


def planted_mpec(pairs: int, seed: int, width: int = 8) -> Mpec:
    """A program with complementarity constraints, all biactive. Every number is a double, exactly.

    With G = y and H = x + M y, each pair i has 0 <= G_i, 0 <= H_i, G_i H_i = 0, and two rows

        z_i <= a_i G_i + p_i z_j        z_i <= b_i H_i + q_i z_k

    To first order the objective is a positive cost on G and H, less the sum of z. On each of the
    2^n branches, the side that is 0 leaves z_i at most a *gain*, p_i or q_i, times another z.
    Following these links ends in a cycle, and z can be positive only if the gains of a cycle
    multiply to 1 or more. One planted cycle has the product 3/2 for an odd seed and 1/2 for an even
    one. Every other gain is 1/4.

    The `width` pairs on it are so cheap that raising both sides would pay, so the origin is never
    strongly stationary. The other pairs cost more, and a further cycle links all of them.
    """
    generator = Random(f"mpec {seed}")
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


def _abs_linear(problem: Problem) -> AbsLinear:
    assert isinstance(problem, Graph)
    return problem.abs_linear()
