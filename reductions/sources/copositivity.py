"""Is a symmetric matrix A not copositive: has some x >= 0 the value x'Ax < 0?"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from reductions.sources import Decision
from reductions.sources import matrices as m
from reductions.sources.matrices import Matrix, Vector
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief


def _negative_supports(form: Matrix, chosen: list[int], rest: list[int]) -> Iterator[list[int]]:
    """The faces of the simplex on which x'Ax is strictly convex, with a negative affine minimum.

    `form` is x'Ax in (1, x on `rest`), minimised over x on `chosen`, where x sums to 1.
    """
    if form[0][0] < 0:
        yield chosen
    if any(entry < 0 for row in form for entry in row):
        for at, index in enumerate(rest, 1):
            if form[at][at] > 0:
                smaller = m.eliminated(form, at, [0, *range(at + 1, len(form))])
                yield from _negative_supports(smaller, [*chosen, index], rest[at:])


def _smaller(A: Matrix) -> Iterator[Matrix]:
    yield from (m.principal(A, kept) for kept in m.all_but_one(len(A)))
    yield from m.simpler_entries(A, symmetric=True)


@dataclass(frozen=True)
class Copositivity(m.MatrixSource):
    name, question = "copositivity", "Some x >= 0 has x'Ax < 0"
    solution_noun, no_and_yes = "vector", ("copositive", "not copositive")
    smaller = staticmethod(_smaller)

    def checked(self, given: Any) -> Matrix:
        A = m.as_matrix(given, square=True)
        for i, (row, column) in enumerate(zip(A, zip(*A, strict=True), strict=True)):
            if row != column:
                j = next(j for j in range(len(A)) if row[j] != column[j])
                raise InputError(
                    f"the matrix is not symmetric: row {i + 1}, column {j + 1} holds "
                    f"{brief(m.spelled([row[j]]))}, but row {j + 1}, column {i + 1} holds "
                    f"{brief(m.spelled([column[j]]))}; (A + A.T) / 2 has the same quadratic form"
                )
        return A

    def solve(self, instance: Matrix) -> Decision:
        """A minimiser on the simplex with the least support lies inside a strictly convex face."""
        A, size = instance, len(instance)
        if m.is_positive_definite(A) or all(entry >= 0 for row in A for entry in row):
            return Decision(False)
        for first in range(size):
            form = np.array(m.principal(A, range(first, size)), object)
            form[1:] -= form[0]
            form[:, 1:] -= form[:, :1]
            rest = list(range(first + 1, size))
            for support in _negative_supports(tuple(map(tuple, form)), [first], rest):
                rows = [(*row, Fraction(1)) for row in m.principal(A, support)]
                ((*x, scale),) = m.null_basis(rows, len(support) + 1)  # Ax = -1 on the face
                if all(entry * scale >= 0 for entry in x):
                    return Decision(True, m.spread((entry / scale for entry in x), support, size))
        return Decision(False)

    def solution(self, instance: Matrix, decoded: Any) -> Vector:
        return m.as_vector(decoded, len(instance))

    def flaw(self, instance: Matrix, solution: Any) -> str | None:
        x = self.solution(instance, solution)
        if min(x, default=0) < 0:
            return "has a negative entry"
        return None if m.inner(x, m.product(instance, x)) < 0 else "has x'Ax >= 0"

    def solution_text(self, solution: Vector) -> str:
        return f"x = {m.spelled(solution)}"

    def draw(self, rng: random.Random, size: int) -> Any:
        B, identity = m.random_entries(rng, size, size), np.eye(size, dtype=object)
        if rng.random() < 0.5:  # singular and semidefinite, or just beside that
            return B[1:].T @ B[1:] - rng.choice([0, Fraction(1, 100)]) * identity
        return B + B.T + np.diag(abs(B + B.T).diagonal()) + rng.randint(0, 3) * identity


COPOSITIVITY = Copositivity()
