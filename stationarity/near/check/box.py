"""Every node over a box, and what the box decides about each kink."""

from collections.abc import Mapping

import numpy as np

from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline
from stationarity.exact.check.outcome import require
from stationarity.functions.function import Function, KinkRule, Values
from stationarity.functions.node import Node
from stationarity.functions.operations import Entrywise
from stationarity.near.check.kinks import Convex, Corner, Maximum, Norm
from stationarity.near.check.primitives import is_finite
from stationarity.near.check.ties import Ties

_CONVEX = {"abs": Corner, "relu": Corner, "max": Maximum, "norm": Norm}


def enclose(function: Function, where: Balls, place: str, deadline: Deadline) -> Values:
    """All nodes must be finite, even unused branches: a later node could hide an undefined one."""
    values = function.values(where, deadline)
    for node in function.nodes:
        require(is_finite(values[node]), f"{node.name} is not proved finite {place}")
    return values


class Box:
    """f is continuous on it: every node is finite, and no `where` switches."""

    def __init__(self, function: Function, centre: Balls, radius: float, deadline: Deadline):
        self.function, self.deadline = function, deadline
        self.place = f"within {radius:.3g} of the point"
        self.values = enclose(function, centre.widened(radius), self.place, deadline)
        for node in function.nodes:
            if node.name == "where" and node.varies:
                test = self.values[node.arguments[0]]
                is_decided = (test.lower() > 0) | (test.upper() <= 0)
                require(bool(np.all(is_decided)), f"a where may switch, and jump, {self.place}")
        self.kinks: dict[Node, Convex | Ties] = {
            node: Ties(node, self.values, deadline)
            if node.name == "sort"
            else _CONVEX[node.name](node, self.values)
            for node in function.kinks
        }

    def gradient(self, seeds: Mapping[Node, Balls], rule: KinkRule) -> Balls:
        """A backward pass. A derivative that is not finite shows in the next kink or at the end."""

        def guarded(node: Node, adjoint: Balls) -> Balls:
            return rule(node, self._finite(adjoint))  # type: ignore[no-any-return]

        return self._finite(self.function.adjoints(self.values, seeds, guarded, self.deadline))

    def _finite(self, adjoint: Balls) -> Balls:
        culprit = "" if is_finite(adjoint) else self._steep_operation()
        require(not culprit, f"{culprit} has no bounded derivative {self.place}")
        return adjoint

    def _steep_operation(self) -> str:
        for node in self.function.nodes:
            if node.varies and isinstance(node.operation, Entrywise):
                local = [self.values[n] for n in (*node.arguments, node)]
                slope = node.operation.slope(node, len(node.arguments) - 1, local)
                if isinstance(slope, Balls) and not is_finite(slope):
                    return node.name
        return "the function"
