"""The linear independence kink qualification (LIKQ) of Griewank and Walther.

It holds when the switches at a point have independent gradients. They can then serve as
coordinates, in which descent is a matter of signs. Switches depend on earlier ones only through a
triangular system, which keeps the rank, so one exact rank of their linear parts decides it.
"""

import numpy as np

from solvers.exact.linalg import rank
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.lists import compact
from solvers.kernel.model import Model
from solvers.kernel.node_table import NodeTable
from solvers.kernel.rows import Rows

_FEW_SWITCHES = 100  # below this, dictionaries beat the fixed cost of arrays


def switch_jacobian(model: Model) -> list[Form]:
    return [model.linear_part(node[0]) for node in model.nodes.values()]


def satisfies_likq(model: Model, deadline: Deadline) -> bool:
    """Whether a local model is in abs-normal form with independent switches."""
    nodes = model.nodes
    if len(nodes) > model.dimension:
        return False
    if isinstance(nodes, NodeTable) and len(nodes) > _FEW_SWITCHES:
        if len(nodes.rows) > len(nodes):
            return False
        symbols = nodes.rows.symbols
        linear = nodes.rows.where((symbols >= 0) & (symbols < model.dimension))
        if not linear.lengths.all():
            return False
        rows = list(_entangled(linear))
    elif any(len(node) > 1 for node in nodes.values()):
        return False
    else:
        rows = switch_jacobian(model)
    return len(rows) <= len(set[int]().union(*rows)) and rank(rows, deadline) == len(rows)


def _entangled(rows: Rows) -> Rows:
    """Without the rows that have a variable to themselves, which no dependence can involve."""
    _, places = compact(rows.symbols)
    return rows.take(np.flatnonzero(rows.tally(np.bincount(places)[places] == 1) == 0))
