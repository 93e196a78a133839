"""Losses as text, which a witness can store, and as the graph that the text spells."""

import ast
import math
import numbers
from collections.abc import Callable
from decimal import Decimal
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn, cast

import flint
import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.errors import InputError
from solvers.kernel.rational import Q, brief
from stationarity.functions.expression import Expression, relu
from stationarity.functions.function import Function, Values
from stationarity.functions.node import Node, ancestry, constant, lift
from stationarity.functions.operations import Array

_PARTIAL = ("log", "log1p", "sqrt", "divide")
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


class Loss:
    """Arithmetic, smooth functions and kinks of `out` and `y`, summed or averaged over the outputs.

    The text is parsed, never run. A decimal stands for exactly what it spells, unless `exact` is
    false; then it is the nearest double, as in witnesses of version 1.
    """

    def __init__(
        self, name: str, formula: str, *, averaged: bool = False, exact: bool = True
    ) -> None:
        self.name, self.formula, self.is_averaged, self.is_exact = name, formula, averaged, exact
        try:
            if len(formula) > _LONGEST:
                raise ValueError(f"it is longer than {_LONGEST} characters")
            if "#" in formula or not (formula.isascii() and formula.isprintable()):
                raise ValueError("it must be one line of ASCII, without a comment")
            nodes = ancestry([self._node(Node("variables"), constant(Q(0)))])
        except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError) as error:
            raise InputError(f"the loss {brief(formula)} cannot be used: {error}") from None
        self.is_smooth = not any(node.name in (*_KINKS, "abs_power") for node in nodes)

    def combined(self, *, averaged: bool) -> "Loss":
        return Loss(self.name, self.formula, averaged=averaged, exact=self.is_exact)

    def described(self, outputs: int) -> str:
        how = "averaged" if self.is_averaged else "summed"
        return f"{self} {how} over {outputs} outputs" if outputs > 1 else str(self)

    def expression(self, out: Expression, y: object) -> Expression:
        """Each sample's loss. Both arguments have a row for each sample."""
        targets = _targets(out, y)
        entries = Expression(self._node(lift(out), lift(targets)), out.variables)
        entries = np.broadcast_to(entries, out.shape) if entries.shape != out.shape else entries  # type: ignore[assignment]
        return entries.mean(axis=1) if self.is_averaged else entries.sum(axis=1)

    def total(self, y: Floats) -> Function:
        """The sum of the samples' losses, as a function of their outputs."""
        out = Node("variables", shape=y.shape)
        return Function(out, lift(self.expression(Expression(out, out), y).sum()))

    def __str__(self) -> str:
        text = self.formula if self.name == self.formula else f"{self.name} loss {self.formula}"
        if self.has_rounded_constants:
            return f"{text} with its decimals rounded to doubles"
        return text

    @property
    def _source(self) -> str:
        return self.formula.replace("^", "**").strip()

    def _spelled(self, node: ast.Constant) -> Decimal:
        if isinstance(node.value, float) and self.is_exact:
            return Decimal(self._source[node.col_offset : node.end_col_offset])
        assert isinstance(node.value, int | float)
        return Decimal(node.value)

    @property
    def has_rounded_constants(self) -> bool:
        """Whether some decimal is read as another number than it spells."""
        return not self.is_exact and any(
            Decimal(self._source[node.col_offset : node.end_col_offset]) != Decimal(node.value)
            for node in ast.walk(ast.parse(self._source, mode="eval").body)
            if isinstance(node, ast.Constant) and isinstance(node.value, float)
        )

    def _node(self, out: Node, y: Node) -> Node:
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

        return walk(ast.parse(self._source, mode="eval").body)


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


class _OfClasses(Loss):
    """One value for all outputs together, with a row of indicators as its target."""

    is_averaged, has_rounded_constants, formula = False, False, ""

    def combined(self, *, averaged: bool) -> Loss:
        if averaged:
            raise InputError(f"the {self.name} loss is not averaged over outputs")
        return self

    def described(self, outputs: int) -> str:
        return str(self)


class _MultiMargin(_OfClasses):
    is_smooth = False

    def __init__(self) -> None:
        self.name = "multi_margin"

    def expression(self, out: Expression, y: object) -> Expression:
        targets = _targets(out, y)
        if not (np.isin(rows := np.asarray(y), (0, 1)).all() and (rows.sum(axis=1) == 1).all()):
            raise InputError("y: the multi_margin loss needs one class for each sample")
        shortfalls = relu(1 + out - (targets * out).sum(axis=1)[:, None])
        return ((1 - targets) * shortfalls).mean(axis=1)

    def __str__(self) -> str:
        return "multi_margin loss, the other classes' relu(1 + out - out[y]) over the class count"


class _Softmax(_OfClasses):
    is_smooth = True

    def __init__(self) -> None:
        self.name = "softmax"

    def expression(self, out: Expression, y: object) -> Expression:
        level = Expression(Node("logsumexp", lift(out)), out.variables)
        losses: Expression = (_targets(out, y) * (level[:, None] - out)).sum(axis=1)
        return losses

    def __str__(self) -> str:
        return "softmax cross-entropy"


