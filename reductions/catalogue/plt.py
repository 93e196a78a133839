"""f(d) = max over clauses of -sum of relu(y.d), where y is a literal's vector.

A clause's term is negative exactly when d makes one of its literals true, so f has descent at
the origin exactly when the formula is satisfiable.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from reductions.reduction import Reduction
from reductions.sources.layout import SIGNS, Layout, Signs
from solvers.kernel import limits
from solvers.kernel.integers import Indices
from solvers.kernel.lists import Lists, gather, owners_of, starts_of
from solvers.kernel.rows import Rows
from stationarity.files.arrays import Matrix, packed_vector
from stationarity.problems import MaxMin, Nnt, Plt, Problem

CREDIT = "Tian and So (2023)"


def by_signs(build: Callable[[Layout], Problem], signs: Signs = SIGNS, **about: Any) -> Reduction:
    """A reduction from formulas, in which a variable is true where its coordinate is positive."""
    return Reduction(build, encode=signs.encode, decode=signs.decode, scrambles=True, **about)


def _consecutive(starts: Indices) -> Lists:
    """Groups that take a matrix's rows in order."""
    return Lists(starts, np.arange(starts[-1]))


def build_plt(layout: Layout) -> Plt:
    rows = Matrix(layout.literal_vectors(), layout.variables)
    return Plt(rows, _consecutive(layout.lists.starts))


PLT = by_signs(
    build_plt,
    name="plt",
    proves="The Fréchet test is co-NP-hard for piecewise linear functions",
    size="n variables, a kink for each literal",
    credit=CREDIT,
)


def build_max_min(layout: Layout) -> MaxMin:
    """f in max-min form: -sum of relu(y.d) is the least -sum of y.d over subsets."""
    # Each literal of a clause of three is in four subsets.
    limits.require_within(4 * layout.nonzeros(), limits.NONZEROS, "nonzeros would be created")
    groups = _consecutive(starts_of(1 << layout.lists.lengths))
    # Piece k of a clause holds its literal j if k has bit j.
    clauses = groups.owners
    starts, literals = gather(layout.lists.starts, clauses)
    pieces = owners_of(starts)
    subsets = groups.items - groups.starts[clauses]
    bits = subsets[pieces] >> (np.arange(len(literals)) - starts[pieces]) & 1
    weights = Rows(starts, literals, -bits, np.ones(len(clauses), np.int64)).where(bits > 0)
    return MaxMin(Matrix(weights @ layout.literal_vectors(), layout.variables), groups)


MAX_MIN = by_signs(
    build_max_min,
    name="max-min",
    proves="The Fréchet test is co-NP-hard in max-min form",
    size="up to 8 pieces for each clause of three literals",
    credit=CREDIT,
    splits_clauses=True,
)


def build_nnt(layout: Layout) -> Nnt:
    """max over clauses of the sum of u_j relu(y_j.w), at (u, w) = (-1, 0).

    Its directional derivative there is f of the step in w.
    """
    rows = Matrix(layout.literal_vectors(), layout.variables)
    groups = _consecutive(layout.lists.starts)
    return Nnt(rows, groups, np.full(len(rows), -1), packed_vector(None, "w", layout.variables))


NNT = by_signs(
    build_nnt,
    Signs(skips_literals=True),
    name="nnt",
    proves="The Fréchet test is co-NP-hard for ReLU networks",
    size="n variables, and one for each literal",
    credit=CREDIT,
)
