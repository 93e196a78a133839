"""Two conditions on a model's kinks under which descent is decided in polynomial time."""

import numpy as np

from solvers.exact.linalg import rank, solve
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, negated
from solvers.kernel.lists import compact
from solvers.kernel.model import Model
from solvers.kernel.node_table import NodeTable
from solvers.kernel.rational import ONE, ZERO
from solvers.kernel.rows import Rows

# The linear independence kink qualification (LIKQ) of Griewank and Walther.
#
# It holds when the switches at a point have independent gradients. They can then serve as
# coordinates, in which descent is a matter of signs. Switches depend on earlier ones only through a
# triangular system, which keeps the rank, so one exact rank of their linear parts decides it.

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


# The span qualification for one layer of switches: convex and concave kinks span apart.
#
# Two spans meet only in zero exactly when their ranks add up. If a concave switch or the linear
# part lies outside the span of the convex switches, some line moves it and keeps all of those at
# zero. On that line the model is linear plus concave and not zero, so one of its two directions
# descends.


def sides(model: Model) -> tuple[list[Form], list[Form]] | None:
    """The convex and the concave switches of a normalised model; None unless it is one layer."""
    if not all(map(model.is_flat, model.nodes)):
        return None
    convex = [form for node, (form,) in model.nodes.items() if model.output[node] > 0]
    return convex, [form for node, (form,) in model.nodes.items() if model.output[node] < 0]


def spans_are_apart(first: list[Form], second: list[Form], deadline: Deadline) -> bool:
    if not first or not second:
        return True
    return rank(first, deadline) + rank(second, deadline) == rank(first + second, deadline)


def unopposed_descent(model: Model, deadline: Deadline) -> Form | None:
    """For one layer: descent along a line on which every convex switch stays zero.

    Under the span qualification, every concave switch gives one.
    """
    if (split := sides(model)) is None:
        return None
    convex, others = split[0], [model.linear_part(model.output), *split[1]]
    if rank(convex + others, deadline) > rank(convex, deadline):
        for form in others:
            line = solve([*convex, form], [*[ZERO] * len(convex), ONE], deadline)
            if line is not None:
                return min(line, negated(line), key=model)
    return None
