"""The Clarke subdifferential: the convex hull of the gradients of full-dimensional pieces.

Wolfe's method keeps the shortest vector g in the hull of the gradients found so far, which bounds
the distance from above. If every gradient h has h.v >= v.v, a plane separates the hull from zero,
and |v| bounds it from below. A secant's slope is an average of the slopes of the pieces that it
crosses, so that condition says that f(x + v) - f(x) >= v.v everywhere: a descent question, which an
engine answers. A descent yields a gradient that shortens g. There are finitely many pieces, so the
bounds meet.
"""

import random
from collections.abc import Iterator

from solvers.engines import Descent
from solvers.exact.linalg import solve
from solvers.exact.nearest import NearestInHull
from solvers.exact.simplex import open_cone
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, negated, plus, primitive, scaled, sparse, substituted
from solvers.kernel.model import Model, abs_normal, arms
from solvers.kernel.rational import HALF, ONE, ZERO, Q
from solvers.kernel.secant import SlopeRanges, secant_model
from stationarity.exact.check.certificate import Cases
from stationarity.exact.distances.frechet import secant_bound, supported
from stationarity.exact.distances.inquiry import DistanceBounds, Inquiry

_RANDOM_TRIES = 4  # random pieces cost little, but few help once the guided tries have failed
_SECANT_GROWTH = 1.5  # a secant model with more nodes than this for each of the block's is too slow
_FIRST_NOISE = 32  # random moves start at 1/32 of a point's scale, to keep its numbers short
_NOISE_STRIDE = 2**64  # they shrink by squaring up to this factor, so digits then grow linearly
_HALVINGS_PER_BIT = 4  # of the noise: a bisection goes well below the scale of its perturbation


def refine(block: Model, inquiry: Inquiry, bounds: DistanceBounds) -> Iterator[None]:
    """Wolfe's method: take the shortest g in the hull so far, and seek a gradient h.g < g.g."""
    sampler = _Sampler(block, inquiry.deadline)
    hull = NearestInHull(inquiry.deadline)
    points: list[Form] = []
    piece: tuple[Form, Form] | None = sampler.near({})
    while True:
        if piece is not None:
            points.append(piece[0])
            hull.add(piece[1])
            pieces = tuple((weight, points[index]) for index, weight in hull.weights.items())
            bounds.offer(hull.point, None, pieces)
            ranges = SlopeRanges(block, hull.point)
            bounds.raise_lower(*secant_bound(block, supported(hull.point, ranges.least)))
        yield
        if bounds.lower_sq >= bounds.upper_sq:
            return
        if piece is not None:
            piece = sampler.likely_lower(hull.point)
            if piece is not None:
                continue
        # Half the step is easier to prove, and already shows that the distance is not zero.
        direction = hull.point if bounds.lower_sq else scaled(HALF, hull.point)
        rate = dot(direction, direction)
        secant = secant_model(block, direction, rate)
        # The secant model pays where its two copies share most nodes; else it doubles the search.
        if len(secant.nodes) > _SECANT_GROWTH * len(block.nodes):
            found = slow_piece(block, direction, rate, inquiry.deadline)
            if isinstance(found, Cases):
                piece = None
                bounds.raise_lower(*secant_bound(block, direction, found))
            else:
                piece = sampler.near(found)
            continue
        outcome = inquiry.search(secant)
        if isinstance(outcome, Descent):
            piece = sampler.along_secant(outcome.direction, direction, rate)
        else:
            _, evidence = secant_bound(block, direction, outcome.proof)
            provable = outcome.exact and (outcome.proof is not None or not inquiry.prove)
            bounds.raise_lower(rate, evidence if provable else None)


def generic_point_near(model: Model, point: Form, deadline: Deadline) -> Form:
    return _Sampler(model, deadline).near(point)[0]


