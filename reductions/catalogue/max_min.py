"""The PLT function in max-min form: -sum of relu(y.d) is the least -sum of y.d over subsets."""

import numpy as np

from reductions.catalogue.plt import consecutive
from reductions.reduction import Reduction
from reductions.sources.layout import SIGNS, Layout
from solvers.kernel import limits
from solvers.kernel.lists import gather, owners_of, starts_of
from solvers.kernel.rows import Rows
from stationarity.files.arrays import Matrix
from stationarity.problems import MaxMin


def build_max_min(layout: Layout) -> MaxMin:
    # Each literal of a clause of three is in four subsets.
    limits.require_within(4 * layout.nonzeros(), limits.NONZEROS, "nonzeros would be created")
    groups = consecutive(starts_of(1 << layout.lists.lengths))
    # Piece k of a clause holds its literal j if k has bit j.
    clauses = groups.owners
    starts, literals = gather(layout.lists.starts, clauses)
    pieces = owners_of(starts)
    subsets = groups.items - groups.starts[clauses]
    bits = subsets[pieces] >> (np.arange(len(literals)) - starts[pieces]) & 1
    weights = Rows(starts, literals, -bits, np.ones(len(clauses), np.int64)).where(bits > 0)
    return MaxMin(Matrix(weights @ layout.literal_vectors(), layout.variables), groups)


MAX_MIN = Reduction(
    build_max_min,
    name="max-min",
    proves="The Fréchet test is co-NP-hard in max-min form",
    size="up to 8 pieces for each clause of three literals",
    credit="Tian and So (2023)",
    encode=SIGNS.encode,
    decode=SIGNS.decode,
    scrambles=True,
    splits_clauses=True,
)
