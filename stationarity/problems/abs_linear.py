"""Griewank's abs-linear form."""

from typing import Any, Self

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dense, dot, plus, sparse
from solvers.kernel.model import CONSTANT, Model, Node, abs_normal
from solvers.kernel.rational import ONE, ZERO
from stationarity.io.arrays import Matrix, matrix, matrix_json, vector, vector_json
from stationarity.problems.base import PiecewiseLinear, affine, unless_zero


class AbsLinear(PiecewiseLinear):
    """f(x) = a.x + b.abs(z), where z = c + Z x + L abs(z) and L is strictly lower triangular.

    Parameters
    ----------
    a : vector
        The coefficients of the variables.
    b : vector
        The coefficients of the absolute values of the switches z.
    Z : matrix
        One row for each switch, and one column for each variable.
    L : matrix, optional
        How each switch depends on earlier ones; by default zero.
    c : vector, optional
        The switches' constants; by default zero.
    point : vector, optional
        The point to test; by default the origin.

    Raises
    ------
    InputError
        If an entry is not a number, the sizes do not fit, or a limit is passed, or if L is
        not strictly lower triangular.

    Examples
    --------
    >>> problem = AbsLinear(a=[0, 0], b=[1, 1, -1], Z=[[1, 0], [0, 1], [1, 1]])
    >>> problem.value([1, -1])  # abs(x) + abs(y) - abs(x + y)
    Fraction(2, 1)
    """

    kind = "abs-linear"
    reports = ("signature", "likq")

    def __init__(
        self,
        a: object,
        b: object,
        Z: object,
        L: object = None,
        c: object = None,
        point: object = None,
    ) -> None:
        self.a = vector(a, "a")
        self.b = vector(b, "b")
        switches = len(self.b)
        self.Z = matrix(Z, "Z", switches, len(self.a))
        self.L = matrix(
            Matrix([{}] * switches, switches) if L is None else L, "L", switches, switches
        )
        self.c = vector(c, "c", switches)
        self.point = vector(point, "point", len(self.a))
        for i, row in enumerate(self.L.rows):
            if row and max(row) >= i:
                raise InputError(f"L[{i}][{max(row)}]: L must be strictly lower triangular")
        nested: dict[int, Node] = {i: (row,) for i, row in enumerate(self.L.rows)}
        Model(0, nested, {}).require_bounded_growth()

    @classmethod
    def from_model(cls, model: Model, point: object = None) -> Self:
        """The abs-linear form of a model. A constant term costs one switch that never turns.

        Parameters
        ----------
        model : Model
            The function.
        point : vector, optional
            The point to test; by default the origin.

        Returns
        -------
        AbsLinear
            The same function, with absolute values only.

        Raises
        ------
        InputError
            If the point does not fit, or the form would be too large.

        Examples
        --------
        >>> from solvers.kernel.model import ModelBuilder
        >>> from solvers.kernel.rational import Q
        >>> builder = ModelBuilder(1)
        >>> model = builder.model(builder.relu({0: Q(1)}))
        >>> AbsLinear.from_model(model, [3]).value()
        Fraction(3, 1)
        """
        model = abs_normal(model)
        if constant := model.output.get(CONSTANT):
            extra = model.dimension + len(model.nodes)
            output = plus(model.output, constant, {extra: ONE, CONSTANT: -ONE})
            model = Model(model.dimension, {**model.nodes, extra: ({CONSTANT: ONE},)}, output)
        size, switches, direct = model.dimension, len(model.nodes), model.linear_part

        def nested(form: Form) -> Form:
            return {symbol - size: value for symbol, value in form.items() if symbol >= size}

        forms = [node[0] for node in model.nodes.values()]
        return cls(
            dense(direct(model.output), size),
            dense(nested(model.output), switches),
            Matrix([direct(form) for form in forms], size),
            Matrix([nested(form) for form in forms], switches),
            [form.get(CONSTANT, ZERO) for form in forms],
            point,
        )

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
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> list(problem.model().nodes)  # symbol 0 is x
        [1]
        """
        size = self.dimension
        nodes: dict[int, Node] = {}
        for direct, nested, constant in zip(self.Z.rows, self.L.rows, self.c, strict=True):
            deadline.check()
            form = direct | {size + k: value for k, value in nested.items()}
            nodes[size + len(nodes)] = (affine(form, constant),)
        return Model(size, nodes, sparse(self.a) | {size + k: v for k, v in sparse(self.b).items()})

    def signature(self, direction: Form) -> tuple[int, ...]:
        """The signs of the switches just off the point in a direction; a zero counts as +1.

        For a descent direction at the origin, this answers Problem 36 of Tian and So.

        Parameters
        ----------
        direction : dict
            The direction's nonzero entries, by index.

        Returns
        -------
        tuple of int
            +1 or -1 for each switch.

        Examples
        --------
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> problem.signature({0: -1})
        (-1,)
        """
        model = self.model()
        values, slopes = model.values(sparse(self.point)), dict(direction)
        signs = []
        for symbol, (form,) in model.nodes.items():
            slope = dot(form, slopes)
            signs.append(-1 if (dot(form, values) or slope) < 0 else 1)
            slopes[symbol] = signs[-1] * slope
        return tuple(signs)

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, ready for JSON.

        Returns
        -------
        dict
            The fields of the problem's file.

        Examples
        --------
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> list(problem.fields())
        ['a', 'b', 'Z']
        """
        fields = {"a": vector_json(self.a), "b": vector_json(self.b), "Z": matrix_json(self.Z)}
        if any(self.L.rows):
            fields["L"] = matrix_json(self.L)
        return fields | unless_zero(c=self.c, point=self.point)