def _targets(out: Expression, y: object) -> Expression:
    targets = y if isinstance(y, Expression) else Expression(lift(y), out.variables)
    if out.ndim != 2 or targets.shape != out.shape:
        raise InputError(f"the outputs have the shape {out.shape}, but y has {targets.shape}")
    return targets


def _huber(kind: str, threshold: str = "1") -> Loss:
    """Each kink is squared, so its adjoint vanishes on it, and none lies at out = y."""
    try:
        size = float(threshold)
    except ValueError:
        size = math.nan
    if not 0 < size < math.inf:
        raise InputError(
            f"the {kind} loss takes a threshold above 0, as in {kind}:0.5, not {brief(threshold)}"
        )
    d = repr(size).removesuffix(".0")
    formula = f"((out - y)**2 - relu(out - y - {d})**2 - relu(y - out - {d})**2) / 2"
    formula += f" / {d}" if kind == "smooth_l1" and size != 1 else ""
    return Loss(kind if size == 1 else f"{kind}:{d}", formula, averaged=True)


_WITH_THRESHOLD = ("huber", "smooth_l1")
LOSSES = {
    "squared": Loss("squared", "(out - y)**2 / 2"),
    "mse": Loss("mse", "(out - y)**2", averaged=True),
    "logistic": Loss("logistic", "softplus(out) - y * out"),
    "softmax": _Softmax(),
    "l1": Loss("l1", "abs(out - y)", averaged=True),
    **{kind: _huber(kind) for kind in _WITH_THRESHOLD},
    "hinge": Loss("hinge", "relu(1 - y * out)"),
    "multi_margin": _MultiMargin(),
}
OF_CLASSES = [name for name, loss in LOSSES.items() if isinstance(loss, _OfClasses)]


def loss_from(text: object, *, exact: bool = True) -> Loss:
    """A loss from its name, or from a formula in `out` and `y`."""
    if isinstance(text, str) and text.partition(":")[0] in _WITH_THRESHOLD:
        return _huber(*text.split(":", 1))
    if not isinstance(text, str) or (text not in LOSSES and "out" not in text):
        raise InputError(
            f"unknown loss {text!r}; use {', '.join(LOSSES)}, or a formula in out and y "
            "such as 'log(cosh(out - y))'"
        )
    return LOSSES[text] if text in LOSSES else Loss(text, text, exact=exact)


def loss_slopes(total: Function, out: Array) -> Array:
    """The gradient of a smooth loss's `total` at doubles, `Balls`, or FLINT's balls as objects."""
    one: Array
    is_finite: Callable[[Array], Array]
    if isinstance(out, Balls):
        if any(node.name == "logsumexp" for node in total.nodes):  # one pass of exp, not two
            total = _elementary(total, out.high)
        values, one, is_finite = total.values(out), Balls.of(1.0), Balls.is_finite
    elif out.dtype == object:
        total = _elementary(total, out.astype(float))
        values, one = _values_in_flint(total, out), _in_flint(1)
        is_finite = np.vectorize(flint.arb.is_finite)
    else:
        values, one, is_finite = total.values(out), np.ones(()), np.isfinite
    # A slope exists only where the value does, and a later step can hide that an earlier one was
    # undefined, as in log(-1)**0.
    doubtful = [node for node in total.nodes if node is total.output or node.name in _PARTIAL]
    if not all(is_finite(values[node]).all() for node in doubtful):
        return out + math.nan
    return total.adjoints(values, {total.output: one}, _refuse_kink).reshape(out.shape)


def _refuse_kink(kink: Node, _: Array) -> NoReturn:
    raise InputError(f"the loss has the kink {kink.name}, and so no derivative")


def _elementary(total: Function, out: Floats) -> Function:
    """The same function in operations that FLINT has, with shares of 1/2 that are exact."""
    copies, shift = {total.variables: total.variables}, np.nan_to_num(out.max(axis=1))
    for node in total.nodes[1:]:
        given = [copies[argument] for argument in node.arguments]
        if node.name == "power":  # a whole one, which FLINT does not take of a ball that holds 0
            copy = reduce(partial(Node, "multiply"), given * int(node.data.item()))
        elif node.name == "softplus":  # FLINT does not overflow
            copy = Node("log1p", Node("exp", *given))
        elif node.name == "logsumexp":  # any shift gives the same value, so it may be rounded
            powers = Node("exp", Node("subtract", *given, lift(shift[:, None])))
            copy = Node("add", Node("log", Node("sum", powers)), lift(shift))
        else:
            copy = Node(node.name, *given, data=node.data, shape=node.shape)
        copies[node] = copy
    return Function(total.variables, copies[total.output])


def _values_in_flint(total: Function, out: Array) -> Values:
    values = {total.variables: out}
    for node in total.nodes[1:]:
        given = [values[argument] for argument in node.arguments]
        value = node.operation.value(node, *given) if given else _in_flint(node.data)
        values[node] = np.asarray(value, object)
    return values


def _in_flint(numbers: Any) -> Array:
    """From doubles or rationals."""

    def ball(number: Any) -> Any:
        return flint.arb(flint.fmpq(*map(int, number.as_integer_ratio())))

    return np.asarray(np.frompyfunc(ball, 1, 1)(numbers), object)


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
