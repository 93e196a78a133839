"""Subdifferentials as sets: finite unions of polytopes with rational vertices."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from solvers.exact.polytopes import in_hull, is_covered
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, sparse
from solvers.kernel.rational import bit_size, fraction, rational
from stationarity.files import arrays

Union: TypeAlias = list[list[Form]]
"""Polytopes, each as its vertices."""

MOST_VERTICES = 20_000
MOST_COORDINATES = 2_000_000
_REPR_WIDTH = 200
_REPR_BITS = 4 * _REPR_WIDTH  # a longer number cannot fit, and Python may refuse to print it


@dataclass(frozen=True, repr=False)
class Polytope:
    """The convex hull of finitely many points. `vector in polytope` is decided exactly.

    Attributes
    ----------
    vertices : tuple of tuples of Fraction
        Its extreme points, in lexicographic order.

    Examples
    --------
    >>> from sat2stat import subdifferential, variables
    >>> (segment,) = subdifferential(abs(variables(1)).at([0])).polytopes
    >>> segment, ["1/2"] in segment
    (<polytope conv{(-1), (1)}>, True)
    """

    vertices: tuple[tuple[Fraction, ...], ...]

    def __contains__(self, vector: object) -> bool:
        point = sparse(arrays.vector(vector, "vector", len(self.vertices[0])))
        return in_hull(point, _forms(self), NEVER)

    def __repr__(self) -> str:
        summary = f"with {_counted(len(self.vertices), 'vertex', 'vertices')}"
        return f"<polytope {_spelled([self]) or summary}>"


@dataclass(frozen=True, eq=False, repr=False)
class Subdifferential:
    """A union of polytopes. It is false if it is empty.

    `vector in it` is decided exactly. So are `==`, `<=` and `<`, which compare the sets of points,
    however they are divided into polytopes.

    Attributes
    ----------
    polytopes : tuple of Polytope
        None lies in another. They are sorted by their `vertices`.
    dimension : int
        The number of variables.

    Examples
    --------
    >>> from sat2stat import subdifferential, variables
    >>> problem = (-abs(variables(1))).at([0])
    >>> limiting = subdifferential(problem, "limiting")
    >>> limiting, [0] in limiting, limiting < subdifferential(problem, "clarke")
    (<set {(-1)} | {(1)}>, False, True)
    """

    polytopes: tuple[Polytope, ...]
    dimension: int

    def __contains__(self, vector: object) -> bool:
        point = arrays.vector(vector, "vector", self.dimension)
        return any(point in polytope for polytope in self.polytopes)

    def __bool__(self) -> bool:
        return bool(self.polytopes)

    def __le__(self, other: object) -> bool:
        if not isinstance(other, Subdifferential):
            return NotImplemented
        if self.dimension != other.dimension:
            return False
        covers, shared = list(map(_Cover, other.polytopes)), set(other.polytopes)
        return all(_lies_in(own, covers) for own in self.polytopes if own not in shared)

    def __lt__(self, other: object) -> bool:
        if not isinstance(other, Subdifferential):
            return NotImplemented
        return self <= other and not other <= self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Subdifferential):
            return NotImplemented
        if len(self.polytopes) == len(other.polytopes) == 1:
            return self.polytopes == other.polytopes
        return hash(self) == hash(other) and self <= other <= self

    def __hash__(self) -> int:
        # The least point does not depend on how the set is divided.
        return hash(min((polytope.vertices[0] for polytope in self.polytopes), default=None))

    def __repr__(self) -> str:
        if not self.polytopes:
            return "<empty set>"
        vertices = sum(len(polytope.vertices) for polytope in self.polytopes)
        summary = (
            f"of {_counted(len(self.polytopes), 'polytope', 'polytopes')} with "
            f"{_counted(vertices, 'vertex', 'vertices')} in dimension {self.dimension:,}"
        )
        return f"<set {_spelled(self.polytopes) or summary}>"


def product(factors: Iterable[Union], dimension: int, deadline: Deadline) -> Subdifferential:
    """The product of sets in separate variables; a variable that none of them uses is zero."""
    unions = []
    for union in factors:
        if not union:
            return Subdifferential((), dimension)
        unions.append(union)
    count = math.prod(sum(map(len, union)) for union in unions)
    limits.require_within(count, MOST_VERTICES, "vertices")
    limits.require_within(count * dimension, MOST_COORDINATES, "coordinates of vertices")
    zero = Fraction(0)

    def joined(parts: Iterable[dict[int, Fraction]]) -> tuple[Fraction, ...]:
        deadline.check()
        values = {symbol: value for part in parts for symbol, value in part.items()}
        return tuple(values.get(symbol, zero) for symbol in range(dimension))

    def public(points: list[Form]) -> list[dict[int, Fraction]]:
        return [{symbol: fraction(value) for symbol, value in point.items()} for point in points]

    choices = itertools.product(*(map(public, union) for union in unions))
    found = sorted(tuple(sorted(map(joined, itertools.product(*choice)))) for choice in choices)
    return Subdifferential(tuple(map(Polytope, found)), dimension)


def _forms(polytope: Polytope) -> list[Form]:
    return [sparse(map(rational, vertex)) for vertex in polytope.vertices]


class _Cover:
    """A polytope that is asked about many points. Its vertices and its box spare most LPs."""

    def __init__(self, polytope: Polytope) -> None:
        self.points = _forms(polytope)
        self._box = [(min(own), max(own)) for own in zip(*polytope.vertices, strict=True)]
        self._known = dict.fromkeys(polytope.vertices, True)

    def may_hold(self, point: tuple[Fraction, ...]) -> bool:
        return all(low <= x <= high for x, (low, high) in zip(point, self._box, strict=True))

    def holds(self, point: tuple[Fraction, ...]) -> bool:
        if not self.may_hold(point):
            return False
        if point not in self._known:
            self._known[point] = in_hull(sparse(map(rational, point)), self.points, NEVER)
        return self._known[point]


def _lies_in(polytope: Polytope, covers: list[_Cover]) -> bool:
    """The vertices mostly decide; only a polytope that straddles several needs their facets."""
    points = polytope.vertices
    if any(all(map(c.may_hold, points)) and all(map(c.holds, points)) for c in covers):
        return True
    if not all(any(cover.holds(point) for cover in covers) for point in points):
        return False
    return is_covered(_forms(polytope), [cover.points for cover in covers], NEVER)


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _spelled(polytopes: Iterable[Polytope]) -> str | None:
    """The vertices written out, if that is short."""
    parts: list[str] = []
    for polytope in polytopes:
        numbers = itertools.chain.from_iterable(polytope.vertices)
        if sum(bit_size(rational(number)) + 1 for number in numbers) > _REPR_BITS:
            return None
        listed = ", ".join(f"({', '.join(map(str, vertex))})" for vertex in polytope.vertices)
        parts.append(f"{'conv' if len(polytope.vertices) > 1 else ''}{{{listed}}}")
        if len(" | ".join(parts)) > _REPR_WIDTH:
            return None
    return " | ".join(parts)
