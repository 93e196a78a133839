"""A user's loss as text, which a witness can store, and as the graph that the text spells."""

import ast
import math
import numbers
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from solvers.kernel.errors import InputError
from solvers.kernel.rational import Q, brief
from stationarity.functions.node import Node, ancestry, constant

_LONGEST = 2000  # characters
_SMALL_POWERS = range(33)  # these are whole powers, so their base may be negative
_LEAST_EXPONENT = -5000  # of a decimal that is written out as a fraction
_FUNCTIONS = ("exp", "log", "log1p", "sqrt", "tanh", "cosh", "sinh", "sin", "cos", "softplus")
_KINKS = ("abs", "relu")
_TEMPLATES = {name: name + "({0})" for name in _FUNCTIONS + _KINKS} | {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    **dict.fromkeys(("multiply", "mul"), "({0} * {1})"),
    "divide": "({0} / {1})",
    **dict.fromkeys(("power", "pow"), "({0}**{1})"),
    "negative": "(-{0})",
    "square": "({0}**2)",
    **dict.fromkeys(("absolute", "fabs"), "abs({0})"),
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "logaddexp": "({0} + softplus({1} - {0}))",
}
_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}


class Formula:
    """Arithmetic, smooth functions and kinks of `out` and `y`. The text is parsed, never run.

    A decimal stands for exactly what it spells, unless `exact` is false; then it is the nearest
    double, as in witnesses of version 1.
    """

    def __init__(self, text: str, *, exact: bool = True) -> None:
        self.text, self.exact = text, exact
        try:
            if len(text) > _LONGEST:
                raise ValueError(f"it is longer than {_LONGEST} characters")
            if "#" in text or not (text.isascii() and text.isprintable()):
                raise ValueError("it must be one line of ASCII, without a comment")
            nodes = ancestry([self.node(Node("variables"), constant(Q(0)))])
        except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError) as error:
            raise InputError(f"the loss {brief(text)} cannot be used: {error}") from None
        self.is_smooth = not any(node.name in (*_KINKS, "abs_power") for node in nodes)

    @property
    def _tree(self) -> ast.expr:
        return ast.parse(self._source, mode="eval").body

    @property
    def _source(self) -> str:
        return self.text.replace("^", "**").strip()

    def _spelled(self, node: ast.Constant) -> Decimal:
        if isinstance(node.value, float) and self.exact:
            return Decimal(self._source[node.col_offset : node.end_col_offset])
        assert isinstance(node.value, int | float)
        return Decimal(node.value)

    @property
    def has_rounded_constants(self) -> bool:
        """Whether some decimal is read as another number than it spells."""
        return not self.exact and any(
            Decimal(self._source[node.col_offset : node.end_col_offset]) != Decimal(node.value)
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, float)
        )

    def node(self, out: Node, y: Node) -> Node:
        """The formula of these nodes, entry by entry. Nothing is simplified away."""

        def walk(part: ast.expr) -> Node:
            match part:
                case ast.Name("out"):
                    return out
                case ast.Name("y"):
                    return y
                case ast.Constant(int() | float() as value) if math.isfinite(value):
                    return _decimal(self._spelled(part))
                case ast.UnaryOp(ast.USub(), operand):
                    return Node("negative", walk(operand))
                case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS + _KINKS:
                    return Node(name, walk(argument))
                case ast.Call(ast.Name("maximum" | "minimum" as name), [first, second], []):
                    return _extreme(name, walk(first), walk(second))
                case ast.BinOp(
                    ast.Call(ast.Name("abs" | "relu")) as base,
                    ast.Pow(),
                    ast.Constant(int() | float()) as exponent,
                ) if 1 < self._spelled(exponent) <= _SMALL_POWERS[-1]:
                    kink, p = walk(base), Q(*self._spelled(exponent).as_integer_ratio())
                    inner = kink.arguments[0] if kink.name == "abs" else kink
                    return Node("abs_power", inner, data=np.array(p, object))
                case ast.BinOp(left, ast.Pow(), ast.Constant(int() | float() as n) as exponent) if (
                    self._spelled(exponent) in _SMALL_POWERS
                ):
                    if n:
                        return Node("power", walk(left), data=np.array(Q(int(n)), object))
                    return Node("add", Node("multiply", walk(left), constant(Q(0))), constant(Q(1)))
                case ast.BinOp(left, ast.Pow(), right):
                    return _power(walk(left), walk(right))
                case ast.BinOp(left, operation, right) if type(operation) in _ARITHMETIC:
                    return Node(_ARITHMETIC[type(operation)], walk(left), walk(right))
            raise ValueError(
                f"{brief(ast.unparse(part))} is not out, y, a number, + - * / **, "
                f"one of the smooth functions {', '.join(_FUNCTIONS)}, "
                "or abs(a), relu(a), maximum(a, b) or minimum(a, b)"
            )

        return walk(self._tree)


def _extreme(name: str, first: Node, second: Node) -> Node:
    """By a relu, which works entry by entry whatever the shapes."""
    excess = Node("relu", Node("subtract", first, second))
    return Node("add", second, excess) if name == "maximum" else Node("subtract", first, excess)


