"""Is a square matrix no P-matrix: is one of its principal minors at most 0?"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from reductions.sources import Decision
from reductions.sources import matrices as m
from reductions.sources.matrices import Matrix


def _bad_minor(M: Matrix, indices: tuple[int, ...]) -> tuple[int, ...] | None:
    """The minors that hold a positive pivot have the signs of its Schur complement's minors."""
    for at, index in enumerate(indices):
        if M[at][at] <= 0:
            return (index,)
    for at, index in enumerate(indices):
        if found := _bad_minor(m.eliminated(M, at, range(at + 1, len(M))), indices[at + 1 :]):
            return (index, *found)
    return None


def _smaller(M: Matrix) -> Iterator[Matrix]:
    yield from (m.principal(M, kept) for kept in m.all_but_one(len(M)))
    yield from m.simpler_entries(M)


@dataclass(frozen=True)
class PMatrix(m.MatrixSource):
    """A solution lists the minor's rows, from 0."""

    name, question = "p-matrix", "A principal minor is at most 0"
    solution_noun, no_and_yes = "minor", ("P-matrix", "no P-matrix")
    smaller = staticmethod(_smaller)

    def checked(self, given: Any) -> Matrix:
        return m.as_matrix(given, square=True)

    def solve(self, instance: Matrix) -> Decision:
        M, every = instance, tuple(range(len(instance)))
        if m.is_positive_definite(tuple(tuple(M[i][j] + M[j][i] for j in every) for i in every)):
            return Decision(False)
        found = _bad_minor(M, every)
        return Decision(found is not None, found)

    def solution(self, instance: Matrix, decoded: Any) -> tuple[int, ...]:
        return m.as_indices(decoded, len(instance))

    def flaw(self, instance: Matrix, solution: Any) -> str | None:
        minor = m.determinant(m.principal(instance, self.solution(instance, solution)))
        return "is positive" if minor > 0 else None

    def solution_text(self, solution: tuple[int, ...]) -> str:
        return f"rows and columns, from 1: {m.spelled(i + 1 for i in solution)}"

    def draw(self, rng: random.Random, size: int) -> Any:
        M = m.random_entries(rng, size, size)
        if rng.random() < 0.9:  # or else the diagonal would mostly decide
            np.fill_diagonal(M, abs(M).max(initial=0) * rng.randint(1, 2))
        return M


P_MATRIX = PMatrix()
