"""The limiting subdifferential: the union of the Fréchet subdifferentials over all faces.

A face is a set on which every switch keeps its sign, and the Fréchet subdifferential is the same
all over it. So any face gives an upper bound, and the least over all faces is the distance. The set
lies within Clarke's, whose distance is a lower bound that often ends the search early. Faces are
visited depth first, and a branch is dropped only when its relaxed gradients, which hold all of its
subgradients, are no nearer than the best so far.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from solvers.engines.normalise import blocks, normalise
from solvers.exact.linalg import Span, solve
from solvers.exact.qualification import sides, spans_are_apart
from solvers.exact.simplex import open_cone
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination, dot, plus, primitive, scaled, substituted
from solvers.kernel.model import Model, Node, abs_normal
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.exact.distances import clarke, frechet
from stationarity.exact.distances.inquiry import DistanceBounds, Inquiry, refine_together, total
from stationarity.problems.notions import Notion

# Pruning a face is optional, so Wolfe's method gets about as many steps as it usually needs.
_PRUNING_STEPS, _PRUNING_STEPS_PER_NODE = 20, 4


def refine(block: Model, inquiry: Inquiry, bounds: DistanceBounds) -> Iterator[None]:
    if not block.concave_nodes([block.output]):
        yield from frechet.refine_convex(block, Notion.LIMITING, inquiry, bounds)
        return
    for _ in _stages(block, inquiry, bounds):
        yield
        if bounds.lower_sq >= bounds.upper_sq:
            return
    bounds.raise_lower(bounds.upper_sq)


def _stages(block: Model, inquiry: Inquiry, bounds: DistanceBounds) -> Iterator[None]:
    """The origin's face first, then the Clarke distance as a floor, then the other faces."""
    _try_face(block, {}, inquiry, bounds)
    yield
    floor = DistanceBounds()
    seen: set[int] = set()
    for _ in clarke.refine(block, inquiry, floor):
        bounds.raise_lower(floor.lower_sq, floor.lower)
        for _, point in floor.pieces:
            if id(point) not in seen and (gradient := block.gradient(point)) is not None:
                seen.add(id(point))
                bounds.offer(gradient, None, ((ONE, point),))
        yield
    if (split := sides(block)) is not None and spans_are_apart(*split, inquiry.deadline):
        _try_clarkes_point(block, *split, floor, inquiry, bounds)
        yield
    for point in _Faces(block, bounds, inquiry.deadline).promising():
        _try_face(block, point, inquiry, bounds)
        yield


def _try_clarkes_point(
    block: Model,
    convex: list[Form],
    concave: list[Form],
    floor: DistanceBounds,
    inquiry: Inquiry,
    bounds: DistanceBounds,
) -> None:
    """The polynomial test under the span qualification.

    The concave kinks' share of Clarke's nearest point is then unique, and the point is a limiting
    subgradient exactly when that share is a vertex: when all its pieces agree on their signs.
    """
    points = [point for _, point in floor.pieces]
    if len({tuple(dot(form, point) > 0 for form in concave) for point in points}) > 1:
        bounds.is_positive = True
        return
    targets = [*[ZERO] * len(convex), *(dot(form, points[0]) for form in concave)]
    face = solve(convex + concave, targets, inquiry.deadline)
    assert face is not None
    assert floor.subgradient is not None
    bounds.offer(floor.subgradient, None, ((ONE, primitive(face)),))


def _try_face(block: Model, point: Form, inquiry: Inquiry, bounds: DistanceBounds) -> None:
    """Offer the nearest Fréchet subgradient at a point, unless it cannot improve the bound."""
    local, _ = normalise(block.localised(point), inquiry.deadline)
    parts = [(part, DistanceBounds()) for part in blocks(local)]
    refine_together(parts, frechet.refine, inquiry, lambda lower, _: lower >= bounds.upper_sq)
    if total(found.upper_sq for _, found in parts) < bounds.upper_sq:
        subgradient = combination((ONE, found.subgradient or {}) for _, found in parts)
        bounds.offer(subgradient, None, ((ONE, point),))


@dataclass(frozen=True)
class _Face:
    """The points where the first switches have given signs, and one of those points."""

    signs: tuple[int, ...]
    point: Form
    magnitudes: dict[int, Form]  # abs(z) of each decided switch, in the variables
    solved: dict[int, Form]  # variables that the zero switches eliminate
    positive: tuple[Form, ...]


