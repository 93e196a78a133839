"""The plane, or the line, through a problem's point on which its function is drawn."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sat2stat.writing.kinks import active_kinks
from solvers.kernel.array_types import Floats
from solvers.kernel.forms import Form, dot, plus, primitive, scaled, sparse
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE, approximate, rational

_CANDIDATES = 200  # directions tried; among more, a better one is rare


class Plane(NamedTuple):
    """Orthogonal exact directions, and the same as rows of length 1."""

    directions: tuple[Form, ...]
    units: Floats


def plane_for(local: Model, descent: Sequence[Fraction] | None) -> Plane:
    """All of a small space; else a plane along the descent, if any, and across kinks."""
    if local.dimension <= 2:
        directions = [{index: ONE} for index in range(local.dimension)]
    else:
        directions = [sparse(map(rational, descent))] if descent else []
        for wanted in _across_kinks(local):
            rest = wanted
            for taken in directions:
                rest = plus(rest, -dot(rest, taken) / dot(taken, taken), taken)
            if rest:
                directions.append(primitive(rest))
            if len(directions) == 2:
                break
    return Plane(tuple(directions), np.array([unit(d, local.dimension) for d in directions]))


def unit(direction: Form, dimension: int) -> Floats:
    vector = np.zeros(dimension)
    for index, value in scaled(1 / max(map(abs, direction.values())), direction).items():
        vector[index] = approximate(value)
    return vector / np.linalg.norm(vector)


def _across_kinks(local: Model) -> Iterator[Form]:
    for symbol in active_kinks(local)[:_CANDIDATES]:
        node = local.nodes[symbol]
        yield local.linear_part(node[0] if len(node) == 1 else plus(node[0], -ONE, node[1]))
    for index in (*local.variables()[:2], 0, 1):
        yield {index: ONE}
