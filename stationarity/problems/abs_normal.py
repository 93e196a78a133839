"""Abs-normal forms from algorithmic differentiation tools, which swap the letters J and Y."""

from collections.abc import Iterator, Sequence
from typing import Any

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dot, sparse
from solvers.kernel.model import Model
from solvers.kernel.rational import ZERO, Q, approximate, brief
from stationarity.files.arrays import Vector, as_list, matrix, matrix_json, vector, vector_json
from stationarity.problems.abs_linear import AbsLinear
from stationarity.problems.base import unless_zero

ROUNDING = Q(1, 10**13)  # of the terms of a sum: a few hundred roundings of a double
_OWN_FIELDS = {"cppad": ("b", "c", "point"), "adolc": ("cy", "cz")}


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

    Raises
    ------
    InputError
        If an entry is not a number, the sizes do not fit, or a limit is passed, or if a
        field belongs to the other dialect, or z contradicts the constants.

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
        super().__init__(
            linear, kinked, _rows(Z, "Z", switches, len(linear)), nested, constants, point
        )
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
