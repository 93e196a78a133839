"""A one-neuron network with squared loss at u = 1, w = 0, whose directional derivative is

    sum over variables of abs(abs(d_v) - abs(t))
    + sum over clauses of k literals of relu(-sum of y.d - (k - 2) t)  -  relu(t).

It is negative only where t > 0, each d_v is near t or -t, and no clause is false. So without the
span qualification, even a two-layer network is co-NP-hard to test.
"""

import numpy as np

from reductions.catalogue.plt import by_signs
from reductions.sources.layout import Layout, Signs
from solvers.kernel import limits
from solvers.kernel.rational import ONE, ZERO
from solvers.kernel.rows import Rows
from stationarity.files.arrays import Matrix
from stationarity.problems import TwoLayer

# A variable's samples are d - t, d + t and d, each followed by its negation.
_OF_D = (1, -1, 1, -1, 1, -1)
_OF_T = (-1, 1, 1, -1, 0, 0)
_VARIABLE_LABELS = (-1, -1, -1, -1, 1, 1)


def build_two_layer(layout: Layout) -> TwoLayer:
    count = layout.variables
    per_variable = 4 + 6 * (len(layout.vector(1)) if layout.mixing else 1)
    nonzeros = layout.nonzeros() + len(layout.lists) + per_variable * count
    limits.require_within(nonzeros, limits.NONZEROS, "nonzeros would be created")
    rows = _samples(layout)
    if layout.mixing is not None:
        rows = rows @ Rows.of([*layout.mixing, {count: ONE}])
    # The network's output is zero, so a label is minus its residual.
    labels = [count + 1, count, *_VARIABLE_LABELS * count, *[-1] * len(layout.lists)]
    return TwoLayer(Matrix(rows, count + 1), labels, [1], Matrix([{}], count + 1))


def _samples(layout: Layout) -> Rows:
    """In the formula's variables and t: the rows t and -t, six a variable, and one a clause."""
    count, clauses = layout.variables, layout.lists
    per_variable = len(_VARIABLE_LABELS)
    of_d = np.tile(_OF_D, count)
    of_t = np.concatenate([[1, -1], np.tile(_OF_T, count), 2 - clauses.lengths])
    starts = np.concatenate([[0, 0], np.arange(len(of_d)), len(of_d) + clauses.starts])
    symbols = np.append(np.arange(count).repeat(per_variable), np.abs(clauses.items) - 1)
    return Rows(
        starts + np.arange(len(starts)),
        np.insert(symbols, starts[1:], count),
        np.insert(np.append(of_d, -np.sign(clauses.items)), starts[1:], of_t),
        np.ones(len(of_t), np.int64),
    ).summed()


# A repeated literal would count twice in its clause's row, so clauses are tidied first.
TWO_LAYER = by_signs(
    build_two_layer,
    Signs(before=(ZERO,), after=(ONE,)),
    name="two-layer",
    proves="The Fréchet test is co-NP-hard for the loss of a two-layer network",
    size="n + 2 variables",
    credit="sat2stat",
    tidies_clauses=True,
)
