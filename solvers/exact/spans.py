"""The span qualification for one layer of switches: convex and concave kinks span apart.

Two spans meet only in zero exactly when their ranks add up. If a concave switch or the linear part
lies outside the span of the convex switches, some line moves it and keeps all of those at zero. On
that line the model is linear plus concave and not zero, so one of its two directions descends.
"""

from solvers.exact.linalg import rank, solve
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, negated
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE, ZERO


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
