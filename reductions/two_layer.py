"""A one-neuron network with squared loss at u = 1, w = 0, whose directional derivative is

    sum over variables of abs(abs(d_v) - abs(t))
    + sum over clauses of k literals of relu(-sum of y.d - (k - 2) t)  -  relu(t).

It is negative only where t > 0, each d_v is near t or -t, and no clause is false. So without the
span qualification, even a two-layer network is co-NP-hard to test.
"""

from reductions.reduction import Reduction
from reductions.scramble import Layout
from reductions.signs import Signs
from solvers.kernel import limits
from solvers.kernel.forms import Form, combination, negated, plus
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.io.arrays import Matrix
from stationarity.problems import TwoLayer


def build_two_layer(layout: Layout) -> TwoLayer:
    count = layout.variables
    per_variable = 4 + 6 * (len(layout.vector(1)) if layout.mixing else 1)
    nonzeros = layout.nonzeros() + len(layout.lists) + per_variable * count
    limits.require_within(nonzeros, limits.NONZEROS, "nonzeros would be created")
    t = {count: ONE}
    samples: list[tuple[Form, int]] = [(t, -count - 1), (negated(t), -count)]  # row, residual
    for variable in range(1, count + 1):
        d = layout.vector(variable)
        for row, residual in ((plus(d, -ONE, t), 1), (plus(d, ONE, t), 1), (d, -1)):
            samples += [(row, residual), (negated(row), residual)]
    for clause in layout.lists:
        falsity = combination((-ONE, layout.vector(literal)) for literal in clause)
        samples.append((plus(falsity, Q(2 - len(clause)), t), 1))
    rows = Matrix([row for row, _ in samples], count + 1)
    # The network's output is zero, so a label is minus its residual.
    return TwoLayer(rows, [-residual for _, residual in samples], [1], Matrix([{}], count + 1))


def _step_in_u(_: Layout) -> list[Q]:
    return [ZERO]


_SIGNS = Signs(before=_step_in_u, after=(ONE,))
# A repeated literal would count twice in its clause's row, so clauses are tidied first.
TWO_LAYER = Reduction(
    build_two_layer,
    name="two-layer",
    encode=_SIGNS.encode,
    decode=_SIGNS.decode,
    scrambles=True,
    tidies_clauses=True,
)
