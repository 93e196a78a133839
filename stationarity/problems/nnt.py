"""The loss of Tian and So's convolutional network with max-pooling."""

from fractions import Fraction
from typing import Any

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, add_into, dot, sparse
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.rational import ZERO, Q, fraction
from stationarity.io import arrays
from stationarity.problems.base import Name, Problem, affine
from stationarity.problems.notions import Notion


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

    def __init__(self, Y: object, groups: object, u: object, w: object) -> None:
        self.u = arrays.vector(u, "u")
        self.w = arrays.vector(w, "w")
        self.Y = arrays.matrix(Y, "Y", len(self.u), len(self.w))
        self.groups = arrays.groups(groups, len(self.Y), allow_empty=True)
        self.point = self.u + self.w

    def value(self, point: object = None) -> Fraction:
        """The function's exact value.

        Parameters
        ----------
        point : vector, optional
            Where to evaluate; by default the problem's own point.

        Returns
        -------
        Fraction
            The value.

        Raises
        ------
        InputError
            If `point` is not one number for each variable.

        Examples
        --------
        >>> problem = Nnt(Y=[[1], [-1]], groups=[[0, 1]], u=[2, 3], w=[0])
        >>> problem.value([2, 3, 5])
        Fraction(10, 1)
        """
        at = self._or_own(point)
        w = sparse(at[len(self.u) :])
        terms: list[Q] = [at[j] * max(dot(row, w), ZERO) for j, row in enumerate(self.Y.rows)]
        return fraction(max(sum((terms[j] for j in group), ZERO) for group in self.groups))

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        """The directional derivative at the point.

        Parameters
        ----------
        deadline : Deadline, optional
            When to give up; by default never.

        Returns
        -------
        Model
            A function of the direction. Certificates cite its node numbers.

        Raises
        ------
        OutOfTime
            If the deadline passes.

        Examples
        --------
        >>> problem = Nnt(Y=[[1], [-1]], groups=[[0, 1]], u=[2, 3], w=[0])
        >>> problem.local_model().variables()  # u has no effect while w = 0
        [2]
        """
        # To first order, (u + du) relu(z + dz) = u relu(z + dz) + du relu(z).
        builder = ModelBuilder(self.dimension)
        w, offset = sparse(self.w), len(self.u)
        sums = []
        for group in self.groups:
            deadline.check()
            total: Form = {}
            for j in group:
                level = dot(self.Y.rows[j], w)
                step = {offset + i: value for i, value in self.Y.rows[j].items()}
                add_into(total, self.u[j], builder.relu(affine(step, level)))
                if level > 0:
                    add_into(total, level, {j: Q(1)})
            sums.append(total)
        return builder.model(builder.maximum(sums)).localised({}, deadline)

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
        index, outer = self._position(index), len(self.u)
        return Name("u", (index + 1,)) if index < outer else Name("w", (index - outer + 1,))

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, ready for JSON.

        Returns
        -------
        dict
            The fields of the problem's file.

        Examples
        --------
        >>> problem = Nnt(Y=[[1], [-1]], groups=[[0, 1]], u=[2, 3], w=[0])
        >>> list(problem.fields())
        ['Y', 'groups', 'u', 'w']
        """
        return {
            "Y": arrays.matrix_json(self.Y),
            "groups": self.groups,
            "u": arrays.vector_json(self.u),
            "w": arrays.vector_json(self.w),
        }
