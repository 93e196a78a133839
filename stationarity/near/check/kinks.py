"""The forward pass over a box, and the rule by which the backward pass crosses each kink.

By the mean value theorem a smooth node changes by its arguments' changes times some derivative in
its enclosure over the box. A kink t(z) may have none. Let v be its adjoint, and let z move from
z(c) by dz within the box.

A convex kink is abs, relu, a maximum, a norm or a sharp power.

- If the box decides the kink, it is smooth there, and passes on v times its derivative.
- If v >= 0 and t(z) >= s.z everywhere, then v dt >= v s.dz - v (t(z(c)) - s.z(c)). It passes on
  v s, and the last term, at the largest v, joins eta. The witness's s is made admissible here.
- Otherwise dt = s.dz for some s in the hull of the slopes that the box allows.

In a sort, a tie is a connected set of overlapping enclosures within a row. On the box each tie is
sorted by itself, into places of its own. Split its adjoint as w + (v - w), with w nondecreasing.

- w.sort(z) is the largest of w.z over all orders of z. So it is at least s.z for every s in the
  convex hull of the orders of w, and w.sort(z(c)) - s.z(c) joins eta.
- The sorted values move by a doubly stochastic matrix times dz, so what is left, v - w, passes on
  to each member a number in its hull.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import TINY, Floats, Indices, Mask
from solvers.kernel.balls import Balls, above, chosen, length, placed, signed_power
from solvers.kernel.deadline import Deadline
from solvers.kernel.rational import ONE, Q
from stationarity.exact.check import require
from stationarity.functions.function import Function, KinkRule, Values
from stationarity.functions.node import Node
from stationarity.functions.operations import Array, Entrywise, p_norm
from stationarity.near.check.witness import Exact

_ROUNDING = 2.0**-48  # adjoints that differ by less, relatively, are equal but for rounding


def rationals(numbers: Exact) -> Exact:
    """Exactly. An infinity or a NaN stays as it is."""
    exact = (v if isinstance(v, float) and not math.isfinite(v) else Q(v) for v in numbers.tolist())
    return np.fromiter(exact, object, len(numbers))


def _between(lower: Floats, upper: Floats) -> Balls:
    return Balls.of(lower).hull(upper)


def _is_finite(balls: Balls) -> bool:
    return bool(balls.is_finite().all())


# Two passes


def enclose(function: Function, where: Balls, place: str, deadline: Deadline) -> Values:
    """All nodes must be finite, even unused branches: a later node could hide an undefined one."""
    values = function.values(where, deadline)
    for node in function.nodes:
        require(_is_finite(values[node]), f"{node.name} is not proved finite {place}")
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
        self.kinks: dict[Node, Convex | Sort] = {
            node: Sort(node, self.values, deadline)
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
        culprit = "" if _is_finite(adjoint) else self._steep_operation()
        require(not culprit, f"{culprit} has no bounded derivative {self.place}")
        return adjoint

    def _steep_operation(self) -> str:
        for node in self.function.nodes:
            if node.varies and isinstance(node.operation, Entrywise):
                local = [self.values[n] for n in (*node.arguments, node)]
                slope = node.operation.slope(node, len(node.arguments) - 1, local)
                if isinstance(slope, Balls) and not _is_finite(slope):
                    return node.name
        return "the function"


# Convex kinks


class Pulled(NamedTuple):
    """What a kink passes on."""

    adjoint: Balls
    """Of the kink's argument."""
    eta: float = 0.0
    concave: bool = False
    """Whether a hull met an adjoint that a smaller box would not shrink to 0."""


class Convex(ABC):
    """It is handled as a matrix, with one row of arguments for each of its values."""

    undecided: Mask
    """The arguments that matter to a value which the box does not decide."""
    branch: Array
    """The derivative in the decided rows, and 0 in the others."""

    def __init__(self, node: Node, box: Values) -> None:
        self.node, (self.argument,) = node, node.arguments
        self.width = self.argument.shape[-1] if node.shape != self.argument.shape else 1
        self.z = box[self.argument].reshape((node.size, self.width))

    @property
    def open_rows(self) -> Indices:
        return np.flatnonzero(self.undecided.any(axis=1))

    @abstractmethod
    def hull(self, rows: Indices) -> Balls:
        """Encloses all slopes that the box allows."""

    @abstractmethod
    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        """Slopes s near the given ones with t(z) >= s.z - offset, and the rows that have one."""

    def offset(self, rows: Indices, slopes: Balls) -> Balls | float:
        """How far t(z) may lie below s.z on the box."""
        return 0.0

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
            gaps = centre[self.node].reshape(-1)[rows] - touching + self.offset(rows, minorants)
            eta = above((gaps * weights.upper())[is_used])
        places = rows[:, None] * self.width + np.arange(self.width)
        passed = placed(weights[:, None] * slopes, places, self.argument.shape)
        is_notable = np.abs(weights.high) > weights.radius
        return Pulled(self.decided(adjoint) + passed, eta, bool((is_notable & ~is_used).any()))


