"""Build piecewise-linear functions with NumPy's notation, in exact arithmetic."""

import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.display import Displayed
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, combination, negated, plus, scaled
from solvers.kernel.model import CONSTANT, Model, ModelBuilder
from solvers.kernel.rational import ONE, ZERO, Q, rational
from stationarity.io.arrays import matrix
from stationarity.problems import Graph

Cells: TypeAlias = NDArray[np.object_]
_AMBIGUOUS = "* is ambiguous with a matrix class; use @, or a plain array"


class _Unknowns(ModelBuilder):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(math.prod(shape))
        self.shape = shape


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
    count = math.prod(shape)
    limits.require_within(count, limits.VARIABLES, "variables")
    return Expression(_Unknowns(shape), _cells([{i: ONE} for i in range(count)], shape))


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
    first = _first_expression([values])
    return first._map(first._builder.relu)


def maximum(*values: object) -> "Expression":
    """The largest of several arrays or numbers, entry by entry.

    Parameters
    ----------
    *values : Expression, array_like or number
        They broadcast as in NumPy. At least one is an expression.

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
    first = _first_expression(values)
    return first._zip(lambda *forms: first._builder.maximum(forms), *values)


def minimum(*values: object) -> "Expression":
    """The least of several arrays or numbers, entry by entry.

    Parameters
    ----------
    *values : Expression, array_like or number
        They broadcast as in NumPy. At least one is an expression.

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
    >>> from sat2stat import minimum, variables
    >>> x, y = variables(2)
    >>> minimum(x, 2 * y, 1).at([3, 2]).value()
    Fraction(1, 1)
    """
    first = _first_expression(values)
    return first._zip(lambda *forms: first._builder.minimum(forms), *values)


class Expression(Displayed):
    """An array of piecewise-linear functions of the same variables; see `variables`.

    It supports +, -, abs, products with constants (*, /, @), indexing, broadcasting, `sum`,
    `mean`, `max`, `min`, `reshape` and `T`, and NumPy's functions for these.

    Attributes
    ----------
    shape, ndim, T
        As for a NumPy array.

    Raises
    ------
    InputError
        From any operation that is not piecewise linear, such as a product of two unknowns.

    Examples
    --------
    >>> from sat2stat import variables
    >>> A = variables(2, 3)
    >>> (A.T @ [1, -1]).shape
    (3,)
    >>> abs(A).max(axis=1).mean().at([[1, -4, 2], [0, 0, 1]]).value()
    Fraction(5, 2)
    """

    def __init__(self, builder: _Unknowns, cells: Cells) -> None:
        self._builder = builder
        self._cells = cells

    def at(self, point: object = None) -> Graph:
        """The problem of testing this scalar function at a point, by default the origin.

        Parameters
        ----------
        point : array_like, optional
            In the shape of the variables, or flat in row-major order.

        Returns
        -------
        Graph
            A problem for `test`, `export` or `save_problem`.

        Raises
        ------
        InputError
            If the expression has several entries, or the point has the wrong shape.

        Examples
        --------
        >>> from sat2stat import test, variables
        >>> print(test(abs(variables(1) - 2).at([2])).verdict)
        stationary
        """
        if self._cells.size != 1:
            raise InputError(f"a function needs one value, not shape {self.shape}; try .sum()")
        values = None if point is None else np.asarray(point, object)
        shape = self._builder.shape
        if values is not None and values.squeeze().ndim > 1 and values.shape != shape:
            raise InputError(f"the point has the shape {values.shape}, but the variables {shape}")
        flat = None if values is None else values.ravel()
        return Graph.from_model(self._builder.model(self._cells.item()), flat)

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's sizes."""
        return self._cells.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._cells.ndim

    @property
    def T(self) -> "Expression":
        """The transpose."""
        return self._like(self._cells.T)

    def reshape(self, *shape: Any) -> "Expression":
        """The same entries in another shape, in row-major order.

        Parameters
        ----------
        *shape : int
            The new sizes, as in NumPy. One may be -1.

        Returns
        -------
        Expression

        Raises
        ------
        ValueError
            If the number of entries would change.

        Examples
        --------
        >>> from sat2stat import variables
        >>> variables(6).reshape(2, -1).shape
        (2, 3)
        """
        return self._like(self._cells.reshape(*shape))

    def sum(self, axis: int | None = None) -> "Expression":
        """The sum of the entries.

        Parameters
        ----------
        axis : int, optional
            Work along this axis only.

        Returns
        -------
        Expression
            Without that axis; by default a scalar.

        Examples
        --------
        >>> from sat2stat import variables
        >>> variables(3).sum().at([3, -1, 4]).value()
        Fraction(6, 1)
        """
        return self._reduce(lambda forms: combination((ONE, form) for form in forms), axis)

    def mean(self, axis: int | None = None) -> "Expression":
        """The mean of the entries.

        Parameters
        ----------
        axis : int, optional
            Work along this axis only.

        Returns
        -------
        Expression
            Without that axis; by default a scalar.

        Raises
        ------
        InputError
            If there is no entry.

        Examples
        --------
        >>> from sat2stat import variables
        >>> variables(3).mean().at([3, -1, 4]).value()
        Fraction(2, 1)
        """
        return self.sum(axis) / (self._cells.size if axis is None else self.shape[axis])

    def max(self, axis: int | None = None) -> "Expression":
        """The largest entry.

        Parameters
        ----------
        axis : int, optional
            Work along this axis only.

        Returns
        -------
        Expression
            Without that axis; by default a scalar.

        Raises
        ------
        InputError
            If there is no entry.

        Examples
        --------
        >>> from sat2stat import variables
        >>> variables(3).max().at([3, -1, 4]).value()
        Fraction(4, 1)
        """
        return self._reduce(self._builder.maximum, axis, allow_empty=False)

    def min(self, axis: int | None = None) -> "Expression":
        """The least entry.

        Parameters
        ----------
        axis : int, optional
            Work along this axis only.

        Returns
        -------
        Expression
            Without that axis; by default a scalar.

        Raises
        ------
        InputError
            If there is no entry.

        Examples
        --------
        >>> from sat2stat import variables
        >>> variables(3).min().at([3, -1, 4]).value()
        Fraction(-1, 1)
        """
        return self._reduce(self._builder.minimum, axis, allow_empty=False)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator["Expression"]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> "Expression":
        part = self._cells[index]
        return self._like(_cells([part], ()) if isinstance(part, dict) else part)

    def __abs__(self) -> "Expression":
        return self._map(self._builder.abs)

    def __neg__(self) -> "Expression":
        return self._map(negated)

    def __pos__(self) -> "Expression":
        return self

    def __add__(self, other: object) -> "Expression":
        return self._zip(lambda left, right: plus(left, ONE, right), self, other)

    __radd__ = __add__

    def __sub__(self, other: object) -> "Expression":
        return self._zip(lambda left, right: plus(left, -ONE, right), self, other)

    def __rsub__(self, other: object) -> "Expression":
        return -self + other

    def __mul__(self, other: object) -> "Expression":
        if isinstance(other, np.matrix) or hasattr(other, "getformat"):
            raise InputError(_AMBIGUOUS)
        return self._zip(_product, self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: object) -> "Expression":
        def divide(form: Form, divisor: Form) -> Form:
            if not divisor:
                raise InputError("division by zero")
            return scaled(1 / _constant(divisor), form)

        return self._zip(divide, self, other)

    def __matmul__(self, other: object) -> "Expression":
        if hasattr(other, "tocoo"):
            return self._sparse_matmul(other)
        return self._matmul(self._cells, self._lift(other))

    def __rmatmul__(self, other: object) -> "Expression":
        if hasattr(other, "tocoo"):
            return self.T._sparse_matmul(other.T).T  # type: ignore[attr-defined]
        return self._matmul(self._lift(other), self._cells)

    def _no_order(self, *_: object) -> NoReturn:
        raise InputError(
            "an expression has no truth value, order or equality; use maximum or minimum"
        )

    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _no_order
    __hash__ = object.__hash__

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> Any:
        if method != "__call__" or options or ufunc not in _UFUNCS:
            raise InputError(
                f"numpy.{ufunc.__name__} is not a supported piecewise-linear operation"
            )
        if ufunc is np.multiply and any(isinstance(value, np.matrix) for value in inputs):
            raise InputError(_AMBIGUOUS)
        return _UFUNCS[ufunc](*(self._like(self._lift(value)) for value in inputs))

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        if function in (np.concatenate, np.stack, np.hstack, np.vstack):
            parts = [self._lift(part) for part in arguments[0]]
            return self._like(function(parts, *arguments[1:], **options))
        if function is np.ravel:  # SciPy calls it in sparse @ expression, and cannot go on
            raise InputError("use .reshape(-1) for ravel, and A.toarray() @ x for a sparse A")
        if function not in _FUNCTIONS:
            raise InputError(
                f"numpy.{function.__name__} is not a supported piecewise-linear operation"
            )
        try:
            inspect.signature(_FUNCTIONS[function]).bind(*arguments, **options)
        except TypeError as error:
            raise InputError(f"numpy.{function.__name__} of an expression: {error}") from None
        return _FUNCTIONS[function](self._like(self._lift(arguments[0])), *arguments[1:], **options)

    def _like(self, cells: Cells) -> "Expression":
        return Expression(self._builder, cells)

    def _lift(self, value: Any) -> Cells:
        """The forms of an expression, a number, or a nested list or array of them."""
        if isinstance(value, Expression):
            if value._builder is not self._builder:
                raise InputError(
                    "a function takes its unknowns from one call of variables(); slice it"
                )
            return value._cells
        if hasattr(value, "toarray"):
            limits.require_within(math.prod(value.shape), limits.NONZEROS, "dense entries")
            value = value.toarray()
        value = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(value, list | tuple | range):
            number = rational(value)
            return _cells([{CONSTANT: number} if number else {}], ())
        parts = [self._lift(part) for part in value]
        if len({part.shape for part in parts}) > 1:
            raise InputError("the rows of an array differ in length")
        return np.stack(parts) if parts else _cells([], (0,))

    def _map(self, function: Callable[[Form], Form]) -> "Expression":
        return self._zip(function, self)

    def _zip(self, function: Callable[..., Form], *values: object) -> "Expression":
        operands = [self._lift(value) for value in values]
        try:
            aligned = np.broadcast_arrays(*operands)
        except ValueError:
            shapes = " and ".join(str(operand.shape) for operand in operands)
            raise InputError(f"the shapes {shapes} do not broadcast") from None
        return self._like(_cells(list(map(function, *(a.flat for a in aligned))), aligned[0].shape))

    def _reduce(
        self, function: Callable[[list[Form]], Form], axis: int | None, *, allow_empty: bool = True
    ) -> "Expression":
        lined = self._cells.ravel() if axis is None else np.moveaxis(self._cells, axis, -1)
        if not lined.shape[-1] and not allow_empty:
            raise InputError("a maximum or minimum needs at least one entry")
        shape = lined.shape[:-1]
        return self._like(_cells([function(list(lined[i])) for i in np.ndindex(shape)], shape))

    def _matmul(self, left: Cells, right: Cells) -> "Expression":
        if not {left.ndim, right.ndim} <= {1, 2} or left.shape[-1] != right.shape[0]:
            raise InputError(f"the shapes {left.shape} and {right.shape} cannot be multiplied")
        forms = [
            combination((ONE, _product(a, b)) for a, b in zip(row, column, strict=True) if a and b)
            for row in np.atleast_2d(left)
            for column in np.atleast_2d(right.T)
        ]
        return self._like(_cells(forms, left.shape[:-1] + right.shape[1:]))

    def _sparse_matmul(self, other: Any) -> "Expression":
        if self.ndim not in (1, 2) or self.shape[-1] != other.shape[0]:
            raise InputError(f"the shapes {self.shape} and {other.shape} cannot be multiplied")
        columns = matrix(other.reshape(other.shape[0], -1).T, "the matrix").rows
        forms = [
            combination((value, row[index]) for index, value in column.items())
            for row in np.atleast_2d(self._cells)
            for column in columns
        ]
        return self._like(_cells(forms, self.shape[:-1] + other.shape[1:]))


