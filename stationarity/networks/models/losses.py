"""Losses, each written once, as an expression. Their slopes come from the table of operations."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NoReturn

import flint
import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from stationarity.functions.expression import Expression, relu
from stationarity.functions.function import Function, Values
from stationarity.functions.node import Node, lift
from stationarity.functions.operations import Array
from stationarity.networks.models.loss_formula import Formula

_PARTIAL = ("log", "log1p", "sqrt", "divide")


class Loss:
    """A formula in `out` and `y`, summed or averaged over the outputs."""

    def __init__(
        self, name: str, formula: str, *, averaged: bool = False, exact: bool = True
    ) -> None:
        self.name = name
        self._formula = Formula(formula, exact=exact)
        self._averaged = averaged

    @property
    def formula(self) -> str:
        return self._formula.text

    @property
    def is_averaged(self) -> bool:
        return self._averaged

    @property
    def has_rounded_constants(self) -> bool:
        return self._formula.has_rounded_constants

    @property
    def is_smooth(self) -> bool:
        return self._formula.is_smooth

    def combined(self, *, averaged: bool) -> "Loss":
        return Loss(self.name, self.formula, averaged=averaged, exact=self._formula.exact)

    def described(self, outputs: int) -> str:
        how = "averaged" if self.is_averaged else "summed"
        return f"{self} {how} over {outputs} outputs" if outputs > 1 else str(self)

    def expression(self, out: Expression, y: object) -> Expression:
        """Each sample's loss. Both arguments have a row for each sample."""
        targets = _targets(out, y)
        entries = Expression(self._formula.node(lift(out), lift(targets)), out.variables)
        entries = np.broadcast_to(entries, out.shape) if entries.shape != out.shape else entries  # type: ignore[assignment]
        return entries.mean(axis=1) if self._averaged else entries.sum(axis=1)

    def total(self, y: Floats) -> Function:
        """The sum of the samples' losses, as a function of their outputs."""
        out = Node("variables", shape=y.shape)
        return Function(out, lift(self.expression(Expression(out, out), y).sum()))

    def __str__(self) -> str:
        text = self.formula if self.name == self.formula else f"{self.name} loss {self.formula}"
        if self.has_rounded_constants:
            return f"{text} with its decimals rounded to doubles"
        return text


class _OfClasses(Loss):
    """One value for all outputs together, with a row of indicators as its target."""

    is_averaged = has_rounded_constants = False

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