class _Faces:
    """Depth-first search over the signs -1, 0, +1 of the switches."""

    def __init__(self, block: Model, bounds: DistanceBounds, deadline: Deadline) -> None:
        self._model = model = normalise(abs_normal(block), deadline)[0]
        self._bounds = bounds
        self._deadline = deadline
        self._concave = set(model.concave_nodes([model.output]))
        self._order = list(model.nodes)
        self._never_zero: set[int] = set()
        if model.is_one_layer():
            self._order.sort(key=lambda node: node not in self._concave)
            # A concave kink outside the span of the convex ones leaves no Fréchet subgradient.
            span = Span(model.nodes[node][0] for node in model.nodes if node not in self._concave)
            self._never_zero = {n for n in self._concave if span.express(model.nodes[n][0]) is None}

    def promising(self) -> Iterator[Form]:
        """A point of each face that the relaxation cannot rule out."""
        stack = [_Face((), {}, {}, {}, ())]
        while stack:
            self._deadline.check()
            face = stack.pop()
            if face.signs and face.signs[-1] and self._is_hopeless(face):
                continue
            if len(face.signs) == len(self._order):
                yield face.point
            else:
                stack.extend(self._children(face))

    def _is_hopeless(self, face: _Face) -> bool:
        signs = dict(zip(self._order, face.signs, strict=False))
        linear: dict[int, Form] = {}
        nodes: dict[int, Node] = {}
        for symbol, (form,) in self._model.nodes.items():
            if signs.get(symbol):
                linear[symbol] = scaled(Q(signs[symbol]), substituted(form, linear))
            else:
                nodes[symbol] = (substituted(form, linear),)
        partial = Model(self._model.dimension, nodes, substituted(self._model.output, linear))
        steps = frechet.relaxed_nearest(partial, self._deadline)
        for inside, direction in islice(
            steps, _PRUNING_STEPS + _PRUNING_STEPS_PER_NODE * len(nodes)
        ):
            if dot(direction, direction) >= self._bounds.upper_sq:
                return True
            if dot(inside, inside) < self._bounds.upper_sq:
                break
        return False

    def _children(self, face: _Face) -> list[_Face]:
        """The nonempty faces one switch deeper, the most promising last."""
        node = self._order[len(face.signs)]
        form = substituted(substituted(self._model.nodes[node][0], face.magnitudes), face.solved)
        points = self._points_by_sign(face, form)
        if node in self._never_zero:
            points.pop(0, None)
        children = []
        for sign in sorted(points, key=abs, reverse=node not in self._concave):
            magnitude, solved, positive = scaled(Q(sign), form), face.solved, face.positive
            if sign:
                positive = (*positive, magnitude)
            elif form:
                symbol = min(form)
                pivot = {symbol: plus({symbol: ONE}, -1 / form[symbol], form)}
                solved = {s: substituted(value, pivot) for s, value in solved.items()} | pivot
                positive = tuple(substituted(wall, pivot) for wall in positive)
            magnitudes = {**face.magnitudes, node: magnitude}
            point = primitive(points[sign])
            children.append(_Face((*face.signs, sign), point, magnitudes, solved, positive))
        return children

    def _points_by_sign(self, face: _Face, form: Form) -> dict[int, Form]:
        """A face is convex and relatively open, so one LP finds every sign of a form on it."""
        level = dot(form, face.point)
        if not form:
            return {0: face.point}
        if not level:
            step = _completed(form, face.solved)
            room = (dot(wall, face.point) / (1 + abs(dot(wall, step))) for wall in face.positive)
            size = min(room, default=ONE)
            return {sign: plus(face.point, sign * size, step) for sign in (-1, 0, 1)}
        sign = 1 if level > 0 else -1
        walls = [*face.positive, scaled(Q(-sign), form)]
        _, separator = open_cone(walls, self._deadline)
        if separator is None:
            return {sign: face.point}
        other = _completed(separator, face.solved)
        between = plus(scaled(abs(dot(form, other)), face.point), abs(level), other)
        return {sign: face.point, -sign: other, 0: between}


def _completed(free: Form, solved: dict[int, Form]) -> Form:
    """A point from its free coordinates."""
    return free | {s: value for s, form in solved.items() if (value := dot(form, free))}
