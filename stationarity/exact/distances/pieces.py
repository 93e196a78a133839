"""Branch and bound over the pieces of a model, for one that is slow along a direction.

It fixes the signs of the switches one by one. A branch closes when interval arithmetic shows that
all its slopes reach the rate, or when weights sum its strict inequalities to zero, so that it holds
no piece. A branch that fixes every sign and stays open is a slow piece. Otherwise the closed
branches cover all pieces, and they are the proof.
"""

from solvers.exact.simplex import open_cone
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, primitive, scaled, substituted
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.rational import ONE, Q
from solvers.kernel.secant import SlopeRanges
from stationarity.exact.check.certificate import Cases


def slow_piece(model: Model, direction: Form, rate: Q, deadline: Deadline) -> Form | Cases:
    """A point inside a piece with gradient . direction < rate, or the cases that rule one out.

    A switch that is zero all over a piece is not constrained there; any other must be strict.
    """
    model = abs_normal(model)
    ranges = SlopeRanges(model, direction)

    def stake(node: int) -> tuple[bool, Q]:
        low, high = ranges.of({node: model.output.get(node, ONE)})
        return (False, low - high) if model.is_flat(node) else (True, Q(node))

    order = sorted(model.nodes, key=stake)
    entries: list[int | Form | None] = []
    stack: list[tuple[dict[int, int], dict[int, Form], Form]] = [({}, {}, {})]
    while stack:
        deadline.check()
        signs, magnitudes, point = stack.pop()
        if SlopeRanges(model, direction, signs).least >= rate:
            entries.append(None)
            continue
        walls = {node: form for node, form in magnitudes.items() if form}
        if any(dot(wall, point) <= 0 for wall in walls.values()):
            weights, inside = open_cone(list(walls.values()), deadline)
            if weights is not None:
                entries.append({list(walls)[index]: weight for index, weight in weights.items()})
                continue
            point = primitive(inside or {})
        if len(signs) == len(order):
            return point
        node = order[len(signs)]
        (form,) = model.nodes[node]
        # The side that lowers the slope goes first; a negative entry says that it is z < 0.
        first = -1 if sum(ranges.of(form)) * model.output.get(node, ONE) > 0 else 1
        entries.append(first * node)
        linear = substituted(form, magnitudes)
        for sign in (-first, first):
            stack.append(
                ({**signs, node: sign}, {**magnitudes, node: scaled(Q(sign), linear)}, point)
            )
    return Cases(tuple(entries))