def _power(base: Node, exponent: Node) -> Node:
    return Node("exp", Node("multiply", exponent, Node("log", base)))


def _decimal(number: Decimal) -> Node:
    if number and number.adjusted() < _LEAST_EXPONENT:
        _, digits, _ = number.as_tuple()
        leading = _decimal(Decimal((0, digits, 1 - len(digits))))
        return Node("multiply", leading, _power(constant(Q(10)), constant(Q(number.adjusted()))))
    return constant(Q(*number.as_integer_ratio()))


class Traced(NamedTuple):
    """A formula for each entry, and whether the function takes its "sum" or "mean"."""

    text: str
    over_outputs: str | None = None
    over_samples: str | None = None


def traced(function: Callable[..., object]) -> Traced:
    """What a function of (out, y), written with NumPy or torch, computes."""
    try:
        result = function(_Symbol("out"), _Symbol("y"))
        return Traced(_text(result), *getattr(result, "reductions", ()))
    except (TypeError, AttributeError) as error:
        raise InputError(
            "a loss function takes (out, y) and works entry by entry, with arithmetic and "
            "NumPy's smooth functions, abs, maximum and minimum; a sum or mean may come last "
            f"({error})"
        ) from None


def _text(value: object) -> str:
    if isinstance(value, _Symbol):
        return value.text
    if getattr(value, "ndim", None) == 0 and not isinstance(value, numbers.Real):
        return _text(cast(Any, value).item())
    if isinstance(value, numbers.Rational):
        text = f"{value.numerator}" + (f" / {value.denominator}" if value.denominator != 1 else "")
        return text if text.isdigit() else f"({text})"
    if isinstance(value, numbers.Real):
        return f"({float(value)!r})" if value < 0 else repr(float(value)).removesuffix(".0")
    raise TypeError(f"{type(value).__name__} is not a number")


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Spells each step as it was written, for witnesses compare the text.

    An `Expression` would not do: it rewrites x**0, x**0.5 and roots of squares as it goes.
    """

    def __init__(self, text: str, reductions: tuple[str, ...] = ()) -> None:
        self.text, self.reductions = text, reductions
        """Those over the outputs and then over the samples, as far as they were taken."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: object, **options: Any) -> Any:
        if method != "__call__":
            raise TypeError(f"{ufunc.__name__}.{method} is not one of them")
        (target,) = options.pop("out", [None])
        result = _applied(ufunc.__name__, *inputs, **options)
        if target is None:
            return result
        if not isinstance(target, _Symbol):
            raise TypeError("out= names an array that is neither out, y nor made from them")
        vars(target).update(vars(result))
        return target

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> "_Symbol":
        return _applied(function.__name__, *inputs, **options)

    @classmethod
    def __torch_function__(
        cls, function: Any, _: Any, inputs: Any = (), options: Any = None
    ) -> Any:
        return _applied(function.__name__, *inputs, **options or {})

    def __getattr__(self, name: str) -> Callable[..., "_Symbol"]:
        if name not in (*_TEMPLATES, "sum", "mean", "clamp", "clip"):
            raise AttributeError(f"{name} is not one of them")
        return partial(_applied, name, self)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("it must not convert its arguments to arrays")

    def __bool__(self) -> NoReturn:
        raise TypeError("it must not branch")


def _applied(name: str, *inputs: Any, **options: Any) -> _Symbol:
    if name in ("sum", "mean"):
        return _reduced(name, *inputs, **options)
    if name in ("max", "min") and [type(x) for x in inputs] == [_Symbol, _Symbol]:
        return _applied(f"{name}imum", *inputs, **options)  # torch's; a number would be an axis
    if name in ("clip", "clamp"):
        return _clipped(*inputs, **options)
    if name not in _TEMPLATES or len(inputs) != 1 + ("{1}" in _TEMPLATES[name]):
        raise TypeError(f"{name} is not one of them")
    if options:
        raise TypeError(f"{name} is given {', '.join(options)}=")
    kinds = {x.reductions for x in inputs if isinstance(x, _Symbol)}
    is_number = [not isinstance(x, _Symbol) for x in inputs]
    is_linear = {
        **dict.fromkeys(("add", "subtract", "negative"), not any(is_number)),
        **dict.fromkeys(("multiply", "mul"), any(is_number)),
        "divide": is_number[-1],
    }
    if len(kinds) > 1 or (any(kinds) and not is_linear.get(name)):
        raise TypeError(f"{name} follows a sum or mean, as in a root mean square or a norm")
    return _Symbol(_TEMPLATES[name].format(*map(_text, inputs)), *kinds)


def _reduced(how: str, value: _Symbol, axis: object = None, dim: object = None) -> _Symbol:
    axis, done = dim if axis is None else axis, value.reductions
    if axis is None or (done and axis in (0, -1)):
        return _Symbol(value.text, (*done, how, how)[:2])
    if done or axis not in (1, -1):
        raise TypeError(f"a {how} along axis {axis} does not run over a sample's outputs")
    return _Symbol(value.text, (how,))


def _clipped(value: _Symbol, min: object = None, max: object = None) -> _Symbol:
    value = value if min is None else _applied("maximum", value, min)
    return value if max is None else _applied("minimum", value, max)
