"""max over i of abs(Ad)_i - (R abs(d))_i: sharp exactly if the interval A +- R is regular.

If Sd = 0 for an S in the interval, then abs(Ad) = abs((A - S)d) <= R abs(d). Conversely, if that
holds, let y_i = (Ad)_i / (R abs(d))_i, which lies in [-1, 1]. Then S_ij = A_ij - y_i R_ij sign(d_j)
is in the interval, and Sd = 0. This is Oettli and Prager's inequality.
"""

from collections.abc import Sequence
from fractions import Fraction

from reductions.reduction import Reduction
from reductions.sources import matrices as m
from reductions.sources.interval_matrix import INTERVAL_MATRIX as SOURCE
from reductions.sources.interval_matrix import Interval
from solvers.kernel.forms import plus, substituted
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.problems import Graph
from stationarity.problems.notions import Notion


def build_interval_matrix(interval: Interval) -> Graph:
    A, R = map(m.forms_of, interval)
    builder = ModelBuilder(len(A))
    sizes = {j: builder.abs({j: ONE}) for j in range(len(A))}
    terms = [plus(builder.abs(a), -ONE, substituted(r, sizes)) for a, r in zip(A, R, strict=True)]
    return Graph.from_model(builder.model(builder.maximum(terms or [{}])))


def _decode(interval: Interval, d: Sequence[Fraction]) -> list[list[Fraction]]:
    rows = []
    for centre, radius in zip(*interval, strict=True):
        signed = [r if entry > 0 else -r for r, entry in zip(radius, d, strict=True)]
        y = m.inner(centre, d) / (m.inner(signed, d) or 1)
        rows.append([a - y * r for a, r in zip(centre, signed, strict=True)])
    return rows


INTERVAL_MATRIX = Reduction(
    build_interval_matrix,
    name="interval-matrix",
    source=SOURCE,
    notion=Notion.SHARP,
    encode=lambda _, S: m.null_basis(m.as_matrix(S), len(S))[0],
    decode=_decode,
    proves="A sharp minimum exactly if every matrix in the interval is regular",
    size="n variables, 2n + 1 kinks",
    credit="Oettli and Prager; Poljak and Rohn (hardness)",
)
