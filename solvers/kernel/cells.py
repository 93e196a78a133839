"""Cones on which a model is concave: steps 1 to 5 of `docs/rules/rays.md`, and its limits."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import flint
import numpy as np

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, negated, plus, primitive, primitive_factor
from solvers.kernel.integers import Integers, integers
from solvers.kernel.limits import require_within
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ONE

MOST_VARIABLES = 256
MOST_FORMS = 5_000
MOST_PIECES = 50_000
MOST_VECTORS = 10**10


@dataclass(frozen=True)
class Pieces:
    """Linear forms, one of which equals a node at every point: the largest, if it is plain."""

    forms: Sequence[Form]
    is_plain: bool

    @cached_property
    def is_symmetric(self) -> bool:
        return {*map(_key, self.forms)} == {_key(negated(form)) for form in self.forms}


def convex_pieces(model: Model, deadline: Deadline, most: int = MOST_PIECES) -> dict[int, Pieces]:
    """The pieces of each node that has to be linear for the model to be concave."""
    require_within(sum(map(len, model.nodes.values())), MOST_FORMS, "forms in the nodes")
    require_within(len(model.variables()), MOST_VARIABLES, "variables")
    found, spent, what = {}, 0, "forms in the search for pieces"
    for symbol in _convex_nodes(model):
        pending = [*{_key(arm): arm for arm in arms(model.nodes[symbol])}.values()]
        seen, linear, is_plain = {*map(_key, pending)}, [], True
        for form in pending:
            deadline.check()
            require_within(spent + len(pending), most, what)
            if (last := max(form, default=-1)) < model.dimension:
                linear.append(form)
                continue
            is_plain &= form[last] > 0
            rest = {s: value for s, value in form.items() if s != last}
            for arm in arms(model.nodes[last]):
                if (key := _key(result := plus(rest, form[last], arm))) not in seen:
                    seen.add(key)
                    pending.append(result)
        found[symbol] = pieces = Pieces(linear, is_plain)
        spent += len(pending) + (0 if _is_group(pieces) else math.comb(len(linear), 2))
        require_within(spent, most, what)
    return found


def _convex_nodes(model: Model) -> list[int]:
    convex, visited, pending = set(), set(), [model.output]
    for form in pending:
        for symbol, value in form.items():
            if symbol >= model.dimension and value > 0:
                convex.add(symbol)
            elif symbol >= model.dimension and symbol not in visited:
                visited.add(symbol)
                pending.extend(map(negated, arms(model.nodes[symbol])))
    return sorted(convex)


def _key(form: Form) -> object:
    return frozenset(form.items())


def _is_group(pieces: Pieces) -> bool:
    return pieces.is_plain and len(pieces.forms) > 2


@dataclass(frozen=True)
class Cells:
    """On a cell, each group has one largest row, and so have the norm's rows with their negations.

    The matrices have a column for each of `axes`: variables that span a complement of the lines.
    """

    axes: list[int]
    lines: list[Form]
    norm: Integers
    groups: list[Integers]

    @classmethod
    def of(
        cls, model: Model, pieces: Mapping[int, Pieces], norm: int | None, deadline: Deadline
    ) -> "Cells":
        """`norm`, if given, must be a node whose pieces are plain and symmetric."""
        variables = model.variables()
        halves = [] if norm is None else [f for f in pieces[norm].forms if f and f[min(f)] > 0]
        others = (own for symbol, own in pieces.items() if symbol != norm)
        rows = _matrix(halves, variables)
        groups = []
        for group in _groups(others, deadline):
            deadline.check()
            groups.append(_matrix(group, variables))
        pivots, kernel = null_space(np.concatenate([rows, *(group[1:] for group in groups)]))
        lines = [
            {s: ONE * entry for s, entry in zip(variables, line, strict=True) if entry}
            for line in kernel.tolist()
        ]
        axes = [variables[column] for column in pivots]
        return cls(axes, lines, rows[:, pivots], [group[:, pivots] for group in groups])

    @cached_property
    def norm_kernel(self) -> Integers:
        """A basis of the vectors on which the norm is 0."""
        return null_space(self.norm)[1]

    @cached_property
    def tie_counts(self) -> list[int]:
        """For each k below the number of axes, the ways to choose k ties."""
        rank, product = len(self.axes), flint.fmpz_poly([1])
        for size in map(len, self.groups):
            ways = [math.comb(size, ties + 1) for ties in range(1, min(size, rank))]
            product = product.mul_low(flint.fmpz_poly([1, *ways]), rank)
        return [int(product[ties]) for ties in range(rank)]

    @cached_property
    def count(self) -> int:
        """How many vectors the rule tests at most, apart from the lines."""
        rank, free = len(self.axes), len(self.norm_kernel)
        vertices = sum(
            ways * math.comb(len(self.norm), rank - ties) * 2 ** (rank - ties)
            for ties, ways in enumerate(self.tie_counts)
        )
        return vertices + (2 * self.tie_counts[free - 1] if free else 0)


def _groups(nodes: Iterable[Pieces], deadline: Deadline) -> list[list[Form]]:
    """Each group's first member is 0: only differences within a group matter."""
    groups, walls = [], {}
    for pieces in nodes:
        if _is_group(pieces):
            groups.append([plus(form, -ONE, pieces.forms[0]) for form in pieces.forms])
            continue
        for first, second in combinations(pieces.forms, 2):
            deadline.check()
            wall = primitive(plus(first, -ONE, second))
            wall = wall if wall[min(wall)] > 0 else negated(wall)
            walls[_key(wall)] = wall
    return groups + [[{}, wall] for wall in walls.values()]


def _matrix(forms: Sequence[Form], variables: Sequence[int]) -> Integers:
    """The forms as rows of integers, all times one positive factor."""
    factor = primitive_factor(dict(enumerate(v for form in forms for v in form.values())))
    entries = [int(factor * form[s]) if s in form else 0 for form in forms for s in variables]
    return integers(entries).reshape(len(forms), len(variables))


def null_space(matrix: Integers) -> tuple[list[int], Integers]:
    """The pivot columns, and as rows a basis of the vectors that the matrix sends to 0."""
    height, width = matrix.shape
    echelon, scale, rank = flint.fmpz_mat(height, width, matrix.ravel().tolist()).rref()
    pivots = [next(j for j in range(i, width) if echelon[i, j]) for i in range(rank)]
    entries = []
    for free in sorted(set(range(width)) - set(pivots)):
        line = [0] * width
        line[free] = int(scale) if rank else 1
        for row, column in enumerate(pivots):
            line[column] = -int(echelon[row, free])
        divisor = math.gcd(*line)
        entries += [entry // divisor for entry in line]
    return pivots, integers(entries).reshape(width - rank, width)
