"""The whole subdifferentials of a small model, read from the cones on which it is linear.

Clarke's set is the hull of the gradients of these pieces. The Fréchet set has g.r <= f(r) for each
generator r of a piece. On a face, only the pieces around it count, and the face's own generators
give equations; the limiting set is the union over all faces.

A face is named by its *ties*: one bit for each arm that attains its node's maximum. Within a piece,
the ties of a sum of rays are those that all of them have.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from solvers.engines.normalise import blocks, normalise
from solvers.exact.polytopes import Cone, distinct, extreme_points, lifted, vertices_within
from solvers.kernel import limits
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, negated, plus, substituted
from solvers.kernel.model import CONSTANT, Model, arms
from solvers.kernel.rational import ONE
from stationarity.exact.sets import Subdifferential, Union, product
from stationarity.problems.notions import Notion

# Each holds for one block, and keeps the work before a refusal to seconds.
MOST_VARIABLES = 50
MOST_ARMS = 400
MOST_PIECES = 2_000
MOST_FACES = 10_000
MOST_RAY_PAIRS = 3_000_000  # over all the cones that are split; a cut compares rays in pairs


class _Piece(NamedTuple):
    cone: Cone
    gradient: Form


def subdifferential_of(model: Model, notion: Notion, deadline: Deadline) -> Subdifferential:
    """The subdifferential of a local model at the origin: the product of those of its blocks."""
    parts = blocks(normalise(model, deadline)[0])
    return product((_of_block(part, notion, deadline) for part in parts), model.dimension, deadline)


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
