"""Seeded families of formulas."""

import random

from reductions.cnf import Cnf
from solvers.errors import InputError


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
