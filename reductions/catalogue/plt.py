"""f(d) = max over clauses of -sum of relu(y.d), where y is a literal's vector.

A clause's term is negative exactly when d makes one of its literals true, so f has descent at
the origin exactly when the formula is satisfiable.
"""

import numpy as np

from reductions.reduction import Reduction
from reductions.sources.layout import SIGNS, Layout
from solvers.kernel.integers import Indices
from solvers.kernel.lists import Lists
from stationarity.files.arrays import Matrix
from stationarity.problems import Plt


def consecutive(starts: Indices) -> Lists:
    """Groups that take a matrix's rows in order."""
    return Lists(starts, np.arange(starts[-1]))


def build_plt(layout: Layout) -> Plt:
    rows = Matrix(layout.literal_vectors(), layout.variables)
    return Plt(rows, consecutive(layout.lists.starts))


PLT = Reduction(
    build_plt,
    name="plt",
    proves="The Fréchet test is co-NP-hard for piecewise linear functions",
    size="n variables, a kink for each literal",
    credit="Tian and So (2023)",
    encode=SIGNS.encode,
    decode=SIGNS.decode,
    scrambles=True,
)
