"""Polyhedral cones by their generators: the double description method (Motzkin et al., 1953).

A cone starts as the whole space and is cut by one half-space at a time. A cut that meets a line of
the cone turns that line into a ray. Otherwise it drops the rays outside, and adds one on the wall
for each adjacent pair that the wall separates. Two rays are adjacent exactly when no third lies on
all the walls that they share, which holds for flat and degenerate cones too.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from solvers.kernel import limits
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, negated, plus, primitive, scaled
from solvers.kernel.rational import ONE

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
