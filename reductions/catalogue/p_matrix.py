"""Is a square matrix M no P-matrix: is one of its principal minors at most 0?

max over i of max(min(d_i, (Md)_i), min(-d_i, -(Md)_i)) is sharp exactly for a P-matrix.
The term of i is at most 0 exactly when d_i (Md)_i <= 0. If some d != 0 has that for all i, then on
its support M + D is singular, for the diagonal D_i = -(Md)_i / d_i >= 0. That determinant is a sum
of principal minors of M with nonnegative weights, so one is at most 0. `_encode` is the converse.
"""

import random
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from reductions.reduction import Reduction
from reductions.sources import Decision
from reductions.sources import matrices as m
from reductions.sources.matrices import Matrix, Vector
from solvers.kernel.forms import scaled
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.problems import Graph
from stationarity.problems.notions import Notion


def _bad_minor(M: Matrix, indices: tuple[int, ...]) -> tuple[int, ...] | None:
    """The minors that hold a positive pivot have the signs of its Schur complement's minors."""
    for at, index in enumerate(indices):
        if M[at][at] <= 0:
            return (index,)
    for at, index in enumerate(indices):
        if found := _bad_minor(m.eliminated(M, at, range(at + 1, len(M))), indices[at + 1 :]):
            return (index, *found)
    return None


class PMatrix(m.MatrixSource):
    """A solution lists the minor's rows, from 0."""

    name, question = "p-matrix", "A principal minor is at most 0"
    solution_noun, no_and_yes = "minor", ("P-matrix", "no P-matrix")

    def solve(self, instance: Matrix) -> Decision:
        M, every = instance, tuple(range(len(instance)))
        if m.is_positive_definite(tuple(tuple(M[i][j] + M[j][i] for j in every) for i in every)):
            return Decision(False)
        found = _bad_minor(M, every)
        return Decision(found is not None, found)

    def solution(self, instance: Matrix, decoded: Any) -> tuple[int, ...]:
        return m.as_indices(decoded, len(instance))

    def flaw(self, instance: Matrix, solution: tuple[int, ...]) -> str | None:
        return "is positive" if m.determinant(m.principal(instance, solution)) > 0 else None

    def solution_text(self, solution: tuple[int, ...]) -> str:
        return f"rows and columns, from 1: {m.spelled(i + 1 for i in solution)}"

    def draw(self, rng: random.Random, size: int) -> Any:
        M = m.random_entries(rng, size, size)
        if rng.random() < 0.9:  # or else the diagonal would mostly decide
            np.fill_diagonal(M, abs(M).max(initial=0) * rng.randint(1, 2))
        return M


SOURCE = PMatrix()


def build_p_matrix(M: Matrix) -> Graph:
    builder = ModelBuilder(len(M))
    terms = [
        builder.minimum([{i: sign}, scaled(sign, row)])
        for i, row in enumerate(m.forms_of(M))
        for sign in (ONE, -ONE)
    ]
    return Graph.from_model(builder.model(builder.maximum(terms or [{}])))


def _encode(M: Matrix, rows: Sequence[int]) -> Vector:
    """Take the first leading minor that is at most 0, and d with Md = 0 above its last row.

    In that row, (Md)_i / d_i is the ratio of that minor to the one before it.
    """
    leading = (rows[:count] for count in range(1, len(rows) + 1))
    kept = next(kept for kept in leading if m.determinant(m.principal(M, kept)) <= 0)
    (d,) = m.null_basis(m.principal(M, kept)[:-1], len(kept))
    return m.spread(d, kept, len(M))


def _decode(M: Matrix, d: Sequence[Fraction]) -> list[int]:
    """Drop each D_i. If that makes the determinant positive, it is negative without row i."""
    shifts = {i: -m.inner(row, d) / d[i] for i, row in enumerate(M) if d[i]}
    for index in list(shifts):
        shifts[index] = Fraction(0)
        if m.determinant([[M[i][j] + (i == j) * shifts[i] for j in shifts] for i in shifts]) > 0:
            del shifts[index]
    return list(shifts)


P_MATRIX = Reduction(
    build_p_matrix,
    name="p-matrix",
    source=SOURCE,
    notion=Notion.SHARP,
    encode=_encode,
    decode=_decode,
    proves="A sharp minimum exactly for a P-matrix",
    size="n variables, 2n + 1 kinks",
    credit="Coxson (hardness)",
)
