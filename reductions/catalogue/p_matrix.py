"""max over i of max(min(d_i, (Md)_i), min(-d_i, -(Md)_i)): sharp exactly for a P-matrix M.

The term of i is at most 0 exactly when d_i (Md)_i <= 0. If some d != 0 has that for all i, then on
its support M + D is singular, for the diagonal D_i = -(Md)_i / d_i >= 0. That determinant is a sum
of principal minors of M with nonnegative weights, so one is at most 0. `_encode` is the converse.
"""

from collections.abc import Sequence
from fractions import Fraction

from reductions.reduction import Reduction
from reductions.sources import matrices as m
from reductions.sources.matrices import Matrix, Vector
from reductions.sources.p_matrix import P_MATRIX as SOURCE
from solvers.kernel.forms import scaled
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.problems import Graph
from stationarity.problems.notions import Notion


def build_p_matrix(M: Matrix) -> Graph:
    builder = ModelBuilder(len(M))
    terms = [
        builder.minimum([{i: sign}, scaled(sign, row)])
        for i, row in enumerate(m.forms_of(M))
        for sign in (ONE, -ONE)
    ]
    return Graph.from_model(builder.model(builder.maximum(terms or [{}])))


def _encode(M: Matrix, minor: Sequence[int]) -> Vector:
    """Take the first leading minor that is at most 0, and d with Md = 0 above its last row.

    In that row, (Md)_i / d_i is the ratio of that minor to the one before it.
    """
    rows = m.as_indices(minor, len(M))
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
