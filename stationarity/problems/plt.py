"""The function of Tian and So's piecewise-linear test."""

from typing import Any

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, add_into, scaled
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.rational import HALF, ONE
from stationarity.io import arrays
from stationarity.problems.base import PiecewiseLinear, unless_zero


class Plt(PiecewiseLinear):
    """f(x) = max over groups of -sum of relu(Y[j].x), for j in the group."""

    kind = "plt"

    def __init__(self, Y: object, groups: object, point: object = None) -> None:
        self.Y = arrays.matrix(Y, "Y")
        self.groups = arrays.groups(groups, len(self.Y), allow_empty=True)
        self.point = arrays.vector(point, "point", self.Y.width)

    def model(self, deadline: Deadline = NEVER) -> Model:
        builder = ModelBuilder(self.dimension)
        return builder.model(builder.maximum(self.group_forms(builder, deadline)))

    def group_forms(self, builder: ModelBuilder, deadline: Deadline = NEVER) -> list[Form]:
        """The terms under the maximum, with their switches added to a builder."""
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
        return {"Y": arrays.matrix_json(self.Y), "groups": self.groups} | unless_zero(
            point=self.point
        )
