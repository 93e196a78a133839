"""The max-min representation, which every piecewise-linear function has."""

from typing import Any

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.model import Model, ModelBuilder
from stationarity.io import arrays
from stationarity.problems.base import PiecewiseLinear, affine, unless_zero


class MaxMin(PiecewiseLinear):
    """f(x) = max over groups of min of A[j].x + b[j], for j in the group."""

    kind = "max-min"

    def __init__(self, A: object, groups: object, b: object = None, point: object = None) -> None:
        self.A = arrays.matrix(A, "A")
        self.groups = arrays.groups(groups, len(self.A), allow_empty=False)
        self.b = arrays.vector(b, "b", len(self.A))
        self.point = arrays.vector(point, "point", self.A.width)

    def model(self, deadline: Deadline = NEVER) -> Model:
        builder = ModelBuilder(self.dimension)
        minima = []
        for group in self.groups:
            deadline.check()
            minima.append(builder.minimum([affine(self.A.rows[j], self.b[j]) for j in group]))
        return builder.model(builder.maximum(minima))

    def fields(self) -> dict[str, Any]:
        fields = {"A": arrays.matrix_json(self.A), "groups": self.groups}
        return fields | unless_zero(b=self.b, point=self.point)
