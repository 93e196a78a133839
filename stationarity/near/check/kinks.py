"""The rule at a convex kink t(z): abs, relu, a maximum or a Euclidean norm.

Let v be the kink's adjoint, and let z move from z(c) by dz within the box.

- If the box decides the kink, it is smooth there, and passes on v times its derivative.
- If v >= 0 and t(z) >= s.z everywhere, then v dt >= v s.dz - v (t(z(c)) - s.z(c)). It passes on
  v s, and the last term, at the largest v, joins eta. The witness's s is made admissible here.
- Otherwise dt = s.dz for some s in the hull of the slopes that the box allows.

Every kink is handled as a matrix with one row of arguments for each of its values.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats, Indices, Mask
from solvers.kernel.balls import Balls
from stationarity.functions.function import Values
from stationarity.functions.node import Node
from stationarity.functions.operations import Array
from stationarity.near.check.primitives import above, between, chosen, length, placed


class Pulled(NamedTuple):
    adjoint: Balls
    """Of the kink's argument."""
    eta: float = 0.0
    concave: bool = False
    """Whether a hull met an adjoint that a smaller box would not shrink to 0."""


class Convex(ABC):
    undecided: Mask
    """The arguments that matter to a value which the box does not decide."""
    branch: Array
    """The derivative in the decided rows, and 0 in the others."""

    def __init__(self, node: Node, box: Values) -> None:
        self.node, (self.argument,) = node, node.arguments
        self.width = self.argument.shape[-1] if node.name in ("max", "norm") else 1
        self.z = box[self.argument].reshape((node.size, self.width))

    @property
    def open_rows(self) -> Indices:
        return np.flatnonzero(self.undecided.any(axis=1))

    @abstractmethod
    def hull(self, rows: Indices) -> Balls:
        """Encloses all slopes that the box allows."""

    @abstractmethod
    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        """Slopes s near the given ones with t(z) >= s.z, and the rows that have one."""

    def decided(self, adjoint: Balls) -> Balls:
        """What the decided rows pass on."""
        passed: Balls = adjoint.reshape((-1, 1)) * self.branch
        return passed.reshape(self.argument.shape)

    def pull(self, adjoint: Balls, given: Floats | None, centre: Values) -> Pulled:
        if not len(rows := self.open_rows):
            return Pulled(self.decided(adjoint))
        weights, slopes = adjoint.reshape(-1)[rows], self.hull(rows)
        eta, is_used = 0.0, np.zeros(len(rows), bool)
        if given is not None:
            minorants, is_used = self.admissible(rows, given.reshape(self.z.shape)[rows])
            is_used = is_used & (weights.lower() >= 0)
            slopes = chosen(is_used[:, None], minorants, slopes)
            touching = (minorants * centre[self.argument].reshape(self.z.shape)[rows]).sum(axis=-1)
            gaps = centre[self.node].reshape(-1)[rows] - touching
            eta = above((gaps * weights.upper())[is_used])
        places = rows[:, None] * self.width + np.arange(self.width)
        passed = placed(weights[:, None] * slopes, places, self.argument.shape)
        is_notable = np.abs(weights.high) > weights.radius
        return Pulled(self.decided(adjoint) + passed, eta, bool((is_notable & ~is_used).any()))


class Corner(Convex):
    """abs or relu, whose slopes run from `least` to 1."""

    def __init__(self, node: Node, box: Values) -> None:
        super().__init__(node, box)
        self.least = -1.0 if node.name == "abs" else 0.0
        is_left, is_right = self.z.upper() <= 0, self.z.lower() >= 0
        self.undecided = ~(is_left | is_right)
        self.branch = np.where(is_left, self.least, is_right.astype(float))

    def hull(self, rows: Indices) -> Balls:
        ones = np.ones((len(rows), 1))
        return between(self.least * ones, ones)

    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        return Balls.of(np.clip(slopes, self.least, 1.0)), np.ones(len(rows), bool)


class Maximum(Convex):
    """An arm is ruled out if it is nowhere above the arm with the highest lower end.

    `twins` gives for each arm the first one in its row that is the same function on the box.
    """

    def __init__(self, node: Node, box: Values, twins: Indices | None = None) -> None:
        super().__init__(node, box)
        lower, arms = self.z.lower(), np.arange(self.width)
        possible = self.z.upper() > lower.max(axis=1, keepdims=True)
        possible |= arms == lower.argmax(axis=1)[:, None]
        self.twins = twins
        if twins is not None:
            possible = self._gathered(np.arange(node.size), possible.astype(float)) > 0
        self.undecided = possible & (possible.sum(axis=1, keepdims=True) > 1)
        self.branch = (possible & ~self.undecided).astype(float)

    def _gathered(self, rows: Indices, weights: Floats) -> Floats:
        """Each arm's weight goes to its first twin."""
        if self.twins is None:
            return weights
        moved = np.zeros(weights.shape)
        np.add.at(moved, (np.arange(len(rows))[:, None], self.twins[rows]), weights)
        return moved

    def hull(self, rows: Indices) -> Balls:
        return between(np.zeros((len(rows), self.width)), self.undecided[rows].astype(float))

    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        weights = self._gathered(rows, np.maximum(slopes, 0.0)) * self.undecided[rows]
        has_weight = weights.max(axis=1) > 0
        shares = Balls.of(np.where(has_weight[:, None], weights, 1.0))
        return shares / shares.sum(axis=-1)[:, None], has_weight


class Norm(Convex):
    """It is smooth in the rows where the box keeps it above 0."""

    def __init__(self, node: Node, box: Values) -> None:
        super().__init__(node, box)
        lengths = box[node].reshape((-1, 1))
        is_smooth = lengths.lower() > 0
        self.undecided = np.broadcast_to(~is_smooth, self.z.shape)
        divisors = chosen(is_smooth, lengths, 1.0)
        self.branch = self.z * is_smooth.astype(float) / divisors

    def hull(self, rows: Indices) -> Balls:
        ones = np.ones((len(rows), self.width))
        return between(-ones, ones)

    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        given = Balls.of(slopes)
        return given / np.maximum(length(given).upper(), 1.0)[:, None], np.ones(len(rows), bool)
