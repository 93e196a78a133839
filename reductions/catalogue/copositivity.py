"""A function that has descent exactly when a symmetric matrix A is not copositive.

With x = relu(d), f(d) is the largest of

    -max d_i;    min(d_i, (Ax)_i) for each i;    min(d_i, d_j) where A_ii + A_jj <= 2 A_ij, i < j.

If f(d) < 0, then x is not zero, and (Ax)_i < 0 wherever x_i > 0. So x'Ax < 0.

Conversely, let x minimise x'Ax on the simplex, with a negative value and the least support. On that
support (Ax)_i is this value. And x'Ax is strictly convex along e_i - e_j there, or else a move to
the boundary would drop i or j at no cost. So f(d) < 0, where d is x with -1 for each zero.

The third kind of term is not needed for the answer. It tells a tester which pairs to keep apart.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations

from reductions.reduction import Reduction
from reductions.sources import matrices as m
from reductions.sources.copositivity import COPOSITIVITY as SOURCE
from reductions.sources.matrices import Matrix, Vector
from solvers.kernel.forms import negated, substituted
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.problems import Graph


def build_copositivity(A: Matrix) -> Graph:
    builder, size = ModelBuilder(len(A)), len(A)
    d = [{i: ONE} for i in range(size)]
    x = {i: builder.relu(d[i]) for i in range(size)}
    terms = [negated(builder.maximum(d or [{}]))]
    terms += [builder.minimum([d[i], substituted(row, x)]) for i, row in enumerate(m.forms_of(A))]
    for i, j in combinations(range(size), 2):
        if A[i][i] + A[j][j] <= 2 * A[i][j]:
            terms.append(builder.minimum([d[i], d[j]]))
    return Graph.from_model(builder.model(builder.maximum(terms)))


def _encode(A: Matrix, solution: Sequence[Fraction]) -> Vector:
    """Go down to the minimiser of a strictly convex face."""
    x = m.as_vector(solution, len(A))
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
    size="n variables, O(n^2) kinks",
    credit="Murty and Kabadi (hardness)",
)
