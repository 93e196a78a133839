"""The Fréchet subdifferential: every g with g.d <= f(d) in all directions d.

Each direction is a cut, and the shortest g under some of the cuts bounds the distance from below.
That g is a subgradient exactly when f(d) - g.d has no descent, which an engine decides; a descent
is the next cut. After a few rounds cuts are taken only from a finite set of vertices, so the method
ends. If the cuts leave no g, the set is empty. A convex model needs no engine, since its relaxed
gradients give its subdifferential.
"""

import math
from collections.abc import Iterator
from itertools import count

from solvers.engines import Descent
from solvers.exact.nearest import NearestUnderCuts
from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import (
    Form,
    dot,
    negated,
    plus,
    primitive,
    scaled,
    squared_norm,
    substituted,
)
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ONE, Q
from stationarity.exact.check.certificate import Slopes, Subgradient
from stationarity.exact.distances.convex import relaxed_nearest
from stationarity.exact.distances.inquiry import DistanceBounds, Inquiry

_FREE_ROUNDS = 2  # directions taken as the engine gives them, before only vertices are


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
        yield from _refine_convex(block, inquiry, bounds)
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


def _refine_convex(block: Model, inquiry: Inquiry, bounds: DistanceBounds) -> Iterator[None]:
    for subgradient, direction in relaxed_nearest(block, inquiry.deadline):
        bounds.offer(subgradient)
        bounds.raise_lower(dot(direction, direction), Slopes((negated(direction),)))
        yield


def _steepest_vertex(model: Model, direction: Form, deadline: Deadline) -> Form:
    """The lowest point of the unit box within the piece that holds a direction.

    There are finitely many such vertices, which is why the cutting planes come to an end.
    """
    values = model.values(direction)
    linear: dict[int, Form] = {}
    walls: list[Form] = []
    for symbol, node in model.nodes.items():
        deadline.check()
        choices = [substituted(arm, linear) for arm in arms(node)]
        linear[symbol] = largest = next(a for a in choices if dot(a, direction) == values[symbol])
        walls += [plus(arm, -ONE, largest) for arm in choices if arm is not largest]
    _, vertex = cone_membership(walls, negated(substituted(model.output, linear)), deadline)
    assert vertex is not None
    return vertex