def entries_of(expression: Expression, count: int) -> tuple[Model, list[Form]]:
    """The first entries in row-major order, and a model that holds their nodes."""
    return expression._builder.model({}), list(expression._cells.flat[:count])


def _cells(forms: Sequence[Form], shape: Sequence[int]) -> Cells:
    return np.fromiter(forms, object, len(forms)).reshape(shape)


def _constant(form: Form) -> Q:
    if not form.keys() <= {CONSTANT}:
        raise InputError("a product or quotient of two unknowns is not piecewise linear")
    return form.get(CONSTANT, ZERO)


def _product(left: Form, right: Form) -> Form:
    if left.keys() <= {CONSTANT}:
        left, right = right, left
    return scaled(_constant(right), left)


def _first_expression(values: Sequence[object]) -> Expression:
    for value in values:
        if isinstance(value, Expression):
            return value
    raise InputError(
        "expected an expression among the arguments, as in maximum(a, b) or maximum(*terms); "
        "start from variables()"
    )


def _norm(values: Expression, ord: float | None = None, axis: int | None = None) -> Expression:
    if not (values.ndim == 1 or isinstance(axis, int)) or ord not in (1, math.inf):
        raise InputError("only the 1-norm and the inf-norm of vectors are supported")
    return abs(values).sum(axis) if ord == 1 else abs(values).max(axis)


def _diff(values: Expression, n: int = 1, axis: int = -1) -> Expression:
    before = (slice(None),) * range(values.ndim)[axis]
    for _ in range(n):
        values = values[*before, 1:] - values[*before, :-1]
    return values


def _clip(values: Expression, a_min: object = None, a_max: object = None) -> Expression:
    values = values if a_min is None else maximum(values, a_min)
    return values if a_max is None else minimum(values, a_max)


_UFUNCS: dict[np.ufunc, Callable[..., Expression]] = {
    np.absolute: operator.abs,
    np.fabs: operator.abs,
    np.negative: operator.neg,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.matmul: operator.matmul,
    np.maximum: maximum,
    np.minimum: minimum,
}
_FUNCTIONS: dict[object, Callable[..., Expression]] = {
    np.sum: Expression.sum,
    np.mean: Expression.mean,
    np.max: Expression.max,
    np.amax: Expression.max,
    np.min: Expression.min,
    np.amin: Expression.min,
    np.reshape: Expression.reshape,
    np.dot: operator.matmul,
    np.diff: _diff,
    np.clip: _clip,
    np.linalg.norm: _norm,
}
