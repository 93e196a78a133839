"""`subdifferential`: the whole set, as a finite union of polytopes with rational vertices.

It is read from the cones on which the model is linear. Clarke's set is the hull of the gradients of
these pieces. The Fréchet set has g.r <= f(r) for each generator r of a piece. On a face, only the
pieces around it count, and the face's own generators give equations; the limiting set is the union
over all faces.

A face is named by its *ties*: one bit for each arm that attains its node's maximum. Within a piece,
the ties of a sum of rays are those that all of them have.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import NamedTuple, TypeAlias

from solvers.engines.normalise import blocks, normalise
from solvers.exact.polytopes import (
    Cone,
    distinct,
    extreme_points,
    in_hull,
    is_covered,
    lifted,
    vertices_within,
)
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError
from solvers.kernel.forms import Form, dot, negated, plus, sparse, substituted
from solvers.kernel.model import CONSTANT, Model, arms
from solvers.kernel.rational import ONE, bit_size, fraction, rational
from stationarity.exact.check.constrained import is_constrained
from stationarity.exact.decide import larger_set, require_answerable
from stationarity.files import arrays
from stationarity.files.files import PathLike
from stationarity.problems import Problem
from stationarity.problems.notions import Notion
from stationarity.problems.problem_file import as_problem

Union: TypeAlias = list[list[Form]]
"""Polytopes, each as its vertices."""

MOST_VERTICES = 20_000
MOST_COORDINATES = 2_000_000
# Each holds for one block, and keeps the work before a refusal to seconds.
MOST_VARIABLES = 50
MOST_ARMS = 400
MOST_PIECES = 2_000
MOST_FACES = 10_000
MOST_RAY_PAIRS = 3_000_000  # over all the cones that are split; a cut compares rays in pairs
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
        tests, shared = list(map(_holds_for, other.polytopes)), set(other.polytopes)
        for own in self.polytopes:
            if own in shared or any(all(map(holds, own.vertices)) for holds in tests):
                continue
            # The vertices mostly decide; only a polytope that straddles several needs their facets.
            may_fit = all(any(holds(vertex) for holds in tests) for vertex in own.vertices)
            if not (may_fit and is_covered(_forms(own), [*map(_forms, other.polytopes)], NEVER)):
                return False
        return True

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


def _holds_for(polytope: Polytope) -> Callable[[tuple[Fraction, ...]], bool]:
    """The test of membership, for many points. The vertices and their box spare most LPs."""
    points, vertices = _forms(polytope), set(polytope.vertices)
    box = [(min(own), max(own)) for own in zip(*vertices, strict=True)]

    @cache
    def holds(point: tuple[Fraction, ...]) -> bool:
        if not all(low <= x <= high for x, (low, high) in zip(point, box, strict=True)):
            return False
        return point in vertices or in_hull(sparse(map(rational, point)), points, NEVER)

    return holds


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


class _Piece(NamedTuple):
    cone: Cone
    gradient: Form


def subdifferential(
    problem: Problem | PathLike, notion: str | None = None, *, timeout: float | None = None
) -> Subdifferential:
    """The exact subdifferential at the problem's point, as polytopes.

    The work grows exponentially with the kinks. `test` finds the distance for far larger problems.

    Parameters
    ----------
    problem : Problem or path
        The function and the point, or a problem file.
    notion : {"frechet", "clarke", "limiting"}, optional
        Which subdifferential is meant; by default the one that `test` asks about.
    timeout : float, optional
        Give up after this many seconds.

    Returns
    -------
    Subdifferential
        Its `polytopes` each have `vertices`. The Clarke set is one polytope, the Fréchet set one or
        none, and the limiting set a union. It supports `in`, `==`, `<=` and `<` as a set.

    Raises
    ------
    InputError
        If the notion is unknown or does not apply to the kind, or the problem passes a size limit.
        Also if smooth pieces may make a limiting or Clarke set larger than the linearisation's.
        A block of variables that kinks join may have 50 variables and 2,000 linear pieces, and the
        result 20,000 vertices; the message names any other limit.
    Sat2StatError
        If the time runs out.

    Examples
    --------
    >>> from sat2stat import subdifferential, variables
    >>> x, y = variables(2)
    >>> saddle = (abs(x) - abs(y)).at([0, 0])
    >>> subdifferential(saddle)
    <empty set>
    >>> subdifferential(saddle, "limiting")
    <set conv{(-1, -1), (1, -1)} | conv{(-1, 1), (1, 1)}>
    >>> [0, 0] in subdifferential(saddle, "clarke")
    True
    """
    deadline, loaded = Deadline(timeout), as_problem(problem)
    wanted, _ = loaded.question(notion, eps=0)
    if is_constrained(loaded, wanted):
        raise InputError("there is no subdifferential under constraints, or for sharp; use test")
    require_answerable(loaded, wanted)
    try:
        if wanted != Notion.FRECHET and not loaded._has_same_subdifferentials(deadline):
            raise InputError(larger_set(wanted))
        parts = blocks(normalise(loaded.local_model(deadline), deadline)[0])
        return product((_of_block(p, wanted, deadline) for p in parts), loaded.dimension, deadline)
    except LimitError as error:
        raise LimitError(f"the {wanted.label} set is too large to list: {error}") from None
    except OutOfTime:
        raise OutOfTime(f"the {wanted.label} set was not found within {timeout} s") from None


def _of_block(block: Model, notion: Notion, deadline: Deadline) -> Union:
    if not block.nodes:
        return [[block.output]]
    symbols = block.variables()
    limits.require_within(len(symbols), MOST_VARIABLES, "variables joined by kinks")
    arm_count = sum(len(arms(node)) for node in block.nodes.values())
    limits.require_within(arm_count, MOST_ARMS, "sides of kinks in one block")
    pieces = []
    for piece in _pieces(block, deadline):
        pieces.append(piece)
        limits.require_within(len(pieces), MOST_PIECES, "or more linear pieces in one block")
    gradients = distinct(piece.gradient for piece in pieces)
    if not block.concave_nodes([block.output]):
        return [gradients]  # a convex function has one subdifferential, and these are its vertices
    if notion == Notion.CLARKE:
        return [extreme_points(gradients, deadline)]
    if notion == Notion.LIMITING:
        return _largest(_face_walls(block, pieces, deadline), symbols, deadline)
    directions = distinct(ray for piece in pieces for ray in piece.cone.generators())
    vertices = vertices_within((_wall(block, ray) for ray in directions), symbols, deadline)
    return [vertices] if vertices else []


def _pieces(model: Model, deadline: Deadline) -> Iterator[_Piece]:
    """The full-dimensional cones. Arms that are equal all over a cone do not split it."""
    nodes = list(model.nodes.items())
    stack: list[tuple[Cone, dict[int, Form]]] = [(Cone.whole(model.variables()), {})]
    pairs = 0
    while stack:
        deadline.check()
        cone, linear = stack.pop()
        if len(linear) == len(nodes):
            yield _Piece(cone, substituted(model.output, linear))
            continue
        pairs += len(cone.rays) ** 2
        limits.require_within(pairs, MOST_RAY_PAIRS, "or more pairs of edges to compare")
        symbol, node = nodes[len(linear)]
        choices = distinct(substituted(arm, linear) for arm in arms(node))
        for largest in choices:
            part = cone
            for wall in (plus(largest, -ONE, arm) for arm in choices if arm is not largest):
                if not part.reaches(wall):
                    break
                part = part.cut(wall, deadline)
            else:
                stack.append((part, {**linear, symbol: largest}))


def _wall(model: Model, direction: Form) -> Form:
    """The half-space g . direction <= f(direction)."""
    return plus(negated(direction), model(direction), {CONSTANT: ONE})


def _ties(model: Model, point: Form) -> int:
    values = model.values(point)
    tied = (dot(arm, values) == values[s] for s, node in model.nodes.items() for arm in arms(node))
    return sum(bit << index for index, bit in enumerate(tied))


def _face_walls(model: Model, pieces: list[_Piece], deadline: Deadline) -> Iterator[list[Form]]:
    """For each face, the walls of its Fréchet set. Small faces, with large sets, come first."""
    origin = _ties(model, {})
    walls: dict[int, Form] = {}
    rays_around: dict[int, set[int]] = {}
    for piece in pieces:
        rays = {_ties(model, ray): ray for ray in piece.cone.rays}
        walls |= {ties: _wall(model, ray) for ties, ray in rays.items() if ties not in walls}
        faces = {origin}
        for ties in rays:
            deadline.check()
            faces |= {face & ties for face in faces}
            limits.require_within(len(faces), MOST_FACES, "or more faces in one block")
        for face in faces:
            rays_around.setdefault(face, set()).update(rays)
        limits.require_within(len(rays_around), MOST_FACES, "or more faces in one block")
    along_lines = [_wall(model, line) for line in pieces[0].cone.lines]  # all pieces share them
    for face in sorted(rays_around, key=int.bit_count, reverse=True):
        own = along_lines + [walls[ties] for ties in rays_around[face] if ties & face == face]
        rest = [walls[ties] for ties in rays_around[face] if ties & face != face]
        yield [*own, *map(negated, own), *rest]


def _largest(polytopes: Iterable[list[Form]], symbols: list[int], deadline: Deadline) -> Union:
    """From polytopes given by walls, the vertices of those that lie in no other."""

    def within(points: list[Form], walls: list[Form]) -> bool:
        return all(dot(wall, point) >= 0 for point in map(lifted, points) for wall in walls)

    kept: list[tuple[list[Form], list[Form]]] = []
    for walls in polytopes:
        vertices = vertices_within(walls, symbols, deadline)
        if vertices and not any(within(vertices, other) for _, other in reversed(kept)):
            kept = [pair for pair in kept if not within(pair[0], walls)]
            kept.append((vertices, walls))
    return [vertices for vertices, _ in kept]
