"""The loss of Tian and So's convolutional network with max-pooling."""

from fractions import Fraction
from typing import Any

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import dot, sparse
from solvers.kernel.lists import Lists
from solvers.kernel.model import Model
from solvers.kernel.rational import ZERO, Q, fraction
from stationarity.files import arrays
from stationarity.files.packed import GroupsField, VectorField, groups_of, vector_of
from stationarity.problems.base import Name, Problem
from stationarity.problems.notions import Notion
from stationarity.problems.tables import added, group_sums, maximum_model, plus_own_node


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

    Raises
    ------
    InputError
        If an entry is not a number, the sizes do not fit, or a limit is passed, or if a
        group names a row that Y lacks.

    Examples
    --------
    >>> problem = Nnt(Y=[[1], [-1]], groups=[[0, 1]], u=[2, 3], w=[0])
    >>> problem.slope([0, 0, -1])
    Fraction(3, 1)
    """

    kind = "nnt"
    notions = (Notion.FRECHET,)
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
        """A variable's name: u_1, u_2, ..., then w_1, w_2, ...

        Parameters
        ----------
        index : int
            The variable's position, from 0.

        Returns
        -------
        Name
            Its name.

        Raises
        ------
        IndexError
            If there is no such variable.

        Examples
        --------
        >>> problem = Nnt(Y=[[1], [-1]], groups=[[0, 1]], u=[2, 3], w=[0])
        >>> problem.variable_name(2)
        Name(stem='w', subscripts=(1,))
        """
        index, outer = self._position(index), len(self.Y)
        return Name("u", (index + 1,)) if index < outer else Name("w", (index - outer + 1,))

    def fields(self) -> dict[str, Any]:
        return {
            "Y": arrays.matrix_json(self.Y),
            "groups": self.groups,
            "u": arrays.vector_json(vector_of(self, "u")),
            "w": arrays.vector_json(vector_of(self, "w")),
        }
