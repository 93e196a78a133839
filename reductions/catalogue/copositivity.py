"""A function that has descent exactly when a symmetric matrix A is not copositive.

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

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations

from reductions.reduction import Reduction
from reductions.sources import matrices as m
from reductions.sources.copositivity import COPOSITIVITY as SOURCE
from reductions.sources.matrices import Matrix, Vector
from solvers.kernel.forms import combination, plus, substituted
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.problems import Graph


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
    size="n variables, 2n + 1 kinks, O(n^2) nonzeros",
    credit="Murty and Kabadi (hardness)",
)
