"""The linear independence kink qualification (LIKQ) of Griewank and Walther.

It holds when the switches at a point have independent gradients. They can then serve as
coordinates, in which descent is a matter of signs. Switches depend on earlier ones only through a
triangular system, which keeps the rank, so one exact rank of their linear parts decides it.
"""

from solvers.exact.linalg import rank
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.model import Model


def switch_jacobian(model: Model) -> list[Form]:
    return [model.linear_part(node[0]) for node in model.nodes.values()]


def satisfies_likq(model: Model, deadline: Deadline) -> bool:
    """Whether a local model is in abs-normal form with independent switches."""
    if len(model.nodes) > model.dimension or any(len(n) > 1 for n in model.nodes.values()):
        return False
    rows = switch_jacobian(model)
    return len(rows) <= len(set[int]().union(*rows)) and rank(rows, deadline) == len(rows)
