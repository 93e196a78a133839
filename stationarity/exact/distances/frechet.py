"""The Fréchet subdifferential: every g with g.d <= f(d) in all directions d.

Each direction is a cut, and the shortest g under some of the cuts bounds the distance from below.
That g is a subgradient exactly when f(d) - g.d has no descent, which an engine decides; a descent
is the next cut. After a few rounds cuts are taken only from a finite set of vertices, so the method
ends. If the cuts leave no g, the set is empty.

A convex block needs no engine, and has this one set for all three notions. It is the hull of the
*relaxed gradients*, in which every use of a node picks its arm freely. For any other block that
hull holds the Clarke subdifferential, so it bounds all three distances from below.
"""

import math
from collections.abc import Iterator
from itertools import count

from solvers.engines import Descent
from solvers.engines.epigraph import Epigraph, Split, is_convex
from solvers.engines.ledger import Ledger
from solvers.exact.nearest import NearestInHull, NearestUnderCuts
from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import (
    Form,
    add_into,
    dot,
    negated,
    primitive,
    scaled,
    squared_norm,
)
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Proof
from solvers.kernel.rational import ONE, Q
from solvers.kernel.secant import SlopeRanges
from stationarity.exact.check.certificate import Ascent, Cases, Secants, Slopes, Subgradient
from stationarity.exact.distances.inquiry import DistanceBounds, Inquiry, largest_at, linear_piece
from stationarity.problems.notions import Notion

_FREE_ROUNDS = 2  # directions taken as the engine gives them, before only vertices are
_FEW_VARIABLES, _FEW_NONZEROS = 16, 1000  # Wolfe's exact method is then quick
_GRID = 2**40  # a direction rounded to this settles all but the closest thresholds


def zero_test(model: Model, inquiry: Inquiry, bounds: DistanceBounds) -> None:
    outcome = inquiry.search(model)
    if isinstance(outcome, Descent):
        bounds.direction = direction = outcome.direction
        bounds.raise_lower(outcome.slope**2 / squared_norm(direction), Slopes((direction,)))
    else:
        bounds.offer({}, None if outcome.proof is None else Subgradient({}, outcome.proof))


def refine(block: Model, inquiry: Inquiry, bounds: DistanceBounds) -> Iterator[None]:
    """Cutting planes: take the shortest g under the cuts so far, and look for a cut it breaks."""
    if not block.concave_nodes([block.output]):
        yield from refine_convex(block, Notion.FRECHET, inquiry, bounds)
        return
    nearest = NearestUnderCuts(inquiry.deadline)
    own = set(block.variables())
    known = {s: value for s, value in (bounds.direction or {}).items() if s in own}
    axes: dict[int, list[tuple[Form, Q]]] = {}
    rounds = count()
    while (guess := nearest.point) is not None:
        for symbol in guess.keys() - axes.keys():
            inquiry.deadline.check()
            axes[symbol] = [({symbol: sign}, block({symbol: sign})) for sign in (ONE, -ONE)]
        trials = [(known, block(known)), *(cut for symbol in guess for cut in axes[symbol])]
        cuts = [(d, slope) for d, slope in trials if slope < dot(d, guess)]
        if not cuts:
            tilted = block.tilted(guess)
            direction = negated(guess)
            if tilted(direction) >= 0:
                outcome = inquiry.search(tilted, keep_proof=False)
                if not isinstance(outcome, Descent):
                    bounds.offer(guess)
                    return
                direction = outcome.direction
            if next(rounds) >= _FREE_ROUNDS:
                direction = _steepest_vertex(tilted, direction, inquiry.deadline)
            direction = primitive(direction)
            cuts = [(direction, block(direction))]
        nearest.add(cuts)
        directions = tuple(scaled(w, nearest.cuts[i][0]) for i, w in nearest.weights.items())
        point = nearest.point
        bounds.raise_lower(math.inf if point is None else dot(point, point), Slopes(directions))
        yield


