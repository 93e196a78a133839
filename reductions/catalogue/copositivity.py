"""Is a symmetric matrix A not copositive: has some x >= 0 the value x'Ax < 0?

Call i != j apart if A_ii + A_jj <= 2 A_ij, and let B be A with zeros for such pairs. With
x = relu(d) and z = min(d, 0), f(d) is the largest of

    -sum of x;    z_i + z_j for each pair that is apart;    min(z_i, (Bx)_i) for each i.

If f(d) < 0, then x is not zero, and no two of its support are apart. There (Ax)_i = (Bx)_i < 0.
So x'Ax < 0.

Conversely, let x minimise x'Ax on the simplex, with a negative value and the least support. On that
support (Ax)_i is this value. And no two of it are apart, or else a move along e_i - e_j would drop
one at no cost. So f(d) < 0, where d is x with -1 for each zero.

It would be right with no pairs apart, too. They are clauses over the signs of d, and leave a tester
far fewer supports to try.
"""

import random
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np

from reductions.reduction import Reduction
from reductions.sources import Decision
from reductions.sources import matrices as m
from reductions.sources.matrices import Matrix, Vector
from solvers.kernel.errors import InputError
from solvers.kernel.forms import combination, plus, substituted
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE, brief
from stationarity.problems import Graph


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


class Copositivity(m.MatrixSource):
    name, question = "copositivity", "Some x >= 0 has x'Ax < 0"
    solution_noun, no_and_yes = "vector", ("copositive", "not copositive")
    is_symmetric = True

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

    def flaw(self, instance: Matrix, x: Vector) -> str | None:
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


SOURCE = Copositivity()


def build_copositivity(A: Matrix) -> Graph:
    builder, size = ModelBuilder(len(A)), len(A)
    x = {i: builder.relu({i: ONE}) for i in range(size)}
    z = [plus({i: ONE}, -ONE, x[i]) for i in range(size)]
    terms, B = [combination((-ONE, entry) for entry in x.values())], m.forms_of(A)
    for i, j in combinations(range(size), 2):
        if A[i][i] + A[j][j] <= 2 * A[i][j]:
            terms.append(plus(z[i], ONE, z[j]))
            B[i].pop(j, None)
            B[j].pop(i, None)
    terms += [builder.minimum([z[i], substituted(row, x)]) for i, row in enumerate(B)]
    return Graph.from_model(builder.model(builder.maximum(terms)))


def _encode(A: Matrix, x: Vector) -> Vector:
    """Go down to the minimiser of a strictly convex face."""
    while sum(map(bool, lower := _descend(A, x))) < sum(map(bool, x)):
        x = lower
    return tuple(entry or Fraction(-1) for entry in lower)


def _descend(A: Matrix, x: Vector) -> Vector:
    """Minimise along conjugate directions of x's face, but stop at its boundary."""
    first, *rest = (i for i, entry in enumerate(x) if entry)
    directions = [m.spread([Fraction(1), Fraction(-1)], [i, first], len(x)) for i in rest]
    while directions:
        p = directions.pop()
        image = m.product(A, p)
        slope, curvature = m.inner(x, image), m.inner(p, image)
        sign = -1 if slope > 0 else 1
        room = min(a / abs(b) for a, b in zip(x, p, strict=True) if sign * b < 0)
        if abs(slope) >= room * curvature:
            return _moved(x, sign * room, p)
        x = _moved(x, -slope / curvature, p)
        directions = [_moved(q, -m.inner(q, image) / curvature, p) for q in directions]
    return x


def _moved(x: Vector, step: Fraction, direction: Vector) -> Vector:
    return tuple(a + step * b for a, b in zip(x, direction, strict=True))


COPOSITIVITY = Reduction(
    build_copositivity,
    name="copositivity",
    source=SOURCE,
    encode=_encode,
    decode=lambda _, d: [max(entry, 0) for entry in d],
    proves="Descent exactly if the matrix is not copositive",
    size="n variables, 2n + 1 kinks, O(n^2) nonzeros",
    credit="Murty and Kabadi (hardness)",
)
