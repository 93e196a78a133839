"""f(d) = max over clauses of -sum of relu(y.d), where y is a literal's vector.

A clause's term is negative exactly when d makes one of its literals true, so f has descent at
the origin exactly when the formula is satisfiable.
"""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

from reductions.reduction import Reduction
from reductions.scramble import Layout
from reductions.signs import SIGNS
from solvers.kernel.forms import Form
from stationarity.io.arrays import Matrix
from stationarity.problems import Plt


def stacked(groups: Sequence[Sequence[Form]], width: int) -> tuple[Matrix, list[range]]:
    """Groups of rows as one matrix, and the row indices of each group."""
    ends = pairwise(accumulate(map(len, groups), initial=0))
    return Matrix(list(chain.from_iterable(groups)), width), [range(*pair) for pair in ends]


def build_plt(layout: Layout) -> Plt:
    return Plt(*stacked(layout.clause_vectors(), layout.variables))


PLT = Reduction(build_plt, name="plt", encode=SIGNS.encode, decode=SIGNS.decode, scrambles=True)
