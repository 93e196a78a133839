"""The one table of operations: what each computes, its derivative and its curvature.

An operation is written once, in NumPy's notation, and runs on doubles for a search and on `Balls`
for a proof. A smooth function of one number is one `Smooth` line of `OPERATIONS`, written with the
functions that balls have (`solvers.kernel.balls.elementary.FUNCTIONS`). Tracing, function files,
the search and the checker all take it from there. A kink only gives its value here. What may be
concluded at it is a proof rule, and stands in the checker.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from solvers.kernel.balls import Balls, scatter, signed_power
from solvers.kernel.errors import InputError
from solvers.kernel.rational import Q

Array: TypeAlias = Any
"""Doubles or balls."""
Shape: TypeAlias = tuple[int, ...]

NEARLY_ONE = Q(1, 2**48)  # how far p times a rounded 1 / p may be from 1


class NodeView(Protocol):
    """What an operation reads of its node."""

    data: Any
    shape: Shape

    @property
    def arguments(self) -> Sequence["NodeView"]: ...

    @property
    def offsets(self) -> list[int]: ...


class Operation:
    arity: int | None = 1
    """None for one argument or more."""
    data_kinds: Sequence[str] = ("",)
    """The kinds of dtype that a node's data may have; "" for no data."""

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        """The result's shape, or an InputError if the arguments do not fit."""
        return broadcast_shape(shapes)

    def value(self, node: NodeView, *arguments: Array) -> Array:
        raise NotImplementedError

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        """adjoint . d(node) / d(argument `which`); `values` has the arguments', then the node's."""
        raise NotImplementedError


class Variables(Operation):
    arity = 0

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        return stated


class Constant(Operation):
    """Its data are doubles, or exact rationals as objects."""

    arity, data_kinds = 0, ("f", "O")

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        return tuple(data.shape)


class Linear(Operation):
    """Moves or adds entries, so it is its own derivative."""


class Take(Linear):
    """Its data are row-major positions in the argument: any indexing, transposing or repeating."""

    data_kinds = ("i",)

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        _require_positions(data, shapes[0])
        return tuple(data.shape)

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return arguments[0].reshape(-1)[node.data]

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        return scatter(adjoint, node.data, node.arguments[0].shape)


class Scatter(Linear):
    """Adds each entry to the position that the data name. A sparse product ends with this."""

    data_kinds = ("i",)

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        if data.shape != shapes[0]:
            raise InputError(f"{data.shape} positions do not fit the shape {shapes[0]}")
        _require_positions(data, stated)
        return stated

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return scatter(arguments[0], node.data, node.shape)

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        return adjoint.reshape(-1)[node.data]


class Reshape(Linear):
    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        if math.prod(shapes[0]) != math.prod(stated):
            raise InputError(f"the shape {shapes[0]} cannot become {stated}")
        return stated

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return arguments[0].reshape(node.shape)

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        return adjoint.reshape(node.arguments[0].shape)


class Join(Linear):
    """All entries of all arguments, as one vector."""

    arity = None

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        return (sum(map(math.prod, shapes)),)

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return np.concatenate([argument.reshape(-1) for argument in arguments])

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        part = adjoint[node.offsets[which] : node.offsets[which + 1]]
        return part.reshape(node.arguments[which].shape)


class Sum(Linear):
    """Along the last axis."""

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        return _without_last(shapes[0], may_be_empty=True)

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return arguments[0].sum(axis=-1)

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        return np.broadcast_to(adjoint[..., None], node.arguments[0].shape)


class Matmul(Operation):
    """Of two matrices."""

    arity = 2

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        left, right = shapes
        if len(left) != 2 or len(right) != 2 or left[1] != right[0]:
            raise InputError(f"the shapes {left} and {right} cannot be multiplied")
        return left[0], right[1]

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return arguments[0] @ arguments[1]

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        return values[0].T @ adjoint if which else adjoint @ values[1].T


class Entrywise(Operation):
    """A smooth function of broadcast arguments. `values` ends with its own value."""

    def slope(self, node: NodeView, which: int, values: Sequence[Array]) -> Array:
        raise NotImplementedError

    def curvatures(self, node: NodeView, values: Sequence[Array]) -> dict[tuple[int, int], Array]:
        """The second derivatives by arguments i <= j that are not zero."""
        raise NotImplementedError

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        slope = self.slope(node, which, values)
        pulled = (adjoint if slope > 0 else -adjoint) if type(slope) is int else adjoint * slope
        return unbroadcast(pulled, node.arguments[which].shape)


@dataclass(eq=False)
class Arithmetic(Entrywise):
    """Its derivatives take the arguments and the value. A slope of type int is 1 or -1."""

    function: Callable[..., Array]
    slopes: Sequence[Callable[..., Array]]
    second: Callable[..., dict[tuple[int, int], Array]] = lambda *_: {}

    def __post_init__(self) -> None:
        self.arity = len(self.slopes)

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return self.function(*arguments)

    def slope(self, node: NodeView, which: int, values: Sequence[Array]) -> Array:
        return self.slopes[which](*values)

    def curvatures(self, node: NodeView, values: Sequence[Array]) -> dict[tuple[int, int], Array]:
        return self.second(*values)


