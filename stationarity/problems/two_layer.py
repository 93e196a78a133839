"""The squared loss of a two-layer ReLU network."""

from fractions import Fraction
from typing import Any

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, add_into, dense, dot, sparse
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.rational import ZERO, Q, brief, fraction
from stationarity.files import arrays
from stationarity.problems.base import Name, Problem


class TwoLayer(Problem):
    """The sum over samples i of (sum over neurons k of u[k] relu(W[k].X[i]) - y[i])^2 / 2.

    The variables are u followed by the rows of W. The loss is not piecewise linear, but its
    linearisation has the same three subdifferentials (Tian and So, Theorem 46).

    Parameters
    ----------
    X : matrix
        One row for each sample.
    y : vector
        One label for each sample.
    u : vector
        One outer weight for each neuron.
    W : matrix
        One row of inner weights for each neuron.
    loss : "squared", optional
        No other loss has exact rational derivatives.

    Examples
    --------
    >>> problem = TwoLayer(X=[[1, 0], [0, 1]], y=[1, 1], u=[1], W=[[3, 0]])
    >>> problem.value()
    Fraction(5, 2)
    """

    kind = "two-layer"
    reports = ("sq",)

    def __init__(self, X: object, y: object, u: object, W: object, loss: str = "squared") -> None:
        if loss != "squared":
            raise InputError(
                f"loss: only 'squared' has exact rational derivatives, not {brief(loss)}"
            )
        self.y = arrays.vector(y, "y")
        self.u = arrays.vector(u, "u")
        self.X = arrays.matrix(X, "X", len(self.y))
        self.W = arrays.matrix(W, "W", len(self.u), self.X.width)
        limits.require_within(len(self.u) * self.X.width, limits.VARIABLES, "weights")
        limits.require_within(len(self.u) * len(self.y), limits.NONZEROS, "pre-activations")
        self.point = (*self.u, *(w for row in self.W.rows for w in dense(row, self.W.width)))

    def offset(self, neuron: int) -> int:
        """The index of a neuron's first inner weight among the variables."""
        return len(self.u) + neuron * self.X.width

    def forward(self, deadline: Deadline = NEVER) -> tuple[list[list[Q]], list[Q]]:
        """W[k].X[i] by neuron k and sample i, and each sample's residual, within a deadline."""
        levels = []
        residuals = [-label for label in self.y]
        for outer, weights in zip(self.u, self.W.rows, strict=True):
            deadline.check()
            levels.append([dot(row, weights) for row in self.X.rows])
            pairs = zip(residuals, levels[-1], strict=True)
            residuals = [r + outer * level if level > 0 else r for r, level in pairs]
        return levels, residuals

    def value(self, point: object = None) -> Fraction:
        at, width = self._or_own(point), self.X.width
        rows = [sparse(at[self.offset(k) : self.offset(k + 1)]) for k in range(len(self.u))]
        moved = TwoLayer(self.X, self.y, at[: len(self.u)], arrays.Matrix(rows, width))
        return fraction(sum((r * r for r in moved.forward()[1]), ZERO) / 2)

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        builder = ModelBuilder(self.dimension)
        levels, residuals = self.forward(deadline)
        output: Form = {}
        for neuron, outer in enumerate(self.u):
            offset, smooth, by_outer = self.offset(neuron), Form(), ZERO
            for row, level, residual in zip(self.X.rows, levels[neuron], residuals, strict=True):
                deadline.check()
                if level > 0:
                    by_outer += residual * level
                    add_into(smooth, residual, row)
                elif not level and row and outer and residual:
                    step = {offset + column: value for column, value in row.items()}
                    add_into(output, outer * residual, builder.relu(step))
            add_into(output, outer, {offset + column: value for column, value in smooth.items()})
            add_into(output, by_outer, {neuron: Q(1)})
        return builder.model(output)

    def variable_name(self, index: int) -> Name:
        """By index: u_k for neuron k, then W_{k,j} for its weight on feature j."""
        if (index := self._position(index)) < len(self.u):
            return Name("u", (index + 1,))
        neuron, feature = divmod(index - len(self.u), self.X.width)
        return Name("W", (neuron + 1, feature + 1))

    def fields(self) -> dict[str, Any]:
        return {
            "X": arrays.matrix_json(self.X),
            "y": arrays.vector_json(self.y),
            "u": arrays.vector_json(self.u),
            "W": arrays.matrix_json(self.W),
        }
