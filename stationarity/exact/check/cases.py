"""Check a case analysis which shows that every piece rises along a direction.

In abs-normal form every node is a switch: the absolute value of a form z. The analysis is a tree
that splits on the signs of switches, so every piece lies in one of its leaves. There the magnitude
of each switch on the path, z or -z, is a linear form in the variables. A leaf is closed in one of
two ways. Interval arithmetic with those signs may bound the slope of all its pieces. Or positive
multiples of nonzero magnitudes sum to zero; since each is positive inside a piece, the leaf then
holds no piece.
"""

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination, scaled, substituted
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.rational import Q
from solvers.kernel.secant import SlopeRanges
from stationarity.exact.check.certificate import Cases
from stationarity.exact.check.outcome import require


def check_cases(model: Model, direction: Form, rate: Q, cases: Cases, deadline: Deadline) -> None:
    model = abs_normal(model)
    open_cases: list[tuple[dict[int, int], dict[int, Form]]] = [({}, {})]
    for entry in cases.entries:
        deadline.check()
        require(bool(open_cases), "the case analysis has too many entries")
        signs, magnitudes = open_cases.pop()
        if entry is None:
            require(SlopeRanges(model, direction, signs).least >= rate, "a case is too slow")
        elif isinstance(entry, dict):
            usable = all(weight > 0 and magnitudes.get(node) for node, weight in entry.items())
            require(bool(entry) and usable, "a case uses a switch that it may not")
            total = combination((weight, magnitudes[node]) for node, weight in entry.items())
            require(not total, "a case is not shown to be empty")
        else:
            node, first = abs(entry), 1 if entry > 0 else -1
            require(node in model.nodes and node not in signs, "a case splits on no open switch")
            linear = substituted(model.nodes[node][0], magnitudes)
            require(linear == model.linear_part(linear), "a case splits on a switch too early")
            for sign in (-first, first):
                open_cases.append(
                    ({**signs, node: sign}, {**magnitudes, node: scaled(Q(sign), linear)})
                )
    require(not open_cases, "the case analysis leaves a case open")