class Smooth(Arithmetic):
    """A function of one number. Both derivatives take the argument x and the value v."""

    def __init__(
        self,
        function: Callable[..., Array],
        first: Callable[..., Array],
        second: Callable[..., Array],
    ) -> None:
        super().__init__(function, [first], lambda x, v: {(0, 0): second(x, v)})


class Power(Entrywise):
    """x^p for the rational p of its data, which is not 0. Unless p is whole, x must be positive."""

    data_kinds = ("O",)

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        if data.shape or not data.item():
            raise InputError("a power takes one exponent, which is not 0")
        return shapes[0]

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return _power(arguments[0], node.data.item())

    def slope(self, node: NodeView, which: int, values: Sequence[Array]) -> Array:
        p = node.data.item()
        return _power(values[0], p - 1) * _like(values[0], p)

    def curvatures(self, node: NodeView, values: Sequence[Array]) -> dict[tuple[int, int], Array]:
        p = node.data.item()
        return {(0, 0): _power(values[0], p - 2) * _like(values[0], p * (p - 1))} if p != 1 else {}


class AbsPower(Power):
    """abs(x)^p for p > 1, which has a derivative at 0 too."""

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        if data.shape or not data.item() > 1:
            raise InputError("the power of an absolute value takes one exponent above 1")
        return shapes[0]

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return signed_power(abs(arguments[0]), node.data.item())

    def slope(self, node: NodeView, which: int, values: Sequence[Array]) -> Array:
        p = node.data.item()
        return signed_power(values[0], p - 1) * _like(values[0], p)

    def curvatures(self, node: NodeView, values: Sequence[Array]) -> dict[tuple[int, int], Array]:
        return super().curvatures(node, [abs(values[0])])


class LogSumExp(Operation):
    """Along the last axis. With the shares p, its curvature is diag(p) - p p^T."""

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        return _without_last(shapes[0])

    def value(self, node: NodeView, *arguments: Array) -> Array:
        # Any shift gives the same value, so a rounded one is as rigorous as an exact one.
        shift = _middle(arguments[0]).max(axis=-1)
        return np.log(np.exp(arguments[0] - shift[..., None]).sum(axis=-1)) + shift

    def shares(self, values: Sequence[Array]) -> Array:
        return np.exp(values[0] - values[1][..., None])

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        return adjoint[..., None] * self.shares(values)


@dataclass(frozen=True)
class Kink(Operation):
    """A function with kinks, of each entry or of each row along the last axis."""

    function: Callable[[Array], Array]
    is_of_rows: bool = False
    keeps_shape: bool = True

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        rows = _without_last(shapes[0]) if self.is_of_rows else shapes[0]
        return shapes[0] if self.keeps_shape else rows

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return self.function(arguments[0])


class SharpPower(Kink):
    """abs(x)^p again, as a kink: for p near 1 its slope turns within any box around 0."""

    data_kinds = ("O",)

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        return AbsPower().shape(shapes, data, stated)

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return AbsPower().value(node, *arguments)


class PNorm(Kink):
    """The p-norm of each row to a power k that is 1 but for rounding. Its data are p and k."""

    data_kinds = ("O",)

    def shape(self, shapes: Sequence[Shape], data: Any, stated: Shape) -> Shape:
        if data.shape != (2,) or not data[0] > 1 or abs(data[1] - 1) > NEARLY_ONE:
            raise InputError("a p-norm takes an order above 1, and a power that is nearly 1")
        return _without_last(shapes[0])

    def value(self, node: NodeView, *arguments: Array) -> Array:
        return p_norm(arguments[0], *node.data)


class Where(Operation):
    """where(g > 0, p, q), which may jump at g = 0. There a ball holds both branches."""

    arity = 3

    def value(self, node: NodeView, *arguments: Array) -> Array:
        test, above, other = arguments
        if not isinstance(test, Balls):
            return np.where(test > 0, above, other)
        unsure = np.where(test.upper() <= 0, other, above.hull(other))
        return np.where(test.is_finite(), np.where(test.lower() > 0, above, unsure), test)

    def pull(self, node: NodeView, adjoint: Array, which: int, values: Sequence[Array]) -> Array:
        """It means something only where the sign of g is known, which the caller must see to."""
        is_above = _middle(values[0]) > 0
        is_taken = (np.zeros_like(is_above), is_above, ~is_above)[which]
        return unbroadcast(adjoint * is_taken.astype(float), node.arguments[which].shape)


def unbroadcast(array: Array, shape: Shape) -> Array:
    """Sum over the axes along which an array of this shape was repeated."""
    while array.ndim > len(shape):
        array = array.sum(axis=0)
    for axis, side in enumerate(shape):
        if side != array.shape[axis]:
            array = array.sum(axis=axis).reshape((*shape[: axis + 1], *array.shape[axis + 1 :]))
    return array


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    if len(shapes := list(dict.fromkeys(shapes))) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def _without_last(shape: Shape, *, may_be_empty: bool = False) -> Shape:
    if not shape or not (shape[-1] or may_be_empty):
        raise InputError("a maximum, minimum, norm or order needs at least one entry")
    return shape[:-1]


