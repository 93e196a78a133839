"""Two conditions on a model's kinks under which descent is decided in polynomial time."""

import numpy as np

from solvers.exact.linalg import rank
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.lists import compact
from solvers.kernel.model import Model
from solvers.kernel.rows import Rows

# The linear independence kink qualification (LIKQ) of Griewank and Walther.
#
# It holds when the switches at a point have independent gradients. They can then serve as
# coordinates, in which descent is a matter of signs. Switches depend on earlier ones only through a
# triangular system, which keeps the rank, so one exact rank of their linear parts decides it.


def is_abs_normal(model: Model) -> bool:
    """Whether every node is an absolute value."""
    return len(model.table.rows) == len(model.table)


def satisfies_likq(model: Model, deadline: Deadline) -> bool:
    """Whether a local model is in abs-normal form with independent switches."""
    if len(model.nodes) > model.dimension or not is_abs_normal(model):
        return False
    switches = model.table.rows.between(0, len(model.nodes))
    linear = switches.where((switches.symbols >= 0) & (switches.symbols < model.dimension))
    if not linear.lengths.all():
        return False
    rows = list(_entangled(linear))
    return len(rows) <= len(set[int]().union(*rows)) and rank(rows, deadline) == len(rows)


def _entangled(rows: Rows) -> Rows:
    """Without the rows that have a variable to themselves, which no dependence can involve."""
    _, places = compact(rows.symbols)
    return rows.take(np.flatnonzero(rows.tally(np.bincount(places)[places] == 1) == 0))


# The span qualification for one layer of switches: convex and concave kinks span apart.
#
# Two spans meet only in zero exactly when their ranks add up.


def sides(model: Model) -> tuple[list[Form], list[Form]] | None:
    """The convex and the concave switches of a normalised model; None unless it is one layer."""
    if not model.is_one_layer():
        return None
    convex = [form for node, (form,) in model.nodes.items() if model.output[node] > 0]
    return convex, [form for node, (form,) in model.nodes.items() if model.output[node] < 0]


def spans_are_apart(first: list[Form], second: list[Form], deadline: Deadline) -> bool:
    if not first or not second:
        return True
    return rank(first, deadline) + rank(second, deadline) == rank(first + second, deadline)
