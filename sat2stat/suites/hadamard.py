"""The `hadamard` family: t max abs(d) - sum abs(H d), for a shuffled Hadamard matrix H.

The sum is convex, so on the cube it is largest at a sign vector. There is descent exactly when
that largest value, which is a multiple of 4, is over t.
"""

import math
import random
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from gmpy2 import is_prime, legendre
from numpy.typing import NDArray

from stationarity.functions.expression import variables
from stationarity.problems import Problem

Integers = NDArray[np.int64]

_ORDER_TWO = np.array([[1, 1], [1, -1]], np.int64)
_REGULAR = 1 - 2 * np.eye(4, dtype=np.int64)  # its row sums are equal, so (1, 1, 1, 1) is best
_MOST_FLIPS = 20_000
_MOST_WORK = 10**9  # matrix entries that one search may visit: a few seconds


def hadamard(order: int, seed: int) -> Problem:
    """t is 2 under the best value found for an odd seed, and 2 over a bound for an even one."""
    generator = random.Random(f"hadamard {seed}")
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
    order, generator = len(matrix), random.Random("hadamard search")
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