def _require_positions(positions: Any, shape: Shape) -> None:
    if positions.size and not 0 <= positions.min() <= positions.max() < math.prod(shape):
        raise InputError(f"a position lies outside the shape {shape}")


def _middle(array: Array) -> Array:
    return array.high if isinstance(array, Balls) else array


def _like(array: Array, number: Q) -> Array:
    return Balls.of(number) if isinstance(array, Balls) else float(number)


def _power(base: Array, exponent: Q) -> Array:
    return base**exponent if isinstance(base, Balls) else base ** float(exponent)


def _norm(rows: Array) -> Array:
    return signed_power((rows**2).sum(axis=-1), Q(1, 2))


def p_norm(rows: Array, p: Q, power: Q | int = 1) -> Array:
    """It is scaled by a power of two, as a high power of a small entry would underflow."""
    sizes = rows.magnitude() if isinstance(rows, Balls) else np.abs(rows)
    scale = np.ldexp(1.0, np.maximum(np.frexp(sizes.max(axis=-1))[1], -1000))
    norm = signed_power(signed_power(abs(rows / scale[..., None]), p).sum(axis=-1), 1 / p) * scale
    return norm if power == 1 else signed_power(norm, power)


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0.0, -x))


OPERATIONS: dict[str, Operation] = {
    "variables": Variables(),
    "constant": Constant(),
    "take": Take(),
    "scatter": Scatter(),
    "reshape": Reshape(),
    "join": Join(),
    "sum": Sum(),
    "matmul": Matmul(),
    "add": Arithmetic(np.add, [lambda a, b, v: 1, lambda a, b, v: 1]),
    "subtract": Arithmetic(np.subtract, [lambda a, b, v: 1, lambda a, b, v: -1]),
    "negative": Arithmetic(np.negative, [lambda x, v: -1]),
    "multiply": Arithmetic(
        operator.mul, [lambda a, b, v: b, lambda a, b, v: a], lambda a, b, v: {(0, 1): 1.0}
    ),
    "divide": Arithmetic(
        operator.truediv,
        [lambda a, b, v: 1.0 / b, lambda a, b, v: -v / b],
        lambda a, b, v: {(0, 1): -1.0 / b**2, (1, 1): 2.0 * v / b**2},
    ),
    "power": Power(),
    "abs_power": AbsPower(),
    "exp": Smooth(np.exp, lambda x, v: v, lambda x, v: v),
    "expm1": Smooth(np.expm1, lambda x, v: np.exp(x), lambda x, v: np.exp(x)),
    "log": Smooth(np.log, lambda x, v: 1.0 / x, lambda x, v: -1.0 / x**2),
    "log1p": Smooth(np.log1p, lambda x, v: 1.0 / (x + 1.0), lambda x, v: -1.0 / (x + 1.0) ** 2),
    "sqrt": Smooth(np.sqrt, lambda x, v: 0.5 / v, lambda x, v: -0.25 / (v * x)),
    "sin": Smooth(np.sin, lambda x, v: np.cos(x), lambda x, v: -v),
    "cos": Smooth(np.cos, lambda x, v: -np.sin(x), lambda x, v: -v),
    "tan": Smooth(np.tan, lambda x, v: v**2 + 1.0, lambda x, v: 2.0 * v * (v**2 + 1.0)),
    "arctan": Smooth(
        np.arctan, lambda x, v: 1.0 / (x**2 + 1.0), lambda x, v: -2.0 * x / (x**2 + 1.0) ** 2
    ),
    "sinh": Smooth(np.sinh, lambda x, v: np.cosh(x), lambda x, v: v),
    "cosh": Smooth(np.cosh, lambda x, v: np.sinh(x), lambda x, v: v),
    "tanh": Smooth(np.tanh, lambda x, v: 1.0 - v**2, lambda x, v: 2.0 * v * (v**2 - 1.0)),
    "softplus": Smooth(
        lambda x: np.logaddexp(0.0, x),
        lambda x, v: _sigmoid(x),
        lambda x, v: _sigmoid(x) * _sigmoid(-x),
    ),
    "logsumexp": LogSumExp(),
    "abs": Kink(np.abs),
    "relu": Kink(lambda z: np.maximum(z, 0.0)),
    "max": Kink(lambda z: z.max(axis=-1), is_of_rows=True, keeps_shape=False),
    "norm": Kink(_norm, is_of_rows=True, keeps_shape=False),
    "p_norm": PNorm(_norm, is_of_rows=True, keeps_shape=False),
    "sharp_power": SharpPower(np.abs),
    "sort": Kink(lambda z: np.sort(z, axis=-1), is_of_rows=True),
    "where": Where(),
}
