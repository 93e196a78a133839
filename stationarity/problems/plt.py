"""The function of Tian and So's piecewise-linear test."""

from typing import Any

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form
from solvers.kernel.lists import Lists
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.rational import ONE
from solvers.kernel.rows import Rows
from stationarity.files import arrays
from stationarity.files.packed import GroupsField, groups_of, vector_of
from stationarity.problems.base import PiecewiseLinear, unless_zero
from stationarity.problems.tables import distinct_rows, group_sums, maximum_model, plus_own_node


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

    Raises
    ------
    InputError
        If an entry is not a number, the sizes do not fit, or a limit is passed, or if a
        group names a row that Y lacks.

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
        """The terms under the maximum, with their switches added to a builder.

        Parameters
        ----------
        builder : ModelBuilder
            Receives one absolute value for each distinct row.
        deadline : Deadline, optional
            When to give up; by default never.

        Returns
        -------
        list of dict
            One form for each group.

        Raises
        ------
        OutOfTime
            If the deadline passes.

        Examples
        --------
        >>> problem = Plt(Y=[[1], [-1]], groups=[[0, 1]])  # -abs(x)
        >>> len(problem.group_forms(ModelBuilder(1)))
        1
        """
        switches, groups = self._switches(deadline)
        terms = Rows.of({**row, builder.shared_abs(row): ONE} for row in switches)
        return list(group_sums(groups, terms, -1, 2))

    def fields(self) -> dict[str, Any]:
        return {"Y": arrays.matrix_json(self.Y), "groups": self.groups} | unless_zero(
            point=vector_of(self, "point")
        )
