"""The max-min representation, which every piecewise-linear function has."""

from typing import Any

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.model import Model, ModelBuilder
from stationarity.io import arrays
from stationarity.problems.base import PiecewiseLinear, affine, unless_zero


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

    def __init__(self, A: object, groups: object, b: object = None, point: object = None) -> None:
        self.A = arrays.matrix(A, "A")
        self.groups = arrays.groups(groups, len(self.A), allow_empty=False)
        self.b = arrays.vector(b, "b", len(self.A))
        self.point = arrays.vector(point, "point", self.A.width)

    def model(self, deadline: Deadline = NEVER) -> Model:
        """The whole function, constants included.

        Parameters
        ----------
        deadline : Deadline, optional
            When to give up; by default never.

        Returns
        -------
        Model
            A function of the variables.

        Raises
        ------
        OutOfTime
            If the deadline passes.

        Examples
        --------
        >>> problem = MaxMin(A=[[1], [-1]], groups=[[0], [1]])  # abs(x)
        >>> len(problem.model().nodes)
        1
        """
        builder = ModelBuilder(self.dimension)
        minima = []
        for group in self.groups:
            deadline.check()
            minima.append(builder.minimum([affine(self.A.rows[j], self.b[j]) for j in group]))
        return builder.model(builder.maximum(minima))

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, ready for JSON.

        Returns
        -------
        dict
            The fields of the problem's file.

        Examples
        --------
        >>> problem = MaxMin(A=[[1], [-1]], groups=[[0], [1]])  # abs(x)
        >>> list(problem.fields())
        ['A', 'groups']
        """
        fields = {"A": arrays.matrix_json(self.A), "groups": self.groups}
        return fields | unless_zero(b=self.b, point=self.point)