class AbsOrRelu(Convex):
    """abs or relu, whose slopes run from `least` to 1."""

    def __init__(self, node: Node, box: Values) -> None:
        super().__init__(node, box)
        self.least = -1.0 if node.name == "abs" else 0.0
        is_left, is_right = self.z.upper() <= 0, self.z.lower() >= 0
        self.undecided = ~(is_left | is_right)
        self.branch = np.where(is_left, self.least, is_right.astype(float))

    def hull(self, rows: Indices) -> Balls:
        ones = np.ones((len(rows), 1))
        return _between(self.least * ones, ones)

    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        return Balls.of(np.clip(slopes, self.least, 1.0)), np.ones(len(rows), bool)


class Maximum(Convex):
    """An arm is ruled out if it is nowhere above the arm with the highest lower end.

    `duplicates` gives for each arm the first one in its row that is the same function on the box.
    """

    def __init__(self, node: Node, box: Values, duplicates: Indices | None = None) -> None:
        super().__init__(node, box)
        lower, arms = self.z.lower(), np.arange(self.width)
        possible = self.z.upper() > lower.max(axis=1, keepdims=True)
        possible |= arms == lower.argmax(axis=1)[:, None]
        self.duplicates = duplicates
        if duplicates is not None:
            possible = self._gathered(np.arange(node.size), possible.astype(float)) > 0
        self.undecided = possible & (possible.sum(axis=1, keepdims=True) > 1)
        self.branch = (possible & ~self.undecided).astype(float)

    def _gathered(self, rows: Indices, weights: Floats) -> Floats:
        """Each arm's weight goes to its first duplicate."""
        if self.duplicates is None:
            return weights
        moved = np.zeros(weights.shape)
        np.add.at(moved, (np.arange(len(rows))[:, None], self.duplicates[rows]), weights)
        return moved

    def hull(self, rows: Indices) -> Balls:
        return _between(np.zeros((len(rows), self.width)), self.undecided[rows].astype(float))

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
        return _between(-ones, ones)

    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        given = Balls.of(slopes)
        return given / np.maximum(length(given).upper(), 1.0)[:, None], np.ones(len(rows), bool)


class PNorm(Convex):
    """N^k for the p-norm N. By Hölder's inequality N >= s.z if the dual norm of s is at most 1."""

    def __init__(self, node: Node, box: Values) -> None:
        super().__init__(node, box)
        self.p, self.k = node.data
        self.norms: Balls = p_norm(self.z, self.p)
        is_smooth = self.norms.lower()[:, None] > 0
        self.undecided = np.broadcast_to(~is_smooth, self.z.shape)
        norms = chosen(is_smooth, self.norms[:, None], 1.0)
        shares = signed_power(self.z / norms, self.p - 1)
        self.branch = chosen(is_smooth, shares * norms ** (self.k - 1) * Balls.of(self.k), 0.0)

    def hull(self, rows: Indices) -> Balls:
        """A power below 1 has no bounded slope at 0, and one above 1 is given none."""
        zeros = Balls.of(np.zeros((len(rows), self.width)))
        return zeros.widened(1.0 if self.k == 1 else np.inf)

    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        dual = p_norm(given := Balls.of(slopes), self.p / (self.p - 1))
        excess = chosen(dual.upper() > 1, dual, 1.0)
        return given / excess[:, None], np.ones(len(rows), bool)

    def offset(self, rows: Indices, slopes: Balls) -> Balls | float:
        """N - N^k <= abs(k - 1) N abs(log N), and N is at most `most`."""
        most = Balls.of(np.maximum(self.norms[rows].upper(), TINY))
        logarithm: Array = np.log(most)
        return Balls.of(most * (abs(logarithm) + 1.0) * Balls.of(abs(self.k - 1)))


class SharpPower(Convex):
    """abs(z)^p, which lies above its tangent of any slope s."""

    def __init__(self, node: Node, box: Values) -> None:
        super().__init__(node, box)
        self.p = node.data.item()
        self.undecided, self.branch = np.ones(self.z.shape, bool), 0.0

    def hull(self, rows: Indices) -> Balls:
        return Balls.of(signed_power(self.z[rows], self.p - 1) * Balls.of(self.p))

    def admissible(self, rows: Indices, slopes: Floats) -> tuple[Balls, Mask]:
        return Balls.of(slopes), np.ones(len(rows), bool)

    def offset(self, rows: Indices, slopes: Balls) -> Balls | float:
        """Young's inequality: s z - abs(z)^p is at most (p - 1) abs(s / p)^(p / (p - 1))."""
        p = self.p
        conjugate = signed_power(abs(slopes[:, 0]) / Balls.of(p), p / (p - 1))
        return Balls.of(conjugate * Balls.of(p - 1))


