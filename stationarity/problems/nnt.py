"""The loss of Tian and So's convolutional network with max-pooling."""

from fractions import Fraction
from typing import Any

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, add_into, dot, sparse
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.rational import ZERO, Q, fraction
from stationarity.io import arrays
from stationarity.problems.base import Problem, affine
from stationarity.problems.notions import Notion


class Nnt(Problem):
    """f(u, w) = max over groups of the sum of u[j] relu(Y[j].w), for j in the group.

    The function is not piecewise linear, and its linearisation keeps only the Fréchet
    subdifferential. The variables are u followed by w.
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
        at = self._or_own(point)
        w = sparse(at[len(self.u) :])
        terms: list[Q] = [at[j] * max(dot(row, w), ZERO) for j, row in enumerate(self.Y.rows)]
        return fraction(max(sum((terms[j] for j in group), ZERO) for group in self.groups))

    def local_model(self, deadline: Deadline = NEVER) -> Model:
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

    def fields(self) -> dict[str, Any]:
        return {
            "Y": arrays.matrix_json(self.Y),
            "groups": self.groups,
            "u": arrays.vector_json(self.u),
            "w": arrays.vector_json(self.w),
        }
