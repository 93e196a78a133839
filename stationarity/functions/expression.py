"""`Expression`: an array of functions in NumPy's notation, which only records its operations."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import partial, reduce
from numbers import Real
from typing import Any, cast

import numpy as np

from solvers.display import Displayed
from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.functions.lowering import Compared, problem_at
from stationarity.functions.node import (
    Condition,
    Node,
    Opaque,
    Operand,
    ancestry,
    holds_expression,
    is_sparse,
    lift,
    number_after,
)
from stationarity.functions.notation import arithmetic, products
from stationarity.functions.notation.array_classes import has_own_rules, replayed, unclassed
from stationarity.functions.notation.numpy_array import (
    NumPyArray,
    TracedVariables,
    refused,
    require_shared,
)
from stationarity.functions.notation.numpy_functions import NO_TRUTH, UFUNCS, refusal
from stationarity.functions.notation.runs import choice, forgives
from stationarity.problems import Graph, Program

ON_NUMBERS = ContextVar("ON_NUMBERS", default=False)
"""Whether a traced function is running. It is also called on numbers, so `relu` must take them."""

_NO_EQUALITY = (
    "== and != are not supported: an expression has no truth value, order or equality; use maximum "
    "or minimum. Only at(point, constraints=[a == b]) takes an equation, and no chained one"
)
_PRODUCTS = (operator.mul, operator.matmul)


def variables(*shape: int) -> "Expression":
    """The unknowns of a function, as an array. A point lists them in row-major order.

    Parameters
    ----------
    *shape : int
        The array's sizes, as in `variables(3)` or `variables(2, 4)`.

    Returns
    -------
    Expression
        One unknown in each entry. A function takes all its unknowns from one call.

    Raises
    ------
    InputError
        If a size is no whole number, or there are too many unknowns.

    Examples
    --------
    >>> from sat2stat import maximum, variables
    >>> x = variables(2)
    >>> f = maximum(abs(x).sum(), [2, -1] @ x)
    >>> f.at([1, -3]).value()
    Fraction(5, 1)
    """
    if not all(isinstance(side, int | np.integer) and side >= 0 for side in shape):
        raise InputError("variables takes sizes, as in variables(3) or variables(2, 4)")
    shape = tuple(map(int, shape))
    limits.require_within(math.prod(shape), limits.VARIABLES, "variables")
    node = Node("variables", shape=shape)
    return Expression(node, node)


def relu(values: "Expression") -> "Expression":
    """max(values, 0), entry by entry.

    Parameters
    ----------
    values : Expression
        Of any shape.

    Returns
    -------
    Expression
        Of the same shape.

    Raises
    ------
    InputError
        If `values` is no expression.

    Examples
    --------
    >>> from sat2stat import relu, variables
    >>> relu(variables(2)).sum().at([3, -5]).value()
    Fraction(3, 1)
    """
    return _entrywise(partial(arithmetic.unary, "relu"), partial(np.maximum, 0), [values])


def maximum(*values: object) -> "Expression":
    """The largest of several arrays or numbers, entry by entry.

    Parameters
    ----------
    *values : Expression, array_like or number
        They broadcast as in NumPy. At least one is an expression, or one number is returned as is.

    Returns
    -------
    Expression
        Of the broadcast shape.

    Raises
    ------
    InputError
        If none is an expression, the shapes do not broadcast, or the unknowns differ.

    Examples
    --------
    >>> from sat2stat import maximum, variables
    >>> x, y = variables(2)
    >>> maximum(x, 2 * y, 1).at([3, 2]).value()
    Fraction(4, 1)
    """
    if len(values) == 1 and isinstance(values[0], Real):
        return cast("Expression", values[0])
    return _entrywise(arithmetic.maximum, lambda *arrays: reduce(np.maximum, arrays), values)


def minimum(*values: object) -> "Expression":
    """The least of several arrays or numbers, entry by entry.

    Parameters
    ----------
    *values : Expression, array_like or number
        As for `maximum`.

    Returns
    -------
    Expression
        Of the broadcast shape.

    Examples
    --------
    >>> from sat2stat import minimum, variables
    >>> x, y = variables(2)
    >>> minimum(x, 2 * y, 1).at([3, 2]).value()
    Fraction(1, 1)
    """
    if len(values) == 1 and isinstance(values[0], Real):
        return cast("Expression", values[0])
    return _entrywise(arithmetic.minimum, lambda *arrays: reduce(np.minimum, arrays), values)


def _operator(
    function: Callable[..., Any], build: Callable[..., Node], *, is_reflected: bool = False
) -> Callable[..., "Expression"]:
    def method(self: "Expression", *other: object) -> Any:
        def built(*operands: object) -> Expression:
            return Expression(build(*operands), self.variables)

        require_shared(self.variables, other)
        operands = (*other, self) if is_reflected else (self, *other)
        if has_own_rules(other) and not (is_sparse(other[0]) and function in _PRODUCTS):
            return replayed(function, operands, {}, built)
        return built(*operands)

    return method


def _binary(name: str, build: Callable[..., Node]) -> tuple[Callable[..., "Expression"], ...]:
    """The methods for a + b, b + a and a += b, or the like."""
    plain, changing = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")

    def change(array: "Expression", other: object) -> "Expression":
        return array._changed_to(build(array, other))

    def in_place(self: "Expression", other: object) -> Any:
        require_shared(self.variables, [other])
        if not has_own_rules(other):
            return change(self, other)
        return replayed(changing, (self, other), {}, change) if self.shape else NotImplemented

    return _operator(plain, build), _operator(plain, build, is_reflected=True), in_place


def _no_equality(_: object, other: object) -> Any:
    """Python's default, identity, would make `x != 0` true. For None or text it is right."""
    if other is None or isinstance(other, str):
        return NotImplemented
    raise InputError(_NO_EQUALITY)


