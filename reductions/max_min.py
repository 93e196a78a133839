"""The PLT function in max-min form: -sum of relu(y.d) is the least -sum of y.d over subsets."""

from reductions.plt import stacked
from reductions.reduction import Reduction
from reductions.scramble import Layout
from reductions.signs import SIGNS
from solvers.kernel import limits
from solvers.kernel.forms import Form, plus
from solvers.kernel.rational import ONE
from stationarity.problems import MaxMin


def build_max_min(layout: Layout) -> MaxMin:
    # Each literal of a clause of three is in four subsets.
    limits.require_within(4 * layout.nonzeros(), limits.NONZEROS, "nonzeros would be created")
    groups = []
    for vectors in layout.clause_vectors():
        pieces: list[Form] = [{}]
        for vector in vectors:
            pieces += [plus(piece, -ONE, vector) for piece in pieces]
        groups.append(pieces)
    return MaxMin(*stacked(groups, layout.variables))


MAX_MIN = Reduction(
    build_max_min,
    name="max-min",
    encode=SIGNS.encode,
    decode=SIGNS.decode,
    scrambles=True,
    splits_clauses=True,
)
