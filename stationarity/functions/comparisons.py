"""Comparisons of expressions, read as constraints."""

from collections.abc import Iterator
from typing import Any, NoReturn

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.functions.node import Node
from stationarity.functions.operands import Condition, Operand

NO_EQUALITY = (
    "== and != are not supported: an expression has no truth value, order or equality; use maximum "
    "or minimum. Only at(point, constraints=[a == b]) takes an equation, and no chained one"
)


class Equation(Operand):
    """What `a == b` gives. It serves as a constraint, and refuses every other use."""

    def __init__(self, gap: Node, variables: Node) -> None:
        self.gap, self.variables = gap, variables

    def __repr__(self) -> str:
        return f"<equation of shape {self.gap.shape}>"

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(NO_EQUALITY)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __bool__ = __float__ = __int__ = __index__ = __array__ = __getitem__ = __invert__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __abs__ = _refuse
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _refuse
    __and__ = __rand__ = __or__ = __ror__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


def constraint_nodes(constraints: Any, variables: Node) -> Iterator[tuple[str, Node, str]]:
    """For each constraint: "le" for c <= 0 or "eq" for c == 0, then c, and its name."""
    if constraints is None:
        return
    if isinstance(constraints, Operand):
        constraints = [constraints]
    if isinstance(constraints, dict | str) or not hasattr(constraints, "__iter__"):
        raise InputError("constraints: expected a list of comparisons, as in [x >= 0, A @ x == b]")
    for position, comparison in enumerate(constraints):
        with located(name := f"constraints[{position}]"):
            is_equation = isinstance(comparison, Equation)
            gap = comparison.gap if is_equation else _inequality(comparison)
            if comparison.variables is not variables:
                raise InputError("its unknowns are from another call of variables()")
        yield "eq" if is_equation else "le", gap, name


def _inequality(comparison: object) -> Node:
    if not isinstance(comparison, Operand) or not isinstance(comparison.node, Condition):
        found = "an expression" if isinstance(comparison, Operand) else brief(comparison)
        raise InputError(f"expected a comparison of expressions by <=, >= or ==, found {found}")
    gap, above, other = comparison.node.arguments
    if above.name == other.name == "constant":
        if not above.data.any() and other.data.all():
            return gap
        if above.data.all() and not other.data.any():
            raise InputError("a strict comparison is no constraint; write <= or >=")
    raise InputError(
        "comparisons joined by & or | are no constraint; list each on its own, or for 'a <= 0 or "
        "b <= 0' write minimum(a, b) <= 0"
    )
