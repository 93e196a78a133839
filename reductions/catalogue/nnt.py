"""f(u, w) = max over clauses of the sum of u_j relu(y_j.w), tested at (u, w) = (-1, 0).

Its directional derivative there is the PLT function of the step in w.
"""

import numpy as np

from reductions.catalogue.plt import consecutive
from reductions.reduction import Reduction
from reductions.sources.layout import Layout, Signs
from solvers.kernel.rational import ZERO, Q
from stationarity.files.arrays import Matrix, packed_vector
from stationarity.problems import Nnt


def build_nnt(layout: Layout) -> Nnt:
    rows = Matrix(layout.literal_vectors(), layout.variables)
    groups = consecutive(layout.lists.starts)
    return Nnt(rows, groups, np.full(len(rows), -1), packed_vector(None, "w", layout.variables))


def _step_in_u(layout: Layout) -> list[Q]:
    return [ZERO] * len(layout.lists.items)


_SIGNS = Signs(before=_step_in_u)
NNT = Reduction(
    build_nnt,
    name="nnt",
    proves="The Fréchet test is co-NP-hard for ReLU networks",
    size="n variables, and one for each literal",
    credit="Tian and So (2023)",
    encode=_SIGNS.encode,
    decode=_SIGNS.decode,
    scrambles=True,
)
