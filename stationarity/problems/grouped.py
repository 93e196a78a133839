"""The kinds that are a maximum over groups of rows. Their models are built in arrays.

`Plt` is the function of Tian and So's piecewise-linear test, and `Nnt` the loss of their
convolutional network with max-pooling. Every piecewise-linear function has a `MaxMin` form.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, dot, sparse
from solvers.kernel.integers import Indices, integers, largest
from solvers.kernel.lists import Lists, compact
from solvers.kernel.model import Model, ModelBuilder, NodeTable
from solvers.kernel.rational import ONE, ZERO, Q, fraction
from solvers.kernel.rows import Rows, added, equal_rows
from stationarity.files import arrays
from stationarity.files.arrays import GroupsField, VectorField, groups_of, vector_of
from stationarity.problems.base import Name, PiecewiseLinear, Problem, unless_zero
from stationarity.problems.notions import Notion


class Plt(PiecewiseLinear):
    """f(x) = max over groups of -sum of relu(Y[j].x), for j in the group.

    Parameters
    ----------
    Y : matrix
        One row for each relu.
    groups : list of lists of int
        Each group lists rows, numbered from 0.
    point : vector, optional
        The point to test; by default the origin.

    Examples
    --------
    >>> problem = Plt(Y=[[1], [-1]], groups=[[0, 1]])  # -abs(x)
    >>> problem.value([3])
    Fraction(-3, 1)
    """

    kind = "plt"
    groups = GroupsField()

    def __init__(self, Y: object, groups: object, point: object = None) -> None:
        self.Y = arrays.matrix(Y, "Y")
        self.groups = arrays.groups(groups, len(self.Y), allow_empty=True)
        self.point = arrays.packed_vector(point, "point", self.Y.width)

    def model(self, deadline: Deadline = NEVER) -> Model:
        switches, groups = self._switches(deadline)
        sums = group_sums(groups, plus_own_node(switches, self.dimension), -1, 2)
        return maximum_model(self.dimension, np.ones(len(switches), np.int64), switches, sums)

    def _switches(self, deadline: Deadline) -> tuple[Rows, Lists]:
        """The distinct rows that the groups use, and the groups as lists of those."""
        deadline.check()
        groups = groups_of(self)
        switches, places = distinct_rows(self.Y.take(groups.items))
        deadline.check()
        return switches, Lists(groups.starts, places)

    def group_forms(self, builder: ModelBuilder, deadline: Deadline = NEVER) -> list[Form]:
        """The terms under the maximum, within a deadline. The builder gets their switches."""
        switches, groups = self._switches(deadline)
        terms = Rows.of({**row, builder.shared_abs(row): ONE} for row in switches)
        return list(group_sums(groups, terms, -1, 2))

    def fields(self) -> dict[str, Any]:
        return {"Y": arrays.matrix_json(self.Y), "groups": self.groups} | unless_zero(
            point=vector_of(self, "point")
        )


class Nnt(Problem):
    """f(u, w) = max over groups of the sum of u[j] relu(Y[j].w), for j in the group.

    The function is not piecewise linear, and its linearisation keeps only the Fréchet
    subdifferential. The variables are u followed by w.

    Parameters
    ----------
    Y : matrix
        One row for each entry of u, and one column for each entry of w.
    groups : list of lists of int
        Each group lists rows, numbered from 0.
    u, w : vector
        The outer and inner weights, which together are the point.

    Examples
    --------
    >>> problem = Nnt(Y=[[1], [-1]], groups=[[0, 1]], u=[2, 3], w=[0])
    >>> problem.slope([0, 0, -1])
    Fraction(3, 1)
    """

    kind = "nnt"
    notions = (Notion.FRECHET, Notion.SHARP)
    groups = GroupsField()
    u = VectorField()
    w = VectorField()

    def __init__(self, Y: object, groups: object, u: object, w: object) -> None:
        self.u = outer = arrays.packed_vector(u, "u")
        self.w = inner = arrays.packed_vector(w, "w")
        self.Y = arrays.matrix(Y, "Y", outer.length, inner.length)
        self.groups = arrays.groups(groups, len(self.Y), allow_empty=True)
        self.point = outer.followed_by(inner)

    def value(self, point: object = None) -> Fraction:
        at = self._or_own(point)
        w = sparse(at[len(self.u) :])
        terms: list[Q] = [at[j] * max(dot(row, w), ZERO) for j, row in enumerate(self.Y.rows)]
        return fraction(max(sum((terms[j] for j in group), ZERO) for group in self.groups))

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        # To first order, (u + du) relu(z + dz) = u relu(z + dz) + du relu(z).
        deadline.check()
        groups, u, w = groups_of(self), vector_of(self, "u"), vector_of(self, "w")
        rows = self.Y.take(groups.items)
        switches, through_u = rows.with_symbols(rows.symbols + u.length), []
        if not w.is_zero:
            levels = rows @ w.constants(np.arange(w.length))
            active = levels.where(levels.numerators > 0)
            switches = added(switches, levels)
            doubled = active + active  # all terms are halved below
            through_u.append(doubled.with_symbols(groups.items[doubled.owners]))
        deadline.check()
        through_w = plus_own_node(switches, self.dimension).scaled(*u.fractions(groups.items))
        in_order = Lists(groups.starts, np.arange(len(rows)))
        sums = group_sums(in_order, added(through_w, *through_u), 1, 2)
        model = maximum_model(self.dimension, np.ones(len(rows), np.int64), switches, sums)
        return model if w.is_zero else model.localised({}, deadline)

    def variable_name(self, index: int) -> Name:
        """By index: u_1, u_2, ..., then w_1, w_2, ..."""
        index, outer = self._position(index), len(self.Y)
        return Name("u", (index + 1,)) if index < outer else Name("w", (index - outer + 1,))

    def fields(self) -> dict[str, Any]:
        return {
            "Y": arrays.matrix_json(self.Y),
            "groups": self.groups,
            "u": arrays.vector_json(vector_of(self, "u")),
            "w": arrays.vector_json(vector_of(self, "w")),
        }


class MaxMin(PiecewiseLinear):
    """f(x) = max over groups of min of A[j].x + b[j], for j in the group.

    Parameters
    ----------
    A : matrix
        One row for each affine piece.
    groups : list of lists of int
        Each group lists one or more rows, numbered from 0.
    b : vector, optional
        The pieces' constants; by default zero.
    point : vector, optional
        The point to test; by default the origin.

    Examples
    --------
    >>> problem = MaxMin(A=[[1], [-1]], groups=[[0], [1]])  # abs(x)
    >>> problem.value([-3])
    Fraction(3, 1)
    """

    kind = "max-min"
    groups = GroupsField()
    b = VectorField()

    def __init__(self, A: object, groups: object, b: object = None, point: object = None) -> None:
        self.A = arrays.matrix(A, "A")
        self.groups = arrays.groups(groups, len(self.A), allow_empty=False)
        self.b = arrays.packed_vector(b, "b", len(self.A))
        self.point = arrays.packed_vector(point, "point", self.A.width)

    def model(self, deadline: Deadline = NEVER) -> Model:
        deadline.check()
        groups = groups_of(self)
        pieces = added(self.A.take(groups.items), vector_of(self, "b").constants(groups.items))
        deadline.check()
        # A minimum is minus the maximum of the negated pieces; that of one piece needs no node.
        has_node = groups.lengths > 1
        sizes = groups.lengths[has_node]
        nodes = -pieces.take(np.flatnonzero(has_node[groups.owners]))
        alone = pieces.take(groups.starts[:-1][~has_node])
        minima = Rows.stack(-Rows.units(self.dimension + np.arange(len(sizes))), alone)
        order = np.where(has_node, np.cumsum(has_node), len(sizes) + np.cumsum(~has_node)) - 1
        return maximum_model(self.dimension, sizes, nodes, minima.take(order))

    def fields(self) -> dict[str, Any]:
        fields = {"A": arrays.matrix_json(self.A), "groups": self.groups}
        return fields | unless_zero(b=vector_of(self, "b"), point=vector_of(self, "point"))


def plus_own_node(rows: Rows, first_symbol: int) -> Rows:
    """z + abs(z) for each row z, where the absolute values are numbered from `first_symbol`."""
    starts = rows.starts + np.arange(len(rows) + 1)
    last = starts[1:] - 1
    earlier = np.arange(len(rows.symbols)) + rows.owners
    symbols = np.empty(starts[-1], np.int64)
    numerators = np.empty(starts[-1], np.result_type(rows.numerators, rows.denominators))
    symbols[earlier], symbols[last] = rows.symbols, first_symbol + np.arange(len(rows))
    numerators[earlier], numerators[last] = rows.numerators, rows.denominators
    return Rows(starts, symbols, numerators, rows.denominators)


def group_sums(groups: Lists, rows: Rows, numerator: int = 1, denominator: int = 1) -> Rows:
    """For each group the sum of its rows, times a factor."""
    above = np.full(len(groups.items), numerator)
    return Rows(groups.starts, groups.items, above, np.full(len(groups), denominator)) @ rows


def distinct_rows(rows: Rows) -> tuple[Rows, Indices]:
    """The different rows in the order in which they first come, and each row's place among them."""
    rows = rows.scaled(integers([1]), integers([1])) if (rows.denominators > 1).any() else rows
    first = _first_by_key(rows) if _has_small_keys(rows) else _first_by_hash(rows)
    kept = np.flatnonzero(first == np.arange(len(rows)))
    places = np.empty(len(rows), np.int64)
    places[kept] = np.arange(len(kept))
    return rows.take(kept), places[first]


