"""The rule at a sort. A tie is a connected set of overlapping enclosures within a row.

On the box each tie is sorted by itself, into places of its own. Split its adjoint as w + (v - w),
with w nondecreasing.

- w.sort(z) is the largest of w.z over all orders of z. So it is at least s.z for every s in the
  convex hull of the orders of w, and w.sort(z(c)) - s.z(c) joins eta.
- The sorted values move by a doubly stochastic matrix times dz, so what is left, v - w, passes on
  to each member a number in its hull.
"""

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline
from solvers.kernel.rational import ONE
from stationarity.functions.function import Values
from stationarity.functions.node import Node
from stationarity.near.check.evidence import Exact
from stationarity.near.check.kinks import Pulled
from stationarity.near.check.primitives import above, between, chosen, placed, rationals

_ROUNDING = 2.0**-48  # adjoints that differ by less, relatively, are equal but for rounding


class Ties:
    """Places are flat positions in the sorted array. `members[place]` is one in the argument."""

    def __init__(
        self, node: Node, box: Values, deadline: Deadline, numbers: Indices | None = None
    ) -> None:
        """Entries with equal `numbers` are twins. A tie of twins alone is in order as it stands."""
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
        passed = placed(passed + between(least, most), members, self.argument.shape)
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
