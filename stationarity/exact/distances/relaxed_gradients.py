"""The relaxed gradients of a model: every use of a node picks its arm freely.

Their hull holds the Clarke subdifferential, so it bounds all three distances from below. For a
convex model it is the subdifferential.

The hull's lowest vector along a direction takes one interval pass and one backward pass, and that
is all that Wolfe's method for the nearest point needs. No engine runs.
"""

from collections.abc import Iterator

from solvers.exact.nearest import NearestInHull
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into, dot, scaled
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE, Q
from solvers.kernel.secant import SlopeRanges


def relaxed_nearest(model: Model, deadline: Deadline) -> Iterator[tuple[Form, Form]]:
    """Wolfe's method. Each step gives a point of the hull and a `supported` vector.

    At the last step the two are equal.
    """
    hull = NearestInHull(deadline)
    hull.add(lowest_gradient(model, SlopeRanges(model, {})))
    while True:
        ranges = SlopeRanges(model, hull.point)
        yield hull.point, supported(hull.point, ranges.least)
        if ranges.least >= dot(hull.point, hull.point):
            return
        hull.add(lowest_gradient(model, ranges))


def supported(direction: Form, rate: Q) -> Form:
    """The multiple v of a direction for which g . direction >= rate reads g . v >= v . v."""
    return scaled(rate / dot(direction, direction), direction) if rate > 0 else {}


def lowest_gradient(model: Model, ranges: SlopeRanges) -> Form:
    """The relaxed gradient whose slope is the least of the ranges, by a backward pass."""
    gradient: Form = {}
    rising: Form = {}
    falling: Form = {}

    def spread(weight: Q, form: Form) -> None:
        for symbol, coefficient in form.items():
            share = weight * coefficient
            if symbol < model.dimension:
                add_into(gradient, share, {symbol: ONE})
            else:
                add_into(rising if share > 0 else falling, share, {symbol: ONE})

    spread(ONE, model.output)
    for symbol in reversed(list(model.nodes)):
        for weights, arm in zip((rising, falling), ranges.extreme_arms[symbol], strict=True):
            if symbol in weights:
                spread(weights[symbol], arm)
    return gradient
