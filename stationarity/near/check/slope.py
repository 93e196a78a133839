"""Prove that a feasible point of small slope lies within a radius r of a centre c.

Lemma. Let c be feasible, f continuous, and f(y) >= f(c) - eta - gamma |y - c| at every feasible y
within r of c. Then f(y) + (gamma + eta / r) |y - c| is at least f(c) on the sphere, so it has a
minimiser inside the ball, where the slope of f is at most gamma + eta / r.

One backward pass gives the inequality. By the mean value theorem a smooth node changes by its
arguments' changes times some derivative in its enclosure over the box c +- r. Kinks follow the
rules in `kinks` and `ties`. What reaches the variables is f(y) - f(c) >= g.(y - c) - eta, for some
g in an enclosure whose norm is at most gamma.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import NEVER, Deadline
from stationarity.exact.check.certificate import Certificate
from stationarity.exact.check.outcome import require
from stationarity.functions.constraints import Constraints
from stationarity.functions.function import Function
from stationarity.functions.node import Node
from stationarity.near.check import feasible
from stationarity.near.check.box import Box, enclose
from stationarity.near.check.evidence import Exact
from stationarity.near.check.frozen import Frozen
from stationarity.near.check.primitives import (
    above,
    enclosed,
    is_size,
    length,
    require_doubles,
    total,
)
from stationarity.near.check.twins import Twins


class SlopeBound(NamedTuple):
    gamma: float
    eta: float
    epsilon: float
    """gamma + eta / radius, rounded up."""
    residual: Floats
    """The midpoints of the gradient's enclosure."""
    undecided: dict[int, Mask]
    """For each kink's position, the entries of its argument that the box leaves open."""
    concave: bool
    """Whether a hull met an adjoint that a smaller radius would not shrink to 0."""


class _Pass(NamedTuple):
    gamma: float
    eta: float
    residual: Floats
    concave: bool


class Centre:
    """An exactly feasible point, with every node enclosed there in `values`."""

    def __init__(
        self, function: Function, constraints: Constraints, point: Exact, deadline: Deadline = NEVER
    ) -> None:
        self.function, self.constraints = function, constraints
        self.point, self.deadline = point, deadline
        with np.errstate(all="ignore"):
            self.balls = enclosed(point, function.dimension, "the point")
            feasible.require_feasible(constraints, point, self.balls)
            self.values = enclose(function, self.balls, "at the point", deadline)

    def box(self, radius: float) -> Box:
        require(is_size(radius) and radius > 0, "the radius must be a positive double")
        with np.errstate(all="ignore"):
            return Box(self.function, self.balls, float(radius), self.deadline)

    @np.errstate(all="ignore")
    def bound(
        self,
        radius: float,
        slopes: Mapping[int, Floats],
        multipliers: Floats,
        frozen: Certificate | None = None,
    ) -> SlopeBound:
        """Some feasible point within `radius` has at most the slope `epsilon` of the result."""
        box, given = self.box(radius), self._by_kink(slopes)
        if isinstance(multipliers, np.ndarray) and not multipliers.size:
            multipliers = np.zeros(len(self.constraints))
        slack = feasible.slack_cost(self.constraints, self.balls, multipliers)
        if frozen is not None:
            model = Frozen(box, self.values)
            gamma = model.gamma(self.constraints, multipliers, frozen)
            found = _Pass(gamma, model.change.eta, np.zeros(self.function.dimension), False)
        else:
            normal = feasible.normal(self.constraints, multipliers, self.function.dimension)
            found = self._backward(box, None, given, normal)
            if found.concave:
                merged = self._backward(box, Twins(box), given, normal)
                found = min(merged, found, key=lambda bound: bound.gamma + bound.eta / radius)
        eta = total(found.eta, slack)
        epsilon = above(Balls.of(eta) / float(radius) + found.gamma)
        undecided = {
            position: box.kinks[node].undecided.reshape(node.arguments[0].shape)
            for node, position in self.function.kinks.items()
        }
        epsilon = epsilon if epsilon < math.inf else math.inf  # not NaN, after an overflow
        return SlopeBound(found.gamma, eta, epsilon, found.residual, undecided, found.concave)

    def _backward(
        self, box: Box, twins: Twins | None, given: Mapping[Node, Floats], normal: Balls
    ) -> _Pass:
        etas, concave = [], []

        def rule(node: Node, adjoint: Balls) -> Balls:
            if twins is None:
                pulled = box.kinks[node].pull(adjoint, given.get(node), self.values)
            else:
                pulled = twins.pull(node, adjoint, given, self.values)
            etas.append(pulled.eta)
            concave.append(pulled.concave)
            return pulled.adjoint

        gradient = box.gradient({self.function.output: Balls.of(1.0)}, rule) + normal
        return _Pass(float(gradient.norm_bound()), total(*etas), gradient.high, any(concave))

    def _by_kink(self, slopes: Mapping[int, Floats]) -> dict[Node, Floats]:
        require(isinstance(slopes, Mapping), "the slopes must map positions to arrays")
        kinks = {position: node for node, position in self.function.kinks.items()}
        for position, given in slopes.items():
            require(position in kinks, f"there are slopes for {position!r}, which is no kink")
            shape = kinks[position].arguments[0].shape
            require_doubles(given, shape, f"the slopes of node {position}")
        return {kinks[position]: given for position, given in slopes.items()}


@np.errstate(all="ignore")
def separation(x: Exact, point: Exact) -> Balls:
    return length(enclosed(point, len(point), "the point") - enclosed(x, len(point), "x"))


def distance_bound(x: Exact, point: Exact, radius: float) -> float:
    """|point - x| + radius, rounded up."""
    return total(above(separation(x, point)), radius)
