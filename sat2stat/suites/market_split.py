"""The `market-split` family: is C s = 0 for some vector s of signs?"""

import random
from collections.abc import Sequence

from reductions.catalogue import partition
from stationarity.problems import Problem

SMALLEST = 4
_LARGEST_ENTRY = 99
_COLUMNS_PER_ROW = 10  # about where a random system stops having solutions
_PRIMES = (53, 59, 61, 67, 71, 73, 79, 83, 89, 97)
_SUPPORT = 7  # so many residues still have a fair chance that no signed sum of them is 0
_REDRAWS = 200  # for each entry, before a row is given up


def market_split(columns: int, seed: int) -> Problem:
    return partition.market_split(split_matrix(columns, seed)).at()


def split_matrix(columns: int, seed: int) -> list[list[int]]:
    """Planted signs solve every row for an odd seed, and miss one row by 2 for an even seed.

    Modulo a prime, a secret combination of the rows has few nonzero residues. For an even seed no
    signed sum of those is 0, so nothing solves the system. Both kinds have such a combination,
    and even row sums, so that neither tells them apart.
    """
    generator, miss = random.Random(f"market split {seed}"), 0 if seed % 2 else 2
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


def _residues(generator: random.Random, signs: list[int], prime: int, miss: int) -> list[int]:
    """A sparse w with w.signs = miss modulo the prime. Unless that is 0, no signs give 0."""
    while True:
        first, *others = generator.sample(range(len(signs)), min(_SUPPORT, len(signs)))
        residues = [0] * len(signs)
        for place in others:
            residues[place] = generator.randrange(1, prime)
        residues[first] = signs[first] * (miss - _dot(residues, signs)) % prime
        sums = {residues[first]}
        for place in others:
            sums = {(total + sign * residues[place]) % prime for total in sums for sign in (1, -1)}
        if residues[first] and (0 in sums) == (miss == 0):
            return residues


def _row(
    generator: random.Random, choices: list[range], signs: list[int], target: int
) -> list[int] | None:
    """Random entries, drawn again one at a time until row.signs = target."""
    row = [generator.choice(allowed) for allowed in choices]
    excess = _dot(row, signs) - target
    for _ in range(_REDRAWS * len(row)):
        if not excess:
            return row
        place = generator.randrange(len(row))
        entry = generator.choice(choices[place])
        if abs(changed := excess + signs[place] * (entry - row[place])) <= abs(excess):
            row[place], excess = entry, changed
    return None


def _dot(left: Sequence[int], right: Sequence[int]) -> int:
    return sum(a * b for a, b in zip(left, right, strict=True))