_CONVEX: dict[str, Callable[[Node, Values], Convex]] = {
    "abs": AbsOrRelu,
    "relu": AbsOrRelu,
    "max": Maximum,
    "norm": Norm,
    "p_norm": PNorm,
    "sharp_power": SharpPower,
}


# Sorting


class Sort:
    """Places are flat positions in the sorted array. `members[place]` is one in the argument."""

    def __init__(
        self, node: Node, box: Values, deadline: Deadline, numbers: Indices | None = None
    ) -> None:
        """Entries with equal `numbers` are duplicates. A tie of these alone is in order already."""
        self.node, (self.argument,), self.deadline = node, node.arguments, deadline
        z = box[self.argument].reshape((-1, node.shape[-1]))
        lower, upper = z.lower(), z.upper()
        order = np.lexsort((upper, lower), axis=1)
        reach = np.maximum.accumulate(np.take_along_axis(upper, order, 1), axis=1)
        is_first = np.ones(z.shape, bool)
        is_first[:, 1:] = np.take_along_axis(lower, order, 1)[:, 1:] >= reach[:, :-1]
        self.members = (order + node.shape[-1] * np.arange(len(order))[:, None]).ravel()
        self.starts = np.flatnonzero(is_first)
        if numbers is not None:
            tied = numbers.ravel()[self.members]
            alike = np.minimum.reduceat(tied, self.starts) == np.maximum.reduceat(tied, self.starts)
            self.starts = np.flatnonzero(is_first.ravel() | alike[np.cumsum(is_first) - 1])
        self.sizes = np.diff(self.starts, append=node.size)
        self.is_tied = np.repeat(self.sizes > 1, self.sizes)
        self.undecided = np.zeros(node.size, bool)
        self.undecided[self.members] = self.is_tied

    def decided(self, adjoint: Balls) -> Balls:
        """What the places outside ties pass on."""
        alone = ~self.is_tied
        return placed(adjoint.reshape(-1)[alone], self.members[alone], self.argument.shape)

    def pull(self, adjoint: Balls, given: Floats | None, centre: Values) -> Pulled:
        if not self.is_tied.any():
            return Pulled(self.decided(adjoint))
        sizes = self.sizes[self.sizes > 1]
        starts, members = np.cumsum(sizes) - sizes, self.members[self.is_tied]
        weights = adjoint.reshape(-1)[self.is_tied]
        # A constant w needs no slopes and has no gap. Only the other ties are visited.
        rising = np.repeat(weights.high[starts], sizes)
        is_rising = np.maximum.reduceat(weights.high, starts) > rising[starts]
        passed, eta = Balls.of(rising.copy()), 0.0
        if given is not None and is_rising.any():
            wanted, found = given.reshape(-1)[members], []
            for start, size in zip(starts[is_rising], sizes[is_rising], strict=True):
                self.deadline.check()
                tie = slice(start, start + size)
                rising[tie] = np.maximum.accumulate(weights.high[tie])
                found.append(majorised(wanted[tie], rising[tie]))
            visited, slopes = np.repeat(is_rising, sizes), Balls.of(np.concatenate(found))
            ordered = centre[self.node].reshape(-1)[self.is_tied][visited]
            unordered = centre[self.argument].reshape(-1)[members[visited]]
            eta = above(ordered * rising[visited] - slopes * unordered)
            passed = chosen(visited, slopes[np.maximum(np.cumsum(visited) - 1, 0)], passed)
        rest = weights - rising
        least = np.repeat(np.minimum.reduceat(rest.lower(), starts), sizes)
        most = np.repeat(np.maximum.reduceat(rest.upper(), starts), sizes)
        passed = placed(passed + _between(least, most), members, self.argument.shape)
        noise = 2 * np.repeat(np.maximum.reduceat(rest.radius, starts), sizes)
        is_notable = np.abs(rest.high) > noise + _ROUNDING * np.abs(rising)
        return Pulled(self.decided(adjoint) + passed, eta, bool(is_notable.any()))


def majorised(slopes: Floats, rising: Floats) -> Exact:
    """The slopes, shifted to the mean of `rising` and shrunk into the hull of its orders.

    By Rado's theorem that hull holds the vectors with the same sum whose k largest entries never
    add up to more than the k largest of `rising`.
    """
    wanted, weights = rationals(slopes), rationals(rising)
    mean = weights.sum() / len(weights)
    wanted = wanted - wanted.sum() / len(wanted)
    needs, room = np.cumsum(np.sort(wanted)[::-1]), np.cumsum(weights[::-1] - mean)
    share = min((r / n for r, n in zip(room, needs, strict=True) if n > r), default=ONE)
    return np.asarray(wanted * share + mean)
