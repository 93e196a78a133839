"""A user's loss as a formula, which can be stored, differentiated and evaluated in balls."""

import ast
import math
import numbers
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn, TypeAlias

import numpy as np

from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief

Jet: TypeAlias = tuple[Any, Any, Any]
"""A value, and its first and second derivative in `out`."""

_LONGEST = 2000  # characters
_SMALL_POWERS = range(33)  # these are multiplied out, so their base may be negative
_PARTIAL = ("log", "log1p", "sqrt")


def _sigmoid(x: Any) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def _softplus(x: Any) -> Any:
    return np.log1p(np.exp(x)) if np.asarray(x).dtype == object else np.logaddexp(0, x)


_FUNCTIONS: dict[str, Callable[[Any], Jet]] = {
    "exp": lambda x: (np.exp(x),) * 3,
    "log": lambda x: (np.log(x), 1 / x, -1 / (x * x)),
    "log1p": lambda x: (np.log1p(x), 1 / (1 + x), -1 / ((1 + x) * (1 + x))),
    "sqrt": lambda x: (root := np.sqrt(x), 1 / (2 * root), -1 / (4 * root * x)),
    "tanh": lambda x: (t := np.tanh(x), 1 - t * t, -2 * t * (1 - t * t)),
    "cosh": lambda x: (np.cosh(x), np.sinh(x), np.cosh(x)),
    "sinh": lambda x: (np.sinh(x), np.cosh(x), np.sinh(x)),
    "sin": lambda x: (np.sin(x), np.cos(x), -np.sin(x)),
    "cos": lambda x: (np.cos(x), -np.sin(x), -np.cos(x)),
    "softplus": lambda x: (_softplus(x), s := _sigmoid(x), s * (1 - s)),
}


class Formula:
    """Arithmetic and smooth functions of `out` and `y`. The text is parsed, never run.

    A decimal stands for exactly what it spells, unless `exact` is false; then it is the nearest
    double, as in witnesses of version 1.
    """

    exact = False  # for pickles from before there was a choice

    def __init__(self, text: str, *, exact: bool = True) -> None:
        self.text, self.exact = text, exact
        try:
            if len(text) > _LONGEST:
                raise ValueError(f"it is longer than {_LONGEST} characters")
            if "#" in text or not (text.isascii() and text.isprintable()):
                raise ValueError("it must be one line of ASCII, without a comment")
            self._tree = ast.parse(self._source, mode="eval").body
            self.jet(np.ones(1), np.ones(1), np.float64, 2)
        except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError) as error:
            raise InputError(f"the loss {brief(text)} cannot be used: {error}") from None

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

    def jet(self, out: Any, y: Any, number: Callable[[Any], Any], order: int) -> Jet:
        """Forward-mode differentiation. Entries beyond `order` are not meaningful."""
        zero, one = number(0), number(1)
        # A later step can hide that an earlier one was undefined, as in log(-1)**0.
        must_be_finite: list[Any] = []

        def call(name: str, inner: Jet) -> Jet:
            outer = _FUNCTIONS[name](inner[0])
            must_be_finite.extend(outer[:1] if name in _PARTIAL else ())
            return chain(outer, inner)

        def chain(outer: Jet, inner: Jet) -> Jet:
            first = outer[1] * inner[1]
            second = outer[2] * inner[1] * inner[1] + outer[1] * inner[2] if order > 1 else zero
            return outer[0], first, second

        def product(a: Jet, b: Jet) -> Jet:
            second = a[2] * b[0] + 2 * a[1] * b[1] + a[0] * b[2] if order > 1 else zero
            return a[0] * b[0], a[1] * b[0] + a[0] * b[1], second

        def power(base: Jet, exponent: int) -> Jet:
            result: Jet = (one, zero, zero)
            for _ in range(exponent):
                result = product(result, base)
            return result

        def walk(node: ast.expr) -> Jet:
            match node:
                case ast.Name("out"):
                    return out, one, zero
                case ast.Name("y"):
                    return y, zero, zero
                case ast.Constant(int() | float() as value) if math.isfinite(value):
                    spelled = self._spelled(node)
                    return number(value if spelled == Decimal(value) else str(spelled)), zero, zero
                case ast.UnaryOp(ast.USub(), operand):
                    return product((-one, zero, zero), walk(operand))
                case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                    return call(name, walk(argument))
                case ast.BinOp(left, ast.Pow(), ast.Constant(int() | float() as n) as exponent) if (
                    self._spelled(exponent) in _SMALL_POWERS
                ):
                    return power(walk(left), int(n))
                case ast.BinOp(left, ast.Pow(), right):
                    return call("exp", product(walk(right), call("log", walk(left))))
                case ast.BinOp(left, ast.Add() | ast.Sub() as operation, right):
                    a, b, sign = (
                        walk(left),
                        walk(right),
                        1 if isinstance(operation, ast.Add) else -1,
                    )
                    return a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2]
                case ast.BinOp(left, ast.Mult(), right):
                    return product(walk(left), walk(right))
                case ast.BinOp(left, ast.Div(), right):
                    b = walk(right)
                    r = one / b[0]
                    must_be_finite.append(r)
                    return product(walk(left), chain((r, -r * r, 2 * r * r * r), b))
            raise ValueError(
                f"{brief(ast.unparse(node))} is not out, y, a number, + - * / **, "
                f"or one of the smooth functions {', '.join(_FUNCTIONS)}"
            )

        with np.errstate(all="ignore"):
            value, first, second = walk(self._tree)
            # A derivative exists only where the value does; log(-1) must not have one.
            if order:
                for part in [value, *must_be_finite]:
                    first = _undefined_with(part, first, number)
            return value, first, second


def _undefined_with(value: Any, derivative: Any, number: Callable[[float], Any]) -> Any:
    is_finite = (
        np.isfinite if number is np.float64 else np.frompyfunc(lambda b: b.is_finite(), 1, 1)
    )
    return np.where(np.asarray(is_finite(value), bool), derivative, number(math.nan))


def traced(function: Callable[..., object]) -> str:
    """The formula that a function of (out, y), written with NumPy, computes entry by entry."""
    try:
        return _text(function(_Symbol("out"), _Symbol("y")))
    except (TypeError, AttributeError) as error:
        raise InputError(
            "a loss function takes (out, y) and works entry by entry, with arithmetic and "
            f"NumPy's smooth functions ({error})"
        ) from None


def _text(value: object) -> str:
    if isinstance(value, _Symbol):
        return value.text
    if isinstance(value, numbers.Rational):
        text = f"{value.numerator}" + (f" / {value.denominator}" if value.denominator != 1 else "")
        return text if text.isdigit() else f"({text})"
    if isinstance(value, numbers.Real):
        return f"({float(value)!r})" if value < 0 else repr(float(value)).removesuffix(".0")
    raise TypeError(f"{type(value).__name__} is not a number")


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, text: str) -> None:
        self.text = text

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: object, **_: object) -> "_Symbol":
        templates = {name: name + "({})" for name in _FUNCTIONS} | {
            "add": "({} + {})",
            "subtract": "({} - {})",
            "multiply": "({} * {})",
            "divide": "({} / {})",
            "power": "({}**{})",
            "negative": "(-{})",
            "square": "({}**2)",
            "logaddexp": "({0} + softplus({1} - {0}))",
        }
        if method != "__call__" or ufunc.__name__ not in templates:
            raise TypeError(f"{ufunc.__name__} is not one of them")
        return _Symbol(templates[ufunc.__name__].format(*map(_text, inputs)))

    def __bool__(self) -> NoReturn:
        raise TypeError("it must not branch")
