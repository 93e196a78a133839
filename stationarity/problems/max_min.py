"""The max-min representation, which every piecewise-linear function has."""

from typing import Any

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.model import Model
from solvers.kernel.rows import Rows
from stationarity.files import arrays
from stationarity.files.packed import GroupsField, VectorField, groups_of, vector_of
from stationarity.problems.base import PiecewiseLinear, unless_zero
from stationarity.problems.tables import added, maximum_model


class MaxMin(PiecewiseLinear):
    """f(x) = max over groups of min of A[j].x + b[j], for j in the group.

    Parameters
    ----------
    A : matrix
        One row for each affine piece.
    groups : list of lists of int
        Each group lists rows, numbered from 0.
    b : vector, optional
        The pieces' constants; by default zero.
    point : vector, optional
        The point to test; by default the origin.

    Raises
    ------
    InputError
        If an entry is not a number, the sizes do not fit, or a limit is passed, or if a
        group is empty or names a row that A lacks.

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
