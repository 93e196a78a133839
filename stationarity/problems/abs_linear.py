"""Griewank's abs-linear form, and the same as algorithmic differentiation tools give it."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dot, sparse
from solvers.kernel.integers import largest
from solvers.kernel.model import CONSTANT, Model, NodeTable, abs_normal, evaluate
from solvers.kernel.rational import ONE, ZERO, Q, approximate, brief
from solvers.kernel.rows import Rows, added
from stationarity.files.arrays import (
    Columns,
    Matrix,
    Nonzeros,
    PackedVector,
    Vector,
    VectorField,
    as_list,
    matrix,
    matrix_json,
    packed_vector,
    vector,
    vector_json,
    vector_of,
)
from stationarity.problems.base import PiecewiseLinear, unless_zero

ROUNDING = Q(1, 10**13)  # of the terms of a sum: a few hundred roundings of a double
_OWN_FIELDS = {"cppad": ("b", "c", "point"), "adolc": ("cy", "cz")}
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
    _model: Model | None = None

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

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("a", "b", "Z", "L", "c"):
            self._model = None
        super().__setattr__(name, value)

    @classmethod
    def from_model(cls, model: Model, point: object = None) -> Self:
        """A model in this form, at a point. A constant costs one switch that never turns."""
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
        problem._model = model
        return problem

    def model(self, deadline: Deadline = NEVER) -> Model:
        deadline.check()
        if self._model is None:
            self._model = _abs_normal_model(self.dimension, self._rows())
        return self._model

    def _rows(self) -> Rows:
        """The switches, and after them the output."""
        size, (a, b, c) = self.dimension, (vector_of(self, name) for name in "abc")
        shifted = self.L.table.with_symbols(self.L.table.symbols + size)
        switches = added(c.constants(np.arange(c.length)), self.Z.table, shifted)
        return Rows.stack(switches, a.followed_by(b).row())

    def signature(self, direction: Form) -> tuple[int, ...]:
        """The signs of the switches just off the point in a direction; a zero counts as +1.

        For a descent direction at the origin, this answers Problem 36 of Tian and So.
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


class AbsNormal(AbsLinear):
    """The piecewise-linear model that CppAD or ADOL-C gives at a point.

        cppad:  z = c + Z x + L abs(z),     y = b + J x + Y abs(z),     at x = point
        adolc:  z = cz + Z dx + L abs(z),   y = cy + Y dx + J abs(z),   at dx = 0

    The constants are rounded, which can move a switch off its kink. Pass the switch values `z`
    that the tool reports, and the constants are recomputed so that they hold exactly. Values
    that contradict the constants by more than rounding are refused. Without `z`, `test` refuses
    a form in which a switch is within rounding of zero, but not zero.
    The output's constant plays no part in stationarity, and `value` leaves it out.

    Parameters
    ----------
    dialect : {"cppad", "adolc"}
        The tool, which fixes the meaning of the letters.
    J, Y : vector or one-row matrix
        The output's coefficients, as above.
    Z : matrix
        The switches' coefficients; also as one vector, row after row.
    L : matrix, optional
        Strictly lower triangular; by default zero.
    b, c : vector, optional
        CppAD's constants of the output and the switches.
    cy, cz : vector, optional
        ADOL-C's constants of the output and the switches.
    z : vector, optional
        The values of the switches at the point.
    point : vector, optional
        For CppAD, the point; by default the origin.

    Examples
    --------
    >>> AbsNormal("cppad", J=[1], Y=[2], Z=[[1]]).slope([-1])  # x + 2 abs(x)
    Fraction(1, 1)
    """

    kind = "abs-normal"

    def __init__(
        self,
        dialect: str,
        J: object,
        Y: object,
        Z: object,
        L: object = None,
        b: object = None,
        c: object = None,
        cy: object = None,
        cz: object = None,
        z: object = None,
        point: object = None,
    ) -> None:
        self.dialect = str(dialect).lower().replace("-", "")
        if self.dialect not in _OWN_FIELDS:
            raise InputError(f"dialect: expected 'cppad' or 'adolc', found {brief(dialect)}")
        for name, value in {"b": b, "c": c, "point": point, "cy": cy, "cz": cz}.items():
            if value is not None and name not in _OWN_FIELDS[self.dialect]:
                raise InputError(f"{name}: is not part of the {self.dialect} dialect")
        rows = _single_row(J, "J"), _single_row(Y, "Y")
        linear, kinked = rows if self.dialect == "cppad" else rows[::-1]
        switches = len(kinked)
        nested = None if L is None else matrix(_rows(L, "L", switches, switches), "L")
        constants = vector(c, "c", switches) if cz is None else vector(cz, "cz", switches)
        direct = _rows(Z, "Z", switches, len(linear))
        super().__init__(linear, kinked, direct, nested, constants, point)
        self._z = None if z is None else vector(z, "z", switches)
        if self._z is not None:
            is_stated = c is not None or cz is not None
            self.c = self._constants_for(self._z, is_stated)
        else:
            self.warnings = tuple(self._near_kinks())

    def _constants_for(self, switches: Vector, is_stated: bool) -> Vector:
        point, magnitudes = sparse(self.point), sparse(map(abs, switches))
        constants = []
        for i, z in enumerate(switches):
            terms = [value * point.get(j, ZERO) for j, value in self.Z.rows[i].items()]
            terms += [value * magnitudes.get(j, ZERO) for j, value in self.L.rows[i].items()]
            implied = sum(terms, self.c[i])
            is_far = abs(z - implied) > ROUNDING * sum(map(abs, terms), abs(self.c[i]) + abs(z))
            if is_far and is_stated:
                raise InputError(
                    f"z[{i}]: is {approximate(z):.17g}, but the constants make this switch "
                    f"{approximate(implied):.17g}, which is more than rounding; give all 17 "
                    "digits of each number, or leave the constants out to have z decide"
                )
            constants.append(self.c[i] + z - implied)
        return tuple(constants)

    def _near_kinks(self) -> list[str]:
        return [
            f"switch {symbol - self.dimension} is within rounding of zero but is not zero, so it "
            "may be a kink that the constants hide; pass the tool's switch values as z"
            for symbol in missed_nodes(self.model(), sparse(self.point))
        ]

    def fields(self) -> dict[str, Any]:
        linear, kinked = vector_json(self.a), vector_json(self.b)
        shared = {"dialect": self.dialect, "Z": matrix_json(self.Z), "L": matrix_json(self.L)}
        if self._z is not None and self._near_kinks():  # or the file would raise the doubt again
            shared["z"] = vector_json(self._z)
        if self.dialect == "cppad":
            return shared | {"J": linear, "Y": kinked} | unless_zero(c=self.c, point=self.point)
        return shared | {"Y": linear, "J": kinked} | unless_zero(cz=self.c)