def _has_small_keys(rows: Rows) -> bool:
    """Whether each row is one integer term, which one int64 can spell."""
    if rows.numerators.dtype == object or (rows.lengths != 1).any():
        return False
    size = (2 * largest(rows.numerators) + 1) * (largest(rows.symbols) + 1)
    return largest(rows.denominators) == 1 and size < 2**62


def _first_by_key(rows: Rows) -> Indices:
    keys, places = compact(rows.symbols * (2 * largest(rows.numerators) + 1) + rows.numerators)
    first = np.full(len(keys), len(rows))
    np.minimum.at(first, places, np.arange(len(rows)))
    return first[places]


def _first_by_hash(rows: Rows) -> Indices:
    first, hashes = equal_rows(rows)
    kept = np.flatnonzero(first == np.arange(len(rows)))
    ordered = np.sort(hashes[kept])
    if len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        # A collision of hashes may hide a match, and certificates cite the numbers given here.
        doubtful = kept[np.isin(hashes[kept], shared)]
        seen: dict[object, int] = {}
        for row, form in zip(doubtful.tolist(), rows.take(doubtful), strict=True):
            first[row] = seen.setdefault(tuple(form.items()), row)
    return first


def maximum_model(dimension: int, sizes: Indices, nodes: Rows, arms: Rows) -> Model:
    """The maximum of some arms, over nodes that take `sizes` of the rows of `nodes` each."""
    parts, last_sizes = [nodes, arms], [len(arms)]
    if len(arms) > 1:
        parts.append(Rows.units(np.array([dimension + len(sizes)])))
        last_sizes.append(1)
    table = NodeTable.numbered(dimension, np.append(sizes, last_sizes), Rows.stack(*parts))
    return Model.from_table(dimension, table)