def _equation(self: "Expression", other: object) -> Any:
    if other is None or isinstance(other, str) or isinstance(self.variables, TracedVariables):
        return _no_equality(self, other)
    require_shared(self.variables, [other])
    return Equation(Node("subtract", lift(self), lift(other)), self.variables)


@forgives
class Expression(NumPyArray, Displayed):
    """An array of functions of the same variables; see `variables`.

    It has the operators and most methods of a NumPy array, and NumPy's functions take it.
    Its parts may be piecewise linear or smooth. `at` and `snap` make a problem of it for `test`.

    Attributes
    ----------
    shape, ndim, size, T
        As for a NumPy array.
    node, variables
        The last operation of its graph, and the unknowns there.

    Raises
    ------
    InputError
        From any operation that it cannot follow, such as rounding or Python's `if`.

    Examples
    --------
    >>> from sat2stat import variables
    >>> A = variables(2, 3)
    >>> (A.T @ [1, -1]).shape
    (3,)
    >>> A.reshape(3, -1).sum(axis=0).shape
    (2,)
    >>> abs(A).max(axis=1).mean().at([[1, -4, 2], [0, 0, 1]]).value()
    Fraction(5, 2)
    """

    def at(self, point: object = None, constraints: object = ()) -> Graph | Program:
        """The problem of testing this scalar function at a point, by default the origin.

        Parameters
        ----------
        point : array_like, optional
            In the shape of the variables, or flat in row-major order.
        constraints : list of comparisons, optional
            Such as `[x >= 0, A @ x <= b, minimum(G @ x, H @ x) == 0]`, each entry by entry. `test`
            then asks whether the point is B-stationary.

        Returns
        -------
        Graph or Program
            A problem for `test`, `export` or `save_problem`; a `Graph` if it is piecewise linear.

        Raises
        ------
        InputError
            If the expression has several entries, the point has the wrong shape or is infeasible,
            a comparison is strict, or the directional derivative is not piecewise linear with
            rational coefficients.

        Examples
        --------
        >>> from sat2stat import test, variables
        >>> print(test(abs(variables(1) - 2).at([2])).verdict)
        stationary
        """
        if isinstance(point, Mapping):  # as SciPy's OptimizeResult is
            raise InputError(
                "at takes an exact point; for a solver's result, use sat2stat.snap(f, result)"
            )
        return problem_at(*self._posed(point, constraints))

    def _posed(self, point: object, constraints: object) -> tuple[Node, int, object, Compared]:
        if self.size != 1:
            raise InputError(f"a function needs one value, not shape {self.shape}; try .sum()")
        values = None if point is None else np.asarray(point, object)
        shape = self.variables.shape
        if values is not None and values.squeeze().ndim > 1 and values.shape != shape:
            raise InputError(f"the point has the shape {values.shape}, but the variables {shape}")
        flat = None if values is None else values.ravel()
        rows = list(_constraint_nodes(constraints, self.variables))
        return lift(self), self.variables.size, flat, rows

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's sizes."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self._shape)

    @property
    def T(self) -> "Expression":
        """The transpose."""
        return self._call("transpose")

    def reshape(self, *shape: Any, order: str = "C") -> "Expression":
        """The same entries in another shape, in row-major order or, with "F", column-major."""
        return self._call("reshape", shape[0] if len(shape) == 1 else shape, order=order)

    def sum(self, axis: Any = None, **options: Any) -> "Expression":
        """The sum of the entries, or that along an axis. The options are NumPy's."""
        return self._call("sum", axis, **options)

    def mean(self, axis: Any = None, **options: Any) -> "Expression":
        """The mean of the entries, or that along an axis. The options are NumPy's."""
        return self._call("mean", axis, **options)

    def max(self, axis: Any = None, **options: Any) -> "Expression":
        """The largest entry, or that along an axis. The options are NumPy's."""
        return self._call("max", axis, **options)

    def min(self, axis: Any = None, **options: Any) -> "Expression":
        """The least entry, or that along an axis. The options are NumPy's."""
        return self._call("min", axis, **options)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar expression has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Expression"]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return choice(
            InputError(
                f"{NO_TRUTH}, or np.where, for Python's if, and for its max and min of arrays; "
                "write a chained comparison such as 0 <= x <= 1 as two"
            )
        )

    def __pos__(self) -> "Expression":
        return Expression(lift(self), self.variables)

    __add__, __radd__, __iadd__ = _binary("add", arithmetic.add)
    __sub__, __rsub__, __isub__ = _binary("sub", arithmetic.subtract)
    __mul__, __rmul__, __imul__ = _binary("mul", arithmetic.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary("truediv", arithmetic.divide)
    __pow__, __rpow__, __ipow__ = _binary("pow", arithmetic.power)
    __matmul__, __rmatmul__, __imatmul__ = _binary("matmul", products.matmul)
    __and__, __rand__, __iand__ = _binary("and", arithmetic.both)
    __or__, __ror__, __ior__ = _binary("or", arithmetic.either)
    __abs__ = _operator(operator.abs, UFUNCS["absolute"])
    __neg__ = _operator(operator.neg, arithmetic.negative)
    __invert__ = _operator(operator.invert, arithmetic.opposite)
    __gt__ = _operator(operator.gt, UFUNCS["greater"])
    __lt__ = _operator(operator.lt, UFUNCS["less"])
    __ge__ = _operator(operator.ge, UFUNCS["greater_equal"])
    __le__ = _operator(operator.le, UFUNCS["less_equal"])
    __eq__ = _equation
    __ne__ = _no_equality
    __hash__ = object.__hash__
    __float__ = __int__ = __complex__ = refused(
        "an expression cannot become a number here; use NumPy's functions, and store it only in "
        "an array of floats that f itself makes, as with np.zeros"
    )
    __round__ = refused(str(refusal("round", "")))
    __floordiv__ = __rfloordiv__ = refused(str(refusal("floor_divide")))
    __mod__ = __rmod__ = refused(str(refusal("remainder")))

    def __getstate__(self) -> dict[str, Any]:
        # With the arguments first, pickle has met them already and never recurses along a chain.
        nodes = ancestry([self.variables, self.node])
        return {"nodes": nodes, "node": self.node, "variables": self.variables}

    def __setstate__(self, state: dict[str, Any]) -> None:
        number_after(state["nodes"])
        self.node, self.variables = state["node"], state["variables"]


def _entrywise(
    build: Callable[..., Node], on_numbers: Callable[..., Any], values: Sequence[object]
) -> Expression:
    for value in map(unclassed, values):
        if isinstance(value, Expression):
            require_shared(value.variables, values)
            return Expression(build(*values), value.variables)
    if ON_NUMBERS.get() and not holds_expression(values):
        result: Expression = on_numbers(*(lift(value).data.astype(float) for value in values))
        return result
    raise InputError(
        "expected an expression among the arguments, as in maximum(a, b) or maximum(*terms); "
        "start from variables()"
    )


class Equation(Operand, Opaque):
    """What `a == b` gives. It serves as a constraint, and refuses every other use."""

    _reason = _NO_EQUALITY

    def __init__(self, gap: Node, variables: Node) -> None:
        self.gap, self.variables = gap, variables

    def __repr__(self) -> str:
        return f"<equation of shape {self.gap.shape}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


def _constraint_nodes(constraints: Any, variables: Node) -> Iterator[tuple[str, Node, str]]:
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