class _Sampler:
    """Finds points inside pieces, with their gradients. Chance only guides; each is checked."""

    def __init__(self, model: Model, deadline: Deadline) -> None:
        self._model = model
        self._deadline = deadline
        self._variables = model.variables()
        self._random = random.Random(0)

    def _noise(self, size: int) -> Form:
        draws = sparse(Q(self._random.randint(-size, size)) for _ in self._variables)
        return {self._variables[index]: value for index, value in draws.items()}

    def _sizes(self) -> Iterator[int]:
        """A move by noise of this size, over its square, gets ever smaller."""
        size = _FIRST_NOISE
        while True:
            self._deadline.check()
            yield size
            size *= min(size, _NOISE_STRIDE)

    def near(self, point: Form) -> tuple[Form, Form]:
        """The point, or one so close that it changes no strict choice and lies on no kink."""
        model = self._model
        if (gradient := model.gradient(point)) is not None:
            return point, gradient
        values, base = model.values(point), primitive(point)
        tied = {
            symbol: [arm for arm in arms(node) if dot(arm, values) == values[symbol]]
            for symbol, node in (model.nodes.items() if point else ())
        }
        for size in self._sizes():
            after = model.values(moved := plus(self._noise(size), Q(size) ** 2, base))
            keeps_choices = all(any(dot(a, after) == after[s] for a in tied[s]) for s in tied)
            if keeps_choices and (gradient := model.gradient(moved)) is not None:
                return moved, gradient
        raise AssertionError("the sizes never end")

    def likely_lower(self, guess: Form) -> tuple[Form, Form] | None:
        """A piece whose gradient has h . guess < guess . guess, if a cheap try finds one."""
        length = dot(guess, guess)
        for point in self._trials(guess):
            piece = self.near(point)
            if dot(piece[1], guess) < length:
                return piece
        return None

    def _trials(self, guess: Form) -> Iterator[Form]:
        model = self._model
        if model.is_one_layer():
            # Convex switches move against the guess and concave ones with it. Under the span
            # qualification that is always possible, and gives the lowest gradient of all.
            forms = [form for (form,) in model.nodes.values()]
            sides = [-1 if model.output[node] > 0 else 1 for node in model.nodes]
            targets = [side * dot(form, guess) for side, form in zip(sides, forms, strict=True)]
            if (point := solve(forms, targets, self._deadline)) is not None:
                yield point
        yield from (negated(guess), guess)
        yield from [{}] * _RANDOM_TRIES

    def along_secant(self, descent: Form, direction: Form, rate: Q) -> tuple[Form, Form]:
        """From a secant whose slope is below the rate, a piece whose slope is, by bisection."""
        model, length = self._model, abs(descent.get(self._model.dimension, ZERO))
        start = scaled(1 / length, model.linear_part(descent))
        for size in self._sizes():
            left, step = plus(start, Q(1, size * size), self._noise(size)), ONE
            height = model(left)
            slow = model(plus(left, step, direction)) - height < rate
            halvings = _HALVINGS_PER_BIT * size.bit_length() if slow else 0
            for _ in range(halvings):
                self._deadline.check()
                step /= 2
                middle = plus(left, step, direction)
                gradient = model.gradient(middle)
                if gradient is not None and dot(gradient, direction) < rate:
                    return primitive(middle), gradient
                if (reached := model(middle)) - height >= rate * step:
                    left, height = middle, reached
        raise AssertionError("the sizes never end")


def slow_piece(model: Model, direction: Form, rate: Q, deadline: Deadline) -> Form | Cases:
    """A point inside a piece with gradient . direction < rate, or the cases that rule one out.

    Branch and bound fixes the switches' signs one by one. A branch closes when interval arithmetic
    shows that its slopes reach the rate, or when weights sum its strict inequalities to zero. One
    that fixes every sign and stays open is a slow piece. A switch that is zero all over a piece is
    not constrained there; any other must be strict. Weak signs would give abs(x) - abs(x) the
    gradients 2 and -2, and strict ones everywhere would cost abs(x + abs(x)) the gradient 0.
    """
    model = abs_normal(model)
    ranges = SlopeRanges(model, direction)

    def stake(node: int) -> tuple[bool, Q]:
        low, high = ranges.of({node: model.output.get(node, ONE)})
        return (False, low - high) if model.is_flat(node) else (True, Q(node))

    order = sorted(model.nodes, key=stake)
    entries: list[int | Form | None] = []
    stack: list[tuple[dict[int, int], dict[int, Form], Form]] = [({}, {}, {})]
    while stack:
        deadline.check()
        signs, magnitudes, point = stack.pop()
        if SlopeRanges(model, direction, signs).least >= rate:
            entries.append(None)
            continue
        walls = {node: form for node, form in magnitudes.items() if form}
        if any(dot(wall, point) <= 0 for wall in walls.values()):
            weights, inside = open_cone(list(walls.values()), deadline)
            if weights is not None:
                entries.append({list(walls)[index]: weight for index, weight in weights.items()})
                continue
            point = primitive(inside or {})
        if len(signs) == len(order):
            return point
        node = order[len(signs)]
        (form,) = model.nodes[node]
        # The side that lowers the slope goes first; a negative entry says that it is z < 0.
        first = -1 if sum(ranges.of(form)) * model.output.get(node, ONE) > 0 else 1
        entries.append(first * node)
        linear = substituted(form, magnitudes)
        for sign in (-first, first):
            stack.append(
                ({**signs, node: sign}, {**magnitudes, node: scaled(Q(sign), linear)}, point)
            )
    return Cases(tuple(entries))