def _is_flat(entries: Sequence[Any]) -> bool:
    return not entries or not (
        isinstance(entries[0], list | tuple) or getattr(entries[0], "shape", None)
    )


def _single_row(value: object, name: str) -> Vector:
    if not isinstance(value, dict) and _is_flat(as_list(value, name)):
        return vector(value, name)
    rows = matrix(value, name)
    if len(rows) != 1:
        raise InputError(f"{name}: has {len(rows)} rows, but stationarity needs a single output")
    return tuple(rows.rows[0].get(column, ZERO) for column in range(rows.width))


def _rows(value: object, name: str, height: int, width: int) -> object:
    """CppAD keeps a matrix as one vector, row after row."""
    if isinstance(value, dict) or hasattr(value, "tocoo") or not _is_flat(as_list(value, name)):
        return value
    entries = vector(value, name, height * width)
    return [entries[row * width : (row + 1) * width] for row in range(height)]


def is_rounding(gap: Q, form: Form, values: Form, least: Q = ZERO) -> bool:
    """Whether a gap is tiny beside the terms of a sum, with each value at least `least`."""
    size = sum(abs(v) * max(abs(values.get(s, ZERO)), least) for s, v in form.items())
    return 0 < abs(gap) < ROUNDING * size


def missed_nodes(
    model: Model, point: Form, least: Q = ZERO, deadline: Deadline = NEVER
) -> Iterator[int]:
    """The kinks that a point misses by only rounding. An exact test counts them as smooth."""
    values = model.values(point)
    reach = ROUNDING * max(least, *map(abs, values.values()))
    for symbol, node in model.nodes.items():
        deadline.check()
        top = values[symbol]
        gaps = [top] if len(node) == 1 else [top - dot(arm, values) for arm in node]
        # A rounded arm may be the winner or the loser, so both give the scale.
        winner = node[gaps.index(ZERO)] if len(node) > 1 else {}
        pairs = [(gap, arm) for gap, arm in zip(gaps, node, strict=True) if gap]
        pairs += [(min(gap for gap, _ in pairs), winner)] if pairs else []
        # A rough and quick bound first, which nearly every kink is far beyond.
        close = [(gap, form) for gap, form in pairs if gap < reach * sum(map(abs, form.values()))]
        if any(is_rounding(gap, form, values, least) for gap, form in close):
            yield symbol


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
