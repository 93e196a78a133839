"""Distances of convex blocks, where the three notions agree and no engine has to run."""

from collections.abc import Iterator

from solvers.engines.epigraph import Epigraph, Split, is_convex
from solvers.engines.ledger import Ledger
from solvers.exact.nearest import NearestInHull
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into, dot, negated, primitive, scaled
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Proof
from solvers.kernel.rational import ONE, Q
from solvers.kernel.secant import SlopeRanges
from stationarity.exact.check.certificate import Ascent, Secants, Slopes, Subgradient
from stationarity.exact.distances.inquiry import DistanceBounds, Inquiry
from stationarity.problems.notions import Notion

# The relaxed gradients of a model: every use of a node picks its arm freely.
#
# Their hull holds the Clarke subdifferential, so it bounds all three distances from below. For a
# convex model it is the subdifferential.
#
# The hull's lowest vector along a direction takes one interval pass and one backward pass, and that
# is all that Wolfe's method for the nearest point needs. No engine runs.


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


def raise_by_intervals(block: Model, direction: Form, bounds: DistanceBounds) -> None:
    """Record the bound of a vector v for which interval arithmetic shows g . v >= v . v."""
    rate = dot(direction, direction)
    bounds.raise_lower(rate, Secants(direction, (), (Ascent(block.output, rate, None),)))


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


# The distance of a large convex block, which is the same for all three notions.
#
# One linear program says whether it is zero, and one quadratic program finds the shortest
# subgradient g. The multipliers of either prove the upper bound, and the slope along -g proves the
# lower one. Both are exact, so they meet unless floating point missed the optimum.

# Within both, Wolfe's exact method is quick, and it also names Clarke's pieces.
_FEW_VARIABLES, _FEW_NONZEROS = 16, 1000
_GRID = 2**40  # a direction rounded to this settles all but the closest thresholds


def suits(block: Model) -> bool:
    is_large = block.nonzeros() > _FEW_NONZEROS or len(block.variables()) > _FEW_VARIABLES
    return is_large and bool(block.nodes) and is_convex(block)


def refine(
    block: Model, notion: Notion, inquiry: Inquiry, bounds: DistanceBounds
) -> Iterator[None]:
    epigraph = Epigraph(block, inquiry.deadline)
    floors, direction = epigraph.decide()
    if floors is not None:
        _offer(block, Split({}, floors), inquiry, bounds)
        return
    if direction is not None:
        _raise_lower(block, notion, direction, bounds)
        yield
    for split in epigraph.shortest():
        _offer(block, split, inquiry, bounds)
        steepest = negated(split.rest)
        if steepest and inquiry.eps is not None:
            _raise_lower(block, notion, _rounded(steepest), bounds)
            yield
        _raise_lower(block, notion, primitive(steepest), bounds)
        if bounds.lower_sq >= bounds.upper_sq:
            return
        yield


def _offer(block: Model, split: Split, inquiry: Inquiry, bounds: DistanceBounds) -> None:
    evidence = None
    if inquiry.prove:
        ledger = Ledger(block.tilted(split.rest))
        part = ledger.refutation(ledger.prove({GOAL: ONE, **split.floors}))
        evidence = Subgradient(split.rest, Proof((), (part,)))
    bounds.offer(split.rest, evidence)


def _raise_lower(block: Model, notion: Notion, descent: Form, bounds: DistanceBounds) -> None:
    ascent = negated(descent)
    if notion == Notion.FRECHET:
        vector = supported(ascent, -block(descent))
        bounds.raise_lower(dot(vector, vector), Slopes((negated(vector),)))
    else:
        raise_by_intervals(block, supported(ascent, SlopeRanges(block, ascent).least), bounds)


def _rounded(direction: Form) -> Form:
    step = max(map(abs, direction.values())) / _GRID
    return {s: Q(whole) for s, value in direction.items() if (whole := int(value / step))}
