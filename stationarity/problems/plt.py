"""The function of Tian and So's piecewise-linear test."""

from typing import Any

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, add_into, scaled
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.rational import HALF, ONE
from stationarity.io import arrays
from stationarity.problems.base import PiecewiseLinear, unless_zero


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

    def __init__(self, Y: object, groups: object, point: object = None) -> None:
        self.Y = arrays.matrix(Y, "Y")
        self.groups = arrays.groups(groups, len(self.Y), allow_empty=True)
        self.point = arrays.vector(point, "point", self.Y.width)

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
        >>> problem = Plt(Y=[[1], [-1]], groups=[[0, 1]])  # -abs(x)
        >>> len(problem.model().nodes)
        2
        """
        builder = ModelBuilder(self.dimension)
        return builder.model(builder.maximum(self.group_forms(builder, deadline)))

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
        terms: dict[int, Form] = {}  # -relu(row), by its switch
        forms = []
        for group in self.groups:
            deadline.check()
            total: Form = {}
            for j in group:
                row = self.Y.rows[j]
                if (switch := builder.shared_abs(row)) not in terms:
                    terms[switch] = scaled(-HALF, {**row, switch: ONE})
                if total.keys().isdisjoint(terms[switch]):
                    total |= terms[switch]
                else:
                    add_into(total, ONE, terms[switch])
            forms.append(total)
        return forms

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, ready for JSON.

        Returns
        -------
        dict
            The fields of the problem's file.

        Examples
        --------
        >>> problem = Plt(Y=[[1], [-1]], groups=[[0, 1]])  # -abs(x)
        >>> list(problem.fields())
        ['Y', 'groups']
        """
        return {"Y": arrays.matrix_json(self.Y), "groups": self.groups} | unless_zero(
            point=self.point
        )
