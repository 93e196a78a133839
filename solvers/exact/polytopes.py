"""Exact operations on polytopes, each given as a list of points.

A point gets one more coordinate, equal to 1, which makes a polytope the section of a cone. A *wall*
is a form that may use that coordinate, and stands for the half-space where it is not negative.
"""

from collections.abc import Iterable, Sequence

from solvers.exact.cones import Cone
from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, negated
from solvers.kernel.model import CONSTANT
from solvers.kernel.rational import ONE, ZERO


def lifted(point: Form) -> Form:
    return {**point, CONSTANT: ONE}


def distinct(points: Iterable[Form]) -> list[Form]:
    return list({frozenset(point.items()): point for point in points}.values())


def in_hull(point: Form, points: Sequence[Form], deadline: Deadline) -> bool:
    return cone_membership(list(map(lifted, points)), lifted(point), deadline).weights is not None


def extreme_points(points: Iterable[Form], deadline: Deadline) -> list[Form]:
    """The vertices of the hull, by Clarkson's method.

    A point is tested against the vertices found so far. If a plane separates it from them, the
    point farthest beyond that plane, with ties broken lexicographically, is a new vertex.
    """
    pending = distinct(points)
    symbols = sorted(set[int]().union(*pending))
    pending.sort(key=lambda point: [point.get(symbol, ZERO) for symbol in symbols])
    found: list[Form] = []
    while pending:
        deadline.check()
        _, plane = cone_membership(list(map(lifted, found)), lifted(pending[-1]), deadline)
        if plane is None:
            pending.pop()
        else:
            _, farthest = max((dot(plane, point), i) for i, point in enumerate(pending))
            found.append(pending.pop(farthest))
    return found


def vertices_within(
    walls: Iterable[Form], symbols: Iterable[int], deadline: Deadline
) -> list[Form]:
    """The vertices of the bounded set that the walls enclose; none if it is empty."""
    cone = Cone.whole([*symbols, CONSTANT]).cut({CONSTANT: ONE}, deadline)
    for wall in walls:
        cone = cone.cut(wall, deadline)
        if not any(CONSTANT in ray for ray in cone.rays):
            return []
    return [{s: v / ray[CONSTANT] for s, v in ray.items() if s != CONSTANT} for ray in cone.rays]


def is_covered(
    points: Sequence[Form], others: Sequence[Sequence[Form]], deadline: Deadline
) -> bool:
    """Whether a polytope lies in the union of others.

    What lies beyond a wall of the first must be covered by the rest. They are closed, so they cover
    it exactly when they cover its closure, which is a polytope again.
    """
    symbols = {CONSTANT}.union(*points, *(point for other in others for point in other))
    space = Cone.whole(sorted(symbols))

    def walls_of(polytope: Sequence[Form]) -> list[Form]:
        return space.cut_by_all(map(lifted, polytope), deadline).generators()

    covers = list(map(walls_of, others))
    stack = [(space.cut_by_all(walls_of(points), deadline), 0)]
    while stack:
        part, index = stack.pop()
        if index == len(covers):
            return False
        if any(all(dot(wall, ray) < 0 for ray in part.rays) for wall in covers[index]):
            stack.append((part, index + 1))
            continue
        for wall in covers[index]:
            if part.reaches(beyond := negated(wall)):
                stack.append((part.cut(beyond, deadline), index + 1))
                part = part.cut(wall, deadline)
    return True