def _steepest_vertex(model: Model, direction: Form, deadline: Deadline) -> Form:
    """The lowest point of the unit box within the piece that holds a direction.

    There are finitely many such vertices, which is why the cutting planes come to an end.
    """
    (gradient,), walls = linear_piece(model, [model.output], largest_at(direction), deadline)
    _, vertex = cone_membership(walls, negated(gradient), deadline)
    assert vertex is not None
    return vertex


def refine_convex(
    block: Model, notion: Notion, inquiry: Inquiry, bounds: DistanceBounds
) -> Iterator[None]:
    for subgradient, ascent in relaxed_nearest(block, inquiry.deadline):
        bounds.offer(subgradient)
        _raise_lower(notion, block, ascent, bounds)
        yield


def relaxed_nearest(model: Model, deadline: Deadline) -> Iterator[tuple[Form, Form]]:
    """Wolfe's method. Each step gives a point of the hull and a `supported` vector.

    At the last step the two are equal. The hull's lowest vector along a direction, which is all
    that the method needs, takes one interval pass and one backward pass.
    """
    hull = NearestInHull(deadline)
    hull.add(_lowest_gradient(model, SlopeRanges(model, {})))
    while True:
        ranges = SlopeRanges(model, hull.point)
        yield hull.point, supported(hull.point, ranges.least)
        if ranges.least >= dot(hull.point, hull.point):
            return
        hull.add(_lowest_gradient(model, ranges))


def supported(direction: Form, rate: Q) -> Form:
    """The multiple v of a direction for which g . direction >= rate reads g . v >= v . v."""
    return scaled(rate / dot(direction, direction), direction) if rate > 0 else {}


def secant_bound(
    block: Model, ascent: Form, proof: Proof | Cases | None = None
) -> tuple[Q, Secants]:
    """The bound of a vector v with g . v >= v . v for all gradients g, and its evidence."""
    rate = dot(ascent, ascent)
    return rate, Secants(ascent, (), (Ascent(block.output, rate, proof),))


def _raise_lower(notion: Notion, block: Model, ascent: Form, bounds: DistanceBounds) -> None:
    rate, secants = secant_bound(block, ascent)
    bounds.raise_lower(rate, Slopes((negated(ascent),)) if notion == Notion.FRECHET else secants)


def _lowest_gradient(model: Model, ranges: SlopeRanges) -> Form:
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


def is_large_and_convex(block: Model) -> bool:
    is_large = block.nonzeros() > _FEW_NONZEROS or len(block.variables()) > _FEW_VARIABLES
    return is_large and bool(block.nodes) and is_convex(block)


def refine_by_programs(
    block: Model, notion: Notion, inquiry: Inquiry, bounds: DistanceBounds
) -> Iterator[None]:
    """For a large convex block, an LP says whether the distance is 0, and a QP finds the nearest g.

    The multipliers of either prove the upper bound, and the slope along -g proves the lower one.
    Both are exact, so they meet unless floating point missed the optimum.
    """

    def offer(split: Split) -> None:
        evidence = None
        if inquiry.prove:
            ledger = Ledger(block.tilted(split.rest))
            part = ledger.refutation(ledger.prove({GOAL: ONE, **split.floors}))
            evidence = Subgradient(split.rest, Proof((), (part,)))
        bounds.offer(split.rest, evidence)

    def try_ascent(ascent: Form) -> None:
        is_frechet = notion == Notion.FRECHET
        rate = -block(negated(ascent)) if is_frechet else SlopeRanges(block, ascent).least
        _raise_lower(notion, block, supported(ascent, rate), bounds)

    epigraph = Epigraph(block, inquiry.deadline)
    floors, direction = epigraph.decide()
    if floors is not None:
        offer(Split({}, floors))
        return
    if direction is not None:
        try_ascent(negated(direction))
        yield
    for split in epigraph.shortest():
        offer(split)
        if split.rest and inquiry.eps is not None:
            step = max(map(abs, split.rest.values())) / _GRID
            try_ascent({s: Q(whole) for s, x in split.rest.items() if (whole := int(x / step))})
            yield
        try_ascent(primitive(split.rest))
        if bounds.lower_sq >= bounds.upper_sq:
            return
        yield
