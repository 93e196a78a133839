"""Exact operations on polytopes, each given as a list of points.

A point gets one more coordinate, equal to 1, which makes a polytope the section of a cone. A *wall*
is a form that may use that coordinate, and stands for the half-space where it is not negative.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from solvers.exact.simplex import cone_membership
from solvers.kernel import limits
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, negated, plus, primitive, scaled
from solvers.kernel.model import CONSTANT
from solvers.kernel.rational import ONE, ZERO

# Polyhedral cones by their generators: the double description method (Motzkin et al., 1953).
#
# A cone starts as the whole space and is cut by one half-space at a time. A cut that meets a line
# of the cone turns that line into a ray. Otherwise it drops the rays outside, and adds one on the
# wall for each adjacent pair that the wall separates. Two rays are adjacent exactly when no third
# lies on all the walls that they share, which holds for flat and degenerate cones too.

MOST_RAYS = 2_000  # a cut compares the rays in pairs


@dataclass(frozen=True)
class Cone:
    """The span of `lines` plus the nonnegative combinations of `rays`. None is redundant."""

    dimension: int
    """Of the surrounding space."""
    lines: tuple[Form, ...]
    rays: tuple[Form, ...] = ()
    touched: tuple[int, ...] = ()
    """For each ray, one bit for each wall that it lies on."""
    walls: int = 0

    @classmethod
    def whole(cls, symbols: Iterable[int]) -> "Cone":
        lines = tuple({symbol: ONE} for symbol in symbols)
        return cls(len(lines), lines)

    def generators(self) -> list[Form]:
        return [*self.lines, *map(negated, self.lines), *self.rays]

    def reaches(self, wall: Form) -> bool:
        """Whether wall . x > 0 somewhere in the cone."""
        return any(dot(wall, line) for line in self.lines) or any(
            dot(wall, ray) > 0 for ray in self.rays
        )

    def cut_by_all(self, walls: Iterable[Form], deadline: Deadline) -> "Cone":
        cone = self
        for wall in walls:
            cone = cone.cut(wall, deadline)
        return cone

    def cut(self, wall: Form, deadline: Deadline) -> "Cone":
        """The part where wall . x >= 0."""
        deadline.check()
        for index, line in enumerate(self.lines):
            if dot(wall, line):
                return self._without_line(index, wall)
        levels = [dot(wall, ray) for ray in self.rays]
        outside = [i for i, level in enumerate(levels) if level < 0]
        if not outside:
            return self
        bit, fewest = 1 << self.walls, self.dimension - len(self.lines) - 2
        kept = [i for i, level in enumerate(levels) if level >= 0]
        rays = [self.rays[i] for i in kept]
        touched = [self.touched[i] | (0 if levels[i] else bit) for i in kept]
        for i in filter(levels.__getitem__, kept):
            deadline.check()
            for j in outside:
                shared = self.touched[i] & self.touched[j]
                if shared.bit_count() >= fewest and self._is_edge(shared):
                    rays.append(primitive(plus(self.rays[j], -levels[j] / levels[i], self.rays[i])))
                    touched.append(shared | bit)
            limits.require_within(len(rays), MOST_RAYS, "or more vertices or facets of a polytope")
        return Cone(self.dimension, self.lines, tuple(rays), tuple(touched), self.walls + 1)

    def _is_edge(self, shared: int) -> bool:
        return sum(own & shared == shared for own in self.touched) == 2

    def _without_line(self, index: int, wall: Form) -> "Cone":
        pivot = scaled(1 / dot(wall, self.lines[index]), self.lines[index])

        def onto_wall(form: Form) -> Form:
            level = dot(wall, form)
            return primitive(plus(form, -level, pivot)) if level else form

        bit = 1 << self.walls
        return Cone(
            self.dimension,
            tuple(onto_wall(line) for i, line in enumerate(self.lines) if i != index),
            (*map(onto_wall, self.rays), primitive(pivot)),
            (*(own | bit for own in self.touched), bit - 1),
            self.walls + 1,
        )


# Polytopes, as sections of those cones.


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
