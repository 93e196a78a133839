"""Griewank's abs-linear form."""

import math
from bisect import bisect_left
from operator import is_
from typing import Any, Self

import numpy as np

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dot
from solvers.kernel.integers import largest
from solvers.kernel.model import CONSTANT, Model, abs_normal
from solvers.kernel.node_table import NodeTable, evaluate
from solvers.kernel.rational import ONE, ZERO
from solvers.kernel.rows import Rows, added
from stationarity.files.arrays import (
    Columns,
    Matrix,
    Nonzeros,
    PackedVector,
    VectorField,
    matrix,
    matrix_json,
    packed_vector,
    vector_json,
    vector_of,
)
from stationarity.problems.base import PiecewiseLinear, affine, unless_zero

_FEW_SWITCHES = 100  # below this, dictionaries beat the fixed cost of arrays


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
    a = VectorField()
    b = VectorField()
    c = VectorField()
    _built: tuple[list[object], Model] | None = None
    """The last model, and the attributes that it was built from."""

    def __init__(
        self,
        a: object,
        b: object,
        Z: object,
        L: object = None,
        c: object = None,
        point: object = None,
    ) -> None:
        self.a = linear = packed_vector(a, "a")
        self.b = kinked = packed_vector(b, "b")
        switches = kinked.length
        self.Z = matrix(Z, "Z", switches, linear.length)
        if L is None:
            none = np.zeros(0, np.int64)
            starts, ones = np.zeros(switches + 1, np.int64), np.ones(switches, np.int64)
            L = Matrix(Rows(starts, none, none, ones), switches)
        self.L = matrix(L, "L", switches, switches)
        self.c = packed_vector(c, "c", switches)
        self.point = packed_vector(point, "point", linear.length)
        _require_sound_nesting(self.L)

    def _parts(self) -> list[object]:
        return [vars(self).get(name) for name in ("a", "b", "Z", "L", "c")]

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy keeps the model."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_built"}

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
        model = _without_constant_term(model if _is_abs_normal(model) else abs_normal(model))
        size, switches, whole = model.dimension, len(model.nodes), model.table.rows
        rows, output = whole.between(0, switches), whole.between(switches, switches + 1)
        filled = np.flatnonzero(rows.lengths)
        shifted = filled[rows.symbols[rows.starts[filled]] == CONSTANT]
        constants = Nonzeros(
            shifted, rows.numerators[rows.starts[shifted]], rows.denominators[shifted]
        )
        problem = cls(
            PackedVector.from_row(Columns(output, 0, size).table, size),
            PackedVector.from_row(Columns(output, size, switches).table, switches),
            Columns(rows, 0, size),
            Columns(rows, size, switches),
            PackedVector(constants, switches),
            point,
        )
        problem._built = problem._parts(), model
        return problem

    def model(self, deadline: Deadline = NEVER) -> Model:
        deadline.check()
        if self._built is None or not all(map(is_, self._built[0], self._parts())):
            self._built = self._parts(), _abs_normal_model(self.dimension, self._rows())
        return self._built[1]

    def _rows(self) -> Rows:
        """The switches, and after them the output."""
        size, (a, b, c) = self.dimension, (vector_of(self, name) for name in "abc")
        if b.length <= _FEW_SWITCHES and not self.Z.is_packed:  # one conversion instead of five
            parts = zip(
                [*self.Z.rows, a.form], [*self.L.rows, b.form], (*c.values, ZERO), strict=True
            )
            return Rows.of(
                affine(direct | {size + k: value for k, value in nested.items()}, constant)
                for direct, nested, constant in parts
            )
        shifted = self.L.table.with_symbols(self.L.table.symbols + size)
        switches = added(c.constants(np.arange(c.length)), self.Z.table, shifted)
        return Rows.stack(switches, a.followed_by(b).row())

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
        model, point = self.model(), vector_of(self, "point").form
        is_homogeneous = not point and vector_of(self, "c").is_zero
        is_large = len(model.nodes) > _FEW_SWITCHES
        if is_homogeneous and is_large and (found := evaluate(model.table, direction)):
            return tuple(np.where(found.signs[:-1] < 0, -1, 1).tolist())
        values, slopes = model.values(point), dict(direction)
        signs = []
        for symbol, (form,) in model.nodes.items():
            slope = dot(form, slopes)
            signs.append(-1 if (dot(form, values) or slope) < 0 else 1)
            slopes[symbol] = signs[-1] * slope
        return tuple(signs)

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {name: vector_json(vector_of(self, name)) for name in ("a", "b")}
        fields["Z"] = matrix_json(self.Z)
        if len(self.L.table.symbols):
            fields["L"] = matrix_json(self.L)
        return fields | unless_zero(c=vector_of(self, "c"), point=vector_of(self, "point"))


def _abs_normal_model(dimension: int, rows: Rows) -> Model:
    """The model whose switches are all rows but the last, which is its output."""
    table = NodeTable.numbered(dimension, np.ones(len(rows), np.int64), rows)
    return Model.from_table(dimension, table)


def _is_abs_normal(model: Model) -> bool:
    """Whether a model is in arrays, with absolute values only, numbered without gaps."""
    if not isinstance(nodes := model.nodes, NodeTable):
        return False
    is_gapless = np.array_equal(nodes.symbols, model.dimension + np.arange(len(nodes)))
    return is_gapless and bool((nodes.sizes == 1).all())


def _without_constant_term(model: Model) -> Model:
    if not (constant := model.output.get(CONSTANT)):
        return model
    switches = len(model.nodes)
    output = {**model.output, model.dimension + switches: constant}
    del output[CONSTANT]
    last = Rows.of([{CONSTANT: ONE}, output])
    return _abs_normal_model(
        model.dimension, Rows.stack(model.table.rows.between(0, switches), last)
    )


def _require_sound_nesting(nested: Matrix) -> None:
    """Each switch uses earlier ones only, and no chain of them makes values too long."""
    rows, first = (nested.whole, nested.first) if isinstance(nested, Columns) else (nested.table, 0)
    if not len(rows.symbols):
        return
    reach = np.where(rows.lengths > 0, rows.symbols[rows.starts[1:] - 1] - first, -1)
    if (reach >= nested.width).any() and isinstance(nested, Columns):
        _require_sound_nesting(Matrix(nested.table, nested.width))  # later columns are not L's
        return
    if len(wrong := np.flatnonzero(reach >= np.arange(len(rows)))):
        raise InputError(f"L[{wrong[0]}][{reach[wrong[0]]}]: L must be strictly lower triangular")
    step_bits = largest(rows.numerators).bit_length() + largest(rows.denominators).bit_length()
    safe_depth = int(limits.NESTED_DIGITS / math.log10(2)) // step_bits
    if len(rows) <= safe_depth:
        return
    # A chain takes at most one switch from each run of switches that do not use one another.
    farthest, start = np.maximum.accumulate(reach).tolist(), 0
    for _ in range(safe_depth):
        if (start := bisect_left(farthest, start)) == len(rows):
            return
    table = NodeTable.numbered(0, np.ones(len(rows), np.int64), nested.table)
    Model(0, table, {}).require_bounded_growth()
